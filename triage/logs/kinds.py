"""Which kind of cause an error's words speak of."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

from triage.logs.vocabulary import HINTS, PHRASES, Rules
from triage.model import CauseKind


@cache
def _compiled(phrases: tuple[str, ...]) -> Any:
    """Most errors are settled by an early rule, and compiling the rest would be wasted."""
    return re2.compile("(?i)" + "|".join(phrases).replace(" ?", " ").replace(" ", "[ _-]?"))


def _in_order(rules: Rules) -> Iterator[tuple[CauseKind, Any]]:
    return ((kind, _compiled(tuple(phrases))) for kind, phrases in rules)


# Words in these would pass for phrases: /data/quota/, --timeout=60, a Databricks run's state.
_NOT_WORDS = re2.compile(
    r"\w+://\S+|/[\w=-]+/|\s--[\w-]+(?:=\S+)?|[\w.]*[Tt]imeout=\S+|\bhost=\S+"
    r"|Command '.*' (?:returned|died)|Cannot execute: .*\. Error|life_cycle_state\W+\w+"
    r"|(?:=|LIKE) '[\w%-]+'"  # A value in a quoted query.
    r"|\b[a-z]+(?:\.[a-z]+){2,}\b|\w*[Tt]imeout\w*['\"]:"
)
_QUOTED_NAME = re2.compile(r"""(?i)(\b(?:column|relation|table|field|key:?) )(["'`][\w.-]+["'`])""")
_SNAKE_CASE_NAME = re2.compile(r"\b[a-z0-9]+(?:_+[a-z0-9]+)+\b")
_NOT_A_QUANTITY = r"line|position|column|errno|code|status|port|version|airflow|python"
_FIGURE = re2.compile(rf"(?i)(?:({_NOT_A_QUANTITY})|\w+|:) -?\d")
_LONGEST_TEXT = 20_000


def telling_phrase(text: str) -> tuple[CauseKind, int] | None:
    """Return the kind that `text` clearly speaks of, and where it does."""
    words = _without_names(text)
    for kind, regex in _in_order(PHRASES):
        if match := regex.search(words):
            return kind, match.start()
    return None


def kind_of(text: str) -> CauseKind:
    if phrase := telling_phrase(text):
        return phrase[0]
    words = _without_names(text)
    return next((kind for kind, regex in _in_order(HINTS) if regex.search(words)), "unknown")


def kind_of_exception(text: str) -> CauseKind:
    """With no telling words, one that quotes figures is a check on data, and any other a bug."""
    if (kind := kind_of(text)) != "unknown":
        return kind
    figures = _FIGURE.finditer(text[:_LONGEST_TEXT])
    return "data" if any(not figure.group(1) for figure in figures) else "code"


def _without_names(text: str) -> str:
    """Blank out what is not the error's own wording. Positions stay the same."""
    words = _NOT_WORDS.sub(_blank, text[:_LONGEST_TEXT])
    words = _QUOTED_NAME.sub(lambda name: name.group(1).ljust(len(name.group()), "~"), words)
    return str(_SNAKE_CASE_NAME.sub(_blank_name, words))


def _blank_name(match: Any) -> str:
    """`invalid_grant` is an error code; `quota_by_region` is somebody's table."""
    is_phrase = any(regex.fullmatch(match.group()) for _, regex in _in_order(PHRASES))
    return match.group() if is_phrase else _blank(match)


def _blank(match: Any) -> str:
    return "~" * len(match.group())
