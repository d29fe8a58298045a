"""The lifecycle, for a broken task with no bug or an open one."""

from dataclasses import replace

import pytest

from tests.builders import DAY, HOUR, NOW, a_cause, a_diagnosis, a_finding, an_occurrence
from tests.filing.desk import Desk, say, settings_with
from triage.filing import plan_filing
from triage.model import Policy, Subject
from triage.reporting.bugs import BugWording

LOAD = a_finding()


def daily(desk):
    """The task, having failed on every day so far."""
    return a_finding(failed=[NOW - HOUR + day * DAY for day in range((desk.now - NOW).days + 1)])


def test_a_failure_is_filed_once(any_desk):
    """It gets a tagged bug, assigned to its owner, and a second run writes nothing."""
    assert any_desk.actions(LOAD) == ["file"]
    (bug,) = any_desk.bugs.values()
    assert bug.summary.startswith("Airflow task ingest.load failed for exec_date 2026-12-30")
    assert bug.url == LOAD.url
    assert (bug.whiteboard, bug.assigned_to) == ("[airflow-triage]", "ada@example.com")
    assert len(any_desk.site.writes) == 1


def test_the_plan_shows_what_is_sent(desk):
    """Planning writes nothing, and its text is the text of the bug."""
    plan = desk.plan(LOAD)
    assert not desk.site.writes
    done = desk.apply(plan)
    assert [replace(write, known=None) for write in done.writes] == list(plan.writes)
    assert desk.said(1) == [plan.writes[0].body]
    assert done.decisions[0].bug.url == "http://bugzilla.example.com/show_bug.cgi?id=1"


def test_with_no_bugzilla_everything_would_be_filed():
    """Neither the cap nor a missing confidential group is a problem for a report."""
    secret = a_finding("private_pay.calc", policy=Policy(confidential=True))
    settings = settings_with({"confidential_group": None}, max_new_bugs=1)
    plan = plan_filing(a_diagnosis(LOAD, secret), None, settings, BugWording(settings))
    assert [each.action for each in plan.decisions] == ["file", "file"]
    assert [bool(each.groups) for each in plan.writes] == [False, True]
    assert not plan.problems


def test_one_bug_for_each_owner_and_dag(desk):
    """Tasks share a bug only if both are the same, however the owners are spelled."""
    done = desk.run(
        a_finding(owner="ada@example.com, bo@example.com"),
        a_finding("ingest.sort", owner="Bo@example.com,ada@example.com"),
        a_finding("ingest.check", owner="cy@example.com"),
        a_finding("rollup.load", owner="cy@example.com"),
    )
    assert [each.bug.id for each in done.decisions] == [1, 1, 2, 3]


def test_another_task_joins_its_groups_bug(desk):
    """It is a comment, not a bug."""
    desk.run(LOAD)
    assert desk.actions(LOAD, a_finding("ingest.sort")) == ["none", "comment"]
    assert "triage clear ingest sort" in desk.said(1)[1]


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"cause": a_cause("ValueError: no")}, "for a different reason"),
        ({"occurrences": (replace(LOAD.occurrences[0], at=NOW, try_number=2),)}, "was cleared"),
        ({"paused": True}, "has been paused"),
        ({"passing_again": True}, "scheduled__2026-12-30T08:00:00+00:00"),
        ({"kind": "needs_clearing", "cause": None}, "triage clear ingest load"),
    ],
)
def test_news_is_told_once(desk, changed, words):
    """Each kind of news is one comment."""
    desk.run(LOAD)
    desk.wait(HOUR)
    assert desk.actions(replace(LOAD, **changed)) == ["comment"]
    assert words in desk.said(1)[1]


@pytest.mark.parametrize(
    "changed",
    [
        {"cause": None},
        {"cause": a_cause(fingerprint="2:abc")},
        {"owner": "ghost@example.com"},
        {"occurrences": (*LOAD.occurrences, replace(LOAD.occurrences[0], at=NOW, map_index=3))},
    ],
)
def test_what_is_not_news(desk, changed):
    """A lost log, a new fingerprint version, a lost owner and a slower map index say nothing."""
    desk.run(LOAD)
    assert desk.actions(replace(LOAD, **changed)) == ["none"]


def test_a_cause_found_later_is_added(desk):
    """The log could not be read on the first day."""
    desk.run(a_finding(cause=None))
    assert desk.actions(LOAD) == ["comment"]


