"""What is done about something that is broken: file a bug, comment, reopen, or nothing."""

from dataclasses import replace
from datetime import timedelta

from triage.filing.decisions import Context, FindingDecision, News
from triage.filing.known import History, KnownBug
from triage.filing.matching import (
    Match,
    has_left,
    has_other_reason,
    made_exact_by,
    matches,
    possibly_related,
    same_cause,
    unreported,
)
from triage.filing.owners import has_owner_to_add
from triage.filing.record import entry_for
from triage.filing.resolutions import Cover, cover_of
from triage.filing.watching import TIME_TO_DEPLOY
from triage.model import Cause, Finding, Message

REOPEN_WITHIN = timedelta(days=7)
_TWO_RUNS = timedelta(days=2)


def decide(finding: Finding, context: Context) -> FindingDecision:
    """Decide on one finding by itself. `sharing` then lets several share a new bug."""
    found = matches(finding, context)
    best = found[0] if found else None
    left = (b.id for b in context.known.about(finding.subject) if has_left(b, finding, context))
    decision = FindingDecision(
        subject=finding.subject,
        owner=finding.owner,
        dag_id=finding.dag_id,
        finding=finding,
        action="none",
        status="not_filed",
        why=Message("decision.no_bug"),
        known=best.known if best else None,
        possibly_related=possibly_related(finding, best, context),
        left_incident=max(left, default=None),
    )
    if finding.withheld:
        return replace(decision, why=Message("decision.withheld", reason=finding.withheld))
    if lacks_confidential_group(finding, context):
        why = Message("decision.no_confidential_group", by_rule=finding.policy.confidential)
        return replace(decision, why=why)
    if best is None:
        left_one = Message("decision.left_incident", bug=decision.left_incident)
        return _file(decision, left_one if decision.left_incident else decision.why)
    if best.known.bug.is_open:
        return in_open_bug(decision, best.known, context)
    return _after_closing(decision, cover_of(finding, found, context), context)


def lacks_confidential_group(finding: Finding, context: Context) -> bool:
    """Say whether only a missing setting keeps this finding from being filed."""
    is_unset = not context.confidential_group
    return is_unset and not finding.withheld and context.confidentiality.covers(finding)


def _file(decision: FindingDecision, why: Message) -> FindingDecision:
    earlier = decision.known.id if decision.known else None
    return replace(
        decision, action="file", status="new", why=why, known=None, news="first", earlier=earlier
    )


def _new_causes(finding: Finding, history: History | None) -> tuple[Cause, ...]:
    told = (history.since_recovery or history.entries) if history else ()
    return tuple(c for c in finding.causes if c.fingerprint and not same_cause(c, told))


# Its bug is open.


def in_open_bug(decision: FindingDecision, known: KnownBug, context: Context) -> FindingDecision:
    """Comment only if there is news."""
    finding = decision.finding
    history = known.histories.get(finding.subject)
    news = _news(finding, history, known, context) if history else "first"
    if not news and has_owner_to_add(finding, known, context):
        news = "owner"
    new_runs = len({failure.run_id for failure in unreported(finding, history)}) if history else 0
    if news:
        why = Message(f"decision.news_{news}", bug=known.id, runs=new_runs)
    elif history and new_runs:
        due = history.told + context.settings.remind_after - context.diagnosis.now
        why = Message("decision.count_is_not_due", bug=known.id, due=due)
    else:
        why = Message("decision.no_news", bug=known.id)
    return replace(
        decision,
        action="comment" if news else "none",
        status="ongoing",
        why=why,
        known=known,
        news=news,
        new_runs=new_runs,
        new_causes=_new_causes(finding, history),
        replaces=made_exact_by(finding.causes, history.entries) if history else (),
        is_flaky=news == "flaky" or bool(history and history.latest.flaky),
    )


