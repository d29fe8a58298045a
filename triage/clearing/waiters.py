"""Which instances in other runs wait on a given one: diagnosis's links, looked up backwards.

Airflow has no such index. A sensor's rendered fields say what it awaits, and its log says when.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from triage.airflow.facts import DagRun, RunKey, SensorTarget, TaskInstance
from triage.diagnosis.awaited import triggered_run, wait_of
from triage.diagnosis.symptoms import LONGEST_DELTA
from triage.diagnosis.verdicts import runs_around
from triage.grouping import grouped
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import RunsBetween, Unreadable, XcomOf, for_each

TaskKey = tuple[str, str]
Dates = tuple[datetime, ...]


@dataclass(frozen=True, kw_only=True)
class Waiting:
    sensors: list[TaskInstance]
    undated: list[TaskInstance]  # They await its task, and Airflow does not say in which run.


class Waiters:
    """Built on the instances that the snapshot has so far, which include all that are unwell."""

    def __init__(self, deployment: Deployment, near: datetime) -> None:
        self._scene = deployment
        self._near = near
        self._has_sampled = False
        self._targets: dict[str, dict[tuple[TaskKey, SensorTarget], None]] | None = None
        self.unreadable: list[TaskInstance] = []  # Nothing is left to say what they await.

    def sensors_on(self, awaited: TaskInstance, *, successful_too: bool) -> Waiting:
        if successful_too:
            self._sample_every_dag()
        tasks = {
            task: None
            for task, target in self._by_awaited_dag().get(awaited.key.dag_id, ())
            if target.covers(awaited.key.task_id)
        }
        found = for_each(tasks, lambda task: self._of_task(task, awaited, successful_too))
        return Waiting(
            sensors=[each for some in found for each in some.sensors],
            undated=[each for some in found for each in some.undated],
        )

    def starters_of(self, run: RunKey) -> list[TaskInstance]:
        """The TriggerDagRunOperators that failed with the run, or still wait for it."""
        operators = self._trigger_operators.get(run.dag_id, [])
        started = for_each(operators, lambda each: triggered_run(self._scene, each))
        return [
            each for each, its in zip(operators, started, strict=True) if its and its.key == run
        ]

    def target_of(self, sensor: TaskInstance) -> SensorTarget | None:
        deployment = self._scene
        try:
            target = wait_of(deployment, sensor).target
            if target is None or target.dates or sensor.is_unfinished:
                return target
            # On Airflow 3 a deferred sensor names the runs that it saw, once it has finished.
            named = deployment.ask(XcomOf(sensor.key, "external_run_ids"))
            run_ids = named if isinstance(named, list) else []
            runs = for_each(run_ids, lambda each: deployment.run(RunKey(target.dag_id, str(each))))
        except Unreadable as error:
            deployment.gaps[str(error)] = None
            return sensor.target
        return replace(target, dates=tuple(run.logical_date for run in runs if run))

    def _of_task(self, task: TaskKey, awaited: TaskInstance, successful_too: bool) -> Waiting:
        candidates = {
            each.key: each
            for each in self._scene.snapshot.seen_of_task(*task)
            if each.try_number and each.state not in ("success", "removed", "upstream_failed")
        }
        if successful_too:
            candidates |= {each.key: each for each in self._around(task, awaited.logical_date)}
        sensors, undated = [], []
        targets = for_each(candidates.values(), self.target_of)
        for sensor, target in zip(candidates.values(), targets, strict=True):
            if not target or not target.dates:
                if abs(sensor.logical_date - awaited.logical_date) <= LONGEST_DELTA:
                    undated.append(sensor)
            elif target.dag_id == awaited.key.dag_id and awaited.logical_date in target.dates:
                sensors += [sensor] if target.covers(awaited.key.task_id) else []
        if sensors:
            undated = [each for each in undated if each.state != "success"]
        return Waiting(sensors=sensors, undated=undated)

    def _around(self, task: TaskKey, date: datetime) -> list[TaskInstance]:
        """The sensor's instances that may await the date.

        Later runs await later dates, so the search goes outwards until it has passed the date.
        """
        span = RunsBetween(task[0], date - LONGEST_DELTA, date + LONGEST_DELTA)
        runs = sorted(self._scene.ask_or(span, ()), key=lambda run: run.logical_date)
        sides = [
            self._until(
                task, (r for r in runs if r.logical_date >= date), lambda at: min(at) > date
            ),
            self._until(
                task, (r for r in runs[::-1] if r.logical_date < date), lambda at: max(at) < date
            ),
        ]
        return [each for side in for_each(sides, list) for each in side]

    def _until(
        self, task: TaskKey, runs: Iterable[DagRun], has_passed: Callable[[Dates], bool]
    ) -> Iterator[TaskInstance]:
        for run in runs:
            if not (instances := self._scene.in_run(run.key, [task[1]])):
                return
            ran = [each for each in instances if each.try_number]
            yield from ran
            targets = for_each(ran, self.target_of)
            dates = tuple(date for each in targets if each for date in each.dates)
            # A run that someone started by hand says nothing of the scheduled ones beyond it.
            if ran and (has_passed(dates) if dates else run.scheduled):
                return

    def _sample_every_dag(self) -> None:
        """One run of each DAG shows which sensors it has."""
        deployment = self._scene

        def sample(dag_id: str) -> None:
            try:
                if runs := runs_around(deployment, dag_id, self._near):
                    deployment.in_run(
                        max(runs, key=lambda run: (run.state == "success", run.logical_date)).key
                    )
            except Unreadable as error:
                deployment.gaps[str(error)] = None

        if not self._has_sampled:
            for_each((name for name, dag in deployment.dags.items() if not dag.removed), sample)
            self._has_sampled = True

    def _by_awaited_dag(self) -> dict[str, dict[tuple[TaskKey, SensorTarget], None]]:
        if self._targets is None:
            instances = self._scene.snapshot.instances.values()
            ran = (each for each in instances if each.try_number and each.is_external_sensor)
            by_task = grouped(ran, lambda each: (each.key.dag_id, each.key.task_id))
            found = for_each(by_task.values(), self._targets_of_task)
            self._targets = defaultdict(dict)
            for task, targets in zip(by_task, found, strict=True):
                if not targets:
                    self.unreadable += [i for i in by_task[task] if i.state != "upstream_failed"]
                for target in targets:
                    self._targets[target.dag_id][task, replace(target, dates=())] = None
        return self._targets

    def _targets_of_task(self, instances: list[TaskInstance]) -> list[SensorTarget]:
        """Logs are read only if Airflow has pruned the rendered fields of every instance."""
        if rendered := [each.target for each in instances if each.target]:
            return rendered
        telling = [instances[0], *(each for each in instances if each.is_red)]
        return [target for target in for_each(telling, self.target_of) if target]

    @cached_property
    def _trigger_operators(self) -> dict[str | None, list[TaskInstance]]:
        instances = self._scene.snapshot.instances.values()
        unwell = (each for each in instances if each.state in ("failed", "running", "deferred"))
        return grouped(unwell, lambda each: each.triggers)
