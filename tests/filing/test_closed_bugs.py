"""The lifecycle, for a broken task whose bug is closed."""

from datetime import timedelta

import pytest

from tests.builders import DAY, HOUR, NOW, a_cause, a_finding
from tests.filing.desk import SECURE
from triage.model import Policy, Subject

LOAD = a_finding()
OTHER_CAUSE = a_cause("ValueError: no")


def closed(desk, resolution="FIXED", finding=LOAD):
    desk.run(finding)
    desk.person_resolves(1, resolution)


def again(desk, after, **fields):
    desk.wait(after)
    return a_finding(failed=[NOW - HOUR, desk.now], **fields)


@pytest.mark.parametrize("age", [DAY, 90 * DAY])
def test_fixed_but_not_cleared(desk, age):
    """A failure within an hour of the fix ran the old code, however long ago that was."""
    closed(desk)
    finding = again(desk, HOUR)
    desk.wait(age)
    plan = desk.plan(finding)
    assert (plan.writes, plan.decisions[0].status) == ((), "fixed_not_cleared")


@pytest.mark.parametrize("resolution", ["FIXED", "WORKSFORME"])
def test_a_later_failure_reopens(any_desk, resolution):
    """The bug gets the status that this Bugzilla's workflow has for it."""
    closed(any_desk, resolution)
    assert any_desk.actions(again(any_desk, HOUR + timedelta(seconds=1))) == ["reopen"]
    assert any_desk.bugs[1].status == ("REOPENED" if any_desk.is_bmo else "CONFIRMED")


@pytest.mark.parametrize("age", [8 * DAY, 400 * DAY])
def test_after_a_week_it_is_a_new_bug(any_desk, age):
    """It links to the old one, and takes the next alias."""
    closed(any_desk)
    assert any_desk.actions(again(any_desk, age)) == ["file"]
    assert "reported before, in bug 1." in any_desk.said(2)[0]
    assert any_desk.bugs[2].aliases[0].endswith("-2")


def test_a_comment_on_a_closed_bug_does_not_move_its_fix(desk):
    """The time of the resolution counts, not of the last change."""
    closed(desk)
    finding = again(desk, DAY)
    desk.person_comments(1)
    assert desk.actions(finding) == ["reopen"]


def test_a_reopened_bug_takes_its_groups_other_tasks(desk):
    """They do not get a second bug in the same run."""
    closed(desk)
    assert desk.actions(a_finding("ingest.sort"), again(desk, DAY)) == ["comment", "reopen"]
    assert len(desk.bugs) == 1


def test_sensors_left_behind_do_not_reopen(desk):
    """The task passed after the fix, so nothing new has failed."""
    closed(desk)
    desk.wait(2 * DAY)
    cleared = a_finding(kind="needs_clearing", cause=None, since=desk.now)
    assert [each.status for each in desk.plan(cleared).decisions] == ["fixed_not_cleared"]


def test_a_file_that_still_does_not_import_reopens(desk):
    """It has no runs to clear, so after the hour it is failing now."""
    broken = a_finding(subject=Subject("file", "a.py"), kind="import_error", occurrences=())
    closed(desk, finding=broken)
    assert desk.actions(broken) == ["none"]
    desk.wait(DAY)
    assert desk.actions(broken) == ["reopen"]


@pytest.mark.parametrize("resolution", ["WONTFIX", "INVALID"])
def test_declined_for_good_while_the_cause_is_the_same(any_desk, resolution):
    """Not a year nor a success in between changes that. Another cause does."""
    closed(any_desk, resolution)
    assert any_desk.actions(again(any_desk, 365 * DAY, last_success=NOW + DAY)) == ["none"]
    assert any_desk.actions(again(any_desk, DAY, cause=OTHER_CAUSE)) == ["file"]


def test_a_declined_cause_stays_declined_after_another_is_fixed(desk):
    """Its return does not reopen the newer bug."""
    closed(desk, "WONTFIX")
    desk.run(again(desk, DAY, cause=OTHER_CAUSE))
    desk.person_resolves(2)
    assert desk.actions(again(desk, DAY)) == ["none"]


def test_declined_with_no_known_cause_lasts_until_a_success(desk):
    """There is nothing to compare, so the next breakage is a new problem."""
    closed(desk, "WONTFIX", a_finding(cause=None))
    assert desk.actions(again(desk, DAY, last_success=NOW - DAY)) == ["none"]
    assert desk.actions(again(desk, 2 * DAY, last_success=NOW + 2 * DAY)) == ["file"]


def test_a_duplicate_is_followed_to_its_end(any_desk):
    """The bug at the end of the chain gets the record, and is looked up from then on."""
    any_desk.run(LOAD)
    middle, end = any_desk.person_files("Something"), any_desk.person_files("The warehouse")
    any_desk.person_resolves(1, "DUPLICATE", dupe_of=middle)
    any_desk.person_resolves(middle, "DUPLICATE", dupe_of=end)
    assert any_desk.actions(LOAD) == ["comment"]
    assert any_desk.known().bug_for(LOAD.subject).id == end
    any_desk.person_resolves(end)
    assert any_desk.actions(again(any_desk, DAY)) == ["reopen"]


def test_a_duplicate_of_an_old_fix_is_not_filed_straight_back(desk):
    """The person knew of the failure when they pointed at that fix."""
    old = desk.person_files("The warehouse")
    desk.person_resolves(old)
    finding = again(desk, 20 * DAY)
    desk.run(finding)
    desk.person_resolves(2, "DUPLICATE", dupe_of=old)
    assert desk.actions(finding) == ["none"]


@pytest.mark.parametrize(
    ("finding", "groups"),
    [(LOAD, ["other-secure"]), (a_finding(policy=Policy(confidential=True)), [])],
)
def test_a_duplicate_of_a_bug_that_cannot_be_used(desk, finding, groups):
    """One that is hidden, or too public for the finding, counts as a refusal of that cause."""
    desk.run(finding)
    target = desk.person_files("Elsewhere", groups=[SECURE])
    desk.person_resolves(1, "DUPLICATE", dupe_of=target)
    desk.bugs[target].groups, desk.bugs[target].cc = groups, []
    assert desk.actions(finding) == ["none"]
    assert desk.actions(again(desk, DAY, cause=OTHER_CAUSE, policy=finding.policy)) == ["file"]
    assert not desk.said(target)


def test_a_declined_component_is_filed_again_only_for_a_new_stop(desk):
    """One that has never had a heartbeat seems to have stopped just now, on every run."""

    def stopped(since):
        subject = Subject("platform", "triggerer")
        return a_finding(subject=subject, kind="platform", failed=(), cause=None, since=since)

    closed(desk, "INVALID", stopped(NOW))
    desk.wait(3 * DAY)
    assert desk.actions(stopped(desk.now)) == ["none"]
    assert desk.actions(stopped(desk.now - DAY)) == ["file"]
