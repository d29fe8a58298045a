"""Traces one task to its roots, and reads as little as it can about the rest of the fleet."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.diagnosis.findings import finding_of, worst_first
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Cleared, Node, Root
from triage.errors import UsageError
from triage.grouping import grouped
from triage.model import Finding, Gap, Subject
from triage.settings import Settings
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.names import find_task
from triage.snapshot.questions import DetailsOf, RenderedFieldsOf, TaskHistory, XcomKeysOf
from triage.snapshot.snapshot import Question, Snapshot, for_each

_HISTORY_RUNS = 7


@dataclass(frozen=True, kw_only=True)
class ChainLink:
    """One stop on the way from the task to a root."""

    dag_id: str
    task_id: str | None
    run_id: str | None
    state: str | None


@dataclass(frozen=True, kw_only=True)
class ExplainedRoot:
    chain: tuple[ChainLink, ...]  # It leads from the task to the root.
    finding: Finding  # It is for this run alone, so it lacks what it blocks and their tier.
    fields: Mapping[str, str]
    xcom_keys: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    now: datetime
    dag_id: str
    task_id: str
    owner: str
    instance: TaskInstance | None  # None if the task has no recent run.
    roots: tuple[ExplainedRoot, ...]
    history: tuple[TaskInstance, ...]  # The worst map index of each run, newest first.
    gaps: tuple[Gap, ...]

    @property
    def subject(self) -> Subject:
        return Subject("task", self.dag_id, self.task_id)


def explain_task(
    snapshot: Snapshot, settings: Settings, dag: str, task: str | None, run_id: str | None = None
) -> Explanation:
    """Explain the given run, or else the latest in which the task is red, or else waiting."""
    deployment = Deployment(snapshot, settings)
    likely: list[Question[Any]] = (
        [DetailsOf(dag), TaskHistory(dag, task, deployment.now - HISTORY_SPANS[0])] if task else []
    )
    with snapshot.along_with(likely):
        dag_id, task_id = find_task(snapshot, dag, task)
    history = _history(deployment, dag_id, task_id)
    if run_id is None:
        instance = min(history, key=_red_first, default=None)
    elif in_run := deployment.in_run(RunKey(dag_id, run_id), [task_id]):
        instance = min(in_run, key=_red_first)
    else:
        recent = f"; its latest is {history[0].key.run_id}" if history else ""
        raise UsageError(f"{dag_id}.{task_id} has no run {run_id}{recent}")
    roots = _roots_of(Graph(deployment), instance) if instance else []
    return Explanation(
        now=deployment.now,
        dag_id=dag_id,
        task_id=task_id,
        owner=deployment.owner(dag_id, task_id),
        instance=instance,
        roots=tuple(sorted(roots, key=lambda root: worst_first(root.finding))),
        history=tuple(history[:_HISTORY_RUNS]),
        gaps=tuple(sorted(snapshot.gaps)),
    )


def _red_first(instance: TaskInstance) -> tuple[bool, bool]:
    return not instance.is_red, not instance.is_unfinished


def _history(deployment: Deployment, dag_id: str, task_id: str) -> list[TaskInstance]:
    for span in HISTORY_SPANS:
        found = list(deployment.ask(TaskHistory(dag_id, task_id, deployment.now - span)))
        if not any(ti.is_red for ti in found):
            found += deployment.in_open_runs(dag_id, task_id)
        if found:
            break
    worst = [min(in_run, key=_red_first) for in_run in grouped(found, lambda ti: ti.run).values()]
    return sorted(worst, key=lambda ti: ti.logical_date, reverse=True)


def _roots_of(graph: Graph, instance: TaskInstance) -> list[ExplainedRoot]:
    graph.grow([instance.key])
    found, _ = graph.find_roots()
    by_subject = grouped(found.items(), lambda item: item[1].subject)
    return for_each(by_subject.values(), lambda roots: _explain(graph, instance.key, dict(roots)))


def _explain(graph: Graph, start: TaskInstanceKey, roots: dict[Node, Root]) -> ExplainedRoot:
    snapshot, (node, root) = graph.deployment.snapshot, next(iter(roots.items()))
    key = root.instance and root.instance.key
    with snapshot.along_with([RenderedFieldsOf(key), XcomKeysOf(key)] if key else []):
        finding = finding_of(graph, root.subject, roots)
    chain = (_chain_link(graph, stop) for stop in _shortest_path(graph, start, node))
    return ExplainedRoot(
        chain=tuple(filter(None, chain)),
        finding=replace(finding, blocks=(), policy=replace(finding.policy, tier=None)),
        fields=snapshot.ask_or(RenderedFieldsOf(key), {}) if key else {},
        xcom_keys=tuple(snapshot.ask_or(XcomKeysOf(key), ())) if key else (),
    )


def _shortest_path(graph: Graph, start: Node, root: Node) -> list[Node]:
    """The walk down from the root meets each node after the holder that is nearest to the root."""
    order = {node: position for position, node in enumerate(graph.downstream([root]))}
    path = [start]
    while path[-1] != root:
        path.append(min(order.keys() & graph.steps[path[-1]].held_by, key=order.__getitem__))
    return path


def _chain_link(graph: Graph, node: Node) -> ChainLink | None:
    if not (task := graph.listed_as(node)):
        return None
    instance = graph.instance(node.key if isinstance(node, Cleared) else node)
    fact = graph.deployment.snapshot.runs[node] if isinstance(node, RunKey) else instance
    return ChainLink(
        dag_id=task.dag_id,
        task_id=task.task_id or None,
        run_id=fact.key.run_id if fact else None,
        state=fact.state if fact else "not started",
    )
