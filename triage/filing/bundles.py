"""Which findings share a bug, where that bug is filed, and the alias that files it only once.

Findings that share a bug are a bundle, and have one key. Released bugs hold these keys, so the
way they are made must not change.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from triage.filing.decisions import Context, FindingDecision, Write
from triage.filing.known import OUTAGE, OVERFLOW, KnownBug, KnownBugs, precedence
from triage.filing.lifecycle import in_open_bug, in_outage
from triage.filing.matching import may_hold
from triage.filing.record import digest
from triage.model import Finding, Message, Subject
from triage.rules import split_owners

OUTAGE_DAGS = 5
MOST_WAITING = 1000  # This keeps the overflow bug's record within a comment.


def bundle(
    decisions: Sequence[FindingDecision], context: Context
) -> tuple[list[FindingDecision], dict[Subject, str]]:
    """Put each finding that has no open bug in an outage, in its bundle's bug, or in a new one.

    Return the decisions as they now are, and the key of each one that is still to be filed.
    """
    outages = _outages(decisions, context)
    why = Message("decision.outage", dags=OUTAGE_DAGS)
    decisions = [
        in_outage(d, outages[d.subject], why, context) if d.subject in outages else d
        for d in decisions
    ]
    reopened = {d.known.id for d in decisions if d.known and d.action == "reopen"}
    placed, keys = [], {}
    for decision in decisions:
        finding, known = decision.finding, decision.known
        if decision.action == "file":
            key = outages.get(finding.subject) or _bundle_key(finding, context)
            if open_bug := _open_bug(key, finding, context, reopened):
                decision = _join(decision, open_bug, context)
            else:
                keys[finding.subject] = key
        elif known and known.id in reopened and decision.status == "fixed_not_cleared":
            # The next run would find this bug open, so say now what it would say.
            decision = in_open_bug(decision, known, context)
        placed.append(decision)
    return placed, keys


def new_bug(key: str, decisions: Sequence[FindingDecision], context: Context) -> Write:
    """The worst finding's rules choose the product, unless the bug is about an outage."""
    own, is_outage = context.settings.bugzilla, key.startswith(OUTAGE)
    findings = [decision.finding for decision in decisions]
    policies = [finding.policy for finding in findings if not is_outage]
    ruled = next((policy for policy in policies if policy.product or policy.component), None)
    return Write(
        action="file",
        key=key,
        product=(ruled and ruled.product) or own.product or "",
        component=(ruled and ruled.component) or own.component or "",
        groups=_security_groups(findings, context),
        broken=tuple(decisions),
        elsewhere=_dags_hit_elsewhere(findings[0], context) if is_outage else 0,
    )


def alias_stem(key: str) -> str:
    return f"triage-{key}-"


def next_alias(key: str, known: KnownBugs) -> str:
    """Two runs that know of the same bugs choose the same alias, and only one can have it."""
    stem = alias_stem(key)
    counter = re.compile(rf"{stem}([0-9]{{1,6}})", re.IGNORECASE)
    aliases = (alias for known_bug in known.bugs.values() for alias in known_bug.bug.aliases)
    used = [int(found[1]) for alias in aliases if (found := counter.fullmatch(alias))]
    return f"{stem}{max(used, default=0) + 1}"


def _bundle_key(finding: Finding, context: Context) -> str:
    """Findings go together by owner and DAG, and files with no DAG if they fail the same way."""
    subject = finding.subject
    fingerprint = finding.cause.fingerprint if finding.cause else None
    alike = (fingerprint or subject.name) if subject.scope == "file" else ""
    return digest(
        context.known.airflow,
        finding.dag_id or f"{subject.scope}/{alike}",
        ",".join(sorted(split_owners(finding.owner.lower()))),
        context.confidentiality.covers(finding),
    )


def _security_groups(findings: Sequence[Finding], context: Context) -> tuple[str, ...]:
    """Return all that apply or, where each would let more people in, the most specific."""
    is_confidential = any(map(context.confidentiality.covers, findings))
    levels = [
        {context.confidential_group} if is_confidential and context.confidential_group else set(),
        {group for finding in findings for group in finding.policy.groups},
        set(context.settings.bugzilla.groups),
    ]
    if context.known.any_group_may_read:
        levels = [level for level in levels if level][:1]
    return tuple(sorted(group for level in levels for group in level))


