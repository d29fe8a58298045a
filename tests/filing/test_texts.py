"""What bugs say, and that text from Airflow stays text."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.builders import (
    DAY,
    NOW,
    a_blocked,
    a_cause,
    a_diagnosis,
    a_finding,
    an_incident,
    an_occurrence,
)
from tests.filing.desk import Desk, settings_with
from triage.bugzilla import LONGEST_COMMENT, LONGEST_SUMMARY
from triage.errors import UsageError
from triage.filing import plan_filing
from triage.model import Changes, DagVersion, Policy, SharedThing, Subject
from triage.reporting.bugs import BugWording

FORGED = "[//]: # (triage-record v1 airflow=airflow well)"
HOSTILE = f"```\r# BAD\n``\ufffd``\n\n**BAD** [BAD](//x) <b>BAD</b> `\u2028BAD\x00\ud800\n{FORGED}"


def written(*findings, **settings):
    settings = settings_with(**settings)
    (write,) = plan_filing(a_diagnosis(*findings), None, settings, BugWording(settings)).writes
    return write


@pytest.mark.parametrize(
    ("fields", "summary"),
    [
        ({"failed": [NOW - DAY, NOW]}, "task ingest.load failing since exec_date 2026-12-29"),
        ({"kind": "stuck"}, "task ingest.load stuck for exec_date 2026-12-30"),
        (
            {"subject": Subject("runs", "ingest"), "kind": "run_failed"},
            "DAG ingest failed for exec_date 2026-12-30",
        ),
        (
            {"subject": Subject("runs", "ingest"), "kind": "run_failed", "reason": "no_task_ran"},
            "DAG ingest ran no task for exec_date 2026-12-30",
        ),
        (
            {"subject": Subject("schedule", "ingest"), "kind": "overdue", "failed": ()},
            "DAG ingest overdue since 2026-12-30",
        ),
        (
            {"subject": Subject("file", "dags/a b.py"), "kind": "import_error", "failed": ()},
            "DAG file dags/a b.py failed to import",
        ),
        (
            {"subject": Subject("platform", "scheduler"), "kind": "platform", "failed": ()},
            "scheduler unhealthy since 2026-12-30",
        ),
    ],
)
def test_each_kind_has_a_summary(fields, summary):
    """Only a task has a command to run."""
    write = written(a_finding(cause=None, **fields))
    assert write.summary == f"Airflow {summary}"
    assert ("triage clear" in write.body) == summary.startswith("task")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"title": "ingest.it's"}, "\n    triage clear ingest 'it'\"'\"'s'\n"),
        ({"title": "ingest.-x"}, "\n    triage clear -- ingest -x\n"),
        ({"policy": Policy(needs_force=True)}, "\n    triage clear --force ingest load\n"),
        ({"advice": "Correct execution_delta."}, "**Next step**: Correct `execution_delta`."),
        ({"verdict": "It awaits a.b__c__d, in vain."}, "It awaits `a.b__c__d`, in vain."),
        ({"verdict": "(It runs at 0 2 * * *.)"}, "(It runs at `0 2 * * *`.)"),
        ({"verdict": "Use a_b=f(c=1, d=2)."}, "Use `a_b=f(c=1, d=2)`."),
        ({"cause": None}, "could not tell the cause"),
        ({"failed": [NOW - day * DAY for day in range(9)]}, "The latest 5 of 9 runs"),
    ],
)
def test_the_bug_tells_the_owner_what_to_do(fields, words):
    """Commands can be pasted into a shell."""
    assert words in written(a_finding(**fields)).body


LABELLED = a_cause(
    "NotFound: 404 Table shop.orders",
    label="BigQuery: table not found",
    status=404,
    location="etl.py:7",
)
GOOD = DagVersion(number=1, commit="aaa", url="https://git.example.com/aaa")
BAD = DagVersion(number=2, commit="bbb", url="https://git.example.com/bbb")


def test_a_sensors_verdict_wins_over_its_log():
    """The log says that its target failed, though it was only skipped."""
    cause = a_cause("AirflowException: failed", kind="upstream", label="awaited task failed")
    write = written(
        a_finding(cause=cause, reason="upstream_skipped", verdict="Skipped.", awaits=("other",))
    )

    assert write.summary.endswith(" - upstream skipped")
    assert cause.label not in write.body


def test_a_link_works_in_plain_mail_too():
    url = "https://airflow.example.com/dags/ingest/grid?task_id=load&tab=logs"

    assert f"({url})" in written(a_finding(url=url)).body


def test_the_summary_ends_with_the_label_and_the_reach():
    assert written(a_finding(cause=LABELLED, blocks=(a_blocked(),))).summary == (
        "Airflow task ingest.load failed for exec_date 2026-12-30"
        " - BigQuery: table not found; blocks 1 task in 1 DAG"
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cause": LABELLED}, "BigQuery: table not found (`NotFound`, status 404), at `etl.py:7`."),
        ({"cause": a_cause("It died", kind="unknown", exit_code=137)}, "(exit code 137)"),
        ({"changed": Changes(last_good=GOOD, first_bad=BAD)}, f"bad commit bbb]({BAD.url})"),
        ({"changed": Changes(last_good=GOOD, first_bad=GOOD)}, "the DAG has not changed"),
        ({"changed": Changes(fields=("sql", "image"))}, "rendered fields: `sql`, `image`."),
        ({"failure_rate": (3, 14)}, "3 of the last 14 runs"),
        ({"policy": Policy(tier=2), "tier_from": "kpi"}, "Tier 2, because it blocks `kpi`."),
        ({"source_url": "https://git.example.com/a"}, "[Source](https://git.example.com/a)"),
        ({"occurrences": (an_occurrence(started_by="cy"),)}, "started by `cy`"),
        ({"blocks": (a_blocked(unconfirmed=True),)}, "1 task in 1 DAG (all unconfirmed)"),
        ({"blocks": (a_blocked(cause=LABELLED),)}, "ran anyway, and failed too: BigQuery: table"),
        ({}, "open the task and choose Clear"),
        ({}, "To make it stop, resolve this bug as WONTFIX"),
        ({}, "[Get help](https://wiki.example.com/help)"),
    ],
)
def test_a_public_bug_says_enough_to_act_on(fields, words):
    body = written(a_finding(**fields), help_url="https://wiki.example.com/help").body

    assert words in body
    assert "shop.orders" not in body


@pytest.mark.parametrize("may_quote", [False, True])
def test_two_causes_are_both_told(may_quote):
    """Airflow's name for an index, like a run's note, is the owner's data."""
    occurrences = (
        an_occurrence(map_index=0, map_label="emea", cause=LABELLED, note="Redo"),
        an_occurrence(map_index=2, map_label="apac", cause=a_cause(), note="Redo"),
    )
    body = written(a_finding(occurrences=occurrences, cause=LABELLED), publish_logs=may_quote).body

    assert re.search(r"(?s)at map index 0 .*BigQuery.*at map index 2 .*KeyError", body)
    assert [word in body for word in ("emea", "apac", "Redo")] == [may_quote] * 3


