"""`triage explain`."""

import gzip
import io
from urllib.parse import quote

import pytest

from tests.fake_airflow import URL, story
from tests.fake_airflow.assets import Assets

SECRET = "hunter2-Zq81xk"
LOG = f"Traceback (most recent call last):\nPermissionError: postgres://etl:{SECRET}@db/x refused\n"


@pytest.fixture
def world():
    world = story()
    world.play(days_ago=2)
    world.breaks("ingest.load")
    return world.play()


def test_a_blocked_task_is_traced_to_its_root_and_its_bug(triage, airflow, world, standin):
    triage("run")
    world.find("ingest.load")[-1].xcoms["rows"] = SECRET

    result = triage("explain", "dashboard", "refresh", "--format", "json")

    (root,) = result.json["roots"]
    chain = [each["task_id"] for each in root["chain"]]
    assert chain == ["refresh", "wait_for_aggregate", "aggregate", "wait_for_load", "load"]
    assert (root["cause"]["line"], root["bug"], root["xcom_keys"]) == (
        "KeyError: 'country'",
        1,
        ["rows"],
    )
    assert [each["state"] for each in result.json["history"]] == ["upstream_failed", "success"]
    assert SECRET not in result.out


def test_the_text_form_fits_80_columns_and_gives_the_command(triage, airflow):
    result = triage("explain", "export.upload")

    assert "<- ingest.load: failed" in result.out
    assert "triage clear ingest load" in result.out
    assert all(len(line) <= 80 for line in result.out.splitlines() if "https://" not in line)


def test_a_root_is_explained_without_listing_the_fleet(triage, airflow):
    assert triage("explain", "ingest", "load").status == 0
    assert len(airflow.requests) <= 10
    assert not any(path.endswith("/dags") for _, path in airflow.requests)


def test_rendered_fields_are_redacted(triage, airflow):
    row = airflow.row
    fields = {
        "password": SECRET,
        "command": f"curl https://me:{SECRET}@example.com",
        "table": "users",
    }
    airflow.row = lambda instance: row(instance) | {"rendered_fields": fields}

    result = triage("explain", "ingest", "load")

    assert "table: users" in result.out
    assert SECRET not in result.out


def test_a_task_that_was_killed_and_has_no_end_date_is_found(triage, airflow, world):
    killed = world.find("ingest.load")[-1]
    killed.end = None

    result = triage("explain", "ingest", "load", "--format", "json").json

    assert (result["state"], result["run_id"]) == ("failed", killed.run.run_id)


def test_a_run_that_passed_has_no_root(triage, airflow, world):
    run_id = world.find("ingest.load")[0].run.run_id

    result = triage("explain", "ingest", "load", "--run", run_id, "--format", "json").json

    assert (result["state"], result["roots"]) == ("success", [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ingset", "load"], "there is no DAG ingset; did you mean ingest"),
        (["ingest.laod"], "has no task laod; did you mean load"),
        (["ingest"], "name a task"),
        (["ingest", "load", "--run", "never"], "has no run never; its latest is scheduled__"),
        (["--log", "absent.log"], "cannot read absent.log"),
        ([], "give either"),
        ([f"{URL}/home"], "that link names no DAG"),
        ([f"{URL}/dags/ingest/grid"], "name a task"),
        ([f"{URL}/log?dag_id=ingest&task_id=load&execution_date=soon"], "is no date"),
        ([f"{URL}/log?dag_id=ingest&task_id=load&execution_date=2001-02-03"], "has no run at"),
    ],
)
def test_bad_input_is_named(triage, airflow, arguments, message):
    result = triage("explain", *arguments)

    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(
    "path",
    [
        "/dags/ingest/grid?dag_run_id={run}&task_id=load&tab=logs",
        "/dags/ingest/runs/{run}/tasks/load",
        "/dags/ingest/runs/{run}",
        "/log?dag_id=ingest&task_id=load&execution_date={date}",
    ],
)
def test_a_pasted_link_gives_the_task_and_the_run(triage, airflow, world, path):
    run = world.play(days_ago=0).find("ingest.load")[-2].run
    link = URL + path.format(run=quote(run.run_id), date=run.logical_date.isoformat())

    result = triage("explain", link, "--format", "json")

    assert (result.json["task_id"], result.json["run_id"], result.err) == ("load", run.run_id, "")


def test_a_link_to_another_airflow_is_pointed_out(triage, airflow):
    result = triage("explain", "https://staging.example.com/dags/ingest/tasks/load")

    assert "The link is to staging.example.com" in result.err


