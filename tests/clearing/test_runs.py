"""Which runs of the task are cleared."""

from datetime import timedelta

import pytest

from tests.clearing.looks import CHAIN, day_of, left_alone, names, not_green, only_on_3, words
from tests.fake_airflow import story


def test_the_failed_run_goes_green_and_nothing_else_runs(broken, clear, clearing):
    """Each request names its run and its tasks, and what is cleared is what was shown."""
    failed = broken.find("ingest.load")[-1]

    result = clear("ingest load --yes --format json")

    assert (result.status, result.json["cleared"], not_green(broken)) == (0, True, set())
    assert names(clearing.cleared) == CHAIN
    assert {day_of(each) for each in clearing.cleared} == {day_of(failed)}
    assert sorted(
        (e["dag_id"], e["task_id"], e["run_id"]) for e in result.json["instances"]
    ) == sorted(
        (each.run.dag.dag_id, each.task.task_id, each.run.run_id) for each in clearing.cleared
    )
    assert [dag_id for dag_id, _ in clearing.writes] == ["ingest", "rollup", "dashboard"]
    assert all(body["dag_run_id"] and body["task_ids"] for _, body in clearing.bodies)


def test_only_failed_map_indexes_are_cleared(world, clear, clearing):
    """A successful index does not run again, be it of the task or of one mapped along with it."""
    in_a_mapped_group = {"mapped": 3, "extra": {"is_mapped": False}}
    dag = world.dag("regions").task("copy", **in_a_mapped_group)
    dag.task("check", ["copy"], **in_a_mapped_group).task("tidy", ["check"], rule="all_done")
    world.breaks("regions.copy", index=1)
    world.play()
    world.mend()
    for each in world.find("regions.check")[::2]:
        each.state = "success"

    assert clear("regions copy --yes").status == 0

    cleared = [(each.task.task_id, each.map_index) for each in clearing.cleared]
    assert cleared == [("copy", 1), ("check", 1), ("tidy", -1)]
    assert not_green(world) == set()


@only_on_3
def test_one_failed_index_can_hold_up_a_whole_mapped_task(world, clear):
    """So it is when the two are not in a mapped task group."""
    world.dag("regions").task("copy", mapped=3).task("check", ["copy"], mapped=3)
    world.breaks("regions.copy", index=1)
    world.play().mend()

    assert (clear("regions copy --yes").status, not_green(world)) == (0, set())


@only_on_3
@pytest.mark.parametrize(("state", "cleared"), [("up_for_retry", True), ("running", False)])
def test_a_stuck_task_is_cleared_unless_it_is_running(world, clear, clearing, state, cleared):
    """What is running is listed and left alone."""
    story(world).breaks("ingest.load", state=state)
    world.play()
    world.mend()

    result = clear("ingest load --yes --format json")

    assert names(clearing.cleared) == ({"ingest.load"} if cleared else set())
    assert left_alone(result).get("ingest.load") == (None if cleared else "running")


def test_what_a_clear_by_hand_left_behind_is_finished(broken, clear, clearing):
    """The root, which is green by now, does not run a third time."""
    broken.clear([each for each in broken.find("ingest") if each.state != "success"])
    broken.settle()

    assert clear("ingest load --yes").status == 0

    assert names(clearing.cleared) == {name for name in CHAIN if not name.startswith("ingest")}
    assert not_green(broken) == set()


@only_on_3
def test_a_latest_only_dag_gets_its_latest_run(world, clear, clearing):
    """Earlier failures stay red, and once a later run has passed there is nothing to clear."""
    world.dag("sync", tags=["triage/latest_only"]).task("copy")
    world.breaks("sync.copy")
    world.play(days_ago=2).play(days_ago=1).mend()

    first, second = clear("sync copy --yes"), clear("sync copy --yes")

    assert clearing.cleared == world.find("sync.copy")[-1:]
    assert "also broken in 1 other run" in words(first.out)
    assert "Only its latest run counts" in words(first.out)
    assert "Nothing to clear" in second.out


@only_on_3
@pytest.mark.parametrize(
    ("flags", "runs"),
    [
        ("--run {0.run.run_id} --run {2.run.run_id}", [0, 2]),
        ("--date {1.run.logical_date:%F}", [1]),
        ("--date {1.run.logical_date:%FT%H:%M}", [1]),
        ("--since {1.run.logical_date:%F}", [1, 2]),
        ("--until {1.run.logical_date:%F}", [0, 1]),
    ],
)
def test_successful_runs_can_be_chosen(world, clear, clearing, flags, runs):
    """A date stands for its whole day, at either end of a range."""
    world.dag("sync", hour=5).task("copy")
    instances = world.play(3).play(2).play(1).find("sync.copy")

    assert clear(f"sync copy --yes {flags.format(*instances)}").status == 0

    assert set(clearing.cleared) == {instances[at] for at in runs}


def test_airflow_2_is_known_not_to_start_a_cleared_backfill_run(broken, clear, major):
    """The preview says so."""
    broken.find("ingest.load")[-1].run.run_id = "backfill__monday"

    assert ("airflow dags backfill" in words(clear("ingest load --dry-run").out)) == (major == 2)


@only_on_3
def test_a_run_that_only_a_bug_remembers_is_cleared(world, clear, triage, standin):
    """It and all that it blocks left the window long ago."""
    story(world).breaks("ingest.load")
    world.play(days_ago=20).mend()
    triage("run", "--lookback", "30d", "--stuck-after", "100d")

    assert clear("ingest load --yes --stuck-after 100d").status == 0

    assert not_green(world) == set()


@only_on_3
def test_a_bug_gets_all_its_red_runs_cleared_and_one_comment(world, clear, triage, standin):
    """So is a failure that it has not heard of. A public bug names no confidential DAG."""
    story(world).dag("private_pay").sensor("wait", "ingest.load")
    world.breaks("ingest.load")
    world.play(days_ago=2)
    triage("run")
    world.play(days_ago=1).mend()
    (bug,) = standin.bugs.values()

    result = clear(f"--bug {bug.id} --yes")
    clear(f"--bug {bug.id} --yes")

    assert (result.status, not_green(world)) == (0, set())
    (comment,) = bug.comments[1:]
    assert "to clear 18 task instances" in comment.text
    assert "private_pay" not in comment.text


@only_on_3
def test_what_a_run_timeout_cut_off_is_cleared(world, clear):
    """No task of such a run is red."""
    dag = world.dag("nightly", run_timeout=timedelta(microseconds=1))
    dag.task("crunch").task("send", ["crunch"])
    crunch, send = world.play().find("nightly")
    crunch.state, send.state, crunch.run.state = "skipped", None, "failed"

    assert clear("nightly crunch --yes").status == 0

    assert (crunch.state, send.state, crunch.run.state) == ("success",) * 3
