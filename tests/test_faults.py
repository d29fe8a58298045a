"""The whole job, with a proxy that injects faults in front of both servers."""

import json
import re
import threading
from unittest.mock import Mock

import httpx
import pytest

from sandbox.bugzilla import StandIn
from sandbox.faults import FAULTS, faulty
from sandbox.filing import bugzilla_env
from tests.fake_airflow import story
from triage import http
from triage.airflow import paging
from triage.errors import TransientError


@pytest.fixture
def world():
    world = story()
    world.dag("billing", owner="bo@example.com").task("charge")
    world.dag("forecast", hour=9).sensor("wait", "ingest.missing", fails_fast=False)
    world.play(days_ago=2)
    world.breaks("ingest.load")
    world.breaks("billing.charge", "PermissionError: denied")
    return world.play()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(http, "SILENCE_SECONDS", 0.3)
    monkeypatch.setattr(http, "REPLY_SECONDS", 0.1)


def told(standin):
    """Each bug's text, whatever order they were filed in and whichever port the proxy had."""
    return sorted(
        (
            bug.summary,
            bug.assigned_to,
            [re.sub(r":\d{4,5}/", "/", each.text) for each in bug.comments],
        )
        for bug in standin.bugs.values()
    )


def run_through_proxies(triage, airflow, monkeypatch, rate, seed=0):
    site = StandIn("bmo")
    with (
        faulty(airflow.handle, rate, seed=seed) as one,
        faulty(site.handle, rate, seed=seed) as other,
    ):
        for name, value in (bugzilla_env(other.url) | {"TRIAGE_AIRFLOW__URL": one.url}).items():
            monkeypatch.setenv(name, value)
        return triage("run"), told(site), one.injected + other.injected


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 40))]
)
def test_one_request_in_ten_failing_changes_no_bug(triage, airflow, impatient, monkeypatch, seed):
    _, expected, _ = run_through_proxies(triage, airflow, monkeypatch, rate=0)

    # Paths hold today's date, so on some days a seed spoils nothing.
    runs = (
        run_through_proxies(triage, airflow, monkeypatch, 0.1, seed + n * 100) for n in range(9)
    )
    result, bugs, _ = next(run for run in runs if run[2])

    assert (result.status, bugs) == (0, expected)
    assert len(bugs) == 3


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_log_that_never_arrives_leaves_the_view_partial(
    triage, airflow, standin, monkeypatch, fault
):
    """The sensor is reported and not filed; what is sure is filed; the run says why and exits 1."""
    monkeypatch.setattr(http, "ATTEMPTS", 1)
    monkeypatch.setattr(http, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(http, "REPLY_SECONDS", 0.2)
    with faulty(airflow.handle, 1, [fault]) as proxy:
        proxy.affects = lambda path: "/wait_for_load/logs/" in path
        monkeypatch.setenv("TRIAGE_AIRFLOW__URL", proxy.url)
        result = triage("run", "--format", "json")

    assert (result.status, result.json["complete"]) == (1, False)
    assert result.findings["rollup.wait_for_load"]["action"] == "none"
    assert result.findings["ingest.load"]["action"] == "file"
    assert "error: " in result.err and "Airflow at 127.0.0.1" in result.err


def test_a_partial_view_resolves_nothing(triage, airflow, world, standin, network):
    triage("run")
    world.mend()
    world.clear(world.find("billing"))
    world.settle()
    network["airflow"].side_effect = lambda request: (
        httpx.Response(503) if "importErrors" in request.url.path else airflow.handle(request)
    )

    assert triage("run").status == 1
    assert not any(bug.resolution for bug in standin.bugs.values())

    network["airflow"].side_effect = airflow.handle
    assert triage("run").status == 0
    assert [bug.resolution for bug in standin.bugs.values() if "billing" in bug.summary] == [
        "WORKSFORME"
    ]


@pytest.mark.parametrize("major", [3])
def test_the_deadline_ends_the_reading_and_what_is_sure_is_still_filed(
    triage, airflow, standin, monkeypatch
):
    with faulty(airflow.handle, 1, ["stall"]) as proxy:
        proxy.affects = lambda path: "/charge/logs/" in path
        monkeypatch.setenv("TRIAGE_AIRFLOW__URL", proxy.url)
        result = triage("run", yaml="deadline: 2s")

    assert result.status == 1
    assert "the deadline of 2s passed" in result.err
    assert any("billing.charge" in bug.summary for bug in standin.bugs.values())


def test_a_server_that_keeps_failing_is_left_alone(triage, airflow, world, network):
    for number in range(100):
        world.dag(f"many{number}").task("work")
        world.breaks(f"many{number}.work")
    world.play(days_ago=0)
    failures = []

    def failing(request):
        if failures or request.url.path.endswith("/tasks"):
            failures.append(request)
            return httpx.Response(502)
        return airflow.handle(request)

    network["airflow"].side_effect = failing
    result = triage("report")

    assert result.status == 1
    assert "keeps failing" in result.err
    assert len(failures) <= (http.GIVE_UP_AFTER + 4) * http.ATTEMPTS


@pytest.mark.parametrize("major", [3])
def test_as_many_requests_are_in_flight_as_concurrency_says(triage, airflow, world, network):
    for number in range(9):
        world.dag(f"many{number}").task("work")
        world.breaks(f"many{number}.work")
    world.play(days_ago=0)
    one_more, in_flight, counts = threading.Event(), [], []

    def holding_logs(request):
        """Keep each log back for long enough that any further request would overlap it."""
        in_flight.append(request)
        counts.append(len(in_flight))
        if len(in_flight) > 3:
            one_more.set()
        if "/logs/" in request.url.path:
            one_more.wait(0.1)
        in_flight.remove(request)
        return airflow.handle(request)

    network["airflow"].side_effect = holding_logs

    assert triage("report", yaml="concurrency: 3").status == 0
    assert max(counts) == 3


def test_an_unclear_write_that_was_made_is_not_made_again():
    write = Mock(side_effect=TransientError("no answer"))

    assert http.retry_write(write, lambda _: "found") == "found"
    assert write.call_count == 1


def test_an_unclear_write_that_was_not_made_is_tried_until_out_of_attempts():
    write = Mock(side_effect=TransientError("no answer"))

    with pytest.raises(TransientError, match="no answer"):
        http.retry_write(write, lambda _: None)
    assert write.call_count == http.ATTEMPTS


def test_a_write_is_not_repeated_if_the_second_look_fails():
    write = Mock(side_effect=TransientError("no answer"))

    with pytest.raises(TransientError, match="cannot look"):
        http.retry_write(write, Mock(side_effect=TransientError("cannot look")))
    assert write.call_count == 1


def test_retry_after_is_honoured(network, monkeypatch):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    replies = [httpx.Response(429, headers={"Retry-After": "7"}), httpx.Response(200, json=1)]
    network.get("http://a.example/").mock(side_effect=replies)
    client = http.Http("Airflow", "http://a.example")

    assert client.send("GET", "/", http.Reply.json) == 1
    assert slept == [7]


@pytest.mark.parametrize("mishap", ["deleted", "forbidden"])
def test_a_dag_that_goes_mid_run_spoils_only_itself(
    triage, airflow, world, standin, network, mishap
):
    def vanishing(request):
        if request.url.path.endswith(("/tasks", "/details")) or "/logs/" in request.url.path:
            airflow.forbidden |= {"billing"} if mishap == "forbidden" else set()
            world.dags["billing"].removed = mishap == "deleted"
        return airflow.handle(request)

    network["airflow"].side_effect = vanishing
    result = triage("run", "--format", "json")

    assert result.findings["ingest.load"]["action"] == "file"
    assert result.findings["ingest.load"]["last_success"]
    assert result.status == (1 if mishap == "forbidden" else 0)
    assert result.findings["billing.charge"]["action"] == (
        "none" if mishap == "forbidden" else "file"
    )


def test_unknown_states_and_fields_do_no_harm(triage, airflow, world, network):
    """A state that is not known counts as unfinished."""
    expected = triage("report", "--format", "json").findings
    world.find("export.upload")[-1].state = "awaiting_blessing"

    def newer(request):
        response = airflow.handle(request)
        if response.headers.get("content-type") != "application/json":
            return response
        body = json.loads(response.content, object_hook=lambda row: row | {"novelty": [1]})
        return httpx.Response(response.status_code, json=body)

    network["airflow"].side_effect = newer
    result = triage("report", "--format", "json")

    assert (result.status, result.findings.keys()) == (0, expected.keys())


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [(paging, "MAX_ROWS", "over the limit of 3"), (http, "MAX_REPLY_BYTES", "over the limit")],
)
def test_input_past_a_limit_is_refused_by_name(
    triage, airflow, standin, monkeypatch, module, limit, message
):
    monkeypatch.setattr(module, limit, 3)

    result = triage("run")

    assert (result.status, standin.writes) == (1, [])
    assert message in result.err


def test_an_error_that_is_cut_short_is_asked_for_again(network):
    """Bugzilla answers "no such alias" with status 400, and half of that says nothing."""
    json_type = {"Content-Type": "application/json"}
    bodies = (b'{"co', b'{"code": 100}')
    replies = [httpx.Response(400, headers=json_type, content=body) for body in bodies]
    network.get("http://b.example/").mock(side_effect=replies)
    client = http.Http("Bugzilla", "http://b.example")

    assert client.send("GET", "/", http.Reply.json) == {"code": 100}


@pytest.mark.parametrize("major", [2])
def test_a_login_form_that_fails_once_is_sent_again(triage, airflow, network):
    """By default Airflow 2 has no basic auth to fall back on."""
    failures = [httpx.Response(502)]

    def cookies_only(request):
        if request.url.path == "/login/" and failures:
            return failures.pop()
        return (
            httpx.Response(401) if "Authorization" in request.headers else airflow.handle(request)
        )

    network["airflow"].side_effect = cookies_only

    assert triage("report").status == 0
