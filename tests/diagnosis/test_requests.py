"""How many requests a diagnosis takes, on generated fleets."""

from datetime import timedelta

import pytest

from sandbox.bench.checks import request_budget
from sandbox.fleet import day_named, generate
from tests.diagnosis.harness import blocked, by_title, diagnose
from tests.fake_airflow import FakeAirflow, fleet_world, story


def played(name, seed, scale):
    fleet = generate(seed, scale)
    day, world = day_named(fleet, name, seed), fleet_world(fleet)
    for root in day.roots:
        world.breaks(".".join(root))
    return fleet, day, world.play()


def test_a_quiet_day_takes_at_most_15_requests(major):
    airflow = FakeAirflow(played("quiet", 0, scale=1)[2], major)

    assert not diagnose(airflow).findings
    assert len(airflow.requests) <= 15


def test_sensors_that_have_only_begun_to_wait_cost_nothing(major):
    world = story()
    world.breaks("ingest.extract", state="running")
    airflow = FakeAirflow(world.play(days_ago=0), major)

    assert not diagnose(airflow).findings
    assert len(airflow.requests) <= 15


@pytest.mark.parametrize("seed", range(20))
def test_requests_stay_within_the_budget(seed):
    """20, plus 3 for each root, 1 for each affected sensor and DAG, and the pages of long lists."""
    fleet, day, world = played("ordinary" if seed % 4 else "outage", seed, scale=0.15)
    airflow = FakeAirflow(world, major=2 + seed // 4 % 2)

    found = {title: blocked(finding) for title, finding in by_title(diagnose(airflow)).items()}

    assert found == {".".join(root): set(map(".".join, keys)) for root, keys in day.roots.items()}
    assert len(airflow.requests) <= request_budget(fleet, day)


@pytest.mark.parametrize("has_stale_dates", [False, True])
def test_a_long_list_comes_in_one_batch_unless_that_would_miss_something(has_stale_dates):
    """What fails again after a clear keeps its old end date, which the batch filters by."""
    _, day, world = played("outage", 0, scale=0.15)
    red = [each for each in world.instances if each.state == "upstream_failed"]
    for each in red[-30:] if has_stale_dates else ():
        each.end -= timedelta(days=30)
    airflow = FakeAirflow(world, major=3)

    (finding,) = diagnose(airflow).findings

    assert len(finding.blocks) == len(*day.roots.values())
    pages = airflow.requests.count(("GET", "/api/v2/dags/~/dagRuns/~/taskInstances"))
    assert (pages > 1) == has_stale_dates