@pytest.mark.parametrize("task", ["extract", "combine"])
def test_each_cause_comes_with_its_own_index_and_arguments(triage, airflow, world, task):
    regions = {"templated": {"region": lambda ti: ("emea", "apac", "amer")[ti.map_index]}}
    world.dag("sales").task("extract", mapped=3, **regions).task("combine", after=["extract"])
    world.breaks("sales.extract", "PermissionError: 403 Forbidden")
    odd_one = world.play(days_ago=0).find("sales.extract")[1]
    world.scheduler.set_state(odd_one, "failed", "ValueError: no float")
    del odd_one.logs[1][-2]

    roots = triage("explain", "sales", task, "--format", "json").json["roots"]

    assert {
        root["cause"]["line"]: (root["map_index"], root["rendered_fields"]["region"])
        for root in roots
    } == {"PermissionError: 403 Forbidden": (0, "emea"), "ValueError: no float": (1, "apac")}
    assert "of map index 1" in triage("explain", "sales", task).out


def test_a_member_of_an_incident_shows_its_bug(triage, airflow, world, standin):
    for number in range(3):
        world.dag(f"feed{number}", owner=f"owner{number}@example.com").task("pull")
        world.breaks(f"feed{number}.pull", "ModuleNotFoundError: No module named 'vendor_sdk'")
    world.play(days_ago=0)
    filed = triage("run", "--format", "json").findings

    shown = [triage("explain", f"feed{n}.pull", "--format", "json").json["bug"] for n in range(3)]

    assert filed["feed0.pull"]["bug"] and shown == [filed["feed0.pull"]["bug"]] * 3


def test_no_clear_is_offered_where_it_would_not_help(triage, airflow, world):
    world.dag("crunch").task("work", pool="default_pol")
    world.play(days_ago=0.5)

    told = triage("explain", "crunch", "work").out

    assert "Next" in told and "triage clear" not in told


def test_a_guess_is_called_unconfirmed(triage, airflow, world):
    """The DAG has changed shape, so only a guess leads from this task to the failed one."""
    world.dags["ingest"].tasks["publish"].after = []

    (root,) = triage("explain", "ingest", "publish", "--format", "json").json["roots"]

    assert [link["unconfirmed"] for link in root["chain"]] == [False, True]
    assert root["unconfirmed"]
    assert "ingest.load: failed (unconfirmed)" in triage("explain", "ingest", "publish").out


def test_a_consumer_whose_last_run_passed_is_traced_through_its_assets(triage, airflow, world):
    assets = Assets(world)
    assets.outlet("ingest.publish", "s3://signups")
    assets.consumer("digest", "s3://signups").task("make")
    assets.outlet("digest.make", "s3://digest")
    assets.consumer("mail", "s3://digest").task("send")
    assets.consumer("misspelt", "s3://singups").task("use")
    assets.update("s3://digest")
    world.settle()

    result = triage("explain", "mail", "send", "--format", "json").json

    assert (result["state"], result["lacks"]) == (None, ["s3://digest"])
    assert [(link["dag_id"], link["task_id"]) for link in result["roots"][0]["chain"]] == [
        ("mail", None),
        ("digest", None),
        ("ingest", "publish"),
        ("ingest", "load"),
    ]
    assert [each["state"] for each in result["history"]] == ["success"]
    assert "nothing is set to update" in " ".join(triage("explain", "misspelt.use").out.split())


@pytest.mark.parametrize("saved", [gzip.compress(LOG.encode()), LOG.encode("utf-16")])
def test_a_saved_log_may_be_compressed_or_in_utf_16(triage, tmp_path, saved):
    (tmp_path / "task.log").write_bytes(saved)

    assert "Cause    PermissionError" in triage("explain", "--log", "task.log").out


def test_a_saved_log_needs_no_server_or_settings(triage, tmp_path, monkeypatch):
    (tmp_path / "task.log").write_text(LOG)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LOG.encode())))

    from_file = triage("explain", "--log", "task.log", "--format", "json")
    from_input = triage("explain", "--log", "-")

    assert from_file.json["cause"]["kind"] == "permission"
    assert "PermissionError" in from_file.json["excerpt"]
    assert "Kind     permission" in from_input.out
    assert SECRET not in from_file.out + from_input.out


def test_a_log_with_only_airflows_header_is_empty(triage, tmp_path):
    header = (
        '{"event":"::group::Log message source details","sources":[]}\n{"event":"::endgroup::"}'
    )
    (tmp_path / "task.log").write_text(header)

    assert "The log is empty." in triage("explain", "--log", "task.log").out
