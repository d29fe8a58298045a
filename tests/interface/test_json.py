"""The released JSON fields. Each `holds` lists them, with a value where the story decides it."""

import json
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import ANY

import httpx
import pytest

from tests.conftest import BUGZILLA_URL
from tests.fake_airflow import URL
from tests.fake_airflow.clearing import Clearing


def fields(names, **values):
    return dict.fromkeys(names.split(), ANY) | values


def holds(actual, expected, path="json"):
    """Fields may be added, so an object may have more. A list's first item stands for them all."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert name in actual, f"{path} has no {name}"
            holds(actual[name], value, f"{path}.{name}")
    elif isinstance(expected, list) and expected and isinstance(expected[0], dict):
        assert actual, f"{path} is empty"
        holds(actual[0], expected[0], f"{path}[0]")
    else:
        assert actual == expected, path


class AnyOf:
    """Equals any value of one type."""

    def __init__(self, kind):
        self.kind = kind

    def __eq__(self, other):
        return isinstance(other, self.kind)


class IsoTime:
    def __eq__(self, other):
        return datetime.fromisoformat(other).tzinfo is not None


TEXT, COUNT, TIME = AnyOf(str), AnyOf(int), IsoTime()
CAUSE = {
    "line": "KeyError: 'country'",
    "kind": "code",
    "exception": "KeyError",
    "fingerprint": TEXT,
    "runbook": None,
}
BLOCKED = fields(
    "dag_id task_id owner",
    runs=[TEXT],
    instances=1,
    unconfirmed=False,
    via=[{"dag_id": "ingest", "task_id": "load"}],
)
FINDING = {
    "name": "ingest.load",
    "task_id": "load",
    "kind": "failed",
    "reason": None,
    "verdict": None,
    "tier": 1,
    "confidential": False,
    "since": TIME,
    "last_success": TIME,
    "runs": [TEXT],
    "instances": [
        fields(
            "run_id",
            run_type="scheduled",
            date=TIME,
            at=TIME,
            state="failed",
            map_index=-1,
            tries=1,
            url=TEXT,
        )
    ],
    "cause": CAUSE,
    "excerpt": TEXT,
    "notes": "Re-run freely.",
    "url": TEXT,
    "command": "triage clear ingest load",
    "blocks": [BLOCKED],
}
DECISION = fields("status action recovery bug bug_url bug_details", why=TEXT, related_bugs=[])
TOTALS = fields("ongoing fixed_not_cleared recovered not_filed", findings=1, blocked=7, new=1)
REQUESTS = {"airflow": COUNT, "bugzilla": COUNT}


def report(triage, *arguments, **yaml):
    return triage("report", "--format", "json", *arguments, **yaml)


def test_a_report_of_a_new_problem(triage, broken, standin):
    finding = FINDING | DECISION | {"status": "new", "action": "file", "bug": None}
    write = {
        "action": "file",
        "bug": None,
        "summary": TEXT,
        "body": TEXT,
        "product": "Data Platform and Tools",
        "component": "General",
        "groups": [],
        "recipients": ["ada@example.com"],
    }

    holds(
        report(triage, "--show-bugs").json,
        {
            "complete": True,
            "problems": [],
            "time": TIME,
            "dry_run": True,
            "airflow": {"url": URL, "version": TEXT},
            "totals": TOTALS | {"writes": 1},
            "groups": [{"owner": "ada@example.com", "dag_id": "ingest", "findings": [finding]}],
            "blocked_by_others": [],
            "set_aside": [],
            "requests": REQUESTS,
            "writes": [write],
        },
    )


def test_a_report_of_a_problem_that_has_a_bug_and_then_recovers(triage, broken, standin, recover):
    triage("run")
    ongoing = report(triage).findings["ingest.load"]
    recover()
    recovered = report(triage).findings["ingest.load"]

    details = fields(
        "status resolution last_reply_at last_reply_by",
        summary=TEXT,
        created=TIME,
        assignee="ada@example.com",
    )
    bug = {"bug": 1, "bug_url": f"{BUGZILLA_URL}/show_bug.cgi?id=1", "bug_details": details}
    holds(ongoing, FINDING | DECISION | bug | {"status": "ongoing", "action": "none"})
    holds(recovered, fields(" ".join(FINDING), cause=None) | DECISION | bug)
    recovery = {"seen": "succeeded", "at": TIME}
    holds(recovered, {"status": "recovered", "action": "resolve", "recovery": recovery})


def test_a_report_of_a_sensor_gives_a_reason_and_a_verdict(triage, airflow, world):
    world.dag("rollup").sensor("wait", "gone.load", fails_fast=False)
    world.play()

    finding = report(triage).findings["rollup.wait"]

    holds(finding, {"kind": "stuck", "reason": "no_such_dag", "verdict": TEXT})
    assert "gone" in finding["verdict"]


def test_a_partial_report_gives_its_problems_as_text(triage, broken, network):
    fake = network["airflow"].side_effect
    network["airflow"].side_effect = lambda request: (
        httpx.Response(403) if "/importErrors" in request.url.path else fake(request)
    )

    result = report(triage)

    assert result.status == 1
    holds(result.json, {"complete": False, "problems": [TEXT]})


def test_a_narrowed_report(triage, broken):
    root = {"dag_id": "ingest", "task_id": "load", "name": "ingest.load", "bug": None}
    root |= {"owner": "ada@example.com", "blocks": [BLOCKED | {"dag_id": "rollup"}]}

    holds(report(triage, "--dag", "rollup").json, {"blocked_by_others": [root]})


def test_a_report_of_what_is_muted(triage, broken):
    muted = fields("dag_id task_id owner runs", rule=TEXT)

    holds(report(triage, yaml='rules: [{dag: "*", mute: true}]').json, {"set_aside": [muted]})


def test_the_log_lines_of_a_run(triage, broken, standin):
    result = triage("run", yaml="log_format: json")

    write, finished = map(json.loads, result.err.splitlines())
    line = {"time": TIME, "level": "info", "message": TEXT}
    holds(write, line | {"event": "write", "action": "file", "bug": 1, "bug_url": TEXT})
    ending = fields("seconds", event="finished", exit_status=0, complete=True, dry_run=False)
    holds(finished, line | ending | {"totals": TOTALS, "requests": REQUESTS})


def test_the_last_log_line_of_a_run_that_has_no_report(triage, monkeypatch):
    monkeypatch.setenv("TRIAGE_LOG_FORMAT", "json")

    finished = json.loads(triage("run", yaml="look_back: 7d").err.splitlines()[-1])

    holds(finished, {"event": "finished", "exit_status": 2, "totals": None, "requests": None})


def test_explain_of_a_task(triage, broken):
    root = FINDING | fields(
        "chain rendered_fields xcom_keys tier blocks",
        dag_id="ingest",
        owner="ada@example.com",
        bug=None,
    )

    holds(
        triage("explain", "dashboard", "refresh", "--format", "json").json,
        {
            "dag_id": "dashboard",
            "task_id": "refresh",
            "owner": "cy@example.com",
            "run_id": broken.find("dashboard.refresh")[-1].run.run_id,
            "state": "upstream_failed",
            "bug": None,
            "roots": [root],
            "history": [fields("run_id start end", state="upstream_failed", tries=0)],
            "complete": True,
        },
    )


def test_explain_of_a_log(triage):
    Path("log").write_text(
        "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nKeyError: 'country'"
    )

    result = triage("explain", "--log", "log", "--format", "json")

    holds(result.json, {"cause": CAUSE, "excerpt": TEXT})


def test_audit(triage, airflow, world, standin):
    world.dag("up").task("work")
    world.dag("down", owner="team").sensor("wait", "up.work")
    for days_ago in (4, 3, 2):
        world.play(days_ago)
    for instance in world.instances:
        instance.end += timedelta(hours=2)
    world.dag("forgotten", paused=True, next_date=world.now, next_due=world.now).task("work")
    world.dag("monthly", next_due=world.now + timedelta(days=20)).task("work")

    result = triage("audit", "--format", "json").json

    risk = fields("dag_id owner", text=TEXT)
    holds(result, {"complete": True})
    holds(
        {found["check"]: found for found in result["risks"]},
        {
            "never_unpaused": risk | {"dag_id": "forgotten", "catch_up_runs": COUNT},
            "not_due_yet": risk | {"dag_id": "monthly", "first_run": TIME},
            "scheduled_early": risk | fields("awaits", task_id="wait", usual_wait_seconds=7200),
            "unreachable_owner": risk | fields("dags", owner="team"),
        },
    )


def test_doctor(triage, broken, standin):
    check = fields("fix", server=TEXT, name=TEXT, status="ok", needed_for=TEXT, detail=TEXT)

    holds(triage("doctor", "--format", "json").json, {"ok": True, "checks": [check]})


@pytest.fixture
def clear(triage, broken, airflow):
    Clearing(airflow)
    return lambda *arguments: triage("clear", *arguments, "--yes", "--format", "json").json


def test_clear_of_a_bug(triage, broken, standin, clear):
    triage("run")
    broken.mend()
    instance = fields("run_id", dag_id="ingest", task_id="load", map_index=-1, state="failed")

    holds(
        clear("--bug", 1),
        {
            "cleared": True,
            "instances": [instance | {"cleared": True}],
            "left_alone": [fields("run_id task_id blocked_by", dag_id="export", why="waiting")],
            "unresolved": [],
            "warnings": [],
            "notes": {"ingest": "Re-run freely."},
            "wait": None,
            "commented_on": 1,
            "complete": True,
            "problems": [],
        },
    )


def test_clear_that_waits_and_sees_the_task_fail_again(broken, clear):
    broken.dags["rollup"].paused = True

    result = clear("ingest", "load", "--wait")

    failed = fields("run_id", dag_id="ingest", task_id="load", cause=CAUSE)
    holds(result, {"wait": fields("unfinished", result="failed", failed=[failed])})
    holds(result, {"warnings": [TEXT], "complete": False, "problems": [TEXT]})
