"""Reading assets downstream: which consumers a producer starts."""

import pytest

from tests.fake_airflow import PASSWORD, URL, USERNAME
from tests.fake_airflow.assets import Assets, all_of, any_of
from triage.airflow.connect import connect
from triage.airflow.facts import RunKey, TaskKey
from triage.settings import Settings
from triage.snapshot.dependencies.assets import AssetIndex
from triage.snapshot.deployment import Deployment
from triage.snapshot.fetcher import Fetcher


@pytest.fixture
def ask(world, airflow):
    assets = Assets(world)
    for name in ("orders", "customers"):
        world.dag(name).task("make")
        assets.outlet(f"{name}.make", name)
    assets.consumer("revenue", all_of("orders", "customers")).task("make")
    assets.outlet("revenue.make", "revenue")
    assets.consumer("board", "revenue").task("draw")
    assets.consumer("search", any_of("orders", "returns")).task("index")
    assets.consumer("refunds", all_of("orders", "returns")).task("pay")
    assets.consumer("retired", "orders", paused=True).task("use")
    world.breaks("orders.make")
    world.play()
    settings = Settings(airflow={"url": URL, "username": USERNAME, "password": PASSWORD})

    def ask(question):
        with connect(settings) as client:
            fetcher = Fetcher(client, settings)
            return fetcher.evaluate(lambda seen: question(AssetIndex(Deployment(seen, settings))))

    return ask


def test_a_producer_starts_the_dags_that_need_nothing_more_and_those_after_them(ask):
    assert ask(lambda index: index.will_start([TaskKey("orders", "make")])) == {
        "revenue": ["orders"],
        "search": ["orders"],
        "board": ["revenue"],
    }


def test_the_runs_that_an_instance_started(world, ask):
    (producer,) = world.find("orders.make")
    run = RunKey("orders", producer.run.run_id)
    assert ask(lambda index: index.runs_started_by(index.deployment.in_run(run))) == []
    world.mend()
    world.clear([producer])
    world.settle()

    started = ask(lambda index: index.runs_started_by(index.deployment.in_run(run)))

    assert {run.key.dag_id for run in started} == {"revenue", "search"}
