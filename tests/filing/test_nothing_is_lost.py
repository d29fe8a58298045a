"""Weeks of the diagnosis and filing together, on the Airflow in memory."""

import pytest

from tests.builders import DAY, NOW
from tests.fake_airflow import World
from tests.filing.desk import SECURE, Desk
from tests.filing.with_airflow import pass_days, run

PASSWORD = 'psycopg2.OperationalError: FATAL:  password authentication failed for user "etl"'


def one_bad_day(dags=1, error=None):
    """Each DAG fails once, and is then mended."""
    world = World(NOW)
    for number in range(dags):
        world.dag(f"dag_{number}", owner="ada@example.com").task("load")
    world.play(days_ago=2)
    for number in range(dags):
        world.breaks(f"dag_{number}.load", error or f"Fault{'ABCDEFGH'[number]}Error: it broke")
    world.play(days_ago=1)
    world.mend()
    return world


def a_failure_that_blocks_a_task():
    world = World(NOW)
    world.dag("dag_0").task("load").task("publish", ["load"])
    world.breaks("dag_0.load")
    return world.play()


def failed(world, name):
    return [each for each in world.find(name) if each.state == "failed"]


def outcome(done):
    return [(each.action, each.status) for each in done.decisions]


def test_fixed_and_never_cleared_stays_in_the_report_until_it_is_green(desk, major):
    world = one_bad_day()
    run(desk, world, major)
    desk.person_resolves(1)
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == [("comment", "fixed_not_cleared")]
    pass_days(desk, world, 45)
    assert outcome(run(desk, world, major)) == [("none", "fixed_not_cleared")]
    world.clear(failed(world, "dag_0"))
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == []


@pytest.mark.parametrize("error", ["FaultAError: it broke", "OSError: the disk is full"])
def test_a_clear_that_fails_within_the_hour_of_a_fix_reopens(desk, major, error):
    world = one_bad_day()
    pass_days(desk, world, 2)
    run(desk, world, major)
    desk.person_resolves(1)
    pass_days(desk, world, 0.01)
    world.breaks("dag_0.load", error)
    world.clear(failed(world, "dag_0"))
    pass_days(desk, world, 0.01)
    assert outcome(run(desk, world, major)) == [("reopen", "new")]


def test_a_dag_that_is_deactivated_for_one_run_keeps_its_bug(desk, major):
    world = one_bad_day()
    run(desk, world, major)
    world.dags["dag_0"].removed = True
    pass_days(desk, world, 10)
    assert outcome(run(desk, world, major)) == [("comment", "gone")]
    world.dags["dag_0"].removed = False
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == [("comment", "ongoing")]
    assert desk.bugs[1].is_open


def test_one_off_failures_that_wait_past_the_window_are_filed(major):
    desk, world = Desk(max_new_bugs=1), one_bad_day(dags=3)
    for _ in range(3):
        run(desk, world, major)
        pass_days(desk, world, 8)
    assert [bug.is_open for bug in desk.bugs.values()] == [True, False, True, True]


def test_invalid_as_a_one_off_does_not_cover_the_same_failure_later(desk, major):
    """The task has passed again by the time that the bot looks."""
    world = one_bad_day()
    run(desk, world, major)
    desk.person_resolves(1, "INVALID")
    pass_days(desk, world, 70)
    world.breaks("dag_0.load", "FaultAError: it broke")
    pass_days(desk, world, 1)
    world.mend()
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == [("file", "new")]


def test_invalid_does_not_cover_a_later_failure_when_the_success_between_was_deleted(desk, major):
    """The DAG runs seldom, and `airflow db clean` has been by."""
    world = one_bad_day()
    run(desk, world, major)
    desk.person_resolves(1, "INVALID")
    pass_days(desk, world, 70)
    world.runs.clear()
    world.breaks("dag_0.load", "FaultAError: it broke")
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == [("file", "new")]


def test_invalid_does_not_take_back_a_later_failure_as_that_grows_old(desk, major):
    """The success between the two has left the history that the bot reads."""
    world = one_bad_day()
    run(desk, world, major)
    desk.person_resolves(1, "INVALID")
    pass_days(desk, world, 2)
    world.breaks("dag_0.load", "FaultAError: it broke")
    pass_days(desk, world, 1)
    world.mend()
    run(desk, world, major)
    pass_days(desk, world, 20)
    desk.person_resolves(2, "FIXED")
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == [("comment", "fixed_not_cleared")]


