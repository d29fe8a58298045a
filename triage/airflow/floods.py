"""Reads the part that matters of a list of task instances that is too long to read whole.

Each DAG is read by itself, so that one that floods the list costs the others nothing.
"""

from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from triage.airflow import paging
from triage.airflow.facts import TaskInstance

# Given filters and a limit, it returns at most that many instances, and the total.
FirstPage = Callable[[dict[str, Any], int], tuple[list[TaskInstance], int]]

_EARLIEST = datetime(2015, 1, 1, tzinfo=UTC)


def share() -> int:
    """Return how many instances one DAG may have in such a list before it is cut short."""
    return max(2, paging.MAX_ROWS // 100)


def newest(
    first_page: FirstPage,
    filters: dict[str, Any],
    states: Collection[str],
    task_ids: Collection[str],
) -> list[TaskInstance]:
    """Return one DAG's newest instances in each state, and some of every task that failed."""
    found: list[TaskInstance] = []
    for state in sorted(states):
        found += _last_to_end(first_page, filters | {"state": [state]})
    unseen = set(task_ids) if "failed" in states else set()
    added = found
    while added and (unseen := unseen - {ti.key.task_id for ti in added if ti.state == "failed"}):
        others = filters | {"state": ["failed"], "task_ids": sorted(unseen)}
        added = _last_to_end(first_page, others)
        found = found + added
    return found


def _last_to_end(first_page: FirstPage, filters: dict[str, Any]) -> list[TaskInstance]:
    """Airflow 2 cannot order the list, so this halves the time until a page holds what is left."""
    rows, total = first_page(filters, 1)
    if total <= len(rows):
        return rows
    since = filters.get("end_date_gte")
    low, high = datetime.fromisoformat(since) if since else _EARLIEST, datetime.now(UTC)
    while total > share() and high - low > timedelta.resolution:
        middle = low + (high - low) / 2
        later = filters | {"end_date_gte": middle.isoformat()}
        if (count := first_page(later, 1)[1]) * 2 >= share():
            low, total, filters = middle, count, later
        else:
            high = middle
    return first_page(filters, share())[0]
