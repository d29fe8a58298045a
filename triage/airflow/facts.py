"""What Airflow knows, in the same terms for every version."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from triage.model import DagVersion

RED_STATES = ("failed", "upstream_failed")
# A rescheduling sensor passes through the first four at every poke.
ACTIVE_STATES = (
    "up_for_reschedule",
    "scheduled",
    "queued",
    "running",
    "deferred",
    "up_for_retry",
    "restarting",
    "awaiting_input",  # Since Airflow 3.3.
)
# Any state not listed here, a new one included, counts as unfinished.
FINISHED_STATES = (*RED_STATES, "success", "skipped", "removed")
OPEN_RUN_STATES = ("queued", "running")


class RunKey(NamedTuple):
    dag_id: str
    run_id: str


class TaskKey(NamedTuple):
    """A task, or with no task id a whole DAG."""

    dag_id: str
    task_id: str = ""

    def __str__(self) -> str:
        return f"{self.dag_id}.{self.task_id}" if self.task_id else self.dag_id


class LoopPass(NamedTuple):
    """One pass through a loop, which Airflow 3.4 addresses by a region and an index in it."""

    number: int  # From 1.
    loop_id: str
    region_id: str
    region_index: int


class TaskInstanceKey(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    loop_pass: LoopPass | tuple[()] = ()  # Not None, so that keys can be sorted.

    @property
    def run(self) -> RunKey:
        return RunKey(self.dag_id, self.run_id)

    @property
    def task(self) -> TaskKey:
        return TaskKey(self.dag_id, self.task_id)

    @property
    def unmapped(self) -> "TaskInstanceKey":
        """The key that all of the task's map indexes and loop passes in this run share."""
        return TaskInstanceKey(self.dag_id, self.run_id, self.task_id)


@dataclass(frozen=True, kw_only=True, slots=True)
class SensorTarget:
    """What an ExternalTaskSensor awaits: tasks, a task group, or with neither a whole run."""

    dag_id: str
    task_ids: tuple[str, ...] = ()
    group_id: str | None = None
    dates: tuple[datetime, ...] = ()  # Empty where Airflow does not say.

    @property
    def is_whole_run(self) -> bool:
        return not self.task_ids and not self.group_id

    def covers(self, task_id: str) -> bool:
        if self.group_id:
            return task_id.startswith(f"{self.group_id}.")
        return task_id in self.task_ids or not self.task_ids

    def __str__(self) -> str:
        if self.group_id:
            return f"task group {self.dag_id}.{self.group_id}"
        return ", ".join(f"{self.dag_id}.{each}" for each in self.task_ids) or f"DAG {self.dag_id}"


