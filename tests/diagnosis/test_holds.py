"""Deadlocks, slots, work that can never start, and waits that somebody meant."""

import tomllib
from datetime import timedelta
from pathlib import Path

import pytest

from tests.diagnosis.harness import blocked, by_title, diagnose, recorded_runs_of, said
from tests.fake_airflow import FakeAirflow
from tests.fake_airflow.holds import Holds
from tests.fake_airflow.world import DAY

HOUR = timedelta(hours=1)
TEN_MINUTES_AGO = {"days_ago": 10 / 1440}


def reasons(diagnosis):
    return {title: finding.reason for title, finding in by_title(diagnosis).items()}


def aside(diagnosis):
    assert not diagnosis.findings
    return {said(each.rule) for each in diagnosis.set_aside}


def starts_run(operator, run):
    operator.templated["trigger_dag_id"] = run.dag.dag_id
    operator.xcoms["trigger_run_id"] = run.run_id


def test_later_runs_that_hold_every_run_slot_are_a_deadlock_at_once(world, airflow):
    world.dag("balance", max_active_runs=2).task("carry", depends_on_past=True)
    world.breaks("balance.carry")
    world.play(days_ago=3).play(days_ago=2).play(days_ago=1)
    first = world.find("balance")[0]
    world.clear([first])
    world.settle()

    (finding,) = diagnose(airflow, stuck_after=30 * DAY).findings

    assert (finding.title, finding.reason, finding.command) == ("balance.carry", "deadlock", None)
    assert [each.run_id for each in finding.occurrences] == [first.run.run_id]
    assert "max_active_runs to 3" in said(finding.advice)


def sensor_holds_the_pool(world, slots):
    world.pools["one"] = slots
    world.dag("reader", owner="bo@example.com").sensor(
        "wait", "source.load", pool="one", mode="poke"
    )
    if slots > 1:
        world.dag("other").task("work", pool="one")
    world.dag("source").task("load", pool="one")


def test_a_sensor_that_holds_its_targets_slot_is_a_deadlock_for_its_owner(world, airflow):
    sensor_holds_the_pool(world, slots=1)
    world.play(**TEN_MINUTES_AGO)

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.reason) == ("reader.wait", "deadlock")
    assert (finding.owner, finding.also_tell) == ("bo@example.com", ("ada@example.com",))
    assert (blocked(finding), finding.command) == ({"source.load"}, None)
    assert "pool one" in said(finding.verdict)
    assert 'mode="reschedule"' in said(finding.advice)


def test_a_slot_that_one_holder_will_free_makes_no_deadlock(world, airflow):
    sensor_holds_the_pool(world, slots=2)
    world.breaks("other.work", state="running")
    world.play(**TEN_MINUTES_AGO)

    assert not diagnose(airflow).findings


def test_a_wait_that_a_hung_holder_keeps_shut_goes_under_that(world, airflow):
    sensor_holds_the_pool(world, slots=2)
    world.breaks("other.work", state="running")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert (finding.title, blocked(finding)) == ("other.work", {"source.load", "reader.wait"})


def test_a_sensor_that_gets_no_slot_for_its_next_poke_goes_under_the_holder(world, airflow):
    world.pools["one"] = 1
    world.dag("reader").sensor("wait", "source.load", pool="one")
    world.dag("source").task("load").task("crunch", ["load"], pool="one")
    world.breaks("source.crunch", state="running")
    (sensor,) = world.play().find("reader.wait")
    sensor.state, sensor.run.state = "scheduled", "running"

    (finding,) = diagnose(airflow).findings

    assert (finding.title, blocked(finding)) == ("source.crunch", {"reader.wait"})


def test_a_sensor_in_the_middle_of_one_poke_holds_nothing_for_good(world, airflow):
    sensor_holds_the_pool(world, slots=1)
    (sensor,) = world.play(**TEN_MINUTES_AGO).find("reader.wait")
    sensor.start = world.now

    assert not diagnose(airflow).findings


