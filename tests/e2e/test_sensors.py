"""Victims, and sensors with wrong dates, on real Airflow 2 and 3."""

import json

import pytest

from sandbox.airflow import Airflow

pytestmark = pytest.mark.e2e

PLAYED_OUT = {
    "exports.load": "failed",
    "gives_up.wait": "failed",
    "vendor.mail": "failed",
    "skips.publish": "skipped",
    "fails_on_skip.wait": "failed",
    "awaits_group.wait": "up_for_reschedule",
    "stops_early.breaks": "failed",
    "stops_early.is_killed": "failed",
    "flaked_once.pull": ["failed", "success", "success"],
    "misses_flaky.wait": "deferred",
    "paused_later": ["success", "success"],
    "misses_paused.wait": "deferred",
    "evening": ["success", "success"],
    "morning.wait": "up_for_reschedule",
}


@pytest.fixture(scope="module", params=[2, 3], ids=["airflow2", "airflow3"])
def real(request):
    with Airflow(request.param, ["sensors"]) as airflow:
        airflow.wait_until_settled()
        assert not airflow.api("GET", "/importErrors")["import_errors"]
        airflow.wait_for_states(PLAYED_OUT)
        airflow.pause("paused_later")
        yield airflow


def report(real):
    result = real.triage("report", "--format", "json", "--stuck-after", "1s")
    assert result.returncode == 0, result.stderr
    return {
        f["name"]: f for group in json.loads(result.stdout)["groups"] for f in group["findings"]
    }


@pytest.fixture(scope="module")
def found(real):
    return report(real)


def blocks(finding):
    return {f"{task['dag_id']}.{task['task_id']}": task for task in finding["blocks"]}


def test_only_those_who_can_fix_something_have_a_finding(found):
    assert set(found) == {
        "exports.load",
        "vendor.fetch",
        "stops_early.breaks",
        "flaked_once.pull",
        "misses_flaky.wait",
        "misses_paused.wait",
        "morning.wait",
    }


def test_an_echo_a_skip_and_a_group_without_a_prefix_are_under_the_failure(found):
    unconfirmed = {
        name: task["unconfirmed"] for name, task in blocks(found["vendor.fetch"]).items()
    }

    assert unconfirmed == {
        "vendor.mail": False,
        "skips.wait": False,
        "skips.publish": False,
        "fails_on_skip.wait": False,
        "awaits_group.wait": True,
    }


def test_a_task_that_fail_fast_killed_is_under_the_failure(found):
    assert set(blocks(found["stops_early.breaks"])) == {"stops_early.is_killed"}


def test_an_old_flake_does_not_hide_a_wrong_delta(real, found):
    flake = found["flaked_once.pull"]

    assert (flake["blocks"], flake["tier"]) == ([], None)
    assert found["misses_flaky.wait"]["reason"] == {2: "no_such_run", 3: "unknown_date"}[real.major]


def test_a_paused_dag_is_not_blamed_for_a_date_that_is_off_its_schedule(real, found):
    assert (
        found["misses_paused.wait"]["reason"] == {2: "no_such_run", 3: "unknown_date"}[real.major]
    )


def test_daylight_saving_brings_no_advice_to_change_the_delta(found):
    words = json.dumps(found["morning.wait"])

    assert "Daylight saving" in words
    assert "execution_delta=" not in words


def test_a_sensor_that_timed_out_stays_under_its_root_once_that_is_cleared(real, found):
    real.switch.touch()
    body = {"dry_run": False, "task_ids": ["load"], "reset_dag_runs": True}
    real.api("POST", "/dags/exports/clearTaskInstances", json=body)
    real.wait_for_states({"exports.load": "success"})

    after = report(real)

    assert set(after) == set(found)
    assert after["exports.load"]["kind"] == "needs_clearing"
    assert set(blocks(after["exports.load"])) == {"gives_up.wait"}
