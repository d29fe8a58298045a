"""The opening lines, and what the details say of incidents, causes and changes."""

import html
import re
from dataclasses import replace

import pytest

from tests.builders import DAY, NOW, a_blocked, a_cause, a_finding, an_incident, an_occurrence
from tests.filing.desk import Desk
from tests.reporting.reports import a_hand_over, a_report, shown
from triage.model import Changes, DagVersion, Message, Policy
from triage.reporting.digest import digest
from triage.settings import Settings

FORMS = ["text", "markdown", "html"]


def read(report, form, **options):
    text = html.unescape(shown(report, form, **options)).replace("`", "")
    return " ".join(text.split())


def opening(report):
    return [row["name"] for row in shown(report, "json")["overview"]]


def test_new_problems_come_first_and_then_the_most_harmful():
    """An old tier 1 goes below anything new, and an incident's members count as harm."""
    desk, old = Desk(), a_finding("old.load", policy=Policy(tier=1))
    desk.run(old)
    incident = an_incident(*(a_finding(f"dag{number}.load") for number in range(3)))
    lone = a_finding("lone.load", cause=a_cause("OSError: full"), blocks=(a_blocked(),))
    urgent = a_finding("urgent.load", cause=a_cause("TypeError: no"), policy=Policy(tier=2))
    plan = desk.plan(old, urgent, lone, *incident.members, incidents=(incident,))

    assert opening(a_report(plan=plan)) == [
        *("urgent.load", "Incident in 3 DAGs", "lone.load", "old.load")
    ]


def test_an_incident_is_one_problem_in_the_headline_and_the_digest():
    incident = an_incident(*(a_finding(f"dag{number}.load") for number in range(40)))
    report = a_report(*incident.members, incidents=(incident,))
    text = digest(report, Settings(), failed=False)["text"]

    assert "1 problem*" in text
    assert re.findall("• `(.*?)`", text) == ["Incident in 40 DAGs"]
    assert shown(report).count(incident.command) == shown(report).count("triage clear") == 1


def test_a_huge_incident_stays_a_screenful_and_the_page_lists_it_all():
    findings = (a_finding(f"dag{n % 150}.task{n}", owner=f"owner{n % 50}") for n in range(300))
    incident = an_incident(*findings)
    report = a_report(*incident.members, incidents=(incident,))

    assert len(shown(report).splitlines()) < 40
    page = shown(report, "html")
    assert all(member.title in page for member in incident.members)


@pytest.mark.parametrize("form", FORMS)
class TestEveryForm:
    def test_brief_is_only_the_opening(self, form):
        text = read(a_hand_over(), form, brief=True)

        assert all(name in text for name in ("ingest.load", "regions.copy", "forecast.predict"))
        assert "triage clear" not in text
        assert "billing.invoice" not in text

    def test_what_has_recovered_comes_last(self, form):
        text = read(a_hand_over(), form)

        assert text.index("billing.invoice") > text.rindex("forecast")

    def test_two_causes_are_told_by_map_index(self, form):
        missing, full = a_cause("KeyError: 'country'"), a_cause("OSError: disk full")
        occurrences = (
            an_occurrence(map_index=0, map_label="emea", cause=missing),
            an_occurrence(map_index=2, map_label="apac", cause=full),
        )
        text = read(a_report(a_finding(occurrences=occurrences, cause=missing)), form)

        assert re.search(r"country.*?index 0 \(emea\) in.*?disk full.*?index 2 \(apac\) in", text)

    def test_the_details_of_a_finding(self, form):
        """Its next step, what changed, who started it, an echo's error, and what is doubtful."""
        finding = a_finding(
            advice="Ask the vendor.",
            failure_rate=(3, 14),
            changed=Changes(
                last_good=DagVersion(number=1, commit="aaa"),
                first_bad=DagVersion(number=2, commit="bbb"),
                fields=("sql",),
            ),
            occurrences=(an_occurrence(NOW - DAY, run_id="mine", started_by="cy", note="Redo"),),
            blocks=(
                a_blocked("ingest.tidy", cause=a_cause("FileNotFoundError: rows.csv")),
                a_blocked(unconfirmed=True),
            ),
        )
        text = read(a_report(finding), form)

        for expected in (
            *("Ask the vendor.", "3 of the last 14 runs", "started by cy", "Redo", "differ: sql"),
            *("passed on commit aaa, failed on commit bbb", "rows.csv", "(1 unconfirmed)"),
        ):
            assert expected in text
        assert "unconfirmed" in read(a_report(finding), form, brief=True)

    def test_a_warning_is_shown(self, form):
        report = a_report()
        warning = Message("filing.error", error="Set a name")
        report = replace(report, plan=replace(report.plan, warnings=(warning,)))

        assert "Set a name" in read(report, form, brief=True)
        assert "Set a name" in digest(report, Settings(), failed=False)["text"]


def test_a_secret_in_a_persons_comment_is_not_repeated():
    desk = Desk()
    desk.run(a_finding())
    desk.person_comments(1, "Try password=hunter2hunter2 next")
    report = a_report(plan=desk.plan(a_finding()))

    assert "Try password=*** next" in shown(report)
    assert "hunter2" not in str(shown(report, "json"))
