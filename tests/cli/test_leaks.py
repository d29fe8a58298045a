"""Nothing confidential reaches a public bug, the chat room or the job's log: by whole commands."""

import json
import re

import httpx
import pytest

from tests.fake_airflow import URL
from tests.fake_airflow.clearing import Clearing
from triage.cli import console
from triage.cli import report as job

WEBHOOK = "https://chat.example.com/hook"
SECRET = "private|payroll|salaries|bonus|di@"


@pytest.fixture
def major():
    """What may be said is decided above the code that knows Airflow's versions."""
    return 3


@pytest.fixture
def payroll(world):
    return world.dag("private_payroll", owner="di@example.com").task("salaries")


@pytest.fixture
def everybody_reads(triage, airflow, standin, network, monkeypatch):
    """Run a command as the CronJob does, and return all that is now outside any login."""
    monkeypatch.setenv("TRIAGE_WEBHOOK_URL", WEBHOOK)
    monkeypatch.setenv("TRIAGE_LOG_FORMAT", "json")
    webhook = network.post(WEBHOOK).respond(text="ok")

    def run(*words, status=0, **options):
        result = triage(*words or ["run"], **options)
        assert result.status == status, result.err
        posts = [json.loads(call.request.content)["text"] for call in webhook.calls]
        return "\n".join([result.out, result.err, *posts, *public_texts(standin)])

    return run


def public_texts(standin):
    public = [bug for bug in standin.bugs.values() if not bug.groups]
    fields = [re.sub(r"comments=.*", "", repr(bug)) for bug in public]
    return fields + [comment.text for bug in public for comment in bug.comments]


def leaks(text, pattern=SECRET):
    return re.findall(rf".{{0,40}}(?:{pattern}).{{0,40}}", text, re.IGNORECASE)


@pytest.mark.parametrize("sensor", ["wait_for_salaries", "wait_for_payroll", "bonus"])
def test_a_sensor_on_a_confidential_dag_is_not_named_as_a_root(
    world, payroll, everybody_reads, standin, sensor
):
    """It is filed all the same, in the confidential group."""
    world.dag("rollup").sensor(sensor, "private_payroll.salaries")
    world.breaks("private_payroll.salaries", state="skipped")
    world.play()

    assert leaks(everybody_reads()) == []
    (bug,) = standin.bugs.values()
    assert f"rollup.{sensor}" in bug.summary


@pytest.mark.parametrize("sensor", ["wait_for_salaries", "wait_for_payroll", "bonus"])
def test_a_sensor_on_a_confidential_dag_is_only_counted_when_blocked(
    world, payroll, everybody_reads, sensor
):
    """What blocks it here has nothing to do with that DAG."""
    world.dag("rollup").task("prepare").sensor(sensor, "private_payroll.salaries", ["prepare"])
    world.breaks("rollup.prepare")
    world.play()
    text = everybody_reads()

    assert leaks(text) == []
    assert "blocks 1 task in 1 DAG" in text


@pytest.mark.parametrize("broken", ["ingest.load", "ingest.start_salaries"])
def test_a_task_that_triggers_a_confidential_dag(world, payroll, everybody_reads, standin, broken):
    """Whether it is blocked or fails itself."""
    world.dag("ingest").task("load").task(
        "start_salaries",
        ["load"],
        operator="TriggerDagRunOperator",
        templated={"trigger_dag_id": "private_payroll"},
    )
    world.play(days_ago=2)
    world.breaks(broken)
    world.play(days_ago=1)

    assert leaks(everybody_reads()) == []
    assert len(standin.bugs) == 1


def test_a_sensor_whose_target_cannot_be_read(world, payroll, everybody_reads, airflow, network):
    """Its rendered fields are gone, and Airflow fails to give its log or its other runs."""
    world.dag("rollup").sensor("bonus", "private_payroll.salaries")
    world.breaks("private_payroll.salaries", state="skipped")
    world.play()
    world.find("rollup.bonus")[0].rendered = False
    network["airflow"].side_effect = lambda request: (
        httpx.Response(502)
        if "rollup" in f"{request.url} {request.content}"
        else airflow.handle(request)
    )

    assert leaks(everybody_reads(status=1)) == []


