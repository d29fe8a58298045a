"""What the chat room is told."""

import re
from dataclasses import replace

from tests.builders import a_blocked, a_finding
from tests.filing.desk import Desk
from tests.reporting.reports import a_hand_over, a_hostile_report, a_report
from triage.model import Policy
from triage.reporting.digest import LONGEST_MESSAGE, digest
from triage.settings import Settings

PAYROLL = a_finding("payroll.pay_staff", owner="di@example.com", policy=Policy(confidential=True))


def said(report, *, failed=False, **settings):
    return digest(report, Settings(**settings), failed=failed)["text"]


def test_it_lists_what_is_new_ongoing_and_resolved():
    """Each with its owner and bug, and with no word of a log or of notes."""
    bug = "<http://bugzilla.example.com/show_bug.cgi?id={0}|bug {0}>".format

    assert said(a_hand_over()).splitlines() == [
        "*Airflow triage: 3 problems, blocking 7 tasks*",
        "",
        "*New (1)*",
        "• `ingest.load` (failed, tier 1), `KeyError`, `ada@example.com`, blocks 7 tasks in 4 DAGs",
        "",
        "*Ongoing (1)*",
        f"• `regions.copy` (failed), `KeyError`, `bo@example.com`, {bug(1)}",
        "",
        "*Fixed but not cleared (1)*",
        f"• `forecast.predict` (failed), `KeyError`, `cy@example.com`, {bug(2)}",
        "",
        "*Resolved (1)*",
        f"• `billing.invoice`, `ada@example.com`, {bug(3)}",
    ]


def test_a_confidential_dag_is_only_counted():
    """As a root, as blocked, in another task's id, and in an error."""
    public = a_finding(blocks=(a_blocked("payroll.wait", "di@example.com"),))
    waiting = a_finding("ledger.wait_for_payroll")
    text = said(a_report(PAYROLL, public, waiting, gaps=("payroll could not be read",)))

    assert "2 in confidential DAGs" in text
    assert not re.search("payroll|pay_staff|di@", text)


def test_a_confidential_dag_stays_unnamed_once_it_is_gone():
    """Airflow no longer says that it was confidential, but its bug does."""
    desk = Desk()
    desk.run(PAYROLL)

    assert said(a_report(plan=desk.run(recovered=[PAYROLL.title]))).splitlines()[2:] == [
        "*Resolved (1)*",
        "• 1 in a confidential DAG",
    ]


def test_it_says_when_it_is_not_the_whole_story():
    """A partial view, a failed write, a run that never finished, and a narrowed one."""
    assert "Partial view" in said(a_report(gaps=("unread",)), failed=True)
    assert "The run failed in part" in said(a_report(a_finding()), failed=True)
    assert "The run failed*" in said(None, failed=True)
    assert "only some DAGs or owners" in said(a_report(owners=("bo",)))
    assert said(a_report()) == "*Airflow triage: Nothing is broken*"


def test_two_airflows_in_one_room_can_be_told_apart():
    """By `airflow.name`."""
    assert "triage for `staging`:" in said(a_report(), airflow={"name": "staging"})


def test_a_flood_is_cut_by_whole_lines_and_keeps_every_section():
    """The counts stay true."""
    report = a_report(*(a_finding(f"{'d' * 240}{n}.load", owner="o" * 99) for n in range(60)))
    statuses = ["new", "ongoing", "not_filed"] * 20
    decisions = [replace(d, status=s) for d, s in zip(report.plan.decisions, statuses, strict=True)]
    text = said(replace(report, plan=replace(report.plan, decisions=tuple(decisions))))

    assert len(text) <= LONGEST_MESSAGE
    assert text.count("(20)*") == 3
    assert text.count("• `") + sum(map(int, re.findall(r"and (\d+) more", text))) == 60


def test_hostile_text_links_to_nothing_and_notifies_nobody():
    """Slack's markup begins with `<`, and other servers look for `@` outside code spans."""
    short = a_finding("a.`@here`<!channel>", owner="*b*\n<@U1> https://evil.example")

    for text in (said(a_hostile_report()), said(a_report(short))):
        assert not re.search("<|://", text)
        assert not re.search("@|evil", re.sub("`[^`\n]*`", "", text))