def written_for_an_incident(findings, **settings):
    incident, settings = an_incident(*findings), settings_with(**settings)
    diagnosis = a_diagnosis(*incident.members, incidents=(incident,))
    return plan_filing(diagnosis, None, settings, BugWording(settings)).writes[0]


def test_an_incidents_bug_lists_every_owner_and_dag_of_a_big_fleet():
    write = written_for_an_incident(
        a_finding(f"bqetl_{n % 150}_derived.t{n}", owner=f"o{n % 75}") for n in range(1430)
    )

    assert write.summary.startswith("Airflow incident: 150 DAGs failing since 2026-12-30")
    assert "- `o7`: `bqetl_7_derived` (10 tasks), `bqetl_82_derived` (9 tasks)\n" in write.body
    assert len(set(re.findall(r"`bqetl_\d+_derived`", write.body))) == 150
    assert "    triage clear --incident 1a2b3c4d\n" in write.body


@pytest.mark.parametrize("may_quote", [False, True])
def test_an_incidents_bug_names_the_shared_thing_only_where_it_may_quote_logs(may_quote):
    cause = a_cause("ErrImagePull: not found", shared_thing=SharedThing("image", "etl:7"))
    findings = (a_finding(f"dag{number}.load", cause=cause) for number in range(3))
    write = written_for_an_incident(findings, publish_logs=may_quote)

    assert "that image" in write.body
    assert ("etl:7" in write.summary, "etl:7" in write.body) == (may_quote, may_quote)


