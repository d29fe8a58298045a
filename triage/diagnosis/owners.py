"""Finds who should know of a finding, beyond the owner that Airflow names."""

import re
from dataclasses import replace

from triage.airflow.facts import DagDetails
from triage.model import Finding
from triage.rules import addresses_in, owner_names
from triage.snapshot.deployment import DEFAULT_OWNER, Deployment

# The rest of the line, and a list of items under it.
_OWNERS = re.compile(
    r"(?im)^[ \t>*_-]{0,20}owners?[*_]{0,2}:[*_]{0,2}"
    r"(.{0,2000}(?:\n{1,2}[ \t]{0,20}[-*] [^*\n].{0,200}){0,30})"
)
_SOURCE_LINK = re.compile(
    r"""(?i)\[(?:view )?source(?: code)?\]\((https?://[^\s()<>"'`]{1,500})\)"""
)
_TEAM = re.compile(r"@?([\w.-]{1,60}(?:/[\w.-]{1,100})?)")
_LINK = re.compile(r"\[([^\]]{1,200})\]\(([^)]{0,500})\)")


def with_contacts(deployment: Deployment, finding: Finding, details: DagDetails | None) -> Finding:
    """Add the owners and the source link in the task's doc_md, and addresses for `airflow`."""
    task = deployment.tasks(finding.subject.name).get(finding.task_id) if finding.task_id else None
    doc, owner = task.doc if task else "", finding.owner
    if owner == DEFAULT_OWNER:
        logged = (address for cause in finding.causes for address in cause.task_emails)
        owner = ", ".join(dict.fromkeys([*logged, *default_owner_addresses(details)])) or owner
    named = {name.lower() for name in owner_names(owner)}
    others = [*finding.also_tell, *(n for n in owners_in(doc) if n.lower() not in named)]
    link = _SOURCE_LINK.search(doc)
    return replace(
        finding,
        owner=owner,
        also_tell=tuple(dict.fromkeys(others)),
        source_url=link[1] if link else None,
    )


def default_owner_addresses(details: DagDetails | None) -> list[str]:
    """Return whom a DAG's `email` and `owner_links` name, where Airflow gives them."""
    if details is None:
        return []
    link = dict(details.owner_links).get(DEFAULT_OWNER, "")
    linked = addresses_in(link.partition("?")[0]) if link.lower().startswith("mailto:") else []
    return list(dict.fromkeys([*details.emails, *linked]))


def owners_in(doc: str) -> list[str]:
    """Return the addresses and teams after `**Owners:**`."""
    found = _OWNERS.search(doc)
    text = _LINK.sub(
        lambda link: (addresses_in(link[2]) or [link[1]])[0], found[1] if found else ""
    )
    names = (name.strip("`*- ") for name in owner_names(text))
    teams = ((name, _TEAM.fullmatch(name)) for name in names)
    return [team[1] if team else name for name, team in teams if team or addresses_in(name)]
