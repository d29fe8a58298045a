"""On seeded random fleets, whatever can never proceed is listed under exactly its roots.

The oracle follows no dependency. It mends some of the roots in a copy of the world, lets the
scheduler play on, and sees what is still stuck. A root holds something up if mending it makes the
difference, with some choice of the other roots mended. All such roots must be listed, and no
other may be, unless it is only masked.
"""

import pickle
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from random import Random
from typing import NamedTuple

import pytest

from tests.diagnosis.harness import diagnose, seeds
from tests.fake_airflow import FakeAirflow, World
from tests.fake_airflow.assets import Assets, all_of, any_of, leaves
from tests.fake_airflow.world import RED

ROOMY = 1000


def held_up_world(seed):
    """Return a world with assets, small pools and few run slots, and its faulty instances."""
    random, world = Random(seed), World()
    assets, work, uris = Assets(world), [], []

    def add_tasks(dag):
        for number in range(random.randint(1, 3)):
            dag.task(
                f"task{number}",
                random.sample(list(dag.tasks), min(len(dag.tasks), random.randint(0, 2))),
                pool=random.choice(["default_pool", "default_pool", "small", "other"]),
                depends_on_past=bool(dag.schedule) and random.random() < 0.3,
            )
            work.append(f"{dag.dag_id}.task{number}")
            if len(uris) < 3 or random.random() < 0.4:
                is_shared = len(uris) > 2 and dag.schedule and random.random() < 0.2
                uris.extend([] if is_shared else [f"s3://{work[-1]}"])
                assets.outlet(work[-1], uris[-1])

    for number in range(random.randint(2, 4)):
        dag = world.dag(f"dag{number}", hour=number, max_active_runs=random.choice([1, 2, 16]))
        for index in range(random.randint(0, 2) if work else 0):
            how = random.choice([{}, {"fails_fast": False}, {"mode": "poke", "pool": "small"}])
            dag.sensor(f"wait{index}", random.choice(work), **how)
        add_tasks(dag)
    for number in range(random.randint(1, 3) if len(uris) > 2 else 0):
        a, b, c = random.sample(uris, 3)
        conditions = [a, all_of(a, b), any_of(a, b), all_of(a, any_of(b, c))]
        condition = random.choice([*conditions, any_of(a, all_of(b, c))])
        add_tasks(assets.consumer(f"consumer{number}", condition))

    world.pools |= {"small": ROOMY, "other": ROOMY}
    world.play(days_ago=5)
    world.pools |= {"small": random.randint(1, 2), "other": random.randint(1, 3)}
    # The scheduler takes runs in the order of their DAGs, so a sensor may now come first.
    world.dags = dict(random.sample(list(world.dags.items()), len(world.dags)))
    faults = {
        name: (random.choice(["failed", "failed", "running", "no pool"]), random.randint(2, 4))
        for name in random.sample(work, min(len(work), random.randint(0, 3)))
    }
    for day in (4, 3, 2):
        for name, (how, first_day) in faults.items():
            dag_id, task_id = name.split(".")
            if day == first_day and how == "no pool":
                world.dags[dag_id].tasks[task_id].pool = f"missing_{name}"
            elif day == first_day:
                world.breaks(name, state=how)
            elif random.random() < 0.3:
                world.outcomes.pop(name, None)
        world.play(day)
    if random.random() < 0.5:
        _clear_an_old_run(random, world)
    return world


def _clear_an_old_run(random, world):
    """Clear a failed run that leaves no sensor red. Later runs may now hold every slot."""
    sensors = [each for each in world.instances if each.task.target and each.state == "failed"]
    awaited = {each.run for sensor in sensors for each in world.awaited(sensor)}
    runs = [run for run in world.runs.values() if run.dag.schedule and run not in awaited]
    if failed := [run for run in runs if run.state == "failed"]:
        run = random.choice(failed)
        for instance in (each for each in run.instances if each.state in RED):
            instance.state, instance.updated, instance.was_reset = None, world.tick(), True
            instance.max_tries = instance.try_number
        run.state, run.queued, run.start, run.end = "queued", world.tick(), None, None
        world.scheduler.work()


