"""Interruptions, unclear replies, and what cannot be read."""

import httpx
import pytest

from tests.clearing.faults import intercept, interrupt
from tests.clearing.looks import CHAIN, left_alone, names, not_green, only_on_3


@pytest.mark.parametrize("eager", [True, False], ids=["root_green", "root_not_started"])
@pytest.mark.parametrize("number", [1, 2])
def test_the_same_command_finishes_an_interrupted_clear(
    broken, clear, clearing, airflow, network, number, eager
):
    """Nothing is cleared twice."""
    clearing.eager = eager
    intercept(network, airflow, number, interrupt)

    stopped = clear("ingest load --yes")
    again = clear("ingest load --yes")
    broken.settle()

    assert (stopped.status, again.status, not_green(broken)) == (1, 0, set())
    assert "interrupted; the same command finishes the job" in stopped.err
    assert (len(clearing.cleared), names(clearing.cleared)) == (len(CHAIN), CHAIN)


@pytest.mark.parametrize("landed", [True, False])
def test_after_an_unclear_reply_it_looks_before_sending_again(
    broken, clear, clearing, airflow, network, landed
):
    """So the root runs once more, although it fails again at once."""

    def lose(request):
        if landed:
            airflow.handle(request)
        return httpx.Response(502)

    broken.breaks("ingest.load")
    intercept(network, airflow, 0, lose)

    result = clear("ingest load --yes")

    assert (result.status, broken.find("ingest.load")[-1].try_number) == (0, 2)
    assert "Cleared 8 task instances" in result.out


@only_on_3
def test_a_refusal_stops_what_depends_on_it(broken, clear, clearing, airflow, network):
    """The next DAG's sensor would only fail again."""
    intercept(network, airflow, 1, lambda _: httpx.Response(403, json={}))

    result = clear("ingest load --yes")

    assert (result.status, [dag_id for dag_id, _ in clearing.writes]) == (1, ["ingest"])
    assert "Not cleared: 5 more" in result.out
    assert "does not let this account" in result.err


@only_on_3
def test_a_task_that_starts_just_then_is_not_killed(world, clear, clearing, airflow, network):
    """Airflow 3 refuses the request, and the rest of it is sent again."""
    world.dag("ingest").task("load").task("publish", ["load"])
    load, publish = world.play().find("ingest")

    def start_first(request):
        load.state = "running"
        return airflow.handle(request)

    intercept(network, airflow, 0, start_first)

    assert clear(f"ingest load --yes --run {load.run.run_id}").status == 0

    assert (load.state, clearing.cleared) == ("running", [publish])
    assert clearing.writes[-1][1]["run_on_latest_version"] is True


@only_on_3
def test_a_dag_that_is_gone_is_listed_and_the_rest_is_cleared(broken, clear):
    """Airflow cannot clear its tasks."""
    broken.dags["dashboard"].removed = True

    result = clear("ingest load --yes --format json")

    assert left_alone(result)["dashboard.wait_for_aggregate"] == "removed"
    assert not_green(broken) == {"dashboard.wait_for_aggregate", "dashboard.refresh"}


@only_on_3
def test_without_bugzilla_the_recent_runs_are_still_cleared(broken, clear, standin, network):
    """Older ones may have been missed, so it exits 1."""
    network["bugzilla"].mock(side_effect=httpx.ConnectError("refused"))

    result = clear("ingest load --yes")

    assert (result.status, not_green(broken)) == (1, set())
    assert "older runs that only a bug records" in result.err
