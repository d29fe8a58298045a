"""Template filters that lay out text for a terminal 80 columns wide."""

import sys
import textwrap
from collections.abc import Callable
from typing import Any

from triage.reporting.facts import FACTS, Fact
from triage.reporting.phrases import PHRASES

WIDTH = 80
_LABEL_WIDTH = 9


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
    hang = 2 if fact.label == "Blocks" else 0
    width = sys.maxsize if fact.style == "command" else WIDTH
    return "\n".join(
        wrap(line, 4, " " if index else fact.label, hang, width)
        for index, line in enumerate([*fact.lines, *filter(None, [fact.url])])
    )


FILTERS: dict[str, Callable[..., Any]] = (
    PHRASES | FACTS | {f.__name__: f for f in (wrap, field, quote, heading, lay_out)}
)
