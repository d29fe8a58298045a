"""Holds settings against what Bugzilla has. Each function raises a Fault if they differ."""

from collections.abc import Collection
from difflib import get_close_matches

from triage.bugzilla import Bugzilla
from triage.onboarding.checklist import Fault
from triage.text import some_of


def version_of(bugzilla: Bugzilla) -> str:
    version = bugzilla.wire.read("Bugzilla.version", "/version", {}, "version")
    return f"{'BMO' if bugzilla.wire.is_bmo else 'version'} {version}"


def own_groups(bugzilla: Bugzilla) -> set[str]:
    asked = {"names": [bugzilla.account], "include_fields": ["groups"]}
    users = bugzilla.wire.read("User.get", "/user", asked, "users")
    return {group["name"] for user in users for group in user.get("groups", ())}


def confirm_product(bugzilla: Bugzilla, product: str) -> None:
    asked = {"type": "enterable", "include_fields": ["name"]}
    products = bugzilla.wire.read("Product.get", "/product", asked, "products")
    names = [each["name"] for each in products]
    confirm_choice(product, names, f"{bugzilla.account} can file in no product")


def confirm_component(bugzilla: Bugzilla, product: str, component: str) -> None:
    names = active(bugzilla, product, "components")
    confirm_choice(component, names, f'"{product}" has no active component')


def confirm_group(bugzilla: Bugzilla, group: str) -> None:
    """Only an administrator may list groups, so a missing one looks like one that is not joined."""
    try:
        confirm_choice(group, sorted(own_groups(bugzilla)), f"{bugzilla.account} is in no group")
    except Fault as fault:
        raise Fault(
            str(fault), f"{fault.fix} If the name is right, have the account added to it."
        ) from None


def active(bugzilla: Bugzilla, product: str, part: str) -> list[str]:
    """A product's components or versions that take new bugs."""
    listed = bugzilla.catalog.product(product).get(part, ())
    return [each["name"] for each in listed if each.get("is_active", True)]


def confirm_choice(name: str, choices: Collection[str], lacking: str) -> None:
    if name.lower() in map(str.lower, choices):  # As Bugzilla compares them.
        return
    if near := get_close_matches(name, choices, n=1):
        fix = f'Did you mean "{near[0]}"?'
    else:
        fix = f"It has: {some_of(choices, 12)}." if choices else "It has none."
    raise Fault(f'{lacking} "{name}"', fix)
