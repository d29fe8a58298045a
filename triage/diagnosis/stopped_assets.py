"""Judges whether an asset has stopped although nothing is red, and says why.

Silence alone proves nothing, since an asset may be monthly. It takes a run that the producer's
schedule made due, or a silence far longer than any before it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby, pairwise
from statistics import median_low

from triage.airflow.assets import EVENTS_READ, AssetEvent
from triage.airflow.facts import Dag, TaskInstance, TaskKey
from triage.grouping import grouped
from triage.model import Message
from triage.snapshot.dependencies.assets import AssetIndex, Input, needs_assets, starts
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import DetailsOf
from triage.snapshot.schedules import runs_between
from triage.snapshot.snapshot import for_each

_TOLERANCE = 2  # A pause counts once it is this many times the longest before it.
_FEWEST_SKIPS = 2
_FEWEST_GAPS = 3  # Fewer make no rhythm.
_MOST_IRREGULAR = 4  # The longest gap over the usual one. A weekend makes it 3.
_WEEK, _LONG_WEEKEND = timedelta(days=7), timedelta(days=4)


@dataclass(frozen=True, kw_only=True)
class Stop:
    since: datetime
    verdict: Message
    advice: Message
    producer: TaskKey | None
    is_skip: bool = False


def last_start(deployment: Deployment, dag_id: str) -> datetime | None:
    return max(starts(deployment, dag_id), default=None)


def has_started_since(deployment: Deployment, dag_id: str, since: datetime) -> bool:
    """Say whether a consumer that had stopped has run again, and not just by hand."""
    runs = deployment.runs_since(dag_id, since)
    return any(run.began >= since and run.run_type != "manual" for run in runs)


def _gaps(moments: Iterable[datetime]) -> list[timedelta]:
    return [later - earlier for earlier, later in pairwise(sorted(moments))]


class StopFinder:
    """Looks at one input of one consumer. Each method returns None if it has not stopped."""

    def __init__(self, index: AssetIndex, consumer: Dag, needed: Input) -> None:
        self.index = index
        self.deployment = index.deployment
        self.consumer = consumer
        self.needed = needed

    @cached_property
    def events(self) -> list[AssetEvent]:
        return self.index.events(self.needed)

    def consumer_keeps_its_rhythm(self) -> bool:
        """If so, the asset's events need not be read."""
        began = starts(self.deployment, self.consumer.dag_id)
        return len(began) > 1 and self.deployment.now - began[-1] <= max(_gaps(began))

    def without_producer(self) -> Stop | None:
        """No task has it as an outlet. Either one used to, or it is updated from outside."""
        if self.events and (source := self.events[0].source):
            return self.frozen(source.task)
        return self._silent(None)

    def frozen(self, task: TaskKey) -> Stop | None:
        """The producer is paused or gone. That counts once an update would have come."""
        dag = self.deployment.dag(task.dag_id)
        declared = any(task in asset.producers or asset.aliases for asset in self.needed.assets)
        is_gone = dag.removed or not declared
        if not (since := self._first_missed(dag, is_gone=is_gone)):
            return None
        if is_gone:
            return self._stop("producer_gone", since, task)
        return self._stop("producer_paused", since, task)

    def skipping(self, task: TaskKey, history: Sequence[TaskInstance]) -> Stop | None:
        """A producer that looks every day for a monthly file skips most days, and is healthy."""
        runs = grouped(history, lambda ti: ti.logical_date).values()
        by_outcome = groupby(runs, lambda run: all(ti.state == "skipped" for ti in run))
        *earlier, latest = [list(streak) for skipped, streak in by_outcome if skipped] or [[]]
        longest = max(map(len, earlier), default=0)
        if len(latest) < _FEWEST_SKIPS or len(latest) <= _TOLERANCE * longest:
            return None
        first = latest[0][0]
        if not self._is_overdue(first.logical_date) or not self.events:
            return None
        if self._silence <= self._longest_usual_silence:
            return None
        return self._stop("producer_skips", first.changed, task, skips=len(latest))

    def after_success(self, task: TaskKey, history: Sequence[TaskInstance]) -> Stop | None:
        """The producer's last run is green. Marking a task as a success updates no asset."""
        last = history[-1]
        began = min(ti.start_date or ti.changed for ti in history if ti.run == last.run)
        asset = self.needed.assets[-1]
        outlet_since = None if self.needed.is_alias else asset.producers.get(task)
        if outlet_since and outlet_since < began and self._is_overdue(last.logical_date):
            signs = asset.last_updated, last_start(self.deployment, self.consumer.dag_id)
            if not any(sign and sign >= began for sign in signs) and not any(
                event.at >= began or (event.source and event.source.run == last.run)
                for event in self.events
            ):
                return self._stop("marked_as_success", last.changed, task, run_id=last.key.run_id)
        dag = self.deployment.dag(task.dag_id)
        will_update = outlet_since and (dag.next_due or needs_assets(dag))
        return None if will_update or self.consumer_keeps_its_rhythm() else self._silent(task)

    def _first_missed(self, dag: Dag, *, is_gone: bool) -> datetime | None:
        if dag.next_due and self._is_overdue(dag.next_due):
            return dag.next_due
        if not self.events:
            return None
        last = self.events[0].at
        if dag.next_due and dag.schedule:
            # Without catchup, a paused DAG's next run keeps moving up to the present.
            details = self.deployment.ask_or(DetailsOf(dag.dag_id), None)
            until = self.deployment.now - self.deployment.policy(self.consumer.dag_id).stuck_after
            due = runs_between(dag.schedule, details.timezone if details else "UTC", last, until)
            if due is not None:
                return last if due > 1 else None
        if len(self.events) > 1 or is_gone:
            return last if self._is_overdue(last + self._longest_usual_silence) else None
        # It would have started when its own assets came.
        theirs = for_each(self.index.inputs(dag), self.index.events)
        fed = min((events[0].at if events else last for events in theirs), default=last)
        return fed if fed > last and self._is_overdue(fed) else None

    def _silent(self, task: TaskKey | None) -> Stop | None:
        """With no schedule to go by, only a regular rhythm that has broken off counts."""
        gaps = _gaps(event.at for event in self.events)
        if len(gaps) < _FEWEST_GAPS or max(gaps) > _MOST_IRREGULAR * median_low(gaps):
            return None
        last, first = self.events[0].at, self.events[-1].at
        # A few updates in quick succession are somebody's tests.
        if last - first < self.deployment.policy(self.consumer.dag_id).stuck_after:
            return None
        if not self._is_overdue(last + self._longest_usual_silence):
            return None
        return self._stop("asset_silent", last + max(gaps), task, usual=median_low(gaps))

    @property
    def _silence(self) -> timedelta:
        return self.deployment.now - self.events[0].at

    @property
    def _longest_usual_silence(self) -> timedelta:
        events = self.events
        longest = _TOLERANCE * max(_gaps(event.at for event in events), default=timedelta())
        # The latest updates of a busy asset may not reach back to a night or a weekend.
        is_short = len(events) >= EVENTS_READ and events[0].at - events[-1].at < _WEEK
        return max(longest, _LONG_WEEKEND) if is_short else longest

    def _is_overdue(self, since: datetime) -> bool:
        return self.deployment.is_overdue(since, self.consumer.dag_id)

    def _stop(self, reason: str, since: datetime, task: TaskKey | None, **fields: object) -> Stop:
        verdict = Message(
            f"asset.{reason}",
            asset=self.needed.name,
            producer=task and str(task),
            last_updated=self.events[0].at if self.events else None,
            also=[],
            **fields,
        )
        advice, is_skip = Message(f"asset.advice_{reason}"), reason == "producer_skips"
        return Stop(since=since, verdict=verdict, advice=advice, producer=task, is_skip=is_skip)
