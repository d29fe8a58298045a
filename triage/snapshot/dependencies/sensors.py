"""The dependency of an ExternalTaskSensor on what it awaits, in both directions.

A sensor's rendered fields say which task it awaits. `sensor_offsets` finds out in which run.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import NamedTuple

from triage.airflow.facts import DagRun, SensorTarget, TaskInstance, TaskKey
from triage.grouping import grouped, reachable
from triage.snapshot.dependencies.awaited import DAY, day_of, likely_runs, logical_date_of
from triage.snapshot.dependencies.peers import Peers, list_peers, peers_of
from triage.snapshot.dependencies.sensor_evidence import Wait, own_wait
from triage.snapshot.dependencies.sensor_offsets import Series, date_series
from triage.snapshot.dependencies.tasks import parents
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.once import Memory, once
from triage.snapshot.questions import InstancesOf, RunsBetween, TasksOf
from triage.snapshot.snapshot import Unreadable, all_of, for_each

Dates = tuple[datetime, ...]
Found = tuple[list[TaskInstance], list[TaskInstance]]

# A sensor that has been running for longer than this keeps its worker between pokes.
_LONGEST_POKE = timedelta(minutes=5)
# Fetching ahead may read sensors that a walk never comes to, which a short chain does not repay.
SHORT_CHAIN = 3


class _Edge(NamedTuple):
    """A sensor, and one logical date at which it awaits its target or may do so."""

    sensor: TaskInstance
    target: SensorTarget
    date: datetime
    is_sure: bool


_ByAwaitedRun = Mapping[tuple[str, datetime], list[_Edge]]


def wait_of(deployment: Deployment, sensor: TaskInstance) -> Wait:
    """Return when the sensor's current try began, and what it awaits, as far as is known."""
    if not _has_poked(sensor):
        return own_wait(deployment, sensor, None)
    series = _series_with(deployment, sensor)
    wait = series.waits[sensor.key]
    if wait.began or not sensor.is_unfinished:
        return wait
    return replace(wait, began=_began(deployment, sensor, series))


def target_of(deployment: Deployment, sensor: TaskInstance) -> SensorTarget | None:
    """Return what the sensor awaits, with no dates if nothing shows them."""
    try:
        return wait_of(deployment, sensor).target
    except Unreadable:
        return sensor.target


def offset_varies(deployment: Deployment, sensor: TaskInstance) -> bool:
    """Say whether its dates show an `execution_date_fn`, and no `execution_delta`."""
    return _series_with(deployment, sensor).offset_varies


def has_unnamed_members(deployment: Deployment, target: SensorTarget) -> bool:
    """Say whether it is a group that no task's id names, as with `prefix_group_id=False`."""
    tasks = deployment.ask(TasksOf(target.dag_id)) if target.group_id else None
    return bool(tasks) and not any(map(target.covers, tasks or ()))


def _has_poked(sensor: TaskInstance) -> bool:
    """Say whether its current try has surely begun. If not, only its own log can tell."""
    if sensor.state in ("scheduled", "queued"):
        return bool(sensor.start_date) and not sensor.ran_before
    is_between_tries = sensor.state in ("up_for_retry", "up_for_reschedule", "deferred", None)
    return bool(sensor.try_number and (sensor.has_host or sensor.target or is_between_tries))


def _series_with(deployment: Deployment, sensor: TaskInstance) -> Series:
    series = _series(deployment, peers_of(deployment, sensor), sensor.key.map_index)
    return series if sensor.key in series.waits else date_series(deployment, [sensor])


@once
def _series(deployment: Deployment, peers: Peers, map_index: int) -> Series:
    sensors = _by_map_index(deployment, peers).get(map_index)
    return date_series(deployment, sensors) if sensors else Series({})


@once
def _by_map_index(deployment: Deployment, peers: Peers) -> Mapping[int, list[TaskInstance]]:
    return grouped(filter(_has_poked, list_peers(deployment, peers)), lambda ti: ti.key.map_index)


def _began(deployment: Deployment, sensor: TaskInstance, series: Series) -> datetime | None:
    """Return when a try began whose log was not read, or is not there."""
    started = sensor.start_date
    if sensor.state == "running" and started and deployment.now - started > _LONGEST_POKE:
        return started
    # Airflow does not say when a task was cleared.
    cleared_at = series.cleared_at if sensor.ran_before else None
    if sensor.ran_before and not cleared_at and (began := own_wait(deployment, sensor, None).began):
        return began
    # The row of a rescheduling sensor shows only its last poke. Its first came when its turn did.
    run = deployment.run(sensor.run)
    upstream = all_of([sensor], partial(parents, deployment))
    times = (run.began if run else None, cleared_at, *(ti.end_date for ti in upstream))
    return max(filter(None, times), default=started)


