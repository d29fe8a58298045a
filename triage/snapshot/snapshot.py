"""What has been read from Airflow so far, as answers to questions.

Pure code asks a Snapshot. A question with no answer yet raises NotFetchedYet. The Fetcher then
fetches it, with every other question of that round, and the pure code runs again.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar

from triage.airflow.client import Airflow
from triage.airflow.facts import DagRun, RunKey, TaskInstance, TaskInstanceKey, TaskKey
from triage.airflow.links import Links
from triage.errors import TriageError
from triage.grouping import reachable
from triage.model import Gap

A = TypeVar("A")
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

GONE = (404, 410)  # The statuses of something that is gone for good.


class Question(Generic[A]):
    """Something to ask Airflow, whose answer is an A.

    A subclass is a frozen dataclass. It has `fetch`, or `batches` and `fetch_batch` if one request
    can answer several questions of its kind.
    """

    may_not_exist: ClassVar[bool] = False  # A 404 is then the answer None.
    is_optional: ClassVar[bool] = False  # A small role may not read it, which is then no gap.
    goes_first: ClassVar[bool] = False  # If the deadline cuts its round short, this is not lost.

    @property
    def about(self) -> TaskKey:
        """The DAG and task that a gap here concerns. Both are empty for the whole Airflow."""
        return TaskKey("")

    def fetch(self, airflow: Airflow) -> A:
        raise NotImplementedError

    @classmethod
    def batches(cls, questions: list[Self]) -> Iterable[Sequence[Self]]:
        return ([question] for question in questions)

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> Sequence[A]:
        return [question.fetch(airflow) for question in batch]


class NotFetchedYet(Exception):
    """These questions must be answered first."""

    def __init__(self, questions: Iterable[Question[Any]]) -> None:
        self.questions = set(questions)


class Unreadable(TriageError):
    """Airflow did not answer. The gap is recorded already, so a handler only has to carry on."""


class Snapshot:
    """Only the Fetcher adds to it.

    `instances` and `runs` hold whatever came in any answer. They may save a request, but an answer
    must be the same with or without them, so nothing may list them.
    """

    def __init__(self, now: datetime, links: Links) -> None:
        self.now = now
        self.links = links
        self.gaps: set[Gap] = set()
        # The DAGs with so many instances that lists of them hold only the newest.
        self.flooded: frozenset[str] = frozenset()
        self.instances: dict[TaskInstanceKey, TaskInstance] = {}
        self.runs: dict[RunKey, DagRun] = {}
        self._answers: dict[Question[Any], Any] = {}
        self._by_date: dict[tuple[TaskKey, datetime], TaskInstanceKey] = {}
        self._map_indexes: dict[TaskInstanceKey, dict[TaskInstanceKey, TaskInstance]]
        self._map_indexes = defaultdict(dict)

    def learn(self, question: Question[A], answer: A | Gap) -> None:
        self._answers[question] = answer
        for fact in answer if isinstance(answer, tuple) else (answer,):
            if isinstance(fact, TaskInstance):
                self.instances[fact.key] = fact
                if fact.key.map_index < 0 and not fact.key.loop_pass:
                    self._by_date[fact.key.task, fact.logical_date] = fact.key
                else:
                    self._map_indexes[fact.key.unmapped][fact.key] = fact
            elif isinstance(fact, DagRun):
                self.runs[fact.key] = fact

    def ask(self, question: Question[A]) -> A:
        try:
            answer: A | Gap = self._answers[question]
        except KeyError:
            raise NotFetchedYet([question]) from None
        if isinstance(answer, Gap):
            if question.is_optional:
                raise Unreadable(answer.error)
            self.give_up(answer)
        return answer

    def ask_or(self, question: Question[A], default: T) -> A | T:
        """Ask for something that the caller can do without."""
        try:
            return self.ask(question)
        except Unreadable:
            return default

    def give_up(self, gap: Gap) -> NoReturn:
        """Record that evidence is missing, and stop the work that rests on it."""
        self.gaps.add(gap)
        raise Unreadable(gap.error)

    def has_fetched(self, question: Question[Any]) -> bool:
        return question in self._answers

    def prefetch(self, questions: Iterable[Question[Any]]) -> None:
        """Have these fetched together, ahead of asking them one by one."""
        with self.along_with(questions):
            pass

    @contextmanager
    def along_with(self, questions: Iterable[Question[Any]]) -> Iterator[None]:
        """Have these fetched in the same round as whatever the block asks for."""
        missing = {question for question in questions if question not in self._answers}
        try:
            yield
        except NotFetchedYet as error:
            missing |= error.questions
        if missing:
            raise NotFetchedYet(missing)

    def unmapped_at(self, task: TaskKey, logical_date: datetime) -> TaskInstance | None:
        """Return the task's only instance at that date, if some answer held it."""
        key = self._by_date.get((task, logical_date))
        return self.instances[key] if key else None

    def fetched_indexes(self, key: TaskInstanceKey) -> list[TaskInstance]:
        """Return the task's instances in that run. They are all there once the run is fetched."""
        if mapped := self._map_indexes.get(key):
            return list(mapped.values())
        return [self.instances[key]] if key in self.instances else []


def for_each(items: Iterable[T], work: Callable[[T], A]) -> list[A]:
    """Do as `map` does, but gather the questions of all the items into one round."""
    results: list[A] = []
    missing: set[Question[Any]] = set()
    for item in items:
        try:
            results.append(work(item))
        except NotFetchedYet as error:
            missing |= error.questions
    if missing:
        raise NotFetchedYet(missing)
    return results


def all_of(items: Iterable[T], find: Callable[[T], Iterable[A]]) -> list[A]:
    """Do as `for_each` does, and join the results. An item that is unreadable adds nothing."""

    def find_readable(item: T) -> list[A]:
        try:
            return list(find(item))
        except Unreadable:
            return []

    return [result for results in for_each(items, find_readable) for result in results]


def walk(starts: Iterable[K], following: Callable[[K], Iterable[K]]) -> list[K]:
    """Do as `reachable` does, but go on past each question, so that one round asks them all."""
    missing: set[Question[Any]] = set()

    def follow(item: K) -> Iterable[K]:
        try:
            return following(item)
        except NotFetchedYet as error:
            missing.update(error.questions)
            return ()

    reached = list(reachable(starts, follow))
    if missing:
        raise NotFetchedYet(missing)
    return reached
