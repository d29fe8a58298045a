"""Finds the runs and task instances that a sensor's target stands for.

Runs are asked for by whole days, so that all the instances of a sensor share a few questions.
"""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from triage.airflow.facts import DagRun, SensorTarget, TaskInstance, TaskKey
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import DetailsOf, RunsBetween
from triage.snapshot.schedules import Schedule, fitted_to, parse_schedule
from triage.snapshot.snapshot import for_each

DAY = timedelta(days=1)
logical_date_of = attrgetter("logical_date")
# A sensor on a DAG that runs many times a day often lags it by a run or two.
_LAG_IN_RUNS, _LONGEST_LAG = 2, timedelta(hours=6)


@dataclass(frozen=True, kw_only=True)
class Awaited:
    """What a sensor awaits at one logical date."""

    logical_date: datetime
    run: DagRun | None
    instances: list[TaskInstance]


def day_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def awaited_by(deployment: Deployment, target: SensorTarget) -> list[Awaited]:
    def at(date: datetime) -> Awaited:
        run = _runs_on(deployment, target.dag_id, day_of(date)).get(date)
        in_run = deployment.in_run(run.key) if run else []
        instances = [ti for ti in in_run if target.covers(ti.key.task_id)]
        return Awaited(logical_date=date, run=run, instances=instances)

    return for_each(target.dates, at)


def awaited_instances(deployment: Deployment, target: SensorTarget) -> list[TaskInstance]:
    """Return the instances of `awaited_by`. In an outage they are in hand, and cost no request."""
    tasks = [TaskKey(target.dag_id, task_id) for task_id in target.task_ids]
    in_hand = [deployment.snapshot.unmapped_at(task, d) for task in tasks for d in target.dates]
    if in_hand and all(in_hand):
        return list(filter(None, in_hand))
    return [ti for awaited in awaited_by(deployment, target) for ti in awaited.instances]


@once
def _runs_on(deployment: Deployment, dag_id: str, day: datetime) -> dict[datetime, DagRun]:
    return {run.logical_date: run for run in deployment.ask(RunsBetween(dag_id, day, day + DAY))}


@once
def runs_near(deployment: Deployment, dag_id: str, day: datetime) -> list[DagRun]:
    """Return the runs around a day, oldest first. Manual runs count only if there are no others."""
    for span in (2 * DAY, LONGEST_INTERVAL):
        runs = deployment.ask(RunsBetween(dag_id, day - span, day + DAY + span))
        regular = [run for run in runs if run.run_type in ("scheduled", "backfill")]
        if any(run.logical_date <= day for run in regular):
            break
    return sorted(regular or runs, key=logical_date_of)


@once
def schedule_of(deployment: Deployment, dag_id: str, day: datetime) -> Schedule | None:
    """Return the DAG's schedule, if its runs around that day bear it out."""
    dag = deployment.dag(dag_id)
    if not dag.schedule:
        return None
    with deployment.snapshot.along_with([DetailsOf(dag_id)]):
        runs = [run.logical_date for run in runs_near(deployment, dag_id, day) if run.scheduled]
    # A few are enough, if they are far enough apart to show a change of the clocks.
    known = [*runs[:1], *runs[-1:], *filter(None, [dag.next_date])]
    details = deployment.ask(DetailsOf(dag_id))
    if not known or not details:
        return None
    schedule = parse_schedule(dag.schedule, details.timezone, known[-1])
    # Where no time zone explains them all, the schedule has been changed.
    return schedule and (fitted_to(schedule, known) or fitted_to(schedule, known[-1:]))


def latest_run_by(deployment: Deployment, dag_id: str, date: datetime) -> DagRun | None:
    """Return the run that most sensors at this date await: the last that is not after it.

    Return None if the schedule has a later date that is not after it, and so that run is missing.
    """
    runs = runs_near(deployment, dag_id, day_of(date))
    if not (position := bisect_right(runs, date, key=logical_date_of)):
        return None
    run = runs[position - 1]
    if date - run.logical_date < DAY:
        return run
    schedule = schedule_of(deployment, dag_id, day_of(date))
    return None if schedule and schedule.last_by(date) > run.logical_date else run


def likely_runs(deployment: Deployment, dag_id: str, date: datetime) -> list[DagRun]:
    """Return the runs that a sensor at this date could await, if Airflow does not say which."""
    runs = runs_near(deployment, dag_id, day_of(date))
    position = bisect_right(runs, date, key=logical_date_of)
    earlier = runs[max(0, position - 1 - _LAG_IN_RUNS) : position]
    latest = latest_run_by(deployment, dag_id, date)
    likely = [run for run in earlier if run == latest or date - run.logical_date <= _LONGEST_LAG]
    if latest and latest.logical_date == date:
        return likely
    return likely + [run for run in runs[position : position + 1] if run.logical_date < date + DAY]
