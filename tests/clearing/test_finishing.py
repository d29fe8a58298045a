"""A clear finishes the job and does no harm, where that is awkward."""

import re
import shlex
from datetime import timedelta

import pytest

from tests.clearing.faults import intercept, interrupt
from tests.clearing.looks import (
    CHAIN,
    day_of,
    left_alone,
    names,
    not_green,
    only_on_3,
    words,
)
from tests.fake_airflow import URL, story
from tests.fake_airflow.assets import Assets
from tests.fake_airflow.dags import DagVersion
from triage.clearing import waiting


def ledger(world, *, limit, days=5):
    """The first run fails, and later ones take every slot and wait for it."""
    world.dag("ledger", max_active_runs=limit, catchup=True).task("carry", depends_on_past=True)
    world.breaks("ledger.carry")
    for days_ago in range(days, 0, -1):
        world.play(days_ago)
    world.mend()


def test_a_later_run_gives_up_its_slot(world, clear, clearing):
    ledger(world, limit=3)

    result = clear("ledger carry --yes --wait")

    assert (result.status, not_green(world), len(clearing.cleared)) == (0, set(), 1)
    assert "max_active_runs is 3" in words(result.out)


@only_on_3
def test_a_dag_that_an_earlier_clear_wedged_is_set_going(world, clear, clearing):
    ledger(world, limit=3)
    world.clear(world.find("ledger")[:1])
    world.settle()

    assert (clear("ledger carry --yes").status, not_green(world)) == (0, set())
    assert clearing.cleared == []


@only_on_3
def test_it_refuses_where_queued_runs_would_take_the_slot(world, clear, clearing):
    ledger(world, limit=1)

    result = clear("ledger carry --yes")

    assert (result.status, clearing.writes) == (2, [])
    assert "Raise max_active_runs to 2" in result.err


def play_days(world, broken_on, days):
    for days_ago in days:
        world.breaks("ingest.load") if days_ago in broken_on else world.mend()
        world.play(days_ago)
    world.mend()


@pytest.mark.parametrize("series", [(10, 9, 8, 2), (10, 9)], ids=["into_the_window", "before_it"])
def test_the_whole_latest_series_is_taken_and_older_runs_are_named(world, clear, series):
    del story(world).dags["export"]
    play_days(world, (20, *series), (20, 15, 10, 9, 8, 2))
    oldest = world.find("ingest.load")[0]

    result = clear("ingest load --yes")

    assert {day_of(each) for each in world.instances if each.state != "success"} == {day_of(oldest)}
    assert oldest.run.run_id in result.out
    flag = re.search(r"--lookback \d+d", words(result.out))[0]
    assert (clear(f"ingest load --yes {flag}").status, not_green(world)) == (0, set())


@only_on_3
def test_an_old_series_that_was_cut_short_is_finished(world, clear, airflow, network):
    del story(world).dags["export"]
    play_days(world, (20, 19), (21, 20, 19))
    intercept(network, airflow, 3, interrupt)

    assert [clear("ingest load --yes").status for _ in range(2)] == [1, 0]
    assert not_green(world) == set()


@only_on_3
@pytest.mark.parametrize("key", ["key-human", None])
def test_several_bugs_with_anybodys_key_or_none(world, clear, triage, standin, monkeypatch, key):
    """Each bug hears of its own instances, who cleared them, and how that ended."""
    for name, error in {"north": "KeyError: 'till'", "south": "OSError: disk full"}.items():
        world.dag(name).task("sell")
        world.breaks(f"{name}.sell", error)
    world.play()
    triage("run")
    world.mend()
    monkeypatch.delenv("TRIAGE_BUGZILLA__API_KEY")
    if key:
        monkeypatch.setenv("TRIAGE_BUGZILLA__API_KEY", key)

    result = clear(" ".join(f"--bug {number}" for number in standin.bugs) + " --yes --wait")

    assert (result.status, not_green(world)) == (0, set())
    for bug in standin.bugs.values():
        assert len(bug.comments) == 1 + bool(key)
        for comment in bug.comments[1:]:
            assert "has used `triage clear` to clear 1 task instance" in comment.text
            assert "All of it has succeeded." in comment.text


@pytest.mark.parametrize("eager", [True, False])
@pytest.mark.parametrize("number", [1, 4])
def test_the_advice_after_an_interrupted_backfill_repeats_nothing(
    world, clear, clearing, airflow, network, number, eager
):
    story(world).play(3).play(2).play(1)
    clearing.eager = eager
    intercept(network, airflow, number, interrupt)
    command = "ingest load --yes --since 2000-01-01"

    advice = re.search(r"the same command with (--resume \S+) finishes", clear(command).err)[1]

    assert clear(f"{command} {advice}").status == 0
    assert len(clearing.cleared) == len(set(clearing.cleared)) == 3 * 10


