"""What fails or is skipped only because of another failure is listed under it."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.diagnosis.harness import blocked, by_title, diagnose
from tests.fake_airflow import FakeAirflow, World
from tests.fake_airflow.world import DAY

MINUTE = timedelta(minutes=1)


def roots(airflow, **options):
    return {title: blocked(f) for title, f in by_title(diagnose(airflow, **options)).items()}


def fix(world, name):
    world.mend()
    world.clear(world.find(name))
    world.settle()


@pytest.fixture
def echo(world):
    world.dag("etl").task("fetch").task("mail", ["fetch"], owner="bo@example.com", rule="all_done")
    world.breaks("etl.fetch")
    world.breaks("etl.mail", "TypeError: 'NoneType' object is not subscriptable")
    return world.play(days_ago=2)


def test_a_task_that_ran_in_spite_of_a_failed_parent_is_under_it(echo, airflow):
    assert roots(airflow) == {"etl.fetch": {"etl.mail"}}


def test_an_echo_is_a_root_once_it_fails_with_healthy_parents(echo, airflow):
    del echo.outcomes["etl.fetch"]
    echo.play()

    found = by_title(diagnose(airflow))

    assert blocked(found["etl.fetch"]) == {"etl.mail"}
    assert [each.run_id for each in found["etl.mail"].occurrences] == [
        echo.find("etl.mail")[1].run.run_id
    ]


def test_an_echo_stays_under_its_parent_once_that_is_cleared(echo, airflow):
    fix(echo, "etl.fetch")

    assert roots(airflow) == {"etl.fetch": {"etl.mail"}}


def test_a_task_that_failed_before_its_parent_was_run_again_is_no_echo(world, airflow):
    world.dag("etl").task("fetch").task("use", ["fetch"])
    world.breaks("etl.use")
    world.play()
    world.breaks("etl.fetch")
    world.clear(world.find("etl.fetch"))
    world.settle()

    assert roots(airflow) == {"etl.fetch": set(), "etl.use": set()}


@pytest.mark.parametrize("is_cleared", [False, True])
def test_a_task_that_fail_fast_killed_is_under_the_task_that_failed(world, airflow, is_cleared):
    world.dag("etl").task("long").task("breaks").task("also_breaks")
    world.breaks("etl.long", state="running")
    world.breaks("etl.breaks")
    (killed,) = world.play().find("etl.long")
    killed.state = "failed"  # Airflow gives it no end date.
    if is_cleared:
        fix(world, "etl.breaks")

    assert roots(airflow) == {"etl.breaks": {"etl.long"}}


def soft_fail(world):
    world.dag("first").task("load")
    world.dag("second").sensor("wait", "first.load", soft_fail=True).task("publish", ["wait"])


@pytest.mark.parametrize("has_third", [False, True])
def test_what_a_sensor_skipped_is_blocked_by_the_task_that_it_gave_up_on(world, airflow, has_third):
    soft_fail(world)
    if has_third:
        world.dag("third").sensor("wait", "second.publish")
    world.breaks("first.load")
    world.play()

    skipped = {"second.wait", "second.publish"}
    assert roots(airflow) == {"first.load": skipped | ({"third.wait"} if has_third else set())}


def test_a_skip_in_a_run_whose_target_was_only_late_is_not_blocked(world, airflow):
    soft_fail(world)
    world.play(days_ago=2)
    for instance in world.find("second"):
        instance.state, instance.end = "skipped", world.find("first.load")[0].end - MINUTE
    world.breaks("first.load")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert (finding.kind, {len(task.runs) for task in finding.blocks}) == ("failed", {1})


@pytest.mark.parametrize("timeout", [None, DAY])
def test_deferrable_sensors_older_than_their_rendered_fields_stay_under_the_root(major, timeout):
    world = World(now=datetime.now(UTC) - 2 * DAY)
    airflow = FakeAirflow(world, major)
    world.dag("up", schedule="0 * * * *").task("load")
    down = world.dag("down", schedule="0 * * * *", max_active_runs=100)
    down.sensor("wait", "up.load", deferred=True, operator="WaitForTable", timeout=timeout)
    world.breaks("up.load")
    world.advance(2 * DAY)
    sensors = world.find("down.wait")
    assert not sensors[0].rendered

    (finding,) = diagnose(airflow).findings

    assert [(task.task_id, task.instances) for task in finding.blocks] == [("wait", len(sensors))]


def test_a_deferrable_sensor_that_timed_out_stays_under_its_cleared_root(world, airflow):
    world.dag("up").task("load")
    world.dag("down").sensor("wait", "up.load", deferred=True, timeout=MINUTE)
    world.breaks("up.load")
    world.play().settle()
    fix(world, "up.load")

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.kind) == ("up.load", "needs_clearing")
    assert [(task.task_id, task.unconfirmed) for task in finding.blocks] == [("wait", True)]


def test_a_sensor_on_a_group_with_no_prefix_is_unconfirmed_under_its_runs_failure(world, airflow):
    world.dag("up").task("load")
    world.dag("down").sensor("wait", "up.tables.")
    world.breaks("up.load")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert [(task.task_id, task.unconfirmed) for task in finding.blocks] == [("wait", True)]


def test_a_sensor_on_a_group_with_a_skipped_and_a_hung_task_is_under_the_hung_one(world, airflow):
    world.dag("up").task("tables.optional").task("tables.load")
    world.dag("down").sensor("wait", "up.tables.", fails_fast=False)
    world.breaks("up.tables.optional", state="skipped")
    world.breaks("up.tables.load", state="running")
    world.play()

    assert roots(airflow) == {"up.tables.load": {"down.wait"}}


@pytest.mark.parametrize("fails_fast", [True, False])
def test_what_fail_fast_skipped_is_under_the_task_that_failed(world, airflow, fails_fast):
    world.dag("etl").task("breaks").task("child", ["breaks"]).task("sibling")
    world.breaks("etl.breaks")
    world.breaks("etl.sibling", state="skipped")
    (child,) = world.play().find("etl.child")
    child.state = "skipped" if fails_fast else child.state

    assert roots(airflow) == {"etl.breaks": {"etl.child", *["etl.sibling"] * fails_fast}}
