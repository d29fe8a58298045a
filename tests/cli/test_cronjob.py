"""The shipped CronJob, held against what its command really does."""

from pathlib import Path

import httpx
import pytest
import yaml

MANIFEST = Path(__file__).parents[2] / "k8s/base/cronjob.yaml"
JOB = yaml.safe_load(MANIFEST.read_text())["spec"]["jobTemplate"]["spec"]
ARGUMENTS = JOB["template"]["spec"]["containers"][0]["args"]
pytestmark = pytest.mark.parametrize("major", [3])


def is_retried(status):
    rules = (rule for rule in JOB["podFailurePolicy"]["rules"] if rule["action"] == "FailJob")
    is_final = any(status in rule["onExitCodes"]["values"] for rule in rules)
    return status != 0 and JOB["backoffLimit"] > 0 and not is_final


def test_it_is_retried_while_airflow_is_down(triage, airflow, standin, network):
    network["airflow"].mock(side_effect=lambda _: httpx.Response(502))

    assert is_retried(triage(*ARGUMENTS).status)


def test_a_wrong_password_is_not_retried(triage, airflow, standin, monkeypatch):
    monkeypatch.setenv("TRIAGE_AIRFLOW__PASSWORD", "wrong-password")
    status = triage(*ARGUMENTS).status

    assert status != 0
    assert not is_retried(status)


def test_it_prints_no_confidential_name_and_no_log_text(triage, world, airflow, standin):
    world.dag("private_payroll").task("salaries")
    world.dag("ingest").task("load")
    world.breaks("private_payroll.salaries")
    world.breaks("ingest.load", "ValueError: zebra")
    world.play()
    result = triage(*ARGUMENTS)

    assert "ingest.load" in result.out
    assert [
        word for word in ("payroll", "salaries", "zebra") if word in result.out + result.err
    ] == []
