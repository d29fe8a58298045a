"""Where sensors lead, and the verdict on those that lead nowhere."""

from datetime import timedelta

import pytest

from tests.diagnosis.harness import blocked, by_title, diagnose, said
from tests.fake_airflow.world import DAY
from triage.diagnosis.missing_runs import as_timedelta

HOUR = timedelta(hours=1)


def pair(world, awaits="up.work", **sensor):
    world.dag("up", hour=1).task("work")
    down = world.dag("down", owner="bo@example.com", hour=5)
    down.sensor("wait", awaits, **{"fails_fast": False} | sensor).task("use", ["wait"])


def only(diagnosis):
    (finding,) = diagnosis.findings
    return finding


def test_a_sensor_that_awaits_another_date_is_not_blamed_on_the_failure(world, airflow):
    pair(world, delta=3 * HOUR)
    world.breaks("up.work")
    world.play()

    found = by_title(diagnose(airflow))

    assert not found["up.work"].blocks
    assert (found["down.wait"].reason, blocked(found["down.wait"])) == ("no_such_run", {"down.use"})
    assert "execution_delta=timedelta(hours=4) would match" in said(found["down.wait"].verdict)


def test_a_missing_run_on_the_schedule_is_not_blamed_on_the_delta_alone(world, airflow):
    pair(world)
    for days_ago in (3, 2):
        world.play(days_ago)
    world.dags["up"].paused = True
    world.play(1)
    world.dags["up"].paused = False
    world.dags["up"].next_date += DAY

    assert "may have been skipped" in said(only(diagnose(airflow)).verdict)


def test_a_wait_counts_from_the_first_poke_not_the_last(world, airflow):
    pair(world, delta=HOUR)
    world.play()
    world.settle()
    (sensor,) = world.find("down.wait")
    assert sensor.start > world.now

    assert only(diagnose(airflow)).since == pytest.approx(world.now - DAY, abs=timedelta(seconds=1))
    assert not diagnose(airflow, stuck_after="2d").findings


def test_a_sensor_that_began_late_in_an_old_run_is_not_stuck(world, airflow):
    pair(world, delta=HOUR)
    world.play()
    world.clear(world.find("down.wait"))
    world.settle()

    assert not diagnose(airflow).findings


def test_a_rule_sets_how_long_one_sensor_may_wait(world, airflow):
    pair(world, delta=HOUR)
    world.play()

    assert not diagnose(airflow, rules=[{"task": "wait", "stuck_after": "2d"}]).findings
    assert diagnose(
        airflow, stuck_after="2d", rules=[{"owner": "BO@*", "stuck_after": "1h"}]
    ).findings


def test_a_young_sensor_is_still_listed_under_what_broke(world, airflow):
    pair(world)
    world.breaks("up.work")
    world.play(days_ago=0)

    assert blocked(only(diagnose(airflow))) == {"down.wait", "down.use"}


def test_a_sensor_is_not_stuck_before_its_target_is_due(world, airflow):
    pair(world, delta=4 * HOUR - DAY)
    world.play()

    diagnosis = diagnose(airflow)

    assert not diagnosis.findings
    assert [(each.task_id, "not due" in said(each.rule)) for each in diagnosis.set_aside] == [
        ("wait", True)
    ]


@pytest.mark.parametrize(("usual_hours", "is_stuck"), [(30, False), (12, True)])
def test_a_sensor_is_not_stuck_while_it_waits_as_long_as_usual(
    world, airflow, usual_hours, is_stuck
):
    pair(world)
    for days_ago in (5, 4, 3):
        world.play(days_ago)
    for sensor in world.find("down.wait"):
        sensor.end = sensor.run.start + usual_hours * HOUR
    world.dags["down"].tasks["wait"].delta = HOUR
    world.play()

    assert bool(diagnose(airflow).findings) == is_stuck


def test_one_long_outage_does_not_make_a_long_wait_usual(world, airflow):
    pair(world)
    for days_ago in (5, 4, 3):
        world.play(days_ago)
    world.find("down.wait")[0].end += 3 * DAY
    world.dags["down"].tasks["wait"].delta = HOUR
    world.play()

    assert only(diagnose(airflow)).title == "down.wait"


