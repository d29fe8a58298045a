"""`--wait`: the root first, the other DAGs once it has succeeded, and then a watch on it all."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

from triage.airflow.client import Airflow
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.apply import Clearer
from triage.clearing.order import behind
from triage.clearing.plan import Plan
from triage.clearing.progress import Progress, progress_by_run
from triage.model import Cause
from triage.settings import Settings
from triage.snapshot.questions import CauseOf, Snapshot, Unreadable, for_each
from triage.snapshot.survey import Survey
from triage.text import plural

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 30.0
_PAUSE_SHARE = 0.05  # Of the time waited so far.
_BLIND_LOOKS = 3  # In a row, before it gives up on a server that does not answer.
_CAUSES = 5
_CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True, kw_only=True)
class Ending:
    how: Literal["green", "failed", "timed_out"]
    progress: Progress
    causes: tuple[tuple[TaskInstance, Cause | None], ...] = ()  # Of the first that failed.


def clear_and_wait(
    airflow: Airflow, settings: Settings, plan: Plan, clearer: Clearer, limit: timedelta
) -> Ending:
    watch = _Watch(airflow, settings, plan, limit)
    root_dags = {key.dag_id for key in plan.starts}
    elsewhere = {each.key for each in plan.to_clear if each.key.dag_id not in root_dags}
    later = elsewhere | behind(plan, lambda before, _: before in elsewhere)
    to_run = [key for key, fate in plan.fates.items() if fate.will_run]
    roots = {key for key in plan.starts if plan.fates[key].will_run and key not in later}

    clearer.clear([each for each in plan.to_clear if each.key not in later])
    if elsewhere:
        tasks = {key[:3] for key in roots}
        progress = watch.until(
            [key for key in to_run if key not in later and key.dag_id in root_dags],
            lambda now: not any(each.key[:3] in tasks for each in now.unfinished),
            "Other DAGs wait for the root",
        )
        unwell = [*progress.failed, *(i for i in progress.unfinished if i.key[:3] in tasks)]
        unwell_tasks = {each.key[:3] for each in unwell}
        held = behind(plan, lambda before, _: before[:3] in unwell_tasks)
        freed = later - held
        clearer.clear([each for each in plan.to_clear if each.key in freed])
        if unwell:
            return watch.ending(progress)
    return watch.ending(watch.until(to_run, lambda now: bool(now.failed) or not now.open_runs))


class _Watch:
    def __init__(self, airflow: Airflow, settings: Settings, plan: Plan, limit: timedelta) -> None:
        self._airflow = airflow
        self._settings = settings
        self._plan = plan
        self._limit = limit.total_seconds()
        self._began = time.monotonic()
        self._began_at = datetime.now(UTC) - _CLOCK_SKEW
        self._ignored = plan.seen - {key for key, fate in plan.fates.items() if fate.will_run}

    def until(
        self,
        keys: Collection[TaskInstanceKey],
        is_over: Callable[[Progress], bool],
        label: str = "Waiting",
    ) -> Progress:
        """Look again and again, until it is over or the time is up."""
        by_run: dict[RunKey, Progress] = {}
        blind, said = 0, ""
        while True:
            look = partial(
                progress_by_run, watched=keys, ignored=self._ignored, began=self._began_at
            )
            try:
                by_run |= self._survey().settle(look)
            except Unreadable as error:
                if (blind := blind + 1) == _BLIND_LOOKS or (self._seconds_left <= 0 and not by_run):
                    raise
                log.warning("%s; still waiting", error)
            else:
                blind = 0
            progress = sum(by_run.values(), Progress())
            if (not blind and is_over(progress)) or self._seconds_left <= 0:
                return progress
            if by_run:
                keys = [key for key in keys if key[:2] in progress.open_runs]
                if said != (said := f"{label}: {_counts(progress)}"):
                    log.info("%s", said)
            waited = self._limit - self._seconds_left
            pause = min(max(FIRST_PAUSE_SECONDS, waited * _PAUSE_SHARE), LONGEST_PAUSE_SECONDS)
            time.sleep(max(0, min(pause, self._seconds_left)))

    def ending(self, progress: Progress) -> Ending:
        if not progress.failed:
            return Ending(how="timed_out" if progress.unfinished else "green", progress=progress)
        place = {key[:3]: at for at, key in enumerate(self._plan.fates)}
        failed = sorted(progress.failed, key=lambda each: place[each.key[:3]])
        first = ([each for each in failed if each.state == "failed"] or failed)[:_CAUSES]
        causes = self._survey().settle(lambda seen: for_each(first, partial(_cause, seen)))
        return Ending(
            how="failed", progress=progress, causes=tuple(zip(first, causes, strict=True))
        )

    @property
    def _seconds_left(self) -> float:
        return self._limit - (time.monotonic() - self._began)

    def _survey(self) -> Survey:
        # The deadline is for one look at Airflow, not for the wait.
        self._airflow.http.restart_deadline()
        return Survey(self._airflow, self._settings)


def _cause(snapshot: Snapshot, instance: TaskInstance) -> Cause | None:
    if instance.state != "failed" or not instance.try_number:
        return None
    try:
        return snapshot.ask(CauseOf(instance.key, instance.try_number))
    except Unreadable:
        return None


def _counts(progress: Progress) -> str:
    total = len(progress.green) + len(progress.failed) + len(progress.unfinished)
    return f"{len(progress.green):,} of {plural(total, 'task instance')} green"
