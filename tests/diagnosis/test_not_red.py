"""Failures that turn nothing red, and how they fold."""

from datetime import timedelta

import httpx
import pytest

from tests.diagnosis.harness import blocked, by_title, diagnose, recorded_runs_of, said
from tests.fake_airflow import story
from tests.fake_airflow.world import DAY

HOUR = timedelta(hours=1)


def summary(diagnosis):
    return {title: (each.kind, each.reason) for title, each in by_title(diagnosis).items()}


def test_a_stopped_scheduler_is_one_finding_for_every_late_dag(world, airflow):
    story(world).play(days_ago=3)
    world.stopped.add("scheduler")
    world.play(days_ago=2)
    for dag in world.dags.values():
        dag.next_due = world.now - DAY

    diagnosis = diagnose(airflow)

    assert summary(diagnosis) == {"scheduler": ("platform", "scheduler_stopped")}
    assert {each.dag_id for each in diagnosis.findings[0].blocks} == set(world.dags)
    world.stopped.clear()
    assert diagnose(airflow, recorded_runs_of(diagnosis)).recoveries


def test_a_stopped_triggerer_holds_deferred_tasks(world, airflow):
    world.dag("job").task("submit")
    world.breaks("job.submit", state="deferred")
    world.play()
    world.stopped.add("triggerer")

    (finding,) = diagnose(airflow).findings

    assert (finding.title, blocked(finding)) == ("triggerer", {"job.submit"})


def test_a_component_that_stopped_long_ago_counts_only_where_it_is_needed(world, airflow, major):
    world.stopped |= {"triggerer", "dag_processor"}

    assert list(summary(diagnose(airflow))) == ([] if major == 2 else ["dag_processor"])


def test_an_overdue_dag_takes_the_sensors_that_await_it(world, airflow):
    up = world.dag("up").task("work")
    world.play(days_ago=3)
    up.paused = True
    world.dag("down").sensor("wait", "up.work")
    world.play(days_ago=2)
    up.paused, up.next_due = False, world.now - 2 * DAY

    diagnosis = diagnose(airflow)

    assert summary(diagnosis) == {"up": ("overdue", "not_created")}
    assert blocked(diagnosis.findings[0]) == {"down.wait"}


def test_a_dag_that_is_catching_up_is_not_overdue(world, airflow):
    dag = world.dag("behind").task("work")
    world.play(days_ago=0)
    dag.next_due = world.now - 30 * DAY

    assert not diagnose(airflow).findings


def test_runs_held_by_max_active_runs_go_under_what_holds_them(world, airflow):
    dag = world.dag("serial", max_active_runs=1).sensor("wait", "nowhere.work")
    world.play(days_ago=3)
    dag.next_due = world.now - 2 * DAY

    (finding,) = diagnose(airflow).findings

    assert (finding.title, blocked(finding)) == ("serial.wait", {"serial"})


def test_an_import_error_takes_its_dag_and_those_that_await_it(world, airflow):
    story(world).play(days_ago=2)
    world.dags["ingest"].removed = True
    world.import_errors["ingest.py"] = (
        "Traceback (most recent call last):\nNameError: name 'x' is not defined"
    )
    world.play()

    diagnosis = diagnose(airflow)

    (finding,) = diagnosis.findings
    assert (finding.kind, finding.dag_id, finding.owner) == (
        "import_error",
        "ingest",
        "ada@example.com",
    )
    assert finding.cause.exception == "NameError"
    assert "dashboard.refresh" in blocked(finding)
    world.dags["ingest"].removed, world.import_errors = False, {}
    assert (
        diagnose(airflow, recorded_runs_of(diagnosis)).recoveries[finding.subject].seen == "imports"
    )


def time_out(world, name):
    for instance in world.find(name):
        instance.state = "skipped" if instance.state else None
        instance.run.dag.run_timeout = HOUR
        instance.run.state, instance.run.end = "failed", instance.run.start + 2 * HOUR


