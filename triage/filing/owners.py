"""From Airflow's owners to Bugzilla's accounts."""

from collections.abc import Iterable, Mapping

from triage.rules import split_owners
from triage.settings import Settings


def account_for(owner: str, settings: Settings) -> list[str]:
    """The addresses that should hear of this owner's bugs. Bugzilla may not know them all."""
    mapped = {name.lower(): accounts for name, accounts in settings.owners.items()}
    names = [owner] if owner.lower() in mapped else split_owners(owner)
    addresses = (
        address.lower()
        for name in names
        for address in split_owners(mapped.get(name.lower(), name if "@" in name[1:] else ""))
    )
    return list(dict.fromkeys(addresses))


def reachable(
    owners: Iterable[str], can_log_in: Mapping[str, bool], settings: Settings
) -> list[str]:
    """Their accounts, without those that are known to be missing or disabled."""
    accounts = dict.fromkeys(each for owner in owners for each in account_for(owner, settings))
    return [account for account in accounts if can_log_in.get(account, True)]
