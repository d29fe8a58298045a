"""Decides the kind and the label of a cause, by the words in `vocabulary.py`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import re2

from triage.logs.vocabulary import ANY_STATUS, HINTS, PHRASES, SYSTEMS
from triage.model import CauseKind
from triage.text import Regex

# Paths, flags and fields would pass for phrases: /data/quota/, --timeout=60, a run's state.
_NOT_WORDS = Regex(
    r"\w+://\S+|/[\w=-]+/|\s--[\w-]+(?:=\S+)?|[\w.]*[Tt]imeout=\S+|\bhost=\S+"
    r"|Command '.*' (?:returned|died)|Cannot execute: .*\. Error|life_cycle_state\W+\w+"
    r"|(?:=|LIKE) '[\w%-]+'"  # A value in a quoted query.
    r"|\b[a-z]+(?:\.[a-z]+){2,}\b|\w*[Tt]imeout\w*['\"]:"
)
_QUOTED_NAME = Regex(r"""(?i)(\b(?:column|relation|table|field|key:?) )(["'`][\w.-]+["'`])""")
# An image, file or table may be named after a system that has no part in the error.
_PATH_OR_NAME = Regex(
    r"""(?:^|[\s"'])[\w.-]*(?:/[\w.:@*-]+)+|(?i:\b(?:pod|column|bigquery)[ _-]"""
    r"""["'`]?(?:etl\b|[\w.:]*[_-][\w.:-]*))"""
)
_SNAKE_CASE_NAME = Regex(r"\b[a-z0-9]+(?:_+[a-z0-9]+)+\b")
_LONGEST_TEXT = 20_000
# Google's and Amazon's clients give a status with no word beside it.
_BARE_STATUS = (
    r"^[\w.]+:\s([45]\d\d)\s(?-i:[A-Z])|occurred\s\(([45]\d\d)\)|^\w*ApiException:\s\((\d+)"
)


def known_phrase(text: str) -> tuple[CauseKind, int] | None:
    """Return the kind that a phrase in `text` clearly names, and that phrase's position."""
    return _first_match(PHRASES, _without_names(text))


def kind_of(text: str) -> CauseKind:
    """Return the kind that a clear phrase names, or else the one that weaker words suggest."""
    found = _first_match([*PHRASES, *HINTS], _without_names(text))
    return found[0] if found else "unknown"


def fault_of(kind: CauseKind, *texts: str) -> str | None:
    """Return the vocabulary's name for a fault of this kind, from the first text that has one."""
    groups = [faults for of_kind, faults in (*PHRASES, *HINTS) if of_kind == kind]
    for words in map(_without_names, texts):
        for faults in groups:
            for name, regex in faults.items():
                if name and phrase_regex(regex).search(words):
                    return name
    return "rate limit" if kind == "resource" and http_status(*texts) == 429 else None


def system_of(text: str) -> str | None:
    """Return the name of the database or service that an error comes from."""
    start = _PATH_OR_NAME.sub(" ", text[:_LONGEST_TEXT])
    return next(
        (name for name, regex in SYSTEMS.items() if phrase_regex(regex).search(start)), None
    )


def http_status(*texts: str) -> int | None:
    for text in texts:
        if match := phrase_regex(f"{ANY_STATUS}|{_BARE_STATUS}").search(text[:_LONGEST_TEXT]):
            return int(match.group(match.lastindex))
    return None


@cache
def phrase_regex(phrases: str) -> Any:
    """Compile phrases on first use, since an early group settles most errors."""
    return re2.compile("(?i)" + phrases.replace(" ?", " ").replace(" ", "[ _-]?"))


def _first_match(
    groups: Sequence[tuple[CauseKind, Mapping[str, str]]], words: str
) -> tuple[CauseKind, int] | None:
    for kind, faults in groups:
        if match := _any_of(faults.values()).search(words):
            return kind, match.start()
    return None


def _any_of(phrases: Iterable[str]) -> Any:
    return phrase_regex("|".join(phrases))


def _without_names(text: str) -> str:
    """Blank out what is not the error's own wording. Positions stay the same."""
    words = _NOT_WORDS.sub(_blank, text[:_LONGEST_TEXT])
    words = _QUOTED_NAME.sub(lambda name: name.group(1).ljust(len(name.group()), "~"), words)
    return str(_SNAKE_CASE_NAME.sub(_blank_name, words))


def _blank_name(match: Any) -> str:
    """`invalid_grant` is an error code; `quota_by_region` is somebody's table."""
    is_phrase = match.group() == "conn_id" or any(
        _any_of(faults.values()).fullmatch(match.group()) for _, faults in PHRASES
    )
    return match.group() if is_phrase else _blank(match)


def _blank(match: Any) -> str:
    return "~" * len(match.group())
