"""Recognising bugs that people filed, and leaving those of other bots alone."""

import pytest

from tests.builders import AIRFLOW, DAY, a_finding, a_subject
from triage.filing.mentions import Mentions

LOAD = a_finding()
IN_GROUP = a_subject("ingest.daily.load")
REPORT = "Airflow task ingest.load failed for exec_date 2026-12-29"


@pytest.mark.parametrize(
    "summary",
    [
        "Airflow task `ingest.daily.load` failed for run `scheduled__2026-12-29T00:00:00+00:00`",
        "Airflow task ingest.daily.load failed for exec_date 2026-12-29",
        "Airflow task ingest.load failing since exec_date 2024-03-23",
        "[data] Task load in DAG ingest is stuck.",
        "ingest: daily.load[3] timed out",
        "KeyError in ingest.load.",
    ],
)
def test_summaries_that_report_the_task(summary):
    """Mozilla's three forms and looser ones, with or without the task group."""
    mentions = Mentions(summary, "")
    assert mentions.speaks_of_failure
    assert mentions.is_about(IN_GROUP)


@pytest.mark.parametrize(
    "summary",
    [
        "Airflow task ingest.load_more failed",
        "Airflow task ingest.checks__fail_load failed",
        "Airflow task ingest.load-eu failed",
        "Airflow task pre_ingest.load failed",
        "Airflow task rollup.load failed, which delays ingest",
        "Airflow task ingest.weekly.load failed",
        "Airflow task ingest.sort failed: cannot load the file",
    ],
)
def test_summaries_about_another_task(summary):
    """Only whole ids count, and only in their own DAG."""
    assert not Mentions(summary, "").is_about(IN_GROUP)


@pytest.mark.parametrize(
    "summary",
    [
        "Add a country column to ingest.load",
        "Add error handling to ingest.load",
        "[RFE] Alert the team when ingest.load fails",
        "Rename ingest.checks__fail_load",
        "ingest.fail should move to the new cluster",
    ],
)
def test_summaries_that_report_no_failure(summary):
    """A request may well use the word, and so may a task's id."""
    assert not Mentions(summary, "").speaks_of_failure


@pytest.mark.parametrize(
    ("page", "is_about"),
    [
        ("/dags/ingest/grid?dag_run_id=manual__1&task_id=daily.load", True),
        ("/log?dag_id=ingest&task_id=daily.load&execution_date=2026", True),
        ("/dags/ingest/runs/manual__1/tasks/daily.load/mapped/2?try_number=1", True),
        ("/airflow/dags/ingest/tasks/daily.load", True),
        ("/dags/ingest/grid?task_id=daily.load_more", False),
        ("/dags/rollup/grid?task_id=daily.load", False),
        ("/dags/ingest/grid", False),
    ],
)
def test_links_to_the_task(page, is_about):
    """Pages of Airflow 2 and 3, bare or in Markdown."""
    for text in (f"See {AIRFLOW}{page}.", f"[log]({AIRFLOW}{page})"):
        assert Mentions("Broken", text).is_about(IN_GROUP) == is_about


@pytest.mark.parametrize(
    "fields",
    [
        {"summary": REPORT},
        {"summary": "ingest.load is broken"},
        {"summary": "Dashboards are broken", "description": LOAD.url},
        {"summary": "Look at ingest.load", "whiteboard": "[airflow-triage]"},
    ],
)
def test_a_persons_bug_gets_one_comment(any_desk, fields):
    """Nothing is filed, and only its CC list changes, even after a recovery."""
    any_desk.person_files(**fields)
    assert any_desk.actions(LOAD) == ["comment"]
    assert any_desk.actions(recovered=["ingest.load"]) == ["comment"]
    (bug,) = any_desk.bugs.values()
    assert [(each.field_name, each.added) for each in bug.history] == [("cc", "ada@example.com")]


