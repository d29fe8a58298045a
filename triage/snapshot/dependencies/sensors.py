"""The dependency of an ExternalTaskSensor on what it awaits.

A sensor's rendered fields say which task it awaits, and its log or its XCom says in which run.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial

from triage.airflow.client import Airflow
from triage.airflow.facts import DagRun, RunKey, SensorTarget, SensorWait, TaskInstance, TaskKey
from triage.grouping import grouped
from triage.logs.pokes import read_wait
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.questions import AboutInstance, RunsBetween, XcomOf
from triage.snapshot.snapshot import Unreadable, all_of, for_each

Dates = tuple[datetime, ...]


@dataclass(frozen=True)
class PokesOf(AboutInstance[SensorWait | None]):
    may_not_exist = True
    try_number: int
    finished: bool

    def fetch(self, airflow: Airflow) -> SensorWait:
        read = partial(read_wait, finished=self.finished)
        return airflow.read_log(self.key, self.try_number, read)


@dataclass(frozen=True, kw_only=True)
class Awaited:
    """What a sensor awaits at one logical date."""

    logical_date: datetime
    run: DagRun | None
    instances: list[TaskInstance]


def wait_of(deployment: Deployment, sensor: TaskInstance) -> SensorWait:
    """Return when the sensor's current try began, and what it awaits."""
    if sensor.state == "deferred":
        return SensorWait(began=sensor.start_date or sensor.changed, target=sensor.target)
    question = PokesOf(sensor.key, sensor.try_number, finished=not sensor.is_unfinished)
    wait = (sensor.try_number and deployment.ask(question)) or SensorWait()
    target = wait.target or sensor.target
    if target and not target.dates and not sensor.is_unfinished:
        # On Airflow 3 a sensor names the runs that it saw, once it has finished.
        named = deployment.ask_or(XcomOf(sensor.key, "external_run_ids"), None)
        keys = [RunKey(target.dag_id, str(n)) for n in named] if isinstance(named, list) else []
        dates = tuple(run.logical_date for run in for_each(keys, deployment.run) if run)
        target = replace(target, dates=dates)
    return replace(wait, target=target)


def target_of(deployment: Deployment, sensor: TaskInstance) -> SensorTarget | None:
    """Return what the sensor awaits, with no dates if its log cannot be read."""
    with suppress(Unreadable):
        return wait_of(deployment, sensor).target
    return sensor.target


def awaited_by(deployment: Deployment, target: SensorTarget) -> list[Awaited]:
    def at(date: datetime) -> Awaited:
        runs = deployment.ask(RunsBetween(target.dag_id, date, date))
        in_run = deployment.in_run(runs[0].key) if runs else []
        instances = [ti for ti in in_run if target.covers(ti.key.task_id)]
        return Awaited(logical_date=date, run=runs[0] if runs else None, instances=instances)

    return for_each(target.dates, at)


def awaited_instances(deployment: Deployment, target: SensorTarget) -> list[TaskInstance]:
    """Return the instances of `awaited_by`. In an outage they are in hand, and cost no request."""
    tasks = [TaskKey(target.dag_id, task_id) for task_id in target.task_ids]
    in_hand = [deployment.snapshot.unmapped_at(task, d) for task in tasks for d in target.dates]
    if in_hand and all(in_hand):
        return list(filter(None, in_hand))
    return [ti for awaited in awaited_by(deployment, target) for ti in awaited.instances]


