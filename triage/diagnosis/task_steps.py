"""Where a task instance leads, by its state."""

from dataclasses import replace

from triage.airflow.facts import TaskInstance, Wait
from triage.diagnosis.awaited import triggered_run, wait_of
from triage.diagnosis.left_behind import changed_since, left_behind_by, origins
from triage.diagnosis.sensor_steps import sensor_step
from triage.diagnosis.steps import Node, Step, keys, root_at
from triage.diagnosis.unfinished_steps import unfinished_step
from triage.snapshot.deployment import Deployment


def task_step(deployment: Deployment, instance: TaskInstance) -> Step:
    if instance.state == "upstream_failed":
        return _upstream_failed(deployment, instance)
    if instance.state == "failed":
        return _failed(deployment, instance)
    if instance.is_unfinished:
        return unfinished_step(deployment, instance)
    if instance.state == "skipped" and instance.is_external_sensor and instance.try_number:
        # Cut off by the end of its run, so what it was waiting for may be the real cause.
        return sensor_step(deployment, instance, wait_of(deployment, instance))
    return Step()


def _upstream_failed(deployment: Deployment, instance: TaskInstance) -> Step:
    """Following only red parents honours trigger rules: a task that ran anyway ends the path."""
    task = deployment.task(instance.key.dag_id, instance.key.task_id)
    known = deployment.snapshot.seen_in_run(instance.run, task.upstream if task else ())
    parents = known if any(each.is_red for each in known) else deployment.parents(instance)
    if red := [each for each in parents if each.is_red]:
        return Step(links=keys(red), must_explain=True)
    rerun = [each for each in parents if changed_since(each, instance.changed)]
    if found := origins(deployment, parents, instance.changed) or rerun:
        return Step(links=left_behind_by(found), must_explain=True)
    # The DAG has changed shape since this run, or the failed task was marked as a success.
    if failed := [each for each in deployment.in_run(instance.run) if each.state == "failed"]:
        return Step(links=keys(failed), unconfirmed=True, must_explain=True)
    if len(parents) == 1 and not parents[0].is_marker:
        return Step(links=left_behind_by(parents), must_explain=True)
    verdict = "It is marked upstream_failed, but nothing upstream of it is red now."
    root = root_at(instance, "no_failed_upstream", verdict)
    return Step(root=replace(root, kind="needs_clearing"), must_explain=True)


def _failed(deployment: Deployment, instance: TaskInstance) -> Step:
    wait = wait_of(deployment, instance) if instance.is_external_sensor else None
    # A sensor that no worker took up awaited nothing, so no evidence of it is missing.
    if not instance.try_number or (wait == Wait() and not instance.has_host):
        verdict = "It never ran: someone marked it as failed, or Airflow could not start it."
        return Step(root=root_at(instance, "never_ran", verdict), certain=True)
    if wait:
        return sensor_step(deployment, instance, wait)
    links: tuple[Node, ...] = ()
    if run := triggered_run(deployment, instance):
        if run.state == "failed":
            links = (run.key,)
        else:
            links = left_behind_by(
                origins(deployment, deployment.in_run(run.key), instance.changed)
            )
    return Step(links=links, root=root_at(instance), certain=not links, must_explain=True)
