"""What one instance of a sensor says of its own wait, from the cheapest source that has it."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from triage.airflow.client import Airflow
from triage.airflow.facts import RunKey, SensorTarget, SensorWait, TaskInstance
from triage.airflow.sensors import runs_seen_by
from triage.logs.pokes import read_wait
from triage.snapshot.dependencies.awaited import awaited_instances, latest_run_by
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import AboutInstance
from triage.snapshot.snapshot import Unreadable, for_each

TargetState = Literal["missing", "broken", "fine"]
# A sensor that ends this soon after a task is taken to have ended because of it.
_PROMPTLY = timedelta(minutes=15)


@dataclass(frozen=True, kw_only=True, slots=True)
class Wait(SensorWait):
    """When a sensor's current try began, and what it awaits."""

    is_borrowed: bool = False  # The offset is that of a success, and may have changed since.
    unreadable: str | None = None  # What Airflow answered in place of a log.

    @property
    def dates(self) -> tuple[datetime, ...]:
        return self.target.dates if self.target else ()


@dataclass(frozen=True)
class PokesOf(AboutInstance[SensorWait | list[str] | None]):
    """A sensor's log. With `or_xcom`, the ids of the runs that it saw instead, if it kept them."""

    may_not_exist = True
    try_number: int
    finished: bool
    or_xcom: bool = False

    def fetch(self, airflow: Airflow) -> SensorWait | list[str]:
        if self.or_xcom and (run_ids := runs_seen_by(airflow, self.key)):
            return run_ids
        read = partial(read_wait, finished=self.finished)
        return airflow.read_log(self.key, self.try_number, read)


def own_wait(deployment: Deployment, sensor: TaskInstance, usual: SensorTarget | None) -> Wait:
    """Ask this instance. `usual` stands in for rendered fields that Airflow has dropped."""
    target = sensor.target or usual
    if sensor.state == "deferred" or not sensor.try_number:
        return Wait(began=sensor.start_date or sensor.changed, target=target)
    finished = not sensor.is_unfinished
    question = PokesOf(sensor.key, sensor.try_number, finished, finished and bool(target))
    try:
        answer = deployment.ask(question)
        if target and isinstance(answer, list):
            dated = replace(target, dates=_dates_of_runs(deployment, target, answer))
            # Only the log says why a sensor failed whose target is green and has not changed.
            if dated.dates and not (
                sensor.is_red and state_of(deployment, sensor, dated) == "fine"
            ):
                return Wait(target=dated, saw_failure=sensor.state != "success")
            target, answer = dated, deployment.ask(replace(question, or_xcom=False))
    except Unreadable as error:
        return Wait(target=target, unreadable=str(error))
    log = answer if isinstance(answer, SensorWait) else SensorWait()
    return Wait(began=log.began, target=log.target or target, saw_failure=log.saw_failure)


def _dates_of_runs(
    deployment: Deployment, target: SensorTarget, run_ids: list[str]
) -> tuple[datetime, ...]:
    """A run's id need not hold its logical date. Its instances do, and come in batches."""
    runs = [RunKey(target.dag_id, run_id) for run_id in run_ids]
    in_runs = for_each(runs, lambda run: deployment.in_run(run, target.task_ids or None))
    return tuple(sorted(instances[0].logical_date for instances in in_runs if instances))


def state_of(deployment: Deployment, sensor: TaskInstance, target: SensorTarget) -> TargetState:
    """Say whether the target at these dates is, or was, a reason for the sensor not to pass."""
    try:
        instances = awaited_instances(deployment, target)
    except Unreadable:
        instances = []
    if not instances:
        return "missing"
    if sensor.state == "success":
        return "fine"
    ended = deployment.now if sensor.is_unfinished else sensor.changed
    return (
        "broken" if any(ti.state != "success" or ti.changed > ended for ti in instances) else "fine"
    )


def dated_by_timing(deployment: Deployment, sensor: TaskInstance, wait: Wait) -> Wait:
    """Date a sensor that failed or passed just after its target did so, in the likeliest run."""
    if wait.dates or not wait.target or sensor.state not in ("failed", "success"):
        return wait
    try:
        own_run = deployment.run(sensor.run)
        run = latest_run_by(deployment, wait.target.dag_id, sensor.logical_date)
        target = replace(wait.target, dates=(run.logical_date,) if run else ())
        instances = awaited_instances(deployment, target)
    except Unreadable:
        return wait
    ends = [ti.changed for ti in instances if ti.state == "success" or ti.is_red]
    if sensor.is_red:
        # With `failed_states` it fails at its first poke if the target has failed already.
        first_red = min((ti.changed for ti in instances if ti.is_red), default=None)
        ends = [first_red, own_run.began] if first_red and own_run else []
    elif not own_run or max(ends, default=own_run.began) <= own_run.began:
        return wait  # It did not have to wait, so any earlier run would have done as well.
    if ends and timedelta() <= sensor.changed - max(ends) <= _PROMPTLY:
        return replace(wait, target=target, saw_failure=sensor.is_red)
    return wait
