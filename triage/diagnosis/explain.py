"""Traces one task to its roots, and reads as little as it can about the rest of the fleet."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from typing import Any

from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.diagnosis.blocked import place_of
from triage.diagnosis.findings import finding_of, severity
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Cleared, Node, Root
from triage.errors import UsageError
from triage.grouping import grouped
from triage.model import Finding, Subject
from triage.settings import Settings
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.names import find_task
from triage.snapshot.questions import (
    DetailsOf,
    FieldsOf,
    Question,
    Snapshot,
    TaskHistory,
    Unreadable,
    XcomKeysOf,
    for_each,
)

_HISTORY_RUNS = 7


@dataclass(frozen=True, kw_only=True)
class Link:
    """One stop on the way from the task to a root."""

    dag_id: str
    task_id: str | None
    run_id: str | None
    state: str | None


@dataclass(frozen=True, kw_only=True)
class Trail:
    chain: tuple[Link, ...]  # From the task to the root.
    finding: Finding  # For this run alone, so without what it blocks and the tier that gives.
    fields: Mapping[str, str]
    xcom_keys: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    now: datetime
    dag_id: str
    task_id: str
    owner: str
    instance: TaskInstance | None  # The one that is explained. None if it has no recent run.
    trails: tuple[Trail, ...]
    history: tuple[TaskInstance, ...]  # Newest first; of each run, its worst map index.
    gaps: tuple[str, ...]

    @property
    def subject(self) -> Subject:
        return Subject("task", self.dag_id, self.task_id)


def explain(
    snapshot: Snapshot, settings: Settings, dag: str, task: str | None, run_id: str | None = None
) -> Explanation:
    """Explains the given run, or else the latest in which the task is red, or else waiting."""
    deployment = Deployment(snapshot, settings)
    likely: list[Question[Any]] = (
        [DetailsOf(dag), TaskHistory(dag, task, deployment.now - HISTORY_SPANS[0])] if task else []
    )
    with snapshot.along_with(likely):
        dag_id, task_id = find_task(snapshot, dag, task)
    history = _history(deployment, dag_id, task_id)
    if run_id is None:
        instance = min(history, key=_how_well, default=None)
    elif in_run := deployment.in_run(RunKey(dag_id, run_id), [task_id]):
        instance = min(in_run, key=_how_well)
    else:
        recent = f"; its latest is {history[0].key.run_id}" if history else ""
        raise UsageError(f"{dag_id}.{task_id} has no run {run_id}{recent}")
    trails = _trails(Graph(deployment), instance) if instance else []
    return Explanation(
        now=deployment.now,
        dag_id=dag_id,
        task_id=task_id,
        owner=deployment.owner(dag_id, task_id),
        instance=instance,
        trails=tuple(sorted(trails, key=lambda trail: severity(trail.finding))),
        history=tuple(history[:_HISTORY_RUNS]),
        gaps=tuple(deployment.gaps),
    )


def _how_well(instance: TaskInstance) -> int:
    return 0 if instance.is_red else 1 if instance.is_unfinished else 2


def _history(deployment: Deployment, dag_id: str, task_id: str) -> list[TaskInstance]:
    for span in HISTORY_SPANS:
        found = list(deployment.ask(TaskHistory(dag_id, task_id, deployment.now - span)))
        if not any(each.is_red for each in found):
            # What has not started has no dates to be found by.
            runs = deployment.open_runs.get(dag_id, ())
            found += chain(*for_each(runs, lambda run: deployment.in_run(run.key, [task_id])))
        if found:
            break
    worst = [min(some, key=_how_well) for some in grouped(found, lambda each: each.run).values()]
    return sorted(worst, key=lambda each: each.logical_date, reverse=True)


def _trails(graph: Graph, instance: TaskInstance) -> list[Trail]:
    graph.grow([instance.key])
    by_subject = grouped(graph.resolve().roots.items(), lambda item: item[1].subject)
    return for_each(by_subject.values(), lambda roots: _trail(graph, instance.key, dict(roots)))


def _trail(graph: Graph, start: TaskInstanceKey, roots: dict[Node, Root]) -> Trail:
    deployment, (node, root) = graph.deployment, next(iter(roots.items()))
    fields: Mapping[str, str] = {}
    xcom_keys: tuple[str, ...] = ()
    extras = (FieldsOf(root.instance.key), XcomKeysOf(root.instance.key)) if root.instance else None
    with deployment.snapshot.along_with(extras or ()):
        finding = finding_of(graph, root.subject, roots)
    if extras:
        fields = deployment.ask_or(extras[0], {})
        with suppress(Unreadable):  # A small role may not read XComs.
            xcom_keys = tuple(deployment.ask(extras[1]))
    return Trail(
        chain=tuple(filter(None, (_link(graph, each) for each in _path(graph, start, node)))),
        finding=replace(finding, blocks=(), policy=replace(finding.policy, tier=None)),
        fields=fields,
        xcom_keys=xcom_keys,
    )


def _path(graph: Graph, start: Node, root: Node) -> list[Node]:
    """A shortest one: the walk down from the root meets each node after its best link."""
    order = {node: position for position, node in enumerate(graph.downstream([root]))}
    path = [start]
    while path[-1] != root:
        path.append(min(order.keys() & graph.steps[path[-1]].links, key=order.__getitem__))
    return path


def _link(graph: Graph, node: Node) -> Link | None:
    if not (place := place_of(graph, node)):
        return None
    fact = graph.instance(node.key if isinstance(node, Cleared) else node)
    run = graph.deployment.snapshot.runs[node] if isinstance(node, RunKey) else None
    shown = fact or run
    return Link(
        dag_id=place.dag_id,
        task_id=place.task_id or None,
        run_id=shown.key.run_id if shown else None,
        state=shown.state if shown else "not started",
    )
