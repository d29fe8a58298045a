"""DAGs, tasks, runs and task instances. `extra` on each adds to its row, or replaces fields."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

RED = {"failed", "upstream_failed"}
FINISHED = RED | {"success", "skipped", "removed"}
DAY = timedelta(days=1)
SECOND = timedelta(seconds=1)


@dataclass
class Task:
    task_id: str
    owner: str
    after: list
    operator: str = "PythonOperator"
    rule: str = "all_success"
    mapped: int = 0
    map_names: tuple = ()  # What `map_index_template` gives for each index.
    depends_on_past: bool = False
    pool: str = "default_pool"
    pool_slots: int = 1
    retries: int = 0
    retry_delay: timedelta = timedelta(minutes=5)
    start_date: datetime | None = None  # None: the DAG's. Earlier runs leave the task out.
    doc: str | None = None
    # Its templated arguments, over its operator's usual ones. A function gets the instance.
    templated: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)
    # For sensors and markers: (DAG, task), where "" is the whole DAG and "name." a task group.
    target: tuple | None = None
    delta: timedelta | None = None  # None: whatever reaches the same day's run.
    fails_fast: bool = True  # It has failed_states. Otherwise it waits until `timeout`.
    deferred: bool = False  # On a real Airflow 2.10, such a sensor never fails fast.
    mode: str = "reschedule"  # With "poke" it keeps running, and so holds its pool slots.
    soft_fail: bool = False
    timeout: timedelta | None = None


@dataclass(frozen=True)
class DagVersion:
    number: int = 1
    bundle_version: str | None = None  # The commit, in a git bundle.
    bundle_url: str | None = None


@dataclass
class Dag:
    dag_id: str
    owner: str = "ada@example.com"
    hour: int = 0
    schedule: str | None = "daily"  # At `hour`. Or a cron expression, or None for no schedule.
    timezone: str = "UTC"
    start_date: datetime | None = None
    end_date: datetime | None = None
    tags: list = field(default_factory=list)
    paused: bool = False
    removed: bool = False
    doc: str | None = None
    catchup: bool = False
    max_active_runs: int = 16
    run_timeout: timedelta | None = None
    default_args: dict = field(default_factory=dict)  # Only shown: tasks do not inherit them.
    owner_links: dict = field(default_factory=dict)
    version: DagVersion = field(default_factory=DagVersion)
    next_date: datetime | None = None
    next_due: datetime | None = None
    extra: dict = field(default_factory=dict)
    tasks: dict = field(default_factory=dict)

    def task(self, task_id, after=(), owner=None, **fields):
        self.tasks[task_id] = Task(task_id, owner or self.owner, list(after), **fields)
        return self

    def sensor(self, task_id, awaits, after=(), **fields):
        fields.setdefault("operator", "ExternalTaskSensor")
        fields.setdefault("fails_fast", not fields.get("deferred"))
        return self.task(task_id, after, target=awaits.partition(".")[::2], **fields)

    def marker(self, task_id, points_to, after):
        return self.sensor(task_id, points_to, after, operator="ExternalTaskMarker")

    def deploy(self, **fields):
        """Make a new DAG version, which the tasks that start from now on run."""
        self.version = DagVersion(self.version.number + 1, **fields)

    @property
    def cron(self):
        hour, minute = divmod(round(self.hour * 60), 60)
        return f"{minute} {hour} * * *" if self.schedule == "daily" else self.schedule

    def dates(self, moment, *, reverse=False):
        """Yield the schedule's dates after this moment, or before it."""
        local = moment.astimezone(ZoneInfo(self.timezone))
        return (date.astimezone(UTC) for date in CronSim(self.cron, local, reverse=reverse))

    def dates_on(self, day):
        if self.schedule == "daily" and self.timezone == "UTC":
            return [day + timedelta(hours=self.hour)]
        return list(takewhile(lambda date: date < day + DAY, self.dates(day - SECOND)))

    def date_after(self, date):
        daily = self.schedule == "daily" and self.timezone == "UTC"
        return date + DAY if daily else next(self.dates(date))


@dataclass(eq=False)
class DagRun:
    dag: Dag
    run_id: str
    logical_date: datetime | None
    queued: datetime
    version: DagVersion
    run_after: datetime  # Its logical date, or when a run without one was asked for.
    run_type: str = "scheduled"
    triggered_by: str = "timetable"
    triggering_user_name: str | None = None
    note: str | None = None
    conf: dict = field(default_factory=dict)
    state: str = "queued"
    start: datetime | None = None
    end: datetime | None = None
    previous: "DagRun | None" = field(default=None, repr=False)  # For `depends_on_past`.
    extra: dict = field(default_factory=dict)
    by_task: dict = field(default_factory=dict)

    @property
    def instances(self):
        return [instance for mapped in self.by_task.values() for instance in mapped]


@dataclass(eq=False)
class TaskInstance:
    run: DagRun = field(repr=False)
    task: Task
    map_index: int
    version: DagVersion
    pool: str
    max_tries: int
    state: str | None = None
    try_number: int = 0  # How many tries have been scheduled.
    scheduled: datetime | None = None
    queued: datetime | None = None
    start: datetime | None = None
    end: datetime | None = None
    updated: datetime | None = None
    was_reset: bool = False  # A clear or a retry has come since it last started.
    waits_for_slot: bool = False
    note: str | None = None
    rendered: bool = False  # Airflow drops the rendered fields of older runs.
    templated: dict = field(default_factory=dict)  # The task's, when it last started.
    logs: dict = field(default_factory=dict)  # By try: (time, line or exception) pairs.
    xcoms: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)

    @property
    def name(self):
        return f"{self.run.dag.dag_id}.{self.task.task_id}"
