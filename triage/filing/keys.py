"""The key that a bug is filed under, its alias and its security groups.

Findings with one key share a bug. Released bugs hold these keys, so the way they are made must not
change.
"""

from triage.filing.decisions import Context
from triage.filing.known import INCIDENT, OVERFLOW, KnownBugs
from triage.filing.record import digest
from triage.model import Finding
from triage.rules import split_owners


def owner_key(finding: Finding, context: Context) -> str:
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


def incident_key(finding: Finding, context: Context) -> str | None:
    """Members whose bugs need different security groups stay apart."""
    if finding.incident is None:
        return None
    return INCIDENT + digest(context.known.airflow, finding.incident, *_audience(finding, context))


def overflow_key(finding: Finding, context: Context) -> str:
    return OVERFLOW + digest(context.known.airflow, *_audience(finding, context))


def security_groups(findings: list[Finding], context: Context) -> tuple[str, ...]:
    """Return all that apply or, where each would let more people in, the most specific."""
    is_confidential = any(map(context.confidentiality.covers, findings))
    levels = [
        {context.confidential_group} if is_confidential and context.confidential_group else set(),
        {group for finding in findings for group in finding.policy.groups},
        set(context.settings.bugzilla.groups),
    ]
    if context.known.any_group_may_read:
        levels = [level for level in levels if level][:1]
    return tuple(sorted({group for level in levels for group in level}))


def alias_stem(key: str) -> str:
    return f"triage-{key}-"


def next_alias(key: str, known: KnownBugs) -> str:
    """Two runs that know of the same bugs choose the same alias, and only one can have it."""
    stem = alias_stem(key)
    counters = (alias.removeprefix(stem) for alias in known.aliases_under(stem))
    used = (int(counter) for counter in counters if 0 < len(counter) <= 6)
    return f"{stem}{max(used, default=0) + 1}"


def _audience(finding: Finding, context: Context) -> list[str]:
    """Return what sets its bug apart from the site's usual ones."""
    confidential = ["confidential"] if context.confidentiality.covers(finding) else []
    return [*confidential, *sorted(finding.policy.groups)]
