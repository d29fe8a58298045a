"""`triage clear` on real servers. Airflow 3 serves its DAGs from a git bundle."""

import json
import os
import pty
import subprocess

import pytest

from sandbox import bugzilla
from sandbox.airflow import Airflow, home
from sandbox.environments import isolated_env, own_command
from sandbox.filing import bugzilla_env
from sandbox.processes import wait_for

pytestmark = pytest.mark.e2e

PATIENCE = 400
CHAIN = ("ingest", "rollup", "dashboard", "export")
# What Airflow 2's own recursive clear of rates.fetch reaches, but for sensors and markers.
AIRFLOW_2_REACHES = {
    "rates.connect",
    "rates.fetch",
    "rates.disconnect",
    "rates.tables.daily",
    "prices.convert",
}


@pytest.fixture(scope="module", params=[2, 3], ids=["airflow2", "airflow3"])
def server(request):
    with Airflow(request.param, ("story", "backfill"), git_bundle=request.param == 3) as airflow:
        airflow.wait_until_settled(PATIENCE)
        yield airflow


@pytest.fixture
def broken(server):
    """The server with ingest.load failed, by taking back the fix if a test has deployed it."""
    if server.switch.exists():
        server.switch.unlink()
        if server.git_bundle:
            commit = home.commit_all(server.home / "dags", "Take back the fix")
            wait_for(lambda: version_of(server, "/dags/ingest") != commit, timeout=PATIENCE)
        run_triage(server, f"clear ingest load --yes --date {server.day}")
        # The newsletter keeps the run that the fix started, so the story does not end as it did.
        red = dict.fromkeys(("ingest", "rollup", "dashboard"), "failed")
        server.wait_for_states(red | {"export.wait_for_publish": "up_for_reschedule"}, PATIENCE)
    return server


@pytest.fixture
def site():
    standin = bugzilla.StandIn("bmo")
    with bugzilla.serve(standin) as url:
        yield standin, bugzilla_env(url)