@pytest.mark.parametrize(
    "fields",
    [
        {"summary": "Speed up ingest.load"},
        {"summary": "Better errors from ingest.load", "type": "enhancement"},
        {"summary": REPORT, "product": "TestProduct", "component": "TestComponent"},
    ],
)
def test_bugs_that_do_not_match(desk, fields):
    """Requests, and reports in a product that the settings do not name."""
    desk.person_files(**fields)
    assert desk.actions(LOAD) == ["file"]


def test_a_persons_closed_bug_counts_for_thirty_days(desk):
    """A comment on it does not prolong that."""
    desk.person_resolves(desk.person_files("ingest.load is broken"), "WONTFIX")
    desk.wait(29 * DAY)
    desk.person_comments(1)
    assert desk.actions(LOAD) == ["none"]
    desk.wait(2 * DAY)
    assert desk.actions(LOAD) == ["file"]


def test_open_wins_over_closed_and_then_the_newest(desk):
    """Of three reports, the newer open one gets the comment, with a link to the older."""
    ids = [desk.person_files(REPORT) for _ in range(3)]
    desk.person_resolves(ids[2])
    (decision,) = desk.run(LOAD).decisions
    assert (decision.bug.id, decision.related) == (ids[1], (ids[0],))


def test_a_bug_that_names_only_the_dag_is_possibly_related(desk):
    """The task still gets its own."""
    desk.person_files("The ingest DAG is failing")
    (decision,) = desk.run(LOAD).decisions
    assert (decision.action, decision.related) == ("file", (1,))
    assert "Possibly related: bug 1." in desk.said(2)[0]


@pytest.mark.parametrize("account", ["bot", "weakbot"])
def test_two_airflows_ignore_each_others_bugs(desk, account):
    """With one Bugzilla account or with two."""
    desk.run(LOAD)
    login = {"login": f"{account}@example.com", "api_key": f"key-{account}"}
    desk.configure(bugzilla=login, airflow={"name": "staging"})
    assert desk.actions(LOAD) == ["file"]
    assert desk.actions(recovered=["ingest.load"]) == ["resolve"]
    assert (desk.bugs[1].is_open, len(desk.bugs[1].comments)) == (True, 1)


def test_only_the_bots_own_records_are_trusted(desk):
    """A person who pastes one does not silence the bot."""
    forged = desk.plan(a_finding("ingest.sort")).writes[0].body
    desk.run(LOAD)
    desk.person_comments(1, forged)
    assert [recorded.subject for recorded in desk.known().recorded_runs] == [LOAD.subject]


@pytest.mark.parametrize(
    ("fields", "is_active", "action"),
    [
        ({}, False, "file"),
        ({}, True, "comment"),
        ({"whiteboard": "[airflow-triage]"}, False, "comment"),
    ],
)
def test_a_persons_old_bug_takes_a_failure_only_if_active_or_tagged(
    desk, fields, is_active, action
):
    """Otherwise it is linked as related."""
    desk.person_files("Misleading error message from ingest.load", **fields)
    desk.wait(700 * DAY)
    if is_active:
        desk.person_comments(1)
    desk.wait(DAY)
    (decision,) = desk.run(a_finding(failed=[desk.now])).decisions
    assert (decision.action, decision.related) == (action, (1,) if action == "file" else ())


def test_a_persons_bug_keeps_a_failure_that_it_has_taken(desk):
    """Its first runs may have been cleared since."""
    desk.person_files(REPORT)
    desk.run(LOAD)
    desk.wait(30 * DAY)
    assert desk.run(a_finding(failed=[desk.now])).decisions[0].bug.id == 1


def test_the_bots_own_bug_wins_over_a_persons_newer_one(desk):
    desk.run(LOAD)
    desk.wait(DAY)
    desk.person_files(REPORT, whiteboard="[airflow-triage]")
    (decision,) = desk.run(LOAD).decisions
    assert (decision.action, decision.bug.id, decision.related) == ("none", 1, (2,))
