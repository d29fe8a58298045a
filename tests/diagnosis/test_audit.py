"""`triage audit`."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fake_airflow.assets import Alias, Assets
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
    due = world.now.replace(hour=0, minute=0, second=0, microsecond=0) - 9 * DAY
    world.dag("forgotten", paused=True, catchup=catchup, next_date=due, next_due=due).task("work")

    found = risks(triage)

    assert {key: each["catch_up_runs"] for key, each in found.items()} == {
        ("never_unpaused", "forgotten"): runs
    }


def test_a_paused_dag_that_misses_runs_says_when_it_last_ran(triage, airflow, world):
    world.dag("ancient").task("work")
    world.play(days_ago=200).dags["ancient"].paused = True
    world.dag("recent").task("work")
    world.dag("finished", end_date=world.now - 30 * DAY).task("work")
    world.dag("parked", tags=["triage/no_triage"]).task("work")
    for dag in world.play(days_ago=20).dags.values():
        dag.paused = True

    found = {key: each["last_run"] and each["last_run"][:10] for key, each in risks(triage).items()}

    assert found == {
        ("left_paused", "ancient"): None,
        ("left_paused", "recent"): str((world.now - 20 * DAY).date()),
    }
    assert "It has not run for over 100d" in triage("audit").out


def test_an_asset_that_nothing_has_updated_is_named_with_the_nearest(triage, airflow, world):
    assets = Assets(world)
    for name in ("orders", "failing", "skipping"):
        world.dag(name).task("make")
        assets.outlet(f"{name}.make", name)
    for name in ("orders", "ordres", "failing", "skipping", "by_api", Alias("exports")):
        assets.consumer(f"on_{getattr(name, 'name', name)}", name).task("use")
    world.breaks("failing.make")
    world.breaks("skipping.make", state="skipped")
    assets.update("by_api")
    world.play()

    found = {
        dag_id: (each["asset"], each["nearest"]) for (_, dag_id), each in risks(triage).items()
    }

    assert found == {
        "on_ordres": ("ordres", "orders"),
        "on_skipping": ("skipping", None),
        "on_exports": ("exports", None),
    }
    assert "The nearest name is orders." in " ".join(triage("audit").out.split())


@pytest.mark.parametrize("major", [3])
def test_an_asset_that_a_watcher_has_yet_to_update_is_no_risk(triage, airflow, world):
    assets = Assets(world)
    assets.consumer("inbox", "file://inbox").task("use")
    assets.watched.add("file://inbox")

    assert risks(triage) == {}


def test_work_that_can_never_start_is_named_before_any_run(triage, airflow, world):
    dag = world.dag("crunch", schedule=None).task("fine")
    dag.task("left", pool="default_pol").task("right", pool="default_pol")

    (risk,) = risks(triage).values()

    assert (risk["check"], risk["reason"]) == ("never_starts", "no_such_pool")
    assert risk["task_ids"] == ["left", "right"]
    assert "default_pol" in triage("audit").out
    assert "default_pol" in triage("explain", "crunch", "left").out
    assert "default_pol" not in triage("explain", "crunch", "fine").out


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


def test_owners_are_those_that_bugs_would_go_to(triage, airflow, world, major):
    """Only Airflow 3 gives a DAG's `email` before a task has failed."""
    world.dag("emailed", owner="airflow", default_args={"email": ["ada@example.com"]}).task("work")
    world.dag("named", owner="Ada <ada@example.com>").task("work")
    world.dag("assigned", owner="team").task("work")

    found = risks(triage, yaml="rules: [{dag: assigned, assign: bo@example.com}]")

    wanted = {("unreachable_owner", "airflow"): ["emailed"]} if major == 2 else {}
    assert {key: each["dags"] for key, each in found.items()} == wanted


def test_a_reader_needs_no_bugzilla_key(triage, airflow, world, standin, monkeypatch):
    world.dag("ingest").task("load")
    world.breaks("ingest.load")
    world.play()
    triage("run")
    monkeypatch.delenv("TRIAGE_BUGZILLA__API_KEY")

    assert risks(triage) == {}
    assert triage("explain", "ingest.load", "--format", "json").json["bug"] == 1


@pytest.mark.parametrize(
    ("schedule", "zone", "count"),
    [
        ("@daily", "UTC", 8),
        ("0 0 * * 1-5", "UTC", 6),
        ("0 19 * * *", "America/New_York", 8),
        ("0 1 * * *", "UTC", 8),  # Airflow 2 gives UTC for a DAG in Berlin.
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