def test_a_sensor_left_red_by_a_public_task_beyond_a_confidential_one(world, everybody_reads):
    """Its rendered fields are gone, and all that it awaited has been cleared."""
    world.dag("ingest").task("load")
    world.dag("private_payroll").sensor("wait", "ingest.load").task("salaries", ["wait"])
    world.dag("rollup").sensor("bonus", "private_payroll.salaries")
    world.play(days_ago=2)
    world.breaks("ingest.load")
    world.play(days_ago=1)
    world.find("rollup.bonus")[-1].rendered = False
    world.mend()
    world.clear([each for each in world.instances if each.name != "rollup.bonus"][3:])
    world.settle()

    text = everybody_reads()

    assert "ingest.load" in text
    assert leaks(text) == []


def test_a_muted_confidential_root_stays_with_its_owner(world, payroll, everybody_reads, standin):
    """The owner of the public DAG that it blocks must not get its log."""
    payroll.tags = ["triage/no_triage"]
    world.dag("rollup", owner="bo@example.com").sensor("wait", "private_payroll.salaries")
    world.breaks("private_payroll.salaries")
    world.play()

    assert leaks(everybody_reads()) == []
    (bug,) = standin.bugs.values()
    assert "bo@example.com" not in (bug.assigned_to, *bug.cc)


def test_the_comment_of_clear_only_counts_them(world, airflow, triage, standin, everybody_reads):
    """The clear goes from a public DAG through a confidential one, and out again."""
    Clearing(airflow)
    world.dag("ingest").task("load")
    world.dag("private_payroll").sensor("wait", "ingest.load").task("salaries", ["wait"])
    world.dag("rollup").sensor("wait_for_salaries", "private_payroll.salaries")
    world.breaks("ingest.load")
    world.play()
    assert leaks(everybody_reads()) == []
    world.mend()

    assert triage("clear", "--bug", 1, "--yes").status == 0
    assert len(standin.bugs[1].comments) == 2
    assert leaks("\n".join(public_texts(standin))) == []


@pytest.mark.parametrize("yaml", ["", "publish_logs: true"])
@pytest.mark.parametrize("name", ["PrivatePayrollError", "PRIVATEPAYROLL_Error"])
def test_an_exception_that_is_named_after_a_confidential_dag(
    world, payroll, everybody_reads, standin, name, yaml
):
    world.dag("ingest").task("load")
    world.breaks("ingest.load", f"{name}: no rows")
    world.play()

    assert leaks(everybody_reads(yaml=yaml)) == []
    assert not standin.bugs[1].groups


def test_a_new_file_in_a_confidential_folder(world, everybody_reads, standin):
    """Airflow has never seen its DAG, so only the path says what it is."""
    world.dag("ingest").task("load")
    world.import_errors["private_bonus/dag.py"] = "SyntaxError: invalid syntax"
    world.play()
    text = everybody_reads()

    assert leaks(text) == []
    assert "1 in a confidential DAG" in text
    assert "private_bonus/dag.py" in standin.bugs[1].summary


@pytest.mark.parametrize("broken", ["rollup.prepare", None])
def test_a_confidential_dag_that_the_account_cannot_see(world, everybody_reads, standin, broken):
    """Only its name says that it is confidential."""
    rollup = world.dag("rollup").task("prepare")
    rollup.sensor("wait_for_private_payroll", "private_payroll.salaries", ["prepare"])
    rollup.tasks["wait_for_private_payroll"].fails_fast = False
    if broken:
        world.breaks(broken, "DagNotFound: Dag id private_payroll not found in DagModel")
    world.play()

    assert leaks(everybody_reads(yaml="publish_logs: true")) == []
    assert len(standin.bugs) == 1


