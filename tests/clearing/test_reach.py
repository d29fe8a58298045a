"""How far a clear goes, and what it leaves alone on the way."""

from datetime import timedelta

import pytest

from tests.clearing.looks import (
    CHAIN,
    day_of,
    left_alone,
    listed,
    names,
    not_green,
    only_on_2,
    only_on_3,
    words,
)
from tests.fake_airflow import story

PREVIEW = "ingest load --dry-run --format json"


def fail_load(world):
    world.breaks("ingest.load")
    world.play().mend()


@only_on_3
@pytest.mark.parametrize(
    ("flag", "reached"),
    [
        ("--no-recursive", {name for name in CHAIN if name.startswith("ingest")}),
        ("--no-downstream", {"ingest.load"}),
    ],
)
def test_flags_narrow_it(broken, clear, flag, reached):
    """To the task's DAG, or to the task."""
    assert listed(clear(f"{PREVIEW} {flag}")) == reached


def test_sensors_need_no_marker_and_no_rendered_fields(world, clear):
    """Sensors on a task, a group and a whole DAG are all found by their logs."""
    world.dag("ingest").task("load").task("tables.users", ["load"])
    for number, target in enumerate(["ingest.load", "ingest.tables.", "ingest"]):
        world.dag(f"user{number}", hour=3).sensor("wait", target).task("work", ["wait"])
    fail_load(world)
    for each in world.instances:
        each.rendered = False

    assert clear("ingest load --yes").status == 0

    assert not_green(world) == set()


def test_a_backfill_follows_the_date_that_each_sensor_awaits(world, clear, clearing):
    """A marker that points at a sensor which awaits another date does not count."""
    story(world).dag("trend", hour=1).sensor("wait", "ingest.load", delta=timedelta(days=1))
    world.dags["ingest"].marker("tell_trend", "trend.wait", ["load"])
    _, chosen, last = world.play(3).play(2).play(1).find("ingest.load")

    assert clear(f"ingest load --yes --date {day_of(chosen)}").status == 0

    same_day = {*CHAIN, "ingest.tell_trend", "export.wait_for_publish", "export.upload"}
    assert {(each.name, day_of(each)) for each in clearing.cleared} == {
        *((name, day_of(chosen)) for name in same_day),
        ("trend.wait", day_of(last)),
    }


def test_a_marker_with_no_sensor_is_followed_or_named(world, clear, clearing, major):
    """Only Airflow 2 says where it leads. A recursive request is never more than a dry run."""
    world.dag("ingest").task("load").marker("tell", "report.build", ["load"])
    world.dag("report").task("build").task("send", ["build"]).task("other")
    fail_load(world)

    result = clear("ingest load --yes")

    followed = {"report.build", "report.send"} if major == 2 else set()
    assert names(clearing.cleared) == {"ingest.load", "ingest.tell", *followed}
    assert ("no sensor was found for it: ingest.tell" in words(result.out)) == (major == 3)
    assert not any(body.get("include_subdags") for _, body in clearing.writes)


@only_on_2
def test_a_marker_reaches_a_sensor_whose_log_is_gone(broken, clear):
    """Nothing else gives its date."""
    broken.find("rollup.wait_for_load")[-1].logs.clear()

    assert listed(clear(PREVIEW)) == CHAIN


@only_on_3
def test_a_sensor_with_no_known_date_is_named_and_not_cleared(world, clear, clearing):
    """If it is red the job is not whole."""
    story(world).dag("late").sensor("wait", "ingest.load", deferred=True)
    fail_load(world)
    world.find("late.wait")[0].state = "failed"

    result = clear("ingest load --yes")

    assert (result.status, names(clearing.cleared)) == (1, CHAIN)
    assert "does not say which date is awaited: late.wait" in words(result.out)


@only_on_3
def test_a_deferred_sensor_that_has_finished_names_its_runs(world, clear):
    """Airflow 3 keeps them in an XCom."""
    story(world).dag("late").sensor("wait", "ingest.load", deferred=True)
    fail_load(world)
    (sensor,) = world.find("late.wait")
    sensor.state = "failed"
    sensor.xcoms["external_run_ids"] = [world.find("ingest.load")[0].run.run_id]

    assert listed(clear(PREVIEW)) == {*CHAIN, "late.wait"}


@only_on_3
def test_a_sensor_that_a_run_timeout_cut_off_is_cleared(world, clear):
    """Even in a run with a failure of its own, which stays."""
    story(world).dags["export"].task("audit")
    world.breaks("export.audit")
    fail_load(world)
    (sensor,) = world.find("export.wait_for_publish")
    sensor.state, sensor.run.state, sensor.run.end = "skipped", "failed", sensor.end

    assert clear("ingest load --yes").status == 0

    assert not_green(world) == {"export.audit"}


