"""What ExternalTaskMarkers add to the dependencies that sensors give."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from triage.airflow.clearing import would_clear
from triage.airflow.client import Airflow
from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.snapshot.dependencies.sensors import target_of
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import AboutRun
from triage.snapshot.snapshot import all_of


@dataclass(frozen=True)
class WouldClear(AboutRun[frozenset[TaskInstanceKey]]):
    """What Airflow itself would clear with these tasks. The answer has no map indexes."""

    task_ids: frozenset[str]
    downstream: bool = False
    through_markers: bool = False

    def fetch(self, airflow: Airflow) -> frozenset[TaskInstanceKey]:
        options = {"downstream": self.downstream, "through_markers": self.through_markers}
        return would_clear(airflow, self.run, self.task_ids, **options)


def is_named_for(marker: TaskInstance, sensors: Iterable[TaskInstance]) -> bool:
    """Say whether it is called `<dag>__<task>` after one of the sensors, and so adds nothing."""
    name = f".{marker.key.task_id}"
    return any(
        name.endswith(f".{sensor.key.dag_id}__{task_id}")
        for sensor in sensors
        for task_id in (sensor.key.task_id, sensor.key.task_id.rpartition(".")[2])
    )


def marked_by(deployment: Deployment, markers: Collection[TaskInstance]) -> list[TaskInstance]:
    """Return where one run's markers lead, by a dry run of Airflow 2's own recursive clear.

    That lists all that it would clear, so the targets are those with no parent in the list.
    """
    marker = next(iter(markers))
    task_ids = frozenset(ti.key.task_id for ti in markers)
    listed = deployment.ask(WouldClear(marker.run, task_ids, through_markers=True))

    def awaits_something_else(instance: TaskInstance) -> bool:
        target = target_of(deployment, instance) if instance.is_external_sensor else None
        if not target or not target.dates:
            return False
        return target.dag_id != marker.key.dag_id or marker.logical_date not in target.dates

    def targets_at(key: TaskInstanceKey) -> list[TaskInstance]:
        task = deployment.task(*key.task)
        if not task or any(key._replace(task_id=parent) in listed for parent in task.upstream):
            return []
        instances = deployment.in_run(key.run, [key.task_id])
        return [ti for ti in instances if not awaits_something_else(ti)]

    return all_of(sorted(key for key in listed if key.run != marker.run), targets_at)
