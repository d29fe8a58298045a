"""Finds the root of something that is still red after its cause was cleared or fixed.

What a sensor awaited is often not the task that failed but one downstream of it. Naming that
task would file a second bug for the same failure, so the search goes further upstream.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from triage.airflow.client import Airflow
from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.diagnosis.steps import Cleared, Root, Step, verdict
from triage.grouping import grouped, reachable
from triage.snapshot.dependencies.awaited import DAY, awaited_instances, day_of
from triage.snapshot.dependencies.sensors import SHORT_CHAIN, wait_of
from triage.snapshot.dependencies.tasks import parents
from triage.snapshot.deployment import Deployment, task_subject
from triage.snapshot.once import once
from triage.snapshot.questions import Instances, InstancesOf, TasksOf
from triage.snapshot.snapshot import Question, all_of, for_each


@dataclass(frozen=True)
class PassedAround(Question[Instances]):
    """What has succeeded in any DAG, at logical dates within a day of this one."""

    is_optional = True
    day: datetime

    def fetch(self, airflow: Airflow) -> Instances:
        span = self.day - DAY, self.day + 2 * DAY
        return tuple(airflow.instances(states=["success"], dates=span))


def changed_since(instance: TaskInstance, moment: datetime) -> bool:
    return instance.is_unfinished or instance.changed > moment


def was_broken_at(
    deployment: Deployment, awaited: list[TaskInstance], failed_at: datetime
) -> list[TaskInstance]:
    """Return what was broken then, among `awaited` and upstream, if anything still shows it."""

    def is_recorded(instance: TaskInstance) -> bool:
        return deployment.is_recorded(task_subject(instance), instance.logical_date)

    def was_rerun(instance: TaskInstance) -> bool:
        # Below a failure nothing ever ran, so the nearest task on a second try is the one.
        return instance.ran_before and changed_since(instance, failed_at)

    def is_rerun_work(instance: TaskInstance) -> bool:
        return was_rerun(instance) and not instance.is_external_sensor

    signs = [is_recorded] if deployment.recorded_runs else []
    for sign in (*signs, is_rerun_work, was_rerun):
        if found := _nearest(deployment, awaited, failed_at, sign):
            return found
    return []


def as_cleared(instances: list[TaskInstance]) -> tuple[Cleared, ...]:
    return tuple(Cleared(ti.key) for ti in instances)


def cleared_step(instance: TaskInstance) -> Step:
    root = Root(
        subject=task_subject(instance),
        kind="needs_clearing",
        since=instance.changed,
        verdict=verdict("needs_clearing", has_succeeded=instance.state == "success"),
        instance=instance,
    )
    return Step(root=root, is_certain=True)


def _nearest(
    deployment: Deployment,
    level: list[TaskInstance],
    failed_at: datetime,
    sign: Callable[[TaskInstance], bool],
) -> list[TaskInstance]:
    """Return the first with the sign on each path up. A sensor that had passed ends a path."""
    found: list[TaskInstance] = []
    seen: set[TaskInstanceKey] = set()
    crossings = 0
    while level := list({ti.key: ti for ti in level if ti.key not in seen}.values()):
        seen.update(ti.key for ti in level)
        passable = []
        for ti in level:
            if sign(ti) and not ti.is_red and not ti.is_marker:
                found.append(ti)
            elif not ti.is_external_sensor or ti.ran_before or changed_since(ti, failed_at):
                passable.append(ti)
        if sensors := [ti for ti in passable if ti.is_external_sensor]:
            crossings += 1
            if crossings == SHORT_CHAIN:
                starts = {(ti.key.dag_id, day_of(ti.logical_date)) for ti in sensors}
                for_each(starts, lambda start: _look_ahead(deployment, *start))
        above = for_each(passable, lambda ti: _upstream_of(deployment, ti))
        level = [ti for upstream in above for ti in upstream]
    return found


@once
def _look_ahead(deployment: Deployment, dag_id: str, day: datetime) -> None:
    """Fetch the re-run sensors upstream of a DAG together. Each would take rounds of its own."""
    passed = deployment.ask_or(PassedAround(day), ())
    rerun = grouped((ti for ti in passed if ti.target and ti.ran_before), lambda ti: ti.key.dag_id)
    chain = list(
        reachable([dag_id], lambda name: {t.dag_id for ti in rerun[name] if (t := ti.target)})
    )
    sensors = [ti for name in chain for ti in rerun[name]]
    with deployment.snapshot.along_with(
        [*map(TasksOf, chain), *(InstancesOf(ti.run) for ti in sensors)]
    ):
        all_of(sensors, lambda sensor: _upstream_of(deployment, sensor))


def _upstream_of(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    target = wait_of(deployment, instance).target if instance.is_external_sensor else None
    return parents(deployment, instance) + (awaited_instances(deployment, target) if target else [])