@pytest.mark.parametrize(("needs", "is_blocked"), [(1, False), (2, True)])
def test_a_hung_holder_blocks_only_what_the_other_slots_cannot_serve(
    world, airflow, needs, is_blocked
):
    world.pools["two"] = 2
    for name in ("hung", "healthy"):
        world.dag(name).task("work", pool="two")
        world.breaks(f"{name}.work", state="running")
    world.dag("waiter").task("work", pool="two", pool_slots=needs)
    world.play().find("healthy")[0].start = world.now - HOUR

    found = by_title(diagnose(airflow))

    assert blocked(found["hung.work"]) == ({"waiter.work"} if is_blocked else set())
    assert found.keys() - {"hung.work"} == (set() if is_blocked else {"waiter.work"})


@pytest.mark.parametrize(
    ("limit", "extra"),
    [("max_active_tasks", {"max_active_tasks": 1}), ("parallelism", {})],
)
def test_a_sensor_that_fills_another_limit_is_a_deadlock(world, airflow, limit, extra):
    world.dag("narrow", extra=extra).sensor("wait", "narrow.work", mode="poke").task("work")
    world.breaks("narrow.work", state="scheduled")
    world.play(**TEN_MINUTES_AGO)

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.reason) == ("narrow.wait", "deadlock")
    assert limit in said(finding.advice)


def test_a_run_that_waits_for_the_run_that_it_triggered_behind_itself_is_a_deadlock(world, airflow):
    dag = world.dag("again", max_active_runs=1).task("repeat", operator="TriggerDagRunOperator")
    world.breaks("again.repeat", state="running")
    (operator,) = world.play(**TEN_MINUTES_AGO).find("again")
    starts_run(operator, world.add_run(dag, world.clock, run_type="manual"))

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.reason) == ("again.repeat", "deadlock")
    assert "max_active_runs to 2" in said(finding.advice)


def test_a_task_that_needs_only_one_parent_breaks_a_cycle(world, airflow):
    dag = world.dag("either").sensor("wait", "either.join").task("work")
    dag.task("join", ["wait", "work"], rule="one_success")
    world.breaks("either.work", state="running")
    world.play()

    assert reasons(diagnose(airflow)) == {"either.work": "upstream_slow"}


@pytest.mark.parametrize(
    ("task", "dag", "reason", "words"),
    [
        ({"pool": "default_pol"}, {}, "no_such_pool", "There is a pool default_pool"),
        ({"pool_slots": 129}, {}, "pool_too_small", "only 128"),
        ({}, {"max_active_tasks": 0}, "zero_limit", "max_active_tasks is 0"),
    ],
)
def test_a_task_that_can_never_start_is_said_at_once(world, airflow, task, dag, reason, words):
    world.dag("job", extra=dag).task("work", **task).task("after", ["work"])
    world.breaks("job.work", state="scheduled")
    world.play(**TEN_MINUTES_AGO)

    (finding,) = diagnose(airflow).findings

    assert (finding.reason, finding.command, blocked(finding)) == (reason, None, {"job.after"})
    assert words in said(finding.verdict)
    assert said(finding.advice)


def test_a_missing_pool_that_several_dags_use_is_one_incident(world, airflow):
    for name in ("first", "second", "third"):
        world.dag(name).task("work", pool="warehouse")
    world.play(**TEN_MINUTES_AGO)

    (incident,) = diagnose(airflow).incidents

    assert (len(incident.members), incident.command) == (3, None)
    assert incident.cause.label == "Airflow: pool does not exist"


def test_a_lasting_reason_of_the_schedulers_is_said_at_once(world, airflow):
    world.dag("job").task("new", depends_on_past=True)
    Holds(world).reasons["job.new"] = {"Previous Dagrun State": "The previous has not run yet."}
    world.play(**TEN_MINUTES_AGO)

    (finding,) = diagnose(airflow).findings

    assert finding.reason == "never_accepted"
    assert "The previous has not run yet." in said(finding.verdict)