@only_on_3
def test_what_another_failure_also_blocks_waits_for_that_one(world, clear):
    """It would only fail again. The other failure's clear takes it."""
    story(world).dag("other").task("work")
    world.dags["rollup"].sensor("wait_for_work", "other.work")
    world.dags["rollup"].tasks["aggregate"].after.append("wait_for_work")
    world.breaks("other.work")
    fail_load(world)

    result = clear("ingest load --yes --wait")

    assert result.status == 0
    assert "Would fail again while rollup.wait_for_work is red" in words(result.out)
    assert world.find("dashboard.wait_for_aggregate")[0].try_number == 1
    assert (clear("other work --yes").status, not_green(world)) == (0, set())


@only_on_3
def test_a_later_failure_downstream_is_not_the_roots_to_clear(broken, clear):
    """It failed after the root had succeeded."""
    broken.breaks("ingest.publish")
    broken.clear([each for each in broken.find("ingest") if each.state != "success"])
    broken.settle()

    result = clear(PREVIEW)

    assert left_alone(result)["ingest.publish"] == "own_failure"
    assert "rollup.wait_for_load" in listed(result)


@only_on_3
@pytest.mark.parametrize("tag", ["triage/record_only", "triage/no_triage"])
def test_tagged_dags_need_force(broken, clear, clearing, tag):
    """As the root it is refused. Downstream it is left alone, with all that is behind it."""
    broken.dags["rollup"].tags = [tag]
    result = clear(PREVIEW)
    assert left_alone(result)["rollup.wait_for_load"] == "needs_force"
    assert left_alone(result)["dashboard.refresh"] == "blocked"

    broken.dags["ingest"].tags = [tag]
    refused = clear("ingest load --yes")
    assert (refused.status, clearing.writes) == (2, [])
    assert f"without --force (tag {tag})" in refused.err

    assert (clear("ingest load --yes --force").status, not_green(broken)) == (0, set())


@only_on_3
def test_a_superseded_run_of_a_latest_only_dag_is_left_alone(broken, clear):
    """Running it now could overwrite newer data."""
    broken.dags["dashboard"].tags = ["triage/latest_only"]
    broken.play(days_ago=0)

    assert left_alone(clear(PREVIEW))["dashboard.refresh"] == "superseded"


@only_on_3
def test_a_trigger_that_failed_with_its_run_is_left_to_a_person(world, clear, airflow, clearing):
    """Clearing it would start the child again. The advice that is given finishes the job."""
    world.dag("ingest").task("load")
    world.dag("parent").task("start", operator="TriggerDagRunOperator").task("tell", ["start"])
    world.breaks("parent.start")
    fail_load(world)
    (trigger,) = world.find("parent.start")
    trigger.xcoms["trigger_run_id"] = world.find("ingest.load")[0].run.run_id
    row, rendered = airflow.row, {"rendered_fields": {"trigger_dag_id": "ingest"}}
    airflow.row = lambda each: row(each) | (rendered if each is trigger else {})

    result = clear("ingest load --yes")

    assert (result.status, names(clearing.cleared)) == (1, {"ingest.load"})
    assert "mark this as a success" in words(result.out)
    trigger.state = "success"
    assert (clear("parent start --yes").status, not_green(world)) == (0, set())


def test_a_setup_is_shown_and_cleared_with_its_task(world, clear, clearing):
    """Airflow 2 would clear it unasked, and Airflow 3 would run the task without it."""
    dag = world.dag("ingest").task("connect").task("load", ["connect"])
    dag.task("disconnect", ["connect", "load"], rule="all_done_setup_success")
    clearing.setups["ingest.load"] = ["connect", "disconnect"]
    fail_load(world)

    result = clear("ingest load --yes --format json")

    assert listed(result) == names(clearing.cleared) == names(world.instances)


@only_on_3
def test_runs_that_wait_for_each_other_are_cleared_in_parts(world, clear, clearing):
    """No sensor starts while what it awaits is still red."""
    world.dag("ingest").task("load").sensor("wait", "check.verify").task("publish", ["wait"])
    world.dag("check").sensor("wait", "ingest.load").task("verify", ["wait"])
    fail_load(world)

    assert (clear("ingest load --yes").status, not_green(world)) == (0, set())

    assert [dag_id for dag_id, _ in clearing.writes] == ["ingest", "check", "ingest"]


@only_on_3
def test_sensors_in_a_ring_do_not_stop_it(world, clear, clearing):
    """The one that stands for the deadlock is cleared, and the rest wait on."""
    for name, other in [("ping", "pong"), ("pong", "ping")]:
        world.dag(name).sensor("wait", f"{other}.serve").task("serve", ["wait"])
    world.play()

    assert (clear("ping wait --yes").status, names(clearing.cleared)) == (0, {"ping.wait"})
