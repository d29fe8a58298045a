"""How a sensor is dated: from few logs, and from what is left when its logs are gone."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from sandbox.fleet import day_named, generate
from tests.diagnosis.harness import blocked, by_title, diagnose
from tests.fake_airflow import FakeAirflow, fleet_world, story
from tests.fake_airflow.clearing import Clearing
from tests.fake_airflow.world import DAY, RED
from triage.logs.pokes import read_wait
from triage.snapshot.fetcher import Fetcher

HOUR = timedelta(hours=1)
HOURLY, FIVE_MINUTES = "0 * * * *", "*/5 * * * *"


def logs_read(airflow):
    """Count them by task id."""
    return Counter(path.split("/")[-3] for _, path in airflow.requests if "/logs/" in path)


def pair(world, schedule="daily", **sensor):
    world.dag("up", schedule=schedule).task("work")
    down = world.dag("down", schedule=schedule, tags=["impact/tier_1"], max_active_runs=10_000)
    down.sensor("wait", "up.work", **sensor).task("use", ["wait"])


def play(world, days):
    for days_ago in range(days, 0, -1):
        world.play(days_ago - 0.5)
    return world


def sensor_under(finding):
    return next(task for task in finding.blocks if task.task_id == "wait")


@pytest.fixture
def rounds(monkeypatch):
    fetch, made = Fetcher._fetch_round, []
    monkeypatch.setattr(Fetcher, "_fetch_round", lambda *args: made.append(fetch(*args)))
    return made


@pytest.mark.parametrize("fails_fast", [True, False])
@pytest.mark.parametrize("schedule", [HOURLY, pytest.param(FIVE_MINUTES, marks=pytest.mark.slow)])
def test_a_week_of_failures_takes_at_most_3_logs_for_a_sensor(
    world, airflow, triage, schedule, fails_fast
):
    Clearing(airflow)
    pair(world, schedule, fails_fast=fails_fast)
    world.breaks("up.work")
    runs = len(play(world, 7).find("up.work"))

    (finding,) = diagnose(airflow).findings

    assert (sensor_under(finding).instances, sensor_under(finding).unconfirmed) == (runs, False)
    assert logs_read(airflow)["wait"] <= 3
    assert len(airflow.requests) <= 30 + runs // 20

    airflow.requests.clear()
    preview = triage("clear", "up", "work", "--dry-run", "--format", "json").json

    reached = preview["instances"] + preview["left_alone"]
    assert sum(each["task_id"] == "wait" for each in reached) == runs
    assert logs_read(airflow)["wait"] <= 3


@pytest.mark.parametrize("major", [2])
def test_a_wrong_delta_takes_at_most_3_logs_too(world, airflow):
    pair(world, HOURLY, delta=HOUR / 2, timeout=HOUR)
    play(world, 3).settle()

    (finding,) = diagnose(airflow).findings

    assert (finding.reason, len(finding.occurrences)) == ("no_such_run", 72)
    assert logs_read(airflow)["wait"] <= 3


@pytest.mark.parametrize("major", [2])
def test_what_a_week_of_failures_left_behind_takes_at_most_3_logs(world, airflow, triage):
    Clearing(airflow)
    pair(world, HOURLY)
    world.play(days_ago=3.5).breaks("up.work")
    play(world, 3).mend()
    world.clear([each for each in world.find("up.work") if each.state in RED])
    world.settle()

    (finding,) = diagnose(airflow).findings

    assert (finding.kind, sensor_under(finding).instances) == ("needs_clearing", 72)
    assert logs_read(airflow)["wait"] <= 3

    airflow.requests.clear()
    preview = triage("clear", "up", "work", "--dry-run", "--format", "json").json

    assert (len(preview["instances"]), logs_read(airflow)["wait"]) == (2 * 72, 2)


@pytest.mark.parametrize("major", [3])
def test_a_sensor_that_failed_on_its_target_needs_no_log_on_airflow_3(world, airflow):
    story(world).breaks("ingest.load")
    play(world, 3)

    diagnose(airflow)

    assert logs_read(airflow).keys() == {"load", "wait_for_publish"}


def test_day_seven_of_an_outage_takes_at_most_2_5_times_day_ones_requests(major):
    fleet = generate(0, 0.15)
    (root,) = day_named(fleet, "outage", 0).roots
    requests = {}
    for days in (1, 7):
        world = fleet_world(fleet)
        world.breaks(".".join(root))
        airflow = FakeAirflow(play(world, days), major)

        assert list(by_title(diagnose(airflow))) == [".".join(root)]
        requests[days] = len(airflow.requests)

    assert requests[7] <= 2.5 * requests[1]


@pytest.mark.parametrize("major", [2])
def test_where_the_ends_differ_it_reads_on_to_where_the_delta_changed(world, airflow):
    pair(world, HOURLY, fails_fast=False)
    world.breaks("up.work")
    world.play(days_ago=2)
    world.dags["down"].tasks["wait"].delta = HOUR / 2
    world.play(days_ago=1)

    found = by_title(diagnose(airflow))

    assert sensor_under(found["up.work"]).instances == 24
    assert len(found["down.wait"].occurrences) == 24
    assert logs_read(airflow)["wait"] <= 10


@pytest.mark.parametrize("major", [2])
def test_a_run_between_like_ends_that_failed_by_itself_is_read(world, airflow):
    pair(world)
    for days_ago in (3, 2, 1):
        world.breaks("up.work", state="success" if days_ago == 2 else "failed")
        world.play(days_ago)
    middle = world.find("down.wait")[1]
    middle.state = "failed"

    found = by_title(diagnose(airflow))

    assert (found["down.wait"].reason, sensor_under(found["up.work"]).instances) == (
        "upstream_fine",
        2,
    )


@pytest.mark.parametrize("major", [2])
def test_an_hourly_sensor_on_a_daily_dag_takes_few_logs(world, airflow, monkeypatch):
    world.dag("up").task("work")
    world.dag("down", schedule=HOURLY).sensor("wait", "up.work")
    monkeypatch.setattr(world, "awaited_date", lambda ti: ti.run.logical_date.replace(hour=0))
    world.breaks("up.work")
    play(world, 3)

    (finding,) = diagnose(airflow).findings

    assert (sensor_under(finding).instances, logs_read(airflow)["wait"]) == (72, 2)


def chain(world, length):
    world.dag("dag0").task("work")
    for number in range(1, length):
        world.dag(f"dag{number}").sensor("wait", f"dag{number - 1}.work").task("work", ["wait"])
    world.breaks("dag0.work")
    return world.play()


def test_a_chain_of_40_dags_takes_few_rounds(world, airflow, triage, rounds):
    Clearing(airflow)
    chain(world, 40)

    assert len(diagnose(airflow).findings[0].blocks) == 78
    assert len(rounds) <= 12

    rounds.clear()
    preview = triage("clear", "dag0", "work", "--dry-run", "--format", "json")

    assert len(preview.json["instances"]) == 79
    assert len(rounds) <= 20


def test_what_a_cleared_chain_of_40_dags_left_behind_takes_few_rounds(world, airflow, rounds):
    chain(world, 40).mend()
    world.clear([ti for ti in world.instances if ti.state in RED and ti.run.dag.dag_id != "dag39"])
    world.settle()

    (finding,) = diagnose(airflow).findings

    assert (finding.title, blocked(finding)) == ("dag0.work", {"dag39.wait", "dag39.work"})
    assert len(rounds) <= 30


def lose_evidence(sensors):
    for sensor in sensors:
        sensor.logs.clear()
        sensor.xcoms.clear()


def test_a_sensor_that_failed_with_its_target_needs_no_log(world, airflow):
    pair(world)
    world.breaks("up.work")
    lose_evidence(world.play().find("down.wait"))

    diagnosis = diagnose(airflow)

    (finding,) = diagnosis.findings
    assert (blocked(finding), finding.policy.tier) == ({"down.wait", "down.use"}, 1)
    assert diagnosis.complete


def test_a_waiting_sensor_with_no_log_takes_the_offset_of_its_last_success(world, airflow):
    pair(world, delta=DAY, fails_fast=False)
    world.dags["down"].paused = True
    world.play(days_ago=3)
    world.dags["down"].paused = False
    world.breaks("up.work")
    world.play(days_ago=2).mend()
    lose_evidence(world.play(days_ago=1).find("down.wait")[-1:])

    (finding,) = diagnose(airflow).findings

    assert (finding.title, sensor_under(finding).unconfirmed) == ("up.work", False)


def test_a_waiting_sensor_that_nothing_dates_is_unconfirmed(world, airflow):
    pair(world, fails_fast=False)
    world.breaks("up.work")
    lose_evidence(world.play().find("down.wait"))

    diagnosis = diagnose(airflow)

    (finding,) = diagnosis.findings
    assert (sensor_under(finding).unconfirmed, diagnosis.complete) == (True, True)


def test_a_sensor_whose_pod_was_killed_before_it_logged_is_filed(world, airflow):
    pair(world)
    (sensor,) = world.play().find("down.wait")
    sensor.state = "failed"
    lose_evidence([sensor])

    diagnosis = diagnose(airflow)

    (finding,) = diagnosis.findings
    assert (finding.title, finding.withheld, diagnosis.complete) == ("down.wait", None, True)


@pytest.mark.parametrize("fails_fast", [True, False])
@pytest.mark.parametrize("major", [2])
def test_a_503_for_a_log_is_a_gap_but_the_root_keeps_its_list_and_tier(world, airflow, fails_fast):
    pair(world, fails_fast=fails_fast)
    world.breaks("up.work")
    world.play()
    airflow.routes = {"GET .*/wait/logs/1": lambda _: httpx.Response(503)} | airflow.routes

    diagnosis = diagnose(airflow)

    (finding,) = diagnosis.findings
    assert (blocked(finding), finding.policy.tier) == ({"down.wait", "down.use"}, 1)
    assert (finding.withheld, diagnosis.complete) == (None, False)


POKE = "Poking for tasks ['load'] in dag up on 2026-03-01T00:00:00+00:00 ... "
BEGAN = datetime(2026, 3, 2, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    ("log", "began"),
    [
        (f"[2026-03-02, 04:00:00 UTC] {POKE}", BEGAN),
        (f"INFO 2026-03-02 04:00:00,000 airflow.task: {POKE}", BEGAN),
        (json.dumps({"asctime": "2026-03-02 04:00:00,000", "message": POKE}), BEGAN),
        (json.dumps({"message": POKE}).replace("'", "\\u0027"), None),
        (POKE, None),
        (f"[2026-13-45T04:00:00+0000] Starting\n[2026-03-02T04:00:00+0000] {POKE}", BEGAN),
        (f"{POKE.replace('03-01', '13-45')}\n{POKE}", None),
    ],
)
def test_a_poke_is_read_in_any_format_and_past_a_time_that_is_invalid(log, began):
    wait = read_wait([log.encode()], finished=False)

    assert (str(wait.target), wait.began) == ("up.load", began)
    assert wait.target.dates == (datetime(2026, 3, 1, tzinfo=UTC),)


def test_a_bug_on_a_sensor_lives_on_when_retention_deletes_its_log(world, airflow, standin, triage):
    pair(world, delta=HOUR, timeout=HOUR)
    world.play().settle()
    assert triage("run").status == 0
    lose_evidence(world.find("down.wait"))

    assert triage("run").status == 0
    assert [bug.resolution for bug in standin.bugs.values()] == [""]
