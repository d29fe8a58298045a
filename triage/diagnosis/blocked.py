"""Lists what a root holds up, by task."""

from collections.abc import Collection, Iterable

from triage.airflow.facts import RunKey, TaskInstanceKey, TaskKey
from triage.diagnosis.causes import latest_of, read_causes
from triage.diagnosis.graph import Graph
from triage.diagnosis.slots import waits_for_airflow
from triage.diagnosis.steps import Node
from triage.grouping import grouped, reachable
from triage.model import Blocked, Cause

MOST_ECHOES = 20


def run_ids(nodes: Iterable[Node]) -> tuple[str, ...]:
    in_runs = (node for node in nodes if isinstance(node, TaskInstanceKey | RunKey))
    return tuple(sorted({node.run_id for node in in_runs}))


def blocked_by(graph: Graph, roots: Collection[Node]) -> tuple[Blocked, ...]:
    """Return the tasks that these roots block, nearest first."""
    names = {node: graph.listed_as(node) for node in graph.downstream(roots)}
    confirmed = set(graph.downstream(roots, confirmed_only=True))
    held = [node for node in names if node not in roots]

    def holders(node: Node) -> list[Node]:
        return [holder for holder in graph.steps[node].held_by if holder in names]

    def nearest_named_holders(nodes: list[Node]) -> set[TaskKey]:
        direct = (holder for node in nodes for holder in holders(node))
        above = reachable(direct, lambda node: () if names[node] else holders(node))
        return {name for node in above if (name := names[node])}

    errors = _own_errors(graph, held)
    return tuple(
        Blocked(
            dag_id=task.dag_id,
            task_id=task.task_id or None,
            owner=graph.deployment.owner(*task),
            runs=run_ids(nodes),
            instances=len(nodes),
            unconfirmed=confirmed.isdisjoint(nodes),
            via=tuple((d, t or None) for d, t in sorted(nearest_named_holders(nodes) - {task})),
            cause=errors.get(task),
        )
        for task, nodes in grouped(held, names.__getitem__).items()
        if task
    )


def tasks_that_lend_a_tier(graph: Graph, roots: Collection[Node]) -> set[TaskKey | None]:
    """An edge that cannot be dated lends none, unless that is only for a gap, which may pass."""

    def lends(node: Node) -> bool:
        step = graph.steps[node]
        return not step.unconfirmed or bool(step.root and step.root.unreadable)

    reached = reachable(roots, lambda node: filter(lends, graph.waiters_of(node)))
    return set(map(graph.listed_as, reached))


def _own_errors(graph: Graph, held: list[Node]) -> dict[TaskKey, Cause]:
    """Return the errors of the tasks that ran in spite of the root, and failed too."""
    failed = (ti for ti in map(graph.instance, held) if ti and ti.state == "failed")
    echoes = (ti for ti in failed if not waits_for_airflow(ti))
    nearest = list(grouped(echoes, lambda ti: ti.key.task).values())[:MOST_ECHOES]
    logs = (graph.deployment.cause_question(latest_of(instances)) for instances in nearest)
    causes = read_causes(graph.deployment, list(filter(None, logs)))
    return {key.task: cause for key, cause in causes.items()}
