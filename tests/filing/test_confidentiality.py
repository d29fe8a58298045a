"""What may be said where."""

from dataclasses import replace

import pytest

from tests.builders import DAY, a_blocked, a_cause, a_diagnosis, a_finding, a_message, an_occurrence
from tests.filing.desk import SECURE, Desk, say
from triage.filing.confidentiality import Confidentiality
from triage.model import Changes, Message, Policy, Subject

DAG = "private_payroll"
SECRET = a_finding(f"{DAG}.salaries", owner="di@example.com", policy=Policy(confidential=True))
TRIGGERED = an_occurrence(run_id=f"from_{DAG}")
LOGGED = a_finding(cause=a_cause("KeyError: row 4711"), notes="Ask about 4712.")


@pytest.mark.parametrize(
    ("settings", "policy", "is_quoted"),
    [
        ({}, Policy(), False),
        ({}, Policy(product="Secure By Default"), False),
        ({"publish_logs": True}, Policy(), True),
        ({"bugzilla": {"groups": SECURE}}, Policy(), True),
        ({}, Policy(groups=(SECURE,)), True),
    ],
)
def test_logs_and_notes_need_a_named_group(settings, policy, is_quoted):
    """Every bug gets the kind of cause, the exception's class and a link to the log."""
    desk = Desk(**settings)
    desk.run(replace(LOGGED, policy=policy))
    (text,) = desk.said(1)
    assert ("4711" in text, "4712" in text) == (is_quoted, is_quoted)
    assert all(part in text for part in ("in the code", "KeyError", LOGGED.url))


def test_a_confidential_finding_matches_only_confidential_bugs(desk):
    """The bot neither comments on the public one nor stays silent because of it."""
    desk.person_files(f"Airflow task {SECRET.title} failed")
    assert desk.actions(SECRET) == ["file"]
    assert (desk.said(1), desk.bugs[2].groups) == ([], [SECURE])


def test_with_no_confidential_group_it_is_not_filed():
    """The run says so, and files the others."""
    desk = Desk(bugzilla={"confidential_group": None})
    done = desk.run(SECRET, a_finding())
    assert [each.status for each in done.decisions] == ["not_filed", "new"]
    assert "bugzilla.confidential_group" in say(done.problems[0])


@pytest.mark.parametrize(
    "mention",
    [
        {"blocks": (a_blocked(f"{DAG}.bonus", "di@example.com"),)},
        {"blocks": (a_blocked(f"rollup.wait_for_{DAG}"),)},
        {"blocks": (a_blocked("rollup.wait_for_bonus", via=((DAG, "bonus"),)),)},
        {"verdict": f"It awaits task bonus of {DAG}, which is paused."},
        {"verdict": Message("decision.withheld", reason=a_message(f"bonus of {DAG} is late"))},
        {"verdict": "It awaits bonus, which has no run.", "awaits": (DAG,)},
        {"cause": a_cause(f"NotFound: task bonus of {DAG.upper()}")},
        {"cause": a_cause("Evicted: pod private-payroll-x1")},
        {"cause": a_cause("Timeout: poking for bonus"), "awaits": (DAG,)},
        {"cause": a_cause(excerpt=f'File "/dags/{DAG}.py"\n{"x" * 190} {DAG} {"y" * 400}')},
        {"cause": a_cause(runbook=f"https://wiki.example.com/?page=dags%2F{DAG}")},
        {"cause": a_cause(excerpt="private_\x1b[0mpayroll")},
        {"notes": "Tell di@example.com."},
        {"occurrences": (TRIGGERED,), "url": TRIGGERED.url},
        {"cause": a_cause("PrivatePayrollError: no")},
        {"cause": a_cause(label=f"{DAG} is late", location=f"{DAG}.py:7")},
        {"advice": f"Unpause {DAG}, so that bonus runs."},
        {"policy": Policy(tier=1), "tier_from": DAG},
        {"changed": Changes(fields=(f"{DAG}_table",))},
        {"source_url": f"https://git.example.com/dags/{DAG}.py"},
        {"same_cause_as": (SECRET.subject,)},
        {"blocks": (a_blocked(f"{DAG}.bonus", cause=a_cause("BonusError: no")),)},
        {"blocks": (a_blocked("rollup.wait_for_private_unlisted"),)},
        {"cause": a_cause("DagNotFound: private_unlisted")},
        {"owner": f"team/{DAG}"},
    ],
)
def test_no_field_gives_a_confidential_dag_away(mention):
    """Not its id, its tasks or its owners, even on a site that publishes logs."""
    desk = Desk(publish_logs=True)
    public, _ = desk.plan(a_finding(**mention), SECRET).writes
    text = f"{public.summary} {public.body} {public.recipients}".lower()
    assert not public.groups
    assert [w for w in ("private", "payroll", "bonus", "salaries", "di@") if w in text] == []


@pytest.mark.parametrize(
    "subject", [Subject("task", "rollup", f"wait_for_{DAG}"), Subject("file", f"dags/{DAG}.py")]
)
def test_a_subject_that_names_a_confidential_dag_is_confidential(desk, subject):
    """Its record and its command have to spell it out. Its DAG's other tasks stay public."""
    desk.run(a_finding(subject=subject), a_finding("rollup.sum"), confidential_dags={DAG})
    assert [bug.groups for bug in desk.bugs.values()] == [[SECURE], []]


def test_public_names_that_only_resemble_a_confidential_one_are_kept(desk):
    """Nor are plain words lost because a confidential task is called so."""
    hidden = a_finding("pay.task", policy=Policy(confidential=True))
    desk.run(a_finding("pay_export.repay"), hidden)
    assert desk.bugs[1].summary.startswith("Airflow task pay_export.repay failed")
    assert "confidential" not in desk.said(1)[0]


def test_scrub_for_other_messages():
    """It takes DAG ids, or a diagnosis, which also knows their owners."""
    text = f"{SECRET.title} failed (di@example.com), see wait_for_{DAG}."
    hidden = "a confidential DAG"
    assert Confidentiality([DAG]).scrub(text) == f"{hidden} failed (di@example.com), see {hidden}."
    assert (
        Confidentiality.of(a_diagnosis(SECRET)).scrub(text)
        == f"{hidden} failed ({hidden}), see {hidden}."
    )
    assert Confidentiality().scrub(text) == text


@pytest.mark.parametrize(
    ("flavour", "groups"), [("bmo", [SECURE, "staff", "team"]), ("stock52", [SECURE])]
)
def test_a_second_group_never_widens_a_confidential_bug(flavour, groups):
    """On stock Bugzilla any one of a bug's groups may read it. On BMO a reader needs them all."""
    desk = Desk(flavour, bugzilla={"groups": "staff"})
    (write,) = desk.plan(replace(SECRET, policy=replace(SECRET.policy, groups=("team",)))).writes
    assert list(write.groups) == groups


@pytest.mark.parametrize("summary", ["private_payroll pays twice", "The sensor on pay is red"])
def test_a_public_owner_does_not_follow_a_duplicate_into_a_confidential_bug(desk, summary):
    """Whoever is on CC may read it."""
    desk.run(a_finding())
    theirs = desk.person_files(summary, groups=[SECURE])
    desk.person_resolves(1, "DUPLICATE", dupe_of=theirs)
    desk.wait(DAY)
    desk.run(a_finding(failed=[desk.now]), confidential_dags={"private_payroll"})
    assert "ada@example.com" not in desk.bugs[theirs].cc