def test_invalid_ends_with_a_success_that_left_other_tasks_red(desk, major):
    world = a_failure_that_blocks_a_task()
    run(desk, world, major)
    desk.person_resolves(1, "INVALID")
    pass_days(desk, world, 1)
    world.mend()
    world.clear(failed(world, "dag_0.load")[-1:])
    world.settle()
    world.breaks("dag_0.load")
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == [("file", "new")]


def test_an_old_wontfix_does_not_cover_what_another_failure_left_red(desk, major):
    """That failure was cleared, without its downstream tasks, before the bot came by."""
    world = a_failure_that_blocks_a_task()
    run(desk, world, major)
    desk.person_resolves(1, "WONTFIX")
    world.mend()
    pass_days(desk, world, 30)
    world.breaks("dag_0.load", "PermissionError: denied")
    pass_days(desk, world, 1)
    world.mend()
    world.clear(failed(world, "dag_0.load")[-1:])
    world.settle()
    assert outcome(run(desk, world, major)) == [("file", "new")]


def test_an_old_task_left_red_behind_a_cleared_sensor_keeps_the_roots_bug_open(desk, major):
    world = World(NOW)
    world.dag("ingest").task("load")
    world.dag("rollup").sensor("wait", "ingest.load").task("total", ["wait"])
    world.breaks("ingest.load")
    world.play()
    run(desk, world, major)
    world.mend()
    pass_days(desk, world, 10)
    world.clear([each for each in world.instances if each.state == "failed"])
    world.settle()
    pass_days(desk, world, 1)
    (decision,) = run(desk, world, major).decisions
    assert [blocked.task_id for blocked in decision.finding.blocks] == ["total"]
    assert desk.bugs[1].is_open


def test_a_dag_that_returns_red_is_told_to_the_bug_that_people_left_open(desk, major):
    world = one_bad_day()
    run(desk, world, major)
    desk.person_comments(1)
    world.dags["dag_0"].removed = True
    for _ in range(3):
        pass_days(desk, world, 8)
        run(desk, world, major)
    world.dags["dag_0"].removed = False
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == [("comment", "ongoing")]


def test_invalid_covers_a_task_that_has_failed_ever_since(desk, major):
    world = one_bad_day()
    run(desk, world, major)
    desk.person_resolves(1, "INVALID")
    world.breaks("dag_0.load", "FaultAError: it broke")
    pass_days(desk, world, 110)
    assert outcome(run(desk, world, major)) == [("none", "not_filed")]


@pytest.mark.parametrize(("is_worked_on", "action"), [(False, "reopen"), (True, "comment")])
def test_a_recovery_seen_by_a_twin_at_the_same_address_is_taken_back(desk, is_worked_on, action):
    """Two clusters have the same Service name, and the failure has left the window."""
    production, staging = one_bad_day(), one_bad_day()
    run(desk, production)
    if is_worked_on:
        desk.person_comments(1)
    staging.clear(failed(staging, "dag_0"))
    staging.advance(10 * DAY)
    pass_days(desk, production, 10)
    assert [each.status for each in run(desk, staging).decisions] == ["recovered"]
    pass_days(desk, production, 1)
    assert [each.action for each in run(desk, production).decisions] == [action]
    assert desk.bugs[1].is_open


def test_wontfix_on_an_error_does_not_cover_a_later_try_that_hangs(desk, major):
    world = one_bad_day()
    run(desk, world, major)
    desk.person_resolves(1, "WONTFIX")
    pass_days(desk, world, 2)
    world.breaks("dag_0.load", state="running")
    pass_days(desk, world, 2)
    assert outcome(run(desk, world, major)) == [("file", "new")]
    assert "hung" in desk.said(2)[0]


def test_wontfix_covers_what_a_later_try_with_its_cause_left_red(desk, major):
    """Somebody has marked that try as a success, while another is still red."""
    world = a_failure_that_blocks_a_task()
    run(desk, world, major)
    desk.person_resolves(1, "WONTFIX")
    world.mend()
    pass_days(desk, world, 2)
    world.breaks("dag_0.load")
    pass_days(desk, world, 1)
    world.scheduler.set_state(failed(world, "dag_0.load")[-1], "success")
    assert outcome(run(desk, world, major)) == [("none", "not_filed")]


