"""Properties that hold on random fleets, and the cost of a large outage."""

from random import Random

import pytest

from sandbox.fleet import day_named, generate
from tests.clearing.faults import intercept, interrupt
from tests.clearing.looks import day_of, names, not_green, only_on_3
from tests.fake_airflow import fleet_world, random_world
from triage.grouping import reachable

QUICK = 6
SEEDS = [
    pytest.param(seed, 2 + seed % 2, marks=[pytest.mark.slow] * (seed >= QUICK))
    for seed in range(300)
]


@pytest.fixture
def world(seed):
    return (
        fleet_world(generate(0, 0.25)) if seed is None else random_world(seed, wrong_deltas=False)
    )


def depending_on(world, roots):
    """By the world's own wiring."""

    def following(instance):
        return [
            each
            for each in world.instances
            if instance in world.parents(each)
            or (each.task.operator == "ExternalTaskSensor" and instance in world.awaited(each))
        ]

    return set(reachable(roots, following))


def some_task(world, seed):
    working = sorted(names(each for each in world.instances if not each.task.target))
    return Random(seed).choice(working)


@pytest.mark.parametrize(("seed", "major"), SEEDS)
def test_after_the_fix_one_clear_turns_all_green(world, clear, clearing, seed):
    """Nothing unrelated runs again, nothing is cleared twice, and a second clear does nothing."""
    name = some_task(world.play(days_ago=2), seed)
    world.breaks(name, index=1 if world.find(name)[0].task.mapped and seed % 3 else None)
    world.play(days_ago=1).mend()
    related = depending_on(world, [each for each in world.find(name) if each.state == "failed"])

    result = clear(f"{name} --yes {'--wait --timeout 5s' if seed % 4 < 2 else ''}")
    clear(f"{name} --yes")

    # A stale success at one map index is beyond Airflow 2's API.
    assert (result.status, not_green(world)) == (int("picks map indexes" in result.out), set())
    assert {run.state for run in world.runs.values()} == {"success"}
    assert set(clearing.cleared) <= related
    assert len(clearing.cleared) == len(set(clearing.cleared))


@pytest.mark.parametrize(("seed", "major"), SEEDS)
def test_a_backfill_clears_exactly_what_depends_on_the_run(world, clear, clearing, seed):
    """With or without markers and rendered fields, and on neither of the days beside it."""
    name = some_task(world.play(3).play(2).play(1), seed)
    day = sorted({day_of(each) for each in world.instances})[1]
    for each in world.instances:
        each.rendered &= seed % 3 > 0

    assert clear(f"{name} --yes --date {day}").status == 0

    roots = [each for each in world.find(name) if day_of(each) == day]
    assert set(clearing.cleared) == depending_on(world, roots)


@only_on_3
@pytest.mark.parametrize("seed", [None])
def test_an_outage_costs_a_few_requests_more_than_the_report(
    world, clear, clearing, airflow, triage
):
    """One for each DAG's notes, and two for each run. The preview fits 80 columns."""
    ((root, blocked),) = day_named(generate(0, 0.25), "outage", 0).roots.items()
    dags = {root.dag_id, *(each.dag_id for each in blocked)}
    world.breaks(".".join(root))
    world.play().mend()
    triage("report")
    for_report = len(airflow.requests)
    clearing.eager = False

    result = clear(f"{'.'.join(root)} --yes")
    world.settle()

    assert (result.status, not_green(world)) == (0, set())
    assert len(clearing.writes) == len(dags)
    assert len(airflow.requests) - for_report <= for_report + 3 * len(dags) + 2
    assert max(map(len, result.out.splitlines())) <= 80


@pytest.mark.parametrize(("seed", "major"), SEEDS[4:])
def test_clears_in_any_order_and_cut_short_anywhere_add_up(world, clear, airflow, network, seed):
    """Two tasks fail, on two days. Each clear is interrupted once, and then run again."""
    random = Random(seed)
    broken = [some_task(world.play(days_ago=3), seed), some_task(world, seed + 1)]
    for name in broken:
        world.breaks(name)
    world.play(days_ago=2).play(days_ago=1).mend()

    for name in broken:
        intercept(network, airflow, random.randrange(5), interrupt)
        clear(f"{name} --yes")
        intercept(network, airflow, None, interrupt)
        clear(f"{name} --yes")

    assert not_green(world) == set()
