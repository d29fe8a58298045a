"""Walks from the starts to everything that depends on them, whatever its state."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from triage.airflow.clearing import Abilities
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.markers import is_named_for, marked_by
from triage.clearing.request import Request
from triage.clearing.starts import Start, Trouble
from triage.clearing.waiters import Waiters
from triage.diagnosis.steps import Cleared
from triage.diagnosis.symptoms import LONGEST_DELTA
from triage.grouping import grouped, reachable
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import (
    NotFetchedYet,
    Question,
    RedBetween,
    SkippedBetween,
    Unreadable,
    for_each,
)

Inputs = Mapping[TaskInstanceKey, Sequence[TaskInstanceKey]]


@dataclass(frozen=True, kw_only=True)
class Reach:
    inputs: Inputs  # For each instance, upstream first, those of the others that it depends on.
    starters: frozenset[
        TaskInstanceKey
    ]  # TriggerDagRunOperators, reached from the run they started.
    undated: list[TaskInstance]  # Sensors on a task in reach, at a date that is not known.
    unreadable: list[TaskInstance]  # Sensors on nobody knows what.
    blind_markers: list[TaskInstance]  # Markers that lead nobody knows where.


def reach_from(
    starts: Sequence[Start], trouble: Trouble, request: Request, abilities: Abilities
) -> Reach:
    return _Walk(starts, trouble, request, abilities).finish()


def feeds(parent: TaskInstance, child: TaskInstance, deployment: Deployment) -> bool:
    """In a mapped task group, each index follows only the same index of the task before."""
    indexes = parent.key.map_index, child.key.map_index
    if min(indexes) < 0 or indexes[0] == indexes[1]:
        return True
    return parent.key._replace(map_index=indexes[1]) not in deployment.snapshot.instances


def instances_of(
    deployment: Deployment, run: RunKey, task_ids: Sequence[str]
) -> list[TaskInstance]:
    """In an outage they are all red and so in hand, and the run need not be fetched."""
    known = deployment.snapshot.instances
    if all(TaskInstanceKey(*run, task_id) in known for task_id in task_ids):
        return deployment.snapshot.seen_in_run(run, task_ids)
    return deployment.in_run(run, task_ids)


class _Walk:
    def __init__(
        self, starts: Sequence[Start], trouble: Trouble, request: Request, abilities: Abilities
    ) -> None:
        self.deployment = deployment = trouble.graph.deployment
        self.request = request
        self.abilities = abilities
        self.recursive = request.downstream and request.recursive
        self.starts = [each.instance for each in starts]
        self.waiters = Waiters(
            deployment, max((each.logical_date for each in self.starts), default=deployment.now)
        )
        self.inputs: dict[TaskInstanceKey, dict[TaskInstanceKey, None]] = {}
        self.sensors: dict[TaskInstanceKey, list[TaskInstance]] = {}  # By what they await.
        self.starters: set[TaskInstanceKey] = set()
        self.undated: dict[TaskInstanceKey, TaskInstance] = {}
        self.lacking: set[Question[Any]] = set()
        self.left_behind: dict[TaskInstanceKey, list[TaskInstance]] = defaultdict(list)
        for node, step in trouble.graph.steps.items():
            if (held := trouble.graph.instance(node)) and not step.unconfirmed:
                for link in step.links:
                    if isinstance(link, Cleared):
                        self.left_behind[link.key].append(held)

    def finish(self) -> Reach:
        if self.recursive and self.starts:
            self._fetch_unlisted_sensors()
        blind: list[TaskInstance] = []
        asked: set[TaskInstanceKey] = set()
        added = [each.key for each in self.starts]
        while added:
            self._grow(added)
            # Only now is it known which markers the sensors leave unexplained.
            markers = [each for each in self._unexplained_markers() if each.key not in asked]
            asked.update(each.key for each in markers)
            added = self._follow(markers) if self.abilities.follows_markers else []
            blind += [] if self.abilities.follows_markers else markers
        return Reach(
            inputs=_upstream_first(self.inputs),
            starters=frozenset(self.starters),
            undated=[each for key, each in self.undated.items() if key not in self.inputs],
            unreadable=[each for each in self.waiters.unreadable if each.key not in self.inputs],
            blind_markers=list(filter(self._is_blind, blind)),
        )

    def _fetch_unlisted_sensors(self) -> None:
        """Those that were skipped or cut off, and those that failed before the window."""
        first, last = (
            min(s.logical_date for s in self.starts),
            max(s.logical_date for s in self.starts),
        )
        span = first - LONGEST_DELTA, last + LONGEST_DELTA
        older = [RedBetween(*span)] if first < self.deployment.window_start else []
        for_each([SkippedBetween(*span, first), *older], lambda q: self.deployment.ask_or(q, ()))

    def _grow(self, keys: Iterable[TaskInstanceKey]) -> None:
        for key in reachable(keys, self._visit):
            self.inputs.setdefault(key, {})
        if self.lacking:
            raise NotFetchedYet(self.lacking)

    def _visit(self, key: TaskInstanceKey) -> list[TaskInstanceKey]:
        instance = self.deployment.snapshot.instances[key]
        following = self._gathering(self._children, instance) if self.request.downstream else []
        if self.recursive:
            following += self._gathering(self._waiting_on, instance)
        if self.request.downstream:
            held = self.left_behind.get(key, ())
            following += [each for each in held if self.recursive or each.run == instance.run]
        for each in following:
            self.inputs.setdefault(each.key, {})[key] = None
        return [each.key for each in following]

    def _gathering(
        self, find: Callable[[TaskInstance], list[TaskInstance]], instance: TaskInstance
    ) -> list[TaskInstance]:
        """The walk goes on where it can, so that all that it lacks is fetched in one round."""
        try:
            return find(instance)
        except NotFetchedYet as error:
            self.lacking |= error.questions
        except Unreadable as error:
            self.deployment.gaps[str(error)] = None
        return []

    def _children(self, instance: TaskInstance) -> list[TaskInstance]:
        task = self.deployment.task(instance.key.dag_id, instance.key.task_id)
        children = instances_of(self.deployment, instance.run, task.downstream if task else ())
        # Outside a mapped task group one failed index holds up every index of the next task.
        return [
            each
            for each in children
            if each.is_red or each.is_unfinished or feeds(instance, each, self.deployment)
        ]

    def _waiting_on(self, instance: TaskInstance) -> list[TaskInstance]:
        # A sensor succeeds only on a success, and searching for those takes many requests.
        may_have_passed = instance.state == "success" or bool(self.request.choice)
        waiting = self.waiters.sensors_on(instance, successful_too=may_have_passed)
        self.sensors[instance.key] = waiting.sensors
        self.undated.update((each.key, each) for each in waiting.undated)
        starters = self.waiters.starters_of(instance.run)
        self.starters.update(each.key for each in starters)
        return waiting.sensors + starters

    def _sensors_beside(self, marker: TaskInstance) -> list[TaskInstance]:
        awaited = (marker.key, *self.inputs[marker.key])
        return [each for key in awaited for each in self.sensors.get(key, ())]

    def _unexplained_markers(self) -> list[TaskInstance]:
        reached = map(self.deployment.snapshot.instances.__getitem__, self.inputs)
        markers = [each for each in reached if each.is_marker and self.recursive]
        return [each for each in markers if not is_named_for(each, self._sensors_beside(each))]

    def _is_blind(self, marker: TaskInstance) -> bool:
        """Whether no sensor was found that it could be meant for."""
        named = marker.key.task_id.rpartition(".")[2].partition("__")[0]
        found = {each.key.dag_id for each in self._sensors_beside(marker)}
        return named not in found if named in self.deployment.dags else not found

    def _follow(self, markers: list[TaskInstance]) -> list[TaskInstanceKey]:
        by_run = grouped(markers, lambda each: each.run)

        def targets_of(first: TaskInstance) -> list[TaskInstance]:
            return marked_by(self.deployment, self.waiters, first.run, by_run[first.run])

        added = []
        for some in by_run.values():
            for target in self._gathering(targets_of, some[0]):
                # Airflow does not say which marker led where. A sensor's own link is exact.
                if target.key not in self.sensors:
                    self.inputs.setdefault(target.key, {}).update({m.key: None for m in some})
                    added.append(target.key)
        if self.lacking:
            raise NotFetchedYet(self.lacking)
        return added


def _upstream_first(inputs: Mapping[TaskInstanceKey, Iterable[TaskInstanceKey]]) -> Inputs:
    """Sensors can wait for each other in a ring, which is cut at any one link."""
    links = {key: list(some) for key, some in inputs.items()}
    while True:
        try:
            return {key: links[key] for key in TopologicalSorter(links).static_order()}
        except CycleError as error:
            before, after, *_ = error.args[1]
            links[after].remove(before)
