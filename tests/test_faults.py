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
    """Each bug's text, whatever order and second they were filed in, and the proxy's port."""
    return sorted(
        (
            bug.summary,
            bug.assigned_to,
            [
                re.sub(r":\d{4,5}(?=/)| (address|checked)=\S+", "", each.text)
                for each in bug.comments
            ],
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


@pytest.mark.parametrize("major", [2])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_log_that_never_arrives_leaves_the_view_partial(
    triage, airflow, standin, monkeypatch, fault
):
    """The sensor stays under its root, which is filed; the run says why and exits 1."""
    monkeypatch.setattr(http, "ATTEMPTS", 1)
    monkeypatch.setattr(http, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(http, "REPLY_SECONDS", 0.2)
    with faulty(airflow.handle, 1, [fault]) as proxy:
        proxy.affects = lambda path: "/wait_for_load/logs/" in path
        monkeypatch.setenv("TRIAGE_AIRFLOW__URL", proxy.url)
        result = triage("run", "--format", "json")

    assert (result.status, result.json["complete"]) == (1, False)
    assert "rollup.wait_for_load" not in result.findings
    assert result.findings["ingest.load"]["action"] == "file"
    assert "error: " in result.err and "Airflow at 127.0.0.1" in result.err


def test_a_bug_is_not_resolved_while_its_runs_cannot_be_read(
    triage, airflow, world, standin, network
):
    triage("run")
    world.mend()
    world.clear(world.find("billing"))
    world.settle()
    network["airflow"].side_effect = lambda request: (
        httpx.Response(503)
        if "billing" in f"{request.url} {request.content}"
        else airflow.handle(request)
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
    assert len(failures) <= 2 * (http.GIVE_UP_AFTER + 4) * http.ATTEMPTS  # Logs count apart.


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
    assert result.findings["billing.charge"]["action"] == "file"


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


def test_a_reply_past_the_limit_is_refused_by_name(triage, airflow, standin, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 3)

    result = triage("run")

    assert (result.status, standin.writes) == (1, [])
    assert "over the limit" in result.err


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


def restarting(handle, clock, failure, *, at):
    """Return a server that is away for two minutes from the first request for which `at` holds."""
    back_at = []

    def answer(request):
        if not back_at and at(request):
            back_at.append(clock() + 120)
        if not back_at or clock() > back_at[0]:
            return handle(request)
        if failure == "refused":
            raise httpx.ConnectError("Connection refused")
        return httpx.Response(failure)

    return answer


@pytest.mark.parametrize(
    ("server", "path", "failure"),
    [
        ("airflow", "/version", 502),
        ("airflow", "/login|/auth", 503),
        ("airflow", "/tasks$", 500),
        ("airflow", "/logs/", "refused"),
        ("bugzilla", "GET", 502),
        ("bugzilla", "POST .*/bug$", "refused"),
    ],
)
def test_a_restart_of_two_minutes_is_waited_out(
    triage, airflow, standin, network, clock, server, path, failure
):
    handle = airflow.handle if server == "airflow" else standin.handle
    network[server].side_effect = restarting(
        handle, clock, failure, at=lambda r: re.search(path, f"{r.method} {r.url.path}")
    )
    began = clock()

    result = triage("run", yaml="concurrency: 1")

    assert (result.status, len(standin.bugs)) == (0, 3), result.err
    assert clock() - began > 120
    assert result.err.count("trying again for up to 3m") == 1


@pytest.mark.parametrize("major", [3])
def test_a_wrong_address_is_not_waited_for(triage, airflow, network, clock):
    network["airflow"].side_effect = httpx.ConnectError("Connection refused")

    assert triage("report").status == 1
    assert network["airflow"].call_count == http.ATTEMPTS_BEFORE_FIRST_ANSWER


def test_a_refused_password_is_not_worth_another_job_but_a_failing_login_service_is(
    triage, airflow, network, monkeypatch
):
    monkeypatch.setenv("TRIAGE_AIRFLOW__PASSWORD", "wrong")
    assert triage("report").status == 2

    network["airflow"].side_effect = lambda request: (
        httpx.Response(503)
        if re.search("login|auth", request.url.path)
        else airflow.handle(request)
    )
    assert triage("report").status == 1


@pytest.mark.parametrize("major", [3])
def test_a_log_store_that_stays_down_is_waited_for_once_and_stops_no_other_request(
    triage, airflow, world, network, clock
):
    for number in range(12):
        world.dag(f"many{number}").task("work")
        world.breaks(f"many{number}.work")
    world.play(days_ago=0)
    network["airflow"].side_effect = lambda request: (
        httpx.Response(503) if "/logs/" in request.url.path else airflow.handle(request)
    )
    began = clock()

    result = triage("report", "--format", "json", yaml="concurrency: 1")

    assert result.status == 1
    assert result.findings["billing.charge"]["last_success"]
    assert http.PATIENCE_SECONDS < clock() - began < 2 * http.PATIENCE_SECONDS


@pytest.mark.parametrize("major", [2])
def test_a_log_that_goes_quiet_keeps_what_it_has_sent(triage, airflow, network):
    def never_ending(request):
        response = airflow.handle(request)

        def chunks():
            yield response.content
            raise httpx.ReadTimeout("timed out")

        return httpx.Response(200, content=chunks()) if "/logs/" in request.url.path else response

    network["airflow"].side_effect = never_ending
    result = triage("report", "--format", "json")

    assert result.status == 0
    assert result.findings["billing.charge"]["cause"]["line"] == "PermissionError: denied"
    assert sum("/charge/logs/" in path for _, path in airflow.requests) == 1
