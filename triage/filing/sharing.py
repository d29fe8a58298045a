"""Which findings share a bug: those of one incident, and otherwise those of one owner and DAG."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from triage.filing.decisions import Context, FindingDecision, Write
from triage.filing.keys import incident_key, owner_key, security_groups
from triage.filing.known import KnownBug, precedence
from triage.filing.lifecycle import in_open_bug
from triage.filing.matching import MOST_RELATED, has_left, may_hold
from triage.grouping import grouped
from triage.model import Finding, Message, Subject


def share(
    decisions: Sequence[FindingDecision], context: Context
) -> tuple[list[FindingDecision], dict[Subject, str]]:
    """Put each finding that has no bug in an open one with its key, or else in a new one.

    Return the decisions as they now are, and the key of each one that is still to be filed.
    """
    reopened = {d.known.id for d in decisions if d.known and d.action == "reopen"}
    # A bug that holds members is the incident's, even if it was filed under an earlier key.
    holders = {
        incident_key(d.finding, context): d.known
        for d in decisions
        if d.known and d.known.is_incident and (d.known.bug.is_open or d.known.id in reopened)
    }
    placed, keys = [], {}
    for decision in decisions:
        finding, known = decision.finding, decision.known
        if decision.action == "file":
            key = incident_key(finding, context) or owner_key(finding, context)
            usable = (
                bug
                for bug in filter(None, [*context.known.filed_under(key), holders.get(key)])
                if bug.bug.is_open or bug.id in reopened
                if may_hold(bug, finding, context) and not has_left(bug, finding, context)
            )
            if open_bug := max(usable, key=precedence, default=None):
                decision = _join(decision, open_bug, context)
            else:
                keys[finding.subject] = key
                if finding.incident:
                    decision = replace(decision, why=Message("decision.incident"))
        elif known and known.id in reopened and decision.status in ("ongoing", "fixed_not_cleared"):
            # The next run would find this bug open, so say now what it would say.
            decision = in_open_bug(decision, known, context)
        placed.append(decision)
    return placed, keys


def with_links(decisions: Sequence[FindingDecision], context: Context) -> list[FindingDecision]:
    """Point each bug to the others that have its cause, once."""
    bugs = {d.subject: known for d in decisions if (known := _open_bug_of(d))}
    in_incidents = (d for d in decisions if d.finding.incident and d.subject in bugs)
    # If every member had a bug before the incident was seen, the oldest stands for it.
    main_bugs = {
        incident: min((bugs[d.subject] for d in members), key=lambda b: (not b.is_incident, b.id))
        for incident, members in grouped(in_incidents, lambda d: d.finding.incident).items()
    }
    to_be_filed = {d.finding.incident for d in decisions if d.action == "file"} - {None}

    def linked(decision: FindingDecision) -> FindingDecision:
        finding, own = decision.finding, bugs.get(decision.subject)
        others = [bugs.get(subject) for subject in finding.same_cause_as]
        if finding.incident not in to_be_filed:
            others.append(main_bugs.get(finding.incident))
        ids = sorted({bug.id for bug in others if bug and not (own and bug.id == own.id)})
        if not ids:
            return decision
        decision = replace(decision, same_cause_bugs=tuple(ids[:MOST_RELATED]))
        history = own.histories.get(decision.subject) if own else None
        if not history or decision.action != "none" or decision.status == "not_filed":
            return decision
        if {n for entry in history.entries for n in entry.see} >= set(decision.same_cause_bugs):
            return decision
        why = Message("decision.news_same_cause", other=ids[0])
        return replace(decision, action="comment", news="same_cause", why=why)

    return [linked(decision) for decision in decisions]


def new_bug(key: str, findings: list[Finding], context: Context) -> Write:
    """The worst finding's rules choose the product, unless the bug is about several DAGs."""
    own, worst = context.settings.bugzilla, findings[0]
    is_one_dags = key == owner_key(worst, context)
    policies = [finding.policy for finding in findings if is_one_dags]
    ruled = next((policy for policy in policies if policy.product or policy.component), None)
    return Write(
        action="file",
        key=key,
        product=(ruled and ruled.product) or own.product or "",
        component=(ruled and ruled.component) or own.component or "",
        groups=security_groups(findings, context),
    )


def with_incident(
    write: Write, members: Mapping[str | None, list[FindingDecision]], context: Context
) -> Write:
    """Give a write to an incident's bug the incident, and its members that are in other bugs."""
    member = next((d.finding for d in write.broken if d.finding.incident), None)
    if member is None or not write.is_incident:
        return write
    key = incident_key(member, context)
    by_key = grouped(members[member.incident], lambda d: incident_key(d.finding, context))
    return replace(
        write,
        incident=next((i for i in context.diagnosis.incidents if i.id == member.incident), None),
        linked=tuple(d for d in by_key[key] if (bug := _open_bug_of(d)) and bug.id != write.bug_id),
        elsewhere=len({d.subject.name for other in by_key if other != key for d in by_key[other]}),
    )


def _open_bug_of(decision: FindingDecision) -> KnownBug | None:
    known = decision.known
    return known if known and (known.bug.is_open or decision.action == "reopen") else None


def _join(decision: FindingDecision, known: KnownBug, context: Context) -> FindingDecision:
    if decision.subject in known.histories:
        return in_open_bug(decision, known, context)
    why = Message("decision.join", bug=known.id, is_incident=known.is_incident, dag=decision.dag_id)
    return replace(decision, action="comment", why=why, known=known)
