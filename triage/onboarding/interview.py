"""The questions of `triage init`. Each answer is tried on its server before the next is asked."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol

from triage import bugzilla
from triage.airflow.connect import connect
from triage.bugzilla.entry_form import EntryForm
from triage.errors import ServerError, TriageError, UsageError
from triage.onboarding.bugzilla_checks import (
    confirm_component,
    confirm_group,
    confirm_group_in_product,
    confirm_product,
)
from triage.onboarding.checklist import Caution, Fault
from triage.onboarding.latest_only import latest_only_candidates
from triage.onboarding.settings_file import Answers
from triage.reporting.text import wrap
from triage.settings import Settings
from triage.settings.names import all_fields, is_secret, variable_for
from triage.settings.sources import combine_settings
from triage.snapshot.fetcher import Fetcher
from triage.text import plural

_QUESTIONS = {
    ("airflow", "url"): "Airflow's URL (any of its pages will do)",
    ("airflow", "username"): "Airflow user name (empty for a token, or for no login)",
    ("airflow", "password"): "Airflow password",
    ("airflow", "token_command"): "Command that prints a token (empty for no login)",
    ("airflow", "ca_file"): "File with your private CA's certificate (empty for none)",
    ("bugzilla", "url"): "Bugzilla's URL (empty for reports only)",
    ("bugzilla", "login"): "The bot's Bugzilla account",
    ("bugzilla", "api_key"): "Its API key",
    ("bugzilla", "ca_file"): "File with your private CA's certificate (empty for none)",
    ("bugzilla", "product"): "Product for new bugs",
    ("bugzilla", "component"): "Component",
    ("bugzilla", "confidential_group"): "Group for bugs about confidential DAGs (empty for none)",
}
_WANTS_LOGIN = (302, 303, 307, 401, 403)
_SECRETS = {location for location, field in all_fields() if is_secret(field)}


class Terminal(Protocol):
    """What the interview needs from the command line."""

    def is_interactive(self) -> bool: ...
    def say(self, text: str) -> None: ...
    def ask(self, question: str, *, default: str, secret: bool) -> str: ...
    def confirm(self, question: str) -> bool: ...
    def progress(self, message: str) -> AbstractContextManager[None]: ...


class Interview:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._preset = combine_settings(None, {})
        self._answers: dict[tuple[str, str], str] = {}
        self._asked_in_step = False
        self._addresses: dict[str, str] = {}
        self._latest_only: dict[str, str] = {}

    def run(self) -> Answers:
        self._step(self._airflow_login, "airflow")
        self._step(self._bugzilla_login)
        if "bugzilla" in self._addresses:
            with bugzilla.connect(self._settings(), needs_component=False) as tracker:
                self._step(lambda: self._product(tracker))
                self._step(lambda: self._component(tracker))
                self._step(lambda: self._groups(tracker))
        return Answers(
            settings=self._settings(),
            addresses=self._addresses,
            latest_only=self._latest_only,
            wants_latest_only=self._offer_latest_only(),
        )

    def _say(self, text: str, indent: int = 2) -> None:
        self._terminal.say(wrap(text, indent))

    def _step(self, step: Callable[[], str], section: str = "bugzilla") -> None:
        """Repeat a step until it works, if a person is there to give another answer."""
        while True:
            self._asked_in_step = False
            try:
                if found := step():
                    self._say(found)
                return
            except TriageError as error:
                if isinstance(error, Fault):
                    error = UsageError(f"{error}. {error.fix}")
                if not self._terminal.is_interactive():
                    raise error from None
                self._say(f"That did not work: {error}")
                if "ca_file" in str(error):
                    with suppress(UsageError):  # With no such file, the question comes again.
                        self._ask(section, "ca_file", optional=True)
                if not self._asked_in_step:
                    raise UsageError("correct the TRIAGE_ variables, then try again") from None

    def _ask(self, section: str, name: str, *, optional: bool = False) -> str:
        if preset := getattr(getattr(self._preset, section), name):
            self._say(f"Using {variable_for(section, name)}.", 0)
            return str(preset)
        key, secret = (section, name), (section, name) in _SECRETS
        self._asked_in_step = True
        # An optional answer has no default, or it could not be taken back.
        earlier = "" if secret or optional else self._answers.get(key, "")
        answer = self._terminal.ask(_QUESTIONS[key], default=earlier, secret=secret)
        self._answers.pop(key, None)
        if not (answer or optional):
            raise UsageError(f"{section}.{name} needs an answer, or {variable_for(*key)}")
        self._settings({key: answer})  # A bad answer is not kept.
        self._answers[key] = answer
        return answer

    def _settings(self, trial: Mapping[tuple[str, str], str] = {}) -> Settings:
        sections: dict[str, dict[str, Any]] = {}
        for (section, name), answer in {**self._answers, **trial}.items():
            if answer:
                sections.setdefault(section, {})[name] = answer
        return combine_settings(None, sections)

    def _forget(self, section: str, *names: str) -> None:
        for name in names:
            self._answers.pop((section, name), None)

    def _airflow_login(self) -> str:
        preset = self._preset.airflow
        self._forget("airflow", "username", "password", "token_command")
        self._ask("airflow", "url")
        if not (preset.token or preset.token_file or preset.token_command):
            self._say(self._look_for_airflow())
            if self._ask("airflow", "username", optional=not preset.password):
                self._ask("airflow", "password")
            else:
                self._ask("airflow", "token_command", optional=True)
        settings = self._settings()
        with self._terminal.progress("Logging in"), connect(settings) as airflow:
            count = len(airflow.dags())
            self._addresses["airflow"] = airflow.http.base_url
            self._latest_only = Fetcher(airflow, settings).evaluate(
                lambda snapshot: latest_only_candidates(snapshot, settings)
            )
        return f"Logged in to Airflow, which has {plural(count, 'DAG')}."

    def _look_for_airflow(self) -> str:
        """Connect with no login, so that a wrong URL shows before a password is asked for."""
        settings = self._settings()
        site = settings.airflow.model_copy(update={"username": None, "password": None})
        anonymous = settings.model_copy(update={"airflow": site})
        try:
            with self._terminal.progress("Connecting"), connect(anonymous) as airflow:
                return f"Found Airflow {airflow.version} at {airflow.http.base_url}"
        except ServerError as error:
            if error.status not in _WANTS_LOGIN:
                raise
            return "Something in front of Airflow wants a login, so it will need a token."

    def _bugzilla_login(self) -> str:
        if not self._ask("bugzilla", "url", optional=True):
            self._forget("bugzilla", "login", "api_key", "ca_file")
            return ""
        self._ask("bugzilla", "login")
        self._ask("bugzilla", "api_key")
        with (
            self._terminal.progress("Logging in"),
            bugzilla.connect(self._settings(), needs_component=False) as tracker,
        ):
            found = f"Logged in to Bugzilla ({tracker.version}) as {tracker.account}."
            self._addresses["bugzilla"] = tracker.http.base_url
        return found

    def _product(self, tracker: bugzilla.Bugzilla) -> str:
        product = self._ask("bugzilla", "product")
        tracker.http.restart_deadline()  # The person may have been away.
        confirm_product(tracker, product)
        return ""

    def _component(self, tracker: bugzilla.Bugzilla) -> str:
        component = self._ask("bugzilla", "component")
        tracker.http.restart_deadline()
        product = str(self._settings().bugzilla.product)
        confirm_component(tracker, product, component)
        return f"Bugs will go to {product} :: {component}."

    def _groups(self, tracker: bugzilla.Bugzilla) -> str:
        group = self._ask("bugzilla", "confidential_group", optional=True)
        tracker.http.restart_deadline()
        form, product = EntryForm(tracker), str(self._settings().bugzilla.product)
        for name in filter(None, [group, *self._preset.bugzilla.groups]):
            confirm_group(tracker, name)
            try:
                confirm_group_in_product(form, name, product)
            except Caution as doubt:
                self._say(f"It {doubt}. {doubt.fix}")
        return ""

    def _offer_latest_only(self) -> bool:
        if not self._latest_only:
            return False
        self._say("These DAGs' triage notes say that only the latest run matters:", 0)
        for dag_id, sentence in self._latest_only.items():
            self._say(f'{dag_id}: "{sentence}"')
        return self._terminal.confirm("Count a later success as their recovery?")
