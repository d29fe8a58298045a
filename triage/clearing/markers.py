"""What ExternalTaskMarkers add to the links that sensors give."""

from collections.abc import Collection, Iterable

from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.waiters import Waiters
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import TasksOf, WouldClear, for_each


def is_named_for(marker: TaskInstance, sensors: Iterable[TaskInstance]) -> bool:
    """Whether it is called `<dag>__<task>` after one of the sensors, and so adds nothing."""
    name = f".{marker.key.task_id}"
    return any(
        name.endswith(f".{each.key.dag_id}__{task_id}")
        for each in sensors
        for task_id in (each.key.task_id, each.key.task_id.rpartition(".")[2])
    )


def marked_by(
    deployment: Deployment, waiters: Waiters, run: RunKey, markers: Collection[TaskInstance]
) -> list[TaskInstance]:
    """Where a run's markers lead, by a dry run of Airflow 2's own recursive clear.

    That lists all that it would clear, so the targets are those with no parent in the list.
    """
    task_ids = frozenset(each.key.task_id for each in markers)
    listed = deployment.ask(WouldClear(run, task_ids, through_markers=True))
    elsewhere = sorted(key for key in listed if key[:2] != run)
    deployment.snapshot.prepare(TasksOf(key.dag_id) for key in elsewhere)
    date = next(iter(markers)).logical_date

    def awaits_something_else(instance: TaskInstance) -> bool:
        target = waiters.target_of(instance) if instance.is_external_sensor else None
        if not target or not target.dates:
            return False
        return target.dag_id != run.dag_id or date not in target.dates

    def targets_at(key: TaskInstanceKey) -> list[TaskInstance]:
        task = deployment.task(key.dag_id, key.task_id)
        if not task or any(key._replace(task_id=each) in listed for each in task.upstream):
            return []
        instances = deployment.in_run(RunKey(key.dag_id, key.run_id), [key.task_id])
        return [each for each in instances if not awaits_something_else(each)]

    return [each for some in for_each(elsewhere, targets_at) for each in some]
