"""A snapshot together with the rules and the open bugs: the look-ups that all decisions share."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeVar

from triage.airflow.facts import Dag, DagRun, RunKey, Task, TaskInstance
from triage.grouping import grouped
from triage.model import Policy, RecordedRuns, Subject
from triage.rules import Rules, split_owners
from triage.settings import Settings
from triage.snapshot.questions import (
    ActiveInstances,
    AllDags,
    Components,
    DetailsOf,
    ImportErrors,
    InstancesOf,
    OpenRuns,
    Question,
    RunNamed,
    Snapshot,
    TaskHistory,
    TasksOf,
    Unreadable,
)

A = TypeVar("A")

DEFAULT_OWNER = "airflow"
# The longer look is taken only for a task with no success in the shorter.
HISTORY_SPANS = (timedelta(days=10), timedelta(days=100))


def task_subject(instance: TaskInstance) -> Subject:
    return Subject("task", instance.key.dag_id, instance.key.task_id)


class Deployment:
    """Any look-up may raise NotFetchedYet or Unreadable."""

    def __init__(
        self, snapshot: Snapshot, settings: Settings, recorded_runs: Sequence[RecordedRuns] = ()
    ) -> None:
        self.snapshot = snapshot
        self.settings = settings
        self.ask = snapshot.ask
        self.now = snapshot.now
        self.window_start = self.now - settings.lookback
        self.rules = Rules(settings, self.now.date())
        self.recorded_runs = grouped(recorded_runs, lambda watch: watch.subject)
        self.gaps: dict[str, None] = {}
        self._policies: dict[tuple[str, str], Policy] = {}

    def ask_or(self, question: Question[A], default: A) -> A:
        """For what a finding can do without. Its absence still makes the view partial."""
        try:
            return self.ask(question)
        except Unreadable as error:
            self.gaps[str(error)] = None
            return default

    @property
    def dags(self) -> Mapping[str, Dag]:
        return self.ask(AllDags())

    def dag(self, dag_id: str) -> Dag:
        """From the list of all DAGs if that is in hand, as it is for all but one task's trail."""
        if self.snapshot.knows(AllDags()):
            found = self.dags.get(dag_id)
        else:
            details = self.ask(DetailsOf(dag_id))
            found = details.dag if details else self.dags.get(dag_id)
        return found or Dag(dag_id=dag_id, removed=True)

    def task(self, dag_id: str, task_id: str) -> Task | None:
        return (self.ask(TasksOf(dag_id)) or {}).get(task_id)

    def run(self, key: RunKey) -> DagRun | None:
        return self.snapshot.runs.get(key) or self.ask(RunNamed(key))

    @cached_property
    def open_runs(self) -> Mapping[str, list[DagRun]]:
        return grouped(self.ask(OpenRuns()), lambda run: run.key.dag_id)

    @cached_property
    def active(self) -> Mapping[str, list[TaskInstance]]:
        return grouped(self.ask(ActiveInstances()), lambda instance: instance.key.dag_id)

    def in_run(self, run: RunKey, task_ids: Iterable[str] | None = None) -> list[TaskInstance]:
        """All of a run's instances, or all those of some tasks."""
        self.ask(InstancesOf(run))
        return self.snapshot.seen_in_run(run, task_ids)

    def parents(self, instance: TaskInstance) -> list[TaskInstance]:
        task = self.task(instance.key.dag_id, instance.key.task_id)
        return self.in_run(instance.run, task.upstream if task else ())

    def successes(self, dag_id: str, task_id: str) -> list[TaskInstance]:
        """The task's recent successes, oldest run first."""
        for span in HISTORY_SPANS:
            history = self.ask(TaskHistory(dag_id, task_id, self.now - span))
            if found := [each for each in history if each.state == "success"]:
                break
        return sorted(found, key=lambda each: each.logical_date)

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

    def is_long_ago(self, moment: datetime, dag_id: str, task_id: str = "") -> bool:
        """Whether a wait since then is past `stuck_after`. A short one needs no request."""
        waited = self.now - moment
        if waited <= self.rules.shortest_wait:
            return False
        return waited > self.policy(dag_id, task_id).stuck_after

    def is_watched(self, subject: Subject, date: datetime) -> bool:
        return any(watch.covers(date) for watch in self.recorded_runs.get(subject, ()))

    def is_confidential(self, dag_id: str) -> bool:
        dag = self.dag(dag_id)
        owners = dag.owners
        if not owners and not dag.removed:
            owners = tuple(task.owner for task in (self.ask(TasksOf(dag_id)) or {}).values())
        return self.rules.policy(dag_id, dag.tags, ", ".join(owners)).confidential

    def stopped(self, component: str) -> tuple[Subject, ...]:
        """The component's subject if it has stopped, ready to use as links; otherwise nothing."""
        known = self.ask(Components()).get(component)
        return (Subject("platform", component),) if known and not known.healthy else ()

    def broken_file(self, dag: Dag) -> tuple[Subject, ...]:
        """The subject of the DAG's file if it fails to import; otherwise nothing."""
        return (Subject("file", dag.file),) if dag.file in self.ask(ImportErrors()) else ()

    def dags_in(self, file: str) -> list[Dag]:
        return [dag for dag in self.dags.values() if dag.file == file]


def owner_of(dags: Iterable[Dag]) -> str:
    """A DAG's owners are those of all its tasks, so the default name says least."""
    owners = {owner for dag in dags for owner in dag.owners} - {DEFAULT_OWNER}
    return ", ".join(sorted(owners)) or DEFAULT_OWNER
