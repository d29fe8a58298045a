"""Traces one task to its roots, and reads as little as it can about the rest of the fleet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from math import ceil
from typing import Any

from triage.airflow.facts import RunKey, TaskInstance
from triage.airflow.links import read_link
from triage.diagnosis.assets import Flow
from triage.diagnosis.findings import finding_of, worst_first
from triage.diagnosis.graph import Graph
from triage.diagnosis.never_starts import Obstacle, obstacles_in
from triage.diagnosis.steps import Cleared, Node, Root, keys
from triage.errors import UsageError
from triage.grouping import grouped
from triage.model import Cause, Finding, Gap, Message, Subject
from triage.settings import Settings
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.names import find_run, find_task
from triage.snapshot.questions import DetailsOf, RenderedFieldsOf, TaskHistory, XcomKeysOf
from triage.snapshot.snapshot import Question, Snapshot, all_of, for_each

_HISTORY_RUNS = 7
_MOST_LOGS = 50  # Of one task.


@dataclass(frozen=True, kw_only=True)
class ChainLink:
    """One stop on the way from the task to a root."""

    dag_id: str
    task_id: str | None
    run_id: str | None
    state: str | None
    unconfirmed: bool  # The link before it waits for this task, but perhaps in another run.


@dataclass(frozen=True, kw_only=True)
class ExplainedRoot:
    chain: tuple[ChainLink, ...]  # It leads from the task to the root.
    finding: Finding  # It is for this run alone, so it lacks what it blocks and their tier.
    instance: TaskInstance | None  # The one that its cause, fields and XComs belong to.
    deliberate: Message | None  # Why it is set aside, if somebody meant it to be so.
    fields: Mapping[str, str]
    xcom_keys: tuple[str, ...]

    @property
    def unconfirmed(self) -> bool:
        return any(link.unconfirmed for link in self.chain)


@dataclass(frozen=True, kw_only=True)
class Explanation:
    now: datetime
    dag_id: str
    task_id: str
    owner: str
    instance: TaskInstance | None  # None if the task has no recent run, or lacks assets.
    lacks: tuple[str, ...]  # The assets for want of which its DAG does not start.
    harmless: Message | None  # Why its long wait is no problem.
    obstacle: Obstacle | None  # What will keep it out of its next run.
    roots: tuple[ExplainedRoot, ...]
    history: tuple[TaskInstance, ...]  # The worst map index of each run, newest first.
    gaps: tuple[Gap, ...]

    @property
    def subject(self) -> Subject:
        return Subject("task", self.dag_id, self.task_id)


def explain_task(
    snapshot: Snapshot, settings: Settings, dag: str, task: str | None, run_id: str | None = None
) -> Explanation:
    """Explain the given run, or else the latest in which the task is red, or else waiting.

    `dag` may be a link, which may also name the task, the run and the map index.
    """
    deployment, page = Deployment(snapshot, settings), read_link(dag)
    likely: list[Question[Any]] = []
    if task and not page:
        likely = [DetailsOf(dag), TaskHistory(dag, task, deployment.now - HISTORY_SPANS[0])]
    with snapshot.along_with(likely):
        dag_id, task_id = find_task(snapshot, dag, task)
    run_id = run_id or find_run(snapshot, dag)
    history = _history(deployment, dag_id, task_id)
    worst = [min(run, key=_red_first) for run in grouped(history, lambda ti: ti.run).values()]
    if run_id is None:
        latest = min(worst, key=_red_first, default=None)
        in_run = [ti for ti in history if latest and ti.run == latest.run]
    elif not (in_run := deployment.in_run(RunKey(dag_id, run_id), [task_id])):
        recent = f"; its latest is {history[0].key.run_id}" if history else ""
        raise UsageError(f"{dag_id}.{task_id} has no run {run_id}{recent}")
    in_run = [ti for ti in in_run if page and ti.key.map_index == page.map_index] or in_run
    instance = min(in_run, key=_red_first, default=None)
    graph = Graph(deployment)
    troubled = keys(ti for ti in in_run if ti.is_red or ti.is_unfinished)
    roots, harmless = _roots_of(graph, troubled or keys(in_run[:1]))
    lacks: tuple[str, ...] = ()
    if not (roots or troubled or run_id):
        # Its last run may be green and long ago, because the assets that start it have stopped.
        supply = graph.assets.supply(deployment.dag(dag_id))
        if supply.flow:
            roots, _ = _roots_of(Graph(deployment), [Subject("schedule", dag_id)])
            if roots or supply.flow == Flow.DORMANT:
                instance, lacks = None, supply.lacks
    obstacle = None
    if not (roots or lacks or run_id) and (not instance or instance.state == "success"):
        found = obstacles_in(deployment, deployment.dag(dag_id))
        obstacle = next((what for name, what in found if name in (None, task_id)), None)
    return Explanation(
        now=deployment.now,
        dag_id=dag_id,
        task_id=task_id,
        owner=deployment.owner(dag_id, task_id),
        instance=instance,
        lacks=lacks,
        harmless=harmless,
        obstacle=obstacle,
        roots=tuple(sorted(roots, key=lambda root: worst_first(root.finding))),
        history=tuple(worst[:_HISTORY_RUNS]),
        gaps=tuple(sorted(snapshot.gaps)),
    )


def _red_first(instance: TaskInstance) -> tuple[bool, bool]:
    return not instance.is_red, not instance.is_unfinished


def _history(deployment: Deployment, dag_id: str, task_id: str) -> list[TaskInstance]:
    """Return the task's recent instances, newest run and lowest map index first."""
    for span in HISTORY_SPANS:
        found = list(deployment.ask(TaskHistory(dag_id, task_id, deployment.now - span)))
        if not any(ti.is_red for ti in found):
            # What has not finished has no end date, and nor has what `fail_fast` killed.
            seen = {ti.run for ti in found}
            runs = deployment.runs_since(dag_id, deployment.now - span)
            unseen = (
                r.key for r in runs if not r.end_date or (r.state == "failed" and r.key not in seen)
            )
            found += all_of(unseen, lambda run: deployment.in_run(run, [task_id]))
        if found:
            break
    once_each = {ti.key: ti for ti in found}.values()
    return sorted(once_each, key=lambda ti: (-ti.logical_date.timestamp(), ti.key))


