"""Logins on an Airflow with single sign-on, a public role, or cookies meant for HTTPS."""

import shlex
import sys
from pathlib import Path
from urllib.parse import parse_qsl

import httpx
import pytest

from sandbox.faults import faulty
from tests.airflow.front_door import FrontDoor, redirect
from tests.fake_airflow import PASSWORD, USERNAME
from triage.errors import LoginError, ServerError, UsageError

ACCOUNT = {"username": USERNAME, "password": PASSWORD}
SIGN_ON_PAGE = '<a id="btn-signin-google">Sign In with google</a>'


def behind(door, *, public=None, form=True, basic=True):
    """Set up Airflow 2. `public` is what the anonymous role gets: 403, or 200 with no DAGs."""

    def guard(request):
        if request.url.path == "/login/" and not form:
            return httpx.Response(200, html=SIGN_ON_PAGE)
        if not basic:
            request.headers.pop("Authorization", None)
        response = door.airflow.handle(request)
        if response.status_code == 401 and public:
            return httpx.Response(public, json={"dags": [], "total_entries": 0})
        return response

    door.guard = guard
    return door


@pytest.mark.parametrize("public", [None, 403, 200])
def test_with_sign_on_a_local_account_gets_in_by_basic_auth(public):
    assert behind(FrontDoor(2), public=public, form=False).connect(**ACCOUNT).dags()


@pytest.mark.parametrize("public", [403, 200])
def test_a_public_role_does_not_hide_a_wrong_password(public):
    airflow = behind(FrontDoor(2), public=public).connect(username=USERNAME, password="wrong")

    with pytest.raises(LoginError, match=r"refused the user name or password$"):
        airflow.dags()


@pytest.mark.parametrize("public", [None, 403])
def test_sign_on_without_basic_auth_names_the_setting(public):
    airflow = behind(FrontDoor(2), public=public, form=False, basic=False).connect(**ACCOUNT)

    with pytest.raises(LoginError, match=r"single sign-on.*auth_backends must list basic_auth"):
        airflow.dags()


@pytest.mark.parametrize(
    ("login", "message"), [({}, "needs a login"), ({"token": "old"}, "as anonymous")]
)
def test_a_403_for_an_anonymous_request_says_so(login, message):
    with pytest.raises(ServerError, match=message):
        behind(FrontDoor(2), public=403).connect(**login).dags()


def test_airflow_3_with_sign_on_is_not_said_to_refuse_the_password():
    answers = {
        "/auth/token": httpx.Response(401),
        "/auth/login/": httpx.Response(200, html=SIGN_ON_PAGE),
    }
    airflow = FrontDoor(3, lambda request: answers.get(request.url.path)).connect(**ACCOUNT)

    with pytest.raises(LoginError, match=r"no token for a password \(.*single sign-on"):
        airflow.dags()


def test_a_cookie_meant_for_https_goes_back_to_the_http_address_that_gave_it():
    door = behind(FrontDoor(2), basic=False)
    inner = door.guard

    def guard(request):
        response = inner(request)
        if "Set-Cookie" in response.headers:
            response.headers["Set-Cookie"] += "; Secure"
        return response

    door.guard = guard

    assert door.connect(**ACCOUNT).dags()


def test_a_command_may_give_a_cookie_and_other_headers_and_renews_them(tmp_path):
    """MWAA's Airflow 2 takes only a session cookie."""
    file = tmp_path / "headers"
    file.write_text("Cookie: session=token-1\r\nX-Key: k\n")
    door = FrontDoor(2, lambda r: None if r.headers.get("X-Key") == "k" else redirect("/sso"))
    airflow = door.connect(token_command=f"cat {file}")
    assert airflow.dags()

    door.airflow.token = "token-2"
    file.write_text("Cookie: session=token-2\nX-Key: k")

    assert airflow.dags()
    assert not any("Authorization" in request.headers for request in door.seen)


def test_the_example_script_gets_a_token_that_airflow_takes(tmp_path):
    script, secret = Path(__file__).parents[2] / "docs/examples/get_token.py", tmp_path / "secret"
    secret.write_text("made-up\n")
    forms = []

    def provider(request):
        forms.append(dict(parse_qsl(request.content.decode())))
        return httpx.Response(200, json={"access_token": "token-1"})

    with faulty(provider, rate=0) as server:
        words = [sys.executable, script, server.url, "triage", secret, "audience=airflow"]
        assert FrontDoor(3).connect(token_command=shlex.join(map(str, words))).dags()

    client = {"client_id": "triage", "client_secret": "made-up", "audience": "airflow"}
    assert forms == [{"grant_type": "client_credentials", **client}]


@pytest.mark.parametrize("version", ["2.0.2", "2.6.3+composer", "2.7.0"])
def test_an_airflow_that_is_too_old_is_refused_by_name_before_the_password_is_sent(version):
    door = FrontDoor(2)
    door.airflow.version = version

    with pytest.raises(UsageError, match=rf"version {version[:5]}; triage needs 2\.7\.1 or later"):
        door.connect(**ACCOUNT)
    assert all(request.url.path.endswith("/version") for request in door.seen)


@pytest.mark.parametrize("version", ["2.7.1", "2.11.2"])
def test_airflow_2_7_1_and_later_are_accepted(version):
    door = FrontDoor(2)
    door.airflow.version = version

    assert door.connect(**ACCOUNT).dags()