@dataclass(frozen=True, kw_only=True, slots=True)
class TaskInstance:
    """One task in one run. For a rescheduling sensor the times are those of its last poke."""

    key: TaskInstanceKey
    state: str | None
    logical_date: datetime  # The run's logical date, or when it was due if it has none.
    operator: str = ""
    try_number: int = 0
    queued: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    has_host: bool = True  # A worker has taken it up.
    pool: str = "default_pool"
    target: SensorTarget | None = None  # Airflow keeps it only for a sensor's recent runs.
    trigger_dag_id: str | None = None  # The DAG that a TriggerDagRunOperator starts.
    map_label: str | None = None  # What its `map_index_template` gave, redacted.
    version: DagVersion | None = None
    pool_slots: int = 1
    max_tries: int = 0  # It is retried while its try number is at most this.
    awaits_other_airflow: bool = False  # As an MwaaTaskSensor does. It then has no `target`.
    # Raw, so only for comparing. It is kept for work that has ended, while Airflow has it.
    rendered: Mapping[str, object] | None = field(default=None, compare=False, repr=False)

    @property
    def run(self) -> RunKey:
        return self.key.run

    @property
    def is_red(self) -> bool:
        return self.state in RED_STATES

    @property
    def is_unfinished(self) -> bool:
        return self.state not in FINISHED_STATES

    @property
    def is_marker(self) -> bool:
        return self.operator.endswith("ExternalTaskMarker")

    @property
    def is_external_sensor(self) -> bool:
        by_name = "ExternalTask" in self.operator and "Sensor" in self.operator
        return not self.is_marker and (by_name or self.target is not None)

    @property
    def is_sensor(self) -> bool:
        by_behaviour = self.state == "up_for_reschedule" or self.is_external_sensor
        return by_behaviour or "Sensor" in self.operator

    @property
    def ran_before(self) -> bool:
        """Whether it had a try before its present state."""
        return self.try_number > (0 if self.state is None else 1)

    @property
    def changed(self) -> datetime:
        """The latest time that Airflow gives for it."""
        return max(
            filter(None, (self.queued, self.start_date, self.end_date)), default=self.logical_date
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class DagRun:
    key: RunKey
    state: str
    logical_date: datetime  # As for TaskInstance.
    due: datetime  # The earliest that it could have started.
    start_date: datetime | None = None
    end_date: datetime | None = None
    scheduled: bool = True
    run_type: str = "scheduled"  # Airflow 2's `dataset_triggered` is `asset_triggered` here.
    triggered_by: str | None = None  # Airflow 3 only: ui, cli, rest_api, operator, timetable...
    triggering_user: str | None = None  # Since Airflow 3.1.
    note: str = ""  # Redacted.
    version: DagVersion | None = None  # The newest that any of its tasks has.
    # The commit that it runs. A version's own commit moves on while its DAG stays the same.
    commit: str | None = None

    @property
    def began(self) -> datetime:
        return self.start_date or self.due


@dataclass(frozen=True, kw_only=True, slots=True)
class Dag:
    dag_id: str
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    file: str = ""
    paused: bool = False
    removed: bool = False  # Its file is gone, no longer defines it, or fails to import.
    schedule: str | None = None
    next_date: datetime | None = None  # The logical date of the next scheduled run.
    next_due: datetime | None = None
    max_active_runs: int = 16
    max_active_tasks: int = 16
    last_parsed: datetime | None = None
    is_subdag: bool = False  # Airflow 2's list of DAGs leaves these out, but `details` has them.
    root_dag_id: str | None = None
    asset_scheduled: bool = False


@dataclass(frozen=True, slots=True)
class AssetRef:
    """An asset, or an alias, in a DAG's schedule. What Airflow does not give is empty."""

    uri: str = ""  # Raw: it may hold a password.
    name: str = ""
    is_alias: bool = False


@dataclass(frozen=True, slots=True)
class AssetCondition:
    needs: Literal["all", "any"]
    parts: tuple["AssetCondition | AssetRef", ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class DagDetails:
    dag: Dag  # Airflow 2 gives no owners here.
    doc: str = ""  # Redacted.
    run_timeout: timedelta | None = None
    catchup: bool = False
    end_date: datetime | None = None
    timezone: str = "UTC"  # Airflow 2 gives the server's, not the DAG's.
    start_date: datetime | None = None
    max_active_tasks: int = 16
    emails: tuple[str, ...] = ()  # From `default_args`, which only Airflow 3 gives.
    owner_links: tuple[tuple[str, str], ...] = ()  # Each owner with its link, on Airflow 3.
    latest_version: DagVersion | None = None
    rerun_with_latest_version: bool | None = None  # None unless the DAG sets it.
    asset_condition: AssetCondition | AssetRef | None = None  # Since Airflow 2.9.


@dataclass(frozen=True, kw_only=True, slots=True)
class Task:
    task_id: str
    owner: str = "airflow"
    operator: str = ""
    upstream: tuple[str, ...] = ()
    downstream: tuple[str, ...] = ()
    trigger_rule: str = "all_success"
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    retries: int = 0
    retry_delay: timedelta | None = None
    pool: str = "default_pool"
    pool_slots: int = 1
    queue: str = "default"
    start_date: datetime | None = None
    end_date: datetime | None = None
    doc: str = ""  # Its `doc_md`, redacted.
    template_fields: tuple[str, ...] = ()
    is_mapped: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class SensorWait:
    """What a sensor's log says of its wait."""

    began: datetime | None = None  # None when the log is missing.
    target: SensorTarget | None = None
    saw_failure: bool = False  # It stopped because its target was in one of its failed_states.


@dataclass(frozen=True, kw_only=True, slots=True)
class ImportFailure:
    """A DAG file that fails to import."""

    file: str
    trace: str  # Raw: only its redacted Cause may be shown.
    seen: datetime


@dataclass(frozen=True, kw_only=True, slots=True)
class Component:
    """The scheduler, the triggerer or the DAG processor."""

    name: str
    healthy: bool
    optional: bool = False  # Airflow can run without it.
    heartbeat: datetime | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Pool:
    name: str
    slots: int
    open_slots: int
    include_deferred: bool = False  # Deferred tasks keep their slots.
