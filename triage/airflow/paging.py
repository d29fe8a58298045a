"""Reads a list to its end, although rows come and go between its pages."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from triage.errors import ServerError, TooManyRowsError

T = TypeVar("T")

MAX_ROWS = 200_000
_MAX_SHIFTS = 50
_MAX_PASSES = 3


def collect(
    what: str,
    page_at: Callable[[int], tuple[Sequence[T], int]],
    key: Callable[[T], Hashable],
    *,
    ordered: bool = True,
) -> list[T]:
    """Return every row, once. `page_at(offset)` gives some rows and the total.

    Pages overlap by one row. If a page starts with a row not seen before, earlier rows have left
    the list and others slid past, so it steps back. A row that joins meanwhile may be missed. In a
    list that is not `ordered`, only the count of distinct rows shows a loss, and it is read again.
    """
    found: dict[Hashable, T] = {}
    offset = shifts = passes = 0
    while passes < _MAX_PASSES and shifts < _MAX_SHIFTS:
        rows, total = page_at(offset)
        refuse_too_many(what, total)
        slid = offset > 0 and (not rows or key(rows[0]) not in found)
        if slid:
            shifts += 1
            offset = max(0, min(offset, total) - max(len(rows), 10))
            continue
        before = len(found)
        found.update((key(row), row) for row in rows)
        shifts = 0 if len(found) > before else shifts
        end = offset + len(rows)
        # A lone page has no neighbour to lose rows to, unless the server cut it short.
        if end >= total and (ordered or offset == 0 or len(found) >= total):
            return list(found.values())
        if end >= total or len(rows) < 2:
            offset, passes = 0, passes + 1
        else:
            offset = end - 1
    raise ServerError(f"Airflow's list of {what} kept changing while it was read")


def refuse_too_many(what: str, total: int) -> None:
    if total > MAX_ROWS:
        raise TooManyRowsError(f"Airflow lists {total:,} {what}, over the limit of {MAX_ROWS:,}")
