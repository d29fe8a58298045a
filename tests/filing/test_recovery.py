"""The lifecycle, for tasks that have recovered."""

import pytest

from tests.builders import DAY, HOUR, a_finding, a_subject
from tests.filing.desk import Desk
from triage.model import Recovery, Subject

LOAD, SORT = a_finding(), a_finding("ingest.sort")
RECOVERED = ["ingest.load"]


def relapse(desk):
    desk.run(LOAD)
    desk.run(recovered=RECOVERED)
    desk.wait(HOUR / 2)
    assert desk.actions(a_finding(failed=[desk.now])) == ["reopen"]


@pytest.mark.parametrize("seen", ["succeeded", "skipped"])
def test_an_untouched_bug_is_resolved(any_desk, seen):
    """The comment says what was seen."""
    any_desk.run(LOAD)
    assert any_desk.actions(recovered={LOAD.subject: Recovery(seen=seen)}) == ["resolve"]
    assert any_desk.bugs[1].resolution == "WORKSFORME"
    assert seen in any_desk.said(1)[1]


@pytest.mark.parametrize(
    ("edit", "action"),
    [
        ({"comment": {"body": "On it."}}, "comment"),
        ({"comment": {"body": "Between us.", "is_private": True}}, "comment"),
        ({"assigned_to": "bo@example.com"}, "comment"),
        ({"cc": {"add": ["bo@example.com"]}}, "resolve"),
        ({"priority": "High", "severity": "S2", "whiteboard": "[q3]"}, "resolve"),
    ],
)
def test_a_bug_that_people_worked_on_is_theirs_to_close(desk, edit, action):
    """Following or sorting a bug is not working on it."""
    desk.run(LOAD)
    desk.wait(DAY)
    desk.person_edits(1, **edit)
    assert desk.actions(recovered=RECOVERED) == [action]
    assert desk.bugs[1].is_open == (action == "comment")


def test_a_bug_that_a_person_reopens_stays_open(desk):
    """The bot has said its piece."""
    desk.run(LOAD)
    desk.run(recovered=RECOVERED)
    desk.person_reopens(1)
    desk.wait(30 * DAY)
    assert desk.actions(recovered=RECOVERED) == []


@pytest.mark.parametrize(
    "doubt",
    [
        {"recovered": RECOVERED},
        {"recovered": [*RECOVERED, "ingest.sort"], "uncertain": {SORT.subject}},
        {"recovered": [*RECOVERED, "ingest.sort"], "selected": lambda dag_id, owner: owner == "bo"},
    ],
)
def test_nothing_is_resolved_in_doubt(desk, doubt):
    """Not with one task unaccounted for, on a partial view, or outside the selection."""
    desk.run(LOAD, SORT)
    assert not desk.plan(**doubt).writes


def test_a_bug_that_a_task_joins_is_not_resolved(desk):
    """Its first task has recovered, but not all that shares it has."""
    desk.run(LOAD)
    assert desk.actions(SORT, recovered=RECOVERED) == ["comment", "none"]
    assert desk.actions(recovered=[*RECOVERED, "ingest.sort"]) == ["resolve", "resolve"]


def test_a_failure_recorded_meanwhile_keeps_the_bug_open(desk):
    """This run never looked at the newer run of the task."""
    desk.run(LOAD)
    plan = desk.plan(recovered=RECOVERED)
    desk.wait(DAY)
    desk.run(a_finding(failed=[desk.now], paused=True))
    assert [each.action for each in desk.apply(plan).decisions] == ["none"]
    assert desk.bugs[1].is_open


def test_a_reopened_bug_needs_seven_clean_days(desk):
    """They count from the recovery."""
    relapse(desk)
    desk.wait(3 * DAY)
    recovered = {a_subject(): Recovery(seen="succeeded", at=desk.now)}
    desk.wait(7 * DAY - HOUR)
    assert desk.actions(recovered=recovered) == ["none"]
    desk.wait(HOUR)
    assert desk.actions(recovered=recovered) == ["resolve"]


def test_a_flaky_task_is_one_open_bug_with_a_weekly_count(desk):
    """It fails every third day and is recovered in between."""
    relapse(desk)
    for day in range(1, 31):
        desk.wait(DAY)
        if day % 3:
            desk.run(recovered=RECOVERED)
        else:
            desk.run(a_finding(failed=[desk.now]))
        assert desk.bugs[1].is_open
    flaky, *counts = desk.said(1)[3:]
    assert "It looks flaky" in flaky
    assert ["since the last report" in each for each in counts] == [True] * 3


def test_a_components_heartbeat_does_not_keep_its_bug_open(desk):
    """The time of its recovery is always a moment ago."""
    stopped = a_finding(subject=Subject("platform", "scheduler"), kind="platform", failed=())

    def healthy():
        return {stopped.subject: Recovery(seen="is healthy", at=desk.now)}

    desk.run(stopped)
    desk.run(recovered=healthy())
    assert desk.actions(stopped) == ["reopen"]
    desk.wait(7 * DAY)
    assert desk.actions(recovered=healthy()) == ["resolve"]


def test_a_gap_holds_back_only_the_bugs_that_rest_on_it(desk):
    other = a_finding("rollup.sum")
    desk.run(LOAD, other)
    partial = {"gaps": ("no log",), "uncertain": {other.subject}}
    desk.run(recovered=[*RECOVERED, "rollup.sum"], **partial)
    assert [bug.is_open for bug in desk.bugs.values()] == [False, True]


GONE = {LOAD.subject: Recovery(seen="no longer exists")}


def test_what_is_no_longer_listed_is_said_once_and_resolved_after_a_week(any_desk):
    any_desk.run(LOAD)
    days = []
    for _ in range(8):
        any_desk.wait(DAY)
        days += [(each.action, each.status) for each in any_desk.run(recovered=GONE).decisions]
    assert days == [("comment", "gone"), *[("none", "gone")] * 6, ("resolve", "recovered")]


def test_a_dag_that_comes_back_red_starts_its_week_anew(desk):
    desk.run(LOAD)
    desk.run(recovered=GONE)
    desk.wait(DAY)
    assert [each.news for each in desk.run(LOAD).decisions] == ["returned"]
    desk.wait(10 * DAY)
    assert desk.actions(recovered=GONE) == ["comment"]
    assert desk.bugs[1].is_open


def test_a_bug_that_the_bot_resolved_reopens_if_its_runs_are_red(desk):
    """Nothing has failed since: it is the very run that was recorded."""
    desk.run(LOAD)
    desk.run(recovered=RECOVERED)
    desk.wait(DAY)
    assert desk.actions(LOAD) == ["reopen"]


def test_a_slow_run_does_not_undo_what_a_later_one_saw(desk):
    desk.run(LOAD)
    slow = desk.plan(a_finding(paused=True))
    desk.wait(HOUR)
    desk.run(recovered=RECOVERED)
    assert not desk.apply(slow).writes


def test_the_bot_withdraws_its_own_needinfo():
    desk = Desk(bugzilla={"notify": "needinfo"})
    desk.run(LOAD, a_finding("rollup.sum", owner="nobody"))
    desk.person_edits(2, flags=[{"name": "needinfo", "status": "?", "requestee": "bo@example.com"}])
    assert desk.actions(recovered=[*RECOVERED, "rollup.sum"]) == ["resolve", "resolve"]
    assert [len(bug.flags) for bug in desk.bugs.values()] == [0, 1]
