"""Checks that Bugzilla would take the bugs that the settings describe, without filing one."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

from triage import filing
from triage.airflow.facts import Dag
from triage.bugzilla import Bugzilla, connect
from triage.onboarding import bugzilla_facts as facts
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
            check.detail = f"{facts.version_of(bugzilla)} at {bugzilla.http.base_url}"
        if check.error:
            return checklist.checks
        fix = "Log in to Bugzilla as the bot, and make a key under Preferences, API Keys."
        with checklist.check("Login", FILING, fix=fix) as check:
            check.detail = f"as {bugzilla.account}"
        if not checklist.last_failed:  # BMO blocks an address that keeps sending a wrong key.
            _check_places(checklist, bugzilla, settings)
            _check_groups(checklist, bugzilla, settings, dags)
            _check_people(checklist, bugzilla, settings)
    return checklist.checks


def _check_places(checklist: Checklist, bugzilla: Bugzilla, settings: Settings) -> None:
    own = settings.bugzilla
    places = {(own.product, own.component): "Component"}
    for number, rule in enumerate(settings.rules):
        place = (rule.product or own.product, rule.component or own.component)
        places.setdefault(place, f"Component of rules[{number}]")
    for (product, component), name in places.items():
        with checklist.check(name, FILING, fix="Name a product and a component.") as check:
            if not (product and component):
                require(settings, "bugzilla", "product", "component")
            check.detail = f"{product} :: {component}"
            facts.confirm_product(bugzilla, str(product))
            facts.confirm_component(bugzilla, str(product), str(component))
            _confirm_fields(bugzilla, own, str(product))
    with checklist.check("Search", FILING, fix=_ASK_ADMIN) as check:
        if not (own.product and own.component):
            raise Untestable("it needs a product and a component")
        known = filing.read_known_bugs(bugzilla, settings, datetime.now(UTC))
        check.detail = f"{plural(len(known.bugs), 'bug')} to match failures with"


def _confirm_fields(bugzilla: Bugzilla, own: BugzillaSettings, product: str) -> None:
    if version := own.fields.get("version"):
        versions = facts.active(bugzilla, product, "versions")
        facts.confirm_choice(version, versions, f'"{product}" has no version')
    for severity in filter(None, [*own.severities.values(), own.fields.get("severity")]):
        facts.confirm_choice(severity, bugzilla.catalog.severities, "Bugzilla has no severity")


def _check_groups(
    checklist: Checklist, bugzilla: Bugzilla, settings: Settings, dags: Sequence[Dag]
) -> None:
    own = settings.bugzilla
    ruled = (group for rule in settings.rules for group in rule.groups or ())
    named = dict.fromkeys(filter(None, [*own.groups, own.confidential_group, *ruled]))
    for group in named:
        with checklist.check("Group", FILING, fix=_ASK_ADMIN) as check:
            check.detail = group
            facts.confirm_group(bugzilla, group)
    rules = Rules(settings, datetime.now(UTC).date())
    live = (dag for dag in dags if not dag.removed)
    count = sum(rules.policy(d.dag_id, d.tags, ",".join(d.owners)).confidential for d in live)
    if count and not own.confidential_group:
        with checklist.check("Confidential group", FILING, fix=_ASK_ADMIN):
            raise Fault(
                f"none is set, so no bug can be filed for {plural(count, 'confidential DAG')}",
                "Set bugzilla.confidential_group.",
            )


def _check_people(checklist: Checklist, bugzilla: Bugzilla, settings: Settings) -> None:
    if settings.bugzilla.notify == "assign":
        with checklist.check("Assigning", FILING, fix=_ASK_ADMIN) as check:
            check.detail = "the account is in editbugs"
            if "editbugs" not in facts.own_groups(bugzilla):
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
