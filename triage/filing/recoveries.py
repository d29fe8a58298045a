"""What is done about recorded subjects that are green again, or that Airflow no longer lists."""

from collections.abc import Mapping, Sequence, Set
from datetime import datetime, timedelta

from triage.filing.decisions import Action, Context, Decision, Write
from triage.filing.known import History, KnownBug, precedence
from triage.filing.watching import is_declined_until_recovery
from triage.grouping import grouped
from triage.model import Message, RecordedRuns, Recovery, Subject

CLEAN_DAYS = timedelta(days=7)  # A bug that has relapsed waits this long before it is resolved.
GONE_FOR = timedelta(days=7)  # A bad deploy or a slow parse can hide a DAG for a while.
GONE = "no longer exists"


def decide_recoveries(context: Context, in_use: Set[int]) -> tuple[list[Decision], list[Write]]:
    """Decide on what has recovered. `in_use` holds the bugs that some finding belongs to."""
    broken = {finding.subject for finding in context.diagnosis.findings}
    not_broken = (runs for runs in context.known.recorded_runs if runs.subject not in broken)
    looked_up = grouped(not_broken, lambda runs: runs.subject)
    decisions: dict[Subject, Decision] = {}
    writes = []
    for known in sorted(filter(_awaits_recovery, context.known.bugs.values()), key=precedence):
        recoveries = _recoveries_in(known, looked_up, context)
        moved = {
            subject: successor.id
            for subject in (known.outstanding if known.is_incident and known.bug.is_open else ())
            if subject not in recoveries and (successor := context.known.successor(known, subject))
        }
        if not recoveries and not moved:
            continue
        is_whole = len(recoveries) + len(moved) == len(known.outstanding) and known.id not in in_use
        action, why = _after_recovery(known, recoveries, context, is_whole=is_whole)
        is_early = known.bug.is_open and _is_too_early_to_tell(known, context)
        made = [
            Decision(
                subject=subject,
                owner=known.histories[subject].latest.owner,
                dag_id=known.histories[subject].latest.dag_id,
                recovery=recovery,
                action=action,
                status="gone" if is_early and recovery.seen == GONE else "recovered",
                why=why,
                known=known,
            )
            for subject, recovery in recoveries.items()
        ]
        if action != "none" and (gone := tuple(d for d in made if d.status == "gone")):
            writes.append(Write.to(known, action, gone=gone))
        elif action != "none":
            writes.append(Write.to(known, action, recovered=tuple(made), moved=(*moved.items(),)))
        for decision in made:
            # Of several bugs about one subject, the report shows one that is written to.
            is_shown = action != "none" or decision.subject not in decisions
            if is_shown and context.selected(decision.dag_id, decision.owner):
                decisions[decision.subject] = decision
    return [decisions[s] for s in context.diagnosis.recoveries if s in decisions], writes


def _awaits_recovery(known: KnownBug) -> bool:
    if known.bug.is_open:
        return not known.is_overflow
    is_declined = (is_declined_until_recovery(known, h) for h in known.outstanding.values())
    return any(is_declined)


def _recoveries_in(
    known: KnownBug, looked_up: Mapping[Subject, Sequence[RecordedRuns]], context: Context
) -> dict[Subject, Recovery]:
    return {
        subject: recovery
        for subject, history in known.outstanding.items()
        if (recovery := context.diagnosis.recoveries.get(subject))
        if known.bug.is_open or is_declined_until_recovery(known, history)
        # A DAG may come back red. A file that has no error and no DAG can only break anew.
        if (known.bug.is_open or recovery.seen != GONE or subject.scope == "file")
        # Another run of the bot may have recorded a failure since this one looked.
        if any(
            all(runs.first <= e.first and e.last <= runs.last for e in history.since_recovery)
            for runs in looked_up[subject]
        )
    }


def _after_recovery(
    known: KnownBug, recoveries: dict[Subject, Recovery], context: Context, *, is_whole: bool
) -> tuple[Action, Message]:
    histories, now = known.outstanding, context.diagnosis.now
    if not known.bug.is_open:  # Each subject's cover ends by itself, whatever the others do.
        histories = {subject: histories[subject] for subject in recoveries}
    elif not is_whole:
        return "none", Message("decision.recovered_in_part", bug=known.id)
    if any(map(context.diagnosis.rests_on_gap, recoveries)):
        return "none", Message("decision.recovered_on_partial_view", bug=known.id)
    if not all(context.selected(h.latest.dag_id, h.latest.owner) for h in histories.values()):
        return "none", Message("decision.recovered_outside_selection", bug=known.id)
    if not known.bug.is_open:
        return "comment", Message("decision.recovered_after_closing", bug=known.id)
    is_gone = any(recovery.seen == GONE for recovery in recoveries.values())
    if is_gone and _is_too_early_to_tell(known, context):
        left = (known.gone_since or now) + GONE_FOR - now
        why = Message("decision.gone", bug=known.id, left=left)
        return "none" if known.gone_since else "comment", why
    if known.has_relapsed and recoveries:
        since = max(_clean_since(histories[s], recoveries[s], context) for s in recoveries)
        if (left := since + CLEAN_DAYS - now) > timedelta():
            return "none", Message("decision.recovered_after_relapse", bug=known.id, left=left)
    if known.is_untouched:
        return "resolve", Message("decision.resolve", bug=known.id, is_gone=is_gone)
    return "comment", Message("decision.recovered_people_close", bug=known.id, is_gone=is_gone)


def _is_too_early_to_tell(known: KnownBug, context: Context) -> bool:
    """Say whether what Airflow no longer lists may still come back."""
    return not known.gone_since or context.diagnosis.now - known.gone_since < GONE_FOR


def _clean_since(history: History, recovery: Recovery, context: Context) -> datetime:
    subject = history.latest.subject
    # Another bug may have heard of a later failure.
    bugs = context.known.about(subject)
    moments = [known.histories[subject].told for known in bugs if subject in known.histories]
    next_count = history.told + context.settings.remind_after
    if history.latest.flaky:  # Between two counts, its failures come and go with no trace.
        moments.append(next_count)
    if recovery.at and subject.scope != "platform":  # That would be its latest heartbeat.
        # Later runs are looked up too, so the time of the last success keeps moving.
        moments.append(min(recovery.at, next_count))
    return max(moments)
