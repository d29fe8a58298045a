"""DAGs, runs and instances, and the scheduler that moves them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

RED = {"failed", "upstream_failed"}
FINISHED = RED | {"success", "skipped", "removed"}
DAY = timedelta(days=1)


@dataclass
class Task:
    task_id: str
    owner: str
    after: list
    operator: str = "PythonOperator"
    rule: str = "all_success"
    mapped: int = 0
    depends_on_past: bool = False
    # For sensors and markers: (DAG, task), where "" is the whole DAG and "name." a task group.
    target: tuple | None = None
    delta: timedelta | None = None  # None: whatever reaches the same day's run.
    fails_fast: bool = True  # It has failed_states. Otherwise it waits for ever.
    deferred: bool = False


@dataclass
class Dag:
    dag_id: str
    owner: str = "ada@example.com"
    hour: int = 0
    tags: list = field(default_factory=list)
    paused: bool = False
    removed: bool = False
    doc: str | None = None
    catchup: bool = False
    max_active_runs: int = 16
    run_timeout: timedelta | None = None
    next_date: datetime | None = None
    next_due: datetime | None = None
    tasks: dict = field(default_factory=dict)

    def task(self, task_id, after=(), owner=None, **fields):
        self.tasks[task_id] = Task(task_id, owner or self.owner, list(after), **fields)
        return self

    def sensor(self, task_id, awaits, after=(), **fields):
        fields.setdefault("operator", "ExternalTaskSensor")
        return self.task(task_id, after, target=awaits.partition(".")[::2], **fields)

    def marker(self, task_id, points_to, after):
        return self.sensor(task_id, points_to, after, operator="ExternalTaskMarker")


@dataclass(eq=False)
class DagRun:
    dag: Dag
    run_id: str
    logical_date: datetime
    start: datetime
    state: str = "running"
    end: datetime | None = None
    by_task: dict = field(default_factory=dict)

    @property
    def instances(self):
        return [each for mapped in self.by_task.values() for each in mapped]


@dataclass(eq=False)
class TaskInstance:
    run: DagRun = field(repr=False)
    task: Task
    map_index: int = -1
    state: str | None = None
    try_number: int = 0
    start: datetime | None = None
    end: datetime | None = None
    updated: datetime | None = None
    pool: str = "default_pool"
    rendered: bool = False  # Airflow drops the rendered fields of older runs.
    logs: dict = field(default_factory=dict)  # By try: (time, line) pairs.
    xcoms: dict = field(default_factory=dict)

    @property
    def name(self):
        return f"{self.run.dag.dag_id}.{self.task.task_id}"


class World:
    def __init__(self):
        self.now = datetime.now(UTC)
        self.clock = self.now - 1000 * DAY
        self.dags = {}
        self.runs = {}  # By (DAG id, logical date).
        self.outcomes = {}  # By `dag.task`: (state, error, map index or None).
        self.import_errors = {}  # By file name.
        self.stopped = set()  # Of scheduler, triggerer and dag_processor.
        self.pools = {"default_pool": 128}

    def dag(self, dag_id, **fields):
        self.dags[dag_id] = dag = Dag(dag_id, **fields)
        return dag

    def breaks(self, name, error="KeyError: 'country'", *, index=None, state="failed"):
        """From now on `dag.task` fails, or is left in another state such as running or skipped."""
        self.outcomes[name] = (state, error, index)

    def mend(self):
        self.outcomes.clear()

    @property
    def instances(self):
        return [each for run in self.runs.values() for each in run.instances]

    def find(self, name):
        """The instances of `dag.task`, or of a whole DAG, oldest first."""
        return [each for each in self.instances if name in (each.name, each.run.dag.dag_id)]

    def play(self, days_ago=1):
        """Start a run of each live DAG that long ago, and let them go as far as they can."""
        self.clock = max(self.clock, self.now - days_ago * DAY)
        day = (self.now - (days_ago + 1) * DAY).replace(hour=0, minute=0, second=0, microsecond=0)
        for dag in self.dags.values():
            if not dag.paused and not dag.removed:
                self.add_run(dag, day + timedelta(hours=dag.hour))
        self._schedule()
        return self

    def add_run(self, dag, date):
        run = self.runs[dag.dag_id, date] = DagRun(
            dag, f"scheduled__{date.isoformat()}", date, self._tick()
        )
        for task in dag.tasks.values():
            indexes = range(task.mapped) if task.mapped else [-1]
            run.by_task[task.task_id] = [TaskInstance(run, task, index) for index in indexes]
        dag.next_date, dag.next_due = date + DAY, self.now + DAY / 2
        return run

    def settle(self):
        """Let the scheduler work in the present."""
        self._catch_up()
        self._schedule()

    def clear(self, instances, *, reset_runs=True):
        self._catch_up()
        for each in instances:
            each.state, each.updated = None, self._tick()  # Its start and end go stale.
            if reset_runs and each.run.state in FINISHED:
                each.run.state, each.run.start, each.run.end = "running", self.clock, None

    def awaited_date(self, instance):
        task = instance.task
        other = self.dags.get(task.target[0], instance.run.dag)
        right = timedelta(hours=instance.run.dag.hour - other.hour)
        return instance.run.logical_date - (right if task.delta is None else task.delta)

    def awaited(self, instance):
        """The instances that a sensor awaits, or that a marker points to."""
        dag_id, name = instance.task.target
        run = self.runs.get((dag_id, self.awaited_date(instance)))
        if run and (not name or name.endswith(".")):
            return [each for each in run.instances if each.task.task_id.startswith(name)]
        return run.by_task.get(name, []) if run else []

    def parents(self, instance):
        return [each for name in instance.task.after for each in instance.run.by_task[name]]

    def _catch_up(self):
        self.clock = max(self.clock, datetime.now(UTC))

    def _tick(self):
        self.clock += timedelta(microseconds=10)
        return self.clock

    def _schedule(self):
        moved = "scheduler" not in self.stopped
        while moved:
            moved = False
            for run in self.runs.values():
                if run.state == "running" and not run.dag.paused:
                    for each in run.instances:
                        moved |= self._advance(each)
                    moved |= self._finish(run)

    def _finish(self, run):
        if any(each.state not in FINISHED for each in run.instances):
            return False
        inner = {name for task in run.dag.tasks.values() for name in task.after}
        leaves = [each for each in run.instances if each.task.task_id not in inner]
        run.state = "failed" if any(each.state in RED for each in leaves) else "success"
        run.end = self._tick()
        return True

    def _advance(self, instance):
        before = instance.state
        if before in ("up_for_reschedule", "deferred") and instance.task.target:
            self._poke(instance)
        elif before is None and (verdict := self._trigger(instance)):
            if verdict == "run":
                self._start(instance)
            else:
                instance.state = verdict
                instance.start = instance.start or self._tick()
                instance.end = instance.end or self.clock
        if instance.state != before:
            instance.updated = self._tick()
        return instance.state != before

    def _trigger(self, instance):
        """`run`, the state that its trigger rule gives it, or None to wait."""
        states = {each.state for each in self.parents(instance)}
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
        earlier = self.runs.get((instance.run.dag.dag_id, instance.run.logical_date - DAY))
        past = (
            earlier.by_task[instance.task.task_id]
            if earlier and instance.task.depends_on_past
            else []
        )
        return "run" if {each.state for each in past} <= {"success", "skipped"} else None

    def _start(self, instance):
        instance.try_number += 1
        instance.start, instance.end = self._tick(), None
        if instance.task.operator == "ExternalTaskMarker":
            return self._end(instance, "success")
        instance.rendered = True
        instance.logs[instance.try_number] = [(self.clock, "Starting attempt")]
        if instance.task.target:
            return self._poke(instance)
        state, error, index = self.outcomes.get(instance.name, ("success", None, None))
        if index not in (None, instance.map_index):
            state = "success"
        return self._end(instance, state, error if state in ("failed", "up_for_retry") else None)

    def _poke(self, sensor):
        task, (dag_id, name) = sensor.task, sensor.task.target
        date = self.awaited_date(sensor)
        states = {each.state for each in self.awaited(sensor)}
        if not name:
            run = self.runs.get((dag_id, date))
            states, what = {run.state} if run else set(), f"DAG '{dag_id}'"
        elif name.endswith("."):
            what = f"task_group '{name[:-1]}' in dag '{dag_id}'"
        else:
            what = f"tasks ['{name}'] in dag {dag_id}"
        if sensor.state is None and not task.deferred:
            sensor.logs[sensor.try_number].append(
                (self.clock, f"Poking for {what} on {date.isoformat()} ... ")
            )
        if not task.deferred:
            sensor.start = self._tick()  # It shows only the latest poke.
        if states == {"success"}:
            self._end(sensor, "success")
        elif task.fails_fast and not task.deferred and states & {*RED, "skipped"}:
            error = (
                f"AirflowException: Some of the external tasks ['{name}'] in DAG {dag_id} failed."
            )
            self._end(sensor, "failed", error)
        else:
            self._end(sensor, "deferred" if task.deferred else "up_for_reschedule")

    def _end(self, instance, state, error=None):
        instance.state = state
        instance.end = None if state in ("running", "deferred") else self._tick()
        if error:
            instance.logs[instance.try_number].append((self.clock, Exception(error)))