def _news(finding: Finding, history: History, known: KnownBug, context: Context) -> News | None:
    now = context.diagnosis.now
    if history.has_recovered:  # Unless a later run of the bot saw that, it is broken again.
        return "back" if history.told <= now else None
    if known.gone_since and known.gone_since <= now:
        return "returned"
    entry, told = entry_for(finding), history.since_recovery
    if finding.kind != "needs_clearing" and finding.reason != "paused":
        verdicts = [same_cause(cause, told) for cause in finding.causes]
        if False in verdicts or (True not in verdicts and has_other_reason(finding, told)):
            return "other_cause"
        if entry.causes and not any(earlier.causes for earlier in told):
            return "cause"
        if _failed_after_a_clear(finding, history):
            return "after_clear"
    if entry.paused and not history.latest.paused:
        return "paused"
    if entry.uncleared and not any(earlier.uncleared for earlier in told):
        return "uncleared"
    if not (failures := unreported(finding, history)):
        return None
    if known.has_relapsed and not history.latest.flaky and entry.first > history.latest.last:
        return "flaky"
    # Runs from before the recorded ones, such as a backfill's, are seen only inside the window.
    first, last_chance = min(e.first for e in told), now - context.settings.lookback + _TWO_RUNS
    would_be_lost = any(f.logical_date < first and f.at <= last_chance for f in failures)
    return "more" if would_be_lost or now - history.told >= context.settings.remind_after else None


def _failed_after_a_clear(finding: Finding, history: History) -> bool:
    last, tries = max(entry.last for entry in history.since_recovery), history.latest.try_number
    return any(
        failure.logical_date <= last and (failure.was_cleared or failure.try_number > tries)
        for failure in unreported(finding, history)
    )


# Its bugs are all closed.


def _after_closing(decision: FindingDecision, cover: Cover, context: Context) -> FindingDecision:
    match, bug = cover.match, cover.match.known.bug
    decision = replace(decision, known=match.known)
    closed = Message(
        "decision.closed_as",
        bug=bug.id,
        resolution=bug.resolution,
        original=bug.duplicate_of,
        by=None if match.known.was_resolved_by_the_bot else bug.resolved_by,
    )
    if cover.is_whole and (cause := match.taken_to_decline):
        return replace(
            decision,
            action="comment",
            news="declined",
            why=Message("decision.news_declined", closed=closed),
            new_causes=(cause,),
            replaces=match.entries[-1].replaces,
        )
    if cover.is_whole and match.is_declined:
        is_for_good = bug.resolution == "WONTFIX"
        why = Message("decision.declined", closed=closed, is_for_good=is_for_good)
        return replace(decision, why=why)
    if cover.is_whole:
        return _left_red(decision, match, closed, context)
    why = Message("decision.not_covered", closed=closed, is_other_cause=cover.is_other_cause)
    is_recent = context.diagnosis.now - bug.resolved <= REOPEN_WITHIN
    # One task does not bring an incident back, and an incident is not one task's problem.
    is_alike = match.is_incident == bool(decision.finding.incident)
    if match.is_declined or not is_recent or not is_alike:
        return _file(decision, why)
    history = match.known.histories.get(decision.subject)
    return replace(
        decision,
        action="reopen",
        status="new",
        why=why,
        news="back",
        new_causes=_new_causes(decision.finding, history),
        is_flaky=bool(history and history.latest.flaky),
    )


def _left_red(
    decision: FindingDecision, match: Match, closed: Message, context: Context
) -> FindingDecision:
    """Remind its owner once for each time that the bug is closed, when the fix can be live."""
    known = match.known
    decision = replace(decision, status="fixed_not_cleared" if known.fixed_at else "ongoing")
    is_reminded = known.reminded.get(decision.subject, known.bug.created) > match.closed
    is_due = context.diagnosis.now > match.closed + TIME_TO_DEPLOY
    if is_reminded or not is_due or not decision.finding.occurrences:
        return replace(decision, why=Message("decision.left_red", closed=closed))
    why = Message("decision.news_left_red", closed=closed)
    return replace(decision, action="comment", news="left_red", why=why)
