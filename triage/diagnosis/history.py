"""What a task's other runs say of its failure: when it began, how often it comes, and its end."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile

from triage.airflow.client import Airflow
from triage.airflow.facts import DagRun, TaskInstance, TaskInstanceKey
from triage.airflow.tries import ended_tries
from triage.diagnosis.changes import changes_between
from triage.grouping import grouped
from triage.model import FailureSeries, Finding
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import AboutInstance, RunHistory
from triage.snapshot.snapshot import Unreadable

Outcome = TaskInstance | DagRun

_RATE_RUNS = 14
_HEALTHY_RUNS = 3  # A task was healthy if its last few runs before the failures all passed.


@dataclass(frozen=True)
class TriesOf(AboutInstance[list[tuple[str, datetime]] | None]):
    may_not_exist = True  # The route is new in Airflow 2.10.
    is_optional = True

    def fetch(self, airflow: Airflow) -> list[tuple[str, datetime]]:
        return ended_tries(airflow, self.key)


def was_cleared(deployment: Deployment, instance: TaskInstance) -> bool:
    """A clear gives an instance its retries anew, on top of the tries that it has had."""
    if instance.try_number < 2 or not instance.max_tries:
        return False
    task = deployment.tasks(instance.key.dag_id).get(instance.key.task_id)
    return task is not None and instance.max_tries > task.retries


def first_failure(deployment: Deployment, key: TaskInstanceKey) -> datetime | None:
    """Return when a cleared instance began to fail. Its own times are those of its last try."""
    tries = deployment.ask_or(TriesOf(key), None) or []
    failures = takewhile(lambda ended: ended[0] != "success", reversed(tries))
    return min((moment for _, moment in failures), default=None)


def with_history(deployment: Deployment, finding: Finding, broken: Sequence[Outcome]) -> Finding:
    """`broken` are the instances or runs that the finding's occurrences stand for."""
    scope, dag_id, task_id = finding.subject
    if scope not in ("task", "runs") or not broken:
        return finding
    try:
        history: Sequence[Outcome] = (
            deployment.task_history(dag_id, task_id)
            if task_id
            else deployment.ask(RunHistory(dag_id, deployment.now - HISTORY_SPANS[0]))
        )
    except Unreadable:
        return finding
    # Other map indexes of a failed run are no success of the task.
    # A run that has passed since, and only left others red, is one.
    red = [] if finding.kind == "needs_clearing" else finding.occurrences
    red_dates = {o.logical_date for o in red if o.state != "success"}
    successes = [o for o in history if o.state == "success" and o.logical_date not in red_dates]
    passed = sorted(_end_dates(successes))
    occurrences = tuple(
        replace(o, previous_success=passed[count - 1]) if (count := bisect(passed, o.at)) else o
        for o in finding.occurrences
    )
    finding = replace(finding, last_success=max(passed, default=None), occurrences=occurrences)
    failed = [outcome for outcome in broken if outcome.state == "failed"]
    if finding.kind not in ("failed", "run_failed") or not failed:
        return finding
    runs = _one_for_each_run([*history, *failed])
    latest = max(outcome.logical_date for outcome in failed)
    before = [run for run in runs if run.logical_date <= latest]
    series = list(takewhile(lambda run: run.state == "failed", reversed(before)))
    earlier = before[: -len(series)]
    passed_at = min(_end_dates(s for s in successes if s.logical_date > latest), default=None)
    # What fails again after a clear is not fixed, although later runs had passed by then.
    if passed_at and any(o.was_cleared and o.at > passed_at for o in finding.occurrences):
        passed_at = None
    recent = runs[-_RATE_RUNS:]
    last_good, first_bad = earlier[-1] if earlier else None, series[-1]
    began = min(_end_dates(series), default=finding.since)
    is_first_run = first_bad.logical_date == finding.occurrences[0].logical_date
    return replace(
        finding,
        passing_again=passed_at is not None,
        failure_rate=(sum(run.state == "failed" for run in recent), len(recent)),
        changed=changes_between(deployment, last_good, first_bad) if last_good else None,
        series=FailureSeries(
            began=min(began, finding.since) if is_first_run else began,
            runs=len(series),
            last_good=last_good.end_date if last_good else None,
            was_healthy=bool(earlier)
            and all(r.state == "success" for r in earlier[-_HEALTHY_RUNS:]),
            passed_again=passed_at,
        ),
    )


def _one_for_each_run(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return the runs that passed or failed, oldest first. One failed map index fails a run."""
    ended = (outcome for outcome in outcomes if outcome.state in ("success", "failed"))
    by_date = grouped(ended, lambda outcome: outcome.logical_date)
    return [
        min(by_date[date], key=lambda o: (o.state != "failed", o.key[:4]))
        for date in sorted(by_date)
    ]


def _end_dates(outcomes: Iterable[Outcome]) -> list[datetime]:
    return [outcome.end_date for outcome in outcomes if outcome.end_date]
