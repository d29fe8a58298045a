"""Lists of instances that are too long for one page, or to be read at all."""

from datetime import timedelta
from random import Random

import httpx
import pytest

from tests.airflow.front_door import FrontDoor
from tests.fake_airflow import PASSWORD, USERNAME
from triage.airflow import paging, v2

WEEK = timedelta(days=7)


def fleet_in_outage(door, days):
    world = door.airflow.world
    world.dag("hourly", schedule="0 * * * *").task("load").task("publish", after=["load"])
    world.breaks("hourly.load")
    for days_ago in range(days, 0, -1):
        world.play(days_ago)
    return world


def test_airflow_2_loses_no_row_although_each_answer_has_another_order(monkeypatch):
    monkeypatch.setattr(v2, "ONE_PAGE", 20)
    door, random = FrontDoor(2), Random(0)
    world = fleet_in_outage(door, days=2)

    def shuffle(_):
        runs = list(world.runs.items())
        world.runs = dict(random.sample(runs, len(runs)))

    door.guard = shuffle
    found = door.connect(username=USERNAME, password=PASSWORD).red_instances(world.now - WEEK)

    assert len(found) == len({ti.key for ti in found}) == 2 * 24 * 2


def test_an_ordered_list_is_read_although_rows_keep_joining_behind_the_reader():
    rows = list(range(1000))

    def page_at(offset):
        rows.insert(0, rows[0] - 1)
        return rows[offset : offset + 100], len(rows)

    assert set(range(1000)) <= set(paging.collect("rows", page_at, int))


@pytest.fixture
def flooded(world, monkeypatch):
    """`ticker` has 960 red instances, where the limit is 600. `fetch` failed only on day one."""
    monkeypatch.setattr(paging, "MAX_ROWS", 600)
    ticker = world.dag("ticker", schedule="0 * * * *", owner="cy@example.com")
    ticker.task("fetch").task("load").task("publish", after=["load"], mapped=19)
    world.dag("billing", owner="bo@example.com").task("charge")
    world.breaks("ticker.load", "ValueError: no ticks")
    world.breaks("ticker.fetch", "OSError: disk full")
    world.play(days_ago=2)
    del world.outcomes["ticker.fetch"]
    world.breaks("billing.charge")
    return world.play(days_ago=1)


def test_a_dag_that_floods_the_list_stops_neither_its_own_bug_nor_anybody_elses(
    flooded, triage, airflow, standin
):
    first = triage("run", "--format", "json")
    writes = list(standin.writes)
    second = triage("run", "--format", "json")

    assert (first.status, second.status) == (0, 0), first.err + second.err
    assert first.findings.keys() == {"ticker.load", "ticker.fetch", "billing.charge"}
    assert {bug.assigned_to for bug in standin.bugs.values()} == {
        "bo@example.com",
        "cy@example.com",
    }
    assert standin.writes == writes


def test_a_flood_is_cut_down_to_the_newest_failures(flooded, airflow, major):
    door = FrontDoor(major)
    door.airflow = airflow

    client = door.connect(username=USERNAME, password=PASSWORD)
    found = client.red_instances(flooded.now - WEEK)

    loads = [ti.key.run_id for ti in found if ti.key.task_id == "load"]
    assert flooded.find("ticker.load")[-1].run.run_id in loads
    assert (client.flooded, len(found) < 30) == ({"ticker"}, True)


@pytest.mark.parametrize(
    "unserved", [{"load"}, {"publish"}, {"extract", "load", "publish", "mail"}]
)
def test_a_dag_whose_tasks_cannot_be_listed_still_gets_its_bug(
    triage, airflow, world, standin, network, unserved
):
    ingest = world.dag("ingest", owner="ada@example.com")
    ingest.task("extract").task("load", after=["extract"], owner="bo@example.com")
    ingest.task("publish", after=["load"]).task("mail", after=["publish"])
    world.dag("rollup", hour=2, owner="cy@example.com").sensor("wait", "ingest.mail")
    world.breaks("ingest.load")
    world.play()
    failing = ("/ingest/tasks", *(f"/ingest/tasks/{name}" for name in unserved))
    network["airflow"].side_effect = lambda request: (
        httpx.Response(500) if request.url.path.endswith(failing) else airflow.handle(request)
    )

    result = triage("run", "--format", "json")

    assert (result.status, list(result.findings)) == (0, ["ingest.load"])
    blocked = {block["task_id"] for block in result.findings["ingest.load"]["blocks"]}
    assert blocked == {"publish", "mail", "wait"}
    (bug,) = standin.bugs.values()
    if len(unserved) == 1:
        assert bug.assigned_to == "bo@example.com"
    else:  # Nothing says which of the DAG's owners has the task, so both are told.
        assert {bug.assigned_to, *bug.cc} >= {"ada@example.com", "bo@example.com"}
