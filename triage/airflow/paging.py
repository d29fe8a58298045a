"""Reads a list to its end, although rows come and go between its pages."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from triage.errors import LimitError, ServerError

T = TypeVar("T")

MAX_ROWS = 200_000
_MAX_SHIFTS = 50
_MAX_PASSES = 3


def collect(
    what: str, page_at: Callable[[int], tuple[Sequence[T], int]], key: Callable[[T], Hashable]
) -> list[T]:
    """Return every row, once. `page_at(offset)` gives some rows and the total.

    Pages overlap by one row. If a page starts with a row not seen before, earlier rows have left
    the list and others slid past, so it steps back. Airflow 2 does not order instances at all;
    there the count of distinct rows shows a loss, and the list is read again.
    """
    found: dict[Hashable, T] = {}
    offset = shifts = passes = 0
    while passes < _MAX_PASSES and shifts < _MAX_SHIFTS:
        rows, total = page_at(offset)
        if total > MAX_ROWS:
            raise LimitError(f"Airflow lists {total:,} {what}, over the limit of {MAX_ROWS:,}")
        slid = offset > 0 and (not rows or key(rows[0]) not in found)
        if slid:
            shifts += 1
            offset = max(0, min(offset, total) - max(len(rows), 10))
            continue
        found.update((key(row), row) for row in rows)
        end = offset + len(rows)
        # A lone page has no neighbour to lose rows to, unless the server cut it short.
        if end >= total and (offset == 0 or len(found) >= total):
            return list(found.values())
        if end >= total or len(rows) < 2:
            offset, passes = 0, passes + 1
        else:
            offset = end - 1
    raise ServerError(f"Airflow's list of {what} kept changing while it was read")
