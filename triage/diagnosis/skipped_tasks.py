"""What was skipped because a sensor gave up on a broken task, as `soft_fail` makes it do."""

from collections.abc import Iterator, Mapping

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.diagnosis.map_indexes import shared_step
from triage.diagnosis.sensors import sensor_step
from triage.diagnosis.steps import Cleared, Node, Step, keys
from triage.grouping import grouped
from triage.snapshot.dependencies.awaited import DAY, day_of
from triage.snapshot.dependencies.sensor_offsets import may_await_a_task
from triage.snapshot.dependencies.sensors import wait_of
from triage.snapshot.dependencies.tasks import parents
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.questions import SkippedBetween


def skipped_step(deployment: Deployment, instance: TaskInstance) -> Step:
    if instance.try_number and instance.has_host and may_await_a_task(deployment, instance):
        # It gave up, or the end of its run cut it off. What it awaited may be the real cause.
        return sensor_step(deployment, instance, wait_of(deployment, instance))
    return shared_step(deployment, instance, _after_skipped_parents)


def _after_skipped_parents(deployment: Deployment, instance: TaskInstance) -> Step:
    return Step(held_by=keys(ti for ti in parents(deployment, instance) if ti.state == "skipped"))


def skips_to_follow(deployment: Deployment, steps: Mapping[Node, Step]) -> Iterator[Node]:
    """Yield the skipped sensors on the tasks in the graph, and what was skipped after them."""
    roots = [
        root.instance
        for node, step in steps.items()
        if step.is_certain and (root := step.root) and root.instance
    ]
    if not roots:
        return
    dates = [ti.logical_date for ti in roots]
    span = day_of(min(dates)) - LONGEST_INTERVAL, day_of(max(dates)) + LONGEST_INTERVAL
    began = min(min(ti.changed, ti.start_date or ti.changed) for ti in roots)
    question = SkippedBetween(*span, day_of(min(began, deployment.window_start)) - DAY)
    skipped = deployment.ask_or(question, ())
    in_graph = [node.key if isinstance(node, Cleared) else node for node in steps]
    tasks = {key.task for key in in_graph if isinstance(key, TaskInstanceKey)}
    dag_ids = {task.dag_id for task in tasks}
    for instances in grouped(skipped, lambda ti: ti.key.task).values():
        # Older instances have lost their rendered fields, so the task's newer ones speak for them.
        targets = {(ti.target.dag_id, ti.target.task_ids) for ti in instances if ti.target}
        if any(
            any((dag_id, task_id) in tasks for task_id in task_ids)
            if task_ids
            else dag_id in dag_ids
            for dag_id, task_ids in targets
        ):
            yield from keys(instances)
    held = (ti for ti in skipped if ti.try_number and ti.key in steps and steps[ti.key].held_by)
    runs = {ti.run for ti in held}
    yield from keys(ti for ti in skipped if ti.run in runs)
