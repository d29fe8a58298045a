"""What has been read from Airflow so far, as answers to questions.

Pure code asks a Snapshot. A question with no answer yet raises NotFetchedYet; the survey then
fetches it, with every other question asked in that round, and the pure code runs again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from triage.airflow.facts import (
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
    Wait,
)
from triage.airflow.links import Links
from triage.errors import TriageError
from triage.model import Cause

A = TypeVar("A")
T = TypeVar("T")
Instances = tuple[TaskInstance, ...]
Runs = tuple[DagRun, ...]


class Question(Generic[A]):
    """Something to ask Airflow, whose answer is an A. None answers "no such thing"."""


@dataclass(frozen=True)
class AllDags(Question[Mapping[str, Dag]]):
    pass


@dataclass(frozen=True)
class RedSince(Question[Instances]):
    changed_after: datetime


@dataclass(frozen=True)
class RedBetween(Question[Instances]):
    first: datetime
    last: datetime


@dataclass(frozen=True)
class SkippedBetween(Question[Instances]):
    """By logical date, ends included."""

    first: datetime
    last: datetime
    ended_after: datetime


@dataclass(frozen=True)
class ActiveInstances(Question[Instances]):
    pass


@dataclass(frozen=True)
class OpenRuns(Question[Runs]):
    pass


@dataclass(frozen=True)
class FailedRuns(Question[Runs]):
    ended_after: datetime


@dataclass(frozen=True)
class ImportErrors(Question[Mapping[str, ImportFailure]]):
    pass


@dataclass(frozen=True)
class Components(Question[Mapping[str, Component]]):
    pass


@dataclass(frozen=True)
class Pools(Question[Mapping[str, Pool]]):
    pass


@dataclass(frozen=True)
class TasksOf(Question[Mapping[str, Task] | None]):
    dag_id: str


@dataclass(frozen=True)
class DetailsOf(Question[DagDetails | None]):
    dag_id: str


@dataclass(frozen=True)
class RunNamed(Question[DagRun | None]):
    run: RunKey


@dataclass(frozen=True)
class RunsBetween(Question[Runs]):
    """By logical date, ends included."""

    dag_id: str
    first: datetime
    last: datetime


@dataclass(frozen=True)
class RunHistory(Question[Runs]):
    dag_id: str
    ended_after: datetime


@dataclass(frozen=True)
class TaskHistory(Question[Instances]):
    dag_id: str
    task_id: str
    ended_after: datetime


@dataclass(frozen=True)
class InstancesOf(Question[Instances]):
    run: RunKey

    @property
    def dag_id(self) -> str:
        return self.run.dag_id


@dataclass(frozen=True)
class WaitOf(Question[Wait | None]):
    key: TaskInstanceKey
    try_number: int
    finished: bool


@dataclass(frozen=True)
class CauseOf(Question[Cause | None]):
    key: TaskInstanceKey
    try_number: int


@dataclass(frozen=True)
class XcomOf(Question[Any]):
    key: TaskInstanceKey
    name: str


@dataclass(frozen=True)
class XcomKeysOf(Question[list[str]]):
    key: TaskInstanceKey


@dataclass(frozen=True)
class FieldsOf(Question[Mapping[str, str]]):
    key: TaskInstanceKey


@dataclass(frozen=True)
class HasRun(Question[bool]):
    dag_id: str


@dataclass(frozen=True)
class WouldClear(Question[frozenset[TaskInstanceKey]]):
    """What Airflow itself would clear with these tasks. The answer has no map indexes."""

    run: RunKey
    task_ids: frozenset[str]
    downstream: bool = False
    through_markers: bool = False


class NotFetchedYet(Exception):
    """These questions must be answered first."""

    def __init__(self, questions: Iterable[Question[Any]]) -> None:
        self.questions = set(questions)


class Unreadable(TriageError):
    """A question was asked, and Airflow did not answer it."""


class Snapshot:
    """Only the survey adds to it. Instances and runs are indexed whichever answer they came in."""

    def __init__(self, now: datetime, links: Links) -> None:
        self.now = now
        self.links = links
        self.instances: dict[TaskInstanceKey, TaskInstance] = {}
        self.runs: dict[RunKey, DagRun] = {}
        self._answers: dict[Question[Any], Any] = {}
        self._by_task: dict[tuple[str, str], dict[TaskInstanceKey, TaskInstance]] = defaultdict(
            dict
        )
        self._by_run: dict[RunKey, dict[str, dict[int, TaskInstance]]] = defaultdict(dict)

    def learn(self, question: Question[A], answer: A | Unreadable) -> None:
        self._answers[question] = answer
        for fact in answer if isinstance(answer, tuple) else (answer,):
            if isinstance(fact, TaskInstance):
                key = fact.key
                self.instances[key] = self._by_task[key.dag_id, key.task_id][key] = fact
                self._by_run[fact.run].setdefault(key.task_id, {})[key.map_index] = fact
            elif isinstance(fact, DagRun):
                self.runs[fact.key] = fact

    def ask(self, question: Question[A]) -> A:
        try:
            answer: A | Unreadable = self._answers[question]
        except KeyError:
            raise NotFetchedYet([question]) from None
        if isinstance(answer, Unreadable):
            raise Unreadable(str(answer))
        return answer

    def knows(self, question: Question[Any]) -> bool:
        return question in self._answers

    @contextmanager
    def along_with(self, questions: Iterable[Question[Any]]) -> Iterator[None]:
        """Have these fetched in the same round as whatever the block lacks."""
        lacking = {each for each in questions if not self.knows(each)}
        try:
            yield
        except NotFetchedYet as error:
            lacking |= error.questions
        if lacking:
            raise NotFetchedYet(lacking)

    def prepare(self, questions: Iterable[Question[Any]]) -> None:
        """Have these fetched together, ahead of asking them one by one."""
        if lacking := [each for each in questions if not self.knows(each)]:
            raise NotFetchedYet(lacking)

    def seen_of_task(self, dag_id: str, task_id: str) -> list[TaskInstance]:
        """The task's instances that happen to be known. Asks nothing."""
        return list(self._by_task.get((dag_id, task_id), {}).values())

    def seen_in_run(self, run: RunKey, task_ids: Iterable[str] | None = None) -> list[TaskInstance]:
        """The run's instances that happen to be known. Asks nothing."""
        tasks = self._by_run.get(run, {})
        chosen = tasks if task_ids is None else task_ids
        return [each for task_id in chosen for each in tasks.get(task_id, {}).values()]


def for_each(items: Iterable[T], work: Callable[[T], A]) -> list[A]:
    """`map`, except that the questions of all the items are gathered into one round."""
    results: list[A] = []
    lacking: set[Question[Any]] = set()
    for item in items:
        try:
            results.append(work(item))
        except NotFetchedYet as error:
            lacking |= error.questions
    if lacking:
        raise NotFetchedYet(lacking)
    return results
