"""Sorts a finding's runs and map indexes by why they failed, and chooses its next step."""

from typing import NamedTuple

from triage.grouping import grouped
from triage.model import Cause, Finding, Message, Occurrence


class CauseSeen(NamedTuple):
    cause: Cause
    occurrences: list[Occurrence]  # Those whose own log showed it.


def causes_seen(finding: Finding) -> list[CauseSeen]:
    """Return each of its different causes, the main one first."""
    read = [(red.cause.fingerprint, red) for red in finding.occurrences if red.cause]
    by_fingerprint = grouped(read, lambda pair: pair[0])
    return [
        CauseSeen(cause, [red for _, red in by_fingerprint[cause.fingerprint]])
        for cause in finding.causes
    ]


def next_step(finding: Finding, *, is_fixed: bool = False) -> Message:
    """Return the diagnosis's advice, unless its bug says that the cause has been fixed."""
    if finding.command and is_fixed and finding.kind == "failed":
        return Message("report.only_clear")
    return finding.advice or Message("report.fix")
