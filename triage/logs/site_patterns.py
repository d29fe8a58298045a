"""A site's own patterns, which win over the built-in rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import re2

from triage.logs.lines import Evidence, Line
from triage.logs.window import Landmark
from triage.settings import Pattern


def check_pattern(regex: str) -> None:
    """Raise ValueError unless `regex` can serve as a site's pattern."""
    try:
        compiled = _compile(regex)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"{reason} (RE2 syntax: no lookarounds or backreferences)") from None
    if compiled.search(""):
        raise ValueError("it matches an empty line, so it would claim every failure")


def site_landmarks(patterns: Sequence[Pattern]) -> list[Landmark]:
    """Return the patterns as a landmark. Its lines still have prefixes, so anchors are dropped."""
    if not patterns:
        return []
    unanchored = (
        re2.sub(r"^(\(\?\w+\))?\^|([^\\])\$$", _keep_groups, site.match) for site in patterns
    )
    return [_compile("|".join(f"(?:{regex})" for regex in unanchored).encode()).search]


def first_site_match(
    lines: Sequence[Line], patterns: Sequence[Pattern], built_in: Evidence
) -> Evidence | None:
    """Return the first pattern's match in the built-in cause, or else its last in the log."""
    for pattern in patterns:
        search = _compile(pattern.match).search
        if any(search(lines[index].text) for index in built_in.indexes):
            return replace(built_in, kind=pattern.kind, runbook=pattern.runbook, says_why=True)
        for index in reversed(range(len(lines))):
            if search(lines[index].text):
                return Evidence(indexes=[index], kind=pattern.kind, runbook=pattern.runbook)
    return None


def _keep_groups(match: Any) -> str:
    return "".join(match.groups(""))


def _compile(regex: str | bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return re2.compile(regex, options)
