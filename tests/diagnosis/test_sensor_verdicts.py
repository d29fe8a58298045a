"""A verdict on a sensor names the real fault, and its advice is safe to follow."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.diagnosis.harness import by_title, diagnose, said
from tests.fake_airflow.world import DAY

HOUR = timedelta(hours=1)


def pair(world, **sensor):
    world.dag("up").task("work")
    down = world.dag("down", owner="bo@example.com", tags=["impact/tier_1"])
    down.sensor("wait", "up.work", **{"fails_fast": False} | sensor)


def on_the_sensor(airflow):
    return by_title(diagnose(airflow))["down.wait"]


def words(finding):
    return f"{said(finding.verdict)} {said(finding.advice)}"


def test_an_old_failure_of_its_target_does_not_hide_a_deferred_sensor(world, airflow, major):
    pair(world, deferred=True, delta=HOUR / 2)
    world.dags["down"].paused = True
    world.breaks("up.work")
    world.play(days_ago=2).mend()
    world.dags["down"].paused = False
    world.play(days_ago=1)

    found = by_title(diagnose(airflow))

    assert (found["up.work"].blocks, found["up.work"].policy.tier) == ((), None)
    assert found["down.wait"].reason == {2: "no_such_run", 3: "unknown_date"}[major]


@pytest.mark.parametrize("major", [3])
def test_a_deferred_sensor_is_dated_by_the_xcom_of_its_last_success(world, airflow):
    pair(world, deferred=True)
    world.play(days_ago=2).breaks("up.work")
    world.play(days_ago=1)

    (finding,) = diagnose(airflow).findings

    assert [(task.task_id, task.unconfirmed) for task in finding.blocks] == [("wait", False)]


@pytest.mark.parametrize("major", [3])
def test_an_offset_that_may_have_changed_since_gives_no_verdict_as_fact(world, airflow):
    pair(world, deferred=True)
    world.play(days_ago=2).dags["down"].tasks["wait"].delta = HOUR / 2
    world.play(days_ago=1)

    assert on_the_sensor(airflow).reason == "unknown_date"


def test_a_pause_is_not_blamed_for_a_date_that_is_off_the_schedule(world, airflow, major):
    pair(world, deferred=True, delta=HOUR / 2)
    world.play().dags["up"].paused = True

    finding = on_the_sensor(airflow)

    assert (finding.reason, finding.also_tell) == ({2: "no_such_run", 3: "unknown_date"}[major], ())


@pytest.mark.parametrize("deferred", [False, True])
def test_the_owner_of_a_paused_dag_is_told_when_the_pause_is_the_cause(world, airflow, deferred):
    pair(world, deferred=deferred)
    world.play(days_ago=2).dags["up"].paused = True
    world.play(days_ago=1)

    finding = on_the_sensor(airflow)

    assert (finding.reason, finding.owner) == ("upstream_paused", "bo@example.com")
    assert "ada@example.com" in finding.also_tell
    assert "unpause" in said(finding.advice)


def test_a_future_date_that_is_off_the_schedule_is_a_finding(world, airflow):
    pair(world, delta=HOUR / 2 - 3 * DAY)
    world.play()

    assert "execution_delta=timedelta(days=-3) would match" in words(on_the_sensor(airflow))


@pytest.mark.parametrize(("timeout", "clear_helps"), [(None, False), (HOUR, True)])
def test_clear_helps_a_wrong_delta_only_once_the_sensor_has_failed(
    world, airflow, timeout, clear_helps
):
    pair(world, delta=HOUR, timeout=timeout)
    world.play().settle()

    finding = on_the_sensor(airflow)

    assert "set execution_delta=timedelta(0)" in said(finding.advice)
    assert finding.clear_helps == clear_helps


def test_daylight_saving_brings_no_advice_to_change_the_delta(world, airflow, major):
    # Airflow 2 gives the server's time zone for every DAG.
    local = {"timezone": "Europe/Berlin", "extra": {"timezone": "UTC"} if major == 2 else {}}
    up = world.dag("up", schedule="0 23 * * *", **local).task("work")
    down = world.dag("down", schedule="0 5 * * *", **local)
    down.sensor("wait", "up.work", delta=6 * HOUR, fails_fast=False, timeout=HOUR)
    world.clock = world.now - DAY
    world.add_run(up, datetime(2026, 3, 28, 22, tzinfo=UTC))
    world.add_run(down, datetime(2026, 3, 29, 3, tzinfo=UTC))
    world.scheduler.work()
    world.settle()

    finding = on_the_sensor(airflow)

    assert "Daylight saving" in words(finding) and "execution_delta=" not in words(finding)
    assert not finding.clear_helps


def test_a_delta_that_works_on_other_days_is_not_called_wrong(world, airflow):
    pair(world)
    world.dags["up"].schedule = "0 0 * * 1"
    for days_ago in range(7, 0, -1):
        world.play(days_ago)

    told = words(on_the_sensor(airflow))

    assert "right for other runs" in told and "execution_delta=" not in told


def test_a_manual_run_brings_no_advice_to_change_the_delta(world, airflow):
    pair(world)
    world.play().trigger("down", world.now - DAY - HOUR / 7, triggered_by="operator")
    world.settle()

    finding = by_title(diagnose(airflow, now=world.now + DAY / 3))["down.wait"]

    assert "not started by the schedule" in words(finding)
    assert "execution_delta=" not in words(finding)


def test_an_execution_date_fn_in_the_file_brings_no_advice_on_the_delta(world, airflow):
    pair(world, delta=HOUR)
    world.play()
    source = {"content": "ExternalTaskSensor(execution_date_fn=an_hour_before)"}
    airflow.routes["GET /dagSources/(.+)"] = lambda *_: source

    told = words(on_the_sensor(airflow))

    assert "execution_date_fn" in told and "execution_delta=" not in told


def test_a_sensor_on_another_airflow_is_not_said_to_await_a_missing_dag(world, airflow):
    templated = {"external_env_name": "other"}
    down = world.dag("down")
    down.sensor("wait", "theirs.work", operator="MwaaTaskSensor", templated=templated)
    (sensor,) = world.play().find("down.wait")
    del sensor.logs[1][1:]  # It logs no poke.

    assert on_the_sensor(airflow).reason == "still_waiting"


def test_a_pause_is_not_blamed_for_a_date_after_the_dags_end_date(world, airflow):
    pair(world)
    world.dags["up"].end_date = world.now - 3 * DAY
    world.play(days_ago=2).dags["up"].paused = True
    world.play(days_ago=1)

    finding = on_the_sensor(airflow)

    assert (finding.reason, "end_date" in words(finding)) == ("no_such_run", True)


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize("is_broken", [False, True])
def test_a_target_whose_schedule_has_moved_since_the_last_success(world, airflow, is_broken):
    """The sensor's delta may have moved with it, so a failure in the new run could be the cause."""
    pair(world, deferred=True, delta=timedelta())
    world.play(days_ago=2).dags["up"].hour = 1
    if is_broken:
        world.breaks("up.work")
    world.play(days_ago=1)

    (finding,) = diagnose(airflow).findings

    if is_broken:
        assert [(task.task_id, task.unconfirmed) for task in finding.blocks] == [("wait", True)]
    else:
        assert "offset of the sensor's last success" in words(finding)


