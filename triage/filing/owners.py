"""Who is told of a bug: from Airflow's owners to Bugzilla's accounts."""

from collections.abc import Iterable
from dataclasses import replace

from triage.bugzilla import Bugzilla
from triage.filing.decisions import Context, Write
from triage.filing.known import KnownBugs
from triage.rules import split_owners
from triage.settings import Settings


def account_for(owner: str, settings: Settings) -> list[str]:
    """Return the addresses to tell of this owner's bugs. Bugzilla may not know them all."""
    mapped = {name.lower(): accounts for name, accounts in settings.owners.items()}
    names = [owner] if owner.lower() in mapped else split_owners(owner)
    addresses = (
        address.lower()
        for name in names
        for address in split_owners(mapped.get(name.lower(), name if "@" in name[1:] else ""))
    )
    return list(dict.fromkeys(addresses))


def recipients(write: Write, context: Context) -> tuple[str, ...]:
    """Return the accounts that a write adds to its bug, without missing or disabled ones."""
    accounts = _accounts_to_tell(write, context.settings)
    return tuple(account for account in accounts if context.known.can_log_in.get(account, True))


def read_accounts(bugzilla: Bugzilla, writes: Iterable[Write], context: Context) -> KnownBugs:
    """Look up the accounts that these writes would tell, unless that has been done."""
    known = context.known
    accounts = {a for write in writes for a in _accounts_to_tell(write, context.settings)}
    if not (unknown := accounts - known.can_log_in.keys()):
        return known
    usable = bugzilla.accounts(unknown)
    return replace(known, can_log_in={**known.can_log_in, **{a: a in usable for a in unknown}})


def _accounts_to_tell(write: Write, settings: Settings) -> list[str]:
    """Only an outage bug gains owners after it is filed, and never one who has left it."""
    accounts = _accounts_of((decision.owner for decision in write.broken), settings)
    if write.known is None:
        return accounts
    if not write.is_outage or write.action != "comment":
        return []
    told = set(_accounts_of((h.latest.owner for h in write.known.histories.values()), settings))
    for change in write.known.bug.history:
        if change.field == "cc":
            told.update(change.removed.lower().split(", "))
    return [account for account in accounts if account not in told]


def _accounts_of(owners: Iterable[str], settings: Settings) -> list[str]:
    accounts = (a for owner in dict.fromkeys(owners) for a in account_for(owner, settings))
    return list(dict.fromkeys(accounts))
