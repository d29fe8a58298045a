"""Why the run that a sensor awaits does not exist, and what is safe to do about it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, pairwise
from math import gcd
from typing import NamedTuple

from triage.airflow.client import Airflow
from triage.airflow.facts import Dag, SensorTarget, TaskInstance
from triage.airflow.sensors import source_has
from triage.model import Message, run_type_of
from triage.snapshot.dependencies.awaited import DAY, day_of, runs_near, schedule_of
from triage.snapshot.dependencies.sensors import offset_varies
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import AboutDag, DetailsOf
from triage.snapshot.schedules import Schedule

# A delta is tried on the sensor's next runs, and on one in each month, to see both seasons' clocks.
_NEXT_RUNS = 40
_MONTHS = [number * 30 * DAY for number in range(1, 13)]
# For these reasons, a sensor that is cleared would wait for the same date again.
_ENDED_ONLY_BY_HAND = ("by_hand", "clocks_changed", "some_days", "outside_its_dates", "intervals")


class Verdict(NamedTuple):
    message: Message
    advice: Message
    clear_helps: bool = True  # Once the advice has been followed.
    also_tell: tuple[str, ...] = ()


@dataclass(frozen=True)
class HasDateFunction(AboutDag[bool]):
    """Whether the DAG's file has an `execution_date_fn`. The API gives no operator's arguments."""

    is_optional = True

    def fetch(self, airflow: Airflow) -> bool:
        return source_has(airflow, self.dag_id, "execution_date_fn")


def why_no_run(
    deployment: Deployment, sensor: TaskInstance, target: SensorTarget, date: datetime
) -> Verdict | None:
    """Return None if the scheduler has yet to make the run."""
    dag = deployment.dag(target.dag_id)
    schedule = schedule_of(deployment, dag.dag_id, day_of(date))
    is_ahead = bool(dag.next_date and date >= dag.next_date)
    fits = schedule.has(date) if schedule else None
    if is_ahead and not schedule and _is_at_an_unusual_time(deployment, dag, date):
        fits = False
    details = deployment.ask(DetailsOf(dag.dag_id))
    is_outside = details and not (details.start_date or date) <= date <= (details.end_date or date)
    may_come = fits is not False and not is_outside
    if is_ahead and may_come:
        return why_paused(deployment, target, date) if dag.paused else None
    dates = [run.logical_date for run in runs_near(deployment, dag.dag_id, day_of(date))]
    if dag.paused and may_come and not (dates and dates[-1] > date):
        return why_paused(deployment, target, date)
    if schedule and not fits:
        nearest: datetime | None = schedule.nearest(date)
        why, right_delta = _why_off_schedule(deployment, sensor, date, schedule)
    else:
        nearest = min(dates, key=lambda other: abs(other - date), default=None)
        period = min((later - earlier for earlier, later in pairwise(dates)), default=None)
        fits = fits or bool(nearest and period and not (nearest - date) % period)
        right_delta = None
        if fits:
            why = "outside_its_dates" if is_outside else "gap"
        else:
            why = "by_hand" if _is_by_hand(sensor) else "unknown"
    fields = {
        "target": target,
        "date": date,
        "why": why,
        "schedule": dag.schedule,
        "nearest": nearest,
        "right_delta": None if right_delta is None else as_timedelta(right_delta),
        "delta": as_timedelta(sensor.logical_date - date),
    }
    return Verdict(
        Message("sensor.no_such_run", **fields),
        Message("sensor_advice.no_such_run", **fields),
        clear_helps=why not in _ENDED_ONLY_BY_HAND,
    )


def why_paused(deployment: Deployment, target: SensorTarget, date: datetime | None) -> Verdict:
    dag = deployment.dag(target.dag_id)
    # Without catchup, unpausing makes only the latest run.
    is_passed_over = bool(date and (not dag.next_date or date < dag.next_date))
    fields = {"target": target, "date": date, "is_passed_over": is_passed_over}
    return Verdict(
        Message("sensor.upstream_paused", **fields),
        Message("sensor_advice.upstream_paused", **fields),
        also_tell=(deployment.owner(dag.dag_id),),
    )


def _is_at_an_unusual_time(deployment: Deployment, dag: Dag, date: datetime) -> bool:
    """Only Airflow knows a custom timetable's dates, but its runs show its times of day."""
    if not (known := dag.next_date):
        return False
    dates = {run.logical_date for run in runs_near(deployment, dag.dag_id, day_of(known))} - {known}
    step = gcd(*(round(gap.total_seconds()) for gap in (DAY, *(known - d for d in dates))))
    return bool(dates) and round((date - known).total_seconds()) % step != 0


def _is_by_hand(sensor: TaskInstance) -> bool:
    return run_type_of(sensor.key.run_id) not in ("scheduled", "backfill")


def _why_off_schedule(
    deployment: Deployment, sensor: TaskInstance, date: datetime, theirs: Schedule
) -> tuple[str, timedelta | None]:
    """Return a code for the reason, and a delta only if it would be right for every run."""
    if _is_by_hand(sensor):
        return "by_hand", None
    own_date, dag_id = sensor.logical_date, sensor.key.dag_id
    if offset_varies(deployment, sensor) or deployment.ask_or(HasDateFunction(dag_id), False):
        return "date_function", None
    if not (ours := schedule_of(deployment, dag_id, day_of(own_date))):
        return "unknown", None
    day, nearest = day_of(own_date), theirs.nearest(date)
    if (own_date - nearest) % timedelta(minutes=1):
        # An interval counts from whenever the first run happened to be made.
        return "intervals", None
    if any(_hits(deployment, ours, theirs, own_date - date, day)):
        is_an_hour_off = abs(nearest - date) <= timedelta(hours=1)
        has_summer_time = any(map(_changes_clocks, (ours, theirs), (own_date, date)))
        return "clocks_changed" if is_an_hour_off and has_summer_time else "some_days", None
    if all(_hits(deployment, ours, theirs, own_date - nearest, day)):
        return "wrong_delta", own_date - nearest
    return "no_fixed_delta", None


@once
def _hits(
    deployment: Deployment, ours: Schedule, theirs: Schedule, delta: timedelta, day: datetime
) -> frozenset[bool]:
    """Return whether the delta leads to one of their dates, for a sample of ours."""
    dates = [*islice(ours.after(day), _NEXT_RUNS), *(ours.last_by(day + span) for span in _MONTHS)]
    return frozenset(theirs.has(date - delta) for date in dates)


def _changes_clocks(schedule: Schedule, date: datetime) -> bool:
    return len({(date + span).astimezone(schedule.timezone).utcoffset() for span in _MONTHS}) > 1


def as_timedelta(delta: timedelta) -> str:
    """Return it as Python source, such as `timedelta(hours=-1, minutes=-30)`."""
    left, sign = abs(round(delta.total_seconds())), "-" if delta < timedelta() else ""
    parts = []
    for unit, seconds in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        count, left = divmod(left, seconds)
        if count:
            parts.append(f"{unit}={sign}{count}")
    return f"timedelta({', '.join(parts) or 0})"
