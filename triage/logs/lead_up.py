"""Adds to a task's exception what was logged just before it, which often says more."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile

import re2

from triage.logs.evidence import Evidence
from triage.logs.kinds import telling_phrase
from triage.logs.lines import Line, joined
from triage.logs.messages import FRAME
from triage.logs.program_output import (
    ERROR,
    error_in_output,
    is_commentary,
    is_harmless,
)

# What code raises when it takes a refusal or an error page for the reply that it wanted.
_SYMPTOM = re2.compile(r"JSONDecodeError.*\(char 0\)|^(?:Key|Index|UnboundLocal)Error|'NoneType'")
# What a task raises itself, perhaps to sum up errors that it caught and logged.
_HOME_MADE = re2.compile(r"(?:\w+\.)*(?:Airflow(?:Fail)?Exception|Exception|RuntimeError)\b")
_NEARBY_LINES = 12
_FROM_OUTSIDE = ("permission", "resource", "infrastructure", "timeout")
_MOST_DETAILS = 3


def with_lead_up(lines: Sequence[Line], raised: Evidence, failed_at: int) -> Evidence:
    """Operators often log the particulars, such as a reply's body, and raise only a summary."""
    message = joined(lines, raised.at)
    if _SYMPTOM.search(message) and failed_at:
        last = lines[failed_at - 1]
        phrase = telling_phrase(last.text)
        if phrase and phrase[0] in _FROM_OUTSIDE and not (is_commentary(last) or is_harmless(last)):
            return replace(raised, kind=phrase[0], aside=("after", [failed_at - 1]))
    if _HOME_MADE.match(message) and not telling_phrase(message):
        nearby = max(0, failed_at - _NEARBY_LINES)
        error = error_in_output(lines, nearby, failed_at, at_least=ERROR - 0.5)
        if error and error.kind != "unknown":
            return replace(raised, kind=error.kind, aside=("after", error.at))
    details = _errors_just_above(lines, failed_at)
    logged = joined(lines, details)
    outer_says_more = raised.aside and len(joined(lines, raised.aside[1]).split()) > 4
    if not details or outer_says_more or message.partition(": ")[2] in logged:
        return raised
    tells_more = not telling_phrase(message) and not any(is_harmless(lines[at]) for at in details)
    phrase = telling_phrase(logged) if tells_more else None
    return replace(raised, kind=phrase[0] if phrase else raised.kind, aside=("after", details))


def _errors_just_above(lines: Sequence[Line], failed_at: int) -> list[int]:
    errors = takewhile(lambda at: lines[at].level == "error", reversed(range(failed_at)))
    nearest = sorted(islice(errors, _MOST_DETAILS))
    if any(FRAME.match(lines[at].text) for at in nearest):
        return []  # The end of another exception, which the task caught.
    return [at for at in nearest if not is_commentary(lines[at])]
