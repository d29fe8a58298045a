"""The released template names, variables and filters, and the manual's own examples."""

import json
import re
from datetime import timedelta
from pathlib import Path

import pytest

from tests.fake_airflow.clearing import Clearing

CHECKLIST = """\
# {{ report | headline }}

{% for finding in report.findings %}
- [ ] {{ finding.title | code }} ({{ finding.owner | code }}), since {{ finding.since | time }}
{% endfor %}
"""
DESCRIPTION = """\
{# my-templates/bugs/description.md.j2 #}
{% import "bugs/parts.md.j2" as parts %}
{% for f in findings %}
{{ f.title | code }} has been broken since {{ f.since | time }}. Ask in #data-help.

{{ parts.in_full(f) }}
{% endfor %}
"""
TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d UTC"
WEBHOOK = "https://chat.example.com/hook"


def fields(of, names):
    return [f"{of}.{name}" for name in names.split()]


DECISION = "report.owners['ada@example.com'][0]"
REPORT = [
    "now",
    "show_bugs",
    *fields("report", "findings held_up set_aside problems plan.writes"),
    *fields(DECISION, "subject.title status action why bug finding"),
    *fields(f"({DECISION} | decision_facts(now) | first)", "label lines style url link"),
    *(f"report | {name}" for name in ("headline", "breakdown", "caveat", "closing")),
]
DIGEST = [
    *("headline", "caveat", "failed", "narrowed", "airflow"),
    *fields("sections[0]", "title count more confidential"),
    *fields("sections[0].items[0]", "name owner labels blocks bug bug_url"),
]
BUG = """action airflow is_own is_outage is_overflow findings blocks dag_count elsewhere
    owner_is_reached recovered waiting confidential_waiting remind_after max_new_bugs"""
FINDING = """title owner tier url scope kind since latest last_success first_date run_count
    runs[0].id runs[0].instances runs[0].url reason verdict cause_kind exception runbook
    cause_line excerpt notes log_is_withheld paused passing_again blocks command needs_force
    news new_runs earlier related"""
BLOCKS = """task_count dag_count more confidential
    dags[0].id dags[0].owners dags[0].tasks dags[0].more dags[0].unconfirmed"""
BUG_WITH_A_FINDING = [
    *BUG.split(),
    *fields("findings[0]", FINDING),
    *fields("findings[0].blocks", BLOCKS),
    *fields("blocks", BLOCKS),
]


@pytest.fixture
def override(triage, monkeypatch):
    """Write a site's template. It prints nothing for `reads`, but fails if one is undefined."""
    monkeypatch.setenv("TRIAGE_TEMPLATES", str(Path("my-templates").resolve()))
    Path("my-templates/bugs").mkdir(parents=True)

    def write(name, text, reads=()):
        unseen = "".join(f"{{{{ (({expression}) | string)[:0] }}}}" for expression in reads)
        Path("my-templates", name).write_text(unseen + text)

    return write


def writes(triage, **yaml):
    """Return what `triage run` would send to Bugzilla."""
    result = triage("report", "--show-bugs", "--format", "json", **yaml)
    assert result.status == 0, result.err
    return result.json["writes"]


def first_line(write):
    return write["body"].splitlines()[0]


def test_the_manuals_checklist(triage, broken, override):
    override("report.md.j2", CHECKLIST)

    assert re.fullmatch(
        rf"# 1 problem.*\n\n- \[ \] `ingest.load` \(`ada@example.com`\), since {TIME}\n",
        triage("report", "--format", "markdown").out,
    )


def test_the_manuals_description(triage, broken, standin, override):
    override("bugs/description.md.j2", DESCRIPTION)

    (write,) = writes(triage)

    assert re.match(rf"`ingest.load` has been broken since {TIME}. Ask in #data", write["body"])
    assert "triage clear ingest load" in write["body"]


def test_an_unknown_variable_is_an_error_that_names_the_template(triage, broken, override):
    """The other tests here rely on that."""
    override("report.txt.j2", "", reads=["report.no_such_field"])

    result = triage("report")

    assert result.status == 2
    assert "report.txt.j2" in result.err


@pytest.mark.parametrize(
    ("name", "form", "filters"),
    [
        ("report.txt.j2", "text", ["wrap", "field", "quote"]),
        ("report.md.j2", "markdown", ["words", "code", "block", "link('a name')"]),
        ("report.html.j2", "html", ["web_link"]),
    ],
)
def test_the_variables_and_filters_of_reports(triage, broken, override, name, form, filters):
    filtered = [f"{{{{ 'https://example.com/a' | {each} }}}}" for each in filters]
    decision = f"{{% set d = {DECISION} %}}{{{{ d.subject.title }}}} {{{{ d.status }}}}"
    override(name, " ".join([decision, "{{ d.action }} {{ d.why }}", *filtered]), REPORT)

    result = triage("report", "--format", form)

    finding = triage("report", "--format", "json").findings["ingest.load"]
    assert result.err == ""
    assert result.out.startswith(f"ingest.load new {finding['action']} {finding['why']}")
    assert result.out.count("https://example.com/a") == len(filters)


def test_the_text_report_lays_out_facts(triage, broken, override):
    facts = f"{DECISION} | decision_facts(now)"
    override("report.txt.j2", f"{{{{ {facts} | map('lay_out') | join }}}}")

    assert re.search(r"Cause +KeyError: 'country'", triage("report").out)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("finding.txt.j2", "report"),
        ("finding.txt.j2", "explain ingest load"),
        ("report.picture.html.j2", "report --format html"),
        ("report.css", "report --format html"),
        ("explain.txt.j2", "explain ingest load"),
        ("audit.txt.j2", "audit"),
        ("bugs/parts.md.j2", "report --show-bugs"),
    ],
)
def test_a_sites_file_replaces_the_built_in_one(triage, broken, standin, override, name, command):
    """A syntax error in it shows that it was read."""
    override(name, "{% no_such_tag %}")

    result = triage(*command.split())

    assert result.status == 2
    assert "no_such_tag" in result.err


