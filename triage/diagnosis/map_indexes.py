"""Lets the map indexes of a task share one step, where they all wait for the same things."""

from collections.abc import Callable
from dataclasses import replace

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.diagnosis.steps import Junction, Step
from triage.snapshot.dependencies.tasks import has_parents_of_its_own
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once

StepOf = Callable[[Deployment, TaskInstance], Step]

_FEW_HOLDERS = 10


def shared_step(deployment: Deployment, instance: TaskInstance, step_of: StepOf) -> Step:
    """Return `step_of(deployment, instance)`, for a function that looks only at its parents."""
    if instance.key.map_index < 0 or has_parents_of_its_own(deployment, instance):
        return step_of(deployment, instance)
    steps, name = _steps(deployment), (instance.key.unmapped, step_of.__name__)
    if name not in steps:
        step = step_of(deployment, instance)
        if len(step.held_by) > _FEW_HOLDERS:
            step = replace(step, held_by=(Junction(name, dict.fromkeys(step.held_by, 1)),))
        steps[name] = step
    step = steps[name]
    return replace(step, root=replace(step.root, instance=instance)) if step.root else step


@once
def _steps(_: Deployment) -> dict[tuple[TaskInstanceKey, str], Step]:
    return {}
