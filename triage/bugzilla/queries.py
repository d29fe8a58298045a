"""The searches that the bot makes, in the terms of Bugzilla's advanced search."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple, TypeVar
from urllib.parse import quote

T = TypeVar("T")

# Servers refuse URLs over 8 KiB. The rest is left for the address and the other parameters.
_URL_ROOM = 6500


class Term(NamedTuple):
    field: str
    operator: str
    value: str


@dataclass(frozen=True)
class AnyOf:
    terms: tuple[Term, ...]


Query = Sequence[Term | AnyOf]


def commented_on_by(account: str, *, recent: datetime, unless: Iterable[str]) -> Query:
    """Find what the account filed or commented on, except old bugs resolved as in `unless`."""
    kept = Term("resolution", "nowords", " ".join(unless))
    return [Term("commenter", "equals", account), _open_or_changed_since(recent, kept)]


def resolved_since(account: str, resolutions: Iterable[str], since: datetime | None) -> Query:
    """Find what the account commented on that has such a resolution, and changed since then."""
    resolved = Term("resolution", "anyexact", ",".join(resolutions))
    changed = [_changed_since(since)] if since else []
    return [Term("commenter", "equals", account), resolved, *changed]


def numbered(ids: Iterable[int]) -> Query:
    return [Term("bug_id", "anyexact", ",".join(map(str, ids)))]


def titled(products: Iterable[str], words: Iterable[str], tag: str, *, recent: datetime) -> Query:
    """Find open or recent bugs with one of the words in their summary, or with the tag."""
    in_summary = Term("short_desc", "anywordssubstr", " ".join(words))
    return [
        AnyOf(tuple(Term("product", "equals", product) for product in products)),
        _open_or_changed_since(recent),
        AnyOf((in_summary, Term("status_whiteboard", "substring", tag))),
    ]


def saying(fragments: Iterable[str]) -> Query:
    return [Term("longdesc", "anywordssubstr", " ".join(fragments))]


def aliased(fragments: Iterable[str]) -> Query:
    return [Term("alias", "anywordssubstr", " ".join(fragments))]


def _changed_since(moment: datetime) -> Term:
    # It sends a date alone, since stock Bugzilla reads times in its own zone.
    return Term("delta_ts", "greaterthaneq", f"{moment.astimezone(UTC):%Y-%m-%d}")


def _open_or_changed_since(moment: datetime, *others: Term) -> AnyOf:
    # With `equals`, stock Bugzilla would look for the dashes themselves.
    return AnyOf((Term("resolution", "anyexact", "---"), _changed_since(moment), *others))


def as_params(query: Query) -> dict[str, str]:
    """Rows are numbered without gaps, or Bugzilla may overwrite one with its own."""
    params: dict[str, str] = {}
    numbers = count(1)

    def add(**row: str) -> None:
        number = next(numbers)
        params.update({f"{column}{number}": value for column, value in row.items()})

    for part in query:
        if isinstance(part, AnyOf):
            add(f="OP", j="OR")
        for term in part.terms if isinstance(part, AnyOf) else [part]:
            add(f=term.field, o=term.operator, v=term.value)
        if isinstance(part, AnyOf):
            add(f="CP")
    return params


def batches(values: Iterable[T], parameter: str) -> Iterator[list[T]]:
    """Split values so that each batch fits in a URL as a repeated parameter."""
    batch: list[T] = []
    length = 0
    for value in values:
        needed = len(f"&{parameter}={quote(str(value), safe='')}")
        if batch and length + needed > _URL_ROOM:
            yield batch
            batch, length = [], 0
        batch.append(value)
        length += needed
    if batch:
        yield batch
