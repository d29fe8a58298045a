"""A bug's lifecycle: when it is filed, commented on, reopened and resolved."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from datetime import datetime, timedelta

from triage.filing.decisions import Action, Context, Decision, FindingDecision, News, Write
from triage.filing.known import FIXED, History, KnownBug, precedence
from triage.filing.matching import Match, best_match, may_hold, possibly_related, same_cause
from triage.filing.record import entry_for
from triage.model import Finding, Message, Occurrence, RecordedRuns, Recovery, Subject

TIME_TO_DEPLOY = timedelta(hours=1)  # A failure this soon after FIXED ran the old code.
REOPEN_WITHIN = timedelta(days=7)
CLEAN_DAYS = timedelta(days=7)  # A bug that has relapsed waits this long before it is resolved.
_ABOUT_NOW = timedelta(hours=1)


def decide(finding: Finding, context: Context) -> FindingDecision:
    """Decide on one finding by itself. `bundles` then lets several share a new bug."""
    match = best_match(finding, context)
    decision = FindingDecision(
        subject=finding.subject,
        owner=finding.owner,
        dag_id=finding.dag_id,
        finding=finding,
        action="none",
        status="not_filed",
        why=Message("decision.no_bug"),
        known=match.known if match else None,
        possibly_related=possibly_related(finding, match, context),
    )
    if finding.withheld:
        return replace(decision, why=Message("decision.withheld", reason=finding.withheld))
    if lacks_confidential_group(finding, context):
        why = Message("decision.no_confidential_group", by_rule=finding.policy.confidential)
        return replace(decision, why=why)
    if match is None:
        return _file(decision, decision.why)
    if match.known.bug.is_open:
        return in_open_bug(decision, match.known, context)
    if match.is_declined:
        return _after_declined(decision, match, context.diagnosis.now)
    return _after_fixed(decision, match, context)


def lacks_confidential_group(finding: Finding, context: Context) -> bool:
    """Say whether only a missing setting keeps this finding from being filed."""
    is_unset = not context.confidential_group
    return is_unset and not finding.withheld and context.confidentiality.covers(finding)


def _file(decision: FindingDecision, why: Message) -> FindingDecision:
    earlier = decision.known.id if decision.known else None
    return replace(
        decision, action="file", status="new", why=why, known=None, news="first", earlier=earlier
    )


# Broken, and its bug is open.


def in_open_bug(decision: FindingDecision, known: KnownBug, context: Context) -> FindingDecision:
    """Comment only if there is news."""
    finding = decision.finding
    history = known.histories.get(finding.subject)
    news = _news(finding, history, known, context) if history else "first"
    new_runs = len({failure.run_id for failure in _unreported(finding, history)}) if history else 0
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
        status="fixed_not_cleared" if entry_for(finding).uncleared else "ongoing",
        why=why,
        known=known,
        news=news,
        new_runs=new_runs,
        is_flaky=news == "flaky" or bool(history and history.latest.flaky),
    )


def _news(finding: Finding, history: History, known: KnownBug, context: Context) -> News | None:
    if history.has_recovered:
        return "back" if _has_failed_since(finding, history) else None
    entry, told = entry_for(finding), history.since_recovery
    if finding.kind != "needs_clearing" and finding.reason != "paused":
        if same_cause(entry, told) is False:
            return "other_cause"
        if entry.cause and not any(earlier.cause for earlier in told):
            return "cause"
        if _failed_after_a_clear(finding, history):
            return "after_clear"
    if entry.paused and not history.latest.paused:
        return "paused"
    if entry.uncleared and not any(earlier.uncleared for earlier in told):
        return "uncleared"
    if not _unreported(finding, history):
        return None
    if known.has_relapsed and not history.latest.flaky and entry.first > history.latest.last:
        return "flaky"
    return "more" if context.diagnosis.now - history.told >= context.settings.remind_after else None


def _unreported(finding: Finding, history: History) -> list[Occurrence]:
    """Return its failures since the last one that the bug was told of."""
    if finding.kind == "needs_clearing":
        return []
    reported = max(entry.at for entry in history.entries)
    return [f for f in finding.occurrences if f.at.replace(microsecond=0) > reported]


def _has_failed_since(finding: Finding, history: History) -> bool:
    if finding.kind == "needs_clearing":
        return entry_for(finding).last > max(entry.last for entry in history.entries)
    # With no runs to date it, such as a file that does not import, it is failing now.
    return not finding.occurrences or bool(_unreported(finding, history))


def _failed_after_a_clear(finding: Finding, history: History) -> bool:
    last = max(entry.last for entry in history.since_recovery)
    return any(
        failure.logical_date <= last and failure.try_number > history.latest.try_number
        for failure in _unreported(finding, history)
    )


# Broken, and its bug is closed.


def _after_fixed(decision: FindingDecision, match: Match, context: Context) -> FindingDecision:
    known = match.known
    closed = {"bug": known.id, "resolution": known.bug.resolution}
    if not _failed_after_the_fix(decision.finding, match, context.diagnosis.now):
        why = Message("decision.fixed", **closed)
        return replace(decision, status="fixed_not_cleared", why=why)
    if known.is_outage:  # One task does not bring an outage back; `in_outage` is for many.
        return _file(decision, Message("decision.after_outage", **closed))
    if _can_reopen(known, context):
        return _reopen(decision, known, Message("decision.reopen", **closed))
    return _file(decision, Message("decision.fixed_long_ago", days=REOPEN_WITHIN.days, **closed))


def in_outage(
    decision: FindingDecision, key: str, why_file: Message, context: Context
) -> FindingDecision:
    """Reopen the outage's last bug if it was fixed a short while ago, or else file a new one."""
    last = max(context.known.filed_under(key), key=precedence, default=None)
    if last and _can_reopen(last, context) and may_hold(last, decision.finding, context):
        return _reopen(decision, last, Message("decision.outage_is_back", bug=last.id))
    return replace(decision, action="file", why=why_file, known=None, news="first")


