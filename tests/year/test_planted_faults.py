"""The simulation notices each of these faults, planted in the product one at a time."""

from datetime import timedelta

import pytest

from tests.year.oracle import Broken


def returns(value):
    return lambda *_, **__: value


# The promise that breaks, the hazards that bring it out, and what is replaced in `triage`.
FAULTS = {
    "a closed bug covers everything": (
        "lost",
        {},
        {"filing.resolutions._covers": returns(True)},
    ),
    "a new cause is no news": (
        "lost",
        {"a task breaks": 1},
        {"filing.lifecycle.same_cause": returns(True)},
    ),
    "owners are not added to a person's bug": (
        "lost",
        {"a person files a bug": 0.8},
        {"filing.owners._not_yet_told": returns([])},
    ),
    "a vanished DAG has recovered": (
        "lost",
        {
            "a DAG vanishes": 0.15,
            "a task breaks": 0.2,
            "somebody tidies Airflow": 0,
            "clear DAG TASK": 0,
            "clear --bug": 0,
        },
        {
            "filing.recoveries.GONE_FOR": timedelta(),
            "filing.recoveries._is_too_early_to_tell": returns(False),
        },
    ),
    "a flood's rest is dropped": (
        "lost",
        {"a flood": 0.5},
        {"filing.plan.overflow_writes": returns(())},
    ),
    "no bug is ever matched": (
        "twice",
        {},
        {"filing.lifecycle.matches": returns([])},
    ),
    "a shared cause is no incident": (
        "twice",
        {"a shared cause": 0.5, "a task breaks": 0},
        {"diagnosis.diagnose.with_incidents": lambda diagnosis, _: diagnosis},
    ),
    "staging is taken for production": (
        "staging wrote",
        {"staging runs": 0.5},
        {"filing.address.Address.is_in": returns(True)},
    ),
    "what a public failure blocks is never confidential": (
        "leaked: in bug",
        {},
        {
            "diagnosis.diagnose.confidential_dags": returns(frozenset()),
            "diagnosis.diagnose.confidential_tasks": returns({}),
        },
    ),
    "the job prints the whole report": (
        "leaked: in the job's output",
        {},
        {"cli.console.is_terminal": returns(True)},
    ),
    "a restart is not waited out": (
        "failed",
        {"Airflow restarts": 1},
        {"http.PATIENCE_SECONDS": 0},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_noticed(simulate, monkeypatch, fault):
    promise, likelier, replaced = FAULTS[fault]
    for name, value in replaced.items():
        monkeypatch.setattr(f"triage.{name}", value)

    with pytest.raises(Broken, match=f"^{promise}"):
        simulate(0, days=90, likelier={"a task breaks": 0.5} | likelier)
