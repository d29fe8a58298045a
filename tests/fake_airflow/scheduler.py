"""The scheduler and the workers of a world. A task takes no time, unless it is left running."""

from collections import Counter, defaultdict

from tests.fake_airflow.dags import FINISHED, RED
from tests.fake_airflow.logs import SensorError, poke_line

RUNS_WITH_RENDERED_FIELDS = 30
_HOLDS_A_SLOT = ("queued", "running")


class Scheduler:
    def __init__(self, world):
        self.world = world
        self._taken = Counter()  # Slots, by pool.
        self._rendered_runs = defaultdict(set)  # By `dag.task`.

    def work(self):
        """Loop until nothing more can move."""
        world = self.world
        moved = "scheduler" not in world.stopped
        while moved:
            moved = self._start_runs()
            runs = [run for run in world.runs.values() if run.state == "running"]
            self._taken = slots_taken(each for run in runs for each in run.instances)
            for run in runs:
                if not run.dag.paused:
                    for instance in run.instances:
                        moved |= self._advance(instance)
                    moved |= self._finish(run)
            for extension in world.extensions:
                moved |= bool(extension.step())

    def set_state(self, instance, state, error=None):
        """Put an instance in a state as a worker would, with the error at the end of its log."""
        before, now = instance.state, self.world.tick()
        held = (state in _HOLDS_A_SLOT) - (before in _HOLDS_A_SLOT)
        self._taken[instance.pool] += held * instance.task.pool_slots
        instance.state = state
        if state not in ("scheduled", "queued"):
            instance.end = None if state in ("running", "deferred") else now
        instance.was_reset |= state == "up_for_retry"
        if error:
            raised = error if isinstance(error, Exception) else Exception(error)
            instance.logs.setdefault(instance.try_number, []).append((now, raised))
        if state != before:
            instance.updated = now
            self._announce(instance)

    def _announce(self, subject):
        for extension in self.world.extensions:
            extension.state_changed(subject)

    def _may_start(self, subject):
        return all(extension.may_start(subject) for extension in self.world.extensions)

    def _start_runs(self):
        running, moved = self.world.count_runs("running"), False
        queued = [run for run in self.world.runs.values() if run.state == "queued"]
        for run in sorted(queued, key=lambda run: run.run_after):
            dag = run.dag
            has_room = running[dag.dag_id] < dag.max_active_runs
            if has_room and not dag.paused and self._may_start(run):
                running[dag.dag_id] += 1
                run.state, run.start, moved = "running", self.world.tick(), True
                self._announce(run)
        return moved

    def _finish(self, run):
        if any(each.state not in FINISHED for each in run.instances):
            return False
        inner = {name for task in run.dag.tasks.values() for name in task.after}
        leaves = [each for each in run.instances if each.task.task_id not in inner]
        run.state = "failed" if any(each.state in RED for each in leaves) else "success"
        run.end = self.world.tick()
        self._announce(run)
        return True

    def _advance(self, instance):
        task, before = instance.task, (instance.state, instance.try_number)
        if instance.state in FINISHED:
            return False
        if task.target and instance.state == waiting_state(task):
            self._poke(instance)
        elif instance.state == "scheduled" and instance.waits_for_slot:
            self._queue(instance)
        elif instance.state is None or self._retry_is_due(instance):
            verdict = self._trigger_rule(instance)
            if verdict == "run":
                if self._may_start(instance):
                    self._schedule(instance)
            elif verdict:
                stale_end = instance.end  # Airflow 2 keeps the times from before a clear.
                instance.start = instance.start or self.world.tick()
                self.set_state(instance, verdict)
                instance.end = stale_end or instance.end
        return (instance.state, instance.try_number) != before

    def _retry_is_due(self, instance):
        return (
            instance.state == "up_for_retry"
            and instance.try_number <= instance.max_tries
            and self.world.clock >= instance.end + instance.task.retry_delay
        )

    def _trigger_rule(self, instance):
        """Return `run`, the state that its trigger rule gives it, or None to wait."""
        states = {each.state for each in self.world.parents(instance)}
        rule, done, red = instance.task.rule, states <= FINISHED, bool(states & RED)
        if rule in ("all_success", "none_failed") and red:
            return "upstream_failed"
        if rule == "all_success" and "skipped" in states:
            return "skipped"
        if rule == "one_success" and states and "success" not in states:
            return None if not done else "upstream_failed" if red else "skipped"
        if rule == "one_failed" and states and not red:
            return "skipped" if done else None
        if rule not in ("one_success", "one_failed") and not done:
            return None
        earlier = instance.task.depends_on_past and instance.run.previous
        past = earlier.by_task.get(instance.task.task_id, []) if earlier else []
        return "run" if {each.state for each in past} <= {"success", "skipped"} else None

    def _outcome(self, instance):
        state, error, index = self.world.outcomes.get(instance.name, ("success", None, None))
        return (state if index in (None, instance.map_index) else "success"), error

    def _schedule(self, instance):
        instance.try_number += 1
        instance.version = instance.run.dag.version
        if instance.task.operator == "ExternalTaskMarker":  # No worker runs an empty operator.
            instance.start = self.world.tick()
            self.set_state(instance, "success")
            return
        instance.scheduled = self.world.tick()
        self.set_state(instance, "scheduled")
        instance.waits_for_slot = self._outcome(instance)[0] != "scheduled"
        if instance.waits_for_slot:
            self._queue(instance)

    def _queue(self, instance):
        free = self.world.pools.get(instance.pool, 0) - self._taken[instance.pool]
        if free >= instance.task.pool_slots:
            instance.waits_for_slot, instance.queued = False, self.world.tick()
            self.set_state(instance, "queued")
            if self._outcome(instance)[0] != "queued":
                self._execute(instance)

    def _execute(self, instance):
        instance.start, instance.was_reset = self.world.tick(), False
        instance.logs[instance.try_number] = [(instance.start, "Starting attempt")]
        instance.xcoms.clear()
        self._render(instance)
        self.set_state(instance, "running")
        state, error = self._outcome(instance)
        if instance.task.target:
            self._poke(instance, first=True)
        elif state == "failed":
            self._fail(instance, error)
        else:
            self.set_state(instance, state, error if state == "up_for_retry" else None)

    def _render(self, instance):
        instance.rendered = True
        instance.templated = {
            name: value(instance) if callable(value) else value
            for name, value in instance.task.templated.items()
        }
        runs = self._rendered_runs[instance.name]
        runs.add(instance.run)
        if len(runs) > RUNS_WITH_RENDERED_FIELDS:
            oldest = min(runs, key=lambda run: run.run_after)
            runs.remove(oldest)
            for expired in oldest.by_task[instance.task.task_id]:
                expired.rendered = False

    def _fail(self, instance, error):
        may_retry = instance.try_number <= instance.max_tries
        self.set_state(instance, "up_for_retry" if may_retry else "failed", error)

    def _poke(self, sensor, *, first=False):
        world, task = self.world, sensor.task
        if task.deferred and not first and "triggerer" in world.stopped:
            return
        date = world.awaited_date(sensor)
        run = world.runs.get((task.target[0], date))
        awaited = world.awaited(sensor) if task.target[1] else [run] if run else []
        states = {each.state for each in awaited}
        if first and not task.deferred:
            sensor.logs[sensor.try_number].append((world.clock, poke_line(task, date)))
        if waiting_state(task) == "up_for_reschedule":
            sensor.start = sensor.queued = sensor.scheduled = world.tick()  # Of the latest poke.
        failed = task.fails_fast and states & {*RED, "skipped"}
        timed_out = task.timeout and world.clock - self._first_poke(sensor) > task.timeout
        if states == {"success"} or failed:
            sensor.xcoms["external_run_ids"] = [run.run_id]
        if states == {"success"}:
            self.set_state(sensor, "success")
        elif (failed or timed_out) and task.soft_fail:
            self.set_state(sensor, "skipped")
        elif failed:
            self._fail(sensor, SensorError.target_failed(task))
        elif timed_out:  # A time-out is never retried.
            self.set_state(sensor, "failed", SensorError.timed_out(task))
        else:
            self.set_state(sensor, waiting_state(task))

    def _first_poke(self, sensor):
        log = sensor.logs.get(sensor.try_number)
        return log[0][0] if log else sensor.start


def waiting_state(sensor):
    if sensor.deferred:
        return "deferred"
    return "running" if sensor.mode == "poke" else "up_for_reschedule"


def slots_taken(instances, states=_HOLDS_A_SLOT):
    taken = Counter()
    for instance in instances:
        if instance.state in states:
            taken[instance.pool] += instance.task.pool_slots
    return taken
