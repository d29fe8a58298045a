"""A gap holds back only what rests on it, and nothing for ever."""

import httpx
import pytest

from tests.diagnosis.harness import blocked, by_title, diagnose, recorded_runs_of
from tests.fake_airflow import Extension, story
from tests.fake_airflow.dags import DAY


class Broken(Extension):
    """Answers 503 on one route."""

    def __init__(self, world, route):
        super().__init__(world)
        self.route = route

    def routes(self, airflow):
        return {self.route: lambda _: httpx.Response(503)}


def fixed_and_cleared(world, airflow):
    world.dag("daily").task("load")
    world.breaks("daily.load")
    world.play()
    recorded = recorded_runs_of(diagnose(airflow))
    world.mend()
    world.clear(world.find("daily.load"))
    world.settle()
    return recorded


def test_a_dag_whose_tasks_cannot_be_read_is_still_filed_for_its_owner(world, airflow):
    story(world).breaks("ingest.load")
    world.play()
    Broken(world, "GET /dags/ingest/tasks")

    diagnosis = diagnose(airflow)

    (finding,) = diagnosis.findings
    assert (finding.title, finding.owner, finding.withheld) == (
        "ingest.load",
        "ada@example.com",
        None,
    )
    assert {"ingest.publish", "dashboard.refresh"} <= blocked(finding)
    assert not diagnosis.complete
    assert not diagnose(airflow, rules=[{"dag": "*", "task": "*", "mute": True}]).findings


@pytest.mark.parametrize(
    "route", ["GET /dags/daily/tasks", "GET /importErrors", "GET /dags/other/.*/logs/.*"]
)
def test_a_gap_that_hides_nothing_of_a_task_does_not_hold_back_its_recovery(world, airflow, route):
    world.dag("other").sensor("wait", "missing.task")
    recorded = [runs for runs in fixed_and_cleared(world, airflow) if runs.subject.name == "daily"]
    Broken(world, route)

    diagnosis = diagnose(airflow, recorded)

    assert diagnosis.recoveries[recorded[0].subject].seen == "succeeded"
    assert not diagnosis.rests_on_gap(recorded[0].subject)


def test_there_is_no_recovery_while_the_recorded_runs_cannot_be_read(world, airflow):
    recorded = fixed_and_cleared(world, airflow)
    airflow.forbidden.add("daily")

    diagnosis = diagnose(airflow, recorded)

    assert not diagnosis.recoveries
    assert diagnosis.rests_on_gap(recorded[0].subject)


@pytest.mark.parametrize(("days_ago", "is_withheld"), [(1, True), (3, False)])
def test_what_cannot_be_traced_is_withheld_only_at_first(world, airflow, days_ago, is_withheld):
    world.dag("other").task("work")
    world.dag("daily").task(
        "start", operator="TriggerDagRunOperator", templated={"trigger_dag_id": "other"}
    )
    world.breaks("daily.start")
    world.play(days_ago)
    Broken(world, "GET .*/xcomEntries/.*")

    (finding,) = diagnose(airflow).findings

    assert bool(finding.withheld) == is_withheld


@pytest.mark.parametrize("rendered", [True, False])
def test_an_outage_does_not_make_roots_of_what_has_long_been_blocked(world, airflow, rendered):
    """Airflow gives its first lists, and then nothing about any one DAG or run."""
    story(world).breaks("ingest.load")
    world.play(days_ago=4)
    for instance in world.instances:
        instance.rendered &= rendered or instance.state != "failed"
    Broken(world, "GET /dags/[a-z]+/.*")
    served = airflow.routes["POST /dags/~/dagRuns/~/taskInstances/list"]
    airflow.routes["POST /dags/~/dagRuns/~/taskInstances/list"] = lambda asked: (
        httpx.Response(503) if asked.get("dag_ids") else served(asked)
    )

    findings = diagnose(airflow).findings

    assert [finding.title for finding in findings if not finding.withheld] == ["ingest.load"]


def test_a_sensor_is_withheld_while_the_old_run_that_it_awaited_cannot_be_read(world, airflow):
    world.dag("ingest").task("load")
    world.dag("rollup").sensor("wait", "ingest.load")
    world.breaks("ingest.load")
    world.play(days_ago=9)
    (sensor,) = world.find("rollup.wait")
    sensor.end = sensor.updated = world.now - 4 * DAY
    served = airflow.routes["POST /dags/~/dagRuns/~/taskInstances/list"]
    airflow.routes["POST /dags/~/dagRuns/~/taskInstances/list"] = lambda asked: (
        httpx.Response(503) if asked.get("dag_ids") else served(asked)
    )
    Broken(world, "GET /dags/ingest/.*")

    (finding,) = diagnose(airflow).findings

    assert (finding.title, bool(finding.withheld)) == ("rollup.wait", True)


def test_a_root_keeps_its_tier_while_the_sensors_logs_cannot_be_read(world, airflow):
    story(world).breaks("ingest.load")
    world.play()
    Broken(world, "GET /dags/(?:rollup|dashboard)/.*/logs/.*")

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.policy.tier) == ("ingest.load", 1)


@pytest.mark.parametrize("what", ["task", "DAG"])
def test_what_is_no_longer_listed_has_not_succeeded(world, airflow, what):
    dag = world.dag("daily").task("load").task("other")
    world.breaks("daily.load")
    world.play(days_ago=40)
    recorded = recorded_runs_of(diagnose(airflow, lookback="50d"))
    assert list(by_title(diagnose(airflow, recorded))) == ["daily.load"]  # A record has no window.
    dag.removed = what == "DAG"
    del dag.tasks["load"]

    (recovery,) = diagnose(airflow, recorded).recoveries.values()

    assert recovery.seen == "no longer exists"