def is_faulty(world, instance):
    is_at_fault = instance.state in ("failed", "running") and not instance.task.target
    return is_at_fault or (instance.state == "scheduled" and instance.pool not in world.pools)


def name_of(run, task_id):
    """A queued run is listed as a whole."""
    return run.dag.dag_id, None if run.state == "queued" else task_id, run.run_id


class Supposing(NamedTuple):
    """What happens whatever is mended. Instances are given by their positions in the world."""

    stay: tuple = ()
    passes: int | None = None
    arrives: tuple = ()  # A consumer, and an asset.
    must_catch_up: bool = False  # An old run's update is the last, if the newest run is stuck.


AS_IT_IS = Supposing()


class Replay:
    """Plays a world on with only its present waits. One that has yet to begin does not count."""

    def __init__(self, world):
        self.faults = sorted({each.name for each in world.instances if is_faulty(world, each)})
        waiting = {each.pool for each in world.instances if each.state == "scheduled"}
        self.limits = sorted({*waiting & world.pools.keys(), *world.count_runs("queued")})
        self._frozen = pickle.dumps(world)

    def stuck_with(self, roots, supposing=AS_IT_IS):
        """Return what never proceeds if these faults and limits stay, and all others go."""
        world = pickle.loads(self._frozen)
        assets = world.extensions.pop()
        broken = [each for each in world.instances if each.state != "success"]
        names = {each: name_of(each.run, each.task.task_id) for each in broken}
        queued = [run for run in world.runs.values() if run.state == "queued"]
        faulty = [each for each in broken if is_faulty(world, each)]
        red_parents = {
            e: [p.task.task_id for p in world.parents(e) if p.state in RED] for e in broken
        }
        world.mend()
        world.pools["spare"] = ROOMY
        for limit in set(self.limits) - set(roots):
            if limit in world.pools:
                world.pools[limit] = ROOMY
            else:
                world.dags[limit].max_active_runs = ROOMY
        staying = [world.instances[position] for position in supposing.stay]
        for each in broken:
            if each in staying:
                each.task = replace(each.task, target=None)
                each.state = each.state if each.state in (*RED, "running") else "deferred"
                continue
            if each in faulty:
                each.state = each.state if each.name in roots else "success"
                continue
            if each.state not in ("scheduled", "running"):
                each.pool = "spare"
            if each.state in (None, "scheduled", "upstream_failed"):
                each.task = replace(each.task, target=None)
            if each.run in queued:
                each.task = replace(each.task, after=[], depends_on_past=False)
            if each.state == "upstream_failed":
                each.task = replace(each.task, after=red_parents[each], depends_on_past=False)
            if each.state in RED:
                each.state = None
        if supposing.passes is not None:
            world.instances[supposing.passes].state = "success"
        self._play_on(world, [run for run in world.runs.values() if run.state == "failed"])
        stuck = {names[each] for each in broken if each.state != "success"}
        starved = _starved(world, assets, broken, supposing)
        return stuck | {(dag_id, None, None) for dag_id in starved}

    @staticmethod
    def _play_on(world, failed_runs):
        """Runs that have ended take no slot, so they are played apart from the open ones."""
        while True:
            before = [each.state for each in world.instances]
            world.scheduler.work()
            for run in failed_runs:
                for each in run.instances:
                    world.scheduler._advance(each)
            if before == [each.state for each in world.instances]:
                return


