"""One Airflow deployment as the rules and the open bugs see it: the look-ups that all share."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from triage.airflow.facts import Dag, DagRun, RunKey, Task, TaskInstance, TaskInstanceKey, TaskKey
from triage.grouping import grouped
from triage.model import Message, Policy, RecordedRuns, Subject
from triage.rules import Rules, split_owners
from triage.settings import Settings
from triage.snapshot.questions import (
    ActiveInstances,
    AllDags,
    CauseOf,
    Components,
    DetailsOf,
    ImportErrors,
    InstancesOf,
    OpenRuns,
    RedIndexesOf,
    RedSince,
    RunHistory,
    RunNamed,
    RunsBetween,
    TaskHistory,
    TasksOf,
)
from triage.snapshot.snapshot import Snapshot, Unreadable, for_each

DEFAULT_OWNER = "airflow"
# The longer look is taken only for a task with no success in the shorter.
HISTORY_SPANS = (timedelta(days=10), timedelta(days=100))
# A month and a margin: how far apart two runs may be if one of them waits for the other.
LONGEST_INTERVAL = timedelta(days=35)


def task_subject(instance: TaskInstance) -> Subject:
    return Subject("task", *instance.key.task)


class Deployment:
    """Any look-up may raise NotFetchedYet or Unreadable."""

    def __init__(
        self, snapshot: Snapshot, settings: Settings, recorded_runs: Sequence[RecordedRuns] = ()
    ) -> None:
        self.snapshot = snapshot
        self.settings = settings
        self.ask = snapshot.ask
        self.ask_or = snapshot.ask_or
        self.now = snapshot.now
        self.window_start = self.now - settings.lookback
        self.rules = Rules(settings, self.now.date())
        self.recorded_runs = grouped(recorded_runs, lambda recorded: recorded.subject)
        self._policies: dict[tuple[str, str], Policy] = {}

    @property
    def dags(self) -> Mapping[str, Dag]:
        return self.ask(AllDags())

    def dag(self, dag_id: str) -> Dag:
        """Return the DAG. `explain` asks for each alone, since the list of all is long."""
        if self.snapshot.has_fetched(AllDags()):
            found = self.dags.get(dag_id)
        else:
            details = self.ask(DetailsOf(dag_id))
            found = details.dag if details else self.dags.get(dag_id)
        return found or Dag(dag_id=dag_id, removed=True)

    def dags_in(self, file: str) -> list[Dag]:
        return [dag for dag in self.dags.values() if dag.file == file]

    def task(self, dag_id: str, task_id: str) -> Task | None:
        return (self.ask(TasksOf(dag_id)) or {}).get(task_id)

    def run(self, key: RunKey) -> DagRun | None:
        return self.snapshot.runs.get(key) or self.ask(RunNamed(key))

    @cached_property
    def open_runs(self) -> Mapping[str, list[DagRun]]:
        """The queued and running runs, by DAG."""
        return grouped(self.ask(OpenRuns()), lambda run: run.key.dag_id)

    def runs_since(self, dag_id: str, ended_after: datetime) -> list[DagRun]:
        """Return the DAG's runs that have ended since then, or have not ended."""
        with self.snapshot.along_with([OpenRuns()]):
            ended = self.ask(RunHistory(dag_id, ended_after))
        return [*ended, *self.open_runs.get(dag_id, ())]

    def runs_around(self, dag_id: str, logical_date: datetime) -> list[DagRun]:
        """Return the nearest runs, oldest first. Manual runs count only if there are no others."""
        for span in (timedelta(days=2), LONGEST_INTERVAL):
            runs = self.ask(RunsBetween(dag_id, logical_date - span, logical_date + span))
            if scheduled := [run for run in runs if run.scheduled]:
                break
        return sorted(scheduled or runs, key=lambda run: run.logical_date)

    @cached_property
    def active(self) -> Mapping[str, list[TaskInstance]]:
        """The task instances that have a state and are not finished, by DAG."""
        return grouped(self.ask(ActiveInstances()), lambda ti: ti.key.dag_id)

    @cached_property
    def red(self) -> Mapping[str, list[TaskInstance]]:
        """The task instances that turned red within `lookback`, by DAG."""
        return grouped(self.ask(RedSince(self.window_start)), lambda ti: ti.key.dag_id)

    def in_run(self, run: RunKey, task_ids: Iterable[str] | None = None) -> list[TaskInstance]:
        """Return all of a run's instances, or all those of some tasks."""
        if task_ids is None:
            return list(self.ask(InstancesOf(run)))
        keys = [TaskInstanceKey(*run, task_id) for task_id in task_ids]
        # In an outage they are all in the list of red instances, and the run need not be fetched.
        if not all(key in self.snapshot.instances for key in keys):
            self.ask(InstancesOf(run))
        return [ti for key in keys for ti in self.snapshot.fetched_indexes(key)]

    def red_in_run(self, run: RunKey, task_ids: Iterable[str]) -> list[TaskInstance]:
        """Return the red ones of `in_run`, however old, without fetching the whole run."""
        snapshot = self.snapshot

        def of_task(key: TaskInstanceKey) -> Sequence[TaskInstance]:
            if key in snapshot.instances or snapshot.has_fetched(InstancesOf(run)):
                return snapshot.fetched_indexes(key)
            return self.ask(RedIndexesOf(key))

        found = for_each((TaskInstanceKey(*run, task_id) for task_id in task_ids), of_task)
        return [ti for instances in found for ti in instances if ti.is_red]

    def in_open_runs(self, dag_id: str, task_id: str) -> list[TaskInstance]:
        """Return the task's instances there. One that has not started is in no other list."""
        runs = self.open_runs.get(dag_id, ())
        found = for_each(runs, lambda run: self.in_run(run.key, [task_id]))
        return [ti for instances in found for ti in instances]

    def successes(self, dag_id: str, task_id: str = "") -> Sequence[TaskInstance | DagRun]:
        """Return the recent successes of the task, oldest first, or with no task of whole runs."""
        if task_id:
            return self.task_successes(dag_id, task_id)
        history = self.ask(RunHistory(dag_id, self.now - HISTORY_SPANS[0]))
        return [run for run in history if run.state == "success"]

    def task_successes(self, dag_id: str, task_id: str) -> list[TaskInstance]:
        for span in HISTORY_SPANS:
            history = self.ask(TaskHistory(dag_id, task_id, self.now - span))
            if found := [ti for ti in history if ti.state == "success"]:
                break
        return sorted(found, key=lambda ti: ti.logical_date)

    def later_success(self, task: TaskKey, logical_date: datetime) -> TaskInstance | DagRun | None:
        later = (found for found in self.successes(*task) if found.logical_date > logical_date)
        return next(later, None)

    def cause_question(self, instance: TaskInstance) -> CauseOf | None:
        """Return the question for the cause in its log, if it has had a try that failed."""
        if instance.try_number and instance.state in ("failed", "up_for_retry"):
            return CauseOf(instance.key, instance.try_number, self.settings.patterns)
        return None

    def owner(self, dag_id: str, task_id: str = "") -> str:
        if task_id and (task := self.task(dag_id, task_id)):
            return ", ".join(split_owners(task.owner)) or DEFAULT_OWNER
        dag = self.dag(dag_id)
        return owner_of([dag if dag.owners else self.dags.get(dag_id, dag)])

    def policy(self, dag_id: str, task_id: str = "") -> Policy:
        if (dag_id, task_id) not in self._policies:
            tags, owner = self.dag(dag_id).tags, self.owner(dag_id, task_id)
            self._policies[dag_id, task_id] = self.rules.policy(dag_id, tags, owner, task_id)
        return self._policies[dag_id, task_id]

    def owner_and_policy(self, task: TaskKey) -> tuple[str, Policy]:
        """Return the task's, or its DAG's if the DAG's tasks cannot be read."""
        try:
            return self.owner(*task), self.policy(*task)
        except Unreadable:
            return owner_of([self.dag(task.dag_id)]), self.policy(task.dag_id)

    def rule_that_set(self, effect: str, task: TaskKey) -> Message:
        owner, tags = self.owner_and_policy(task)[0], self.dag(task.dag_id).tags
        return self.rules.describe(effect, task.dag_id, tags, owner, task.task_id)

    def is_overdue(self, since: datetime, dag_id: str, task_id: str = "") -> bool:
        """Say whether a wait since then is past `stuck_after`. A short one needs no request."""
        waited = self.now - since
        if waited <= self.rules.shortest_wait:
            return False
        return waited > self.policy(dag_id, task_id).stuck_after

    def is_recorded(self, subject: Subject, logical_date: datetime) -> bool:
        return any(runs.covers(logical_date) for runs in self.recorded_runs.get(subject, ()))

    def is_confidential(self, dag_id: str) -> bool:
        dag = self.dag(dag_id)
        owners = dag.owners
        if not owners and not dag.removed:
            owners = tuple(task.owner for task in (self.ask(TasksOf(dag_id)) or {}).values())
        return self.rules.policy(dag_id, dag.tags, ", ".join(owners)).confidential

    def stopped(self, component: str) -> tuple[Subject, ...]:
        """Return the component's subject if it has stopped, and otherwise nothing."""
        known = self.ask(Components()).get(component)
        return (Subject("platform", component),) if known and not known.healthy else ()

    def import_error(self, dag: Dag) -> tuple[Subject, ...]:
        """Return the subject of the DAG's file if it fails to import, and otherwise nothing."""
        return (Subject("file", dag.file),) if dag.file in self.ask(ImportErrors()) else ()


def owner_of(dags: Iterable[Dag]) -> str:
    """A DAG's owners are those of all its tasks, so the default name says least."""
    owners = {owner for dag in dags for owner in dag.owners} - {DEFAULT_OWNER}
    return ", ".join(sorted(owners)) or DEFAULT_OWNER