def _can_reopen(known: KnownBug, context: Context) -> bool:
    bug = known.bug
    return bug.resolution in FIXED and context.diagnosis.now - bug.resolved <= REOPEN_WITHIN


def _reopen(decision: FindingDecision, known: KnownBug, why: Message) -> FindingDecision:
    history = known.histories.get(decision.subject)
    return replace(
        decision,
        action="reopen",
        status="new",
        why=why,
        known=known,
        news="back",
        is_flaky=bool(history and history.latest.flaky),
        earlier=None,
    )


def _failed_after_the_fix(finding: Finding, match: Match, now: datetime) -> bool:
    history = match.known.histories.get(finding.subject)
    if history and history.has_recovered and match.known.was_resolved_by_the_bot:
        # The bot saw the fix at work, so no time is allowed for deploying it.
        return _has_failed_since(finding, history)
    if finding.kind == "needs_clearing":  # Only a run that is newer than the fix is a new failure.
        failed = entry_for(finding).last
    else:
        failed = finding.latest if finding.occurrences else now
    return failed > match.closed + TIME_TO_DEPLOY


def _after_declined(decision: FindingDecision, match: Match, now: datetime) -> FindingDecision:
    finding, bug = decision.finding, match.known.bug
    closed = Message(
        "decision.closed_as", bug=bug.id, resolution=bug.resolution, original=bug.duplicate_of
    )
    if match.same_cause or finding.kind == "needs_clearing":
        return replace(decision, why=Message("decision.declined", closed=closed))
    if match.same_cause is False:
        return _file(decision, Message("decision.declined_other_cause", closed=closed))
    if _recovered_and_broke_again(finding, match.closed, now):
        return _file(decision, Message("decision.declined_broke_again", closed=closed))
    return replace(decision, why=Message("decision.declined_still_broken", closed=closed))