def test_two_causes_that_alternate_are_each_told_once(desk):
    """The return of a cause that the bug already has is not news."""
    desk.run(LOAD)
    desk.run(a_finding(cause=a_cause("ValueError: no")))
    assert desk.actions(LOAD) == ["none"]


def test_a_sensor_with_another_reason_is_news(desk):
    """It has no log to fingerprint."""
    desk.run(a_finding(kind="stuck", cause=None, reason="no_such_run"))
    assert desk.actions(a_finding(kind="stuck", cause=None, reason="upstream_paused")) == [
        "comment"
    ]


def test_evidence_that_cannot_be_read_today_is_no_other_reason(desk):
    desk.run(a_finding(kind="stuck", reason="hung", cause=None))
    assert desk.actions(a_finding(kind="stuck", reason="not_seen", cause=None)) == ["none"]


def test_more_of_the_same_is_counted_weekly(desk):
    """Fifteen days of failures are a bug and two counts."""
    for _ in range(15):
        desk.run(daily(desk))
        desk.wait(DAY)
    assert ["in 7 more runs" in text for text in desk.said(1)] == [False, True, True]


def test_with_nothing_new_there_is_no_reminder(desk):
    """Time alone is not news."""
    desk.run(LOAD)
    desk.wait(40 * DAY)
    assert desk.actions(LOAD) == ["none"]


def test_counts_in_one_bug_go_out_together(desk):
    """Tasks that joined on different days do not each keep their own week."""
    desk.run(LOAD)
    desk.wait(3 * DAY)
    assert desk.actions(daily(desk), a_finding("ingest.sort")) == ["comment", "comment"]
    desk.wait(5 * DAY)
    assert desk.actions(daily(desk), a_finding("ingest.sort")) == ["none", "none"]


def test_a_withheld_finding_is_only_reported(desk):
    """Its reason is the decision's."""
    plan = desk.plan(a_finding(withheld="Its DAG is paused."))
    assert not plan.writes
    assert (plan.decisions[0].status, say(plan.decisions[0].why)) == (
        "not_filed",
        "Its DAG is paused.",
    )


def test_an_ongoing_bug_is_handed_over(desk):
    """The decision has the bug's age, assignee and last reply."""
    desk.run(LOAD)
    desk.wait(DAY)
    desk.person_comments(1)
    (decision,) = desk.plan(LOAD).decisions
    assert (decision.status, decision.bug.created) == ("ongoing", NOW)
    assert decision.bug.assignee == "ada@example.com"
    assert (decision.bug.last_reply_by, decision.bug.last_reply_at) == (
        "human@example.com",
        desk.now,
    )
    assert desk.known().bug_for(LOAD.subject) == decision.bug


def test_the_bot_finds_its_bug_after_any_edit(desk):
    """The record counts, not the whiteboard, alias, summary or product."""
    desk.run(LOAD)
    desk.person_edits(1, whiteboard="", alias="", summary="Mine", product="Secure By Default")
    assert desk.actions(LOAD) == ["none"]


def test_the_selection_limits_writes_and_the_cap():
    """What `--dag` leaves out gets no decision, and takes no place under the cap."""
    desk = Desk(max_new_bugs=1)
    done = desk.run(LOAD, a_finding("rollup.sum"), selected=lambda dag, owner: dag == "rollup")
    assert [(each.dag_id, each.action) for each in done.decisions] == [("rollup", "file")]
    assert len(desk.bugs) == 1


def test_a_file_and_the_platform_do_not_share_a_bug(desk):
    """Neither has a DAG. Files go together only when they fail the same way."""
    plain = {"occurrences": (), "owner": ""}
    done = desk.run(
        a_finding(subject=Subject("platform", "scheduler"), kind="platform", cause=None, **plain),
        a_finding(subject=Subject("file", "a.py"), kind="import_error", **plain),
        a_finding(subject=Subject("file", "b.py"), kind="import_error", **plain),
        a_finding(subject=Subject("file", "c.py"), kind="import_error", cause=None, **plain),
    )
    assert [each.bug.id for each in done.decisions] == [1, 2, 2, 3]


def test_a_watch_spans_every_recorded_run(desk):
    """Its ends are exact, so a run that was started by hand falls inside it."""
    by_hand = an_occurrence(NOW, logical_date=NOW.replace(microsecond=250), run_id="by hand")
    desk.run(LOAD)
    desk.run(a_finding(occurrences=(by_hand,), cause=a_cause("OSError: full")))
    (recorded,) = desk.known().recorded_runs
    assert (recorded.first, recorded.last) == (
        LOAD.occurrences[0].logical_date,
        by_hand.logical_date,
    )
