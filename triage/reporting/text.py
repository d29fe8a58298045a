"""Template filters that lay out text for a terminal: 80 columns, and 100 for the table."""

import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any

from triage.reporting.facts import FACTS, Fact
from triage.reporting.markup import one_line
from triage.reporting.overview import Row
from triage.reporting.phrases import PHRASES
from triage.text import shorten

WIDTH = 80
TABLE_WIDTH = 100
_LABEL_WIDTH = 9
_HEADS = ["Problem", "Cause", "Tier", "Blocks", "Owner", "Age", "Bug"]
_OWNER = _HEADS.index("Owner")
_GAP = "  "


def wrap(text: object, indent: int = 0, label: str = "", hang: int = 0, width: int = WIDTH) -> str:
    """Make one paragraph. Line breaks are dropped, so the text cannot pose as another line.

    A long word is never split, since it may be a link or an id to copy.
    """
    first = " " * indent + (label.ljust(_LABEL_WIDTH) if label else "")
    return textwrap.fill(
        " ".join(str(text).split()),
        width,
        initial_indent=first,
        subsequent_indent=" " * (len(first) + hang),
        break_long_words=False,
        break_on_hyphens=False,
    )


def field(text: object, label: str = " ") -> str:
    return wrap(text, 4, label)


def quote(text: str, indent: int = 4) -> str:
    """Keep the lines as they are, behind a bar."""
    return "\n".join(f"{' ' * indent}| {line}".rstrip() for line in text.splitlines())


def heading(text: str) -> str:
    line = " ".join(text.split())
    return f"{line}\n{'-' * min(max(len(line), 3), WIDTH)}"


def lay_out(fact: Fact) -> str:
    """Put the lines beside the label. A command or a URL stays whole, to be copied."""
    hang = 2 if fact.label in ("Blocks", "Broken", "Also") else 0
    width = sys.maxsize if fact.style == "command" else WIDTH
    return "\n".join(
        wrap(line, 4, " " if index else fact.label, hang, width)
        for index, line in enumerate([*fact.lines, *filter(None, [fact.url])])
    )


def table(rows: Sequence[Row]) -> str:
    """Give each problem one line. Its name and its cause share the room that the others leave."""
    lines = [_HEADS, *([one_line(cell) for cell in _cells(row)] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(_HEADS))]
    widths[_OWNER] = min(widths[_OWNER], 14)
    room = TABLE_WIDTH - sum(widths[2:]) - len(_GAP) * (len(widths) - 1)
    widths[0] = min(widths[0], max(room - widths[1], room * 11 // 20))
    widths[1] = min(widths[1], room - widths[0])

    def fitted(column: int, cell: str) -> str:
        width = widths[column]
        if column and len(cell) > width:  # Only a name differs most at its end.
            return cell[: width - 3] + "..."
        return shorten(cell, width).ljust(width)

    text = "\n".join(_GAP.join(starmap(fitted, enumerate(line))).rstrip() for line in lines)
    doubted = any(row.is_unconfirmed for row in rows)
    return text + ("\n? Some of these are unconfirmed." if doubted else "")


def _cells(row: Row) -> list[str]:
    owner = re.sub(r"(?<=\w)@[\w.-]+", "", row.owner)  # The domain is the same for most.
    status = {"ongoing": "", "fixed_not_cleared": "fixed", "not_filed": "unfiled"}
    bug = f"{status.get(row.status, row.status)} {row.bug or ''}"
    reach = row.reach + "?" * row.is_unconfirmed
    return [row.name, row.cause, str(row.tier or ""), reach, owner, row.age, bug]


FILTERS: dict[str, Callable[..., Any]] = (
    PHRASES | FACTS | {f.__name__: f for f in (wrap, field, quote, heading, lay_out, table)}
)