def _recovered_and_broke_again(finding: Finding, closed: datetime, now: datetime) -> bool:
    if finding.occurrences:
        return finding.last_success is not None and closed < finding.last_success <= finding.latest
    # Where Airflow cannot say when something last worked, `since` is always about now.
    return closed < finding.since < now - _ABOUT_NOW


# Recovered, and its bug is open.


def decide_recoveries(context: Context, in_use: Set[int]) -> tuple[list[Decision], list[Write]]:
    """Decide on what has recovered. `in_use` holds the bugs that some finding belongs to."""
    broken = {finding.subject for finding in context.diagnosis.findings}
    looked_up = {r.subject: r for r in context.known.recorded_runs if r.subject not in broken}
    decisions: dict[Subject, Decision] = {}
    writes = []
    for known in sorted(context.known.bugs.values(), key=precedence):
        recoveries = dict(_recoveries_in(known, looked_up, context)) if known.bug.is_open else {}
        if not recoveries:
            continue
        action, why = _after_recovery(known, recoveries, context, is_in_use=known.id in in_use)
        recovered = tuple(
            Decision(
                subject=subject,
                owner=known.histories[subject].latest.owner,
                dag_id=known.histories[subject].latest.dag_id,
                recovery=recovery,
                action=action,
                status="recovered",
                why=why,
                known=known,
            )
            for subject, recovery in recoveries.items()
        )
        if action != "none":
            writes.append(Write.to(known, action, recovered=recovered))
        for decision in recovered:
            # Of several bugs about one subject, the report shows one that is written to.
            is_shown = action != "none" or decision.subject not in decisions
            if is_shown and context.selected(decision.dag_id, decision.owner):
                decisions[decision.subject] = decision
    return [decisions[s] for s in context.diagnosis.recoveries if s in decisions], writes


def _recoveries_in(
    known: KnownBug, looked_up: Mapping[Subject, RecordedRuns], context: Context
) -> Iterator[tuple[Subject, Recovery]]:
    for subject, history in known.histories.items():
        recovery, runs = context.diagnosis.recoveries.get(subject), looked_up.get(subject)
        if (
            recovery
            and runs
            and not history.has_recovered
            # Another run of the bot may have recorded a failure since this one looked.
            and all(runs.first <= e.first and e.last <= runs.last for e in history.since_recovery)
        ):
            yield subject, recovery


def _after_recovery(
    known: KnownBug, recoveries: dict[Subject, Recovery], context: Context, *, is_in_use: bool
) -> tuple[Action, Message]:
    histories = {s: history for s, history in known.histories.items() if not history.has_recovered}
    if is_in_use or histories.keys() != recoveries.keys():
        return "none", Message("decision.recovered_in_part", bug=known.id)
    if not context.diagnosis.complete:
        return "none", Message("decision.recovered_on_partial_view")
    if not all(context.selected(h.latest.dag_id, h.latest.owner) for h in histories.values()):
        return "none", Message("decision.recovered_outside_selection", bug=known.id)
    if known.has_relapsed:
        since = max(_clean_since(histories[s], recoveries[s], context) for s in histories)
        if (left := since + CLEAN_DAYS - context.diagnosis.now) > timedelta():
            return "none", Message("decision.recovered_after_relapse", bug=known.id, left=left)
    if known.is_untouched:
        return "resolve", Message("decision.resolve", bug=known.id)
    return "comment", Message("decision.recovered_people_close", bug=known.id)


def _clean_since(history: History, recovery: Recovery, context: Context) -> datetime:
    subject = history.latest.subject
    # Another bug may have heard of a later failure.
    bugs = context.known.about(subject)
    moments = [known.histories[subject].told for known in bugs if subject in known.histories]
    if history.latest.flaky:  # Between two counts, its failures come and go with no trace.
        moments.append(history.told + context.settings.remind_after)
    if recovery.at and subject.scope != "platform":  # That would be its latest heartbeat.
        moments.append(recovery.at)
    return max(moments)
