"""An urgent bug that nobody answers is escalated, once."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from triage.filing.decisions import Context, Escalation, FindingDecision, Write
from triage.filing.known import KnownBug
from triage.filing.owners import named_accounts, owners_of, usable
from triage.model import Message, Policy

_DAY = timedelta(days=1)
_BY_TIER: dict[int | None, timedelta] = {1: _DAY, 2: 3 * _DAY}
# A daily job files a bug some minutes after it starts, and must not wait a day more for those.
_NEARLY = 0.985


def with_escalations(
    decisions: Sequence[FindingDecision], context: Context
) -> list[FindingDecision]:
    """Mark the worst overdue finding of each unanswered bug."""
    escalated: set[int] = set()
    marked = []
    for decision in decisions:
        known, allowed = decision.known, _time_allowed(decision.finding.policy)
        if (
            known
            and allowed is not None
            and known.id not in escalated
            and decision.status != "not_filed"
            and _is_unanswered(known, allowed, context.diagnosis.now)
        ):
            escalated.add(known.id)
            decision = replace(decision, unanswered_for=allowed)
            if decision.action == "none":
                why = Message("decision.news_unanswered", bug=known.id, after=allowed)
                decision = replace(decision, action="comment", news="unanswered", why=why)
        marked.append(decision)
    return marked


def escalation_in(write: Write, context: Context) -> Escalation | None:
    overdue = next((d for d in write.broken if d.unanswered_for is not None), None)
    if not overdue or overdue.unanswered_for is None or not write.known:
        return None
    bug, settings = write.known.bug, context.settings
    owners = usable(owners_of([overdue.finding], settings), context)
    # A component's default assignee is often no person, and is not put on CC.
    is_assigned = bug.assignee in (*owners, *bug.cc)
    asked = bug.assignee if is_assigned else next(iter(owners), None)
    return Escalation(
        after=overdue.unanswered_for,
        asked=asked,
        by_needinfo=context.known.is_bmo and asked is not None and not bug.needinfos,
        added=usable(named_accounts(overdue.finding.policy.escalate_to, settings), context),
    )


def working_time(start: datetime, end: datetime) -> timedelta:
    """Return the time between two moments, without Saturdays and Sundays in UTC."""

    def since_a_monday(moment: datetime) -> timedelta:
        weeks, rest = divmod(moment - datetime(2001, 1, 1, tzinfo=UTC), 7 * _DAY)
        return weeks * 5 * _DAY + min(rest, 5 * _DAY)

    return since_a_monday(end) - since_a_monday(start)


def _time_allowed(policy: Policy) -> timedelta | None:
    return _BY_TIER.get(policy.tier) if policy.escalate_after is None else policy.escalate_after


def _is_unanswered(known: KnownBug, allowed: timedelta, now: datetime) -> bool:
    if not known.bug.is_open or not known.key or any(r.escalated for _, r in known.records):
        return False
    opened = known.bug.reopened or known.bug.created
    is_answered = known.last_worked_on is not None and known.last_worked_on >= opened
    return not is_answered and opened < now and working_time(opened, now) >= allowed * _NEARLY
