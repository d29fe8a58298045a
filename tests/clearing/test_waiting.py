"""`--wait`."""

import httpx
import pytest

from tests.clearing.looks import CHAIN, names, not_green, only_on_3, words
from triage.clearing import waiting

WAIT = "ingest load --yes --wait"


@pytest.fixture
def between_looks(clearing, monkeypatch):
    """Steps, of which one is taken in each pause. A pause takes half an hour."""
    steps, clock = [], [0.0]

    def sleep(_):
        clock[0] += 1800
        steps.pop(0)() if steps else None

    clearing.eager = False
    monkeypatch.setattr(waiting.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(waiting.time, "sleep", sleep)
    return steps


def test_other_dags_are_cleared_once_the_root_has_succeeded(broken, clear, clearing, between_looks):
    """The wait outlasts the deadline setting, and covers the sensor that passes by itself."""
    cleared_by_then = []
    between_looks += [lambda: cleared_by_then.extend(clearing.cleared), *[broken.settle] * 2]

    result = clear(WAIT)

    assert {each.run.dag.dag_id for each in cleared_by_then} == {"ingest"}
    assert (result.status, not_green(broken)) == (0, set())
    assert "All green: 10 task instances in 4 DAGs." in result.out
    assert "Other DAGs wait for the root: 0 of 3 task instances green" in result.err


def test_a_fix_that_is_not_deployed_costs_one_task(broken, clear, clearing):
    """The new cause is given."""
    broken.breaks("ingest.load", "ValueError: still wrong")
    try_number = sum(each.try_number for each in broken.instances)

    result = clear(f"{WAIT} --format json")

    (failed,) = result.json["wait"]["failed"]
    assert (result.status, failed["cause"]["line"]) == (1, "ValueError: still wrong")
    assert sum(each.try_number for each in broken.instances) == try_number + 1
    assert [dag_id for dag_id, _ in clearing.writes] == ["ingest"]


@only_on_3
def test_a_failure_downstream_ends_the_wait(broken, clear):
    """The task that failed is named, and not what it blocks."""
    broken.breaks("rollup.aggregate", "ValueError: no rows")

    result = clear(WAIT)

    said = words(result.out.partition("Failed again")[2])
    assert result.status == 1
    assert said.index("rollup.aggregate (failed)") < said.index("ValueError: no rows")
    assert "dashboard.refresh" not in said


@only_on_3
def test_one_run_that_fails_again_does_not_hold_up_the_others(broken, clear, between_looks):
    """Only what depends on that run stays as it is."""
    broken.breaks("ingest.load")
    broken.play(days_ago=0).mend()

    def latest_fails():
        broken.find("ingest.load")[-1].state = "failed"
        broken.settle()

    between_looks.append(latest_fails)

    assert clear(WAIT).status == 1

    assert [each.state for each in broken.find("rollup.wait_for_load")] == [
        "success",
        None,
        "failed",
    ]


@only_on_3
def test_the_time_limit_ends_it_and_the_same_command_goes_on(
    broken, clear, clearing, between_looks
):
    """The root is still running then, and is not cleared again."""
    broken.breaks("ingest.load", state="running")
    between_looks.append(broken.settle)
    late = clear(f"{WAIT} --timeout 1h")
    assert (late.status, "Not finished in time" in late.out) == (1, True)
    assert [dag_id for dag_id, _ in clearing.writes] == ["ingest"]

    def root_succeeds():
        assert len(clearing.writes) == 1
        broken.find("ingest.load")[-1].state = "success"
        broken.settle()

    between_looks += [root_succeeds, broken.settle]
    assert (clear(WAIT).status, not_green(broken)) == (0, set())
    assert (len(clearing.cleared), names(clearing.cleared)) == (len(CHAIN), CHAIN)


@only_on_3
def test_it_waits_for_what_an_earlier_clear_set_going(broken, clear, clearing, between_looks):
    """Nothing is red any more, and only the last DAG is still to run."""
    clear("ingest load --yes")
    broken.dags["dashboard"].paused = True
    broken.settle()
    broken.dags["dashboard"].paused = False
    between_looks.append(broken.settle)

    result = clear(WAIT)

    assert (result.status, not_green(broken), len(clearing.writes)) == (0, set(), 3)
    assert "All green: 2 task instances in 1 DAG." in result.out


@only_on_3
def test_a_run_that_times_out_is_not_green(broken, clear, between_looks):
    """Its tasks are skipped, not failed."""

    def time_out():
        load = broken.find("ingest.load")[-1]
        load.state, load.run.state, load.run.end = "skipped", "failed", broken.now

    between_looks.append(time_out)

    result = clear(WAIT)

    assert result.status == 1
    assert "ingest.load (its run ended first)" in result.out


@only_on_3
@pytest.mark.parametrize(("outage", "status"), [(1, 0), (5, 1)])
def test_it_outlasts_a_short_outage_of_airflow(
    broken, clear, airflow, network, between_looks, outage, status
):
    """After a long one it gives up, and says how to go on."""
    route = network["airflow"]
    between_looks.append(lambda: route.mock(side_effect=lambda _: httpx.Response(400)))
    between_looks += [broken.settle] * (outage - 1)
    between_looks += [lambda: (route.mock(side_effect=airflow.handle), broken.settle())] * 2

    result = clear(f"{WAIT} --timeout 1d")

    assert (result.status, "still waiting" in result.err) == (status, True)
    assert ("the same command finishes the job" in result.err) == bool(status)
