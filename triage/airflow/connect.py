"""Finds out which Airflow is at a URL, and how to log in to it."""

import re

from triage.airflow.client import Airflow
from triage.airflow.links import Links, base_url
from triage.airflow.logins import Login, password_logins, token_logins
from triage.airflow.parsing import IDENTIFIER
from triage.airflow.session import Session
from triage.airflow.v2 import Airflow2
from triage.airflow.v3 import Airflow3
from triage.errors import ServerError, UsageError
from triage.http import Http
from triage.settings import Settings
from triage.settings.sources import require

_NO_LOGIN = "needs a login: set airflow.username and airflow.password, or a token"
_GUARDED = (
    "wants a login even for its version, so a proxy or single sign-on stands in front of the API: "
    "set airflow.token, airflow.token_file, airflow.token_command or airflow.headers"
)
_BAD_TOKEN = "refused the token"
_BAD_PASSWORD = {
    2: "accepted the password, but its API refused the session: add session or basic_auth to its "
    "[api] auth_backends",
    3: "refused the token that it gave for the user name and password",
}
_OLDEST = (2, 7, 1)  # Before it, the batch list of instances cannot be narrowed to runs or tasks.


def connect(settings: Settings) -> Airflow:
    """Detect the version. A password is sent only once the server is known to be Airflow."""
    site = settings.airflow
    require(settings, "airflow", "url")
    tokens = token_logins(site)
    if site.password or (site.username and not (tokens or site.headers)):
        require(settings, "airflow", "username", "password")
    http = Http(
        "Airflow",
        base_url(str(site.url)),
        deadline=settings.deadline,
        concurrency=settings.concurrency,
        headers={name: value.get_secret_value() for name, value in site.headers.items()},
        ca_file=site.ca_file,
    )
    try:
        client, session, version = _detect(http, tokens)
        if tuple(map(int, re.findall(r"\d+", version)[:3])) < _OLDEST:
            needed = ".".join(map(str, _OLDEST))
            raise UsageError(f"{http.server} is version {version}; triage needs {needed} or later")
    except BaseException:
        http.close()
        raise
    major = 2 if client is Airflow2 else 3
    if site.username and site.password:
        logins = password_logins(http, major, site.username, site.password.get_secret_value())
        session = Session(http, logins, _BAD_PASSWORD[major])
    elif not tokens:
        session = Session(http, [], "refused airflow.headers" if site.headers else _NO_LOGIN)
    # With AUTH_ROLE_PUBLIC, Airflow 2 answers 403 in place of 401.
    if major == 2 and not site.password:
        session.hint_on_403 = (
            "; it may have taken the request as anonymous, if its [api] auth_backends accept no "
            "such login, or the login has expired"
            if tokens or site.headers
            else f"; the request was anonymous, so it {_NO_LOGIN}"
        )
    return client(session, version, Links(base_url(site.public_url or str(site.url)), major))


def _detect(http: Http, tokens: list[Login]) -> tuple[type[Airflow], Session, str]:
    session = Session(http, tokens, _BAD_TOKEN if tokens else _GUARDED)
    errors = []
    for client in (Airflow3, Airflow2):
        try:
            return client, session, session.json("GET", f"{client.api}/version", _version)
        except ServerError as error:
            if error.status is None or error.status >= 500:
                raise
            # A proxy may guard or redirect every path but the API's own, so the other is tried.
            errors.append(error)
    for failure in errors:
        if failure.status != 404:
            raise failure
    raise ServerError(f"there is no Airflow API at {http.base_url}; check airflow.url")


def _version(body: dict[str, str]) -> str:
    if not (version := IDENTIFIER.match(body["version"])):
        raise ValueError("no version")
    return version[0]
