"""The client, on each flavour of the stand-in."""

from datetime import timedelta

import httpx
import pytest

from tests.builders import NOW, a_finding
from tests.filing.desk import Desk, settings_with
from triage.bugzilla import NewBug, Refusal, connect, queries
from triage.errors import LoginError, ServerError, UsageError

ANY = queries.saying(["red"])


@pytest.fixture(params=["stock50", "stock52", "bmo"])
def desk(request):
    return Desk(request.param)


@pytest.fixture
def answering(network):
    def connect_to_a_site_that_answers(response):
        network.route().mock(return_value=response)
        return connect(settings_with())

    return connect_to_a_site_that_answers


@pytest.mark.parametrize(
    ("page", "root"),
    [
        ("/", ""),
        ("/rest", ""),
        ("/bugzilla/rest.cgi/bug", "/bugzilla"),
        ("/bugzilla/show_bug.cgi?id=4#c1", "/bugzilla"),
        ("/home", ""),
        ("/restricted/", "/restricted"),
    ],
)
def test_any_address_of_the_site_will_do(page, root):
    """Connecting makes no request."""
    with connect(settings_with({"url": f"http://bugs.example.com{page}"})) as bugzilla:
        assert bugzilla.bug_url(7) == f"http://bugs.example.com{root}/show_bug.cgi?id=7"
        assert bugzilla.http.requests == 0


def test_missing_settings_are_named():
    """All of them at once."""
    with pytest.raises(UsageError, match=r"bugzilla\.login, bugzilla\.api_key"):
        connect(settings_with({"login": None, "api_key": None}))


def test_the_key_is_never_in_a_url(desk):
    """And yet restricted bugs are found."""
    urls = []
    desk.handle = lambda request: urls.append(str(request.url)) or desk.site.handle(request)
    desk.configure(bugzilla={"groups": "data-secure"})
    assert desk.actions(a_finding()) + desk.actions(recovered=["ingest.load"]) == [
        "file",
        "resolve",
    ]
    assert "key-bot" not in " ".join(urls)


def test_a_wrong_key_stops_at_once(desk):
    """It is not tried again, and not quoted."""
    desk.configure(bugzilla={"api_key": "wrong-key"})
    with pytest.raises(LoginError, match=r"refused bugzilla\.api_key") as caught:
        desk.known()
    assert len(desk.site.requests) == (1 if desk.is_bmo else 2)
    assert "wrong-key" not in str(caught.value)


def test_the_login_may_differ_in_case(desk):
    """Only `valid_login` minds."""
    desk.configure(bugzilla={"login": "Bot@Example.com"})
    assert desk.actions(a_finding()) == ["file"]


def test_accounts_are_those_that_can_log_in(desk):
    """A part of somebody's address is not an account."""
    asked = {"Ada@example.com", "ghost@example.com", "disabled@example.com", "da@example.com"}
    with desk.connect() as bugzilla:
        assert bugzilla.accounts(asked) == {"Ada@example.com"}


def test_long_lists_are_split_to_fit_in_urls():
    """BMO is read by GET."""
    with Desk("bmo").connect() as bugzilla:
        asked = [f"person{number}@example.com" for number in range(600)] + ["ada@example.com"]
        assert bugzilla.accounts(asked) == {"ada@example.com"}


def test_a_search_is_paged_past_a_silent_cap(desk):
    """Nothing in a reply says that it was cut."""
    desk.site.max_search_results = 2
    ids = [desk.person_files("A bug") for _ in range(5)]
    with desk.connect() as bugzilla:
        assert [bug.id for bug in bugzilla.search(ANY)] == ids


def test_get_sees_what_a_search_does_not_yet(desk):
    """Only on BMO does that include comments."""
    desk.site.search_lag = timedelta(minutes=5)
    desk.person_files("A bug", alias="mine")
    with desk.connect() as bugzilla:
        assert (bugzilla.search(ANY), bugzilla.get("other"), bugzilla.get(2)) == ([], None, None)
        assert bugzilla.may_be_stale(bugzilla.get("mine"), NOW) != desk.is_bmo


def test_required_fields_come_from_the_product_or_the_settings(desk):
    """Not every product has the version `unspecified`."""
    desk.site.add_product("Versioned", ["General"], versions=["1.0", "2.0"])
    desk.configure(bugzilla={"fields": {"op_sys": "Linux", "whiteboard": "[data]"}})
    with desk.connect() as bugzilla:
        bugzilla.create(
            NewBug(
                product="Versioned", component="General", summary="s", description="d", alias="a"
            )
        )
    bug = desk.bugs[1]
    assert (bug.op_sys, bug.whiteboard) == ("Linux", "[airflow-triage][data]")
    assert bug.version in ("1.0", "2.0")


def test_a_site_with_no_rewrite_rule():
    """Its API is only at /rest.cgi."""
    desk = Desk("stock52")
    missing = httpx.Response(404, html="Not Found")
    desk.handle = lambda r: missing if "/rest/" in r.url.path else desk.site.handle(r)
    assert desk.actions(a_finding()) == ["file"]


def test_a_stock_site_that_answers_nothing_to_strangers(answering):
    """It ignores the key in a header, which is how it is told from BMO."""
    refusal = httpx.Response(401, json={"error": True, "code": 410, "message": "Log in."})
    with answering(refusal) as bugzilla:
        assert not bugzilla.api.is_bmo


def test_a_blocked_json_rpc_is_named():
    """The key is not moved into the URL instead."""
    desk = Desk("stock52")
    blocked = httpx.Response(403, html="Forbidden")
    desk.handle = lambda r: blocked if "jsonrpc" in r.url.path else desk.site.handle(r)
    with pytest.raises(ServerError, match=r"403 for /jsonrpc\.cgi"):
        desk.known()


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (httpx.Response(404, html="Not Found"), "check bugzilla.url"),
        (httpx.Response(200, html="<form>"), "a web page in place of JSON"),
        (httpx.Response(200, json=["other"]), "no 'extensions'"),
        (httpx.Response(302, headers={"Location": "https://sso.example.com/"}), "sso.example.com"),
        (httpx.Response(400, json={"error": "Contact the admins."}), "Contact the admins."),
    ],
)
def test_what_is_not_bugzillas_api_is_named(answering, response, words):
    """In one line."""
    with answering(response) as bugzilla, pytest.raises(ServerError, match=words):
        bugzilla.search(ANY)


def test_an_error_that_quotes_a_part_of_the_key(network):
    """Bugzilla quotes the body around a JSON error."""
    error = {
        "error": True,
        "code": 32000,
        "message": 'malformed JSON before "pi_key": "Zq81xLm0..."',
    }
    network.route().respond(400, json=error)
    settings = settings_with({"api_key": "Zq81xLm0Tt7Rr3"})
    with connect(settings) as bugzilla, pytest.raises(Refusal) as caught:
        bugzilla.search(ANY)
    assert "Zq81" not in str(caught.value)


def test_an_account_with_no_privileges_can_reopen_its_own_bug(desk):
    """It may not confirm one, so the bug goes back to UNCONFIRMED."""
    desk.configure(bugzilla={"login": "weakbot@example.com", "api_key": "key-weakbot"})
    desk.actions(a_finding())
    desk.actions(recovered=["ingest.load"])

    assert desk.actions(a_finding(failed=[NOW + timedelta(hours=2)])) == ["reopen"]
    assert desk.site.bugs[1].status == "UNCONFIRMED"
