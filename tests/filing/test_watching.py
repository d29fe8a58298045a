"""What a record names has no window, and is looked up only until it has been seen green."""

from tests.builders import DAY, HOUR, NOW, a_cause, a_finding, an_occurrence
from tests.filing.desk import Desk
from triage.model import Recovery

LOAD = a_finding()


def looked_up(desk):
    return {runs.subject.title for runs in desk.known().recorded_runs}


def another_bug(desk, *findings, **fields):
    """A day passes, and something else fails, is filed and is declined."""
    desk.wait(DAY)
    desk.run(*findings, a_finding(f"other_{len(desk.bugs)}.task", failed=[desk.now]), **fields)
    desk.person_resolves(len(desk.bugs), "WONTFIX")


def test_a_fixed_bugs_runs_are_looked_up_until_they_are_green(any_desk):
    """Turning green costs its owner no mail."""
    any_desk.run(LOAD)
    any_desk.person_resolves(1)
    for _ in range(2):
        any_desk.wait(100 * DAY)
        assert looked_up(any_desk) == {"ingest.load"}
        another_bug(any_desk, LOAD)
    (fixed,) = any_desk.known().fixed
    assert (fixed.id, fixed.fixed_at) == (1, NOW)
    another_bug(any_desk, recovered=["ingest.load"])
    assert (looked_up(any_desk), len(any_desk.said(1))) == (set(), 2)


def test_a_task_that_is_neither_red_nor_green_is_not_forgotten(desk):
    """It may be running again, or muted for a while."""
    desk.run(LOAD)
    desk.person_resolves(1)
    another_bug(desk)
    assert looked_up(desk) == {"ingest.load"}


def test_a_dag_that_returns_red_long_after_its_bug_was_resolved_is_filed(desk):
    gone = {LOAD.subject: Recovery(seen="no longer exists")}
    desk.run(LOAD)
    for _ in range(3):
        desk.wait(40 * DAY)
        another_bug(desk, recovered=gone)
    assert (desk.bugs[1].is_open, looked_up(desk)) == (False, {"ingest.load"})
    assert desk.actions(LOAD) == ["file"]


def test_a_failure_between_two_counts_does_not_leave_the_window():
    desk = Desk(remind_after="30d")
    desk.run(LOAD)
    desk.wait(20 * DAY)
    (runs,) = desk.known().recorded_runs
    assert runs.covers(NOW + DAY)


def test_a_backfills_failure_is_recorded_before_it_leaves_the_window():
    desk = Desk(remind_after="30d")
    desk.run(LOAD)
    old = an_occurrence(NOW + HOUR, logical_date=NOW - 90 * DAY)
    desk.wait(6 * DAY)
    desk.run(a_finding(occurrences=(old, *LOAD.occurrences)))
    assert desk.known().recorded_runs[0].covers(old.logical_date)


def test_a_year_of_fixed_bugs_is_neither_read_nor_looked_up(desk):
    title = None
    for week in range(26):
        desk.wait(14 * DAY)
        previous, title = title, f"dag_{week}.task"
        desk.run(a_finding(title, failed=[desk.now]), recovered=[previous] if previous else [])
        desk.person_resolves(week + 1)
    known = desk.known()
    assert (looked_up(desk), sorted(known.bugs)) == ({title}, [24, 25, 26])


def test_an_older_bug_that_hears_of_a_recovery_does_not_take_a_fixed_bugs_runs_over(desk):
    """The incident's bug is resolved without the task, after the task's own bug last named it."""
    members = [a_finding(f"dag_{number}.load", incident="i1") for number in range(3)]
    desk.run(*members)
    desk.wait(DAY)
    own = a_finding("dag_0.load", failed=[desk.now - HOUR], cause=a_cause("OSError: disk full"))
    desk.run(own, *members[1:])
    desk.wait(DAY)
    desk.run(own, recovered=["dag_1.load", "dag_2.load"])
    desk.person_resolves(2)
    assert not desk.bugs[1].is_open
    assert desk.known().watched == {2: (own.subject,)}
