"""Work that grows in step with its input. It is counted in calls, not in seconds."""

import sys
from datetime import timedelta

import pytest

from tests.diagnosis.harness import evaluate
from tests.fake_airflow import FakeAirflow, World
from triage.airflow.facts import TaskInstanceKey
from triage.diagnosis.diagnose import diagnose
from triage.snapshot.dependencies.tasks import EveryIndex, child_nodes, held_next, indexes_of
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import all_of


def mapped_into_mapped(size, state, after):
    world = World()
    dag = world.dag("wide").task("first", mapped=size).task("second", mapped=size)
    world.pools["default_pool"] = 2 * size
    world.breaks("wide.first", state=state)
    world.play()
    # The edge is added afterwards, since the fake scheduler is itself quadratic.
    dag.tasks["second"].after = ["first"]
    for instance in world.find("wide.second"):
        instance.state = after
    return world


def failed_indexes(size):
    return mapped_into_mapped(size, "failed", "upstream_failed")


def hung_indexes(size):
    return mapped_into_mapped(size, "running", None)


def full_pool(size):
    world = World()
    world.pools["default_pool"] = size
    world.dag("wide").task("work", mapped=2 * size)
    world.breaks("wide.work", state="running")
    return world.play()


def chain_of_runs(size):
    """Half of the runs wait for the failed first one, and the rest are queued behind them."""
    world = World()
    dag = world.dag("serial", max_active_runs=size // 2).task("carry", depends_on_past=True)
    world.breaks("serial.carry")
    world.clock = world.now - timedelta(days=1)
    for number in range(size):
        world.add_run(dag, world.now - timedelta(days=2, minutes=5 * (size - number)))
    world.scheduler.work()
    return world


def walk_down(snapshot, settings):
    """Take one step down from every instance, as `clear` does."""
    deployment = Deployment(snapshot, settings)
    below = all_of(
        [snapshot.instances[key] for key in snapshot.instances],
        lambda ti: [*child_nodes(deployment, ti), *held_next(deployment, ti)],
    )
    found = {node if isinstance(node, EveryIndex) else node.key for node in below}
    wide = [node for node in found if not isinstance(node, TaskInstanceKey)]
    return found.union(ti.key for node in wide for ti in indexes_of(deployment, node))


def calls_made(world, decide):
    """Count the Python calls that `decide` makes once everything has been fetched."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    def counted(*arguments):
        assert len(diagnose(*arguments).findings) == 1
        assert decide(*arguments)
        sys.setprofile(count)
        try:
            decide(*arguments)
        finally:
            sys.setprofile(None)

    evaluate(FakeAirflow(world, major=2), counted)
    return calls


@pytest.mark.parametrize("size", [15, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("decide", [diagnose, walk_down], ids=["diagnosis", "children"])
@pytest.mark.parametrize("shape", [failed_indexes, hung_indexes, full_pool, chain_of_runs])
def test_ten_times_the_size_is_ten_times_the_work(shape, decide, size):
    if (shape, decide) == (full_pool, walk_down):
        pytest.skip("It has no edges between tasks.")

    small, large = (calls_made(shape(n), decide) for n in (size, 10 * size))

    assert large < 12 * small
