"""The work of a clear grows in step with its size. It is counted in calls, not in seconds."""

import cProfile
from datetime import timedelta

import pytest

from tests.clearing.looks import not_green, only_on_3
from triage.snapshot.fetcher import Fetcher


def many_runs(world, size):
    world.dag("source", schedule="*/5 * * * *").task("load").task("publish", ["load"])
    world.dag("reader", schedule="*/5 * * * *").sensor("wait", "source.publish")
    first = (world.now - timedelta(days=6)).replace(minute=0, second=0, microsecond=0)
    world.breaks("source.load")
    for number in range(size):
        for dag in world.dags.values():
            world.add_run(dag, first + number * timedelta(minutes=5))
    world.settle()


def mapped_into_mapped(world, size):
    world.dag("source").task("load", mapped=size).task("publish", ["load"], mapped=size)
    world.breaks("source.load")
    world.play()


def rounds_from_now_on(monkeypatch):
    rounds, fetch = [], Fetcher._fetch_round
    monkeypatch.setattr(Fetcher, "_fetch_round", lambda *a: (rounds.append(a[1]), fetch(*a)))
    return rounds


def calls_made(clear):
    """Those of the main thread. The fake Airflow's own are left out."""
    with cProfile.Profile() as profile:
        result = clear("source load --yes --format json")
    assert result.status == 0
    own = (each for each in profile.getstats() if "/triage/" in str(each.code))
    return len(result.json["instances"]), sum(each.callcount for each in own)


@only_on_3
@pytest.mark.parametrize("build", [many_runs, mapped_into_mapped])
@pytest.mark.parametrize("size", [6, pytest.param(100, marks=pytest.mark.slow)])
def test_ten_times_the_size_is_ten_times_the_work(world, clear, clearing, build, size):
    clearing.eager, work = False, []
    for scale in (size, 10 * size):
        world.__init__()
        build(world, scale)
        work.append(calls_made(clear))

    (few, small), (many, large) = work
    assert many == 10 * few
    assert large <= 11 * small


@pytest.mark.parametrize("is_cleared", [False, True])
def test_a_chain_of_40_dags_takes_few_rounds(world, clear, clearing, monkeypatch, is_cleared):
    """Also once half of it has been cleared, and is green again."""
    world.dag("link0").task("work")
    for number in range(1, 40):
        world.dag(f"link{number}").sensor("wait", f"link{number - 1}.work").task("work", ["wait"])
    world.breaks("link0.work")
    world.play().mend()
    if is_cleared:
        world.clear(world.instances[:39])
        world.settle()
    rounds = rounds_from_now_on(monkeypatch)

    plan = clear("link0 work --dry-run --format json").json

    assert len(plan["instances"]) == len(not_green(world))
    assert len(rounds) <= 25


def test_a_queue_of_runs_that_depend_on_the_past_takes_few_rounds(world, clear, monkeypatch):
    source = world.dag("source").task("load")
    reader = world.dag("reader", max_active_runs=2)
    reader.sensor("wait", "source.load", depends_on_past=True)
    world.breaks("source.load")
    world.clock = world.now - timedelta(days=1)
    world.add_run(source, first := world.now - timedelta(days=3))
    for number in range(60):
        world.add_run(reader, first + number * timedelta(minutes=5))
    world.scheduler.work()
    rounds = rounds_from_now_on(monkeypatch)

    assert "Raise max_active_runs" in clear("source load --dry-run").err
    assert len(rounds) <= 25
