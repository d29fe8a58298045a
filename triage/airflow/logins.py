"""The ways to log in. Each is a function that returns the headers to send from then on."""

import re
import shlex
import subprocess
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from operator import attrgetter

from triage.errors import LoginError, TransientError, UsageError
from triage.http import Http, Reply
from triage.settings import AirflowSettings
from triage.settings.files import read_secret_file

Login = Callable[[], dict[str, str]]

_COMMAND_SECONDS = 60
_FORM_ATTEMPTS = 3
_RATE_LIMITED = 429


def token_logins(settings: AirflowSettings) -> list[Login]:
    """Return the login for a token that the site supplies, if it does."""
    if token := settings.token:
        return [lambda: _bearer(token.get_secret_value(), "airflow.token")]
    if path := settings.token_file:
        return [lambda: _bearer(read_secret_file(path), "airflow.token_file")]
    if command := settings.token_command:
        return [lambda: _bearer(_output_of(command), "airflow.token_command")]
    return []


def password_logins(http: Http, major: int, username: str, password: str) -> list[Login]:
    """Return the logins to try for a password, best first."""
    if major >= 3:
        return [partial(_exchange_for_token, http, username, password)]
    # A session cookie costs the server a third of what hashing the password each time does,
    # and it is the only thing that Airflow 2's API accepts by default.
    return [partial(way, http, username, password) for way in (_sign_in, _basic_auth)]


def _bearer(token: str, source: str) -> dict[str, str]:
    token = re.sub(r"(?i)^bearer +", "", token)
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"{source} must give a token alone, on one line")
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
        raise LoginError(f"airflow.token_command took over {_COMMAND_SECONDS}s") from None
    if result.returncode:
        raise LoginError(
            f"airflow.token_command failed with exit status {result.returncode}; "
            "run it yourself to see why"
        )
    return result.stdout.decode(errors="replace").strip()


def _exchange_for_token(http: Http, username: str, password: str) -> dict[str, str]:
    def read(reply: Reply) -> dict[str, str]:
        body = reply.json()
        if reply.status in (400, 401, 403):
            raise LoginError(f"{http.server} refused the user name or password")
        if not isinstance(body, dict) or not isinstance(body.get("access_token"), str):
            raise LoginError(
                f"{http.server} gives no token for a password (status {reply.status}); "
                "set airflow.token, airflow.token_file or airflow.token_command"
            )
        return _bearer(body["access_token"], http.server)

    return http.send("POST", "/auth/token", read, json={"username": username, "password": password})


def _basic_auth(http: Http, username: str, password: str) -> dict[str, str]:
    """Try the password once, since every request with a wrong one counts towards a lock-out."""
    headers = {"Authorization": f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"}
    status = http.send("GET", "/api/v1/dags?limit=1", attrgetter("status"), headers=headers)
    return {} if status == 401 else headers


def _sign_in(http: Http, username: str, password: str) -> dict[str, str]:
    """Fill in the login form, which leaves a cookie in the client.

    Whether it worked shows at the next request. Single sign-on has no such form, and the form is
    rate limited, so a failure here only means that basic auth gets its turn.
    """
    for _ in range(_FORM_ATTEMPTS):
        try:
            _submit_form(http, username, password)
        except TransientError as error:
            if error.status != _RATE_LIMITED:
                continue
        break
    return {}


def _submit_form(http: Http, username: str, password: str) -> None:
    page = http.send("GET", "/login/", Reply.body, retry=False).decode(errors="replace")
    csrf = re.search(r'name="csrf_token"[^>]{0,200}?value="([^"]+)"', page)
    if 'name="password"' in page:
        form = {"username": username, "password": password, "csrf_token": csrf and csrf[1]}
        referer = {"Referer": f"{http.base_url}/login/"}
        http.send("POST", "/login/", Reply.body, retry=False, data=form, headers=referer)
