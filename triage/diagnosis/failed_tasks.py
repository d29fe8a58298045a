"""The step from a failed or upstream_failed task instance towards its cause."""

from dataclasses import replace

from triage.airflow.facts import SensorWait, TaskInstance
from triage.diagnosis.left_behind import as_cleared, changed_since, was_broken_at
from triage.diagnosis.sensors import sensor_step
from triage.diagnosis.steps import Node, Step, keys, root_at, verdict
from triage.snapshot.dependencies.sensors import wait_of
from triage.snapshot.dependencies.tasks import parents, red_parents
from triage.snapshot.dependencies.triggers import triggered_run
from triage.snapshot.deployment import Deployment


def upstream_failed_step(deployment: Deployment, instance: TaskInstance) -> Step:
    """Following only red parents honours trigger rules: a task that ran anyway ends the path."""
    if red := red_parents(deployment, instance):
        return Step(held_by=keys(red), needs_root=True)
    upstream = parents(deployment, instance)
    rerun = [ti for ti in upstream if changed_since(ti, instance.changed)]
    if found := was_broken_at(deployment, upstream, instance.changed) or rerun:
        return Step(held_by=as_cleared(found), needs_root=True)
    # The DAG has changed shape since this run, or the failed task was marked as a success.
    if failed := [ti for ti in deployment.in_run(instance.run) if ti.state == "failed"]:
        return Step(held_by=keys(failed), unconfirmed=True, needs_root=True)
    if len(upstream) == 1 and not upstream[0].is_marker:
        return Step(held_by=as_cleared(upstream), needs_root=True)
    root = root_at(instance, verdict("no_failed_upstream"))
    return Step(root=replace(root, kind="needs_clearing"), needs_root=True)


def failed_step(deployment: Deployment, instance: TaskInstance) -> Step:
    wait = wait_of(deployment, instance) if instance.is_external_sensor else None
    # A sensor that no worker took up awaited nothing, so no evidence of it is missing.
    if not instance.try_number or (wait == SensorWait() and not instance.has_host):
        return Step(root=root_at(instance, verdict("never_ran")), is_certain=True)
    if wait:
        return sensor_step(deployment, instance, wait)
    held_by: tuple[Node, ...] = ()
    if run := triggered_run(deployment, instance):
        if run.state == "failed":
            held_by = (run.key,)
        else:
            in_run = deployment.in_run(run.key)
            held_by = as_cleared(was_broken_at(deployment, in_run, instance.changed))
    return Step(held_by=held_by, root=root_at(instance), is_certain=not held_by, needs_root=True)
