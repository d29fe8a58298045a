"""Properties of the diagnosis on seeded random fleets."""

from collections import defaultdict
from random import Random

import pytest

from tests.diagnosis.harness import blocked, by_title, diagnose, recorded_runs_of, seeds
from tests.fake_airflow import FakeAirflow, random_world
from tests.fake_airflow.world import FINISHED, RED

SEEDS = seeds(quick=40, slow=2000)


def broken_world(seed, **options):
    """Two days, each with its own injected failures. Some DAGs are muted."""
    random, world = Random(seed), random_world(seed, **options)
    work = [
        (dag, task) for dag in world.dags.values() for task in dag.tasks.values() if not task.target
    ]
    for dag in world.dags.values():
        dag.tags += ["triage/no_triage"] * (random.random() < 0.15)
    for days_ago in (2, 1):
        world.mend()
        for dag, task in random.sample(work, min(len(work), random.randint(1, 3))):
            world.breaks(f"{dag.dag_id}.{task.task_id}", index=1 if task.mapped else None)
        world.play(days_ago)
    return world


def is_broken(instance):
    return instance.state in RED or instance.state not in FINISHED


def causes(world, instance):
    """The injected faults that hold an instance up, by the simulation's own links."""
    if instance.state == "upstream_failed":
        above = [each for each in world.parents(instance) if each.state in RED]
    elif instance.state is None:
        above = [each for each in world.parents(instance) if each.state not in FINISHED]
    elif instance.task.target:
        awaited = [each for each in world.awaited(instance) if not is_marker(each)]
        if not instance.task.target[1] and awaited:  # A whole run, which a failure may not fail.
            wanted = RED if awaited[0].run.state == "failed" else {None, "up_for_reschedule"}
            above = [each for each in awaited if each.state in wanted]
        else:
            above = list(filter(is_broken, awaited))
    else:  # It ran in spite of these, and failed too.
        above = [e for e in world.parents(instance) if e.state in RED and e.end <= instance.end]
    return set().union(*(causes(world, each) for each in above)) or {instance.name}


def is_marker(instance):
    return instance.task.operator == "ExternalTaskMarker"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_roots_are_the_injected_faults_and_nothing_is_unaccounted_for(seed):
    """Each red or stuck instance is a root, is blocked by exactly its causes, or is set aside."""
    world = broken_world(seed)
    broken = [each for each in world.instances if is_broken(each) and not is_marker(each)]
    under = defaultdict(set)
    for each in broken:
        for cause in causes(world, each):
            under[cause].add(each.name)
    muted = {each.name for each in broken if "triage/no_triage" in each.run.dag.tags}

    diagnosis = diagnose(FakeAirflow(world, major=2 + seed % 2))

    found = {title: blocked(finding) | {title} for title, finding in by_title(diagnosis).items()}
    assert found == {cause: names for cause, names in under.items() if names - muted}
    listed = {
        (f.dag_id, f.task_id, each.run_id) for f in diagnosis.findings for each in f.occurrences
    }
    others = [*diagnosis.set_aside, *(each for f in diagnosis.findings for each in f.blocks)]
    listed |= {(each.dag_id, each.task_id, run_id) for each in others for run_id in each.runs}
    assert listed == {(each.run.dag.dag_id, each.task.task_id, each.run.run_id) for each in broken}
    assert diagnosis.complete


@pytest.mark.parametrize("seed", SEEDS)
def test_clearing_one_dag_at_a_time_never_makes_a_new_problem(seed):
    """Whatever is left behind stays under a recorded root, and all recover in the end."""
    world = broken_world(seed, wrong_deltas=False)
    for dag in world.dags.values():
        dag.tags.clear()
    airflow = FakeAirflow(world, major=2 + seed % 2)
    recorded_runs = recorded_runs_of(diagnose(airflow))
    recorded = {watch.subject for watch in recorded_runs}
    world.mend()

    for dag_id in world.dags:
        world.clear([each for each in world.find(dag_id) if each.state in RED])
        world.settle()
        diagnosis = diagnose(airflow, recorded_runs)
        assert {finding.subject for finding in diagnosis.findings} <= recorded

    assert not diagnosis.findings
    assert set(diagnosis.recoveries) == recorded
