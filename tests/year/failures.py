"""What has really gone wrong, as the scheduler saw it happen."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.fake_airflow import Extension
from tests.fake_airflow.dags import DAY, FINISHED, RED, TaskInstance
from tests.year.fleet import (
    CONFIDENTIAL_DAGS,
    CONFIDENTIAL_FILE,
    HANGS,
    KILLED_POD,
    awaits_a_secret,
)

STUCK_AFTER = timedelta(hours=6)


@dataclass(eq=False)
class Failure:
    """One try that failed or got stuck, or a file that does not import."""

    name: str
    owner: str | None
    began: datetime
    cause: str | None  # None if no log has ever told it.
    is_confidential: bool
    cleared: datetime | None = None  # The clear that led to this try.
    instance: TaskInstance | None = None
    was_seen: bool = False  # A whole run of the bot has come by while it was new.

    @property
    def has_log(self):
        return not self.instance or bool(self.instance.logs.get(self.instance.try_number))

    def __str__(self):
        run = f"{self.instance.run.run_id} {self.instance.state}" if self.instance else "file"
        return f"{self.name} ({run}, began {self.began:%F %R}, {self.cause})"


class Failures(Extension):
    def __init__(self, fleet):
        super().__init__(fleet.world)
        self.fleet = fleet
        self.latest = {}  # By task instance, even if it is green by now.
        self.gave_up = {}  # When each instance last failed.
        self.last_failed = {}  # That try, which a sensor's later wait must not make us forget.
        self.files = {}
        self.beginnings = defaultdict(list)  # When each try that went wrong began, by name.
        self.successes = defaultdict(list)

    def state_changed(self, subject):
        if not isinstance(subject, TaskInstance):
            return
        hangs = subject.state == "running" and self.fleet.causes.get(subject.name) == HANGS
        if subject.state == "success":
            self.successes[subject.name].append(self.world.clock)
        elif subject.state in (*RED, "up_for_reschedule") or hangs:
            self._note(subject)
        if subject.state == "failed":
            self.gave_up[subject] = subject.end
            self.last_failed[subject] = self.latest[subject]

    def look_at_files(self):
        """Airflow keeps no history of import errors, so only what a run of the bot meets counts."""
        now, broken = self.world.now, self.world.import_errors
        for name in self.files.keys() - broken.keys():
            self.successes[name].append(now)
        self.files = {
            name: Failure(name, None, now, "syntax", name == CONFIDENTIAL_FILE) for name in broken
        }

    def note_file(self, name):
        self.beginnings[name].append(self.world.now)

    def current(self):
        """Return the failure of everything that is red or stuck now."""
        found = list(self.files.values())
        for instance in self.world.instances:
            if instance.state in RED:
                found.append(self.latest[instance])
            elif instance.state not in FINISHED and self._is_stuck(instance):
                found.append(self.latest[instance] if instance.state else self._note(instance))
        return found

    def behind(self, failure):
        """Return the failures upstream that may have held this one up, mended since or not."""
        instance = failure.instance
        if not instance or (instance.state in ("failed", "running") and not instance.task.target):
            return []
        upstream = self._upstream(instance)
        for each in upstream:  # It grows as it goes.
            upstream += [other for other in self._upstream(each) if other not in upstream]
        found = [self.latest[each] for each in upstream if each in self.latest]
        passed_since = (each for each in upstream if each.state == "success")
        found += [self.last_failed[each] for each in passed_since if each in self.last_failed]
        # What a sensor awaited may never have failed, but have come after the sensor gave up.
        for sensor in (each for each in (instance, *upstream) if each.task.target):
            if not (gave_up := self.gave_up.get(sensor)):
                continue
            passed = (each for each in self._awaited(sensor) if each.state == "success")
            late = [each for each in passed if each.end > gave_up]
            began = self.latest[sensor].began
            found += [
                Failure(each.name, each.task.owner, began, None, _is_confidential(each), None, each)
                for each in late
                if each not in self.latest
            ]
        return found

    def _upstream(self, instance):
        world, target = self.world, instance.task.target
        awaited = self._awaited(instance) if target else []
        if target and not world.awaited(instance):
            awaited = [*awaited, *self._in_every_run_slot(world.dags[target[0]])]
        if instance.run.state == "queued":
            awaited = [*awaited, *self._in_every_run_slot(instance.run.dag)]
        return [*world.parents(instance), *awaited]

    def _awaited(self, sensor):
        """A sensor with no log may be "unconfirmed" under the next run, if its own is missing."""
        world, (dag_id, task_id) = self.world, sensor.task.target
        if (awaited := world.awaited(sensor)) or sensor.logs.get(sensor.try_number):
            return awaited
        run = world.runs.get((dag_id, world.awaited_date(sensor) + DAY))
        return run.by_task[task_id] if run else []

    def _in_every_run_slot(self, dag):
        """Return the unfinished instances that keep the DAG's next run from starting."""
        runs = [
            run for run in self.world.runs.values() if run.dag is dag and run.state == "running"
        ]
        instances = (each for run in runs for each in run.instances if each.state not in FINISHED)
        return list(instances) if len(runs) >= dag.max_active_runs else []

    def _is_stuck(self, instance):
        if instance.state:
            is_long = self.world.now - self.latest[instance].began > STUCK_AFTER
            return is_long and not (instance.task.target and self._waits_as_usual(instance))
        # One that waits for its parents is stuck only if they are, and they are checked.
        parents = self.world.parents(instance)
        since = max(each.updated or each.run.queued for each in [instance, *parents])
        return all(p.state in FINISHED for p in parents) and self.world.now - since > STUCK_AFTER

    def _waits_as_usual(self, sensor):
        """Its usual wait is the second longest of its recent successes, plus a tenth."""
        now = self.world.now
        passed = [each for each in self.world.find(sensor.name) if each.state == "success"]
        recent = [each for each in passed if now - each.end <= 10 * DAY] or passed
        waits = sorted(each.end - each.run.start for each in recent if each.run.start)
        return bool(waits) and now - sensor.run.start <= waits[-2:][0] * 1.1

    def _note(self, instance):
        log = (
            instance.logs.get(instance.try_number)
            if instance.state in ("failed", "up_for_reschedule")
            else None
        )
        began = log[0][0] if log else self.world.clock
        cause = self.fleet.causes.get(instance.name) if instance.state == "failed" else None
        if instance.task.target and instance.state == "failed":
            cause = "timed out" if "timed out" in str(log[-1][1]) else "its target failed"
        self.beginnings[instance.name].append(began)
        failure = self.latest[instance] = Failure(
            name=instance.name,
            owner=instance.task.owner,
            began=began,
            cause=None if cause == KILLED_POD else cause,
            is_confidential=_is_confidential(instance),
            cleared=began if instance.try_number > 1 else None,  # No task has retries.
            instance=instance,
        )
        return failure


def _is_confidential(instance):
    return instance.run.dag.dag_id in CONFIDENTIAL_DAGS or awaits_a_secret(instance.task)