def test_a_task_limit_that_a_hung_run_fills_goes_under_that(world, airflow):
    world.dag("job").task("work")
    Holds(world).reasons["job.work"] = {"Task Concurrency": "The maximum has been reached."}
    world.breaks("job.work", state="running")
    world.play(days_ago=2)
    world.breaks("job.work", state="scheduled")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert (finding.reason, len(finding.occurrences)) == ("hung", 1)


def test_a_green_run_with_no_task_is_a_finding_until_a_later_one_has_some(world, airflow):
    world.dag("job").task("work", start_date=world.now - 3 * DAY)
    world.play(days_ago=2)

    diagnosis = diagnose(airflow)

    assert reasons(diagnosis) == {"job": "no_task_ran"}
    assert "start_date" in said(diagnosis.findings[0].verdict)
    bugs = recorded_runs_of(diagnosis)
    assert "no_task_ran" in reasons(diagnose(airflow, bugs, lookback=HOUR)).values()
    world.play(days_ago=1)
    assert diagnose(airflow, bugs).recoveries


def test_dags_that_a_broken_task_would_have_triggered_are_blocked(world, airflow):
    def triggers(dag_id):
        return {"operator": "TriggerDagRunOperator", "templated": {"trigger_dag_id": dag_id}}

    world.dag("ingest").task("load").task("start", ["load"], **triggers("rollup"))
    world.dag("rollup", schedule=None).task("start", **triggers("mail"))
    world.dag("mail", schedule=None, tags=["impact/tier_1"]).task("send")
    world.play(days_ago=2).add_run(world.dags["rollup"], world.clock, run_type="manual")
    world.breaks("ingest.load")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert (blocked(finding), finding.policy.tier) == ({"ingest.start", "rollup", "mail"}, 1)


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize(
    ("state", "chosen", "rule"),
    [
        ("awaiting_input", None, "waits for a person: Approve the payouts"),
        ("deferred", None, "waits for a person: Approve the payouts"),
        ("failed", "Reject", "rejected by a person: Approve the payouts"),
    ],
)
def test_an_approval_is_set_aside(world, airflow, state, chosen, rule):
    world.dag("payouts").task("cfo", operator="ApprovalOperator").task("pay", ["cfo"])
    Holds(world).requests["payouts.cfo"] = chosen
    world.breaks("payouts.cfo", state=state)
    world.play()

    assert aside(diagnose(airflow)) == {rule}


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize(
    ("state", "days_ago", "reason"), [("failed", 1, None), ("awaiting_input", 40, "awaiting_input")]
)
def test_an_approval_that_timed_out_or_was_forgotten_is_a_finding(
    world, airflow, state, days_ago, reason
):
    world.dag("payouts").task("cfo", operator="ApprovalOperator")
    Holds(world).requests["payouts.cfo"] = None
    world.breaks("payouts.cfo", state=state)
    world.play(days_ago)

    assert reasons(diagnose(airflow)) == {"payouts.cfo": reason}


@pytest.mark.parametrize("major", [3])
def test_a_paused_backfill_is_set_aside(world, airflow):
    dag = world.dag("history", schedule=None).task("load")
    Holds(world).backfills["history"] = True
    world.play()
    for days in (9, 8):
        world.add_run(dag, world.now - days * DAY, run_type="backfill")

    assert aside(diagnose(airflow)) == {"backfill 1 is paused"}


@pytest.mark.parametrize(("usual_hours", "found"), [(30, {}), (1, {"job.fetch": "retrying"})])
def test_retries_count_only_past_their_usual_time(world, airflow, usual_hours, found):
    world.dag("job").task("fetch")
    for instance in world.play(days_ago=5).play(days_ago=4).find("job"):
        instance.end += usual_hours * HOUR
    world.breaks("job.fetch", state="up_for_retry")
    world.play()

    diagnosis = diagnose(airflow)

    assert (reasons(diagnosis), bool(diagnosis.set_aside)) == (found, not found)