class SensorIndex:
    """Finds the sensors that await an instance, which Airflow cannot be asked for.

    `candidates` are the instances to search among, such as all that are red or waiting.
    """

    def __init__(self, deployment: Deployment, candidates: Iterable[TaskInstance]) -> None:
        self._deployment = deployment
        sensors = {ti.key: ti for ti in candidates if ti.try_number and ti.is_external_sensor}
        self._by_task = grouped(sensors.values(), lambda ti: ti.key.task)

    def sensors_on(
        self, awaited: TaskInstance, *, successful_too: bool
    ) -> tuple[list[TaskInstance], list[TaskInstance]]:
        """Return the sensors that await it, and those that await its task in an unknown run."""
        tasks = {
            task: None
            for task, target in self._by_awaited_dag.get(awaited.key.dag_id, ())
            if target.covers(awaited.key.task_id)
        }
        found = for_each(tasks, lambda task: self._of_task(task, awaited, successful_too))
        return [ti for dated, _ in found for ti in dated], [ti for _, rest in found for ti in rest]

    @property
    def without_target(self) -> list[TaskInstance]:
        """The sensors whose target Airflow no longer gives."""
        unknown = (self._by_task[task] for task, targets in self._targets.items() if not targets)
        return [ti for sensors in unknown for ti in sensors if ti.state != "upstream_failed"]

    def _of_task(
        self, task: TaskKey, awaited: TaskInstance, successful_too: bool
    ) -> tuple[list[TaskInstance], list[TaskInstance]]:
        passed = ("success", "removed", "upstream_failed")
        sensors = {ti.key: ti for ti in self._by_task[task] if ti.state not in passed}
        if successful_too:
            sensors |= {ti.key: ti for ti in self._around(task, awaited.logical_date)}
        dated, undated = [], []
        targets = for_each(sensors.values(), partial(target_of, self._deployment))
        for sensor, target in zip(sensors.values(), targets, strict=True):
            if not target or not target.dates:
                if abs(sensor.logical_date - awaited.logical_date) <= LONGEST_INTERVAL:
                    undated.append(sensor)
            elif target.dag_id == awaited.key.dag_id and awaited.logical_date in target.dates:
                dated += [sensor] if target.covers(awaited.key.task_id) else []
        return dated, [ti for ti in undated if not dated or ti.state != "success"]

    def _around(self, task: TaskKey, date: datetime) -> list[TaskInstance]:
        """Return the sensor's instances that may await the date.

        Later runs await later dates, so the search goes outwards until it has passed the date.
        """
        span = RunsBetween(task.dag_id, date - LONGEST_INTERVAL, date + LONGEST_INTERVAL)
        runs = sorted(self._deployment.ask_or(span, ()), key=lambda run: run.logical_date)
        later = (run for run in runs if run.logical_date >= date)
        earlier = (run for run in reversed(runs) if run.logical_date < date)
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

    @cached_property
    def _targets(self) -> dict[TaskKey, list[SensorTarget]]:
        def of_task(sensors: list[TaskInstance]) -> list[SensorTarget]:
            # Logs are read only if Airflow has dropped the rendered fields of every instance.
            if rendered := [ti.target for ti in sensors if ti.target]:
                return rendered
            telling = [sensors[0], *(ti for ti in sensors if ti.is_red)]
            return list(filter(None, for_each(telling, partial(target_of, self._deployment))))

        return dict(zip(self._by_task, for_each(self._by_task.values(), of_task), strict=True))

    @cached_property
    def _by_awaited_dag(self) -> dict[str, dict[tuple[TaskKey, SensorTarget], None]]:
        index: dict[str, dict[tuple[TaskKey, SensorTarget], None]] = defaultdict(dict)
        for task, targets in self._targets.items():
            for target in targets:
                index[target.dag_id][task, replace(target, dates=())] = None
        return index


def sample_of_every_dag(deployment: Deployment, near: datetime) -> list[TaskInstance]:
    """Return one run of each DAG, which shows the sensors that are neither red nor waiting."""

    def sample(dag_id: str) -> list[TaskInstance]:
        runs = deployment.runs_around(dag_id, near)
        best = max(runs, key=lambda run: (run.state == "success", run.logical_date), default=None)
        return deployment.in_run(best.key) if best else []

    return all_of((dag.dag_id for dag in deployment.dags.values() if not dag.removed), sample)
