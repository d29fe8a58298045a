"""DAGs that are scheduled on assets: what blocks them, and when they count as stopped."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.diagnosis.harness import blocked, by_title, diagnose, recorded_runs_of, said
from tests.fake_airflow import FakeAirflow, World, story
from tests.fake_airflow.assets import Alias, Assets, Ref, all_of, any_of

DAY = timedelta(days=1)
TIER_1 = {"owner": "di@example.com", "tags": ["impact/tier_1"]}


@pytest.fixture
def world():
    """It is noon, so that a day's runs are twelve hours old."""
    return World(now=datetime(2026, 3, 10, 12, tzinfo=UTC))


@pytest.fixture
def assets(world):
    assets = Assets(world)
    for name in ("orders", "customers"):
        world.dag(name).task("extract").task("make", after=["extract"])
        assets.outlet(f"{name}.make", f"s3://{name}")
    return assets


@pytest.fixture
def look(world, major):
    return lambda *records, **settings: diagnose(
        FakeAirflow(world, major), *records, now=world.now, **settings
    )


def blocks_of(diagnosis):
    return {title: blocked(finding) for title, finding in by_title(diagnosis).items()}


def chain(assets, length):
    uri = "s3://orders"
    for number in range(length):
        fields = TIER_1 if number == length - 1 else {}
        assets.consumer(f"stage{number}", uri, **fields).task("make")
        assets.outlet(f"stage{number}.make", uri := f"s3://stage{number}")


def test_a_failed_producer_blocks_every_dag_downstream_and_takes_their_tier(world, assets, look):
    chain(assets, 3)
    world.advance(2 * DAY).breaks("orders.extract")
    world.advance(DAY)

    (finding,) = look().findings

    assert (finding.title, finding.policy.tier) == ("orders.extract", 1)
    assert [(each.dag_id, each.task_id, each.via) for each in finding.blocks] == [
        ("orders", "make", (("orders", "extract"),)),
        ("stage0", None, (("orders", "make"),)),
        ("stage1", None, (("stage0", None),)),
        ("stage2", None, (("stage1", None),)),
    ]


def test_a_failure_in_a_run_that_an_asset_started_blocks_the_next_dag(world, assets, look):
    chain(assets, 2)
    world.breaks("stage0.make")
    world.advance(DAY)

    assert blocks_of(look()) == {"stage0.make": {"stage1"}}


def test_a_long_chain_is_read_in_a_few_batches(world, assets):
    chain(assets, 150)
    world.breaks("orders.make")
    airflow = FakeAirflow(world.advance(DAY), major=3)

    (finding,) = diagnose(airflow, now=world.now).findings

    assert len(finding.blocks) == 150
    assert sum(path.endswith("/list") for _, path in airflow.requests) <= 12


@pytest.mark.parametrize(
    ("condition", "broken", "is_blocked"),
    [
        (all_of("s3://orders", "s3://customers"), ["orders"], True),
        (any_of("s3://orders", "s3://customers"), ["orders"], False),
        (any_of("s3://orders", "s3://customers"), ["orders", "customers"], True),
        (any_of("s3://orders", "s3://never_made"), ["orders"], True),
        (all_of("s3://customers", any_of("s3://orders", "s3://customers")), ["orders"], False),
    ],
)
def test_and_and_or(world, assets, look, condition, broken, is_blocked):
    assets.consumer("revenue", condition).task("use")
    world.advance(DAY)
    for name in broken:
        world.breaks(f"{name}.make")
    world.advance(DAY)

    wanted = {"revenue"} if is_blocked else set()
    assert blocks_of(look()) == {f"{name}.make": wanted for name in broken}


def test_an_asset_that_has_arrived_blocks_nothing_though_its_producer_fails(world, assets, look):
    world.dags["customers"].schedule = "0 0 1 * *"
    assets.consumer("revenue", all_of("s3://orders", "s3://customers")).task("use")
    world.advance(DAY).breaks("orders.make")
    world.advance(DAY)

    assert blocks_of(look()) == {"orders.make": set()}


@pytest.mark.parametrize("fields", [{"paused": True}, {"schedule": "daily"}])
def test_a_consumer_that_is_paused_or_also_runs_by_time_is_not_blocked(world, assets, look, fields):
    assets.consumer("revenue", "s3://orders", **fields).task("use")
    world.breaks("orders.make")
    world.advance(DAY)

    assert blocks_of(look()) == {"orders.make": set()}


def test_a_failure_before_the_last_success_blocks_nothing(world, assets, look):
    chain(assets, 1)
    world.breaks("orders.make")
    world.advance(DAY).mend()
    world.advance(DAY)

    assert blocks_of(look()) == {"orders.make": set()}


