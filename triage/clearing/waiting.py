"""`--wait`: the root first, the other DAGs once it has succeeded, and then a watch on it all."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal, NamedTuple

from triage.airflow.client import Airflow
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.apply import Clearer
from triage.clearing.plan import ClearPlan
from triage.clearing.wait_reasons import why_unfinished
from triage.grouping import grouped
from triage.model import Cause, Message
from triage.settings import Settings
from triage.snapshot.dependencies.assets import AssetIndex
from triage.snapshot.deployment import Deployment
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.questions import FailedRuns, InstancesOf, OpenRuns
from triage.snapshot.snapshot import Snapshot, Unreadable, all_of, for_each
from triage.templating import wording_in

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 30.0
_PAUSE_SHARE = 0.05  # Of the time waited so far.
_FAILED_LOOKS = 3  # In a row, before it gives up on a server that does not answer.
_CAUSES = 5
_CLOCK_SKEW = timedelta(hours=1)


class Progress(NamedTuple):
    green: list[TaskInstance]
    failed: list[TaskInstance]  # They are red, or were cut off by the end of their run.
    unfinished: list[TaskInstance]
    open_runs: list[RunKey]  # These are still worth a look.
    unstarted: tuple[str, ...] = ()  # The DAGs whose assets have arrived, and that have no run yet.


@dataclass(frozen=True, kw_only=True)
class WaitResult:
    how: Literal["green", "failed", "timed_out"]
    progress: Progress
    causes: tuple[tuple[TaskInstance, Cause | None], ...] = ()  # Of the first that failed.
    reasons: tuple[Message, ...] = ()  # What the unfinished ones wait for.


def clear_and_wait(
    airflow: Airflow, settings: Settings, plan: ClearPlan, clearer: Clearer, limit: timedelta
) -> WaitResult:
    watcher = _Watcher(airflow, settings, plan, limit)
    root_dags = {key.dag_id for key in plan.starts}
    later = plan.below(ti.key for ti in plan.to_clear if ti.key.dag_id not in root_dags)
    to_run = [key for key, decision in plan.decisions.items() if decision.will_run]
    first = [key for key in to_run if key not in later and key.dag_id in root_dags]
    roots = {
        key.unmapped for key in plan.starts if plan.decisions[key].will_run and key not in later
    }

    if stopped := _clear_roots(plan, first, clearer, watcher):
        return watcher.result(stopped, is_cut_short=True)
    if later:
        progress = watcher.until(
            first,
            lambda now: not any(ti.key.unmapped in roots for ti in now.unfinished),
            "clear.waiting_for_root",
        )
        not_green = {ti.key.unmapped for ti in progress.failed}
        not_green |= {ti.key.unmapped for ti in progress.unfinished} & roots
        held = plan.below(key for key in plan.decisions if key.unmapped in not_green)
        clearer.clear([ti for ti in plan.to_clear if ti.key in later and ti.key not in held])
        if not_green:
            return watcher.result(progress)
    progress = watcher.until(to_run, _has_ended, "clear.waiting")
    return watcher.result(watcher.with_consumers(progress) if plan.consumers else progress)


def _has_ended(now: Progress) -> bool:
    return bool(now.failed) or not now.open_runs


def _clear_roots(
    plan: ClearPlan, keys: list[TaskInstanceKey], clearer: Clearer, watcher: "_Watcher"
) -> Progress | None:
    """Clear them, `max_runs` runs at a time. Return the progress if it had to stop."""
    due = [plan.decisions[key].instance for key in keys if plan.decisions[key].why == "clear"]
    if not (most := plan.max_runs):
        clearer.clear(due)
        return None
    by_run = grouped(keys, lambda key: key.run)
    # An earlier clear may have left some in flight.
    flying = {key.run for key in plan.starts if key.run in by_run} - {ti.run for ti in due}
    for batch in clearer.batches(due):
        if len(flying) >= most and batch[0].run not in flying:
            progress = watcher.until(
                [key for run in flying for key in by_run[run]],
                lambda now: bool(now.failed) or len(now.open_runs) < most,
                "clear.waiting_for_room",
            )
            flying = set(progress.open_runs)
            if progress.failed or len(flying) >= most:
                return progress
        clearer.clear(batch)
        flying.add(batch[0].run)
    return None


class _Watcher:
    def __init__(
        self, airflow: Airflow, settings: Settings, plan: ClearPlan, limit: timedelta
    ) -> None:
        self._airflow = airflow
        self._settings = settings
        self._plan = plan
        self._limit = limit.total_seconds()
        self._began = time.monotonic()
        self._began_at = datetime.now(UTC) - _CLOCK_SKEW

    def until(
        self, keys: Collection[TaskInstanceKey], is_over: Callable[[Progress], bool], code: str
    ) -> Progress:
        """Look again and again, until it is over or the time is up."""
        by_run: dict[RunKey, Progress] = {}
        watched = grouped(keys, lambda key: key.run)
        failed_looks, said = 0, ""
        while True:
            try:
                by_run |= self._fetcher().evaluate(lambda snapshot: self._look(snapshot, watched))
                failed_looks = 0
            except Unreadable as error:
                failed_looks += 1
                if failed_looks == _FAILED_LOOKS or (self._seconds_left <= 0 and not by_run):
                    raise
                log.warning("%s; still waiting", error)
            progress = _together(by_run.values())
            if (not failed_looks and is_over(progress)) or self._seconds_left <= 0:
                return progress
            for run in by_run.keys() - set(progress.open_runs):
                watched.pop(run, None)
            total = len(progress.green) + len(progress.failed) + len(progress.unfinished)
            message = Message(code, green=len(progress.green), total=total)
            if by_run and said != (said := wording_in(self._settings.templates)(message)):
                log.info("%s", said)
            self._pause()

    def with_consumers(self, progress: Progress) -> Progress:
        """Go on to the runs that its assets start, and to those that they start in turn."""
        followed: set[RunKey] = set()
        while not (progress.failed or progress.unfinished):
            unstarted, started = self._fetcher().evaluate(partial(self._started_by, progress.green))
            if keys := [ti.key for ti in started if ti.run not in followed]:
                followed.update(key.run for key in keys)
                theirs = self.until(keys, _has_ended, "clear.waiting_for_consumers")
                progress = _together([progress, theirs])
            elif not unstarted or self._seconds_left <= 0:
                return progress._replace(unstarted=tuple(unstarted))
            else:
                self._pause()
        return progress

    def _started_by(
        self, green: list[TaskInstance], snapshot: Snapshot
    ) -> tuple[list[str], list[TaskInstance]]:
        deployment = Deployment(snapshot, self._settings)
        assets = AssetIndex(deployment)
        # The queues are read first, so that a run which is created meanwhile is not missed.
        dags = (dag for dag_id, dag in deployment.dags.items() if dag_id in self._plan.consumers)
        unstarted = all_of(dags, lambda dag: [dag.dag_id] * assets.is_about_to_start(dag))
        runs = (run.key for run in assets.runs_started_by(green))
        return unstarted, all_of(runs, deployment.in_run)

    def _pause(self) -> None:
        waited = self._limit - self._seconds_left
        pause = min(max(FIRST_PAUSE_SECONDS, waited * _PAUSE_SHARE), LONGEST_PAUSE_SECONDS)
        time.sleep(max(0, min(pause, self._seconds_left)))

    def result(self, progress: Progress, *, is_cut_short: bool = False) -> WaitResult:
        if not progress.failed:
            reasons = self._fetcher().evaluate(
                lambda seen: why_unfinished(Deployment(seen, self._settings), progress.unfinished)
            )
            reasons += [Message("clear.no_run_yet", dag_id=dag) for dag in progress.unstarted]
            is_over = not (progress.unfinished or progress.unstarted or is_cut_short)
            how: Literal["green", "timed_out"] = "green" if is_over else "timed_out"
            return WaitResult(how=how, progress=progress, reasons=tuple(reasons))
        position = {key.unmapped: number for number, key in enumerate(self._plan.decisions)}
        failed = sorted(
            progress.failed, key=lambda ti: position.get(ti.key.unmapped, len(position))
        )
        first = ([ti for ti in failed if ti.state == "failed"] or failed)[:_CAUSES]

        def causes_in(snapshot: Snapshot) -> list[Cause | None]:
            questions = map(Deployment(snapshot, self._settings).cause_question, first)
            return for_each(questions, lambda q: snapshot.ask_or(q, None) if q else None)

        causes = tuple(zip(first, self._fetcher().evaluate(causes_in), strict=True))
        return WaitResult(how="failed", progress=progress, causes=causes)

    def _look(
        self, snapshot: Snapshot, watched: dict[RunKey, list[TaskInstanceKey]]
    ) -> dict[RunKey, Progress]:
        # Runs are read first. One that had failed by then has no instance still on its way.
        lists = for_each((OpenRuns(), FailedRuns(self._began_at)), snapshot.ask)
        open_runs, failed_runs = ({run.key for run in runs} for runs in lists)

        def of_run(run: RunKey) -> Progress:
            whole = snapshot.ask(InstancesOf(run))
            timed_out = run in failed_runs and not any(ti.is_red for ti in whole)

            def stage(ti: TaskInstance) -> str:
                if ti.is_unfinished:
                    return "failed" if run in failed_runs else "unfinished"
                return "failed" if ti.is_red or (timed_out and ti.state == "skipped") else "green"

            # Tasks are watched whole, since a mapped one may expand anew when it re-runs.
            task_ids, untouched = {key.task_id for key in watched[run]}, self._plan.untouched
            own = (ti for ti in whole if ti.key.task_id in task_ids and ti.key not in untouched)
            stages = grouped(own, stage)
            # The scheduler closes a run a moment after its last task.
            is_closing = run in open_runs and not any(ti.is_unfinished for ti in whole)
            still_open = [run] if stages["unfinished"] or is_closing else []
            return Progress(stages["green"], stages["failed"], stages["unfinished"], still_open)

        return dict(zip(watched, for_each(watched, of_run), strict=True))

    @property
    def _seconds_left(self) -> float:
        return self._limit - (time.monotonic() - self._began)

    def _fetcher(self) -> Fetcher:
        # The deadline is for one look at Airflow, not for the wait.
        self._airflow.http.restart_deadline()
        return Fetcher(self._airflow, self._settings)


def _together(parts: Collection[Progress]) -> Progress:
    return Progress(
        green=[ti for part in parts for ti in part.green],
        failed=[ti for part in parts for ti in part.failed],
        unfinished=[ti for part in parts for ti in part.unfinished],
        open_runs=[run for part in parts for run in part.open_runs],
    )
