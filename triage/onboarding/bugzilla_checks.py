"""Checks that Bugzilla would take the bugs that the settings describe, without filing one."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

from triage import filing
from triage.bugzilla import Bugzilla, connect
from triage.bugzilla.entry_form import EntryForm
from triage.filing.known import KnownBugs
from triage.filing.namesakes import is_newcomer
from triage.filing.owners import named_accounts
from triage.grouping import grouped
from triage.onboarding.bug_fields import confirm_fields
from triage.onboarding.checklist import (
    Caution,
    Check,
    Checklist,
    Fault,
    Untestable,
    confirm_choice,
)
from triage.onboarding.routes import Place, Route, place_of
from triage.settings import Settings
from triage.settings.sources import require
from triage.text import plural, some_of

FILING = "triage run"

_ASK_ADMIN = "Show this to Bugzilla's administrator."
_BUGS_COMPARED = 3


def check_bugzilla(settings: Settings, routes: Sequence[Route] | None) -> list[Check]:
    """`routes` is None if Airflow's DAGs could not be read."""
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
        fix = (
            "Log in to Bugzilla as the bot, and make a key under Preferences, API Keys. Set "
            "bugzilla.login to what it logs in with, which has no domain if the site has an "
            "emailsuffix."
        )
        with checklist.check("Login", FILING, fix=fix) as check:
            check.detail = f"as {bugzilla.account}"
        if not checklist.last_failed:  # BMO blocks an address that keeps sending a wrong key.
            _Filing(bugzilla, settings, routes, checklist).check_all()
    return checklist.checks


