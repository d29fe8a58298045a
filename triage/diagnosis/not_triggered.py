"""Finds the DAGs that have no run because a broken task would have triggered them."""

from collections.abc import Iterator

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Node, NotTriggered
from triage.snapshot.dependencies.triggers import (
    is_trigger_operator,
    triggered_run,
    would_trigger,
)
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import TasksOf
from triage.snapshot.snapshot import all_of, walk


def not_triggered(graph: Graph) -> list[NotTriggered]:
    """Return a node for each, through any number of DAGs that trigger one another."""
    deployment = graph.deployment

    def of_operator(operator: TaskInstance) -> Iterator[NotTriggered]:
        if operator.state == "failed" and triggered_run(deployment, operator):
            return
        dag_id = operator.trigger_dag_id or would_trigger(deployment, operator.key)
        yield from _if_live(deployment, dag_id, operator.key, operator.key)

    def following(node: NotTriggered) -> Iterator[NotTriggered]:
        for task in (deployment.ask_or(TasksOf(node.dag_id), None) or {}).values():
            if is_trigger_operator(task.operator):
                dag_id = would_trigger(deployment, TaskInstanceKey(node.dag_id, "", task.task_id))
                yield from _if_live(deployment, dag_id, node.operator, node)

    instances = filter(None, map(graph.instance, graph.steps))
    not_run = (ti for ti in instances if ti.is_red or ti.state in (None, "scheduled", "queued"))
    operators = [ti for ti in not_run if is_trigger_operator(ti.operator)]
    return walk(all_of(operators, of_operator), lambda node: all_of([node], following))


def _if_live(
    deployment: Deployment, dag_id: str | None, operator: TaskInstanceKey, held_by: Node
) -> Iterator[NotTriggered]:
    if dag_id and dag_id != operator.dag_id:
        dag = deployment.dag(dag_id)
        if not dag.removed and not dag.paused:
            yield NotTriggered(dag_id, operator, held_by)
