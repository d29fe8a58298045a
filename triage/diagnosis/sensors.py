"""The step from a failed or waiting sensor, and the verdict on one whose target is not broken."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise

from triage.airflow.facts import SensorTarget, SensorWait, TaskInstance
from triage.diagnosis.left_behind import as_cleared, changed_since, was_broken_at
from triage.diagnosis.steps import Node, Step, keys, root_at
from triage.model import Gap, Message, Subject
from triage.snapshot.dependencies.sensors import Awaited, awaited_by, awaited_instances
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import TasksOf
from triage.snapshot.snapshot import for_each

# How long a deferred sensor, whose pokes do not show, gets to notice that its target succeeded.
_TIME_TO_NOTICE = timedelta(hours=1)
_RECENT_RUNS = 7
_USUAL_MARGIN = 1.1


def sensor_step(deployment: Deployment, sensor: TaskInstance, wait: SensorWait) -> Step:
    task = sensor.key.task
    if wait.began is None:
        deployment.snapshot.give_up(Gap(f"the log of sensor {task} is missing", *task))
    step = _Sensor(deployment, sensor, wait).step()
    too_long = sensor.is_unfinished and deployment.is_overdue(wait.began, *task)
    return replace(step, needs_root=sensor.is_red or too_long)


def waits_as_usual(deployment: Deployment, sensor: TaskInstance) -> bool:
    """Say whether its recent successes took as long, counted from the start of their runs."""
    recent = deployment.task_successes(*sensor.key.task)[-_RECENT_RUNS:]
    if not recent or not (run := deployment.run(sensor.run)):
        return False
    since = next(t for span in HISTORY_SPANS if recent[0].changed >= (t := deployment.now - span))
    began = {run.key: run.began for run in deployment.runs_since(sensor.key.dag_id, since)}
    waits = [ti.changed - began[ti.run] for ti in recent if ti.run in began]
    # The longest is passed over, as it may be the last outage.
    return bool(waits) and deployment.now - run.began <= _second_longest(waits) * _USUAL_MARGIN


def _second_longest(waits: list[timedelta]) -> timedelta:
    return sorted(waits)[max(0, len(waits) - 2)]


class _Sensor:
    def __init__(self, deployment: Deployment, sensor: TaskInstance, wait: SensorWait) -> None:
        self.deployment = deployment
        self.sensor = sensor
        self.wait = wait
        self.is_waiting = sensor.is_unfinished

    def step(self) -> Step:
        target = self.wait.target
        if target is None:
            if self.is_waiting:
                return self._own_fault(Message("sensor.still_waiting"))
            return Step(root=root_at(self.sensor))
        if not target.dates:
            return self._at_unknown_date(target)
        instances = awaited_instances(self.deployment, target)
        if not target.is_whole_run and any(ti.is_red for ti in instances):
            return Step(held_by=keys(ti for ti in instances if ti.is_red or ti.is_unfinished))
        awaited = awaited_by(self.deployment, target)
        if failed := tuple(at.run.key for at in awaited if at.run and self._run_failed(target, at)):
            return Step(held_by=failed)
        for at in awaited:
            if not at.instances or set(target.task_ids) - {ti.key.task_id for ti in at.instances}:
                return self._absent(target, at)
        return self._present(target, instances)

    def _own_fault(self, why: Message, held_by: tuple[Node, ...] = ()) -> Step:
        """The sensor itself is the root, unless what holds it leads to a certain one."""
        if self.is_waiting and why.name in ("still_waiting", "upstream_fine", "unknown_date"):
            # With these stopped it could not notice its target anyway.
            held_by += self.deployment.stopped("scheduler")
            if self.sensor.state == "deferred":
                held_by += self.deployment.stopped("triggerer")
        awaits = [self.wait.target.dag_id] if self.wait.target else []
        root = root_at(self.sensor, why, since=self.wait.began, awaits=awaits)
        return Step(held_by=held_by, root=root)

    def _run_failed(self, target: SensorTarget, at: Awaited) -> bool:
        """A run that times out leaves its tasks skipped or with no state, and none red."""
        if at.run is None or at.run.state != "failed":
            return False
        if target.is_whole_run or any(ti.is_unfinished for ti in at.instances):
            return True
        has_red = any(ti.is_red for ti in self.deployment.in_run(at.run.key))
        return not has_red and any(ti.state == "skipped" for ti in at.instances)

    def _impossible(self, target: SensorTarget) -> Step | None:
        """Return the step for a target that cannot succeed at any date."""
        dag = self.deployment.dag(target.dag_id)
        if dag.removed and (file := self.deployment.import_error(dag)):
            return Step(held_by=file)
        # Even an unlisted DAG is asked for: one that this account may not read is not missing.
        tasks = self.deployment.ask(TasksOf(target.dag_id))
        if tasks is None or dag.removed:
            return self._own_fault(Message("sensor.no_such_dag", target=target))
        unknown = next((task_id for task_id in target.task_ids if task_id not in tasks), None)
        if unknown or not any(map(target.covers, tasks)):
            # The usual slip is to leave out the task group.
            meant = next((task_id for task_id in tasks if task_id.endswith(f".{unknown}")), None)
            why = Message(
                "sensor.no_such_task", target=target, unknown=unknown, meant=meant, date=None
            )
            return self._own_fault(why)
        return None

    def _absent(self, target: SensorTarget, at: Awaited) -> Step:
        if step := self._impossible(target):
            return step
        dag, date = self.deployment.dag(target.dag_id), at.logical_date
        if at.run:
            return self._own_fault(Message("sensor.no_such_task", target=target, date=date))
        if dag.paused:
            return self._own_fault(Message("sensor.upstream_paused", target=target))
        if dag.next_date is None or date < dag.next_date:
            return self._own_fault(self._no_such_run(target, date))
        schedule = (Subject("schedule", dag.dag_id),)
        if self.is_waiting:
            return Step(held_by=schedule)
        return self._own_fault(
            Message("sensor.upstream_not_due", target=target, date=date), schedule
        )

    def _no_such_run(self, target: SensorTarget, date: datetime) -> Message:
        dates = [run.logical_date for run in self.deployment.runs_around(target.dag_id, date)]
        nearest = min(dates, key=lambda other: (abs(other - date), other), default=None)
        period = min((later - earlier for earlier, later in pairwise(dates)), default=None)
        return Message(
            "sensor.no_such_run",
            target=target,
            date=date,
            schedule=self.deployment.dag(target.dag_id).schedule,
            nearest=nearest,
            fits_schedule=bool(nearest and period and not (nearest - date) % period),
            right_delta=nearest and as_timedelta(self.sensor.logical_date - nearest),
            delta=as_timedelta(self.sensor.logical_date - date),
        )

    def _present(self, target: SensorTarget, instances: list[TaskInstance]) -> Step:
        """Find why it has not passed, although nothing that it awaits is red."""
        sensor = self.sensor
        skipped = next((ti for ti in instances if ti.state in ("skipped", "removed")), None)
        if skipped and not target.is_whole_run:
            why = Message(
                "sensor.upstream_skipped", task=skipped.key.task, date=skipped.logical_date
            )
            return self._own_fault(why)
        unfinished = [ti for ti in instances if ti.is_unfinished]
        last = max(instances, key=lambda ti: (ti.is_unfinished, ti.changed))
        if not self.is_waiting and (self.wait.saw_failure or changed_since(last, sensor.changed)):
            found = was_broken_at(self.deployment, instances, sensor.changed)
            if found or self.wait.saw_failure or not unfinished:
                return Step(held_by=as_cleared(found or [last]))
        if unfinished:
            return Step(held_by=keys(unfinished))
        last_poke = sensor.state == "up_for_reschedule" and sensor.start_date
        if self.is_waiting and (last_poke or self.deployment.now - _TIME_TO_NOTICE) <= last.changed:
            return Step(held_by=self.deployment.stopped("scheduler"))
        return self._own_fault(
            Message(
                "sensor.upstream_fine", target=target, date=target.dates[0], waits=self.is_waiting
            )
        )

    def _at_unknown_date(self, target: SensorTarget) -> Step:
        """Airflow never gives the date of some deferred sensors, so only the task is known."""
        if step := self._impossible(target):
            return step
        deployment, dag = self.deployment, self.deployment.dag(target.dag_id)
        runs = deployment.open_runs.get(dag.dag_id, ())
        in_runs = for_each(runs, lambda run: deployment.in_run(run.key))
        suspects = [*deployment.red.get(dag.dag_id, ())]
        suspects += [ti for instances in in_runs for ti in instances if ti.is_unfinished]
        held_by: tuple[Node, ...] = keys(ti for ti in suspects if target.covers(ti.key.task_id))
        if not held_by and self.wait.saw_failure:
            held_by = as_cleared(self._cleared_in_any_run(target))
        why = Message(
            "sensor.upstream_paused" if dag.paused else "sensor.unknown_date", target=target
        )
        return replace(self._own_fault(why, held_by), unconfirmed=bool(held_by))

    def _cleared_in_any_run(self, target: SensorTarget) -> list[TaskInstance]:
        """Return what was cleared upstream of the target since the sensor failed."""
        deployment, failed_at = self.deployment, self.sensor.changed
        passed = for_each(target.task_ids, lambda t: deployment.task_successes(target.dag_id, t))
        since = [ti for instances in passed for ti in instances if changed_since(ti, failed_at)]
        return was_broken_at(deployment, since, failed_at)


def as_timedelta(delta: timedelta) -> str:
    """Return it as Python source, such as `timedelta(hours=-1, minutes=-30)`."""
    left, sign = abs(round(delta.total_seconds())), "-" if delta < timedelta() else ""
    parts = []
    for unit, seconds in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        count, left = divmod(left, seconds)
        if count:
            parts.append(f"{unit}={sign}{count}")
    return f"timedelta({', '.join(parts) or 0})"
