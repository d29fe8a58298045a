"""Which existing bugs a finding belongs to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from triage.filing.decisions import Context
from triage.filing.keys import incident_key
from triage.filing.known import FIXED, History, KnownBug, precedence
from triage.filing.record import Entry
from triage.model import Cause, Finding, Occurrence

MOST_RELATED = 5
SHORTLY_BEFORE = timedelta(days=3)  # This spans a weekend.


@dataclass(frozen=True, kw_only=True)
class Match:
    known: KnownBug  # For a duplicate, the bug that it points to, if that may be used.
    closed: datetime  # When the last of these bugs was resolved.
    entries: tuple[Entry, ...]  # What these bugs record of the finding.
    has_recovered: bool  # That is the last that any of them was told of it.
    is_incident: bool
    is_latecomer: bool  # They are about its incident, and do not record it.
    # What a WONTFIX with only a vague fingerprint is taken to mean. Its last entry says so, and
    # is yet to be written.
    taken_to_decline: Cause | None = None

    @property
    def is_declined(self) -> bool:
        """Say whether people closed it without a fix."""
        return not self.known.bug.is_open and self.known.bug.resolution not in FIXED


def matches(finding: Finding, context: Context) -> list[Match]:
    """Return the bugs that are about this failure, best first."""
    about = {
        known.id: known
        for known in context.known.about(finding.subject)
        if _is_about_this_failure(known, finding, context) and not has_left(known, finding, context)
    }
    if key := incident_key(finding, context):
        # What people decided of an incident holds for its latecomers too.
        about |= {b.id: b for b in context.known.filed_under(key) if not b.bug.is_open}
    usable = (known for known in about.values() if may_hold(known, finding, context))
    found = (_follow_duplicates(known, finding, context) for known in usable)
    return sorted(found, key=lambda match: _rank(match, finding), reverse=True)


def may_hold(known: KnownBug, finding: Finding, context: Context) -> bool:
    """Confidential and public findings never share a bug, since each one's owners join it."""
    is_restricted = context.confidential_group in known.bug.groups
    if context.confidentiality.covers(finding):
        return is_restricted
    is_recorded = finding.subject in known.histories
    return is_recorded or not (is_restricted and context.is_confidential(known))


def has_left(known: KnownBug, finding: Finding, context: Context) -> bool:
    """Say whether this is the open bug of an incident that the finding is no longer part of."""
    history = known.histories.get(finding.subject)
    if not (history and known.is_incident and known.bug.is_open):
        return False
    if finding.incident and finding.incident == history.incident:
        return False
    is_same = same_cause(finding.cause, history.entries)
    if is_same is False or not history.incident:  # The first release recorded no incidents.
        return is_same is False
    # Red runs that only wait for a clear are still the incident's.
    has_own_cause = is_same is None and bool(finding.cause and finding.cause.fingerprint)
    has_moved = bool(context.known.successor(known, finding.subject))
    goes_on = history.has_recovered or bool(unreported(finding, history))
    return has_own_cause or has_moved or goes_on


def unreported(finding: Finding, history: History) -> list[Occurrence]:
    """Return its failures since the last one that the bug was told of."""
    if finding.kind == "needs_clearing":
        return []
    reported = max(entry.at for entry in history.entries)
    return [f for f in finding.occurrences if f.at.replace(microsecond=0) > reported]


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


def same_cause(cause: Cause | None, recorded: Sequence[Entry]) -> bool | None:
    """Say whether the cause is among those recorded, or None if there is nothing to compare.

    A record has the fingerprints of the release that wrote it, and versions cannot be compared.
    """
    if cause is None or not cause.fingerprint:
        return None
    prints = {cause.fingerprint, *cause.earlier_fingerprints}
    versions = {fingerprint.partition(":")[0] for fingerprint in prints}
    comparable = {c for c in _fingerprints_in(recorded) if c.partition(":")[0] in versions}
    return not comparable.isdisjoint(prints) if comparable else None


def made_exact_by(causes: Iterable[Cause], recorded: Sequence[Entry]) -> tuple[str, ...]:
    """Return the recorded fingerprints of an older version that fit these causes, and others."""
    vague = {old for c in causes if c.earlier_are_vague for old in c.earlier_fingerprints}
    return tuple(sorted(vague & _fingerprints_in(recorded))) if vague else ()


def _fingerprints_in(recorded: Sequence[Entry]) -> set[str]:
    replaced = {old for entry in recorded for old in entry.replaces}
    return {fingerprint for entry in recorded for fingerprint in entry.causes} - replaced


def has_other_reason(finding: Finding, recorded: Sequence[Entry]) -> bool:
    """A sensor may have only a reason. One reason has many causes, so it never shows sameness."""
    reasons = {entry.reason for entry in recorded if entry.reason}
    return bool(reasons) and finding.reason not in (None, "paused", "not_seen", *reasons)


def _is_about_this_failure(known: KnownBug, finding: Finding, context: Context) -> bool:
    """A person's bug from long before may be about anything that the task ever did."""
    if not known.is_peoples or finding.subject in known.outstanding:
        return True
    was_reported_there = finding.subject in known.histories and not known.bug.is_open
    if was_reported_there or context.known.is_tagged(known.bug):
        return True
    return (known.last_worked_on or known.bug.created) >= finding.since - SHORTLY_BEFORE


def _follow_duplicates(known: KnownBug, finding: Finding, context: Context) -> Match:
    chain = context.known.duplicate_chain(known)
    target, group = chain[-1], context.confidential_group
    # Its owners would join the target, whose task may be confidential although it is green today.
    is_barred = group in target.bug.groups and group not in known.bug.groups
    is_barred = is_barred and finding.subject not in target.histories
    is_barred = is_barred and not context.confidentiality.covers(finding)
    if target.is_overflow or is_barred or not may_hold(target, finding, context):
        chain = [known]
    histories = [*filter(None, (link.histories.get(finding.subject) for link in chain))]
    entries = tuple(entry for history in histories for entry in history.entries)
    return Match(
        known=chain[-1],
        closed=max(link.bug.resolved for link in chain),
        entries=entries,
        has_recovered=bool(histories) and max(histories, key=lambda h: h.told).has_recovered,
        is_latecomer=known.is_incident and not entries,
        is_incident=known.is_incident or chain[-1].is_incident,
    )


def _rank(match: Match, finding: Finding) -> tuple[object, ...]:
    is_open, is_own, is_the_tasks, when, bug_id = precedence(match.known)
    is_reported = is_open and finding.subject in match.known.outstanding
    return is_open, is_own, is_the_tasks, is_reported, when if is_open else match.closed, bug_id
