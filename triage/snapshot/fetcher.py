"""Fetches what pure code asks for, in as few requests as it can. It decides nothing."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, TypeVar

from triage.airflow.client import Airflow
from triage.errors import LimitError, LoginError, ServerError, TooManyRowsError
from triage.grouping import grouped
from triage.model import Gap
from triage.settings import Settings
from triage.snapshot.snapshot import GONE, NotFetchedYet, Question, Snapshot

T = TypeVar("T")
log = logging.getLogger(__name__)

# A batch asks for the cross product of its ids, so a bigger one fetches more that is not wanted.
_BATCH_SIZE = 250


class Fetcher:
    """One look at Airflow. It keeps what it has fetched, so a fresh look needs a new Fetcher."""

    def __init__(self, airflow: Airflow, settings: Settings, now: datetime | None = None) -> None:
        self.snapshot = Snapshot(now or datetime.now(UTC), airflow.links)
        self._airflow = airflow
        self._concurrency = settings.concurrency

    def evaluate(self, decide: Callable[[Snapshot], T]) -> T:
        """Call `decide` again and again, fetching what it asks for, until it returns."""
        while True:
            try:
                return decide(self.snapshot)
            except NotFetchedYet as error:
                questions = error.questions
            self._fetch_round(questions)
            self.snapshot.flooded = frozenset(self._airflow.flooded)

    def _fetch_round(self, questions: Iterable[Question[Any]]) -> None:
        in_order = sorted(questions, key=lambda question: (not question.goes_first, repr(question)))
        batches = [
            batch[start : start + _BATCH_SIZE]
            for alike in grouped(in_order, type).values()
            for batch in alike[0].batches(alike)
            for start in range(0, len(batch), _BATCH_SIZE)
        ]
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            for done, answers in enumerate(pool.map(self._fetch_batch, batches), start=1):
                log.debug("Reading Airflow: %d of %d", done, len(batches))
                for question, answer in answers:
                    self.snapshot.learn(question, answer)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _fetch_batch(self, batch: Sequence[Question[Any]]) -> list[tuple[Question[Any], Any]]:
        try:
            return list(zip(batch, batch[0].fetch_batch(batch, self._airflow), strict=True))
        except LoginError:
            raise
        except (ServerError, LimitError) as error:
            status = getattr(error, "status", None)
            if status in GONE and batch[0].may_not_exist:
                return [(question, None) for question in batch]
            if isinstance(error, TooManyRowsError) and (half := len(batch) // 2):
                return self._fetch_batch(batch[:half]) + self._fetch_batch(batch[half:])
            by_dag = grouped(batch, lambda question: question.about.dag_id)
            if status in (403, 404) and len(by_dag) > 1:
                # One forbidden DAG fails a whole batch.
                return [pair for part in by_dag.values() for pair in self._fetch_batch(part)]
            return [
                (question, Gap(str(error), *question.about, type(question).__name__))
                for question in batch
            ]