class SensorIndex:
    """Finds the sensors that await an instance, which Airflow cannot be asked for.

    `candidates` are the instances to search among, such as all that are red or waiting.
    """

    def __init__(self, deployment: Deployment, candidates: Iterable[TaskInstance]) -> None:
        self._deployment = deployment
        tried = {ti.key: ti for ti in candidates if ti.try_number}
        # A subclass whose name does not give it away is known by its newer instances.
        self._by_task = {
            task: instances
            for task, instances in grouped(tried.values(), lambda ti: ti.key.task).items()
            if any(ti.is_external_sensor for ti in instances)
        }
        self._memory = Memory(deployment.snapshot)
        self._looked_ahead: set[str] = set()
        self._looked_at_passed: set[tuple[str, datetime]] = set()

    def sensors_on(self, awaited: TaskInstance, *, successful_too: bool) -> Found:
        """Return the sensors that await it, and those that may, but whose date is not known."""
        self._look_ahead(awaited.key.dag_id)
        if successful_too:
            self._look_ahead_at_passed(awaited.key.dag_id, day_of(awaited.logical_date))
        tasks = self._sensor_tasks_on(awaited.key.task)
        found = for_each(tasks, lambda task: self._of_task(task, awaited, successful_too))
        return [ti for dated, _ in found for ti in dated], [ti for _, rest in found for ti in rest]

    @property
    def without_target(self) -> list[TaskInstance]:
        """The sensors whose target Airflow no longer gives."""
        unknown = (self._by_task[task] for task, targets in self._targets.items() if not targets)
        return [ti for sensors in unknown for ti in sensors if ti.state != "upstream_failed"]

    def _sensor_tasks_on(self, awaited: TaskKey) -> list[TaskKey]:
        targets = self._by_awaited_dag.get(awaited.dag_id, ())
        tasks = (task for task, target in targets if self._may_cover(target, awaited.task_id))
        return self._memory.get(("on", awaited), lambda: list(dict.fromkeys(tasks)))

    def _may_cover(self, target: SensorTarget, task_id: str) -> bool:
        return target.covers(task_id) or has_unnamed_members(self._deployment, target)

    def _look_ahead(self, dag_id: str) -> None:
        """Fetch a long chain of DAGs in a few rounds, where each DAG would take its own."""

        def waiters(awaited: str) -> list[TaskKey]:
            tasks = (task for task, _ in self._by_awaited_dag.get(awaited, ()))
            return [task for task in tasks if self._have_not_passed(task)]

        if dag_id in self._looked_ahead:
            return
        levels = [[dag_id]]
        self._looked_ahead.add(dag_id)
        while (
            below := {t.dag_id for name in levels[-1] for t in waiters(name)} - self._looked_ahead
        ):
            self._looked_ahead |= below
            levels.append(sorted(below))
        if len(levels) > SHORT_CHAIN:
            tasks = {task: None for level in levels for name in level for task in waiters(name)}
            runs = {InstancesOf(ti.run) for task in tasks for ti in self._have_not_passed(task)}
            with self._deployment.snapshot.along_with([*runs, *(TasksOf(t.dag_id) for t in tasks)]):
                for_each(tasks, self._not_passed)

    def _look_ahead_at_passed(self, dag_id: str, day: datetime) -> None:
        """Do the same for the runs that `_around` searches for sensors that have passed."""

        def waiting_dags(awaited: str) -> list[str]:
            tasks = (task for task, _ in self._by_awaited_dag.get(awaited, ()))
            return [task.dag_id for task in tasks if not self._have_not_passed(task)]

        if (dag_id, day) not in self._looked_at_passed:
            chain = list(reachable([dag_id], waiting_dags))
            self._looked_at_passed.update((name, day) for name in chain)
            if len(chain) > SHORT_CHAIN:
                for_each(chain[1:], lambda name: _runs_within_reach(self._deployment, name, day))

    def _have_not_passed(self, task: TaskKey) -> list[TaskInstance]:
        passed = ("success", "removed", "upstream_failed")
        return [ti for ti in self._by_task[task] if ti.state not in passed]

    def _not_passed(self, task: TaskKey) -> _ByAwaitedRun:
        return self._memory.get(task, lambda: self._by_run(self._have_not_passed(task)))

    def _by_run(self, sensors: Iterable[TaskInstance]) -> _ByAwaitedRun:
        deployment = self._deployment

        def edges(sensor: TaskInstance) -> Iterator[_Edge]:
            wait = wait_of(deployment, sensor)
            for target in [wait.target] if wait.target else self._targets[sensor.key.task]:
                if wait.dates:
                    is_sure = wait.saw_failure or not has_unnamed_members(deployment, target)
                    yield from (_Edge(sensor, target, date, is_sure) for date in wait.dates)
                else:
                    runs = likely_runs(deployment, target.dag_id, sensor.logical_date)
                    yield from (_Edge(sensor, target, run.logical_date, False) for run in runs)

        return grouped(all_of(sensors, edges), lambda edge: (edge.target.dag_id, edge.date))

    def _of_task(self, task: TaskKey, awaited: TaskInstance, successful_too: bool) -> Found:
        run = awaited.key.dag_id, awaited.logical_date
        found = list(self._not_passed(task).get(run, ()))
        # With a fixed offset, the one instance that awaits this run has been found.
        if successful_too and not (found and self._has_fixed_offset(task)):
            found += self._by_run(self._around(task, awaited.logical_date)).get(run, ())
        task_id = awaited.key.task_id
        edges = {e.sensor.key: e for e in found if self._may_cover(e.target, task_id)}.values()
        dated = [edge.sensor for edge in edges if edge.is_sure]
        undated = [edge.sensor for edge in edges if not edge.is_sure]
        return dated, [ti for ti in undated if not dated or ti.state != "success"]

    def _has_fixed_offset(self, task: TaskKey) -> bool:
        def check() -> bool:
            edges = [edge for in_run in self._not_passed(task).values() for edge in in_run]
            offsets = {edge.sensor.logical_date - edge.date for edge in edges}
            has_two_dates = len({edge.date for edge in edges}) > 1
            is_plain = all(edge.is_sure and edge.sensor.key.map_index < 0 for edge in edges)
            return is_plain and has_two_dates and len(offsets) == 1

        return self._memory.get(("fixed", task), check)

    def _around(self, task: TaskKey, date: datetime) -> list[TaskInstance]:
        """Return the sensor's instances that may await the date.

        Later runs await later dates, so the search goes outwards until it has passed the date.
        """
        runs = _runs_within_reach(self._deployment, task.dag_id, day_of(date))
        middle = bisect_left(runs, date, key=logical_date_of)
        later = map(runs.__getitem__, range(middle, len(runs)))
        earlier = map(runs.__getitem__, reversed(range(middle)))
        sides = [
            self._until(task, later, lambda dates: min(dates) > date),
            self._until(task, earlier, lambda dates: max(dates) < date),
        ]
        return all_of(sides, list)

    def _until(
        self, task: TaskKey, runs: Iterable[DagRun], has_passed: Callable[[Dates], bool]
    ) -> Iterator[TaskInstance]:
        for run in runs:
            if not (instances := self._deployment.in_run(run.key, [task.task_id])):
                return
            ran = [ti for ti in instances if ti.try_number]
            yield from ran
            targets = for_each(ran, partial(target_of, self._deployment))
            dates = tuple(date for target in targets if target for date in target.dates)
            # A run that someone started by hand says nothing of the scheduled ones beyond it.
            if ran and (has_passed(dates) if dates else run.scheduled):
                return

    @property
    def _targets(self) -> dict[TaskKey, list[SensorTarget]]:
        return self._memory.get("targets", self._find_targets)

    def _find_targets(self) -> dict[TaskKey, list[SensorTarget]]:
        def of_task(sensors: list[TaskInstance]) -> list[SensorTarget]:
            # Logs are read only if Airflow has dropped the rendered fields of every instance.
            targets = [ti.target for ti in sensors]
            if not any(targets):
                telling = [sensors[0], *(ti for ti in sensors if ti.is_red)]
                targets = for_each(telling, partial(target_of, self._deployment))
            return [*{replace(t, dates=()): None for t in dict.fromkeys(targets) if t}]

        return dict(zip(self._by_task, for_each(self._by_task.values(), of_task), strict=True))

    @cached_property
    def _by_awaited_dag(self) -> Mapping[str, list[tuple[TaskKey, SensorTarget]]]:
        pairs = ((task, target) for task, targets in self._targets.items() for target in targets)
        return grouped(pairs, lambda pair: pair[1].dag_id)


@once
def _runs_within_reach(deployment: Deployment, dag_id: str, day: datetime) -> list[DagRun]:
    span = RunsBetween(dag_id, day - LONGEST_INTERVAL, day + DAY + LONGEST_INTERVAL)
    return sorted(deployment.ask_or(span, ()), key=logical_date_of)


def sample_of_every_dag(deployment: Deployment, near: datetime) -> list[TaskInstance]:
    """Return one run of each DAG, which shows the sensors that are neither red nor waiting."""

    def sample(dag_id: str) -> list[TaskInstance]:
        runs = deployment.runs_around(dag_id, near)
        best = max(runs, key=lambda run: (run.state == "success", run.logical_date), default=None)
        return deployment.in_run(best.key) if best else []

    return all_of((dag.dag_id for dag in deployment.dags.values() if not dag.removed), sample)