def test_the_variables_and_filter_of_the_digest(triage, broken, standin, network, override):
    webhook = network.post(WEBHOOK).respond(text="ok")
    item = "{% set item = sections[0].items[0] %}{{ item.name | name }} bug {{ item.bug }}"
    override("digest.slack.j2", item, DIGEST)

    result = triage("run", yaml=f"webhook_url: {WEBHOOK}")

    assert webhook.called, result.err
    assert json.loads(webhook.calls.last.request.content)["text"] == "`ingest.load` bug 1"


def test_the_variables_of_a_new_bug(triage, broken, standin, override):
    values = """{% set f = findings[0] %}
        {{- [action, airflow, is_own, is_outage, is_overflow, owner_is_reached, max_new_bugs,
             f.title, f.owner, f.tier, f.scope, f.kind, f.run_count, f.cause_kind, f.exception,
             f.cause_line, f.notes, f.log_is_withheld, f.command, f.news,
             blocks.task_count, blocks.dag_count] | join("|") }}"""
    override("bugs/summary.txt.j2", "{{ findings[0].title }}\nis red", BUG_WITH_A_FINDING)
    override("bugs/description.md.j2", values, BUG_WITH_A_FINDING)

    (write,) = writes(triage, yaml="publish_logs: true")

    assert write["summary"] == "ingest.load is red"
    assert first_line(write) == (
        "file|airflow|True|False|False|True|20|ingest.load|ada@example.com|1|task|failed|1|code"
        "|KeyError|KeyError: 'country'|Re-run freely.|False|triage clear ingest load|first|7|4"
    )


def test_a_verdict_is_words(triage, airflow, world, standin, override):
    world.dag("rollup").sensor("wait", "gone.load", fails_fast=False)
    world.play()
    override("bugs/description.md.j2", "{{ findings[0].reason }}: {{ findings[0].verdict }}")

    (write,) = writes(triage)

    verdict = triage("report", "--format", "json").findings["rollup.wait"]["verdict"]
    assert first_line(write) == f"no_such_dag: {verdict}"


def test_the_filters_of_bugs(triage, broken, standin, override):
    expected = {
        "'a_b' | code": "`a_b`",
        "'a line' | block": "    a line",
        "'See a__b now.' | prose": "See `a__b` now.",
        "'https://example.com/a(b)' | link": "https://example.com/a%28b%29",
        "findings[0].first_date | time": (f"{broken.now - timedelta(days=2):%Y-%m-%d} 01:00 UTC"),
        "remind_after | duration": "2d 3h",
        "1 | plural('run')": "1 run",
        "1875 | plural('run')": "1,875 runs",
    }
    override("bugs/description.md.j2", "\n".join(f"{{{{ {each} }}}}" for each in expected))

    (write,) = writes(triage, yaml="remind_after: 2d3h")

    assert write["body"].splitlines()[: len(expected)] == list(expected.values())


def test_the_variables_of_a_comment(triage, broken, standin, override):
    triage("run")
    broken.breaks("ingest.load", "OSError: No space left on device")
    broken.play(days_ago=0)
    override("bugs/comment.md.j2", "{{ action }} {{ findings[0].cause_kind }}", BUG_WITH_A_FINDING)

    assert list(map(first_line, writes(triage))) == ["comment resource"]


def test_the_variables_of_a_recovery(triage, broken, standin, recover, override):
    triage("run")
    recover()
    text = "{{ action }} {{ recovered[0].title }} {{ recovered[0].seen }}"
    override("bugs/recovered.md.j2", text, [*BUG.split(), "recovered[0].at | time"])

    assert list(map(first_line, writes(triage))) == ["resolve ingest.load succeeded"]


def break_dags(world, count, error):
    for number in range(count):
        world.dag(f"dag{number}").task("work")
    world.play(days_ago=2)
    for number in range(count):
        world.breaks(f"dag{number}.work", error)
    world.play()


def test_the_variables_of_an_outage(triage, airflow, world, standin, override):
    break_dags(world, 5, "ConnectionRefusedError: [Errno 111] Connection refused")
    override("bugs/outage.md.j2", "{{ is_outage }} {{ dag_count }} {{ elsewhere }}", BUG.split())

    assert list(map(first_line, writes(triage))) == ["True 5 0"]


def test_the_variables_of_the_overflow_bug(triage, airflow, world, standin, override):
    break_dags(world, 2, "KeyError: 'country'")
    text = "{{ is_overflow }} {{ waiting[0].owner }} {{ confidential_waiting }}"
    override("bugs/overflow.md.j2", text, [*BUG.split(), *fields("waiting[0]", "title more")])

    assert "True ada@example.com 0" in map(first_line, writes(triage, yaml="max_new_bugs: 1"))


def test_the_variables_of_the_comment_from_clear(triage, broken, airflow, standin, override):
    Clearing(airflow)
    triage("run")
    broken.mend()
    text = "{{ instance_count }} cleared in {{ dags | length }} DAGs, {{ confidential }} hidden"
    override("bugs/cleared.md.j2", text, fields("dags[0]", "id tasks task_count runs"))

    assert triage("clear", "--bug", 1, "--yes").status == 0
    assert (
        "8 cleared in 3 DAGs, 0 hidden" in standin.as_user("ada", "GET", "/rest/bug/1/comment").text
    )
