"""The benchmark's fleets, and the answers that it holds `triage` to."""

import json
from collections import Counter
from datetime import timedelta

import pytest

from sandbox.bench.checks import WrongAnswer, check_clear, check_report
from sandbox.bench.logs import own_error
from sandbox.fleet import (
    Key,
    day_named,
    failing_for_a_week,
    frequent_fleet,
    from_topology,
    generate,
    play,
)

LOAD, TIDY = Key("ingest", "load"), Key("rollup", "tidy")
WAIT, SUM = Key("rollup", "wait"), Key("rollup", "sum")


@pytest.fixture(scope="module")
def fleet():
    return generate(seed=1)


@pytest.fixture
def pair():
    """Two DAGs, of which the first is known only from the sensor that awaits it."""
    marker = {"kind": "marker", "upstream": ["load"], "external": list(WAIT)}
    sensor = {"kind": "external_sensor", "external": list(LOAD), "execution_delta_s": 5400}
    ingest = {"load": {"kind": "work", "upstream": []}, "marker": marker}
    rollup = {
        "wait": {**sensor, "upstream": []},
        "tidy": {"kind": "work", "upstream": []},
        "sum": {"kind": "work", "upstream": ["wait", "tidy"]},
    }
    return from_topology(
        {
            "ingest": {"owner": "ada", "schedule": None, "tags": [], "tasks": ingest},
            "rollup": {"owner": "bo", "schedule": "30 2 * * *", "tags": [], "tasks": rollup},
        }
    )


def test_a_fleet_has_the_stated_size(fleet):
    kinds = Counter(task.kind for task in fleet.tasks.values())

    assert (len(fleet.dags), kinds.total(), kinds["external_sensor"]) == (160, 2800, 600)


def test_the_seed_alone_decides_the_fleet():
    assert generate(3, scale=0.1) == generate(3, scale=0.1) != generate(4, scale=0.1)


def test_a_scale_too_small_for_a_fleet_is_refused():
    with pytest.raises(ValueError, match="too few DAGs"):
        generate(scale=0.01)


def test_each_marker_points_at_a_sensor_that_awaits_its_task(fleet):
    markers = {key: task for key, task in fleet.tasks.items() if task.kind == "marker"}

    assert markers
    for key, marker in markers.items():
        assert fleet.upstream(key) == [fleet.awaited(marker.external)]
        assert fleet.delta(key) == -fleet.delta(marker.external)


def test_nothing_is_red_on_a_quiet_day(fleet):
    assert day_named(fleet, "quiet").red == []


@pytest.mark.parametrize("seed", range(3))
def test_an_ordinary_day_has_ten_roots_that_share_no_dag(fleet, seed):
    roots = day_named(fleet, "ordinary", seed).roots
    touched = [{key.dag_id for key in (root, *blocked)} for root, blocked in roots.items()]

    assert len(roots) == 10
    assert sum(map(len, touched)) == len(set().union(*touched))


def test_an_outage_turns_most_of_the_fleet_red_from_one_root(fleet):
    day = day_named(fleet, "outage")

    assert len(day.roots) == 1
    assert len(day.red) > len(fleet.tasks) / 2


def test_a_dag_with_no_schedule_runs_when_its_sensors_expect(pair):
    assert pair.dags["ingest"].time == timedelta(hours=1)
    assert pair.delta(WAIT) == timedelta(minutes=90)


def test_a_failure_crosses_sensors_and_markers_do_not_count_as_blocked(pair):
    day = play(pair, [LOAD])

    assert day.roots == {LOAD: {WAIT, SUM}}
    assert day.states[WAIT] == "failed"
    assert day.states[SUM] == day.states[Key("ingest", "marker")] == "upstream_failed"


def test_a_task_can_be_blocked_by_two_roots(pair):
    assert play(pair, [LOAD, TIDY]).roots == {LOAD: {WAIT, SUM}, TIDY: {SUM}}


def test_a_task_that_never_ran_is_no_root(pair):
    assert play(pair, [LOAD, SUM]).roots.keys() == {LOAD}


def test_the_benchmark_accepts_only_a_report_with_every_blocked_task(pair):
    def report(*blocked):
        finding = {
            "task_id": "load",
            "cause": {"line": own_error(LOAD).message},
            "blocks": [key._asdict() for key in blocked],
        }
        group = {"dag_id": "ingest", "findings": [finding]}
        return json.dumps({"complete": True, "groups": [group]})

    day = play(pair, [LOAD])

    check_report(report(WAIT, SUM), day)
    with pytest.raises(WrongAnswer, match="1 missing"):
        check_report(report(WAIT), day)


def test_the_benchmark_accepts_only_a_clear_of_every_run_that_failed():
    fleet = frequent_fleet()
    day, load = failing_for_a_week(fleet), Key("hourly_ingest", "load")
    one_run = [load, Key("hourly_rollup", "wait"), Key("hourly_rollup", "sum")]

    def preview(runs):
        return json.dumps({"instances": [key._asdict() for key in one_run] * runs})

    check_clear(preview(7 * 24), fleet, day, load)
    with pytest.raises(WrongAnswer, match="3 missing"):
        check_clear(preview(7 * 24 - 1), fleet, day, load)
