"""The second CronJob's own command, and the DAGs that are awkward to clear, on real servers."""

import json
from pathlib import Path

import pytest
import yaml

from sandbox import bugzilla
from sandbox.airflow import Airflow
from sandbox.filing import bugzilla_env

pytestmark = pytest.mark.e2e

MANIFEST = Path(__file__).parents[2] / "k8s/clear/cronjob.yaml"
CHAIN_ENDS = ("ingest", "rollup", "dashboard", "export")


@pytest.fixture(scope="module", params=[2, 3], ids=["airflow2", "airflow3"])
def server(request):
    with Airflow(request.param, ("story/pipeline.py", "rerun")) as airflow:
        airflow.wait_for_states(
            {
                "dashboard": "failed",
                "export.wait_for_publish": "up_for_reschedule",
                "ledger": ["failed", "running", "running"],
                "tills": "failed",
                "vendor": "failed",
                "yearly": "success",
            }
        )
        yield airflow


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def tries(server):
    listing = server.api("POST", "/dags/~/dagRuns/~/taskInstances/list", json={"page_limit": 1000})
    rows = listing["task_instances"]
    return {(r["dag_id"], r["dag_run_id"], r["task_id"]): r["try_number"] for r in rows}


def test_one_index_of_a_mapped_group(server):
    """Airflow 3 takes that index alone. Airflow 2 cannot, and the preview says so."""
    plan = json.loads(
        succeeded(server.triage("clear", "tills.shop.pull", "--dry-run", "--format", "json"))
    )

    other = {("shop.push", 1)} if server.major == 2 else set()
    shown = {(each["task_id"], each["map_index"]) for each in plan["instances"]}
    assert shown == {("shop.pull", 0), ("shop.push", 0), *other}
    assert any("tills.shop.push[1]" in warning for warning in plan["warnings"]) == bool(other)


def test_a_rerun_that_can_cost_scheduled_runs(server):
    said = succeeded(server.triage("clear", "yearly.count", "--since", "2000-01-01", "--dry-run"))

    assert "yearly may lose scheduled runs" in said


def test_the_cronjob_closes_the_loop(server):
    """A passing fault needs nobody. A fix that does not work costs one try. Then all is green."""
    job = yaml.safe_load(MANIFEST.read_text())["spec"]["jobTemplate"]["spec"]
    (container,) = job["template"]["spec"]["containers"]
    site = bugzilla.StandIn("bmo")

    def call():
        return succeeded(server.triage(*container["args"], "--deploy-time", "0s", **env))

    def mark_fixed(*bugs):
        for bug in bugs:
            fields = {"status": "RESOLVED", "resolution": "FIXED"}
            site.as_user("human", "PUT", f"/rest/bug/{bug.id}", fields).raise_for_status()

    with bugzilla.serve(site) as url:
        env = bugzilla_env(url)
        succeeded(server.triage("run", **env))
        ingest, ledger, vendor = (
            next(bug for bug in site.bugs.values() if name in bug.summary)
            for name in ("ingest.load", "ledger.carry", "vendor.call")
        )
        before = tries(server)

        mark_fixed(ingest)
        assert "To clear: 2 task instances" in call()
        server.wait_for_states({"ingest": "failed", "vendor.call": "success", "vendor": "failed"})
        assert "open again" in call()
        server.wait_for_states({"vendor": "success"})
        assert ingest.resolution == ""
        assert "re-run once" in "".join(comment.text for comment in vendor.comments)
        rerun = {key: now - before[key] for key, now in tries(server).items() if now != before[key]}
        assert {f"{key[0]}.{key[2]}": count for key, count in rerun.items()} == {
            "ingest.load": 1,
            "vendor.call": 1,
            "vendor.store": 1,
        }

        server.fix()
        mark_fixed(ingest, ledger)
        call()
        server.wait_for_states({"ingest.load": "success", "ledger": ["success"] * 3})
        assert server.states()["rollup", "wait_for_load"] == ["failed"]
        call()
        server.wait_for_states(dict.fromkeys(CHAIN_ENDS, "success"))
        call()

    assert (ingest.resolution, ledger.resolution) == ("FIXED", "FIXED")
    assert "has succeeded" in ingest.comments[-1].text
