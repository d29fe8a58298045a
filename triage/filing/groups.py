"""Which findings share a bug, where it is filed, and the alias that makes filing happen once."""

import hashlib
import re
from collections.abc import Sequence

from triage.filing.known import KnownBugs
from triage.filing.situation import Group, Situation
from triage.model import Finding
from triage.rules import split_owners


def digest(*parts: object) -> str:
    text = "\0".join(map(str, parts))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def group_key(finding: Finding, situation: Situation) -> str:
    """By owner and DAG. Files that belong to no DAG go together if they fail the same way."""
    subject = finding.subject
    fingerprint = finding.cause.fingerprint if finding.cause else None
    alike = (fingerprint or subject.name) if subject.scope == "file" else ""
    return digest(
        situation.known.airflow,
        finding.dag_id or f"{subject.scope}/{alike}",
        ",".join(sorted(split_owners(finding.owner.lower()))),
        situation.confidentiality.covers(finding),
    )


def outage_key(finding: Finding, situation: Situation) -> str | None:
    """By infrastructure cause. Findings whose bugs are restricted differently stay apart."""
    cause = finding.cause
    if cause is None or cause.kind != "infrastructure" or not cause.fingerprint:
        return None
    restricted_to = restrictions([finding], situation)
    return "outage-" + digest(situation.known.airflow, cause.fingerprint, *restricted_to)


def overflow_key(situation: Situation) -> str:
    return "overflow-" + digest(situation.known.airflow)


def route(key: str, findings: Sequence[Finding], situation: Situation) -> Group:
    """The worst finding's rules choose the product, unless the bug is not about one DAG."""
    own = situation.settings.bugzilla
    policies = [finding.policy for finding in findings if not key.startswith("outage")]
    ruled = next((policy for policy in policies if policy.product or policy.component), None)
    return Group(
        key=key,
        product=(ruled and ruled.product) or own.product or "",
        component=(ruled and ruled.component) or own.component or "",
        groups=restrictions(findings, situation),
    )


def restrictions(findings: Sequence[Finding], situation: Situation) -> tuple[str, ...]:
    """All the groups that apply or, where each would let more people in, the most specific."""
    is_confidential = any(map(situation.confidentiality.covers, findings))
    levels = [
        {situation.confidential_group}
        if is_confidential and situation.confidential_group
        else set(),
        {group for finding in findings for group in finding.policy.groups},
        set(situation.settings.bugzilla.groups),
    ]
    if situation.known.any_group_may_read:
        levels = [level for level in levels if level][:1]
    return tuple(sorted(group for level in levels for group in level))


def alias_stem(key: str) -> str:
    return f"triage-{key}-"


def next_alias(key: str, known: KnownBugs) -> str:
    """Two runs that know of the same bugs choose the same alias, and only one can have it."""
    stem = alias_stem(key)
    counter = re.compile(rf"{stem}([0-9]{{1,6}})", re.IGNORECASE)
    aliases = (alias for each in known.bugs.values() for alias in each.bug.aliases)
    used = [int(found[1]) for alias in aliases if (found := counter.fullmatch(alias))]
    return f"{stem}{max(used, default=0) + 1}"
