"""Who is told of a bug: from Airflow's owners to Bugzilla's accounts."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from triage.bugzilla import Bugzilla, Notify
from triage.filing.decisions import Context, Write
from triage.filing.known import KnownBug, KnownBugs
from triage.filing.record import digest
from triage.model import Finding
from triage.rules import owner_names, split_owners
from triage.settings import Settings

# BMO drops long CC lists in silence until the bot's account is two days old.
_ADD_AGAIN_AFTER = timedelta(days=3)


def account_for(owner: str, settings: Settings) -> list[str]:
    """Return the addresses to tell of this owner's bugs. Bugzilla may not know them all."""
    mapped = {name.lower(): accounts for name, accounts in settings.owners.items()}
    parts = [owner] if owner.lower() in mapped else split_owners(owner)
    names = (n for part in parts for n in ([part] if part.lower() in mapped else owner_names(part)))
    addresses = (
        address.lower()
        for name in names
        for address in owner_names(mapped.get(name.lower(), name if "@" in name[1:] else ""))
    )
    return list(dict.fromkeys(addresses))


def named_accounts(names: Iterable[str | None], settings: Settings) -> list[str]:
    """Return the accounts that a rule names, directly or by way of `owners`."""
    return [a for name in names if name for a in account_for(name, settings) or [name.lower()]]


def owners_of(findings: Iterable[Finding], settings: Settings) -> list[str]:
    """Return everybody who should know of these findings, the one to assign first."""
    named = dict.fromkeys((f.policy.assign, f.owner, f.also_tell) for f in findings)
    accounts = [*named_accounts((assign for assign, _, _ in named), settings)]
    for _, owner, others in named:
        accounts += (a for name in (owner, *others) for a in account_for(name, settings))
    return list(dict.fromkeys(accounts))


def recipients(write: Write, context: Context) -> tuple[str, ...]:
    """Return the accounts that a write adds to its bug, without missing or disabled ones."""
    return usable(_accounts_to_tell(write, context), context)


def how_to_notify(write: Write, context: Context) -> Notify:
    if write.action != "file" or write.is_overflow:
        return "cc"
    is_ruled = not write.is_incident and any(f.policy.assign for f in write.findings)
    return "assign" if is_ruled else context.settings.bugzilla.notify


def has_owner_to_add(finding: Finding, known: KnownBug, context: Context) -> bool:
    # With no key, an owner who has no account cannot be told from one who has.
    missing = _not_yet_told(owners_of([finding], context.settings), known, context)
    return context.known.has_key and bool(usable(missing, context))


def usable(accounts: Iterable[str], context: Context) -> tuple[str, ...]:
    return tuple(account for account in accounts if context.known.can_log_in.get(account, True))


def account_digest(account: str) -> str:
    return digest(account)[:4]


def read_accounts(bugzilla: Bugzilla, writes: Iterable[Write], context: Context) -> KnownBugs:
    """Look up the accounts that these writes would tell, unless that has been done."""
    known = context.known
    accounts = {account for write in writes for account in _accounts_to_tell(write, context)}
    if not (unknown := accounts - known.can_log_in.keys()):
        return known
    found = bugzilla.accounts(unknown)
    return replace(known, can_log_in={**known.can_log_in, **{a: a in found for a in unknown}})


def _accounts_to_tell(write: Write, context: Context) -> list[str]:
    settings, findings = context.settings, [*write.findings, *(d.finding for d in write.linked)]
    accounts = owners_of(findings, settings)
    if write.is_incident and write.action == "file":
        # Whoever runs Airflow takes an incident, but a confidential one stays with its owners.
        is_confidential = context.confidentiality.covers(findings[0])
        platform = [] if is_confidential else account_for("airflow", settings)
        accounts = [*platform, *owners_of(findings[:1], settings), *accounts]
    escalating = (d.finding for d in write.broken if d.unanswered_for is not None)
    accounts += named_accounts((n for f in escalating for n in f.policy.escalate_to), settings)
    accounts = list(dict.fromkeys(accounts))
    return _not_yet_told(accounts, write.known, context) if write.known else accounts


def _not_yet_told(accounts: Iterable[str], known: KnownBug, context: Context) -> list[str]:
    """Somebody who has left the bug stays off it, and one whom Bugzilla drops is tried twice."""

    def is_due(account: str) -> bool:
        tries = [at for at, record in known.records if account_digest(account) in record.told]
        return not tries or (
            len(tries) < 2 and context.diagnosis.now - tries[0] >= _ADD_AGAIN_AFTER
        )

    # Where the site has an `emailsuffix`, a bug names people by what comes before the `@`.
    absent = (a for a in accounts if known.ever_on_it.isdisjoint((a, a.partition("@")[0])))
    return list(filter(is_due, absent))