def test_many_sensors_on_a_task_that_is_slow_but_not_hung_are_one_finding(world, airflow):
    pair(world)
    world.dag("other").sensor("wait", "up.work")
    world.play(days_ago=3)
    world.find("up.work")[0].end += 20 * HOUR
    world.breaks("up.work", state="running")
    world.play()

    finding = only(diagnose(airflow))

    assert (finding.title, finding.reason) == ("up.work", "upstream_slow")
    assert blocked(finding) == {"down.wait", "down.use", "other.wait"}


def test_a_task_named_without_its_group_gets_a_hint(world, airflow):
    pair(world, "up.check")
    world.dags["up"].task("checks.check")
    world.play()

    finding = only(diagnose(airflow))

    assert (finding.reason, "It does have checks.check" in said(finding.verdict)) == (
        "no_such_task",
        True,
    )


def test_a_dag_that_the_account_cannot_read_is_not_called_missing(world, airflow):
    pair(world, delta=HOUR)
    world.play()
    airflow.forbidden.add("up")

    diagnosis = diagnose(airflow)

    assert only(diagnosis).withheld and not diagnosis.complete


def test_a_sensor_whose_rendered_fields_were_pruned_is_traced_by_its_log(world, airflow):
    pair(world, fails_fast=True)
    world.breaks("up.work")
    world.play()
    world.find("down.wait")[0].rendered = False

    assert blocked(only(diagnose(airflow))) == {"down.wait", "down.use"}


def test_a_deferred_sensor_is_unconfirmed_only_where_airflow_hides_its_date(world, airflow, major):
    pair(world, deferred=True)
    world.breaks("up.work")
    world.play()

    blocks = only(diagnose(airflow)).blocks

    assert {each.task_id: each.unconfirmed for each in blocks} == {
        "wait": major == 3,
        "use": major == 3,
    }


def test_a_sensor_that_failed_by_itself_is_its_own_finding(world, airflow):
    pair(world)
    world.play()
    (sensor,) = world.find("down.wait")
    sensor.state = "failed"
    sensor.logs[1].append((sensor.end, Exception("OperationalError: server closed the connection")))

    finding = only(diagnose(airflow))

    assert (finding.title, finding.reason) == ("down.wait", "upstream_fine")
    assert "server closed" in finding.cause.line


def test_a_sensor_leads_to_a_failure_from_before_the_window(world, airflow):
    pair(world)
    world.breaks("up.work")
    world.play(days_ago=30)

    assert only(diagnose(airflow)).title == "up.work"


def test_a_sensor_that_waits_for_its_own_run_is_a_deadlock(world, airflow):
    world.dag("loop").sensor("wait", "loop.use").task("use", ["wait"])
    world.play()

    assert only(diagnose(airflow)).reason == "deadlock"


@pytest.mark.parametrize(
    ("delta", "source"),
    [
        (timedelta(), "timedelta(0)"),
        (26 * HOUR, "timedelta(days=1, hours=2)"),
        (-1.5 * HOUR, "timedelta(hours=-1, minutes=-30)"),
    ],
)
def test_a_delta_is_written_as_python(delta, source):
    assert as_timedelta(delta) == source


def test_a_sensor_that_no_worker_started_is_its_own_finding(world, airflow):
    """It has no log to miss, so the view is still whole."""
    pair(world)
    world.play()
    (sensor,) = world.find("down.wait")
    sensor.state, sensor.rendered, sensor.logs = "failed", False, {}

    diagnosis = diagnose(airflow)

    assert (only(diagnosis).reason, only(diagnosis).withheld) == ("never_ran", None)
    assert diagnosis.complete


@pytest.mark.parametrize("major", [2])
def test_before_airflow_2_10_a_waiting_sensor_shows_one_try_too_few(world, airflow):
    pair(world, delta=HOUR)
    world.play()
    airflow.version, row = "2.9.3", airflow.row
    airflow.row = lambda each: row(each) | ({"try_number": 0} if each.task.target else {})

    assert only(diagnose(airflow)).reason == "no_such_run"
