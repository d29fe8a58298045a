"""Finds the names that public text must not carry. Confidentiality follows the graph."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from triage.airflow.facts import TaskInstance, TaskKey
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Node
from triage.grouping import grouped
from triage.model import Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import Unreadable, for_each


def names_in_path(file: str) -> list[str]:
    """Return its folders, and its name without the suffix."""
    path = PurePosixPath(file)
    return [*path.parent.relative_to(path.anchor).parts, path.stem]


def is_confidential_dag(deployment: Deployment, dag_id: str) -> bool:
    """For a DAG that has instances. If Airflow does not list it, its tags cannot be known."""
    return deployment.is_confidential(dag_id) or not deployment.is_listed(dag_id)


def confidential_dags(graph: Graph, subjects: Iterable[Subject]) -> frozenset[str]:
    """Return every confidential DAG, and any such name that a sensor, file or bug brings up."""
    deployment = graph.deployment
    names = set(deployment.dags)
    for subject in subjects:
        names.update(names_in_path(subject.name) if subject.scope == "file" else [subject.name])
    names.update(dag_id for node in graph.steps for dag_id in _dags_awaited(graph, node))
    in_use = {ti.key.dag_id for ti in map(graph.instance, graph.steps) if ti}
    return frozenset(
        [
            *filter(deployment.is_confidential, names),
            *(dag_id for dag_id in in_use if is_confidential_dag(deployment, dag_id)),
        ]
    )


def confidential_tasks(graph: Graph, nodes: Iterable[Node]) -> dict[tuple[str, str], bool]:
    """Return the tasks among these, in public DAGs, that may await or trigger a confidential DAG.

    Each comes with whether that is sure. It is not where Airflow no longer gives the target.
    """
    deployment = graph.deployment
    instances = (graph.instance(getattr(node, "key", node)) for node in nodes)
    linking = (ti for ti in instances if ti and _links_to_a_dag(ti))
    by_task = grouped(linking, lambda ti: ti.key.task)

    def is_confidential(task: TaskKey) -> bool | None:
        awaited = {dag_id for ti in by_task[task] for dag_id in _dags_awaited(graph, ti.key)}
        # One that never started, or is old, has no rendered fields. Its other runs may have.
        # What holds it up does not settle the matter, since that may be further upstream.
        try:
            if not any(any(_dags_named_by(ti)) for ti in by_task[task]):
                awaited |= _dags_awaited_before(deployment, task)
        except Unreadable:
            return None
        return any(map(deployment.is_confidential, awaited)) if awaited else None

    public = [task for task in by_task if not deployment.is_confidential(task.dag_id)]
    verdicts = zip(public, for_each(public, is_confidential), strict=True)
    return {
        (task.dag_id, task.task_id): bool(is_so)
        for task, is_so in verdicts
        if is_so or (is_so is None and deployment.has_confidential_dags)
    }


def _links_to_a_dag(instance: TaskInstance) -> bool:
    triggers = instance.trigger_dag_id is not None or "TriggerDagRun" in instance.operator
    return triggers or instance.is_external_sensor


def _dags_awaited(graph: Graph, node: Node) -> Iterator[str]:
    """Yield the other DAGs that the node awaits or triggers, as far as this run shows."""
    step, instance = graph.steps.get(node), graph.instance(node)
    if step and step.root:
        yield from step.root.awaits
    if instance and _links_to_a_dag(instance):
        named = list(_dags_named_by(instance))
        holders = filter(None, map(graph.listed_as, step.held_by if step and not named else ()))
        yield from named or {task.dag_id for task in holders} - {instance.key.dag_id}


def _dags_awaited_before(deployment: Deployment, task: TaskKey) -> set[str]:
    return {dag_id for ti in deployment.task_history(*task) for dag_id in _dags_named_by(ti)}


def _dags_named_by(instance: TaskInstance) -> Iterator[str]:
    return filter(
        None, (instance.target.dag_id if instance.target else None, instance.trigger_dag_id)
    )
