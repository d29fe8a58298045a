"""Why a sensor's target is not there, in words that say what to change."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from triage.airflow.facts import DagRun, SensorTarget, TaskInstance
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import RunsBetween, TasksOf
from triage.text import format_time

# The longer look is taken only when the shorter finds no run.
_NEIGHBOURHOODS = (timedelta(days=2), timedelta(days=35))


class Verdict(NamedTuple):
    reason: str
    text: str


def missing_target(deployment: Deployment, target: SensorTarget) -> Verdict | None:
    """A target that cannot succeed at any date."""
    # Asked even of a DAG that is not listed: one that this account may not read is not missing.
    tasks = deployment.ask(TasksOf(target.dag_id))
    if tasks is None or deployment.dag(target.dag_id).removed:
        return Verdict(
            "no_such_dag", f"It waits for {target}, but there is no DAG {target.dag_id}."
        )
    if unknown := [each for each in target.task_ids if each not in tasks]:
        # The usual slip is to leave out the task group.
        meant = [each for each in tasks if each.endswith(f".{unknown[0]}")]
        hint = f" It does have {meant[0]}." if meant else ""
        text = f"It waits for {target}, but that DAG has no task {unknown[0]}.{hint}"
        return Verdict("no_such_task", text)
    if not any(map(target.covers, tasks)):
        return Verdict("no_such_task", f"It waits for {target}, but no task's id is in that group.")
    return None


def paused_upstream(deployment: Deployment, target: SensorTarget) -> Verdict | None:
    if not deployment.dag(target.dag_id).paused:
        return None
    text = f"It waits for {target}, but {target.dag_id} is paused, so the run will not start."
    return Verdict("upstream_paused", text)


def no_such_run(
    deployment: Deployment, sensor: TaskInstance, target: SensorTarget, date: datetime
) -> Verdict:
    text = f"It waits for {target} at {format_time(date)}, but there is no run at that time"
    if schedule := deployment.dag(target.dag_id).schedule:
        text += f" (the schedule is {schedule})"
    runs = runs_around(deployment, target.dag_id, date)
    if not runs:
        return Verdict("no_such_run", f"{text}, nor any near it.")
    nearest = min(
        runs, key=lambda run: (abs(run.logical_date - date), run.logical_date)
    ).logical_date
    period = min(
        (later.logical_date - run.logical_date for run, later in pairwise(runs)), default=None
    )
    if period and not (nearest - date) % period:
        text += ". The time fits the schedule, so that run may have been skipped or deleted"
    return Verdict(
        "no_such_run",
        f"{text}. The nearest run is at {format_time(nearest)}, which "
        f"execution_delta={as_timedelta(sensor.logical_date - nearest)} would match; "
        f"it now uses {as_timedelta(sensor.logical_date - date)}.",
    )


def runs_around(deployment: Deployment, dag_id: str, date: datetime) -> list[DagRun]:
    """Oldest first. Manual runs count only if there are no others."""
    for reach in _NEIGHBOURHOODS:
        runs = deployment.ask(RunsBetween(dag_id, date - reach, date + reach))
        if scheduled := [run for run in runs if run.scheduled]:
            break
    return sorted(scheduled or runs, key=lambda run: run.logical_date)


def as_timedelta(delta: timedelta) -> str:
    """Python source, as in `timedelta(hours=-1, minutes=-30)`."""
    left, sign = abs(round(delta.total_seconds())), "-" if delta < timedelta() else ""
    parts = []
    for unit, seconds in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        count, left = divmod(left, seconds)
        if count:
            parts.append(f"{unit}={sign}{count}")
    return f"timedelta({', '.join(parts) or 0})"
