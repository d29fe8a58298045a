"""Slots and SubDAGs read the same in both directions, and `audit` knows what can never start."""

import pytest

from tests.diagnosis.harness import evaluate
from tests.fake_airflow.world import DAY
from triage.diagnosis.never_starts import obstacles_in
from triage.snapshot.dependencies.run_slots import runs_ahead, runs_behind
from triage.snapshot.dependencies.subdags import subdag_operator, subdag_run
from triage.snapshot.dependencies.task_slots import slots_ahead, slots_behind
from triage.snapshot.deployment import Deployment


@pytest.fixture
def look(airflow):
    """Evaluate a function of a Deployment, as a command would."""

    def look_at(read):
        def decide(snapshot, settings):
            deployment = Deployment(snapshot, settings)
            assert deployment.dags
            return read(deployment)

        return evaluate(airflow, decide)

    return look_at


def test_queued_runs_are_behind_the_running_ones(world, look):
    world.dag("serial", max_active_runs=2).task("work")
    world.breaks("serial.work", state="running")
    world.play(days_ago=3).play(days_ago=2).play(days_ago=1)
    first, second, third = (run.run_id for run in world.runs.values())

    def edges(deployment):
        runs = deployment.open_runs["serial"]
        up = {(a.key.run_id, b.key.run_id) for b in runs for a in runs_ahead(deployment, b)}
        down = {(a.key.run_id, b.key.run_id) for a in runs for b in runs_behind(deployment, a)}
        return up, down

    assert look(edges) == ({(first, third), (second, third)},) * 2


def test_scheduled_tasks_are_behind_the_holders_of_their_own_pool(world, look):
    world.pools["one"] = 1
    world.dag("job").task("holder", pool="one").task("waiter", pool="one").task("other")
    world.breaks("job.holder", state="running")
    world.breaks("job.other", state="running")
    world.play()

    def edges(deployment):
        active = deployment.active["job"]
        full = [(ti, slots) for ti in active if (slots := slots_ahead(deployment, ti))]
        up = {(a.key.task_id, b.key.task_id) for b, slots in full for a in slots.holders}
        down = {(a.key.task_id, b.key.task_id) for a in active for b in slots_behind(deployment, a)}
        return up, down

    assert look(edges) == ({("holder", "waiter")},) * 2


@pytest.mark.parametrize("major", [2])
def test_a_subdags_run_leads_back_to_its_operator(world, look):
    world.dag("main").task("group.export", operator="SubDagOperator")
    world.dag("main.group.export", extra={"is_subdag": True}).task("copy")
    world.breaks("main.group.export")
    world.play()

    def there_and_back(deployment):
        (operator,) = deployment.red["main"]
        run = subdag_run(deployment, operator)
        return run.key.dag_id, subdag_operator(deployment, run) == operator

    assert look(there_and_back) == ("main.group.export", True)


def test_what_can_never_start_is_known_before_any_run(world, look):
    dag = world.dag("job", next_date=world.now).task("fine").task("typo", pool="default_pol")
    dag.task("greedy", pool_slots=129).task("late", start_date=world.now + 9 * DAY)
    world.dag("empty", next_date=world.now)

    def obstacles(deployment):
        dags = deployment.dags.values()
        found = ((dag, pair) for dag in dags for pair in obstacles_in(deployment, dag))
        return {(dag.dag_id, task_id): why.verdict.name for dag, (task_id, why) in found}

    assert look(obstacles) == {
        ("job", "typo"): "no_such_pool",
        ("job", "greedy"): "pool_too_small",
        ("job", "late"): "left_out",
        ("empty", None): "no_tasks",
    }
