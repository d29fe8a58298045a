"""Lists what a root holds up, by task."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from triage.airflow.facts import RunKey, TaskInstanceKey
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Cleared, Node
from triage.grouping import grouped, reachable
from triage.model import Blocked, Policy, Subject
from triage.snapshot.deployment import Deployment, owner_of
from triage.snapshot.questions import Unreadable


class Place(NamedTuple):
    """A task, or with no task id a DAG."""

    dag_id: str
    task_id: str = ""


def place_of(graph: Graph, node: Node) -> Place | None:
    """Where a node shows in a report. Markers, and runs as mere holders of tasks, do not."""
    match node:
        case TaskInstanceKey() | Cleared():
            key = node.key if isinstance(node, Cleared) else node
            is_marker = graph.deployment.snapshot.instances[key].is_marker
            return None if is_marker else Place(key.dag_id, key.task_id)
        case RunKey():
            shows = graph.steps[node].root or graph.deployment.snapshot.runs[node].state == "queued"
            return Place(node.dag_id) if shows else None
        case Subject():
            return Place(node.name) if node.scope == "schedule" else None


def owner_and_policy(deployment: Deployment, place: Place) -> tuple[str, Policy]:
    """The task's, or failing that its DAG's."""
    try:
        return deployment.owner(*place), deployment.policy(*place)
    except Unreadable as error:
        deployment.gaps[str(error)] = None
        return owner_of([deployment.dag(place.dag_id)]), deployment.policy(place.dag_id)


def run_ids(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(
        sorted({each.run_id for each in nodes if isinstance(each, TaskInstanceKey | RunKey)})
    )


def blocked_by(graph: Graph, roots: Collection[Node]) -> tuple[Blocked, ...]:
    """Nearest first."""
    places = {node: place_of(graph, node) for node in graph.downstream(roots)}
    confirmed = set(graph.downstream(roots, confirmed_only=True))
    held = [node for node in places if node not in roots]

    def held_by(nodes: list[Node]) -> set[Place]:
        def shown_links(node: Node) -> list[Node]:
            return [link for link in graph.steps[node].links if link in places]

        links = (link for node in nodes for link in shown_links(node))
        above = reachable(links, lambda node: () if places[node] else shown_links(node))
        return {place for node in above if (place := places[node])}

    return tuple(
        Blocked(
            dag_id=place.dag_id,
            task_id=place.task_id or None,
            owner=owner_and_policy(graph.deployment, place)[0],
            runs=run_ids(nodes),
            instances=len(nodes),
            unconfirmed=confirmed.isdisjoint(nodes),
            via=tuple((d, t or None) for d, t in sorted(held_by(nodes) - {place})),
        )
        for place, nodes in grouped(held, places.__getitem__).items()
        if place
    )
