"""The report on a terminal."""

import html
import re

import pytest

from tests.builders import DAY, NOW, a_finding
from tests.reporting.reports import (
    a_hand_over,
    a_hostile_report,
    a_report,
    a_story,
    an_outage,
    shown,
)
from triage.model import Policy
from triage.settings import Settings


def flowing(text):
    return " ".join(text.split())


def test_a_problem_says_what_broke_what_it_blocks_and_what_to_do():
    """All that the person on triage needs is under its title."""
    assert shown(a_report(a_story())).splitlines()[1:] == [
        "1 problem, blocking 7 tasks.",
        "",
        "Problem      Cause                Tier  Blocks   Owner  Age  Bug",
        "ingest.load  KeyError: 'country'  1     7 tasks  ada    1h",
        "",
        "ada@example.com",
        "---------------",
        "  ingest.load (failed, tier 1)",
        "    Cause    KeyError: 'country' [code]",
        "    Since    2026-12-30 08:00 UTC (1h ago)",
        "    Runs     scheduled__2026-12-30T08:00:00+00:00 (try 1)",
        "    Blocks   7 tasks in 4 DAGs",
        "             ingest (ada@example.com): publish",
        "             rollup (bo@example.com): wait_for_load, aggregate",
        "             export (di@example.com): wait_for_publish, upload",
        "             dashboard (cy@example.com): wait_for_aggregate, refresh",
        "    Notes    Re-running is safe.",
        "    Look     https://airflow.example.com/dags/ingest/grid?task_id=load",
        "    Next     Fix the cause.",
        "    Then     triage clear ingest load",
        "    Bot      files a bug",
        "",
        "Dry run: nothing was written. No Bugzilla is set, so every problem shows as new.",
    ]


def test_it_reads_as_a_hand_over():
    """Each status has what the next person would otherwise look up in Bugzilla."""
    text = flowing(shown(a_hand_over()))

    assert "1 new, 1 ongoing, 1 fixed but not cleared, 1 recovered." in text
    assert "Bug 1, NEW, 2d 3h old, assigned to bo@example.com" in text
    assert "Reply human@example.com, 3h ago: Looking." in text
    assert "forecast.predict (failed, fixed but not cleared)" in text
    assert "Now triage clear forecast predict" in text
    assert "--- billing.invoice succeeded; bug 3 would be resolved Dry run" in text


def test_owners_come_in_the_order_of_their_worst_problem():
    """An owner's lesser problems stay with their worst."""
    owners = {"a.worst": "zed", "b.middle": "amy", "c.least": "zed"}
    text = shown(a_report(*(a_finding(title, owner=owner) for title, owner in owners.items())))

    titles = re.findall(r"(?m)^(?:zed|amy)$|(?<=^  )\w\.\w+", text)
    assert titles == ["zed", "a.worst", "c.least", "amy", "b.middle"]


def test_only_what_must_be_copied_whole_passes_80_columns():
    """Below the opening table. A link, an id or a command is never split."""
    long = a_finding("a_dag_" * 8 + "." + "a_task_" * 8, verdict="It waits. " * 30)
    reports = (a_hand_over(), a_report(long, an_outage(200)))
    lines = "\n".join(shown(report).split("\n\n", 2)[2] for report in reports).splitlines()

    assert f"    Then     triage clear {long.dag_id} {long.task_id}" in lines
    too_long = [line[13:].split() for line in lines if len(line) > 80]
    assert all(len(words) == 1 or words[:2] == ["triage", "clear"] for words in too_long)


def test_an_outage_and_many_runs_are_summed_up():
    """The report stays a screenful, and says what it left out."""
    text = shown(a_report(an_outage(), a_finding(failed=[NOW - n * DAY for n in range(9, 0, -1)])))

    assert "2,000 tasks in 77 DAGs" in text
    assert "more; --format html or json lists them all" in flowing(text)
    assert "and 6 earlier runs" in text
    assert len(text.splitlines()) < 70


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
class TestEveryForm:
    def test_a_quiet_day(self, form):
        """It says so in a few words."""
        assert "Nothing is broken" in shown(a_report(), form)

    def test_a_partial_view_is_never_good_news(self, form):
        """Finding nothing in half of Airflow does not mean that nothing is broken."""
        text = flowing(shown(a_report(gaps=("DAG x could not be read",)), form))

        assert "problems may be missing" in text
        assert "Nothing is broken" not in text

    def test_an_owner_sees_their_tasks_that_others_block(self, form):
        """They learn whose failure it is, and nothing of third parties' branches."""
        text = shown(a_report(a_story(), owners=("cy@example.com",)), form)

        for expected in ("Blocked by other problems", "ingest.load", "ada@example.com", "refresh"):
            assert expected in text
        assert "upload" not in text

    def test_bugs_are_shown_only_when_asked_for(self, form):
        """Every line above the record is as it would be sent."""
        write = a_hand_over().plan.writes[0]
        text = flowing(html.unescape(shown(a_hand_over(), form, show_bugs=True)))

        assert all(flowing(line) in text for line in [write.summary, *write.body.splitlines()[:-1]])
        assert "Airflow task ingest.load" not in shown(a_hand_over(), form)


def test_the_command_has_what_clear_will_ask_for():
    """A guarded DAG needs --force, and an id must not pass for an option."""
    finding = a_finding("-odd.task", policy=Policy(needs_force=True))

    assert "triage clear --force -- -odd task\n" in shown(a_report(finding))


def test_hostile_text_cannot_steer_the_terminal_or_pose_as_a_line():
    """No control character is left, and no line begins where the text chose."""
    text = shown(a_hostile_report(), show_bugs=True)

    assert text.replace("\n", "").isprintable()
    assert not re.search(r"(?m)^ *(# Forged|Then +rm)$|^    Then     rm", text)


def test_a_site_can_reword_a_decision_and_its_templates_get_text(tmp_path):
    """`decision.why` and a verdict pass through Jinja's string filters as any text does."""
    (tmp_path / "messages").mkdir()
    (tmp_path / "messages/decision.toml").write_text('no_bug = "Nobody knows yet."')
    (tmp_path / "report.txt.j2").write_text(
        "{% for d in report.plan.decisions %}{{ d.why[:6] }} {{ d.finding.verdict | upper }}"
        "{% endfor %}"
    )
    report = a_report(a_finding(verdict="It waits."), settings=Settings(templates=tmp_path))

    assert shown(report) == "Nobody IT WAITS."
    assert shown(report, "json")["groups"][0]["findings"][0]["why"] == "Nobody knows yet."