@pytest.mark.parametrize("state", ["running", "success"])
def test_a_run_that_a_colleague_restarts_between_two_writes_is_spared(
    world, clear, clearing, airflow, network, state
):
    world.dag("ingest").task("load")
    first, second = world.play(2).play(1).find("ingest")

    def meanwhile(request):
        second.state, second.try_number = state, 2
        return airflow.handle(request)

    intercept(network, airflow, 0, meanwhile)
    clear("ingest load --yes --since 2000-01-01")

    assert clearing.cleared == [first]


def test_another_index_of_a_mapped_group_is_spared_or_named(world, clear, major):
    grouped = {"mapped": 2, "extra": {"is_mapped": False}}
    world.dag("shops").task("pull", **grouped).task("push", ["pull"], **grouped)
    world.play()
    for each, state in zip(
        world.instances, ("failed", "success", "upstream_failed", "failed"), strict=True
    ):
        each.state = state

    plan = clear("shops pull --dry-run --format json").json

    shown = {(each["task_id"], each["map_index"]) for each in plan["instances"]}
    assert shown - {("pull", 0), ("push", 0)} == ({("push", 1)} if major == 2 else set())
    assert any("shops.push[1]" in warning for warning in plan["warnings"]) == (major == 2)


@pytest.fixture
def consumer(world):
    assets = Assets(world)
    world.dag("orders").task("load").task("publish", ["load"])
    assets.outlet("orders.publish", "s3://orders")
    assets.consumer("revenue", "s3://orders").task("add")
    assets.outlet("revenue.add", "s3://revenue")
    dag = assets.consumer("board", "s3://revenue").task("draw")
    world.breaks("orders.load")
    world.play().mend()
    return dag


@pytest.mark.parametrize("fails", [False, True])
def test_asset_consumers_are_listed_and_awaited(world, consumer, clear, fails):
    if fails:
        world.breaks("board.draw")

    result = clear("orders load --yes --wait")

    assert "revenue, by s3://orders\n  board, by s3://revenue" in result.out
    ending = "board.draw (failed)" if fails else "All green: 4 task instances in 3 DAGs."
    assert (result.status, ending in result.out) == (int(fails), True)


@only_on_3
def test_an_asset_does_not_start_a_dag_that_needs_force(world, consumer, clear):
    consumer.tags = ["triage/record_only"]

    result = clear("orders load --yes --format json")

    assert (left_alone(result), world.find("board")) == ({"orders.publish": "starts_consumer"}, [])
    assert clear("orders load --yes --force").status == 0
    assert [each.state for each in world.find("board")] == ["success"]


@only_on_3
@pytest.mark.parametrize(
    ("limit", "catchup", "warns"), [(1, False, True), (1, True, False), (3, False, False)]
)
def test_it_warns_of_losing_scheduled_runs(world, clear, limit, catchup, warns):
    world.dag("ticks", max_active_runs=limit, catchup=catchup).task("work")
    world.play(2).play(1)

    said = clear("ticks work --dry-run --since 2000-01-01").out

    assert ("may lose scheduled runs" in said) == warns


@only_on_3
@pytest.mark.parametrize(
    ("is_deployed", "pinned", "commit"),
    [(False, False, "bad"), (True, False, "good"), (True, True, "bad")],
)
def test_the_preview_gives_the_version_that_will_run(
    world, clear, clearing, is_deployed, pinned, commit
):
    dag = world.dag("ingest", version=DagVersion(1, "bad")).task("load")
    dag.extra = {"rerun_with_latest_version": False} if pinned else {}
    world.breaks("ingest.load")
    world.play()
    if is_deployed:
        dag.deploy(bundle_version="good")

    said = words(clear("ingest load --yes").out)

    assert f", commit {commit}" in said
    assert ("the one that failed" in said) == (commit == "bad")
    assert clearing.writes[0][1]["run_on_latest_version"] is not pinned


@only_on_3
def test_it_is_not_all_green_while_something_is_left_red(broken, clear):
    broken.dags["dashboard"].tags = ["triage/record_only"]

    ending = clear("ingest load --yes --wait").out.partition("Cleared ")[2]

    assert "All green" not in ending
    assert f"dashboard, {broken.find('dashboard')[-1].run.run_id}: wait_for_aggregate" in words(
        ending
    )


