"""`triage report` and `triage run`, as whole commands."""

import re
from pathlib import Path

import pytest

from triage.reporting.bugs import BugWording

PASSWORD = 'psycopg2.OperationalError: password authentication failed for user "etl"'


@pytest.fixture
def major():
    return 3


@pytest.fixture
def broken(world, airflow):
    world.dag("ingest").task("load")
    world.breaks("ingest.load")
    return world.play()


def test_a_reader_needs_no_key_to_see_public_bugs(triage, broken, standin, monkeypatch):
    """The team shares one triage.yaml, and only the job has the bot's key."""
    triage("run")
    monkeypatch.delenv("TRIAGE_BUGZILLA__API_KEY")
    result = triage("report", "--format", "json")

    assert result.status == 0, result.err
    assert result.findings["ingest.load"].items() >= {"bug": 1, "status": "ongoing"}.items()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("report.txt.j2", "{{ misspelt }}"),
        ("report.txt.j2", "{{ report.airflow_url | time }}"),
        ("bugs/description.md.j2", "{{ 1 / 0 }}"),
        ("messages/decision.toml", 'no_bug = "{{ misspelt }}"'),
        ("messages/filing.toml", 'halted = "{% if %}"'),
        ("messages/filing.toml", "not TOML"),
    ],
)
def test_a_faulty_template_stops_a_run_before_it_writes(triage, broken, standin, name, text):
    path = Path("site", name)
    path.parent.mkdir(parents=True)
    path.write_text(text)
    result = triage("run", "--format", "text", yaml=f"templates: {Path.cwd()}/site")

    assert (result.status, standin.writes) == (2, [])
    assert Path(name).name.partition(".")[0] in result.err
    assert "Traceback" not in result.err


def test_a_fault_between_two_writes_does_not_hide_the_first(triage, broken, standin, monkeypatch):
    broken.dag("other").task("load")
    broken.breaks("other.load", "OSError: No space left on device")
    broken.play(days_ago=0)
    body = BugWording.body

    def fails_once_a_bug_is_filed(*arguments):
        assert not standin.bugs
        return body(*arguments)

    monkeypatch.setattr(BugWording, "body", fails_once_a_bug_is_filed)
    result = triage("run")

    assert (result.status, len(standin.bugs)) == (1, 1)
    assert "filed bug 1" in result.err


def test_a_morning_of_25_problems_fits_one_screen(triage, world, airflow, standin):
    """With ids as long as Mozilla's, several owners, and bugs."""
    for number in range(25):
        dag_id, task_id = f"bqetl_marketing_suppression_{number}", "telemetry_derived__clients__v1"
        dag = world.dag(dag_id, owner=f"firstname.lastname{number}@example.com, team/data")
        dag.task(task_id).task("publish", [task_id])
        world.breaks(f"{dag_id}.{task_id}", f"Step{chr(65 + number)}Error: {'it is odd ' * 20}")
    world.play()
    triage("run")
    lines = triage("report", "--brief").out.splitlines()

    assert len(lines) <= 35
    assert max(map(len, lines)) <= 100
    assert sum(line.startswith("bqetl_") for line in lines) == 25


def test_an_incident_is_one_line_and_one_bug(triage, world, airflow, standin):
    """It goes before a lone failure, and its bug lists every owner."""
    world.dag("alone").task("load")
    world.breaks("alone.load")
    for number, owner in enumerate(["ada", "bo", "bo", "cy"]):
        world.dag(f"dag{number}", owner=f"{owner}@example.com").task("load")
        world.breaks(f"dag{number}.load", PASSWORD)
    world.play()
    triage("run")
    _, _, _, incident, alone = triage("report", "--brief").out.splitlines()
    document = triage("report", "--format", "json").json

    assert re.match(r"Incident in 4 DAGs .* 3 owners .* \d$", incident)
    assert alone.startswith("alone.load")
    assert document["incidents"][0]["members"] == [f"dag{number}.load" for number in range(4)]
    assert [row["incident"] for row in document["overview"]] == [
        document["incidents"][0]["id"],
        None,
    ]
    assert len(standin.bugs) == 2
    description = standin.bugs[document["overview"][0]["bug"]].comments[0].text
    assert re.search(r"- `bo@example.com`\n  - `dag1`.*\n  - `dag2`", description)


def test_another_cause_among_many_declined_failures_is_filed(triage, world, airflow, standin):
    """It failed so in one run only, while the bot was not looking."""
    world.dag("ingest", schedule="0 * * * *").task("load")
    world.breaks("ingest.load")
    world.play(days_ago=2)
    triage("run")
    standin.as_user("human", "PUT", "/rest/bug/1", {"status": "RESOLVED", "resolution": "WONTFIX"})
    world.play(days_ago=1)
    assert (triage("run").status, len(standin.bugs)) == (0, 1)
    log = world.find("ingest.load")[-3].logs[1]
    log[-1] = (log[-1][0], Exception("PermissionError: denied"))

    assert (triage("run").status, len(standin.bugs)) == (0, 2)
    assert "PermissionError" in standin.bugs[2].comments[0].text
