"""The questions that can be asked of Airflow, each with the request that answers it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

from triage.airflow.client import Airflow
from triage.airflow.facts import (
    ACTIVE_STATES,
    OPEN_RUN_STATES,
    RED_STATES,
    Component,
    Dag,
    DagDetails,
    DagRun,
    ImportFailure,
    Pool,
    RunKey,
    Task,
    TaskInstance,
    TaskInstanceKey,
    TaskKey,
)
from triage.errors import ServerError
from triage.grouping import grouped
from triage.logs import diagnose_log
from triage.model import Cause
from triage.settings import Pattern
from triage.snapshot.snapshot import GONE, Question

A = TypeVar("A")
T = TypeVar("T")
Fact = TypeVar("Fact", TaskInstance, DagRun)
Instances = tuple[TaskInstance, ...]
Runs = tuple[DagRun, ...]

# Spans of time further apart than this are asked for separately, not with all that lies between.
_NEAR = timedelta(days=7)


@dataclass(frozen=True)
class AboutDag(Question[A]):
    dag_id: str

    @property
    def about(self) -> TaskKey:
        return TaskKey(self.dag_id)


@dataclass(frozen=True)
class AboutRun(Question[A]):
    run: RunKey

    @property
    def about(self) -> TaskKey:
        return TaskKey(self.run.dag_id)


@dataclass(frozen=True)
class AboutInstance(Question[A]):
    key: TaskInstanceKey

    @property
    def about(self) -> TaskKey:
        return self.key.task


@dataclass(frozen=True)
class AllDags(Question[Mapping[str, Dag]]):
    def fetch(self, airflow: Airflow) -> Mapping[str, Dag]:
        return {dag.dag_id: dag for dag in airflow.dags()}


@dataclass(frozen=True)
class ImportErrors(Question[Mapping[str, ImportFailure]]):
    def fetch(self, airflow: Airflow) -> Mapping[str, ImportFailure]:
        return {failure.file: failure for failure in airflow.import_errors()}


@dataclass(frozen=True)
class Components(Question[Mapping[str, Component]]):
    def fetch(self, airflow: Airflow) -> Mapping[str, Component]:
        return {component.name: component for component in airflow.components()}


@dataclass(frozen=True)
class Pools(Question[Mapping[str, Pool]]):
    is_optional = True

    def fetch(self, airflow: Airflow) -> Mapping[str, Pool]:
        return {pool.name: pool for pool in airflow.pools()}


@dataclass(frozen=True)
class RedSince(Question[Instances]):
    changed_after: datetime

    def fetch(self, airflow: Airflow) -> Instances:
        return tuple(airflow.red_instances(self.changed_after))


@dataclass(frozen=True)
class RedBetween(Question[Instances]):
    """The failed and upstream_failed instances between two logical dates, ends included."""

    first: datetime
    last: datetime

    @classmethod
    def batches(cls, questions: list[Self]) -> list[list[Self]]:
        return _near_in_time(questions, lambda q: (q.first, q.last))

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> list[Instances]:
        span = batch[0].first, max(q.last for q in batch)
        found = airflow.instances(states=RED_STATES, dates=span, newest_will_do=True)
        return [_between(found, q.first, q.last) for q in batch]


@dataclass(frozen=True)
class SkippedBetween(Question[Instances]):
    """The skipped instances between two logical dates, ends included."""

    first: datetime
    last: datetime
    ended_after: datetime

    def fetch(self, airflow: Airflow) -> Instances:
        span = self.first, self.last
        return tuple(
            airflow.instances(states=["skipped"], dates=span, ended_after=self.ended_after)
        )


@dataclass(frozen=True)
class ActiveInstances(Question[Instances]):
    def fetch(self, airflow: Airflow) -> Instances:
        return tuple(airflow.instances(states=ACTIVE_STATES, newest_will_do=True))


@dataclass(frozen=True)
class OpenRuns(Question[Runs]):
    def fetch(self, airflow: Airflow) -> Runs:
        return tuple(airflow.runs(states=OPEN_RUN_STATES))


@dataclass(frozen=True)
class FailedRuns(Question[Runs]):
    ended_after: datetime

    def fetch(self, airflow: Airflow) -> Runs:
        return tuple(airflow.runs(states=["failed"], ended_after=self.ended_after))


@dataclass(frozen=True)
class TasksOf(AboutDag[Mapping[str, Task] | None]):
    may_not_exist = True

    def fetch(self, airflow: Airflow) -> Mapping[str, Task]:
        return airflow.tasks(self.dag_id)


@dataclass(frozen=True)
class DetailsOf(AboutDag[DagDetails | None]):
    may_not_exist = True

    def fetch(self, airflow: Airflow) -> DagDetails:
        return airflow.details(self.dag_id)


@dataclass(frozen=True)
class HasRun(AboutDag[bool]):
    def fetch(self, airflow: Airflow) -> bool:
        return airflow.has_run(self.dag_id)


@dataclass(frozen=True)
class RunsBetween(AboutDag[Runs]):
    """The DAG's runs between two logical dates, ends included."""

    first: datetime
    last: datetime

    @classmethod
    def batches(cls, questions: list[Self]) -> list[list[Self]]:
        return _near_in_time(questions, lambda q: (q.first, q.last))

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> list[Runs]:
        span = batch[0].first, max(q.last for q in batch)
        runs = airflow.runs(dag_ids={q.dag_id for q in batch}, dates=span)
        by_dag = grouped(runs, lambda run: run.key.dag_id)
        return [_between(by_dag[q.dag_id], q.first, q.last) for q in batch]


