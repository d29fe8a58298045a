"""Confidentiality follows the graph."""

from datetime import timedelta

import pytest

from tests.diagnosis.harness import by_title, diagnose


@pytest.fixture
def payroll(world):
    return world.dag("payroll", owner="di@example.com", tags=["triage/confidential"]).task("pay")


def test_a_sensor_on_a_confidential_dag_is_confidential_as_a_root(world, airflow, payroll):
    world.dag("open").sensor("salaries", "payroll.pay", delta=timedelta(minutes=7))
    world.play()

    diagnosis = diagnose(airflow)

    assert list(by_title(diagnosis)) == ["open.salaries"]
    assert diagnosis.confidential_tasks == {("open", "salaries")}
    assert diagnosis.confidential_dags == {"payroll"}


@pytest.mark.parametrize("has_run_before", [True, False])
def test_so_is_one_that_is_only_blocked_and_never_started(world, airflow, payroll, has_run_before):
    """With no run to say what it awaits, a sensor may await anything."""
    world.dag("rates").task("fetch")
    report = world.dag("open").task("prepare").sensor("salaries", "payroll.pay", ["prepare"])
    report.sensor("rates", "rates.fetch", ["prepare"])
    if has_run_before:
        world.play(days_ago=2)
    world.breaks("open.prepare")
    world.play()

    hidden = {task_id for _, task_id in diagnose(airflow).confidential_tasks}

    assert hidden == ({"salaries"} if has_run_before else {"salaries", "rates"})


def test_so_is_a_task_that_triggers_one(world, airflow, payroll):
    arguments = {"operator": "TriggerDagRunOperator", "templated": {"trigger_dag_id": "payroll"}}
    world.dag("open").task("start", **arguments)
    world.breaks("open.start")
    world.play()

    assert diagnose(airflow).confidential_tasks == {("open", "start")}


def test_a_private_dag_that_the_account_cannot_see_is_known_by_its_name(world, airflow):
    world.dag("private_bonus").task("pay")
    world.dag("open").sensor("wait", "private_bonus.pay")
    world.breaks("private_bonus.pay")
    world.play()
    airflow.forbidden.add("private_bonus")

    diagnosis = diagnose(airflow)

    assert diagnosis.confidential_dags == {"private_bonus"}
    assert diagnosis.confidential_tasks == {("open", "wait")}


@pytest.mark.parametrize("path", ["private_bonus/dag.py", "hr/payroll/tasks/new.py"])
def test_a_file_is_confidential_if_any_part_of_its_path_is(world, airflow, payroll, path):
    world.import_errors = {path: "SyntaxError: x", "public/dag.py": "NameError: y"}

    findings = diagnose(airflow).findings

    assert [f.title.endswith(path) for f in findings if f.policy.confidential] == [True]


def test_a_muted_confidential_root_keeps_its_owner(world, airflow, payroll):
    payroll.tags.append("triage/no_triage")
    world.dag("open", owner="bo@example.com").sensor("wait", "payroll.pay")
    world.breaks("payroll.pay")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.owner, finding.also_tell) == (
        "payroll.pay",
        "di@example.com",
        (),
    )
