"""What holds work up, on real Airflow 2 and 3: deadlocks, approvals, SubDAGs and the like."""

import json
from datetime import timedelta

import pytest

from sandbox.airflow import Airflow
from sandbox.processes import wait_for

pytestmark = pytest.mark.e2e

PATIENCE = 600
SETTLED = {
    2: {"main_summary": "failed"},
    3: {"estimate": "failed", "shops": "failed", "payouts.cfo": "awaiting_input"},
}


@pytest.fixture(scope="module", params=[2, 3], ids=["airflow2", "airflow3"])
def real(request):
    major = request.param
    with Airflow(major, ("holds/slots", f"holds/airflow{major}_only")) as airflow:
        airflow.wait_for_states({"reader.wait": "scheduled", "source.load": "scheduled"})
        airflow.api("POST", "/pools", json={"name": "one", "slots": 1})
        airflow.trigger("too_early", logical_date=midnight(airflow))
        for days_before in (1, 0):
            airflow.trigger("latecomer", logical_date=midnight(airflow, days_before))
        airflow.wait_for_states(
            SETTLED[major]
            | {"reader.wait": "running", "narrow.wait": "running", "too_early": "success"}
            | {"latecomer.old": ["success"] * 2, "balance": ["failed", "running", "running"]}
        )
        clear = {"dry_run": False, "reset_dag_runs": True, "only_failed": True}
        airflow.api("POST", "/dags/balance/clearTaskInstances", json=clear)
        yield airflow


@pytest.fixture(scope="module")
def findings(real):
    """The report with the default `stuck_after`, once the waits are a minute old."""
    young = {"reader.wait", "narrow.wait", "balance.carry", "latecomer.new"}
    found = {}

    def missing():
        found.update(by_name(report(real)))
        return sorted(young - found.keys())

    wait_for(missing, timeout=PATIENCE, every=5)
    return found


def midnight(airflow, days_before=0):
    return f"{airflow.day - timedelta(days=days_before)}T00:00:00Z"


def report(airflow, *arguments):
    result = airflow.triage("report", "--format", "json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def by_name(reported):
    groups = reported["groups"]
    return {f["name"]: f | {"owner": group["owner"]} for group in groups for f in group["findings"]}


def blocked(finding):
    return {(each["dag_id"], each["task_id"]) for each in finding["blocks"]}


def set_aside(airflow, dag_id):
    """Return the rules that set the DAG's work aside, which must leave it with no finding."""
    rules = set()

    def is_too_young():
        reported = report(airflow, "--dag", dag_id, "--stuck-after", "1s")
        assert not by_name(reported)
        rules.update(each["rule"] for each in reported["set_aside"])
        return not rules

    wait_for(is_too_young, timeout=60, every=2)
    return rules


def only_on(major, airflow):
    if airflow.major != major:
        pytest.skip(f"Only Airflow {major} has this.")


def test_later_runs_that_hold_every_run_slot_are_a_deadlock(real, findings):
    finding = findings["balance.carry"]

    assert (finding["reason"], finding["command"]) == ("deadlock", None)
    assert finding["runs"] == [real.run_id(0, days_before=2)]
    assert "max_active_runs to 3" in finding["advice"]


def test_a_sensor_that_holds_its_targets_pool_slot_goes_to_its_own_owner(findings):
    finding = findings["reader.wait"]

    assert (finding["reason"], finding["owner"]) == ("deadlock", "bo@example.com")
    assert ("source", "load") in blocked(finding)
    assert 'mode="reschedule"' in finding["advice"]
    assert "source.load" not in findings


def test_a_sensor_that_fills_max_active_tasks_is_a_deadlock(findings):
    finding = findings["narrow.wait"]

    assert (finding["reason"], blocked(finding)) == ("deadlock", {("narrow", "work")})
    assert "max_active_tasks" in finding["advice"]


@pytest.mark.parametrize(
    ("name", "reason", "words"),
    [
        ("typo.crunch", "no_such_pool", "There is a pool default_pool"),
        ("source.greedy", "pool_too_small", "needs 2 slots"),
        ("latecomer.new", "never_accepted", "depends_on_past"),
        ("too_early", "no_task_ran", "start_date"),
    ],
)
def test_work_that_can_never_start_is_said_at_once(findings, name, reason, words):
    finding = findings[name]

    assert (finding["reason"], finding["command"]) == (reason, None)
    assert words in finding["verdict"]


def test_a_dag_that_would_have_been_triggered_is_blocked(findings):
    assert blocked(findings["typo.crunch"]) == {("typo", "start_mailing"), ("mailing", None)}


def test_the_failure_inside_a_subdag_is_the_root(real, findings):
    only_on(2, real)
    finding = findings["main_summary.export.copy"]

    assert (finding["owner"], finding["tier"]) == ("ada@example.com", 1)
    assert "client_id" in finding["cause"]["line"]
    assert {("main_summary", "export"), ("main_summary", "announce")} <= blocked(finding)
    assert "main_summary.export" not in findings


def test_the_pass_of_a_loop_that_failed_is_the_root(real, findings):
    only_on(3, real)
    finding = findings["estimate.refine.improve"]

    assert "second pass" in finding["cause"]["line"]
    assert blocked(finding) == {("estimate", "refine.evaluate"), ("estimate", "publish")}
    assert [name for name in findings if name.startswith("estimate")] == [finding["name"]]


def test_an_index_of_a_mapped_group_blocks_only_its_own(real, findings):
    only_on(3, real)

    assert [each["instances"] for each in findings["shops.shop.pull"]["blocks"]] == [1]
    assert [each["map_index"] for each in findings["shops.shop.push"]["instances"]] == [1]


def test_an_approval_is_set_aside_while_it_waits_and_once_it_is_rejected(real):
    only_on(3, real)
    assert set_aside(real, "payouts") == {"waits for a person: Approve December payouts"}

    path = f"/dags/payouts/dagRuns/{real.run_id(0)}/taskInstances/cfo/-1/hitlDetails"
    real.api("PATCH", path, json={"chosen_options": ["Reject"]})
    real.wait_for_states({"payouts": "failed"})

    assert set_aside(real, "payouts") == {"rejected by a person: Approve December payouts"}


def test_a_paused_backfill_is_set_aside(real):
    only_on(3, real)
    dates = {"from_date": midnight(real, 1900), "to_date": midnight(real, 500)}
    body = {"dag_id": "history", "max_active_runs": 1, **dates}
    # SQLite refuses it while the scheduler is writing.
    wait_for(lambda: real.request("POST", "/backfills", json=body).is_error, timeout=PATIENCE)
    real.api("PUT", "/backfills/1/pause")
    real.pause("history", paused=False)

    assert set_aside(real, "history") == {"backfill 1 is paused"}


def test_raising_the_pool_as_advised_breaks_the_deadlock(real, findings):
    assert "give the pool one more than 1 slot" in findings["reader.wait"]["advice"]

    real.run("airflow", "pools", "set", "one", "2", "")

    real.wait_for_states({"source.load": "success"})
