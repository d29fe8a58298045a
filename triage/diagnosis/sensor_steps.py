"""Where a failed or waiting sensor leads."""

from dataclasses import replace
from datetime import datetime, timedelta

from triage.airflow.facts import SensorTarget, TaskInstance, Wait
from triage.diagnosis import verdicts
from triage.diagnosis.awaited import Awaited, awaited_by
from triage.diagnosis.left_behind import changed_since, left_behind_by, origins
from triage.diagnosis.steps import Node, Step, keys, root_at
from triage.diagnosis.verdicts import Verdict
from triage.model import Subject
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import RedSince, RunHistory, Unreadable, for_each
from triage.text import format_time

# How long a deferred sensor, whose pokes do not show, gets to notice that its target succeeded.
_TIME_TO_NOTICE = timedelta(hours=1)
_RECENT_RUNS = 7
_USUAL_MARGIN = 1.1


def sensor_step(deployment: Deployment, sensor: TaskInstance, wait: Wait) -> Step:
    if wait.began is None:
        raise Unreadable(f"the log of sensor {sensor.key.dag_id}.{sensor.key.task_id} is missing")
    step = _Sensor(deployment, sensor, wait, wait.began).step()
    if sensor.is_unfinished:
        too_long = deployment.is_long_ago(wait.began, sensor.key.dag_id, sensor.key.task_id)
        return replace(step, must_explain=too_long)
    return replace(step, must_explain=sensor.is_red)


def waits_as_usual(deployment: Deployment, sensor: TaskInstance) -> bool:
    """Whether its recent successes took as long, counted from the start of their runs."""
    recent = deployment.successes(sensor.key.dag_id, sensor.key.task_id)[-_RECENT_RUNS:]
    if not recent or not (run := deployment.run(sensor.run)):
        return False
    span = next(span for span in HISTORY_SPANS if recent[0].changed >= deployment.now - span)
    deployment.ask(RunHistory(sensor.key.dag_id, deployment.now - span))
    runs = deployment.snapshot.runs
    waits = sorted(each.changed - runs[each.run].began for each in recent if each.run in runs)
    # The longest is passed over, as it may be the last outage.
    return bool(waits) and deployment.now - run.began <= waits[-2:][0] * _USUAL_MARGIN


