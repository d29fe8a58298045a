"""Walks from the starts to everything that depends on them, whatever its state."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter

from triage.airflow.clearing import Abilities
from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.clearing.request import ClearRequest
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Cleared
from triage.grouping import grouped
from triage.snapshot.dependencies.markers import is_named_for, marked_by
from triage.snapshot.dependencies.sensors import SensorIndex, sample_of_every_dag
from triage.snapshot.dependencies.tasks import EveryIndex, child_nodes, held_next, indexes_of
from triage.snapshot.dependencies.triggers import triggered_by
from triage.snapshot.deployment import LONGEST_INTERVAL
from triage.snapshot.questions import ActiveInstances, RedBetween, RedSince, SkippedBetween
from triage.snapshot.snapshot import all_of, walk

_ENDED_BY_ANOTHER = ("failed", "skipped")


@dataclass(frozen=True)
class HeldNext:
    """The instances that wait, through `depends_on_past`, for every index of a mapped task."""

    key: TaskInstanceKey  # It has no map index.


# The last two stand between mapped tasks, so that no index needs an edge to every other.
Link = TaskInstanceKey | EveryIndex | HeldNext
Upstream = Mapping[Link, Sequence[Link]]


@dataclass(frozen=True, kw_only=True)
class Reach:
    upstream: Upstream  # Each instance, upstream first, with those others that it depends on.
    trigger_operators: frozenset[TaskInstanceKey]  # They were reached from the run they started.
    undated_sensors: list[TaskInstance]  # They await a task in reach, in a run that is not known.
    sensors_without_target: list[TaskInstance]
    markers_without_target: list[TaskInstance]

    @property
    def keys(self) -> list[TaskInstanceKey]:
        return _keys_among(self.upstream)


def _keys_among(links: Iterable[Link]) -> list[TaskInstanceKey]:
    return [link for link in links if isinstance(link, TaskInstanceKey)]


def reach_from(
    starts: Sequence[TaskInstance], graph: Graph, request: ClearRequest, abilities: Abilities
) -> Reach:
    return _Walk(starts, graph, request).finish(abilities)


class _Walk:
    def __init__(self, starts: Sequence[TaskInstance], graph: Graph, request: ClearRequest) -> None:
        self.deployment = graph.deployment
        self.instances = graph.deployment.snapshot.instances
        self.request = request
        self.is_recursive = bool(starts) and request.downstream and request.recursive
        self.starts = starts
        self.upstream: dict[Link, dict[Link, None]] = {}
        self.held_next: dict[HeldNext, Sequence[TaskInstance]] = {}
        self.sensors: dict[TaskInstanceKey, list[TaskInstance]] = {}  # By what they await.
        self.trigger_operators: set[TaskInstanceKey] = set()
        self.undated: dict[TaskInstanceKey, TaskInstance] = {}
        self.left_behind: dict[TaskInstanceKey, list[TaskInstance]] = defaultdict(list)
        for node, step in graph.steps.items():
            if (held := graph.instance(node)) and not step.unconfirmed:
                for holder in step.held_by:
                    if isinstance(holder, Cleared):
                        self.left_behind[holder.key].append(held)
                    elif isinstance(holder, TaskInstanceKey) and held.state in _ENDED_BY_ANOTHER:
                        # What `fail_fast` killed need not be downstream of the failure.
                        self.left_behind[holder] += [held] if holder.run == held.run else []
        # A sensor succeeds only on a success, and searching for those takes many requests.
        self.may_have_passed = bool(request.chosen) or any(ti.state == "success" for ti in starts)
        waiters = self._possible_waiters() if self.is_recursive else []
        self.sensor_index = SensorIndex(self.deployment, waiters)
        self.triggering = grouped(waiters, lambda ti: ti.trigger_dag_id)

    def finish(self, abilities: Abilities) -> Reach:
        unfollowed: list[TaskInstance] = []
        asked: set[TaskInstanceKey] = set()
        added: Sequence[Link] = [ti.key for ti in self.starts]
        while added:
            for key in walk(added, self._visit):
                self.upstream.setdefault(key, {})
            # Only now is it known which markers the sensors leave unexplained.
            markers = [ti for ti in self._unexplained_markers() if ti.key not in asked]
            asked.update(ti.key for ti in markers)
            added = self._follow(markers) if abilities.follows_markers else []
            unfollowed += [] if abilities.follows_markers else markers
        return Reach(
            upstream=_upstream_first(self.upstream),
            trigger_operators=frozenset(self.trigger_operators),
            undated_sensors=self._not_reached(self.undated.values()),
            sensors_without_target=self._not_reached(self.sensor_index.without_target),
            markers_without_target=list(filter(self._has_no_sensor, unfollowed)),
        )

    def _possible_waiters(self) -> list[TaskInstance]:
        """Return what is red, waiting, skipped or cut off, and a sample of what has succeeded."""
        deployment, dates = self.deployment, [ti.logical_date for ti in self.starts]
        span = min(dates) - LONGEST_INTERVAL, max(dates) + LONGEST_INTERVAL
        older = [RedBetween(*span)] if min(dates) < deployment.window_start else []
        recent = RedSince(deployment.window_start), ActiveInstances()
        questions = [*recent, SkippedBetween(*span, min(dates)), *older]
        with deployment.snapshot.along_with(questions):
            sample = sample_of_every_dag(deployment, max(dates)) if self.may_have_passed else []
        return list({ti.key: ti for ti in all_of(questions, deployment.ask) + sample}.values())

    def _visit(self, link: Link) -> list[Link]:
        following: Sequence[TaskInstance | EveryIndex | HeldNext]
        if isinstance(link, EveryIndex):
            following = indexes_of(self.deployment, link)
        elif isinstance(link, HeldNext):
            following = self.held_next[link]
        else:
            following = self._following(self.instances[link]) if self.request.downstream else ()
        links = [each.key if isinstance(each, TaskInstance) else each for each in following]
        for each in links:
            self.upstream.setdefault(each, {})[link] = None
        return links

    def _following(self, instance: TaskInstance) -> list[TaskInstance | EveryIndex | HeldNext]:
        finders: list[Callable[[TaskInstance], Iterable[TaskInstance | EveryIndex | HeldNext]]]
        finders = [partial(child_nodes, self.deployment), self._in_next_run]
        finders += [self._waiting_on] if self.is_recursive else []
        held = self.left_behind.get(instance.key, ())
        return [
            *all_of(finders, lambda find: find(instance)),
            *(ti for ti in held if self.is_recursive or ti.run == instance.run),
        ]

    def _in_next_run(self, instance: TaskInstance) -> Sequence[TaskInstance | HeldNext]:
        held = held_next(self.deployment, instance)
        if len(held) < 2 or instance.key.map_index < 0:
            return held
        self.held_next[link := HeldNext(instance.key.unmapped)] = held
        return [link]

    def _waiting_on(self, instance: TaskInstance) -> list[TaskInstance]:
        successful_too = instance.state == "success" or bool(self.request.chosen)
        sensors, undated = self.sensor_index.sensors_on(instance, successful_too=successful_too)
        self.sensors[instance.key] = sensors
        self.undated.update((ti.key, ti) for ti in undated)
        among = self.triggering.get(instance.key.dag_id, ())
        operators = triggered_by(self.deployment, instance.run, among)
        self.trigger_operators.update(ti.key for ti in operators)
        return sensors + operators

    def _not_reached(self, instances: Iterable[TaskInstance]) -> list[TaskInstance]:
        return [ti for ti in instances if ti.key not in self.upstream]

    def _sensors_beside(self, marker: TaskInstance) -> list[TaskInstance]:
        awaited = _keys_among((marker.key, *self.upstream[marker.key]))
        return [sensor for key in awaited for sensor in self.sensors.get(key, ())]

    def _unexplained_markers(self) -> list[TaskInstance]:
        reached = map(self.instances.__getitem__, _keys_among(self.upstream))
        markers = [ti for ti in reached if ti.is_marker and self.is_recursive]
        return [ti for ti in markers if not is_named_for(ti, self._sensors_beside(ti))]

    def _has_no_sensor(self, marker: TaskInstance) -> bool:
        named = marker.key.task_id.rpartition(".")[2].partition("__")[0]
        found = {sensor.key.dag_id for sensor in self._sensors_beside(marker)}
        return named not in found if named in self.deployment.dags else not found

    def _follow(self, markers: list[TaskInstance]) -> list[TaskInstanceKey]:
        def follow_in_run(in_run: list[TaskInstance]) -> list[TaskInstanceKey]:
            # Airflow does not say which marker led where. A sensor's own dependency is exact.
            keys = [
                ti.key for ti in marked_by(self.deployment, in_run) if ti.key not in self.sensors
            ]
            for key in keys:
                self.upstream.setdefault(key, {}).update((marker.key, None) for marker in in_run)
            return keys

        return all_of(grouped(markers, lambda ti: ti.run).values(), follow_in_run)


def _upstream_first(upstream: Mapping[Link, Iterable[Link]]) -> Upstream:
    """Sensors can wait for each other in a ring, which is cut at any one place."""
    edges = {key: list(keys) for key, keys in upstream.items()}
    while True:
        try:
            return {key: edges[key] for key in TopologicalSorter(edges).static_order()}
        except CycleError as error:
            before, after, *_ = error.args[1]
            edges[after].remove(before)