def _starved(world, assets, was_broken, supposing):
    """Return the consumers that get no other run, though all healthy producers go on."""
    starved = set(assets.conditions)

    def delivers(task):
        instances = world.find(task)
        passed = [number for number, each in enumerate(instances) if each not in was_broken]
        missed = instances[passed[-1] + 1 :] if passed else instances
        missed = missed[-1:] if supposing.must_catch_up else missed
        is_mended = not missed or any(each.state == "success" for each in missed)
        return is_mended and task.partition(".")[0] not in starved

    for dag_id, condition in assets.conditions.items():  # Each comes after its producers.
        coming = {uri for task, uris in assets.outlets.items() if delivers(task) for uri in uris}
        coming |= {uri for uri in assets.ids if (dag_id, uri) == supposing.arrives}
        if assets._is_met(condition, coming | {event.uri for event in assets.queued[dag_id]}):
            starved.remove(dag_id)
    return starved


def subsets(items):
    sizes = range(len(items) + 1)
    return [frozenset(some) for size in sizes for some in combinations(items, size)]


def held_by_each_root(world, supposing=AS_IT_IS):
    """A root is a faulty task, or a deadlock: the fewest limits that stop work by themselves."""
    replay, deadlocks = Replay(world), []
    assert not replay.stuck_with([])
    for limits in subsets(replay.limits) if replay.stuck_with(replay.limits) else ():
        if not any(known <= limits for known in deadlocks) and replay.stuck_with(limits):
            deadlocks.append(limits)
    harmless = set(replay.limits).difference(*deadlocks)
    roots = replay.faults + ["deadlock"] * bool(deadlocks)
    stuck = {
        some: replay.stuck_with(
            {*some, *(replay.limits if "deadlock" in some else harmless)}, supposing
        )
        for some in subsets(roots)
    }
    return {
        root: set().union(*(stuck[some] - stuck[some - {root}] for some in stuck)) for root in roots
    }


def has_no_bearing(world, pairs):
    """Return those pairs of a root and a waiter in which the root never makes the difference.

    One root can mask another: it holds both slots of a pool and the other holds one, or a DAG
    needs `a & (a | b)` by way of other DAGs. The masked root still holds a present wait, which
    shows once a single other wait is taken to last, or to end.
    """
    stuck = [number for number, each in enumerate(world.instances) if each.state != "success"]
    holders = [number for number in stuck if world.instances[number].state == "running"]
    conditions = world.extensions[0].conditions
    for supposing in [
        *(
            Supposing(arrives=(dag_id, uri))
            for dag_id, c in conditions.items()
            for uri in leaves(c)
        ),
        *(Supposing(stay=some) for some in [*combinations(stuck, 1), *combinations(holders, 2)]),
        *(Supposing(passes=number) for number in stuck),
        Supposing(must_catch_up=True),
        *(Supposing(stay=(number,), must_catch_up=True) for number in stuck),
    ]:
        if pairs:
            pairs = pairs - pairs_in(held_by_each_root(world, supposing))
    return pairs


def pairs_in(by_root):
    return {(root, name) for root, names in by_root.items() for name in names}


def listed_under_each_root(world, diagnosis):
    runs = {(run.dag.dag_id, run.run_id): run for run in world.runs.values()}
    listed = defaultdict(set)
    for finding in diagnosis.findings:
        under = listed["deadlock" if finding.reason == "deadlock" else finding.title]
        for each in finding.occurrences:
            under.add(name_of(runs[finding.dag_id, each.run_id], finding.task_id))
        for each in finding.blocks:
            under.update(name_of(runs[each.dag_id, run_id], each.task_id) for run_id in each.runs)
            if not each.runs:
                under.add((each.dag_id, None, None))
    return listed


@pytest.mark.parametrize("seed", seeds(quick=37, slow=1000))
def test_whatever_can_never_proceed_is_under_exactly_its_roots(seed):
    world = held_up_world(seed)

    diagnosis = diagnose(FakeAirflow(world, major=2 + seed % 2))

    listed, held = listed_under_each_root(world, diagnosis), held_by_each_root(world)
    assert listed.keys() == held.keys()
    assert not pairs_in(held) - pairs_in(listed)
    assert not has_no_bearing(world, pairs_in(listed) - pairs_in(held))
    assert diagnosis.complete
