"""The step from a failed or upstream_failed task instance towards its cause."""

from contextlib import suppress
from dataclasses import replace

from triage.airflow.facts import TaskInstance
from triage.diagnosis.left_behind import as_cleared, changed_since, was_broken_at
from triage.diagnosis.map_indexes import shared_step
from triage.diagnosis.sensors import sensor_step
from triage.diagnosis.steps import Node, Step, keys, root_at, verdict
from triage.snapshot.dependencies.sensor_evidence import Wait
from triage.snapshot.dependencies.sensor_offsets import may_await_a_task
from triage.snapshot.dependencies.sensors import wait_of
from triage.snapshot.dependencies.tasks import parents, red_parents
from triage.snapshot.dependencies.triggers import triggered_run
from triage.snapshot.deployment import Deployment, task_subject
from triage.snapshot.questions import InstancesOf
from triage.snapshot.snapshot import Unreadable

# With any other trigger rule, a task may wait for a parent and then run although that failed.
_NEVER_AFTER_A_FAILURE = ("all_success", "none_failed", "none_failed_min_one_success", "always")


def upstream_failed_step(deployment: Deployment, instance: TaskInstance) -> Step:
    """Following only red parents honours trigger rules: a task that passed anyway ends the path."""
    upstream: list[TaskInstance] = []
    with suppress(Unreadable):
        if red := red_parents(deployment, instance):
            return Step(held_by=keys(red), needs_root=True)
        upstream = parents(deployment, instance)
    rerun = [ti for ti in upstream if changed_since(ti, instance.changed)]
    if found := was_broken_at(deployment, upstream, instance.changed) or rerun:
        return Step(held_by=as_cleared(found), needs_root=True)
    # The DAG's shape is not known or has changed, or the failed task was marked as a success.
    if failed := [ti for ti in deployment.in_run(instance.run) if ti.state == "failed"]:
        return Step(held_by=keys(failed), unconfirmed=True, needs_root=True)
    if len(upstream) == 1 and not upstream[0].is_marker:
        return Step(held_by=as_cleared(upstream), needs_root=True)
    root = root_at(instance, verdict("no_failed_upstream"))
    return Step(root=replace(root, kind="needs_clearing"), needs_root=True)


def failed_step(deployment: Deployment, instance: TaskInstance) -> Step:
    is_sensor = instance.try_number and may_await_a_task(deployment, instance)
    wait = wait_of(deployment, instance) if is_sensor else None
    # A sensor that no worker took up awaited nothing, so no evidence of it is missing.
    if not instance.try_number or (wait == Wait() and not instance.has_host):
        return Step(root=root_at(instance, verdict("never_ran")), is_certain=True)
    killers = _killed_for(deployment, instance)
    if wait and not killers:
        return sensor_step(deployment, instance, wait)
    held_by = (
        killers
        or shared_step(deployment, instance, _after_failed_parents).held_by
        or _triggered(deployment, instance)
    )
    return Step(held_by=held_by, root=root_at(instance), is_certain=not held_by, needs_root=True)


def _killed_for(deployment: Deployment, instance: TaskInstance) -> tuple[Node, ...]:
    """Return the failures for which Airflow killed it, in a DAG that has `fail_fast`.

    The API does not give that setting. But only then is a running task failed with no end date.
    """
    if instance.end_date or not (started := instance.start_date):
        return ()
    others = deployment.ask_or(InstancesOf(instance.run), ())
    failed = [
        ti for ti in others if ti.state == "failed" and ti.end_date and ti.end_date >= started
    ]
    rerun = [ti for ti in others if ti.ran_before and changed_since(ti, started)]
    return keys(failed) or as_cleared(was_broken_at(deployment, rerun, started))


def _after_failed_parents(deployment: Deployment, instance: TaskInstance) -> Step:
    """A task that ran in spite of a failed parent, and failed too, probably lacked its output."""
    with suppress(Unreadable):
        task = deployment.task(*instance.key.task)
        if not task or task.trigger_rule in _NEVER_AFTER_A_FAILURE:
            return Step()
        failed_at = instance.changed
        # A parent that has failed since was healthy then, unless this is not its first try.
        red = red_parents(deployment, instance)
        if earlier := [ti for ti in red if ti.changed <= failed_at or ti.try_number != 1]:
            return Step(held_by=keys(earlier))
        if not deployment.is_recorded(task_subject(instance), instance.logical_date):
            rerun = [ti for ti in parents(deployment, instance) if changed_since(ti, failed_at)]
            return Step(held_by=as_cleared(was_broken_at(deployment, rerun, failed_at)))
    return Step()


def _triggered(deployment: Deployment, instance: TaskInstance) -> tuple[Node, ...]:
    """Return what was broken in the run that it started."""
    if not (run := triggered_run(deployment, instance)):
        return ()
    if run.state == "failed":
        return (run.key,)
    return as_cleared(was_broken_at(deployment, deployment.in_run(run.key), instance.changed))