@pytest.mark.parametrize("major", [2])
def test_a_subdag_that_stayed_paused_is_one_finding(world, airflow):
    world.dag("main").task("export", operator="SubDagOperator")
    subdag = world.dag("main.export", extra={"is_subdag": True}).task("copy").task("check")
    airflow.routes["GET /dags"] = lambda _: {
        "dags": airflow.rows.dags([world.dags["main"]]),
        "total_entries": 1,
    }
    world.breaks("main.export", state="running")
    world.breaks("main.export.copy", state="scheduled")
    world.breaks("main.export.check", state="scheduled")
    world.play()
    subdag.paused = True
    for instance in world.find("main.export.copy") + world.find("main.export.check"):
        instance.state = None

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.reason, finding.withheld) == ("main.export", "paused", None)
    assert "main.export" in blocked(finding)


@pytest.mark.parametrize("major", [2])
def test_the_failure_inside_a_subdag_is_the_root(world, airflow):
    world.dag("main", tags=["impact/tier_1"]).task("export", operator="SubDagOperator")
    world.dag("main.export", owner="airflow", extra={"is_subdag": True}).task("copy")
    airflow.routes["GET /dags"] = lambda _: {
        "dags": airflow.rows.dags([world.dags["main"]]),
        "total_entries": 1,
    }
    world.breaks("main.export", "AirflowException: Expected state: SUCCESS")
    world.breaks("main.export.copy")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert (finding.title, finding.withheld) == ("main.export.copy", None)
    assert (finding.owner, finding.policy.tier) == ("ada@example.com", 1)
    assert blocked(finding) == {"main.export"}
    assert finding.blocks[0].cause is None  # It did not run in spite of the failure.


@pytest.mark.parametrize(
    ("names", "is_mapped", "blocks"),
    [
        (("shop.pull", "shop.push"), False, 1),
        (("shop.pull", "shop.send.push"), False, 1),
        (("shop.pull", "bank.push"), False, 3),
        (("pull", "push"), True, 3),
    ],
)
def test_an_index_follows_its_own_only_inside_a_mapped_group(
    world, airflow, names, is_mapped, blocks
):
    first, second = names
    mapped = {"mapped": 3, "extra": {"is_mapped": is_mapped}}
    world.dag("shops").task(first, **mapped).task(second, [first], **mapped)
    world.breaks(f"shops.{first}")
    pulls = world.play().find(f"shops.{first}")
    for pull in pulls[1:]:
        pull.state, pull.end = "running", None
    for push in world.find(f"shops.{second}")[blocks:]:
        push.state = None
    pulls[0].run.state = "running"

    (finding,) = diagnose(airflow, stuck_after=30 * DAY).findings

    assert [each.instances for each in finding.blocks] == [blocks]


def test_tasks_that_wait_their_turn_cost_one_request(world, major):
    world.pools["few"] = 1
    world.dag("busy").task("work", pool="few", mapped=20)
    world.breaks("busy.work", state="running")
    airflow = FakeAirflow(world.play(**TEN_MINUTES_AGO), major)

    assert not diagnose(airflow).findings
    assert len(airflow.requests) <= 15


def test_the_manual_names_every_reason():
    checkout = Path(__file__).parents[2]
    manual = (checkout / "docs/reference/findings.md").read_text()
    verdicts = tomllib.loads((checkout / "templates/messages/verdict.toml").read_text())
    # The first two are reported under other names, and only `audit` gives the last two.
    no_reasons = {"slow", "muted_root", "left_out", "no_tasks"}

    assert [name for name in verdicts.keys() - no_reasons if f"`{name}`" not in manual] == []