@pytest.mark.parametrize("is_duplicate", [False, True])
def test_invalid_on_a_file_ends_when_the_file_is_deleted(desk, major, is_duplicate):
    """It never had a DAG, so Airflow cannot say that it imports."""
    world = World(NOW)
    world.import_errors["draft.py"] = "SyntaxError: invalid syntax"
    run(desk, world, major)
    if is_duplicate:
        desk.person_resolves(1, "DUPLICATE", dupe_of=desk.person_files("Tidy the drafts"))
    desk.person_resolves(max(desk.bugs), "INVALID")
    errors, world.import_errors = world.import_errors, {}
    pass_days(desk, world, 1)
    run(desk, world, major)
    world.import_errors = errors
    pass_days(desk, world, 60)
    assert outcome(run(desk, world, major)) == [("file", "new")]


@pytest.mark.parametrize("other", ["a file", "a task"])
def test_invalid_on_a_file_ends_although_something_else_in_its_bug_is_broken(desk, major, other):
    world = one_bad_day(dags=1 if other == "a task" else 0)
    errors = world.import_errors
    errors["draft.py"] = error = "SyntaxError: invalid syntax"
    if other == "a file":
        errors["sketch.py"] = error
    run(desk, world, major)
    if other == "a task":
        desk.person_resolves(2, "DUPLICATE", dupe_of=1)
        run(desk, world, major)
    desk.person_resolves(1, "INVALID")
    del errors["draft.py"]
    pass_days(desk, world, 1)
    run(desk, world, major)
    assert "Some of what" in desk.said(1)[-1] and not run(desk, world, major).writes
    errors["draft.py"] = error
    pass_days(desk, world, 1)
    actions = {
        d.subject.name.rpartition("/")[2]: d.action for d in run(desk, world, major).decisions
    }
    assert (actions.pop("draft.py"), list(actions.values())) == ("file", ["none"])


def test_a_member_that_goes_on_failing_leaves_its_incident(desk, major):
    world = one_bad_day(dags=4, error=PASSWORD)
    assert len(run(desk, world, major).writes) == 1
    world.breaks("dag_3.load", PASSWORD)
    world.clear([each for n in range(3) for each in failed(world, f"dag_{n}")])
    for _ in range(3):
        pass_days(desk, world, 1)
        run(desk, world, major)
    assert [bug.is_open for bug in desk.bugs.values()] == [False, True]
    assert "dag_3.load" in desk.bugs[2].summary


def test_wontfix_does_not_cover_another_cause_in_one_of_many_map_indexes(desk, major):
    world = World(NOW)
    world.dag("dag_0").task("load", mapped=20)
    world.breaks("dag_0.load")
    world.play(days_ago=2)
    run(desk, world, major)
    desk.person_resolves(1, "WONTFIX")
    pass_days(desk, world, 1)
    assert outcome(run(desk, world, major)) == [("none", "not_filed")]
    world.breaks("dag_0.load", "PermissionError: denied")
    world.clear([each for each in failed(world, "dag_0")[-20:] if each.map_index == 9])
    world.settle()
    assert outcome(run(desk, world, major)) == [("file", "new")]
    assert "PermissionError" in desk.said(2)[0]


@pytest.mark.parametrize(
    ("target", "was_filed", "groups"),
    [("private_pay", False, [[SECURE]]), ("ingest", True, [[]])],
)
def test_a_sensor_whose_target_is_forgotten_is_hidden_unless_a_bug_shows_it(
    desk, major, target, was_filed, groups
):
    """Its logs and rendered fields have expired, in every run."""
    world = World(NOW)
    for dag_id in ("private_pay", "ingest"):
        world.dag(dag_id).task("load")
    world.dag("rollup").sensor("wait", f"{target}.load", delta=DAY / 48, timeout=DAY / 24)
    world.play()
    if was_filed:
        run(desk, world, major)
    for sensor in world.find("rollup.wait"):
        sensor.logs, sensor.rendered = dict.fromkeys(sensor.logs), False
    run(desk, world, major)
    assert [bug.groups for bug in desk.bugs.values()] == groups


def test_fixed_does_not_cover_what_a_later_run_left_red_by_being_late(desk, major):
    """That run's logical date is before the fix, though it first ran long after."""
    world = World(NOW)
    world.dag("ingest").task("load")
    world.dag("rollup").sensor("wait", "ingest.load", timeout=DAY / 24)
    world.breaks("ingest.load")
    world.play()
    run(desk, world, major)
    desk.person_resolves(1)
    world.mend()
    world.clear([each for each in world.instances if each.state == "failed"])
    pass_days(desk, world, 0.01)
    world.dags["ingest"].paused = True
    pass_days(desk, world, 0.9)
    world.dags["ingest"].paused = False
    pass_days(desk, world, 0.01)
    assert outcome(run(desk, world, major)) == [("reopen", "new")]