def test_a_run_that_timed_out_is_found_and_takes_the_sensors_on_it(world, airflow):
    world.dag("slow").task("work")
    world.dag("down").sensor("wait", "slow.work")
    world.breaks("slow.work", state="running")
    world.play()
    time_out(world, "slow")

    diagnosis = diagnose(airflow)

    assert summary(diagnosis) == {"slow": ("run_failed", "dagrun_timeout")}
    assert blocked(diagnosis.findings[0]) == {"down.wait"}


def test_a_recorded_run_keeps_what_it_blocks_however_old(world, airflow):
    world.dag("slow").task("work")
    world.dag("down").sensor("wait", "slow.work")
    world.breaks("slow.work", state="running")
    world.play(days_ago=30)
    time_out(world, "slow")
    world.find("down")[0].state = "failed"
    recorded = recorded_runs_of(diagnose(airflow, lookback=40 * DAY))

    (finding,) = diagnose(airflow, recorded).findings

    assert (finding.title, blocked(finding)) == ("slow", {"down.wait"})


def test_what_failed_upstream_stays_under_its_run_when_the_tasks_cannot_be_read(world, airflow):
    world.dag("job").task("load").task("publish", ["load"])
    world.breaks("job.load")
    world.play()
    airflow.routes["GET /dags/([^/]+)/tasks"] = lambda *_: httpx.Response(403)

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.withheld) == ("job.load", None)
    assert [(each.task_id, each.unconfirmed) for each in finding.blocks] == [("publish", True)]


def test_a_run_that_timed_out_waiting_for_a_failure_goes_under_that(world, airflow):
    story(world).breaks("ingest.load")
    world.play()
    time_out(world, "export")

    (finding,) = diagnose(airflow).findings

    assert {"export", "export.wait_for_publish"} <= blocked(finding)


@pytest.mark.parametrize(("usual_hours", "found"), [(1, {"job.work": ("stuck", "hung")}), (9, {})])
def test_a_task_is_hung_only_past_three_times_its_usual_time(world, airflow, usual_hours, found):
    world.dag("job").task("work")
    world.play(days_ago=3)
    world.find("job")[0].end += usual_hours * HOUR
    world.breaks("job.work", state="running")
    world.play()

    assert summary(diagnose(airflow)) == found


@pytest.mark.parametrize(
    ("state", "slots", "reason"),
    [
        ("scheduled", 0, "pool_full"),
        ("scheduled", 9, "not_queued"),
        ("queued", 9, "queued"),
        ("up_for_retry", 9, "retrying"),
    ],
)
def test_a_task_that_does_not_get_going_says_why(world, airflow, state, slots, reason):
    world.dag("job").task("work")
    world.breaks("job.work", state=state)
    world.pools["default_pool"] = slots
    world.play()

    (finding,) = diagnose(airflow).findings

    assert finding.reason == reason
    assert ("pool default_pool" in said(finding.verdict)) == (reason == "pool_full")
    assert reason != "retrying" or finding.cause.exception == "KeyError"


def test_what_is_frozen_in_a_paused_dag_is_filed_only_if_it_blocks_a_live_one(world, airflow):
    up = world.dag("up").task("work")
    world.breaks("up.work", state="up_for_retry")
    world.play()
    up.paused = True

    (frozen,) = diagnose(airflow).findings
    assert (frozen.reason, "paused" in said(frozen.withheld)) == ("paused", True)

    world.dag("down").sensor("wait", "up.work")
    world.play()
    (blocking,) = diagnose(airflow).findings
    assert (blocking.withheld, blocked(blocking)) == (None, {"down.wait"})


def test_a_failure_in_a_paused_dag_counts_as_usual(world, airflow):
    dag = world.dag("up").task("work")
    world.breaks("up.work")
    world.play()
    dag.paused = True

    (finding,) = diagnose(airflow).findings

    assert (finding.kind, finding.paused, finding.withheld) == ("failed", True, None)
