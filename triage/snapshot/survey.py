"""Fetches what pure code asks for, in as few requests as it can. It decides nothing."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from triage.airflow.clearing import would_clear
from triage.airflow.client import Airflow
from triage.airflow.facts import ACTIVE_STATES, OPEN_RUN_STATES, RED_STATES
from triage.errors import LimitError, LoginError, ServerError
from triage.grouping import grouped
from triage.logs.pokes import read_wait
from triage.settings import Settings
from triage.snapshot import questions as ask
from triage.snapshot.questions import NotFetchedYet, Question, Snapshot, Unreadable

T = TypeVar("T")
log = logging.getLogger(__name__)

# A batch asks for the cross product of its ids, so a bigger one fetches more that is not wanted.
_BATCH_SIZE = 250
# Spans of time further apart than this are asked for separately, not with all that lies between.
_NEAR = timedelta(days=7)
_MAY_NOT_EXIST = (ask.TasksOf, ask.DetailsOf, ask.RunNamed, ask.WaitOf, ask.CauseOf, ask.XcomOf)


class Survey:
    """One look at Airflow. What it has fetched it keeps, so a fresh look needs a new Survey."""

    def __init__(self, airflow: Airflow, settings: Settings, now: datetime | None = None) -> None:
        self.snapshot = Snapshot(now or datetime.now(UTC), airflow.links)
        self._airflow = airflow
        self._settings = settings

    def settle(self, think: Callable[[Snapshot], T]) -> T:
        """Run `think` again and again, fetching what it lacks, until it lacks nothing."""
        while True:
            try:
                return think(self.snapshot)
            except NotFetchedYet as lacking:
                questions = lacking.questions
            self._fetch(questions)

    def _fetch(self, questions: Iterable[Question[Any]]) -> None:
        batches = list(_batches(questions))
        pool = ThreadPoolExecutor(self._settings.concurrency)
        try:
            for done, answers in enumerate(pool.map(self._answer_or_note, batches), start=1):
                log.debug("Reading Airflow: %d of %d", done, len(batches))
                for question, answer in answers:
                    self.snapshot.learn(question, answer)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _answer_or_note(self, batch: Sequence[Any]) -> list[tuple[Any, Any]]:
        try:
            return list(zip(batch, self._answer(batch), strict=True))
        except LoginError:
            raise
        except (ServerError, LimitError) as error:
            status = getattr(error, "status", None)
            if status == 404 and isinstance(batch[0], _MAY_NOT_EXIST):
                return [(batch[0], None)]
            by_dag = grouped(batch, lambda question: getattr(question, "dag_id", None))
            if status in (403, 404) and len(by_dag) > 1:
                # One forbidden DAG fails a whole batch.
                return [pair for part in by_dag.values() for pair in self._answer_or_note(part)]
            return [(question, Unreadable(str(error))) for question in batch]

    def _answer(self, batch: Sequence[Any]) -> Sequence[Any]:
        airflow = self._airflow
        dag_ids = {getattr(each, "dag_id", "") for each in batch}
        match batch[0]:
            case ask.InstancesOf():
                found = airflow.instances(dag_ids=dag_ids, run_ids={q.run.run_id for q in batch})
                by_run = grouped(found, lambda each: each.run)
                return [tuple(by_run[q.run]) for q in batch]
            case ask.TaskHistory():
                found = airflow.instances(
                    dag_ids=dag_ids,
                    task_ids={q.task_id for q in batch},
                    ended_after=batch[0].ended_after,
                )
                by_task = grouped(found, lambda each: (each.key.dag_id, each.key.task_id))
                return [_ended(by_task[q.dag_id, q.task_id], q.ended_after) for q in batch]
            case ask.RedBetween():
                found = airflow.instances(states=RED_STATES, dates=_span(batch))
                return [_between(found, q) for q in batch]
            case ask.RunsBetween():
                runs = airflow.runs(dag_ids=dag_ids, dates=_span(batch))
                by_dag = grouped(runs, lambda each: each.key.dag_id)
                return [_between(by_dag[q.dag_id], q) for q in batch]
            case ask.RunHistory():
                runs = airflow.runs(dag_ids=dag_ids, ended_after=batch[0].ended_after)
                by_dag = grouped(runs, lambda each: each.key.dag_id)
                return [_ended(by_dag[q.dag_id], q.ended_after) for q in batch]
        return [self._answer_alone(batch[0])]

    def _answer_alone(self, question: Question[Any]) -> Any:
        airflow = self._airflow
        match question:
            case ask.AllDags():
                return {dag.dag_id: dag for dag in airflow.dags()}
            case ask.RedSince(changed_after):
                return tuple(airflow.red_instances(changed_after))
            case ask.SkippedBetween(first, last, ended_after):
                skipped = airflow.instances(
                    states=["skipped"], dates=(first, last), ended_after=ended_after
                )
                return tuple(skipped)
            case ask.WouldClear(run, task_ids, downstream, through_markers):
                return would_clear(
                    airflow, run, task_ids, downstream=downstream, through_markers=through_markers
                )
            case ask.ActiveInstances():
                return tuple(airflow.instances(states=ACTIVE_STATES))
            case ask.OpenRuns():
                return tuple(airflow.runs(states=OPEN_RUN_STATES))
            case ask.FailedRuns(ended_after):
                return tuple(airflow.runs(states=["failed"], ended_after=ended_after))
            case ask.ImportErrors():
                return {broken.file: broken for broken in airflow.import_errors()}
            case ask.Components():
                return {component.name: component for component in airflow.components()}
            case ask.Pools():
                return {pool.name: pool for pool in airflow.pools()}
            case ask.TasksOf(dag_id):
                return airflow.tasks(dag_id)
            case ask.DetailsOf(dag_id):
                return airflow.details(dag_id)
            case ask.RunNamed(run):
                return airflow.run(run)
            case ask.XcomOf(key, name):
                return airflow.xcom(key, name)
            case ask.XcomKeysOf(key):
                return airflow.xcom_keys(key)
            case ask.FieldsOf(key):
                return airflow.rendered_fields(key)
            case ask.HasRun(dag_id):
                return airflow.has_run(dag_id)
            case ask.WaitOf(key, try_number, finished):
                return airflow.read_log(key, try_number, partial(read_wait, finished=finished))
            case ask.CauseOf(key, try_number):
                from triage.logs import diagnose_log  # Not needed before now.

                patterns = self._settings.patterns
                return airflow.read_log(key, try_number, lambda log: diagnose_log(log, patterns))
        raise TypeError(question)


def _batches(questions: Iterable[Any]) -> Iterator[Sequence[Any]]:
    """Questions that one request can answer together. Those about time come earliest first."""
    for kind, alike in grouped(sorted(questions, key=repr), type).items():
        if kind is ask.InstancesOf:
            groups = [sorted(alike, key=lambda question: question.run.run_id)]
        elif kind in (ask.RunsBetween, ask.RedBetween):
            groups = _near_in_time(alike, lambda question: (question.first, question.last))
        elif kind in (ask.TaskHistory, ask.RunHistory):
            groups = _near_in_time(alike, lambda question: (question.ended_after,) * 2)
        else:
            groups = [[question] for question in alike]
        for group in groups:
            yield from (group[at : at + _BATCH_SIZE] for at in range(0, len(group), _BATCH_SIZE))


def _near_in_time(items: list[T], span: Callable[[T], tuple[datetime, ...]]) -> list[list[T]]:
    groups: list[list[T]] = []
    reached = None
    for item in sorted(items, key=span):
        first, last = span(item)
        if reached is None or first > reached + _NEAR:
            groups.append([])
        groups[-1].append(item)
        reached = max(last, reached or last)
    return groups


def _span(batch: Sequence[Any]) -> tuple[datetime, datetime]:
    return batch[0].first, max(question.last for question in batch)


def _between(facts: Iterable[Any], question: Any) -> tuple[Any, ...]:
    return tuple(fact for fact in facts if question.first <= fact.logical_date <= question.last)


def _ended(facts: Iterable[Any], after: datetime) -> tuple[Any, ...]:
    return tuple(fact for fact in facts if fact.end and fact.end >= after)
