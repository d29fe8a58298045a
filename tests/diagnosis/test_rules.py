"""Default tags and the site's rules."""

from datetime import timedelta

import pytest

from tests.diagnosis.harness import by_title, diagnose, recorded_runs_of, said
from tests.fake_airflow import story
from triage.diagnosis.notes import triage_notes


@pytest.fixture
def alone(world):
    dag = world.dag("solo").task("work").task("after", ["work"])
    world.breaks("solo.work")
    world.play(days_ago=2)
    return dag


def test_a_muted_dag_is_set_aside_with_its_rule(airflow, alone):
    alone.tags = ["triage/no_triage"]

    diagnosis = diagnose(airflow)

    assert not diagnosis.findings
    assert {(each.task_id, said(each.rule)) for each in diagnosis.set_aside} == {
        ("work", "muted (tag triage/no_triage)"),
        ("after", "muted (tag triage/no_triage)"),
    }


@pytest.mark.parametrize(("days", "is_muted"), [(0, True), (-1, False)])
def test_a_mute_lasts_through_its_last_day(world, airflow, alone, days, is_muted):
    rule = {"dag": "so*", "mute": True, "until": (world.now + timedelta(days=days)).date()}

    assert bool(diagnose(airflow, now=world.now, rules=[rule]).findings) != is_muted


def test_muting_a_task_mutes_what_it_blocks_in_its_own_dag(airflow, alone):
    """Otherwise a task with anything downstream could never be muted."""
    diagnosis = diagnose(airflow, rules=[{"task": "work", "mute": True}])

    assert not diagnosis.findings
    assert {each.task_id for each in diagnosis.set_aside} == {"work", "after"}


def test_a_site_rule_overrides_a_default(airflow, alone):
    alone.tags = ["triage/no_triage"]

    assert diagnose(airflow, rules=[{"dag": "solo", "mute": False}]).findings


def test_a_muted_root_that_blocks_others_goes_to_the_first_blocked_owner(world, airflow):
    story(world).dags["ingest"].tags = ["triage/no_triage"]
    world.breaks("ingest.load")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.owner) == ("ingest.load", "bo@example.com")
    assert finding.policy.needs_force


def test_in_a_latest_only_dag_a_later_success_is_recovery(world, airflow, alone):
    alone.tags = ["triage/latest_only"]
    recorded_runs = recorded_runs_of(diagnose(airflow))
    world.mend()
    world.play()

    diagnosis = diagnose(airflow, recorded_runs)

    assert not diagnosis.findings
    assert [each.seen for each in diagnosis.recoveries.values()] == ["succeeded"]


def test_latest_only_does_not_hide_other_dags_that_are_still_red(world, airflow):
    story(world).dags["ingest"].tags = ["triage/latest_only"]
    world.breaks("ingest.load")
    world.play(days_ago=2)
    world.mend()
    world.play()

    assert list(by_title(diagnose(airflow))) == ["ingest.load"]


def test_a_root_takes_the_highest_tier_that_it_blocks_and_comes_first(world, airflow):
    story(world).dag("aaa", tags=["impact/tier_2"]).task("work")
    world.breaks("aaa.work")
    world.breaks("ingest.load")
    world.play()

    found = diagnose(airflow).findings

    assert [(each.title, each.policy.tier) for each in found] == [
        ("ingest.load", 1),
        ("aaa.work", 2),
    ]


def test_the_owner_is_the_tasks_not_the_dags(world, airflow):
    world.dag("shared").task("first").task("second", owner="cy@example.com,di@example.com")
    world.breaks("shared.second")
    world.play()

    assert diagnose(airflow).findings[0].owner == "cy@example.com, di@example.com"


def test_confidential_names_include_tags_prefixes_missing_dags_and_files(world, airflow):
    world.dag("private_pay").task("work")
    world.dag("hr", tags=["triage/confidential"], removed=True).task("work")
    world.dag("open").sensor("wait", "private_gone.work")
    world.import_errors = {"private_new.py": "SyntaxError: x", "hr.py": "SyntaxError: x"}
    world.play()

    diagnosis = diagnose(airflow)

    assert diagnosis.confidential_dags == {"private_pay", "hr", "private_gone", "private_new"}
    assert [f.policy.confidential for f in diagnosis.findings if f.kind == "import_error"] == [
        True
    ] * 2


@pytest.mark.parametrize(
    ("doc", "notes"),
    [
        ("### Title\nAbout.\n\n*Triage notes*\n\nRe-run it.\nThen wait.", "Re-run it.\nThen wait."),
        ("\n    ## Triage Notes\n    Call Bo.\n    ## Owner\n    Ada", "Call Bo."),
        ("Airflow Triage Note: only the latest run matters.", "only the latest run matters."),
        ("**Triage notes:**\r\nSafe.\r\n", "Safe."),
        ("*Triage notes*\nTBD", ""),
        ("See the triage notes elsewhere.", ""),
    ],
)
def test_triage_notes_are_found_under_each_usual_heading(doc, notes):
    assert triage_notes(doc) == notes


def test_a_dag_whose_tags_are_not_known_is_filed_as_confidential(world, airflow, alone):
    del world.dags["solo"]

    (finding,) = diagnose(airflow).findings

    assert (finding.withheld, finding.policy.confidential) == (None, True)
