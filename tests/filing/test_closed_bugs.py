"""The lifecycle, for a broken task whose bug is closed."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.builders import DAY, HOUR, NOW, a_cause, a_finding, an_occurrence
from tests.filing.desk import SECURE, say
from triage.logs import diagnose_log
from triage.model import Policy, Recovery, Subject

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
    """A failure within an hour of the fix ran the old code. Its owner gets one reminder."""
    closed(desk)
    finding = again(desk, HOUR)
    assert desk.actions(finding) == ["none"]
    days = []
    for span in (age, DAY, 400 * DAY):
        desk.wait(span)
        days += [(each.news, each.status) for each in desk.run(finding).decisions]
    assert days == [(news, "fixed_not_cleared") for news in ("left_red", None, None)]
    assert desk.bugs[1].resolution == "FIXED"


def test_each_marking_as_fixed_gets_its_own_reminder(desk):
    desk.run(LOAD)
    for _ in range(2):
        desk.person_resolves(1)
        desk.wait(DAY)
        assert desk.actions(LOAD) == ["comment"]
        desk.person_reopens(1)
        desk.wait(DAY)


def test_only_a_bug_that_a_person_marked_fixed_is_called_so(desk):
    """Not one that is open while later runs pass, nor one that is WORKSFORME."""
    passing = a_finding(passing_again=True)
    desk.run(LOAD)
    assert desk.run(passing).decisions[0].status == "ongoing"
    desk.person_resolves(1, "WORKSFORME")
    (decision,) = desk.run(passing).decisions
    assert decision.status == "ongoing"
    assert "marked WORKSFORME by human@example.com" in say(decision.why)


@pytest.mark.parametrize(
    ("began", "ended", "fields", "action"),
    [
        (0.1, 0.2, {}, "none"),
        (0.9, 5, {}, "comment"),  # A long try that began with the old code.
        (-0.1, 0.2, {"was_cleared": True}, "none"),
        (0.1, 0.2, {"was_cleared": True}, "reopen"),
        (0.1, 0.2, {"cause": OTHER_CAUSE}, "reopen"),
    ],
)
def test_a_fix_covers_only_its_cause_in_tries_that_could_not_have_had_it(
    desk, began, ended, fields, action
):
    """Times are in hours after the bug was marked FIXED."""
    closed(desk)
    desk.wait(ended * HOUR)
    failure = an_occurrence(desk.now, began=NOW + began * HOUR, **fields)
    finding = a_finding(occurrences=(failure,), cause=failure.cause or LOAD.cause)
    assert desk.actions(finding) == [action]


def test_a_clear_that_fails_while_later_days_pass_is_a_failure(desk):
    """The bug hears of it, and is not then told that a clear is all that is left."""
    desk.run(LOAD)
    desk.wait(3 * DAY)
    date = LOAD.occurrences[0].logical_date
    failure = an_occurrence(desk.now, logical_date=date, was_cleared=True, try_number=2)
    finding = a_finding(occurrences=(failure,), passing_again=True, last_success=NOW + DAY)
    assert [(d.news, d.status) for d in desk.run(finding).decisions] == [("after_clear", "ongoing")]
    assert desk.actions(finding) == ["none"]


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


def test_wontfix_holds_for_good_while_the_cause_is_the_same(any_desk):
    """Not a year nor a success in between changes that. Another cause does."""
    closed(any_desk, "WONTFIX")
    assert any_desk.actions(again(any_desk, 365 * DAY, last_success=NOW + DAY)) == ["none"]
    assert any_desk.actions(again(any_desk, DAY, cause=OTHER_CAUSE)) == ["file"]


def test_wontfix_on_one_status_does_not_cover_another(desk):
    def refused(status):
        return diagnose_log([f"ERROR - ApiError: the request failed with status {status}".encode()])

    closed(desk, "WONTFIX", a_finding(cause=refused(429)))
    assert desk.actions(again(desk, DAY, cause=refused(429))) == ["none"]
    assert desk.actions(again(desk, DAY, cause=refused(401))) == ["file"]


def test_a_second_cause_in_another_run_is_not_covered_by_the_first(desk):
    closed(desk, "WONTFIX")
    desk.wait(2 * DAY)
    failures = (an_occurrence(NOW + DAY, cause=OTHER_CAUSE), an_occurrence(desk.now))
    assert desk.actions(a_finding(occurrences=failures)) == ["file"]


def test_invalid_holds_until_the_task_next_succeeds(any_desk):
    """Runs that failed before that success stay covered. The report says whose decision it was."""
    closed(any_desk, "INVALID")
    series = again(any_desk, 20 * DAY, last_success=NOW - DAY)
    assert "INVALID by human@example.com" in say(any_desk.plan(series).decisions[0].why)
    any_desk.wait(DAY)
    assert any_desk.actions(replace(series, last_success=any_desk.now)) == ["none"]
    any_desk.wait(50 * DAY)
    one_off = an_occurrence(any_desk.now - 2 * HOUR, previous_success=any_desk.now - 3 * HOUR)
    assert any_desk.actions(a_finding(occurrences=(one_off,), last_success=any_desk.now)) == [
        "file"
    ]


@pytest.mark.parametrize("resolution", ["INVALID", "WONTFIX"])
def test_a_mistaken_bug_that_was_closed_before_the_first_failure_covers_nothing(desk, resolution):
    desk.person_resolves(desk.person_files("ingest.load failed"), resolution)
    desk.wait(HOUR)
    assert desk.actions(a_finding(failed=[desk.now], last_success=NOW - DAY)) == ["file"]


def test_invalid_on_a_file_ends_when_it_imports(desk):
    """Airflow keeps no trace of that, so the bot notes it in the bug."""

    def broken():
        return a_finding(subject=Subject("file", "a.py"), failed=(), since=desk.now)

    closed(desk, "INVALID", broken())
    desk.wait(60 * DAY)
    assert desk.actions(broken()) == ["none"]
    assert desk.actions(recovered={broken().subject: Recovery(seen="imports")}) == ["comment"]
    desk.wait(DAY)
    assert desk.actions(broken()) == ["file"]


def test_a_duplicate_of_a_hidden_bug_holds_until_the_task_next_succeeds(desk):
    desk.run(LOAD)
    target = desk.person_files("Elsewhere")
    desk.person_resolves(1, "DUPLICATE", dupe_of=target)
    desk.bugs[target].groups, desk.bugs[target].cc = ["other-secure"], []
    assert desk.actions(again(desk, DAY)) == ["none"]
    assert desk.actions(again(desk, 9 * DAY, last_success=NOW + 5 * DAY)) == ["file"]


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
    assert "ada@example.com" in any_desk.bugs[end].cc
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
