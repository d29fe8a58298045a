"""The step from a DAG that is scheduled on assets to what keeps them from it."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import IntEnum
from functools import cache

from triage.airflow.facts import Dag, TaskInstance, TaskInstanceKey, TaskKey
from triage.diagnosis.steps import Node, NotTriggered, Root, Step, keys
from triage.diagnosis.stopped_assets import Stop, StopFinder, last_start
from triage.grouping import grouped, reachable
from triage.model import Gap, Message, Subject, run_type_of
from triage.snapshot.dependencies.assets import (
    AssetIndex,
    Condition,
    Input,
    is_gated,
    needs_assets,
)
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import FailedRuns, OpenRuns, RunHistory, TaskHistory
from triage.snapshot.snapshot import Unreadable, for_each, walk


class Flow(IntEnum):
    FLOWING = 0
    DORMANT = 1  # Nothing is known to update it, and nothing is known to be wrong.
    PENDING = 2  # A producer is at work, or has skipped as it may.
    BLOCKED = 3


@dataclass(frozen=True)
class Supply:
    """How it stands with what a DAG needs, or with one part of that."""

    flow: Flow = Flow.FLOWING
    held_by: tuple[Node, ...] = ()
    stops: tuple[Stop, ...] = ()  # Why it has stopped, where nothing is red or stuck.
    lacks: tuple[str, ...] = ()  # The names of the assets.


def all_needed(parts: Sequence[Supply]) -> Supply:
    flow = max((part.flow for part in parts), default=Flow.FLOWING)
    return Supply(
        flow,
        tuple(dict.fromkeys(node for part in parts for node in part.held_by)),
        tuple(stop for part in parts for stop in part.stops),
        tuple(dict.fromkeys(name for part in parts for name in part.lacks)),
    )


def any_enough(parts: Sequence[Supply]) -> Supply:
    """One source that may yet deliver is enough. One that never has delivered does not count."""
    live = [part for part in parts if part.flow != Flow.DORMANT]
    if len(live) > 1 and any(part.flow != Flow.BLOCKED for part in live):
        return Supply()
    return all_needed(live or parts) if parts else Supply(Flow.DORMANT)


class AssetWaits:
    """What the DAGs that are scheduled on assets wait for. Their node is their schedule."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.index = AssetIndex(deployment)
        self._supplies: dict[str, Supply] = {}
        self._not_triggered: Mapping[str, list[NotTriggered]] = {}
        self._history = cache(self._read_history)

    def symptoms(self, not_triggered: Iterable[NotTriggered] = ()) -> list[Node]:
        """Return the DAGs that something red, overdue or stopped keeps from starting.

        A producer's DAG may be one that a broken task would have triggered.
        """
        self._not_triggered = grouped(not_triggered, lambda node: node.dag_id)
        self._supplies = {}
        supplies = self._of_all()
        return [_node(dag_id) for dag_id in supplies if supplies[dag_id].flow == Flow.BLOCKED]

    def held_by_any(self, nodes: Container[Node]) -> list[Node]:
        """Return the DAGs that wait for one of these nodes, through any number of others."""
        edges = [
            (holder, _node(dag_id))
            for dag_id, supply in self._of_all().items()
            for holder in supply.held_by
        ]
        by_holder = grouped(edges, lambda edge: edge[0])
        nearest = (
            waiter
            for holder, waiter in edges
            if holder in nodes or (isinstance(holder, TaskInstanceKey) and holder.run in nodes)
        )
        return list(reachable(nearest, lambda node: (edge[1] for edge in by_holder[node])))

    def supply(self, dag: Dag) -> Supply:
        return self._work_out([dag])[dag.dag_id] if _waits(dag) else Supply()

    def step(self, dag: Dag) -> Step | None:
        """Return None if the DAG's assets are not why it has no new run."""
        if not _waits(dag) or self.deployment.import_error(dag):
            return None
        supply = self.supply(dag)
        if supply.stops:
            # A skip may be the doing of something broken further up.
            is_certain = not all(stop.is_skip for stop in supply.stops)
            root = self._root(dag, supply.stops)
            return Step(held_by=supply.held_by, root=root, is_certain=is_certain, needs_root=True)
        if supply.held_by or (is_gated(dag) and not self.index.is_about_to_start(dag)):
            return Step(held_by=supply.held_by)
        return None

    def _root(self, dag: Dag, stops: Sequence[Stop]) -> Root:
        deployment = self.deployment
        first, *others = sorted(stops, key=lambda stop: (stop.is_skip, stop.since))
        producers = list(dict.fromkeys(stop.producer for stop in stops if stop.producer))
        public = (task for task in producers if not deployment.is_confidential(task.dag_id))
        owners = {deployment.owner(task.dag_id) for task in public} - {deployment.owner(dag.dag_id)}
        # A run that starts after `since` shows recovery, so the last one must not count.
        started = last_start(deployment, dag.dag_id)
        since = max(first.since, started + timedelta(seconds=1)) if started else first.since
        also = [stop.verdict for stop in others]
        return Root(
            subject=_node(dag.dag_id),
            kind="overdue",
            since=min(since, deployment.now),
            verdict=Message(first.verdict.code, **first.verdict.fields | {"also": also}),
            awaits=tuple(dict.fromkeys(task.dag_id for task in producers)),
            advice=first.advice,
            clear_helps=False,
            also_tell=tuple(sorted(owners)),
        )

    def _of_all(self) -> Mapping[str, Supply]:
        return self._work_out(filter(_waits, self.deployment.dags.values()))

    def _work_out(self, dags: Iterable[Dag]) -> Mapping[str, Supply]:
        """Judge these DAGs and the consumers upstream of them, each after its producers."""
        above: dict[str, list[str]] = {}

        def consumers_above(dag_id: str) -> list[str]:
            try:
                inputs = self.index.inputs_to_watch(self.deployment.dag(dag_id))
                tasks = [task for found in for_each(inputs, self.index.producers) for task in found]
                dags = for_each(tasks, lambda task: self.deployment.dag(task.dag_id))
            except Unreadable:
                dags = []
            above[dag_id] = [d.dag_id for d in dags if _waits(d) and d.dag_id not in self._supplies]
            return above[dag_id]

        if not walk((d.dag_id for d in dags if d.dag_id not in self._supplies), consumers_above):
            return self._supplies
        found = dict(self._supplies)

        def judge(dag_id: str) -> None:
            try:
                found[dag_id] = self._of_dag(self.deployment.dag(dag_id), found)
            except Unreadable as error:
                self.deployment.snapshot.gaps.add(Gap(str(error), dag_id))
                found[dag_id] = Supply()

        for_each(_producers_first(above), judge)
        self._supplies = found
        return found

    def _of_dag(self, dag: Dag, known: Mapping[str, Supply]) -> Supply:
        def of_input(needed: Input) -> Supply:
            supply = self._of_input(dag, needed, known)
            return replace(supply, lacks=(needed.name,)) if supply.flow else supply

        inputs = self.index.inputs_to_watch(dag)
        runs = RunHistory(dag.dag_id, self.deployment.now - HISTORY_SPANS[0])
        with self.deployment.snapshot.along_with([runs, OpenRuns()] if inputs else []):
            supplies = dict(zip(inputs, for_each(inputs, of_input), strict=True))
        if not any(supply.flow for supply in supplies.values()):
            return Supply()
        needs_more = len(self.index.inputs(dag)) > 1 or is_gated(dag)
        arrived = self.index.arrived(dag) if needs_more else set()

        def of_part(part: Condition | Input) -> Supply:
            if isinstance(part, Input):
                return Supply() if part in arrived else supplies.get(part) or of_input(part)
            parts = for_each(part.parts, of_part)
            return all_needed(parts) if part.needs == "all" else any_enough(parts)

        return of_part(self.index.condition(dag))

    def _of_input(self, consumer: Dag, needed: Input, known: Mapping[str, Supply]) -> Supply:
        if not needed.name:
            return Supply()
        finder = StopFinder(self.index, consumer, needed)
        if tasks := self.index.producers(needed):
            return any_enough(for_each(tasks, lambda task: self._of_task(task, finder, known)))
        if finder.consumer_keeps_its_rhythm():
            return Supply()
        if stop := finder.without_producer():
            return Supply(Flow.BLOCKED, stops=(stop,))
        is_watched = any(asset.is_watched for asset in needed.assets)
        return Supply(Flow.FLOWING if is_watched or finder.events else Flow.DORMANT)

    def _of_task(self, task: TaskKey, finder: StopFinder, known: Mapping[str, Supply]) -> Supply:
        deployment = self.deployment
        dag = deployment.dag(task.dag_id)
        if file := deployment.import_error(dag):
            return Supply(Flow.BLOCKED, file)
        history = [] if dag.removed else self._history(task)
        passed = [ti.logical_date for ti in history if ti.state == "success"]
        missed = [ti for ti in history if not passed or ti.logical_date > passed[-1]]
        triggers = self._missed_triggers(dag, history)
        held = all_needed([*self._holders(dag, missed), *triggers, self._next_run(dag, known)])
        if dag.paused or dag.removed:
            stop = finder.frozen(task)
        elif held.flow == Flow.BLOCKED:
            return held
        elif missed:
            stop = finder.skipping(task, history) if missed[-1].state == "skipped" else None
        else:
            stop = finder.after_success(task, history) if history else None
        if stop:
            return Supply(Flow.BLOCKED, held.held_by, (stop,))
        is_idle = dag.paused or dag.removed or not (history or dag.next_due or _waits(dag))
        return Supply(Flow.DORMANT) if is_idle and not held.held_by else held

    def _holders(self, dag: Dag, missed: Sequence[TaskInstance]) -> Iterator[Supply]:
        """Yield what has come of a producer in the runs after its last success."""
        deployment = self.deployment
        red = [ti for ti in missed if ti.is_red]
        recent = [ti for ti in red if ti.changed >= deployment.window_start]
        # Nobody may expect another run of a DAG that has no schedule.
        if holders := recent or (red[-1:] if dag.schedule else []):
            yield Supply(Flow.BLOCKED, keys(holders))
        for ti in missed:
            if ti.is_unfinished and (run := deployment.run(ti.run)):
                is_late = deployment.is_overdue(run.began, dag.dag_id)
                yield Supply(Flow.BLOCKED if is_late else Flow.PENDING, (ti.key,))
        if missed and (last := missed[-1]).state == "skipped":
            failed = {run.key for run in deployment.ask(FailedRuns(deployment.window_start))}
            if last.run in failed and not any(ti.is_red for ti in deployment.in_run(last.run)):
                yield Supply(Flow.BLOCKED, (last.run,))  # The end of its run cut it off.
            else:
                yield Supply(Flow.PENDING, (last.key,))

    def _missed_triggers(self, dag: Dag, history: Sequence[TaskInstance]) -> Iterator[Supply]:
        """Yield the runs that a producer's DAG has missed since its last."""
        for node in self._not_triggered.get(dag.dag_id, ()):
            operator = self.deployment.snapshot.instances[node.operator]
            if operator.is_unfinished or not history or operator.changed > history[-1].changed:
                yield Supply(Flow.PENDING if dag.next_due else Flow.BLOCKED, (node,))

    def _next_run(self, dag: Dag, known: Mapping[str, Supply]) -> Supply:
        """Return what keeps a producer's own DAG from starting."""
        if _waits(dag):
            # In a cycle of assets, one DAG has to be judged before its producer.
            own = known.get(dag.dag_id, Supply())
            return Supply(own.flow, (_node(dag.dag_id),) if own.flow >= Flow.PENDING else ())
        is_live = not dag.paused and not dag.removed
        if is_live and dag.next_due and self.deployment.is_overdue(dag.next_due, dag.dag_id):
            return Supply(Flow.PENDING, (_node(dag.dag_id),))
        return Supply()

    def _read_history(self, task: TaskKey) -> list[TaskInstance]:
        """Return a producer's instances, oldest first, without test runs that came to nothing."""
        deployment = self.deployment
        for span in HISTORY_SPANS:
            with deployment.snapshot.along_with(
                [ended := TaskHistory(*task, deployment.now - span)]
            ):
                found = {ti.key: ti for ti in deployment.in_open_runs(*task)}
            # What `fail_fast` killed has no end date.
            red = (ti for ti in deployment.red.get(task.dag_id, ()) if ti.key.task == task)
            found |= {ti.key: ti for ti in (*red, *deployment.ask(ended))}
            if any(ti.state == "success" for ti in found.values()):
                break
        history = sorted(found.values(), key=lambda ti: ti.logical_date)
        if any(map(_is_automatic, history)):
            return [ti for ti in history if _is_automatic(ti) or ti.state == "success"]
        return history


def _waits(dag: Dag) -> bool:
    return needs_assets(dag) and not dag.paused


def _node(dag_id: str) -> Subject:
    return Subject("schedule", dag_id)


def _is_automatic(instance: TaskInstance) -> bool:
    return run_type_of(instance.key.run_id) not in ("manual", "backfill")


def _producers_first(above: Mapping[str, list[str]]) -> Iterator[str]:
    """Yield each DAG after those above it. Unlike graphlib, this bears cycles."""
    seen: set[str] = set()
    stack = [("", iter(sorted(above)))]
    while stack:
        dag_id, rest = stack[-1]
        if following := next((other for other in rest if other not in seen), None):
            seen.add(following)
            stack.append((following, iter(above[following])))
        elif stack.pop() and dag_id:
            yield dag_id