def test_no_part_of_a_logs_message_is_in_public(world, everybody_reads):
    """Not in a label, a file's name or a field's, even if the message is made to look like one."""
    messages = [
        "google.api_core.exceptions.NotFound: 404 Not found: Table canary:canary.canary",
        'ValueError: File "/opt/airflow/dags/canary.py", line 7, in canary',
        "AirflowNotFoundException: The conn_id `canary` isn't defined",
        "AirflowNotFoundException: The conn_id `canary` isn't defined",
        "AirflowNotFoundException: The conn_id `canary` isn't defined",
        "RuntimeError: CanaryError: exit code 3 from canary",
    ]
    dags = [world.dag(f"dag{n}").task("load", templated={"sql": "x"}) for n in range(len(messages))]
    world.play(days_ago=2)
    for dag, message in zip(dags, messages, strict=True):
        dag.tasks["load"].templated = {"sql": {"canary": "canary"}}
        world.breaks(f"{dag.dag_id}.load", message)
    world.play(days_ago=1)
    text = everybody_reads()

    assert leaks(text, "canary") == []
    assert "table not found" in text


@pytest.mark.parametrize("hidden", ["airflow", "example", "logs", "tasks", "triage", "cause"])
def test_scrubbing_leaves_public_ids_commands_and_links_whole(
    world, everybody_reads, standin, hidden
):
    """Whatever a confidential DAG and its tasks are called."""
    world.dag(hidden, tags=["triage/confidential"]).task("load_rows")
    world.dag("ingest").task("daily.load_rows")
    world.breaks(f"{hidden}.load_rows", "OSError: No space left on device")
    world.breaks("ingest.daily.load_rows")
    world.play()
    everybody_reads()

    (bug,) = (bug for bug in standin.bugs.values() if not bug.groups)
    assert bug.summary.startswith("Airflow task ingest.daily.load_rows failed")
    assert "    triage clear ingest daily.load_rows\n" in bug.comments[0].text
    assert re.search(rf"\({URL}/dags/ingest/\S+/tasks/daily.load_rows\)", bug.comments[0].text)
    assert "confidential" not in bug.comments[0].text


class TestTheUnattendedJob:
    @pytest.fixture(autouse=True)
    def _broken(self, world):
        """This DAG is confidential by its tag, so its name alone does not give that away."""
        world.dag("payroll", owner="di@example.com", tags=["triage/confidential"]).task("salaries")
        world.dag("ingest").task("load")
        world.breaks("payroll.salaries", "KeyError: 'bonus'")
        world.breaks("ingest.load", "ValueError: row 4711 is odd")
        world.play()

    def test_it_prints_a_line_for_what_is_public(self, everybody_reads):
        text = everybody_reads()

        assert leaks(text, f"{SECRET}|4711 is") == []
        assert re.search(r"(?m)^ingest\.load .* new \d$", text)

    @pytest.mark.parametrize("options", [["--format", "text"], ["--show-bugs"]])
    def test_the_whole_report_can_be_asked_for(self, everybody_reads, options):
        assert "payroll.salaries" in everybody_reads("run", *options)

    def test_a_person_at_a_terminal_gets_the_whole_report(self, everybody_reads, monkeypatch):
        monkeypatch.setattr(console, "is_terminal", lambda: True)

        assert "row 4711 is odd" in everybody_reads()

    def test_airflows_refusal_is_not_repeated(self, everybody_reads, airflow, network):
        def refuse(request):
            if "/payroll/" in request.url.path:
                return httpx.Response(400, json={"detail": "Task salaries has no bonus"})
            return airflow.handle(request)

        network["airflow"].mock(side_effect=refuse)
        text = everybody_reads(status=1)

        assert leaks(text) == []
        assert "concerns a confidential DAG could not be read" in text

    def test_a_failed_write_does_not_name_its_task(self, everybody_reads):
        text = everybody_reads(status=1, yaml="rules: [{dag: payroll, component: No Such}]")

        assert leaks(text) == []
        assert "could not file" in text

    def test_a_mistyped_option_gets_no_confidential_suggestion(self, everybody_reads):
        assert leaks(everybody_reads("run", "--dag", "payrol", status=2)) == []

    @pytest.mark.parametrize("stage", ["diagnose", "BugWording"])
    def test_a_crash_shows_where_but_not_what(self, everybody_reads, monkeypatch, stage):
        unspeakable = "payroll.salaries: row 4711 is odd"

        def crash(*_):
            raise KeyError(unspeakable)

        monkeypatch.setattr(job, stage, crash)
        text = everybody_reads(status=1)

        assert leaks(text, f"{SECRET}|4711 is") == []
        assert "in crash" in text
