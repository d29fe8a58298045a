"""Chooses the few logs that tell why a task failed, and reads them."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TypeVar

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.grouping import grouped
from triage.model import Cause
from triage.snapshot.deployment import Deployment, task_subject
from triage.snapshot.questions import CauseOf
from triage.snapshot.snapshot import for_each

T = TypeVar("T")

MOST_RUNS = 4
MOST_MAP_INDEXES = 6
MOST_AFTER_WONTFIX = 1_000  # As many as are listed of a DAG that floods the list of red ones.
RECENT = timedelta(days=4)  # The bot may have missed a weekend.


def latest_of(instances: Iterable[TaskInstance]) -> TaskInstance:
    """Return the lowest map index of the run that changed last, so that the choice is steady."""
    by_run = grouped(instances, lambda ti: ti.run).values()
    last = max(by_run, key=lambda in_run: (max(ti.changed for ti in in_run), in_run[0].run))
    return min(last, key=lambda ti: (ti.key.map_index, -ti.changed.timestamp()))


def logs_to_read(deployment: Deployment, instances: Iterable[TaskInstance]) -> list[CauseOf]:
    """Return the logs of one task: several map indexes of its latest run, and a few other runs."""
    failed = [ti for ti in instances if deployment.cause_question(ti)]
    if not failed:
        return []
    chosen = [latest := latest_of(failed)]
    if not latest.is_external_sensor:  # Its verdict says more than its logs do.
        by_run = grouped(sorted(failed, key=lambda ti: ti.key.map_index), lambda ti: ti.run)
        runs = sorted(by_run.values(), key=lambda in_run: in_run[0].logical_date)
        chosen += _spread(by_run[latest.run], MOST_MAP_INDEXES)
        chosen += [in_run[0] for in_run in _spread(runs, MOST_RUNS)]
        if task_subject(latest) in deployment.wontfix:
            # It has no open bug, so a failure with another cause would reach nobody.
            recent = (ti for ti in failed if deployment.now - ti.changed <= RECENT)
            chosen += sorted(recent, key=lambda ti: ti.changed)[-MOST_AFTER_WONTFIX:]
    return list(dict.fromkeys(filter(None, map(deployment.cause_question, chosen))))


def read_causes(deployment: Deployment, logs: Sequence[CauseOf]) -> dict[TaskInstanceKey, Cause]:
    causes = for_each(logs, lambda log: deployment.ask_or(log, None))
    return {log.key: cause for log, cause in zip(logs, causes, strict=True) if cause}


def _spread(items: list[T], most: int) -> list[T]:
    """Return the first, the last, and others at even steps between them."""
    if len(items) <= most:
        return items
    return [items[step * (len(items) - 1) // (most - 1)] for step in range(most)]