class _Filing:
    def __init__(
        self,
        bugzilla: Bugzilla,
        settings: Settings,
        routes: Sequence[Route] | None,
        checklist: Checklist,
    ) -> None:
        self._bugzilla = bugzilla
        self._form = EntryForm(bugzilla)
        self._settings = settings
        self._site = settings.bugzilla
        self._has_dags = routes is not None
        self._routes = routes or ()
        self._checklist = checklist
        self._places: list[Place] = []  # Those that exist.

    def check_all(self) -> None:
        self._check_places()
        self._check_known_bugs()
        self._check_groups()
        self._check_confidential_dags()
        self._check_people()
        with self._checklist.check("Log text", FILING, fix=_ASK_ADMIN) as check:
            check.detail = log_text_in_bugs(self._settings)

    def _check_places(self) -> None:
        settings, site = self._settings, self._site
        names = {place_of(None, settings): "Component"}
        for number, rule in enumerate(settings.rules):
            names.setdefault(place_of(rule, settings), f"Component of rules[{number}]")
        for route in self._routes:
            names.setdefault(route.place, "Component of two rules together")
        for place, name in names.items():
            fix = "Name a product and a component."
            with self._checklist.check(name, FILING, fix=fix) as check:
                if not all(place):
                    require(settings, "bugzilla", "product", "component")
                check.detail = str(place)
                confirm_product(self._bugzilla, place.product)
                confirm_component(self._bugzilla, *place)
                self._places.append(place)
                confirm_fields(self._bugzilla, self._form, site, place)
                check.detail += ", which needs no field that the bot leaves out"

    def _check_known_bugs(self) -> None:
        with self._checklist.check("Search", FILING, fix=_ASK_ADMIN) as check:
            if not (self._site.product and self._site.component):
                raise Untestable("it needs a product and a component")
            known = filing.read_known_bugs(self._bugzilla, self._settings, datetime.now(UTC))
            check.detail = f"{plural(len(known.bugs), 'bug')} to match failures with"
        if check.status == "ok":
            with self._checklist.check("Airflow's name", FILING, fix=_ASK_ADMIN) as check:
                _confirm_name(known)
                check.detail = f'no other Airflow has open bugs as "{known.airflow}"'

    def _check_groups(self) -> None:
        settings, site = self._settings, self._site
        wanted = [(site.confidential_group, site.product)]
        wanted += ((group, place.product) for place in self._places for group in site.groups)
        for rule in settings.rules:
            wanted += ((group, place_of(rule, settings).product) for group in rule.groups or ())
        for route in self._routes:
            own = site.confidential_group if route.is_confidential else None
            wanted += ((group, route.place.product) for group in (own, *route.groups))
        real = {place.product for place in self._places}
        for group, pairs in grouped(dict.fromkeys(wanted), lambda pair: pair[0]).items():
            if group:
                with self._checklist.check("Group", FILING, fix=_ASK_ADMIN) as check:
                    products = [product for _, product in pairs if product in real]
                    confirm_group(self._bugzilla, group)
                    for product in products:
                        confirm_group_in_product(self._form, group, product)
                    check.detail = ", allowed in ".join(filter(None, [group, some_of(products, 5)]))

    def _check_confidential_dags(self) -> None:
        routes = [route for route in self._routes if route.is_confidential]
        if routes and not self._site.confidential_group:
            with self._checklist.check("Confidential group", FILING, fix=_ASK_ADMIN):
                count = plural(len({route.dag_id for route in routes}), "confidential DAG")
                raise Fault(
                    f"none is set, so no bug can be filed for {count}",
                    "Set bugzilla.confidential_group.",
                )
            return
        for place in dict.fromkeys(route.place for route in routes if route.place in self._places):
            with self._checklist.check("Default CC", FILING, fix=_ASK_ADMIN):
                self._look_for_default_cc(place)

    def _look_for_default_cc(self, place: Place) -> None:
        """No Bugzilla lists a component's default CC, but it shows on every bug there."""
        bugs = self._form.newest_bugs(_BUGS_COMPARED, **place._asdict())
        told = {address for route in self._routes for address in route.addresses}
        told |= {address.partition("@")[0] for address in told} | {self._bugzilla.login}
        on_all = set.intersection(*(set(bug.cc) for bug in bugs)) - told if bugs else set()
        if on_all:
            raise Caution(
                f"{some_of(sorted(on_all), 10)} may be the default CC of {place}, being on its "
                f"newest bug{'s' * (len(bugs) > 1)}. A default CC can read confidential bugs, and "
                "is mailed them",
                "Have the administrator empty that list, or send confidential DAGs to a component "
                "of their own with a rule.",
            )
        seen = "its newest bugs show none" if bugs else "it has no bug that would show one"
        raise Untestable(
            f"Bugzilla does not list the default CC of {place}, and {seen}. Anybody on it, and the "
            "default assignee of a bug with no owner, can read confidential bugs"
        )

    def _check_people(self) -> None:
        bugzilla, settings = self._bugzilla, self._settings
        if self._site.notify == "assign" or any(rule.assign for rule in settings.rules):
            with self._checklist.check("Assigning", FILING, fix=_ASK_ADMIN) as check:
                check.detail = "the account is in editbugs"
                if "editbugs" not in bugzilla.own_groups():
                    raise Caution(
                        "without editbugs the account cannot assign bugs, so owners only get a CC",
                        "Have it added to editbugs, or set bugzilla.notify to cc.",
                    )
        ruled = (name for r in settings.rules for name in (r.assign, *(r.escalate_to or ())))
        mapped = (a for owner in settings.owners for a in filing.account_for(owner, settings))
        if named := {*mapped, *named_accounts(ruled, settings)}:
            with self._checklist.check("Owners", FILING, fix=_ASK_ADMIN) as check:
                check.detail = f"{plural(len(named), 'account')} in the settings"
                if unknown := sorted(named - bugzilla.accounts(named)):
                    raise Caution(
                        f"no active account: {some_of(unknown, 10)}",
                        "Correct `owners`, or the rule that names it.",
                    )
        with self._checklist.check("DAGs' owners", FILING, fix=_ASK_ADMIN) as check:
            check.detail = self._confirm_owners()

    def _confirm_owners(self) -> str:
        if not self._has_dags:
            raise Untestable("Airflow's DAGs and tasks could not all be read")
        routes, suffix = self._routes, self._bugzilla.email_suffix
        accounts = self._bugzilla.accounts({a for route in routes for a in route.addresses})
        if lost := [route for route in routes if accounts.isdisjoint(route.addresses)]:
            names = sorted({name for route in lost for name in route.names})
            logins = f" A login here is an address without {suffix}." if suffix else ""
            raise Caution(
                f"bugs about {plural(len({route.dag_id for route in lost}), 'DAG')} would reach no "
                f"owner, since no active account is known for {some_of(names, 10)}",
                f"Give each an account under `owners`.{logins} `triage audit` lists their DAGs.",
            )
        reached = f"every task reaches one of {plural(len(accounts), 'account')}"
        return reached + (f", whose logins leave out {suffix}" if suffix else "")


