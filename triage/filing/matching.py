"""Which bug a finding belongs to."""

from dataclasses import dataclass
from datetime import datetime

from triage.filing.known import FIXED, KnownBug, precedence
from triage.filing.news import same_cause
from triage.filing.record import Entry, entry_for
from triage.filing.situation import Situation
from triage.model import Finding

MOST_RELATED = 5


@dataclass(frozen=True, kw_only=True)
class Match:
    known: KnownBug  # For a duplicate, the bug that it points to, if that may be used.
    closed: datetime  # When the last of these bugs was resolved.
    same_cause: bool | None

    @property
    def is_declined(self) -> bool:
        """People closed it without a fix."""
        return not self.known.bug.is_open and self.known.bug.resolution not in FIXED


def best_match(finding: Finding, situation: Situation) -> Match | None:
    entry = entry_for(finding)
    matches = [
        match
        for known in situation.known.about(finding.subject)
        if may_hold(known, finding, situation)
        and not _is_another_outage(match := _follow(known, finding, entry, situation))
    ]
    best = max(matches, key=_rank, default=None)
    if best and not best.known.bug.is_open and not best.same_cause:
        # WONTFIX holds for good, whatever became of the task's other problems since.
        return max((m for m in matches if m.is_declined and m.same_cause), key=_rank, default=best)
    return best


def may_hold(known: KnownBug, finding: Finding, situation: Situation) -> bool:
    return situation.is_confidential(known.bug.groups) or not situation.confidentiality.covers(
        finding
    )


def possibly_related(
    finding: Finding, match: Match | None, situation: Situation
) -> tuple[int, ...]:
    """Its other open bugs, and people's that name only its DAG."""
    known, dag_id = situation.known, finding.dag_id or ""
    naming_the_dag = [each for each in known.naming(dag_id) if each.mentions.names_dag(dag_id)]
    ids = {
        each.bug.id
        for each in (*known.about(finding.subject), *naming_the_dag)
        if each.bug.is_open and not (match and each.bug.id == match.known.bug.id)
    }
    return tuple(sorted(ids)[-MOST_RELATED:])


def _follow(known: KnownBug, finding: Finding, entry: Entry, situation: Situation) -> Match:
    chain = situation.known.chain(known)
    if not may_hold(chain[-1], finding, situation):
        chain = [known]
    stories = [story for each in chain if (story := each.stories.get(finding.subject))]
    return Match(
        known=chain[-1],
        closed=max(each.bug.resolved for each in chain),
        same_cause=same_cause(entry, tuple(e for story in stories for e in story.entries)),
    )


def _is_another_outage(match: Match) -> bool:
    """An outage bug is about a cause. The task's next problem is its owner's."""
    return match.known.is_outage and match.same_cause is False


def _rank(match: Match) -> tuple[object, ...]:
    is_open, when, bug_id = precedence(match.known)
    return is_open, when if is_open else match.closed, bug_id, bool(match.same_cause)