@dataclass(frozen=True)
class RunHistory(AboutDag[Runs]):
    ended_after: datetime

    @classmethod
    def batches(cls, questions: list[Self]) -> list[list[Self]]:
        return _near_in_time(questions, lambda q: (q.ended_after, q.ended_after))

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> list[Runs]:
        runs = airflow.runs(dag_ids={q.dag_id for q in batch}, ended_after=batch[0].ended_after)
        by_dag = grouped(runs, lambda run: run.key.dag_id)
        return [_ended(by_dag[q.dag_id], q.ended_after) for q in batch]


@dataclass(frozen=True)
class TaskHistory(AboutDag[Instances]):
    task_id: str
    ended_after: datetime

    @property
    def about(self) -> TaskKey:
        return TaskKey(self.dag_id, self.task_id)

    @classmethod
    def batches(cls, questions: list[Self]) -> list[list[Self]]:
        return _near_in_time(questions, lambda q: (q.ended_after, q.ended_after))

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> list[Instances]:
        found = airflow.instances(
            dag_ids={q.dag_id for q in batch},
            task_ids={q.task_id for q in batch},
            ended_after=batch[0].ended_after,
            newest_will_do=True,
        )
        by_task = grouped(found, lambda ti: ti.key.task)
        return [_ended(by_task[q.about], q.ended_after) for q in batch]


@dataclass(frozen=True)
class RunNamed(AboutRun[DagRun | None]):
    may_not_exist = True

    def fetch(self, airflow: Airflow) -> DagRun:
        return airflow.run(self.run)


@dataclass(frozen=True)
class InstancesOf(AboutRun[Instances]):
    @classmethod
    def batches(cls, questions: list[Self]) -> list[list[Self]]:
        return [sorted(questions, key=lambda q: q.run.run_id)]

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> list[Instances]:
        found = airflow.instances(
            dag_ids={q.run.dag_id for q in batch}, run_ids={q.run.run_id for q in batch}
        )
        by_run = grouped(found, lambda ti: ti.run)
        return [tuple(by_run[q.run]) for q in batch]


@dataclass(frozen=True)
class RedIndexesOf(AboutInstance[Instances]):
    """One task's red instances in one run, which is far less to send than the whole run."""

    @classmethod
    def batches(cls, questions: list[Self]) -> list[list[Self]]:
        return [sorted(questions, key=lambda q: q.key.task)]

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> list[Instances]:
        found = airflow.instances(
            dag_ids={q.key.dag_id for q in batch},
            run_ids={q.key.run_id for q in batch},
            task_ids={q.key.task_id for q in batch},
            states=RED_STATES,
        )
        by_task = grouped(found, lambda ti: ti.key.unmapped)
        return [tuple(by_task[q.key]) for q in batch]


@dataclass(frozen=True)
class CauseOf(AboutInstance[Cause | None]):
    may_not_exist = True
    goes_first = True
    try_number: int
    patterns: tuple[Pattern, ...]

    def fetch(self, airflow: Airflow) -> Cause:
        return airflow.read_log(
            self.key, self.try_number, lambda log: diagnose_log(log, self.patterns)
        )


@dataclass(frozen=True)
class XcomOf(AboutInstance[Any]):
    may_not_exist = True
    name: str

    def fetch(self, airflow: Airflow) -> Any:
        return airflow.xcom(self.key, self.name)


@dataclass(frozen=True)
class XcomKeysOf(AboutInstance[list[str]]):
    is_optional = True

    def fetch(self, airflow: Airflow) -> list[str]:
        return airflow.xcom_keys(self.key)


@dataclass(frozen=True)
class RenderedFieldsOf(AboutInstance[Mapping[str, str]]):
    def fetch(self, airflow: Airflow) -> Mapping[str, str]:
        try:
            return airflow.rendered_fields(self.key)
        except ServerError as error:
            if error.status not in GONE:
                raise
            return {}


def _near_in_time(items: list[T], span: Callable[[T], tuple[datetime, datetime]]) -> list[list[T]]:
    """Put the items in batches, earliest first, with a new batch after each long pause."""
    batches: list[list[T]] = []
    reached = None
    for item in sorted(items, key=span):
        first, last = span(item)
        if reached is None or first > reached + _NEAR:
            batches.append([])
        batches[-1].append(item)
        reached = max(last, reached or last)
    return batches


def _between(facts: Iterable[Fact], first: datetime, last: datetime) -> tuple[Fact, ...]:
    return tuple(fact for fact in facts if first <= fact.logical_date <= last)


def _ended(facts: Iterable[Fact], after: datetime) -> tuple[Fact, ...]:
    return tuple(fact for fact in facts if fact.end_date and fact.end_date >= after)
