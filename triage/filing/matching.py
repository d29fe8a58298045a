"""Which existing bug a finding belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from triage.filing.decisions import Context
from triage.filing.known import FIXED, KnownBug, precedence
from triage.filing.record import Entry, entry_for
from triage.model import Finding

MOST_RELATED = 5


@dataclass(frozen=True, kw_only=True)
class Match:
    known: KnownBug  # For a duplicate, the bug that it points to, if that may be used.
    closed: datetime  # When the last of these bugs was resolved.
    same_cause: bool | None

    @property
    def is_declined(self) -> bool:
        """Say whether people closed it without a fix."""
        return not self.known.bug.is_open and self.known.bug.resolution not in FIXED


def best_match(finding: Finding, context: Context) -> Match | None:
    entry = entry_for(finding)
    matches = [
        _follow_duplicates(known, finding, entry, context)
        for known in context.known.about(finding.subject)
        if may_hold(known, finding, context)
    ]
    # An outage bug is about one cause. The task's next problem is its owner's.
    matches = [m for m in matches if not (m.known.is_outage and m.same_cause is False)]
    best = max(matches, key=_rank, default=None)
    if best and not best.known.bug.is_open and not best.same_cause:
        # WONTFIX holds for good, whatever became of the task's other problems since.
        return max((m for m in matches if m.is_declined and m.same_cause), key=_rank, default=best)
    return best


def may_hold(known: KnownBug, finding: Finding, context: Context) -> bool:
    """Only a confidential bug may hold a confidential finding."""
    is_confidential_bug = context.confidential_group in known.bug.groups
    return is_confidential_bug or not context.confidentiality.covers(finding)


def possibly_related(finding: Finding, match: Match | None, context: Context) -> tuple[int, ...]:
    """Return the finding's other open bugs, and people's open bugs that name only its DAG."""
    dag_id = finding.dag_id or ""
    naming_the_dag = [b for b in context.known.naming(dag_id) if b.mentions.names_dag(dag_id)]
    ids = {
        known.id
        for known in (*context.known.about(finding.subject), *naming_the_dag)
        if known.bug.is_open and not (match and known.id == match.known.id)
    }
    return tuple(sorted(ids)[-MOST_RELATED:])


def same_cause(entry: Entry, recorded: Sequence[Entry]) -> bool | None:
    """Say whether its cause is among those recorded, or None if there is nothing to compare.

    Fingerprints of different versions cannot be compared. A sensor may have only a reason, and
    one reason can have many causes, so reasons show a difference but never sameness.
    """
    if entry.cause:
        version = entry.cause.partition(":")[0]
        causes = {e.cause for e in recorded if e.cause and e.cause.partition(":")[0] == version}
        if causes:
            return entry.cause in causes
    reasons = {earlier.reason for earlier in recorded if earlier.reason}
    return False if entry.reason and reasons and entry.reason not in reasons else None


def _follow_duplicates(known: KnownBug, finding: Finding, entry: Entry, context: Context) -> Match:
    chain = context.known.duplicate_chain(known)
    if not may_hold(chain[-1], finding, context):
        chain = [known]
    histories = filter(None, (link.histories.get(finding.subject) for link in chain))
    return Match(
        known=chain[-1],
        closed=max(link.bug.resolved for link in chain),
        same_cause=same_cause(entry, [e for history in histories for e in history.entries]),
    )


def _rank(match: Match) -> tuple[object, ...]:
    is_open, when, bug_id = precedence(match.known)
    return is_open, when if is_open else match.closed, bug_id, bool(match.same_cause)
