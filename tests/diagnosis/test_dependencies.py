"""The diagnosis and `clear` read one model, and no answer depends on what else was fetched."""

from datetime import timedelta

import pytest

from tests.clearing.looks import left_alone, listed
from tests.diagnosis.harness import blocked, by_title, diagnose
from tests.fake_airflow.clearing import Clearing


@pytest.mark.parametrize("has_a_sensor", [False, True])
def test_a_red_parent_from_before_the_window_is_a_root(world, airflow, has_a_sensor):
    dag = world.dag("etl").task("old").task("new").task("join", ["old", "new"]).task("other")
    if has_a_sensor:
        world.dag("watcher", hour=1).sensor("wait", dag.dag_id + ".", fails_fast=False)
    world.breaks("etl.old")
    world.breaks("etl.new")
    (old,) = world.play().find("etl.old")
    old.end = old.updated = old.updated - timedelta(days=30)

    found = by_title(diagnose(airflow))

    assert set(found) == {"etl.old", "etl.new"}
    assert "etl.join" in blocked(found["etl.old"]) & blocked(found["etl.new"])


def test_clear_lists_what_depends_on_past_holds_as_the_report_does(world, airflow, triage):
    Clearing(airflow)
    world.dag("balance").task("carry", depends_on_past=True).task("publish", ["carry"])
    world.breaks("balance.carry")
    world.play(days_ago=2).play(days_ago=1)

    preview = triage("clear", "balance", "carry", "--dry-run", "--format", "json")

    assert listed(preview) == {"balance.carry", "balance.publish"}
    assert left_alone(preview) == {"balance.carry": "waiting", "balance.publish": "waiting"}


@pytest.mark.parametrize("major", [3])
def test_a_sensor_that_logs_no_date_is_dated_by_its_xcom(world, airflow):
    world.dag("up").task("load")
    world.dag("down", hour=1).sensor("wait", "up.load", deferred=True)
    world.breaks("up.load")
    (sensor,) = world.play().find("down.wait")
    (load,) = world.find("up.load")
    sensor.state, sensor.end = "failed", sensor.updated
    sensor.xcoms["external_run_ids"] = [load.run.run_id]

    (finding,) = diagnose(airflow).findings

    assert [(each.task_id, each.unconfirmed) for each in finding.blocks] == [("wait", False)]
