"""Assets, and a task with two causes, on real Airflow 2 and real Airflow 3."""

import json
from urllib.parse import quote

import pytest

from sandbox.airflow import Airflow

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module", params=[2, 3], ids=["airflow2", "airflow3"])
def real(request):
    with Airflow(request.param, ["assets"]) as airflow:
        airflow.wait_until_settled()
        airflow.wait_for_states(
            {
                "orders": ["failed"],
                "exporter": ["success", "failed"],
                "vendor.fetch": ["success", "skipped", "skipped"],
                "sales_by_region.combine": ["upstream_failed"],
            }
            | dict.fromkeys(("search", "pricing", "forgotten"), "success")
        )
        airflow.pause("forgotten")
        yield airflow


def ask(real, *arguments):
    """The stock viewer role is enough for all of this."""
    result = real.triage(
        *arguments,
        "--format=json",
        TRIAGE_AIRFLOW__USERNAME=real.viewer_username,
        TRIAGE_AIRFLOW__PASSWORD=real.viewer_password,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def findings(real):
    groups = ask(real, "report")["groups"]
    return {f["name"]: f | {"owner": group["owner"]} for group in groups for f in group["findings"]}


def test_broken_producers_block_their_consumers_and_a_stopped_one_is_a_finding(real):
    found = findings(real)

    blocks = {name: {(b["dag_id"], b["task_id"]) for b in f["blocks"]} for name, f in found.items()}
    assert blocks == {
        "orders.make": {("refunds", None), ("revenue", None), ("board", None)},
        "exporter.export": {("importer", None)},
        "pricing": set(),
        "sales_by_region.extract": {("sales_by_region", "combine")},
    }
    assert (found["orders.make"]["tier"], found["exporter.export"]["tier"]) == (1, 2)
    stopped = found["pricing"]
    assert (stopped["owner"], stopped["reason"]) == ("cy@example.com", "producer_skips")
    assert "s3://lake/vendor" in stopped["verdict"] and "vendor.fetch" in stopped["verdict"]
    assert stopped["advice"] and not stopped["command"]


@pytest.mark.parametrize(
    ("task", "root"), [("board.draw", "orders.make"), ("pricing.use", "pricing")]
)
def test_explain_follows_assets(real, task, root):
    explained = ask(real, "explain", task)

    assert (explained["state"], [each["name"] for each in explained["roots"]]) == (None, [root])


def test_audit_names_the_misspelt_asset_and_the_paused_dag(real):
    risks = {(risk["check"], risk["dag_id"]): risk for risk in ask(real, "audit")["risks"]}

    assert {key for key in risks if key[1]} == {
        ("asset_never_updated", "misspelt"),
        ("left_paused", "forgotten"),
    }
    assert risks["asset_never_updated", "misspelt"]["nearest"] == "s3://lake/orders"


@pytest.mark.parametrize("task", ["extract", "combine"])
def test_explain_gives_each_cause_its_own_index_and_arguments(real, task):
    link = f"{real.url}/dags/sales_by_region/runs/{quote(real.run_id(0))}/tasks/{task}"

    roots = {root["map_index"]: root for root in ask(real, "explain", link)["roots"]}

    assert roots.keys() == {0, 1}
    for index, region, error in [(0, "emea", "403 Forbidden"), (1, "apac", "could not convert")]:
        assert region in roots[index]["rendered_fields"]["op_args"]
        assert error in roots[index]["cause"]["line"]


def test_marking_the_producer_as_a_success_leaves_its_consumers_stopped(real):
    """Last, since it changes the story."""
    path = f"/dags/orders/dagRuns/{quote(real.run_id(0))}/taskInstances/make"
    really = {"dry_run": False} if real.major == 2 else {}
    real.api("PATCH", path, json={"new_state": "success"} | really)

    found = findings(real)

    assert "orders.make" not in found
    assert (found["revenue"]["reason"], found["revenue"]["tier"]) == ("marked_as_success", 1)