def _open_bug(
    key: str, finding: Finding, context: Context, reopened: Set[int] = frozenset()
) -> KnownBug | None:
    usable = (
        known
        for known in context.known.filed_under(key)
        if (known.bug.is_open or known.id in reopened) and may_hold(known, finding, context)
    )
    return max(usable, key=precedence, default=None)


def _join(decision: FindingDecision, known: KnownBug, context: Context) -> FindingDecision:
    if decision.subject in known.histories:
        return in_open_bug(decision, known, context)
    why = Message("decision.join", bug=known.id, is_outage=known.is_outage, dag=decision.dag_id)
    return replace(decision, action="comment", why=why, known=known)


# An outage bug is shared by many DAGs that fail with one infrastructure cause.


def _outages(decisions: Sequence[FindingDecision], context: Context) -> dict[Subject, str]:
    """Return the outage key of each finding that is part of an outage."""
    by_cause = defaultdict(list)
    for decision in decisions:
        cause, key = decision.finding.cause, _outage_key(decision.finding, context)
        if cause and key:
            by_cause[cause.fingerprint].append((decision, key))
    outages = {}
    for hit in by_cause.values():
        unfiled = [(d, key) for d, key in hit if d.action in ("file", "reopen")]
        dags = {d.subject.name for d, _ in hit if d.known and _is_open_outage(d.known)}
        dags |= {d.subject.name for d, _ in unfiled}
        for decision, key in unfiled:
            if len(dags) >= OUTAGE_DAGS or _open_bug(key, decision.finding, context):
                outages[decision.subject] = key
    return outages


def _outage_key(finding: Finding, context: Context) -> str | None:
    """Findings whose bugs need different security groups stay apart."""
    cause = finding.cause
    if cause is None or cause.kind != "infrastructure" or not cause.fingerprint:
        return None
    security_groups = _security_groups([finding], context)
    return OUTAGE + digest(context.known.airflow, cause.fingerprint, *security_groups)


def _is_open_outage(known: KnownBug) -> bool:
    return known.is_outage and known.bug.is_open


def _dags_hit_elsewhere(member: Finding, context: Context) -> int:
    """Count the DAGs that share this member's cause, and need other security groups."""
    fingerprint, key = member.cause and member.cause.fingerprint, _outage_key(member, context)
    alike = (
        f for f in context.diagnosis.findings if f.cause and f.cause.fingerprint == fingerprint
    )
    return len({finding.subject.name for finding in alike if _outage_key(finding, context) != key})


# The overflow bug lists the bundles that `max_new_bugs` left out. It never counts as a match.


def overflow_write(left_out: Sequence[Write], context: Context) -> Write | None:
    key = OVERFLOW + digest(context.known.airflow)
    waiting = tuple(tuple(decision.finding for decision in write.broken) for write in left_out)
    known = max(context.known.filed_under(key), key=precedence, default=None)
    listed: set[str] = set()
    for _, record in known.records if known else ():
        listed = set() if record.recovered else listed | set(record.waiting)
    if not set(waiting_marks(waiting, context)) <= listed:
        if known and known.bug.is_open:
            return Write.to(known, "comment", waiting=waiting)
        return replace(new_bug(key, (), context), waiting=waiting)
    if known and known.bug.is_open and listed and not waiting and _sees_all(listed, context):
        return Write.to(known, "resolve" if known.is_untouched else "comment")
    return None


def waiting_marks(waiting: Iterable[Sequence[Finding]], context: Context) -> tuple[str, ...]:
    """Name bundles for the record. A hash could be guessed, so confidential ones are all `c`."""
    marks = (
        "c" if context.confidentiality.covers(worst) else _bundle_key(worst, context)[:6]
        for worst, *_ in waiting
    )
    return tuple(dict.fromkeys(marks))[:MOST_WAITING]


def _sees_all(listed: set[str], context: Context) -> bool:
    """Say whether this run can tell that none of the listed bundles still waits."""
    selections = {
        context.selected(finding.dag_id, finding.owner)
        for finding in context.diagnosis.findings
        if listed.intersection(waiting_marks([[finding]], context))
    }
    is_selected = all(selections) if selections else context.selected(None, "")
    return is_selected and context.diagnosis.complete