def test_a_producer_that_was_killed_and_has_no_end_date_blocks_too(world, assets, look):
    chain(assets, 1)
    world.advance(DAY).breaks("orders.make")
    world.advance(DAY).find("orders.make")[-1].end = None

    assert blocks_of(look()) == {"orders.make": {"stage0"}}


def test_a_hung_task_upstream_of_the_producer_blocks_the_consumer(world, assets, look):
    chain(assets, 2)
    world.advance(DAY).breaks("orders.extract", state="running")
    world.advance(DAY)

    assert blocks_of(look()) == {"orders.extract": {"orders.make", "stage0", "stage1"}}
    assert not look(stuck_after="1d").findings


def test_a_producer_that_waits_for_a_failure_blocks_the_consumer_at_once(world, assets, look):
    chain(assets, 2)
    world.dags["orders"].sensor("extract", "customers.make", fails_fast=False)
    world.breaks("customers.make")
    world.advance(DAY)

    wanted = {"orders.extract", "orders.make", "stage0", "stage1"}
    assert blocks_of(look(stuck_after="1d")) == {"customers.make": wanted}


def test_a_producer_whose_file_fails_to_import_blocks_the_consumer(world, assets, look):
    chain(assets, 1)
    world.advance(DAY).import_errors["orders.py"] = "SyntaxError: invalid syntax"
    world.dags["orders"].removed = True

    (finding,) = look().findings

    assert (finding.kind, blocked(finding)) == ("import_error", {"orders", "stage0"})


def test_an_alias_is_followed_to_the_task_that_last_updated_it(world, assets, look):
    assets.outlet("orders.extract", "s3://exports", alias="exports")
    assets.consumer("importer", Alias("exports")).task("use")
    world.advance(DAY).breaks("orders.extract")
    world.advance(DAY)

    assert blocks_of(look()) == {"orders.extract": {"orders.make", "importer"}}


def test_a_muted_producer_counts_only_if_it_starves_a_triaged_dag(world, assets, look):
    chain(assets, 1)
    for name in ("orders", "customers"):
        world.dags[name].tags = ["triage/no_triage"]
        world.breaks(f"{name}.make")
    world.advance(DAY)

    (finding,) = look().findings

    assert (finding.title, finding.owner, finding.policy.tier) == (
        "orders.make",
        TIER_1["owner"],
        1,
    )


def skip(world, assets):
    world.breaks("orders.make", state="skipped")


def pause(world, assets):
    world.dags["orders"].paused = True


def remove(world, assets):
    world.dags["orders"].removed = True


def drop_outlet(world, assets):
    del assets.outlets["orders.make"]


@pytest.mark.parametrize(
    ("stop", "reason"),
    [
        (skip, "producer_skips"),
        (pause, "producer_paused"),
        (remove, "producer_gone"),
        (drop_outlet, "producer_gone"),
    ],
)
def test_a_stopped_consumer_says_what_it_lacks_and_why(world, assets, look, stop, reason):
    chain(assets, 2)
    world.dags["stage0"].task("make", owner="bo@example.com")
    stop(world.advance(3 * DAY), assets)
    assert not look().findings
    world.advance(2 * DAY)

    (finding,) = look().findings

    assert (finding.title, finding.reason, finding.owner) == ("stage0", reason, "bo@example.com")
    assert (blocked(finding), finding.policy.tier, finding.command) == ({"stage1"}, 1, None)
    assert "s3://orders" in said(finding.verdict) and "orders.make" in said(finding.verdict)
    assert said(finding.advice) and finding.awaits == ("orders",)


@pytest.mark.parametrize("stop", [skip, pause, remove, drop_outlet])
def test_a_monthly_asset_raises_nothing_before_it_is_due(world, assets, look, stop):
    world.dags["orders"].schedule = "0 0 1 * *"
    chain(assets, 1)
    stop(world.advance(60 * DAY), assets)  # It is 9 May.
    world.advance(20 * DAY)

    assert not look().findings


def test_a_producer_that_skips_most_days_stops_only_when_it_skips_for_longer(world, assets, look):
    chain(assets, 1)
    for _ in range(2):
        world.mend()
        skip(world.advance(DAY), assets)
        world.advance(6 * DAY)
    assert not look().findings

    world.advance(9 * DAY)

    assert [finding.reason for finding in look().findings] == ["producer_skips"]


def test_a_producer_that_was_marked_as_a_success_has_updated_nothing(world, assets, look):
    chain(assets, 1)
    world.advance(DAY).breaks("orders.make")
    marked = world.advance(DAY).find("orders.make")[-1]
    marked.state = marked.run.state = "success"

    (finding,) = look().findings

    assert (finding.title, finding.reason) == ("stage0", "marked_as_success")
    assert marked.run.run_id in said(finding.verdict)