def log_text_in_bugs(settings: Settings) -> str:
    """Say which bugs quote their logs, and how to make more of them do so."""
    if settings.publish_logs:
        return "every bug quotes its log, redacted, and public ones too"
    if settings.bugzilla.groups:
        return "every bug is restricted by bugzilla.groups, so it quotes its log, redacted"
    return (
        "a public bug names the cause, but quotes no log. For log text, restrict bugs with "
        "bugzilla.groups, or set publish_logs: true if all who can read Bugzilla may read logs"
    )


def _confirm_name(known: KnownBugs) -> None:
    theirs = [bug for bug in known.bugs.values() if bug.has_our_address is False]
    is_held_back = is_newcomer(known)
    if not (ids := sorted(bug.id for bug in theirs if is_held_back or bug.bug.is_open)):
        return
    found = (
        f'an Airflow at another address has {plural(len(ids), "bug")} as "{known.airflow}", '
        f"such as bug {ids[-1]}"
    )
    fix = "If this is a second Airflow, give it a name of its own, such as `airflow.name: staging`."
    if not known.bugs[ids[-1]].is_a_namesakes:
        raise Caution(
            f"{found}, and this one would resolve them",
            f"{fix} If it is the same one at a new address, do nothing.",
        )
    fix += f" If it is the same one at a new address, set `airflow.name: {known.airflow}`."
    if is_held_back:
        raise Fault(f"{found}, so nothing would be filed", fix)
    raise Caution(f"{found}, which the bot leaves alone", fix)


def confirm_product(bugzilla: Bugzilla, product: str) -> None:
    products = bugzilla.catalog.enterable_products()
    confirm_choice(product, products, f"{bugzilla.account} can file in no product")


def confirm_component(bugzilla: Bugzilla, product: str, component: str) -> None:
    components = bugzilla.catalog.active(product, "components")
    confirm_choice(component, components, f'"{product}" has no active component')


def confirm_group(bugzilla: Bugzilla, group: str) -> None:
    """Only an administrator may list groups, so a missing one looks like one that is not joined."""
    also = " If the name is right, have the account added to it."
    confirm_choice(group, sorted(bugzilla.own_groups()), f"{bugzilla.account} is in no group", also)


def confirm_group_in_product(form: EntryForm, group: str, product: str) -> None:
    """Where Bugzilla does not list a product's groups, a bug that is in one shows it."""
    offered = form.groups_offered(product)
    if group.lower() in map(str.lower, offered or ()):
        return
    if form.newest_bugs(1, product=product, bug_group=group):
        return
    allow = "the product's Group Access Controls must let the group's members set it."
    if offered is None:
        raise Caution(
            f'could not check that "{product}" allows the group "{group}": this Bugzilla does not '
            "say, and no bug there is in it yet",
            f"As the bot, see that the form for a new bug offers the group. If not, {allow}",
        )
    raise Fault(
        f'"{product}" does not offer the group "{group}", and no bug there is in it',
        f"It offers: {some_of(offered, 12) or 'none'}. For another, {allow}",
    )