@pytest.mark.parametrize("major", [2])
def test_a_wrong_delta_is_found_between_dags_whose_time_zone_is_not_given(world, airflow):
    pair(world, delta=HOUR / 2)
    for dag in world.dags.values():
        dag.timezone, dag.extra = "America/New_York", {"timezone": "UTC"}
    world.play()

    assert "execution_delta=timedelta(0) would match" in words(on_the_sensor(airflow))


@pytest.mark.parametrize("major", [3])
def test_intervals_that_are_a_moment_out_of_line_bring_no_advice_on_the_delta(world, airflow):
    pair(world)
    world.clock = date = world.now - DAY
    for dag, lag in zip(world.dags.values(), (timedelta(milliseconds=3), timedelta()), strict=True):
        dag.extra = {"timetable_summary": "1 day, 0:00:00"}
        world.add_run(dag, date + lag)
    world.scheduler.work()

    told = words(on_the_sensor(airflow))

    assert "cron schedule" in told and "execution_delta=" not in told


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize(("off_by", "reasons"), [(HOUR, ["no_such_run"]), (timedelta(), [])])
def test_a_future_date_is_held_to_a_custom_timetables_time_of_day(world, airflow, off_by, reasons):
    pair(world, delta=off_by - 30 * DAY)
    world.dags["up"].extra = {"timetable_summary": "Working days"}
    world.play()

    assert [finding.reason for finding in diagnose(airflow).findings] == reasons