def test_a_task_that_gained_its_outlet_after_its_last_run_was_not_marked(world, assets, look):
    world.advance(DAY)
    assets.outlet("orders.extract", "s3://raw", since=world.now)
    assets.consumer("new", "s3://raw").task("use")

    assert not look().findings


@pytest.mark.parametrize(
    ("gaps", "silence", "has_stopped"),
    [
        ([1, 1, 1, 1], 4, True),
        ([1, 1, 3, 1, 1], 4, False),
        ([30, 31, 30], 40, False),
        ([0.01, 0.01, 0.01], 4, False),
        ([1, 0.1, 9, 0.2], 30, False),
    ],
)
def test_an_asset_from_outside_is_judged_by_its_rhythm(world, look, gaps, silence, has_stopped):
    assets = Assets(world)
    assets.consumer("inbox", "s3://inbox").task("use")
    for gap in [*gaps, silence]:
        world.settle()
        assets.update("s3://inbox")
        world.advance(gap * DAY)

    assert [finding.reason for finding in look().findings] == ["asset_silent"] * has_stopped


def test_a_cycle_of_assets_that_nobody_started_raises_nothing(world, assets, look):
    for name, other in (("ping", "pong"), ("pong", "ping")):
        assets.consumer(name, f"s3://{other}").task("make")
        assets.outlet(f"{name}.make", f"s3://{name}")

    assert not look().findings


def test_a_stopped_consumer_recovers_only_when_it_runs_again(world, assets, look):
    chain(assets, 1)
    pause(world.advance(2 * DAY), assets)
    world.advance(2 * DAY)
    recorded = recorded_runs_of(look())
    world.dags["orders"].paused = False
    world.breaks("orders.make")
    world.advance(DAY)
    assert not look(recorded).recoveries

    world.mend()
    world.advance(DAY)

    assert [subject.name for subject in look(recorded).recoveries] == ["stage0"]


def test_an_account_that_may_not_read_assets_has_a_gap_for_each_consumer(world, assets, look):
    chain(assets, 1)
    assets.is_forbidden = True

    assert [gap.dag_id for gap in look().gaps] == ["stage0"]


def test_a_password_in_an_asset_is_not_shown(world, assets, look):
    assets.outlet("orders.make", uri := "postgres://bot:fake-pw-81xk@db/orders")
    assets.consumer("revenue", uri).task("use")
    pause(world.advance(DAY), assets)
    world.advance(2 * DAY)

    (finding,) = look().findings

    assert "fake-pw-81xk" not in repr(finding) and "db/orders" in said(finding.verdict)


def test_a_fleet_with_no_assets_asks_for_none(major):
    airflow = FakeAirflow(story().play(), major)

    diagnose(airflow)

    assert not [path for _, path in airflow.requests if "asset" in path or "dataset" in path]


def test_a_quiet_day_costs_the_same_however_many_consumers_there_are(world, assets, major):
    chain(assets, 30)
    airflow = FakeAirflow(world.advance(2 * DAY), major)

    assert not diagnose(airflow, now=world.now).findings
    assert len(airflow.requests) <= 16


def test_a_producer_that_a_broken_task_would_have_triggered_blocks_its_consumer(
    world, assets, look
):
    chain(assets, 1)
    world.dags["orders"].schedule = None
    trigger = {"operator": "TriggerDagRunOperator", "templated": {"trigger_dag_id": "orders"}}
    world.dags["customers"].task("start_orders", after=["make"], **trigger)
    for _ in range(5):
        world.advance(DAY).trigger("orders", world.now)
    world.settle()
    world.breaks("customers.make")
    world.advance(4 * DAY)

    wanted = {"customers.start_orders", "orders", "stage0"}
    assert blocks_of(look()) == {"customers.make": wanted}


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize(
    ("needs", "broken", "is_blocked"),
    [(all_of, "customers", True), (all_of, "orders", True), (any_of, "orders", False)],
)
def test_a_ref_beside_a_plain_asset_counts(world, assets, look, needs, broken, is_blocked):
    """The list of assets does not say who needs one by `Asset.ref`."""
    assets.consumer("revenue", needs("s3://orders", Ref("s3://customers")), **TIER_1).task("add")
    world.play(days_ago=2).breaks(f"{broken}.make")
    world.play(days_ago=1)

    (finding,) = look().findings

    assert [task.dag_id for task in finding.blocks if not task.task_id] == ["revenue"] * is_blocked