def _roots_of(graph: Graph, starts: Sequence[Node]) -> tuple[list[ExplainedRoot], Message | None]:
    """Return the roots, one for each cause, and why a long wait is no problem if that is so."""
    graph.grow(starts)
    found, harmless = graph.find_roots()
    by_subject = grouped(found.items(), lambda item: item[1].subject).values()
    split = for_each(by_subject, lambda roots: _by_cause(graph.deployment, dict(roots)))
    explained = for_each(chain(*split), lambda pair: _explain(graph, starts, *pair))
    return explained, next(filter(None, map(harmless.get, starts)), None)


def _by_cause(
    deployment: Deployment, roots: dict[Node, Root]
) -> list[tuple[Cause | None, dict[Node, Root]]]:
    """Split one task's roots by their causes. The first of each part is the one with that cause."""

    def cause_of(node: Node) -> Cause | None:
        instance = roots[node].instance
        question = instance and deployment.cause_question(instance)
        return deployment.ask_or(question, None) if question else None

    # Logs are read from all along a long list, since neighbouring indexes tend to fail alike.
    read = sorted(roots, key=repr)[:: ceil(len(roots) / _MOST_LOGS)]
    causes = dict(zip(read, for_each(read, cause_of), strict=True))
    parts = grouped(read, lambda node: (cause := causes[node]) and cause.fingerprint).values()
    max(parts, key=len).extend(node for node in roots if node not in causes)
    return [(causes[nodes[0]], {node: roots[node] for node in nodes}) for nodes in parts]


def _explain(
    graph: Graph, starts: Sequence[Node], cause: Cause | None, roots: dict[Node, Root]
) -> ExplainedRoot:
    snapshot, (node, root) = graph.deployment.snapshot, next(iter(roots.items()))
    key = root.instance and root.instance.key
    with snapshot.along_with([RenderedFieldsOf(key), XcomKeysOf(key)] if key else []):
        finding = finding_of(graph, root.subject, roots)
    path = _shortest_path(graph, starts, node)
    policy = replace(finding.policy, tier=None)
    return ExplainedRoot(
        chain=tuple(_chain(graph, path)),
        finding=replace(finding, cause=cause or finding.cause, blocks=(), policy=policy),
        instance=root.instance,
        deliberate=root.deliberate,
        fields=snapshot.ask_or(RenderedFieldsOf(key), {}) if key else {},
        xcom_keys=tuple(snapshot.ask_or(XcomKeysOf(key), ())) if key else (),
    )


def _shortest_path(graph: Graph, starts: Sequence[Node], root: Node) -> list[Node]:
    """The walk down from the root meets each node after the holder that is nearest to the root."""
    for confirmed_only in (True, False):
        below = graph.downstream([root], confirmed_only=confirmed_only)
        order = {node: position for position, node in enumerate(below)}
        if reached := order.keys() & starts:
            break
    path = [min(reached, key=order.__getitem__, default=root)]
    while path[-1] != root:
        path.append(min(order.keys() & graph.steps[path[-1]].held_by, key=order.__getitem__))
    return path


def _chain(graph: Graph, path: list[Node]) -> Iterator[ChainLink]:
    unconfirmed = False
    for node in path:
        if task := graph.listed_as(node):
            instance = graph.instance(node.key if isinstance(node, Cleared) else node)
            fact = graph.deployment.snapshot.runs[node] if isinstance(node, RunKey) else instance
            yield ChainLink(
                dag_id=task.dag_id,
                task_id=task.task_id or None,
                run_id=fact.key.run_id if fact else None,
                state=fact.state if fact else "not started",
                unconfirmed=unconfirmed,
            )
            unconfirmed = False
        unconfirmed |= graph.steps[node].unconfirmed