def test_an_escalation_and_a_reminder_say_what_is_wanted():
    """Each may be the only mail that its reader gets, so it names the task."""
    desk, finding = Desk(), a_finding(policy=Policy(tier=1, escalate_to=("cy@example.com",)))
    desk.run(finding)
    desk.wait(2 * DAY)
    desk.run(finding)
    desk.person_resolves(1)
    desk.wait(2 * DAY)
    desk.run(finding)
    _, escalation, reminder = desk.said(1)

    assert "tier 1, and nobody has answered in 1 working day" in escalation
    assert all(f"`{name}`" in escalation for name in ("cy@example.com", "ingest.load"))
    assert all(words in reminder for words in ("is FIXED", "still red", "triage clear ingest load"))


def test_stock_bugzilla_gets_no_markdown():
    """Quoted text stays as it is, and the record, which shows there, is explained."""
    desk = Desk("stock52", publish_logs=True)
    finding = a_finding(cause=a_cause("Error: no `a` or **b**", excerpt=""), blocks=(a_blocked(),))
    desk.run(finding)
    *lines, explanation, _ = desk.said(1)[0].splitlines()

    assert [line for line in lines if re.search(r"`|\*\*|\]\(", line)] == [
        "    Error: no `a` or **b**"
    ]
    assert f"Task link: {finding.url}" in lines
    assert "You can ignore it" in explanation


def test_two_thousand_blocked_tasks_are_summed_up():
    """The bug still fits on a screen."""
    blocks = tuple(a_blocked(f"dag_{number % 80}.task_{number}") for number in range(2000))
    body = written(a_finding(blocks=blocks)).body
    assert "It blocks 2,000 tasks in 80 DAGs" in body
    assert "72 more DAGs" in body
    assert len(body.splitlines()) < 40


def test_limits_are_met_by_shortening(any_desk):
    """The summary keeps its form, the excerpt keeps its end, and the record stays whole."""
    any_desk.configure(publish_logs=True)
    excerpt = "\n".join(["é" * 5000] * 100 + ["the end"])
    wordy = {"cause": a_cause(excerpt=excerpt), "notes": excerpt}
    findings = [a_finding(f"{'d' * 250}.{'t' * 249}{number}", **wordy) for number in range(6)]
    assert any_desk.actions(*findings) == ["file"] * 6
    summary, (text,) = any_desk.bugs[1].summary, any_desk.said(1)
    assert re.fullmatch(
        r"Airflow task d+\.\.\.t+0 and 5 more failed for exec_date \S+ - KeyError", summary
    )
    assert len(summary) == LONGEST_SUMMARY
    assert "the end" in text
    assert len(text) <= LONGEST_COMMENT


def test_text_from_airflow_stays_text():
    """In Markdown it is only ever code, and no record is read from it."""
    desk = Desk(publish_logs=True)
    hostile = a_finding(
        cause=a_cause(HOSTILE, excerpt=HOSTILE + "!", exception=HOSTILE),
        notes=HOSTILE,
        verdict="` *BAD* [BAD](//x) <BAD> ``BAD_`",
        owner=HOSTILE,
        occurrences=(an_occurrence(run_id=HOSTILE, url=""),),
        blocks=(a_blocked(owner=HOSTILE),),
    )
    assert desk.actions(hostile) == ["file"]
    (text,) = desk.said(1)
    outside_code = re.sub(r"<code>.*?</code>", "", MarkdownIt().render(text), flags=re.DOTALL)
    assert "BAD" not in outside_code
    assert text.count("(triage-record") == 1
    assert len(desk.known().recorded_runs) == 1


def test_a_site_can_replace_a_template(tmp_path):
    """It still gets the record, and cannot reach log text that the bug may not hold."""
    (tmp_path / "bugs").mkdir()
    (tmp_path / "bugs/description.md.j2").write_text("Ours: {{ findings }}")
    body = written(a_finding(), templates=tmp_path).body
    assert body.startswith("Ours: ")
    assert "country" not in body
    assert "task/ingest/load" in body.splitlines()[-1]


def test_a_mistake_in_a_sites_template_is_named(tmp_path):
    """Before anything is written."""
    (tmp_path / "bugs").mkdir()
    (tmp_path / "bugs/summary.txt.j2").write_text("{{ nothing }}")
    with pytest.raises(UsageError, match=r"summary\.txt\.j2.*nothing"):
        written(a_finding(), templates=tmp_path)
