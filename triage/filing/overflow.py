"""The one bug that lists what a run had no room to file. It never counts as a match."""

from collections.abc import Iterable, Sequence

from triage.filing.groups import group_key, overflow_key, route
from triage.filing.known import precedence
from triage.filing.situation import Intent, Situation
from triage.model import Finding

MOST_LISTED = 1000  # Keeps the record within a comment.
_CONFIDENTIAL = "c"


def listing(waiting: Iterable[Sequence[Finding]], situation: Situation) -> tuple[str, ...]:
    """How the record names these groups. A hash could be guessed, so confidential ones get none."""
    marks = (
        _CONFIDENTIAL
        if situation.confidentiality.covers(worst)
        else group_key(worst, situation)[:6]
        for worst, *_ in waiting
    )
    return tuple(dict.fromkeys(marks))[:MOST_LISTED]


def overflow_intent(
    waiting: tuple[tuple[Finding, ...], ...], situation: Situation
) -> Intent | None:
    key = overflow_key(situation)
    known = max(situation.known.filed_under(key), key=precedence, default=None)
    listed: set[str] = set()
    for _, record in known.records if known else ():
        listed = set() if record.well else listed | set(record.waiting)
    if not set(listing(waiting, situation)) <= listed:
        if known and known.bug.is_open:
            return Intent(action="comment", bug=known, is_overflow=True, waiting=waiting)
        group = route(key, (), situation)
        return Intent(action="file", group=group, is_overflow=True, waiting=waiting)
    if known and known.bug.is_open and listed and not waiting and _all_seen(listed, situation):
        return Intent(
            action="resolve" if known.is_untouched else "comment", bug=known, is_overflow=True
        )
    return None


def _all_seen(listed: set[str], situation: Situation) -> bool:
    """This run can tell that none of the listed groups still waits."""
    selections = {
        situation.selected(finding.dag_id, finding.owner)
        for finding in situation.diagnosis.findings
        if listed.intersection(listing([[finding]], situation))
    }
    is_ours = all(selections) if selections else situation.selected(None, "")
    return is_ours and situation.diagnosis.complete
