"""Checks that Bugzilla would take the bugs that the settings describe, without filing one."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from difflib import get_close_matches

from triage import filing
from triage.airflow.facts import Dag
from triage.bugzilla import Bugzilla, connect
from triage.onboarding.checklist import Caution, Check, Checklist, Fault, Untestable
from triage.rules import Rules
from triage.settings import BugzillaSettings, Settings
from triage.settings.sources import require
from triage.text import plural, some_of

FILING = "triage run"

_ASK_ADMIN = "Show this to Bugzilla's administrator."


def check_bugzilla(settings: Settings, dags: Sequence[Dag]) -> list[Check]:
    checklist = Checklist("Bugzilla")
    with ExitStack() as stack:
        fix = "Check the bugzilla settings. `triage init` asks for each, and tries it."
        with checklist.check("Server", FILING, fix=fix) as check:
            if not settings.bugzilla.url:
                raise Caution("none is set", "To file bugs, set bugzilla.url and its login.")
            bugzilla = stack.enter_context(connect(settings, needs_component=False))
            check.detail = f"{bugzilla.version} at {bugzilla.http.base_url}"
        if check.error:
            return checklist.checks
        fix = "Log in to Bugzilla as the bot, and make a key under Preferences, API Keys."
        with checklist.check("Login", FILING, fix=fix) as check:
            check.detail = f"as {bugzilla.account}"
        if not checklist.last_failed:  # BMO blocks an address that keeps sending a wrong key.
            _check_components(checklist, bugzilla, settings)
            _check_groups(checklist, bugzilla, settings, dags)
            _check_people(checklist, bugzilla, settings)
    return checklist.checks


def _check_components(checklist: Checklist, bugzilla: Bugzilla, settings: Settings) -> None:
    site = settings.bugzilla
    places = {(site.product, site.component): "Component"}
    for number, rule in enumerate(settings.rules):
        place = (rule.product or site.product, rule.component or site.component)
        places.setdefault(place, f"Component of rules[{number}]")
    for (product, component), name in places.items():
        with checklist.check(name, FILING, fix="Name a product and a component.") as check:
            if not (product and component):
                require(settings, "bugzilla", "product", "component")
            check.detail = f"{product} :: {component}"
            confirm_product(bugzilla, str(product))
            confirm_component(bugzilla, str(product), str(component))
            _confirm_fields(bugzilla, site, str(product))
    with checklist.check("Search", FILING, fix=_ASK_ADMIN) as check:
        if not (site.product and site.component):
            raise Untestable("it needs a product and a component")
        known = filing.read_known_bugs(bugzilla, settings, datetime.now(UTC))
        check.detail = f"{plural(len(known.bugs), 'bug')} to match failures with"


def _confirm_fields(bugzilla: Bugzilla, site: BugzillaSettings, product: str) -> None:
    if version := site.fields.get("version"):
        versions = bugzilla.catalog.active(product, "versions")
        _confirm_choice(version, versions, f'"{product}" has no version')
    for severity in filter(None, [*site.severities.values(), site.fields.get("severity")]):
        _confirm_choice(severity, bugzilla.catalog.severities, "Bugzilla has no severity")


def _check_groups(
    checklist: Checklist, bugzilla: Bugzilla, settings: Settings, dags: Sequence[Dag]
) -> None:
    site = settings.bugzilla
    ruled = (group for rule in settings.rules for group in rule.groups or ())
    named = dict.fromkeys(filter(None, [*site.groups, site.confidential_group, *ruled]))
    for group in named:
        with checklist.check("Group", FILING, fix=_ASK_ADMIN) as check:
            check.detail = group
            confirm_group(bugzilla, group)
    rules = Rules(settings, datetime.now(UTC).date())
    live = (dag for dag in dags if not dag.removed)
    count = sum(rules.policy(d.dag_id, d.tags, ",".join(d.owners)).confidential for d in live)
    if count and not site.confidential_group:
        with checklist.check("Confidential group", FILING, fix=_ASK_ADMIN):
            raise Fault(
                f"none is set, so no bug can be filed for {plural(count, 'confidential DAG')}",
                "Set bugzilla.confidential_group.",
            )


def _check_people(checklist: Checklist, bugzilla: Bugzilla, settings: Settings) -> None:
    if settings.bugzilla.notify == "assign":
        with checklist.check("Assigning", FILING, fix=_ASK_ADMIN) as check:
            check.detail = "the account is in editbugs"
            if "editbugs" not in bugzilla.own_groups():
                raise Caution(
                    "without editbugs the account cannot assign bugs, so owners only get a CC",
                    "Have it added to editbugs, or set bugzilla.notify to cc.",
                )
    if settings.owners:
        with checklist.check("Owners", FILING, fix=_ASK_ADMIN) as check:
            named = {a for owner in settings.owners for a in filing.account_for(owner, settings)}
            check.detail = plural(len(named), "account")
            if unknown := sorted(named - bugzilla.accounts(named)):
                raise Caution(f"no active account: {some_of(unknown, 10)}", "Correct `owners`.")


def confirm_product(bugzilla: Bugzilla, product: str) -> None:
    products = bugzilla.catalog.enterable_products()
    _confirm_choice(product, products, f"{bugzilla.account} can file in no product")


def confirm_component(bugzilla: Bugzilla, product: str, component: str) -> None:
    components = bugzilla.catalog.active(product, "components")
    _confirm_choice(component, components, f'"{product}" has no active component')


def confirm_group(bugzilla: Bugzilla, group: str) -> None:
    """Only an administrator may list groups, so a missing one looks like one that is not joined."""
    also = " If the name is right, have the account added to it."
    _confirm_choice(
        group, sorted(bugzilla.own_groups()), f"{bugzilla.account} is in no group", also
    )


def _confirm_choice(name: str, choices: Collection[str], problem: str, also: str = "") -> None:
    """Raise a Fault unless the name is a choice. Like Bugzilla, it ignores letter case."""
    if name.lower() in map(str.lower, choices):
        return
    if near := get_close_matches(name, choices, n=1):
        fix = f'Did you mean "{near[0]}"?'
    else:
        fix = f"It has: {some_of(choices, 12)}." if choices else "It has none."
    raise Fault(f'{problem} "{name}"', fix + also)
