"""`triage audit`."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fake_airflow.world import DAY
from triage.snapshot.schedules import runs_between


def risks(triage, **options):
    result = triage("audit", "--format", "json", **options)
    assert result.status == 0
    return {(each["check"], each["dag_id"] or each["owner"]): each for each in result.json["risks"]}


@pytest.mark.parametrize(("catchup", "runs"), [(True, 10), (False, 1)])
def test_a_dag_that_was_never_unpaused_says_what_unpausing_starts(
    triage, airflow, world, catchup, runs
):
    world.dag("was_running").task("work")
    world.play()
    world.dags["was_running"].paused = True
    due = world.now.replace(hour=0, minute=0, second=0, microsecond=0) - 9 * DAY
    world.dag("forgotten", paused=True, catchup=catchup, next_date=due, next_due=due).task("work")

    found = risks(triage)

    assert {key: each["catch_up_runs"] for key, each in found.items()} == {
        ("never_unpaused", "forgotten"): runs
    }


def test_a_first_run_that_is_not_due_says_when_it_is(triage, airflow, world):
    world.dag("rare").task("work")
    world.play(days_ago=200)
    dag = world.dag("monthly", next_due=world.now + 20 * DAY).task("work")

    found = risks(triage)

    assert {key: each["first_run"] for key, each in found.items()} == {
        ("not_due_yet", "monthly"): dag.next_due.isoformat()
    }


@pytest.mark.parametrize("slow", [("up.work", "down.wait"), ("down.wait",)])
def test_a_dag_is_early_only_if_its_target_finishes_after_it_starts(triage, airflow, world, slow):
    world.dag("up").task("work")
    world.dag("down").sensor("wait", "up.work")
    for days_ago in (4, 3, 2):
        world.play(days_ago)
    for name in slow:
        for instance in world.find(name):
            instance.end += timedelta(hours=2)

    waits = {key: each["usual_wait_seconds"] for key, each in risks(triage).items()}

    assert waits == ({("scheduled_early", "down"): 7200} if "up.work" in slow else {})


def test_owners_with_no_working_account_are_listed(triage, airflow, world, standin):
    owners = ["ada@example.com", "ghost@example.com", "disabled@example.com", "team", "mapped"]
    for number, owner in enumerate(owners):
        world.dag(f"dag{number}", owner=owner).task("work")

    found = risks(triage, yaml="owners: {mapped: bo@example.com}")

    assert {owner for _, owner in found} == {"ghost@example.com", "disabled@example.com", "team"}
    assert "Owners who cannot be reached" in triage("audit").out
    assert not standin.writes


@pytest.mark.parametrize(
    ("schedule", "zone", "count"),
    [
        ("@daily", "UTC", 8),
        ("0 0 * * 1-5", "UTC", 6),
        ("0 19 * * *", "America/New_York", 8),
        ("6:00:00", "UTC", 29),
        ("2 days, 0:00:00", "UTC", 4),
        ("@once", "UTC", 1),
        ("* * * * *", "UTC", 10_000),
        ("after work days", "UTC", None),
    ],
)
def test_runs_are_counted_for_each_kind_of_schedule(schedule, zone, count):
    monday = datetime(2026, 12, 7, tzinfo=UTC)

    assert runs_between(schedule, zone, monday, monday + 7 * DAY) == count
