"""Finds the root of something that is still red after its cause was cleared or fixed.

What a sensor awaited is often not the task that failed but one downstream of it. Naming that
task would file a second bug for the same failure, so the trail is followed further up.
"""

from collections.abc import Callable
from datetime import datetime

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.diagnosis.awaited import awaited_by, wait_of
from triage.diagnosis.steps import Cleared, Root, Step
from triage.snapshot.deployment import Deployment, task_subject
from triage.snapshot.questions import for_each


def changed_since(instance: TaskInstance, moment: datetime) -> bool:
    return instance.is_unfinished or instance.changed > moment


def origins(
    deployment: Deployment, awaited: list[TaskInstance], failed_at: datetime
) -> list[TaskInstance]:
    """What was broken at `failed_at`, among `awaited` and upstream. Empty if nothing shows it."""

    def is_recorded(instance: TaskInstance) -> bool:
        return deployment.is_watched(task_subject(instance), instance.logical_date)

    def ran_before(instance: TaskInstance) -> bool:
        # Below a failure nothing ever ran, so the nearest task on a second try is the one.
        return instance.ran_before and changed_since(instance, failed_at)

    def worked_before(instance: TaskInstance) -> bool:
        return ran_before(instance) and not instance.is_external_sensor

    signs = [is_recorded] if deployment.recorded_runs else []
    for is_origin in (*signs, worked_before, ran_before):
        if found := _nearest(deployment, awaited, failed_at, is_origin):
            return found
    return []


def left_behind_by(instances: list[TaskInstance]) -> tuple[Cleared, ...]:
    return tuple(Cleared(each.key) for each in instances)


def cleared_step(instance: TaskInstance) -> Step:
    now = "succeeded" if instance.state == "success" else "been cleared"
    root = Root(
        subject=task_subject(instance),
        kind="needs_clearing",
        since=instance.changed,
        verdict=f"It has since {now}, but tasks that failed because of it are still red.",
        instance=instance,
    )
    return Step(root=root, certain=True)


def _nearest(
    deployment: Deployment,
    level: list[TaskInstance],
    failed_at: datetime,
    is_origin: Callable[[TaskInstance], bool],
) -> list[TaskInstance]:
    """The first origin on each path up. A sensor that had passed by then ends a path."""
    found: list[TaskInstance] = []
    seen: set[TaskInstanceKey] = set()
    while level := list({each.key: each for each in level if each.key not in seen}.values()):
        seen.update(each.key for each in level)
        passable = []
        for each in level:
            if is_origin(each) and not each.is_red and not each.is_marker:
                found.append(each)
            elif not each.is_external_sensor or each.ran_before or changed_since(each, failed_at):
                passable.append(each)
        above = for_each(passable, lambda each: _upstream_of(deployment, each))
        level = [each for upstream in above for each in upstream]
    return found


def _upstream_of(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    target = wait_of(deployment, instance).target if instance.is_external_sensor else None
    awaited = awaited_by(deployment, target) if target else []
    return deployment.parents(instance) + [each for at in awaited for each in at.instances]
