"""What waits for a task that its dates leave out of a run is a finding at once."""

from datetime import timedelta

import pytest

from tests.diagnosis.harness import blocked, diagnose, said
from tests.fake_airflow.world import DAY

TEN_MINUTES = timedelta(minutes=10)


def run_just_now(world):
    world.clock = world.now - TEN_MINUTES
    date = (world.now - DAY).replace(hour=0, minute=0, second=0, microsecond=0)
    runs = [world.add_run(dag, date) for dag in world.dags.values()]
    world.scheduler.work()
    return runs


def test_a_sensor_on_it_names_the_start_date(world, airflow):
    world.dag("ingest").task("old").task("new", start_date=world.now + DAY)
    world.dag("rollup").sensor("wait", "ingest.new").task("add_up", ["wait"])
    run_just_now(world)

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.reason) == ("rollup.wait", "awaits_left_out")
    assert (blocked(finding), finding.command) == ({"rollup.add_up"}, None)
    assert "ingest.new" in said(finding.verdict)
    assert "start_date" in said(finding.advice)


def test_it_raises_nothing_if_nothing_waits_for_it(world, airflow):
    world.dag("ingest").task("old").task("new", start_date=world.now + DAY)
    world.dag("rollup").sensor("wait", "ingest.old")
    run_just_now(world)

    assert not diagnose(airflow).findings


@pytest.mark.parametrize(("state", "kind"), [("running", "stuck"), ("failed", "run_failed")])
def test_its_child_never_starts(world, airflow, state, kind):
    """Airflow soon fails such a run. The scheduler in memory would start the child."""
    world.dag("ingest").task("new", start_date=world.now + DAY).task("publish", ["new"])
    world.stopped.add("scheduler")
    (run,) = run_just_now(world)
    world.stopped.clear()
    run.state, run.start, run.end = state, world.tick(), world.tick() if state == "failed" else None

    (finding,) = diagnose(airflow).findings

    assert (finding.kind, finding.reason) == (kind, "awaits_left_out")
    assert "ingest.new" in said(finding.verdict)
