"""Finds the failures of a task that belong to a clear although they are older than `lookback`."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from triage.airflow.client import Airflow
from triage.airflow.facts import TaskInstance, TaskKey
from triage.clearing.starts import rerun_lately
from triage.diagnosis.history import was_cleared
from triage.grouping import grouped
from triage.model import Message, RecordedRuns, Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import AboutDag, Instances, TaskHistory


@dataclass(frozen=True)
class FailuresOf(AboutDag[Instances]):
    """The task's failed instances, however old."""

    task_id: str

    @classmethod
    def batches(cls, questions: list[Self]) -> list[list[Self]]:
        return [questions]

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> list[Instances]:
        found = airflow.instances(
            dag_ids={q.dag_id for q in batch},
            task_ids={q.task_id for q in batch},
            states=["failed"],
            newest_will_do=True,
        )
        by_task = grouped(found, lambda ti: ti.key.task)
        return [tuple(by_task[TaskKey(q.dag_id, q.task_id)]) for q in batch]


def older_runs(
    deployment: Deployment, subject: Subject, recorded: Sequence[RecordedRuns]
) -> tuple[list[RecordedRuns], list[Message]]:
    """Return the older runs to look up, and a warning that names the red ones that are left."""
    task, window = TaskKey(subject.name, subject.task_id), deployment.window_start
    with deployment.snapshot.along_with([failures := FailuresOf(*task)]):
        # What these blocked is still red if an earlier clear was cut short.
        lately = rerun_lately(deployment, task)
    failed = deployment.ask(failures)
    wanted = [[ti] for ti in lately if ti.logical_date < window]
    left: list[TaskInstance] = []
    if any(ti.changed < window for ti in failed):
        for series in _unbroken_series(deployment, task, failed):
            is_current = any(ti.changed >= window for ti in series)
            wanted += [series] if is_current else []
            left += [] if is_current else series
        # A clear that has just taken the latest series must not go on to the one before.
        if len(left) == len(failed) and not any(ti.logical_date < window for ti in lately):
            wanted.append(series)
            del left[-len(series) :]
    own = [runs for runs in recorded if runs.subject == subject]
    left = [ti for ti in left if not any(runs.covers(ti.logical_date) for runs in own)]
    ranges = _ranges(subject, wanted, left)
    if not left:
        return ranges, []
    days = (deployment.now - min(ti.changed for ti in left)).days + 1
    run_ids = list(dict.fromkeys(ti.key.run_id for ti in left))
    return ranges, [Message("clear.older_runs", name=subject.title, run_ids=run_ids, days=days)]


def _unbroken_series(
    deployment: Deployment, task: TaskKey, failed: Sequence[TaskInstance]
) -> list[list[TaskInstance]]:
    """Return the failures, oldest first, split wherever the task succeeded at its first go."""
    failed = sorted(failed, key=lambda ti: ti.logical_date)
    history = deployment.ask(TaskHistory(*task, failed[0].logical_date))
    # A run that somebody has cleared since was a failure too, and so ends no series.
    passed = {
        ti.logical_date
        for ti in history
        if ti.state == "success" and not was_cleared(deployment, ti)
    }
    dates = sorted(passed - {ti.logical_date for ti in failed})
    return list(grouped(failed, lambda ti: bisect(dates, ti.logical_date)).values())


def _ranges(
    subject: Subject, wanted: list[list[TaskInstance]], left: list[TaskInstance]
) -> list[RecordedRuns]:
    """Cover the wanted runs with as few ranges as leave the others out."""
    gaps = sorted(ti.logical_date for ti in left)
    dates = (ti.logical_date for series in wanted for ti in series)
    return [
        RecordedRuns(subject=subject, first=min(some), last=max(some))
        for some in grouped(dates, lambda date: bisect(gaps, date)).values()
    ]
