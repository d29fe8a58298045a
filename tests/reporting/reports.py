"""Reports for tests: a small story, a hand-over, an outage, and one full of hostile text."""

from dataclasses import replace
from functools import cache
from random import Random

from tests.builders import (
    AIRFLOW,
    DAY,
    HOUR,
    NOW,
    a_blocked,
    a_cause,
    a_diagnosis,
    a_finding,
    a_message,
    an_occurrence,
)
from tests.filing.desk import Desk
from triage.bugzilla import Bug, Comment
from triage.filing import plan_filing
from triage.filing.known import KnownBug
from triage.model import Policy, SetAside
from triage.reporting.bugs import BugWording
from triage.reporting.render import render
from triage.reporting.report import Report
from triage.reporting.selection import Selection
from triage.settings import Settings
from triage.text import printable

HOSTILE = (
    "</title></pre></svg><script>document.title='ran'</script>\"'><img src=x onerror=alert(1)>"
    "<a href='https://evil.example'>a</a> [b](https://evil.example) ![c](https://evil.example) "
    "www.evil.example ` ``` **bold** _slanted_ <!channel> @here <https://evil.example|d> &lt; "
    "\x1b[2J\x1b]8;;https://evil.example\x07\u202e\r\n\n# Forged\n    Then     rm -r data"
)


def a_report(*findings, plan=None, settings=None, owners=(), written=False, **diagnosis):
    """Of a plan against Bugzilla, or of findings with no Bugzilla set."""
    settings = settings or Settings()
    selection = Selection(settings, owners=owners)
    has_bugzilla = plan is not None
    plan = plan or plan_filing(
        a_diagnosis(*findings, **diagnosis),
        None,
        settings,
        BugWording(settings),
        selection.includes,
    )
    return Report(
        plan=plan,
        selection=selection,
        written=written,
        has_bugzilla=has_bugzilla,
        airflow_url=AIRFLOW,
        airflow_version="3.4.1",
    )


def shown(report, form="text", **options):
    """As the command line prints it."""
    result = render(report, form, report.selection.settings, **options)
    return result if form == "json" else printable(result)


def after(holder, title, owner="bo@example.com", **fields):
    return a_blocked(title, owner, via=(tuple(holder.split(".", 1)),), **fields)


def a_story():
    """`ingest.load` blocks 7 tasks in 4 DAGs."""
    blocks = (
        after("ingest.load", "ingest.publish", "ada@example.com"),
        after("ingest.load", "rollup.wait_for_load"),
        after("ingest.publish", "export.wait_for_publish", "di@example.com"),
        after("rollup.wait_for_load", "rollup.aggregate"),
        after("export.wait_for_publish", "export.upload", "di@example.com"),
        after("rollup.aggregate", "dashboard.wait_for_aggregate", "cy@example.com"),
        after("dashboard.wait_for_aggregate", "dashboard.refresh", "cy@example.com"),
    )
    return a_finding(blocks=blocks, policy=Policy(tier=1), notes="Re-running is safe.")


@cache
def a_hand_over():
    """One problem of each status. Their bugs are 1 (ongoing), 2 (fixed) and 3 (recovered)."""
    desk = Desk()
    ongoing = a_finding("regions.copy", owner="bo@example.com")
    fixed = a_finding("forecast.predict", owner="cy@example.com")
    desk.run(ongoing, fixed, a_finding("billing.invoice"))
    desk.wait(2 * DAY)
    desk.person_comments(1)
    desk.person_resolves(2)
    desk.wait(3 * HOUR)
    return a_report(plan=desk.plan(a_story(), ongoing, fixed, recovered=["billing.invoice"]))


@cache
def an_outage(tasks=2000, dags=77, seed=0, root="copy_deduplicate.copy_deduplicate_all"):
    """Long ids, DAGs of very different sizes, and paths of any depth."""
    random = Random(seed)
    titles, blocks = [root], []
    for number in range(tasks):
        dag = number if number < dags else int(dags * random.random() ** 3)
        title = (
            f"warehouse_{'marketing_' * (dag % 5)}{dag}.{'org_derived__' * (number % 7)}{number}"
        )
        holder = random.choice([titles[0], titles[-1], random.choice(titles)])
        blocks.append(after(holder, title, f"owner{random.randrange(50)}@example.com"))
        titles.append(title)
    return a_finding(titles[0], blocks=tuple(blocks))


@cache
def a_hostile_report():
    """Every string that a server supplies tries to be markup, in every section."""
    url = "javascript:alert(1)//" + HOSTILE
    blocks = [
        replace(a_blocked(owner=HOSTILE), dag_id=name, task_id=name, via=((HOSTILE, HOSTILE),))
        for name in (HOSTILE, "W" * 250, "\u6f22\u5b57" * 60)
    ]
    finding = a_finding(
        f"dag{HOSTILE}",
        owner=HOSTILE,
        verdict=HOSTILE,
        notes=HOSTILE,
        url=url,
        cause=a_cause(HOSTILE + "\ud800", excerpt=HOSTILE, runbook=f"{AIRFLOW}/) {HOSTILE}"),
        occurrences=(an_occurrence(run_id=HOSTILE),),
        blocks=tuple(blocks),
    )
    others = replace(finding, subject=finding.subject._replace(name="other"), owner="nobody")
    report = a_report(
        finding,
        others,
        owners=("*evil*",),
        gaps=(HOSTILE,),
        set_aside=(
            SetAside(dag_id=HOSTILE, task_id=HOSTILE, rule=a_message(HOSTILE), owner=HOSTILE),
        ),
    )
    texts = ["summary", "product", "component", "status", "resolution", "creator", "assignee"]
    comments = (Comment(author=HOSTILE, at=NOW, text=HOSTILE),) * 2
    bug = Bug(id=1, created=NOW, changed=NOW, comments=comments, **dict.fromkeys(texts, HOSTILE))
    known = KnownBug(bug=bug, url=url, account="bot@example.com", airflow="airflow")
    (decision,), (write,) = report.plan.decisions, report.plan.writes
    plan = replace(
        report.plan,
        decisions=(replace(decision, known=known, why=a_message(HOSTILE)),),
        writes=(replace(write, summary=HOSTILE, body=HOSTILE, recipients=(HOSTILE,)),),
    )
    return replace(report, plan=plan, has_bugzilla=True, airflow_version=HOSTILE)