class _Sensor:
    def __init__(
        self, deployment: Deployment, sensor: TaskInstance, wait: Wait, began: datetime
    ) -> None:
        self.deployment = deployment
        self.sensor = sensor
        self.wait = wait
        self.began = began
        self.waiting = sensor.is_unfinished

    def step(self) -> Step:
        target = self.wait.target
        if target is None:
            if not self.waiting:
                return Step(root=root_at(self.sensor))
            return self._own(Verdict("still_waiting", "What it waits for has not arrived."))
        if not target.dates:
            return self._at_unknown_date(target)
        if red := self._known_red(target):
            return Step(links=keys(red))
        awaited = awaited_by(self.deployment, target)
        if links := self._broken(target, awaited):
            return Step(links=links)
        for at in awaited:
            if not at.instances or set(target.task_ids) - {
                each.key.task_id for each in at.instances
            }:
                return self._absent(target, at)
        return self._present(target, [each for at in awaited for each in at.instances])

    def _own(self, verdict: Verdict, links: tuple[Node, ...] = ()) -> Step:
        """The sensor itself is the root, unless the links lead to a certain one."""
        if self.waiting and verdict.reason in ("still_waiting", "upstream_fine", "unknown_date"):
            # With these stopped it could not notice its target anyway.
            links += self.deployment.stopped("scheduler")
            links += self.deployment.stopped("triggerer") if self.sensor.state == "deferred" else ()
        awaits = self.wait.target.dag_id if self.wait.target else None
        root = root_at(self.sensor, *verdict, since=self.began, awaits=awaits)
        return Step(links=links, root=root)

    def _known_red(self, target: SensorTarget) -> list[TaskInstance]:
        """In an outage the target is already in hand, and its run need not be fetched."""
        if len(target.task_ids) != 1 or len(target.dates) != 1:
            return []
        seen = self.deployment.snapshot.seen_of_task(target.dag_id, target.task_ids[0])
        return [each for each in seen if each.is_red and each.logical_date == target.dates[0]]

    def _broken(self, target: SensorTarget, awaited: list[Awaited]) -> tuple[Node, ...]:
        links: list[Node] = []
        for at in awaited:
            run_failed = at.run is not None and at.run.state == "failed"
            if _is_whole_run(target):
                links += [at.run.key] if at.run and run_failed else []
            elif red := [each for each in at.instances if each.is_red]:
                links += keys(red)
                links += keys([each for each in at.instances if each.is_unfinished])
            elif at.run and run_failed and any(map(self._was_cut_off, at.instances)):
                links.append(at.run.key)
        return tuple(links)

    def _was_cut_off(self, instance: TaskInstance) -> bool:
        """A run that times out leaves its tasks skipped or with no state, and none red."""
        if instance.state == "skipped":
            return not any(each.is_red for each in self.deployment.in_run(instance.run))
        return instance.is_unfinished

    def _absent(self, target: SensorTarget, at: Awaited) -> Step:
        deployment, dag = self.deployment, self.deployment.dag(target.dag_id)
        if dag.removed and (file := deployment.broken_file(dag)):
            return Step(links=file)
        if verdict := verdicts.missing_target(deployment, target):
            return self._own(verdict)
        if at.run:
            text = f"It waits for {target}, which the run at {format_time(at.logical_date)} does not have."  # noqa: E501
            return self._own(Verdict("no_such_task", text))
        if verdict := verdicts.paused_upstream(deployment, target):
            return self._own(verdict)
        if dag.next_date is None or at.logical_date < dag.next_date:
            return self._own(verdicts.no_such_run(deployment, self.sensor, target, at.logical_date))
        schedule = (Subject("schedule", dag.dag_id),)
        if self.waiting:
            return Step(links=schedule)
        text = (
            f"It gave up before the run of {target} at {format_time(at.logical_date)} had started."
        )
        return self._own(Verdict("upstream_not_due", text), schedule)

    def _present(self, target: SensorTarget, instances: list[TaskInstance]) -> Step:
        """Nothing that it awaits is red."""
        when = format_time(target.dates[0])
        skipped = [each for each in instances if each.state in ("skipped", "removed")]
        if skipped and not _is_whole_run(target):
            what = f"{target.dag_id}.{skipped[0].key.task_id}"
            text = (
                f"It waits for {what} at {format_time(skipped[0].logical_date)}, which was skipped."
            )
            return self._own(Verdict("upstream_skipped", text))
        unfinished = [each for each in instances if each.is_unfinished]
        last = max(instances, key=lambda each: (each.is_unfinished, each.changed))
        if not self.waiting and (self.wait.saw_failure or changed_since(last, self.sensor.changed)):
            found = origins(self.deployment, instances, self.sensor.changed)
            if found or self.wait.saw_failure or not unfinished:
                return Step(links=left_behind_by(found or [last]))
        if unfinished:
            return Step(links=keys(unfinished))
        if not self.waiting:
            text = f"It failed by itself: {target} at {when} had already succeeded."
            return self._own(Verdict("upstream_fine", text))
        poked_since = self.sensor.state == "up_for_reschedule" and self.sensor.start
        if (poked_since or self.deployment.now - _TIME_TO_NOTICE) <= last.changed:
            return Step(links=self.deployment.stopped("scheduler"))
        text = f"It still waits although {target} at {when} has succeeded. Check allowed_states."
        return self._own(Verdict("upstream_fine", text))

    def _at_unknown_date(self, target: SensorTarget) -> Step:
        """Airflow never gives the date of some deferred sensors, so only the task is known."""
        deployment, dag = self.deployment, self.deployment.dag(target.dag_id)
        if dag.removed and (file := deployment.broken_file(dag)):
            return Step(links=file)
        if verdict := verdicts.missing_target(deployment, target):
            return self._own(verdict)
        recent = [each.key for each in deployment.ask(RedSince(deployment.window_start))]
        open_runs = for_each(
            deployment.open_runs.get(dag.dag_id, ()), lambda run: deployment.in_run(run.key)
        )
        recent += [each.key for run in open_runs for each in run if each.is_unfinished]
        links: tuple[Node, ...] = tuple(
            key for key in recent if key.dag_id == dag.dag_id and target.covers(key.task_id)
        )
        if not links and self.wait.saw_failure:
            links = left_behind_by(self._origins_in_any_run(target))
        text = f"It waits for {target}. Airflow does not say at which date, so check that first."
        verdict = verdicts.paused_upstream(deployment, target) or Verdict("unknown_date", text)
        return replace(self._own(verdict, links), unconfirmed=bool(links))

    def _origins_in_any_run(self, target: SensorTarget) -> list[TaskInstance]:
        """What was cleared upstream of the target since the sensor failed, in any run."""
        failed_at = self.sensor.changed
        passed = for_each(
            target.task_ids, lambda each: self.deployment.successes(target.dag_id, each)
        )
        since = [each for runs in passed for each in runs if changed_since(each, failed_at)]
        return origins(self.deployment, since, failed_at)


def _is_whole_run(target: SensorTarget) -> bool:
    return not target.task_ids and not target.group_id
