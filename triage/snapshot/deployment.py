"""One Airflow deployment as the rules and the open bugs see it: the look-ups that all share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from triage.airflow.facts import Dag, DagRun, RunKey, Task, TaskInstance, TaskInstanceKey, TaskKey
from triage.grouping import grouped
from triage.model import Message, Policy, RecordedRuns, Subject
from triage.rules import Rules, describe, split_owners
from triage.settings import Settings
from triage.snapshot.once import memory_of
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
        self,
        snapshot: Snapshot,
        settings: Settings,
        recorded_runs: Sequence[RecordedRuns] = (),
        wontfix: frozenset[Subject] = frozenset(),
    ) -> None:
        self.wontfix = wontfix  # People have declined some cause of each of these.
        self.snapshot = snapshot
        self.settings = settings
        self.ask = snapshot.ask
        self.ask_or = snapshot.ask_or
        self.now = snapshot.now
        self.window_start = self.now - settings.lookback
        self.rules = Rules(settings, self.now.date())
        self.recorded_runs = grouped(recorded_runs, lambda recorded: recorded.subject)
        self.memory = memory_of(snapshot, self.window_start, *recorded_runs)
        self._policies: dict[tuple[str, str, str], Policy] = {}
        self._confidential: dict[str, bool] = {}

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
        if found and not found.is_subdag:
            return found
        return self._subdag(dag_id) or found or Dag(dag_id=dag_id, removed=True)

    def _subdag(self, dag_id: str) -> Dag | None:
        """Airflow 2 does not list a SubDAG. Its id is `<dag>.<task>`, and it is as its DAG is."""
        parent_id = dag_id if self.snapshot.links.major == 2 else ""
        while parent_id := parent_id.rpartition(".")[0]:
            parent = self.dags.get(parent_id) or self._subdag(parent_id)
            task = parent and self.tasks(parent_id).get(dag_id.removeprefix(f"{parent_id}."))
            if parent and task and "SubDag" in task.operator:
                details = self.ask_or(DetailsOf(dag_id), None)  # It can be paused by itself.
                return replace(
                    parent,
                    dag_id=dag_id,
                    paused=parent.paused or bool(details and details.dag.paused),
                    owners=tuple(split_owners(task.owner)),
                    next_date=None,
                    next_due=None,
                    is_subdag=True,
                    root_dag_id=parent.root_dag_id or parent_id,
                )
        return None

    def is_listed(self, dag_id: str) -> bool:
        """Say whether Airflow gives its tags and owners. It does for a removed DAG too."""
        return self.dag(dag_id) != Dag(dag_id=dag_id, removed=True)

    def dags_in(self, file: str) -> list[Dag]:
        return self._dags_by_file.get(file, [])

    @cached_property
    def _dags_by_file(self) -> Mapping[str, list[Dag]]:
        return grouped(self.dags.values(), lambda dag: dag.file)

    def task(self, dag_id: str, task_id: str) -> Task | None:
        return (self.ask(TasksOf(dag_id)) or {}).get(task_id)

    def tasks(self, dag_id: str) -> Mapping[str, Task]:
        """Return the DAG's tasks, or none if they cannot be read, for what can do without them."""
        return self.ask_or(TasksOf(dag_id), None) or {}

    def what_is_gone(self, dag_id: str, task_id: str) -> Literal["DAG", "task"] | None:
        """Say which of the two no longer exists. A file that fails to import removes neither."""
        dag = self.dag(dag_id)
        try:
            # Even an unlisted DAG is asked for: one that this account may not read is not gone.
            tasks = None if dag.removed and self.is_listed(dag_id) else self.ask(TasksOf(dag_id))
            if (tasks and task_id in tasks) or self.import_error(dag):
                return None
        except Unreadable:
            return None
        return "DAG" if tasks is None else "task"

    def run(self, key: RunKey) -> DagRun | None:
        return self.snapshot.runs.get(key) or self.ask(RunNamed(key))

    def one_of_many_runs(self, key: RunKey) -> DagRun | None:
        """Do as `run` does, but with one request for all the DAG's recent runs."""
        if key not in self.snapshot.runs:
            self.snapshot.prefetch([RunHistory(key.dag_id, self.now - HISTORY_SPANS[0])])
        return self.run(key)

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
        found = (ti for ti in self.task_history(dag_id, task_id) if ti.state == "success")
        return sorted(found, key=lambda ti: ti.logical_date)

    def task_history(self, dag_id: str, task_id: str) -> Sequence[TaskInstance]:
        """Return the task's instances that ended lately, or else as far back as a success."""
        for span in HISTORY_SPANS:
            history = self.ask(TaskHistory(dag_id, task_id, self.now - span))
            if any(ti.state == "success" for ti in history):
                break
        return history

    def later_success(self, task: TaskKey, logical_date: datetime) -> TaskInstance | DagRun | None:
        later = (found for found in self.successes(*task) if found.logical_date > logical_date)
        return next(later, None)

    def cause_question(self, instance: TaskInstance) -> CauseOf | None:
        """Return the question for the cause in its log, if it has had a try that failed."""
        if instance.try_number and instance.state in ("failed", "up_for_retry"):
            return CauseOf(instance.key, instance.try_number, self.settings.patterns)
        return None

    def owner(self, dag_id: str, task_id: str = "") -> str:
        """Return the task's, or its DAG's if the task is gone or cannot be read."""
        if task_id and (task := self.tasks(dag_id).get(task_id)):
            owner = ", ".join(split_owners(task.owner)) or DEFAULT_OWNER
            if owner != DEFAULT_OWNER or not self.dag(dag_id).is_subdag:
                return owner
        dag = self.dag(dag_id)
        return owner_of([dag if dag.owners else self.dags.get(dag_id, dag)])

    def policy(self, dag_id: str, task_id: str = "", run_type: str = "") -> Policy:
        key = dag_id, task_id, run_type
        if key not in self._policies:
            self._policies[key] = self.rules.policy(*self._what_rules_match(*key))
        return self._policies[key]

    def owner_and_policy(self, task: TaskKey) -> tuple[str, Policy]:
        return self.owner(*task), self.policy(*task)

    def rule_that_set(self, effect: str, task: TaskKey, run_type: str = "") -> Message:
        rules = self.rules.matching(*self._what_rules_match(*task, run_type))
        return describe([rule for rule in rules if getattr(rule, effect) is not None][-1])

    def _what_rules_match(
        self, dag_id: str, task_id: str, run_type: str
    ) -> tuple[str, Sequence[str], str, str, str, str, str | None]:
        dag, task = self.dag(dag_id), self.tasks(dag_id).get(task_id) if task_id else None
        owner, operator = self.owner(dag_id, task_id), task.operator if task else ""
        return dag_id, dag.tags, owner, task_id, operator, run_type, dag.root_dag_id

    def is_overdue(self, since: datetime, dag_id: str, task_id: str = "") -> bool:
        """Say whether a wait since then is past `stuck_after`. A short one needs no request."""
        waited = self.now - since
        if waited <= self.rules.shortest_wait:
            return False
        return waited > self.policy(dag_id, task_id).stuck_after

    def is_recorded(self, subject: Subject, logical_date: datetime) -> bool:
        return any(runs.covers(logical_date) for runs in self.recorded_runs.get(subject, ()))

    def is_confidential(self, dag_id: str) -> bool:
        """A DAG that this account cannot see is judged by its name."""
        if dag_id not in self._confidential:
            dag = self.dag(dag_id)
            owners = dag.owners
            if not owners and not dag.removed:
                owners = tuple(task.owner for task in self.tasks(dag_id).values())
            policy = self.rules.policy(
                dag_id, dag.tags, ",".join(owners), parent_id=dag.root_dag_id
            )
            self._confidential[dag_id] = policy.confidential
        return self._confidential[dag_id]

    @cached_property
    def has_confidential_dags(self) -> bool:
        return any(map(self.is_confidential, self.dags))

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
