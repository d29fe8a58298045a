"""What a sensor or a TriggerDagRunOperator waits for. Diagnosis and clearing share these links."""

from dataclasses import dataclass, replace
from datetime import datetime

from triage.airflow.facts import DagRun, RunKey, SensorTarget, TaskInstance, Wait
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import RunsBetween, WaitOf, XcomOf, for_each


@dataclass(frozen=True, kw_only=True)
class Awaited:
    """A target at one date."""

    logical_date: datetime
    run: DagRun | None
    instances: list[TaskInstance]


def wait_of(deployment: Deployment, sensor: TaskInstance) -> Wait:
    """When the sensor's current try began, and what it awaits."""
    if sensor.state == "deferred":
        return Wait(began=sensor.start or sensor.changed, target=sensor.target)
    question = WaitOf(sensor.key, sensor.try_number, finished=not sensor.is_unfinished)
    wait = (sensor.try_number and deployment.ask(question)) or Wait()
    return wait if wait.target else replace(wait, target=sensor.target)


def awaited_by(deployment: Deployment, target: SensorTarget) -> list[Awaited]:
    def at(date: datetime) -> Awaited:
        runs = deployment.ask(RunsBetween(target.dag_id, date, date))
        run = runs[0] if runs else None
        in_run = deployment.in_run(run.key) if run else []
        instances = [each for each in in_run if target.covers(each.key.task_id)]
        return Awaited(logical_date=date, run=run, instances=instances)

    return for_each(target.dates, at)


def triggered_run(deployment: Deployment, instance: TaskInstance) -> DagRun | None:
    """The run that a TriggerDagRunOperator started, if it got that far."""
    if not instance.triggers:
        return None
    run_id = deployment.ask(XcomOf(instance.key, "trigger_run_id"))
    return deployment.run(RunKey(instance.triggers, run_id)) if isinstance(run_id, str) else None
