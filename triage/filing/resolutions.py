"""Which failures a closed bug still covers. docs/reference/bug-life.md has the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import chain

from triage.filing.decisions import Context
from triage.filing.matching import Match, has_other_reason, made_exact_by, same_cause
from triage.filing.watching import TIME_TO_DEPLOY
from triage.model import Finding, Occurrence

_ABOUT_NOW = timedelta(hours=1)
_ENDED = (None, "failed", "up_for_retry", "upstream_failed")


@dataclass(frozen=True, kw_only=True)
class Cover:
    """What a finding's closed bugs make of it."""

    match: Match  # The bug that decides what is done.
    is_whole: bool  # Each failure is covered by some bug.
    is_other_cause: bool = False


def cover_of(finding: Finding, closed: Sequence[Match], context: Context) -> Cover:
    """Judge each failure by itself, since one task can have a WONTFIX and a FIXED cause at once."""
    closed = [_made_exact(match, finding) for match in closed]
    declined_first = sorted(closed, key=lambda match: not match.is_declined)
    covering = []
    for failure in reversed(finding.occurrences or (None,)):
        match = next((m for m in declined_first if _covers(m, finding, failure, context)), None)
        if match is None:
            is_other = _is_same(closed[0], finding, failure) is False
            return Cover(match=closed[0], is_whole=False, is_other_cause=is_other)
        covering.append(match)
    fixed = (match for match in covering if not match.is_declined)
    unsaid = (match for match in covering if match.taken_to_decline)
    return Cover(match=next(chain(unsaid, fixed), covering[0]), is_whole=True)


def _made_exact(match: Match, finding: Finding) -> Match:
    """A WONTFIX is for one cause. If several fit its fingerprint, it is the one that came first."""
    if match.known.bug.resolution != "WONTFIX":
        return match
    for cause in filter(None, (*(red.cause for red in finding.occurrences), finding.cause)):
        if replaces := made_exact_by([cause], match.entries):
            exact = replace(match.entries[-1], cause=cause.fingerprint, replaces=replaces)
            return replace(match, entries=(*match.entries, exact), taken_to_decline=cause)
    return match


def _covers(match: Match, finding: Finding, failure: Occurrence | None, context: Context) -> bool:
    """`failure` is None for something with no runs, such as a file, which is failing now."""
    known, now = match.known, context.diagnosis.now
    if known.was_resolved_by_the_bot:  # Unless a later run of the bot did that, it is red again.
        return match.closed > now
    is_wontfix = known.bug.resolution == "WONTFIX"
    if finding.kind == "needs_clearing" or (failure and failure.state in ("success", "skipped")):
        # Its root is green, so only a newer run is a new failure.
        date = _first_due(failure, match) if failure else finding.since
        # Its own cause is not known. That of the task's red runs is the best guess.
        is_declined = is_wontfix and bool(same_cause(finding.cause, match.entries))
        return is_declined or date <= match.closed + TIME_TO_DEPLOY
    is_same = _is_same(match, finding, failure)
    if is_same is False:
        return False
    if not match.is_declined:
        began = (failure.began or failure.at) if failure else now
        was_rerun = failure is not None and failure.was_cleared and began > match.closed
        return began <= match.closed + TIME_TO_DEPLOY and not was_rerun
    # A log that cannot be read today may well have the cause that was declined.
    is_unread = is_same is None and context.diagnosis.rests_on_gap(finding.subject)
    if is_wontfix and (is_same or is_unread):
        return True
    return _is_unbroken_since_closing(match, finding, failure, context)


def _first_due(failure: Occurrence, match: Match) -> datetime:
    """A logical date may be long before its run. The start of a first try tells better."""
    is_recorded = any(entry.first <= failure.logical_date <= entry.last for entry in match.entries)
    first_try = failure.began if failure.try_number == 1 and not is_recorded else None
    return first_try or failure.logical_date


def _is_same(match: Match, finding: Finding, failure: Occurrence | None) -> bool | None:
    if failure and any(
        entry.first <= failure.logical_date <= entry.last
        and failure.at.replace(microsecond=0) <= entry.at
        for entry in match.entries
    ):
        return True  # The bug names this very try.
    has_own = failure and failure.cause and failure.cause.fingerprint
    # A failed try whose log was not read is taken to be like the latest. One that is stuck is not.
    is_stuck = failure and failure.state not in _ENDED
    cause = failure.cause if failure and (has_own or is_stuck) else finding.cause
    if match.is_latecomer and cause == finding.cause:
        return True if cause and cause.fingerprint else None
    is_same = same_cause(cause, match.entries)
    return False if is_same is None and has_other_reason(finding, match.entries) else is_same


def _is_unbroken_since_closing(
    match: Match, finding: Finding, failure: Occurrence | None, context: Context
) -> bool:
    """Say whether it was failing when the bug was closed, and did not succeed before this try."""
    if failure is None:
        # Where Airflow cannot say when something last worked, `since` is always about now.
        broke_later = match.closed < finding.since < context.diagnosis.now - _ABOUT_NOW
        return not broke_later and not match.has_recovered
    began = failure.began or failure.at
    if began <= match.closed:
        return True
    successes = (failure.previous_success, finding.last_success)
    success = max((moment for moment in successes if moment and moment < began), default=None)
    if success is None and not _may_reach_back(match, finding, context):
        return False
    failures = [finding.since, *(entry.at for entry in match.entries)]
    return any(at <= match.closed and (success is None or success < at) for at in failures)


def _may_reach_back(match: Match, finding: Finding, context: Context) -> bool:
    """No success shows, but Airflow may have deleted one, or the task may run very seldom.

    A series that began after the bug was closed is new, and has a bug before it is `lookback` old.
    """
    began = min(finding.since, finding.series.began) if finding.series else finding.since
    first_run = finding.occurrences[0].logical_date
    is_recorded = any(first_run <= entry.last for entry in match.entries)
    is_long = began < context.diagnosis.now - context.settings.lookback
    histories = (bug.histories.get(finding.subject) for bug in context.known.about(finding.subject))
    was_filed_since = any(h.latest.at > match.closed for h in histories if h)
    return not was_filed_since and (began <= match.closed or is_recorded or is_long)
