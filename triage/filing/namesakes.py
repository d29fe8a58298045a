"""Keeps the bot from bugs that another Airflow filed under the same default name.

The same bugs are seen when one Airflow has moved to a new address. Only a person can tell which it
is, by setting `airflow.name`.
"""

from collections.abc import Sequence
from dataclasses import replace

from triage.filing.decisions import Context, FindingDecision
from triage.filing.known import KnownBug, KnownBugs
from triage.model import Message


def is_newcomer(known: KnownBugs) -> bool:
    """Say whether the name is in use at another address, and has not been used at this one."""
    bugs = known.bugs.values()
    return any(bug.is_a_namesakes for bug in bugs) and not any(b.has_our_address for b in bugs)


def hold_back(
    decisions: Sequence[FindingDecision], context: Context
) -> tuple[list[FindingDecision], list[Message]]:
    """Return the decisions without those that may repeat a namesake's bug, and the problem."""
    known = context.known
    theirs = [bug for bug in known.bugs.values() if bug.is_a_namesakes]
    if not theirs:
        return list(decisions), []
    is_new = is_newcomer(known)
    subjects = {
        entry.subject
        for bug in filter(_still_counts, theirs)
        for _, record in bug.all_records
        for entry in record.entries
    }
    held = {
        d.subject for d in decisions if is_new or (d.action == "file" and d.subject in subjects)
    }
    problem = Message("filing.namesake", name=known.airflow, bugs=sorted(b.id for b in theirs))
    why = Message("decision.namesake")
    return [
        replace(d, action="none", status="not_filed", why=why) if d.subject in held else d
        for d in decisions
    ], [problem] if held or is_new else []


def _still_counts(known: KnownBug) -> bool:
    return known.bug.is_open or known.bug.resolution == "WONTFIX"
