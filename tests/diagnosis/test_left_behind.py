"""What stays red after its cause is fixed, and when a recorded problem counts as well."""

from datetime import timedelta

import pytest

from tests.builders import NOW
from tests.diagnosis.harness import blocked, by_title, diagnose, recorded_runs_of
from tests.fake_airflow import FakeAirflow, World, story
from tests.fake_airflow.world import RED
from triage.model import Subject

LOAD = Subject("task", "ingest", "load")


@pytest.fixture
def world():
    world = story()
    world.dag("audit", hour=6).sensor("wait", "ingest.publish").task("check", ["wait"])
    world.breaks("ingest.load")
    return world


def fix(world, *names):
    world.mend()
    world.clear([each for name in names for each in world.find(name) if each.state in RED])
    world.settle()


@pytest.mark.parametrize("has_bug", [True, False])
def test_what_is_left_behind_stays_under_the_task_that_failed(world, airflow, has_bug):
    """Even a sensor that awaited a task downstream of it."""
    world.play()
    recorded_runs = recorded_runs_of(diagnose(airflow)) if has_bug else []
    fix(world, "ingest")

    diagnosis = diagnose(airflow, recorded_runs)

    (finding,) = diagnosis.findings
    assert (finding.subject, finding.kind, diagnosis.recoveries) == (LOAD, "needs_clearing", {})
    assert {name.partition(".")[0] for name in blocked(finding)} == {"rollup", "dashboard", "audit"}


def test_clearing_a_task_without_its_downstream_leaves_that_behind(world, airflow):
    world.play()
    fix(world, "ingest.load")

    (finding,) = diagnose(airflow).findings

    assert finding.subject == LOAD
    assert {"ingest.publish", "export.wait_for_publish"} <= blocked(finding)


def test_marking_a_task_as_a_success_leaves_the_rest_behind(world, airflow):
    """Airflow keeps the dates of the failure, so nothing shows that it has changed."""
    world.play()
    world.find("ingest.load")[0].state = "success"

    assert {title: each.kind for title, each in by_title(diagnose(airflow)).items()} == {
        "ingest.load": "needs_clearing"
    }


def test_leaving_the_window_is_not_recovery(world, airflow):
    del world.dags["export"]
    world.play(days_ago=20)
    recorded_runs = recorded_runs_of(diagnose(airflow, lookback="30d"))
    assert not diagnose(airflow).findings

    (still_red,) = diagnose(airflow, recorded_runs).findings
    assert (still_red.kind, "dashboard.refresh" in blocked(still_red)) == ("failed", True)

    fix(world, "ingest")
    (left,) = diagnose(airflow, recorded_runs).findings
    assert (left.kind, blocked(left) >= {"dashboard.refresh", "audit.check"}) == (
        "needs_clearing",
        True,
    )

    fix(world, "rollup", "dashboard", "audit")
    assert diagnose(airflow, recorded_runs).recoveries[LOAD].seen == "succeeded"


def test_old_failures_that_no_bug_records_stay_out_of_the_report(world, airflow):
    del world.dags["export"]
    world.dag("other").sensor("wait", "ingest.extract").task("work", ["wait"])
    world.breaks("other.work")
    world.play(days_ago=20)
    recorded_runs = [
        each for each in recorded_runs_of(diagnose(airflow, lookback="30d")) if each.subject == LOAD
    ]

    assert list(by_title(diagnose(airflow, recorded_runs))) == ["ingest.load"]


def test_a_task_that_is_running_again_is_not_yet_well(world, airflow):
    world.play()
    recorded_runs = recorded_runs_of(diagnose(airflow))
    world.breaks("ingest.load", state="running")
    world.clear([each for each in world.instances if each.state != "success"])
    world.settle()

    diagnosis = diagnose(airflow, recorded_runs)

    assert (diagnosis.findings, diagnosis.recoveries) == ((), {})


def test_later_runs_passing_is_noted_but_is_not_recovery(world, airflow):
    world.play(days_ago=2)
    world.mend()
    world.play()

    (finding,) = diagnose(airflow).findings

    assert finding.passing_again
    assert finding.last_success == world.find("ingest.load")[-1].end


@pytest.mark.parametrize("gone", ["task", "dag", "deleted dag"])
def test_what_no_longer_exists_is_said_to(world, airflow, gone):
    world.dags = {"ingest": world.dags["ingest"]}
    world.play(days_ago=20)
    recorded_runs = recorded_runs_of(diagnose(airflow, lookback="30d"))
    if gone == "task":
        world.dags["ingest"].tasks = {}
    elif gone == "dag":
        world.dags["ingest"].removed = True
    else:
        world.dags, world.runs = {}, {}

    assert diagnose(airflow, recorded_runs).recoveries[LOAD].seen == "no longer exists"


@pytest.mark.parametrize("hidden_by", ["permission", "import error"])
def test_what_cannot_be_seen_is_not_said_to_be_gone(world, airflow, hidden_by):
    world.play(days_ago=20)
    recorded_runs = recorded_runs_of(diagnose(airflow, lookback="30d"))
    if hidden_by == "permission":
        airflow.forbidden.add("ingest")
    else:
        world.dags["ingest"].removed = True
        world.import_errors["ingest.py"] = "SyntaxError: invalid syntax"

    assert LOAD not in diagnose(airflow, recorded_runs).recoveries


def test_a_sensor_that_gave_up_on_a_task_behind_a_hung_one_is_under_that_one(major):
    """The sensor's first and last runs saw their target fail, and the one between did not."""
    world = World(NOW)
    world.dag("ingest").task("load").task("publish", ["load"])
    world.dag("rollup").sensor("wait", "ingest.publish", timeout=timedelta(hours=8))
    for days_ago, state in [(4, "failed"), (3, "running"), (2, "failed")]:
        world.breaks("ingest.load", state=state)
        world.play(days_ago=days_ago)
    world.mend()
    world.advance(timedelta(days=1))

    (finding,) = diagnose(FakeAirflow(world, major), now=world.now).findings

    assert finding.subject == LOAD
    assert [len(task.runs) for task in finding.blocks if task.task_id == "wait"] == [3]


def test_an_instance_that_hangs_after_a_clear_is_listed_once(major):
    world = story(World(NOW))
    world.breaks("ingest.load")
    world.play(days_ago=2).breaks("ingest.load", state="running")
    world.clear(world.find("ingest.load"))
    world.settle()
    world.breaks("ingest.load", state="success")
    world.advance(timedelta(hours=12))

    (finding,) = diagnose(FakeAirflow(world, major), now=world.now).findings

    assert [occurrence.state for occurrence in finding.occurrences] == ["running"]
