"""What was skipped because of a broken task: by a `soft_fail` sensor, or by `fail_fast`."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.diagnosis.map_indexes import shared_step
from triage.diagnosis.sensors import sensor_step
from triage.diagnosis.steps import Cleared, Node, Step, keys
from triage.grouping import grouped
from triage.snapshot.dependencies.awaited import DAY, day_of
from triage.snapshot.dependencies.sensor_offsets import may_await_a_task
from triage.snapshot.dependencies.sensors import wait_of
from triage.snapshot.dependencies.tasks import children, parents
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import SkippedBetween

_SAME_MOMENT = timedelta(seconds=5)


def skipped_step(deployment: Deployment, instance: TaskInstance) -> Step:
    if instance.try_number and instance.has_host and may_await_a_task(deployment, instance):
        # It gave up, or the end of its run cut it off. What it awaited may be the real cause.
        return sensor_step(deployment, instance, wait_of(deployment, instance))
    failure = _failed_fast(deployment, instance.run)
    if failure and _was_skipped_at(instance, failure):
        return Step(held_by=(failure.key,))
    return shared_step(deployment, instance, _after_skipped_parents)


@once
def _failed_fast(deployment: Deployment, run: RunKey) -> TaskInstance | None:
    """Return the failure that stopped the run, in a DAG that has `fail_fast`.

    The API does not give that setting. But only then is a running task failed with no end date,
    or a task skipped as its parent fails, where it would be upstream_failed.
    """
    red = _red_by_run(deployment, run.dag_id).get(run, [])
    failed = [ti for ti in red if ti.state == "failed" and ti.end_date]
    first = min(failed, key=lambda ti: ti.changed, default=None)
    if first is None or any(
        ti.start_date and not ti.end_date for ti in red if ti.state == "failed"
    ):
        return first
    for child in children(deployment, first):
        task = deployment.task(*child.key.task)
        is_odd = task and task.trigger_rule == "all_success" and _was_skipped_at(child, first)
        if is_odd and all(ti.state != "skipped" for ti in parents(deployment, child)):
            return first
    return None


@once
def _red_by_run(deployment: Deployment, dag_id: str) -> Mapping[RunKey, list[TaskInstance]]:
    return grouped(deployment.red.get(dag_id, ()), lambda ti: ti.run)


def _was_skipped_at(instance: TaskInstance, failure: TaskInstance) -> bool:
    delay = instance.changed - failure.changed
    return instance.state == "skipped" and timedelta() <= delay <= _SAME_MOMENT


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
    failures = {ti.run: ti for ti in sorted(roots, key=lambda ti: ti.changed, reverse=True)}
    yield from keys(
        ti for ti in skipped if ti.run in failures and _was_skipped_at(ti, failures[ti.run])
    )
