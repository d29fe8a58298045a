"""The step from a failed or waiting sensor, and the verdict on one whose target is not broken."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from triage.airflow.facts import DagRun, SensorTarget, TaskInstance
from triage.diagnosis.left_behind import as_cleared, changed_since, was_broken_at
from triage.diagnosis.missing_runs import Verdict, why_no_run, why_paused
from triage.diagnosis.never_starts import left_out_of
from triage.diagnosis.steps import Node, Step, keys, root_at
from triage.model import Message, Subject
from triage.snapshot.dependencies.awaited import (
    Awaited,
    awaited_by,
    awaited_instances,
    latest_run_by,
    likely_runs,
)
from triage.snapshot.dependencies.sensor_evidence import Wait
from triage.snapshot.dependencies.sensors import has_unnamed_members
from triage.snapshot.dependencies.tasks import parents
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import TasksOf

# How long a deferred sensor, whose pokes do not show, gets to notice that its target succeeded.
_TIME_TO_NOTICE = timedelta(hours=1)
_RECENT_RUNS = 7
_USUAL_MARGIN = 1.1


def sensor_step(deployment: Deployment, sensor: TaskInstance, wait: Wait) -> Step:
    step = _Sensor(deployment, sensor, wait).step()
    began = wait.began or sensor.changed
    too_long = sensor.is_unfinished and deployment.is_overdue(began, *sensor.key.task)
    return replace(step, needs_root=sensor.is_red or too_long)


def waits_as_usual(deployment: Deployment, sensor: TaskInstance) -> bool:
    """Say whether its recent successes took as long, counted from the start of their runs."""
    usual = _usual_wait(deployment, *sensor.key.task)
    run = deployment.run(sensor.run) if usual else None
    return bool(usual and run and deployment.now - run.began <= usual * _USUAL_MARGIN)


@once
def _usual_wait(deployment: Deployment, dag_id: str, task_id: str) -> timedelta | None:
    if not (recent := deployment.task_successes(dag_id, task_id)[-_RECENT_RUNS:]):
        return None
    since = next(t for span in HISTORY_SPANS if recent[0].changed >= (t := deployment.now - span))
    began = {run.key: run.began for run in deployment.runs_since(dag_id, since)}
    waits = sorted(ti.changed - began[ti.run] for ti in recent if ti.run in began)
    # The longest is passed over, as it may be the last outage.
    return waits[max(0, len(waits) - 2)] if waits else None


def _holding(instances: Iterable[TaskInstance]) -> tuple[Node, ...]:
    """A skipped task holds a sensor too, and may itself have been skipped for a failure."""
    return keys(ti for ti in instances if ti.is_red or ti.is_unfinished or ti.state == "skipped")


class _Sensor:
    def __init__(self, deployment: Deployment, sensor: TaskInstance, wait: Wait) -> None:
        self.deployment = deployment
        self.sensor = sensor
        self.wait = wait
        self.is_waiting = sensor.is_unfinished

    def step(self) -> Step:
        target = self.wait.target
        if target is None:
            return self._without_target()
        if not target.dates:
            return self._at_unknown_date(target)
        instances = awaited_instances(self.deployment, target)
        if not target.is_whole_run and any(ti.is_red for ti in instances):
            return Step(held_by=_holding(instances))
        awaited = awaited_by(self.deployment, target)
        if failed := tuple(at.run.key for at in awaited if at.run and self._run_failed(target, at)):
            return Step(held_by=failed)
        for at in awaited:
            if not at.instances or set(target.task_ids) - {ti.key.task_id for ti in at.instances}:
                return self._absent(target, at)
        return self._present(target, instances)

    def _without_target(self) -> Step:
        if not self.is_waiting:
            return self._own_fault(None)
        return self._own_fault(Message("sensor.still_waiting"), self._stopped())

    def _own_fault(self, why: Verdict | Message | None, held_by: tuple[Node, ...] = ()) -> Step:
        """The sensor itself is the root, unless what holds it leads to a certain one."""
        wait = self.wait
        if isinstance(why, Message):
            why = Verdict(why, Message(f"sensor_advice.{why.name}", **why.fields))
        awaits = [wait.target.dag_id] if wait.target else []
        root = root_at(self.sensor, why and why.message, since=wait.began, awaits=awaits)
        if why:
            root = replace(
                root,
                advice=Message(why.advice.code, **why.advice.fields | {"waits": self.is_waiting}),
                # `triage clear` leaves alone what is still waiting.
                clear_helps=why.clear_helps and not self.is_waiting,
                also_tell=why.also_tell,
            )
        return Step(held_by=held_by, root=replace(root, unreadable=wait.unreadable))

    def _stopped(self) -> tuple[Node, ...]:
        """Return the stopped components without which it could not notice its target anyway."""
        needed = ["scheduler"] * self.is_waiting + ["triggerer"] * (self.sensor.state == "deferred")
        return tuple(subject for name in needed for subject in self.deployment.stopped(name))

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
            if not self._is_on_this_airflow():
                return self._without_target()
            return self._own_fault(Message("sensor.no_such_dag", target=target))
        if unknown := next((task_id for task_id in target.task_ids if task_id not in tasks), None):
            # The usual slip is to leave out the task group.
            meant = next((task_id for task_id in tasks if task_id.endswith(f".{unknown}")), None)
            why = Message(
                "sensor.no_such_task", target=target, unknown=unknown, meant=meant, date=None
            )
            return self._own_fault(why)
        return None

    def _is_on_this_airflow(self) -> bool:
        """Sensors for another Airflow borrow the name `external_dag_id`, but not all the rest."""
        task = self.deployment.task(*self.sensor.key.task)
        if not task or not task.template_fields:
            return True
        by_name = self.sensor.operator == "ExternalTaskSensor"
        return by_name or "external_task_group_id" in task.template_fields

    def _absent(self, target: SensorTarget, at: Awaited) -> Step:
        if step := self._impossible(target):
            return step
        date = at.logical_date
        if at.run and has_unnamed_members(self.deployment, target):
            return self._on_unnamed_members(target, at.run)
        if at.run and (obstacle := left_out_of(self.deployment, at.run, target.task_ids)):
            step = self._own_fault(Verdict(obstacle.verdict, obstacle.advice, clear_helps=False))
            # No wait will help it, unless the date is only that of its last success.
            return replace(step, is_certain=not self.wait.is_borrowed and self.is_waiting)
        if at.run:
            return self._own_fault(Message("sensor.no_such_task", target=target, date=date))
        if why := why_no_run(self.deployment, self.sensor, target, date):
            if self.wait.is_borrowed:
                told = Message(why.message.code, **why.message.fields, is_borrowed=True)
                return self._unless_a_likely_run_holds_it(target, why._replace(message=told))
            return self._own_fault(why)
        schedule = (Subject("schedule", target.dag_id),)
        if self.is_waiting:
            return Step(held_by=schedule)
        return self._own_fault(
            Message("sensor.upstream_not_due", target=target, date=date), schedule
        )

    def _on_unnamed_members(self, target: SensorTarget, run: DagRun) -> Step:
        """The API does not list a group's tasks, so any task of the run may be one of them."""
        instances = self.deployment.in_run(run.key)
        held_by = _holding(instances)
        if not any(ti.is_red for ti in instances):
            held_by += self._cleared_since(instances)
        step = self._own_fault(Message("sensor.no_such_task", target=target, date=None), held_by)
        return replace(step, unconfirmed=bool(held_by) and not self.wait.saw_failure)

    def _present(self, target: SensorTarget, instances: list[TaskInstance]) -> Step:
        """Find why it has not passed, although nothing that it awaits is red."""
        sensor = self.sensor
        skipped = next((ti for ti in instances if ti.state in ("skipped", "removed")), None)
        if skipped and not target.is_whole_run:
            why = Message(
                "sensor.upstream_skipped", task=skipped.key.task, date=skipped.logical_date
            )
            return self._own_fault(why, _holding(instances))
        unfinished = [ti for ti in instances if ti.is_unfinished]
        last = max(instances, key=lambda ti: (ti.is_unfinished, ti.changed))
        if not self.is_waiting and (self.wait.saw_failure or changed_since(last, sensor.changed)):
            if found := was_broken_at(self.deployment, instances, sensor.changed):
                return Step(held_by=as_cleared(found))
            # With `soft_fail`, its owner has agreed to do without a target that is only late.
            if sensor.is_red and (not unfinished or self._may_have_failed(last)):
                return Step(held_by=as_cleared([last]))
        if unfinished:
            return Step(held_by=keys(unfinished))
        last_poke = sensor.state == "up_for_reschedule" and sensor.start_date
        if self.is_waiting and (last_poke or self.deployment.now - _TIME_TO_NOTICE) <= last.changed:
            return Step(held_by=self.deployment.stopped("scheduler"))
        if self.wait.is_borrowed:
            # That it does not pass suggests that its offset has changed since its last success.
            return self._unless_a_likely_run_holds_it(target, self._unknown_date(target))
        why = Message(
            "sensor.upstream_fine", target=target, date=target.dates[0], waits=self.is_waiting
        )
        return self._own_fault(why, self._stopped())

    def _may_have_failed(self, awaited: TaskInstance) -> bool:
        """Say whether the sensor saw it fail. One that still waits for a parent has not run."""
        return self.wait.saw_failure and not any(
            ti.is_unfinished for ti in parents(self.deployment, awaited)
        )

    def _at_unknown_date(self, target: SensorTarget) -> Step:
        if step := self._impossible(target):
            return step
        deployment = self.deployment
        why: Verdict | Message = self._unknown_date(target)
        if deployment.dag(target.dag_id).paused and not self._has_a_likely_run(target):
            why = why_paused(deployment, target, None)
        return self._unless_a_likely_run_holds_it(target, why)

    def _unless_a_likely_run_holds_it(self, target: SensorTarget, why: Verdict | Message) -> Step:
        """Its date is not sure, so it is under what is broken in a run that it could await."""
        deployment, date = self.deployment, self.sensor.logical_date
        dates = tuple(run.logical_date for run in likely_runs(deployment, target.dag_id, date))
        likely = replace(target, dates=dates)
        if has_unnamed_members(deployment, target):
            likely = replace(likely, group_id=None)
        awaited = awaited_by(deployment, likely)
        instances = [ti for at in awaited for ti in at.instances]
        suspects = _holding(ti for ti in instances if ti.is_unfinished or not target.is_whole_run)
        suspects += tuple(at.run.key for at in awaited if at.run and self._run_failed(target, at))
        if not any(ti.is_red for ti in instances):
            suspects += self._cleared_since(instances)
        next_date = deployment.dag(target.dag_id).next_date
        if next_date and next_date <= date and not self._has_a_likely_run(target):
            suspects += (Subject("schedule", target.dag_id),)
        step = self._own_fault(why, suspects + self._stopped())
        return replace(step, unconfirmed=bool(suspects))

    def _has_a_likely_run(self, target: SensorTarget) -> bool:
        return bool(latest_run_by(self.deployment, target.dag_id, self.sensor.logical_date))

    def _unknown_date(self, target: SensorTarget) -> Message:
        has_log = self.is_waiting or bool(self.wait.began)
        return Message("sensor.unknown_date", target=target, waits=self.is_waiting, has_log=has_log)

    def _cleared_since(self, instances: list[TaskInstance]) -> tuple[Node, ...]:
        """Return what was broken when the sensor ended, among these or upstream, and is no more."""
        if self.is_waiting:
            return ()
        ended = self.sensor.changed
        changed = [ti for ti in instances if changed_since(ti, ended)]
        return as_cleared(was_broken_at(self.deployment, changed, ended))