@only_on_3
def test_a_time_out_says_what_it_waits_for(world, clear):
    world.dag("ingest", max_active_runs=1).task("load")
    world.breaks("ingest.load")
    world.play(1).breaks("ingest.load", state="running")
    busy = world.play(0).find("ingest")[-1].run

    result = clear("ingest load --yes --wait --timeout 0.01s --stuck-after 9d")

    assert result.status == 1
    assert f"queued behind {busy.run_id}, since max_active_runs is 1" in words(result.out)


@only_on_3
@pytest.mark.parametrize("glob", ["rollup", "rollup.wait_*", "wait_for_load"])
def test_an_excluded_branch_is_left_out_with_all_below_it(broken, clear, clearing, glob):
    assert clear(f"ingest load --yes --exclude {glob}").status == 0
    assert names(clearing.cleared) == {name for name in CHAIN if name.startswith("ingest")}


@only_on_3
def test_a_mistyped_exclude_clears_nothing(broken, clear, clearing):
    result = clear("ingest load --yes --exclude rolup")

    assert (result.status, clearing.writes, "did you mean rollup" in result.err) == (2, [], True)


@only_on_3
def test_max_runs_limits_the_runs_in_flight(world, clear, clearing, monkeypatch):
    story(world)
    play_days(world, range(6), range(5, 0, -1))
    clearing.eager, in_flight = False, []

    def pause(_):
        in_flight.append(world.count_runs("queued", "running")["ingest"])
        world.settle()

    monkeypatch.setattr(waiting.time, "sleep", pause)

    assert (clear("ingest load --yes --max-runs 2").status, not_green(world)) == (0, set())
    assert in_flight[:3] == [2, 2, 1]


@only_on_3
def test_one_clear_for_an_incident(world, clear, triage):
    for number in range(6):
        world.dag(f"feed{number}").task("load").task("publish", ["load"])
    world.dag("other").task("load")
    world.play(2).breaks("other.load", "ValueError: no rows")
    for number in range(6):
        world.breaks(
            f"feed{number}.load", "AirflowNotFoundException: The conn_id `dwh` isn't defined"
        )
    world.play(1).mend()
    command = re.search(r"triage clear (--incident [\w-]+)", triage("report").out)[1]

    assert (clear(f"{command} --yes").status, not_green(world)) == (0, {"other.load"})


@only_on_3
def test_a_pasted_link_takes_what_is_red_in_its_run(world, clear, clearing):
    world.dag("regions").task("copy", mapped=3)
    world.breaks("regions.copy", index=1)
    failed = world.play(2).play(1).find("regions")[-2]
    path = f"/dags/regions/runs/{failed.run.run_id}/tasks/copy"
    world.mend()

    assert clear(f"https://staging.example.com{path} --yes").status == 2
    assert (clear(f"{URL}{path} --yes").status, clearing.cleared) == (0, [failed])


def test_what_a_soft_fail_sensor_skipped_and_echoes_run_again(world, clear):
    first = world.dag("first").task("load").task("mail", ["load"], rule="all_done")
    world.dag("second").sensor("wait", "first.load", soft_fail=True).task("publish", ["wait"])
    world.dag("third").sensor("wait", "second.publish")
    for task_id in first.tasks:
        world.breaks(f"first.{task_id}")
    world.play().mend()

    assert clear("first load --yes").status == 0
    assert {each.state for each in world.instances} == {"success"}


@only_on_3
def test_the_command_of_every_finding_is_accepted_and_changes_something(world, triage, clearing):
    story(world)
    world.dag("guarded", tags=["triage/record_only"]).task("pay")
    world.dag("-odd.name").task("group.run", mapped=2)
    world.dag("healed").task("load").task("publish", ["load"])
    world.dag("lost").sensor("wait", "ingest.extract", delta=timedelta(minutes=7))
    world.dag("files").task("wait", operator="FileSensor")
    world.dag("hung").task("crunch")
    for name in ("ingest.load", "guarded.pay", "-odd.name.group.run", "healed.load"):
        world.breaks(name, f"ValueError: {name} is {len(name)} wrong")
    world.breaks("files.wait", state="up_for_reschedule")
    world.breaks("hung.crunch", state="running")
    world.play(2).mend()
    world.clear(world.find("healed.load"))
    world.settle()
    findings = triage("report", "--format", "json").findings
    commands = {name: each["command"] for name, each in findings.items() if each["command"]}
    assert commands.keys() >= {"ingest.load", "-odd.name.group.run", "healed.load"}

    for name, command in commands.items():
        before = len(clearing.cleared)
        result = triage("clear", "--yes", *shlex.split(command)[2:])
        assert (result.status, len(clearing.cleared) > before) == (0, True), name