def run_triage(server, command, env=None, *, status=0, **options):
    result = subprocess.run(
        [own_command("triage"), *command.split()],
        env=isolated_env(server.env | (env or {})),
        cwd=server.home,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        **{"stdin": subprocess.DEVNULL, **options},
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def version_of(server, path):
    return server.api("GET", path)["bundle_version"]


def instances(server):
    """(DAG, run, task, map index) to (state, try number)."""
    listing = server.api("POST", "/dags/~/dagRuns/~/taskInstances/list", json={"page_limit": 1000})
    names = ("dag_id", "dag_run_id", "task_id", "map_index")
    return {
        tuple(row[name] for name in names): (row["state"], row["try_number"])
        for row in listing["task_instances"]
    }


def ran_since(server, before):
    """The instances that have a new try, or are in a new run."""
    tries = {key: try_number for key, (_, try_number) in before.items()}
    return {key for key, (_, now) in instances(server).items() if now != tries.get(key)}


def chain_states(server):
    return {state for key, (state, _) in instances(server).items() if key[0] in CHAIN}


def bugs_about_the_chain(standin):
    return [bug for bug in standin.bugs.values() if any(name in bug.summary for name in CHAIN)]


def test_one_bug_one_clear_and_all_is_green(broken, site):
    """Before the fix a clear costs one task. After it the bug is resolved, and nothing else ran."""
    standin, env = site
    run_triage(broken, "run", env)
    (bug,) = bugs_about_the_chain(standin)
    before = instances(broken)

    too_early = run_triage(broken, "clear ingest load --yes --wait", env, status=1)
    assert "KeyError: 'country'" in too_early.partition("Failed again")[2]
    assert {key[0] for key in ran_since(broken, before)} == {"ingest"}

    broken.fix()
    assert "All green" in run_triage(broken, f"clear --bug {bug.id} --yes --wait", env)
    assert chain_states(broken) == {"success"}
    assert "to clear 8 task instances" in bug.comments[-1].text
    if broken.git_bundle:
        ran = version_of(broken, f"/dags/ingest/dagRuns/{broken.run_id(1)}")
        assert ran == version_of(broken, "/dags/ingest")

    run_triage(broken, "run", env)
    assert (bugs_about_the_chain(standin), bug.resolution) == ([bug], "WORKSFORME")
    rerun = {key[:3] for key in ran_since(broken, before)}
    assert {key[0] for key in rerun} == {*CHAIN, "newsletter"}
    assert {key[1:] for key in rerun if key[0] == "ingest"} == {
        (broken.run_id(1), task) for task in ("load", "publish", "rollup__wait_for_load")
    }


def test_it_finishes_what_a_clear_by_hand_began(broken, site):
    """No second bug is filed meanwhile. The question is answered on a terminal."""
    standin, env = site
    run_triage(broken, "run", env)
    filed = set(standin.bugs)
    broken.fix()
    by_hand = {
        "dag_run_id": broken.run_id(1),
        "task_ids": ["load"],
        "include_downstream": True,
        "reset_dag_runs": True,
        "dry_run": False,
    }
    newest = {"run_on_latest_version": True} if broken.git_bundle else {}
    broken.api("POST", "/dags/ingest/clearTaskInstances", json=by_hand | newest)
    wait_for(lambda: broken.states()["ingest", "publish"] != ["success"] * 2, timeout=PATIENCE)
    load = ("ingest", broken.run_id(1), "load", -1)
    before = instances(broken)[load]

    run_triage(broken, "run", env)
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
        keys.write(b"y\n")
        said = run_triage(broken, "clear ingest load --wait", env, stdin=stdin)

    assert set(standin.bugs) == filed
    assert "Cleared 5 task instances in 2 DAGs." in said
    assert (chain_states(broken), instances(broken)[load]) == ({"success"}, before)


def test_a_backfill_reaches_all_that_airflow_2s_own_clear_does(server):
    """And the sensors with no marker. What runs again is exactly what was shown."""
    run_id = server.run_id(1, days_before=1)
    if server.major == 2:
        recursive = {"include_downstream": True, "include_subdags": True, "only_failed": False}
        body = {"dag_run_id": run_id, "task_ids": ["fetch"], "dry_run": True, **recursive}
        own = server.api("POST", "/dags/rates/clearTaskInstances", json=body)["task_instances"]
        names = {f"{row['dag_id']}.{row['task_id']}" for row in own}
        plumbing = {n for n in names if "__" in n or "wait" in n or n.startswith("relay.")}
        assert names - plumbing == AIRFLOW_2_REACHES
    before = instances(server)

    said = run_triage(server, f"clear rates fetch --run {run_id} --yes --wait --format json")

    shown = {(e["dag_id"], e["run_id"], e["task_id"], -1) for e in json.loads(said)["instances"]}
    assert ran_since(server, before) == shown
    # Airflow 2 keeps no trace of the date that a deferred sensor awaited.
    unmarked = {"trend.compare", "margins.wait_for_group", "margins.wait_for_dag"}
    unmarked |= {"margins.wait_deferred"} if server.major == 3 else set()
    assert {f"{key[0]}.{key[2]}" for key in shown} >= AIRFLOW_2_REACHES | unmarked
    assert {key[1] for key in shown} == {run_id, server.run_id(2, days_before=1), server.run_id(1)}
    assert {key[0] for key in shown if key[1] == server.run_id(1)} == {"trend"}


def test_only_the_failed_map_index_runs_again(server):
    """It has no fix, so it fails again."""
    before = instances(server)

    said = run_triage(server, "clear regions copy.region --yes --wait", status=1)

    rerun = ran_since(server, before)
    assert [key[3] for key in rerun if key[2] == "copy.region"] == [1]
    assert "permission denied for table orders" in said
