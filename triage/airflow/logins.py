"""The ways to log in. Each is a function that returns the headers to send from then on."""

import logging
import re
import shlex
import subprocess
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from triage.errors import LoginError, LoginUnavailableError, ServerError, TransientError, UsageError
from triage.http import Http, Reply
from triage.settings import AirflowSettings
from triage.settings.files import read_secret_file

Login = Callable[[], dict[str, str]]
log = logging.getLogger(__name__)

_COMMAND_SECONDS = 60
_FORM_ATTEMPTS = 3
_RATE_LIMITED = 429
_WRONG_PASSWORD = "refused the user name or password"
_HEADER = re.compile(r"([A-Za-z][\w-]*): +([!-~][ -~]*)", re.ASCII)


class TryAnotherWay(Exception):
    """This login did not work. `failure` is what to say if no other does."""

    def __init__(self, failure: LoginError) -> None:
        self.failure = failure


class _WrongPasswordError(LoginError):
    """The login form has said so."""


def token_logins(settings: AirflowSettings) -> list[Login]:
    """Return the login for a token that the site supplies, if it does."""
    if token := settings.token:
        return [lambda: _bearer(token.get_secret_value(), "airflow.token")]
    if path := settings.token_file:
        return [lambda: _headers(read_secret_file(path), "airflow.token_file")]
    if command := settings.token_command:
        return [lambda: _headers(_output_of(command), "airflow.token_command")]
    return []


def password_logins(http: Http, major: int, username: str, password: str) -> list[Login]:
    """Return the logins to try for a password, best first."""
    if major >= 3:
        return [partial(_exchange_for_token, http, username, password)]
    # A session cookie costs the server a third of what hashing the password each time does,
    # and it is the only thing that Airflow 2's API accepts by default.
    ways = _Airflow2Password(http, username, password)
    return [ways.sign_in, ways.basic_auth]


def _headers(text: str, source: str) -> dict[str, str]:
    """Take a bearer token, or lines such as `Cookie: session=...`."""
    lines = [_HEADER.fullmatch(line.strip()) for line in text.strip().splitlines()]
    if lines and all(lines):
        return {line[1]: line[2] for line in lines if line}
    return _bearer(text, source, or_else=", or headers as `Name: value`, one to a line")


def _bearer(token: str, source: str, or_else: str = "") -> dict[str, str]:
    token = re.sub(r"(?i)^bearer +", "", token)
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"{source} must give a token alone, on one line{or_else}")
    return {"Authorization": f"Bearer {token}"}


def _output_of(command: str) -> str:
    """Errors leave out the arguments and the output, as either may hold a secret."""
    try:
        result = subprocess.run(
            shlex.split(command),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
        )
    except OSError as error:
        raise UsageError(f"airflow.token_command cannot be run: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"airflow.token_command cannot be read: {error}") from None
    except subprocess.TimeoutExpired:
        raise LoginUnavailableError(
            f"airflow.token_command took over {_COMMAND_SECONDS}s"
        ) from None
    if result.returncode:
        raise LoginUnavailableError(
            f"airflow.token_command failed with exit status {result.returncode}; "
            "run it yourself to see why"
        )
    return result.stdout.decode(errors="replace").strip()


def _exchange_for_token(http: Http, username: str, password: str) -> dict[str, str]:
    def read(reply: Reply) -> tuple[int, object]:
        body = reply.json()
        return reply.status, body.get("access_token") if isinstance(body, dict) else None

    account = {"username": username, "password": password}
    status, token = http.send("POST", "/auth/token", read, json=account)
    if isinstance(token, str):
        return _bearer(token, http.server)
    if status not in (400, 401, 403):
        reason = f"status {status}"
    elif _offers_only_sign_on(http):  # It answers as it does to a wrong password.
        reason = "its people log in through single sign-on"
    else:
        raise LoginError(f"{http.server} {_WRONG_PASSWORD}")
    raise LoginError(
        f"{http.server} gives no token for a password ({reason}); "
        "set airflow.token, airflow.token_file or airflow.token_command"
    )


def _offers_only_sign_on(http: Http) -> bool:
    try:
        page = http.send("GET", "/auth/login/", Reply.body, retry=False)
    except ServerError:
        return False
    return b"btn-signin-" in page and b'name="password"' not in page


class _Airflow2Password:
    """The two ways in which Airflow 2 takes a password. The second knows how the first went."""

    def __init__(self, http: Http, username: str, password: str) -> None:
        self._http = http
        self._account = {"username": username, "password": password}
        self._form_failure: LoginError | None = None

    def sign_in(self) -> dict[str, str]:
        """Fill in the login form, which leaves a cookie in the client."""
        for _ in range(_FORM_ATTEMPTS):
            try:
                self._form_failure = self._submit_form()
                break
            except TransientError as error:
                self._form_failure = LoginUnavailableError(f"{error} at its login form")
                if error.status == _RATE_LIMITED:
                    break
                self._http.send("GET", "/api/v1/version", Reply.body)  # Wait out a restart.
        if self._form_failure:
            raise TryAnotherWay(self._form_failure)
        return {}

    def basic_auth(self) -> dict[str, str]:
        """Try the password once, since every request with a wrong one counts towards a lock-out."""
        pair = b64encode(":".join(self._account.values()).encode()).decode()
        headers, server = {"Authorization": f"Basic {pair}"}, self._http.server
        seen = self._first_dags(headers)
        # With AUTH_ROLE_PUBLIC, a request whose login is not accepted goes on as anonymous.
        if seen[0] != 401 and seen != self._first_dags({}):
            return headers
        if seen[0] == 200 and not isinstance(self._form_failure, _WrongPasswordError):
            log.warning("%s lets anybody in, so it may not have accepted the password", server)
            return headers
        raise TryAnotherWay(self._form_failure or LoginError(f"{server} {_WRONG_PASSWORD}"))

    def _first_dags(self, headers: dict[str, str]) -> tuple[int, object]:
        def read(reply: Reply) -> tuple[int, object]:
            body = reply.json() if reply.status == 200 else None
            return reply.status, body.get("total_entries") if isinstance(body, dict) else None

        return self._http.send("GET", "/api/v1/dags?limit=1", read, headers=headers)

    def _submit_form(self) -> LoginError | None:
        http = self._http
        http.forget_cookies()  # Airflow shows no form to somebody who is logged in.
        page = http.send("GET", "/login/", Reply.body, retry=False).decode(errors="replace")
        if 'name="password"' not in page:
            return LoginError(
                f"{http.server} has no login form, as with single sign-on, and {_WRONG_PASSWORD} "
                "as basic auth: its [api] auth_backends must list basic_auth, and the account "
                "needs a password in Airflow itself"
            )
        csrf = re.search(r'name="csrf_token"[^>]{0,200}?value="([^"]+)"', page)
        form = self._account | {"csrf_token": csrf and csrf[1]}
        referer = {"Referer": f"{http.base_url}/login/"}
        reply = http.send("POST", "/login/", lambda r: r, retry=False, data=form, headers=referer)
        if reply.status >= 400:
            return LoginError(
                f"{http.server} answered {reply.status} at its login form, and {_WRONG_PASSWORD} "
                "as basic auth, which its [api] auth_backends may not list"
            )
        next_page = urlsplit(reply.headers.get("location", "/login")).path
        if next_page.rstrip("/").endswith("/login"):
            return _WrongPasswordError(f"{http.server} {_WRONG_PASSWORD}")
        return None
