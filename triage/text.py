"""Small ways to make text safe, short and readable."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import re2

# ANSI sequences, and whatever else could move the cursor, reorder a line or hide in it.
# No sequence can run past the next escape, so the time is linear in the length of the text.
_UNPRINTABLE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    r"\ud800-\udfff\U000e0000-\U000e007f]"
)


class Regex:
    """An RE2 expression that is compiled on first use, since most commands read no log."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    def __getattr__(self, name: str) -> Any:
        method = getattr(re2.compile(self.pattern), name)
        setattr(self, name, method)
        return method


def printable(text: str) -> str:
    """Drop ANSI sequences, lone surrogates, and control characters except newline and tab."""
    return text if text.isprintable() else _UNPRINTABLE.sub("", text)


def shorten(text: str, longest: int) -> str:
    """Cut out the middle of a long text, because ids and messages differ most at their ends."""
    if len(text) <= longest:
        return text
    tail = (longest - 3) // 2
    return f"{text[: longest - 3 - tail]}...{text[len(text) - tail :]}"


def some_of(names: Iterable[str], most: int) -> str:
    """List the first few names, and count the others."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")
