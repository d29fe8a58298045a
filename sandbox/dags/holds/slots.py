"""Deadlocks over slots, and work that can never start."""

from datetime import timedelta
from pathlib import Path

from operators import DAG, TriggerDagRunOperator
from samples import DAY, daily, sensor, work


def carry():
    if not (Path(__file__).parent / "fixed").exists():
        raise KeyError("previous_total")


# Once the first run is cleared, the next two hold both run slots and wait for it.
with daily("balance", owner="ada@example.com", runs=3, max_active_runs=2):
    work("carry", carry, depends_on_past=True)

# The higher priority takes the only slot of the pool `one`, as soon as that pool is made.
with daily("source", owner="ada@example.com"):
    work("load", pool="one")
    work("greedy", pool="one", pool_slots=2)

with daily("reader", owner="bo@example.com"):
    sensor("wait", "source", "load", pool="one", mode="poke", priority_weight=10)

with daily("narrow", owner="cy@example.com", max_active_tasks=1):
    sensor("wait", "narrow", "work", mode="poke", priority_weight=10)
    work("work")

with daily("typo", owner="ada@example.com"):
    work("crunch", pool="default_pol") >> TriggerDagRunOperator(
        task_id="start_mailing", trigger_dag_id="mailing"
    )

with DAG("mailing", schedule=None, start_date=DAY, default_args={"owner": "di@example.com"}):
    work("send")

# The second run has the task, and waits for an instance that the first run never had.
with DAG(
    "latecomer",
    schedule=None,
    start_date=DAY - timedelta(days=9),
    catchup=False,
    default_args={"owner": "cy@example.com"},
):
    work("old")
    work("new", depends_on_past=True, start_date=DAY, ignore_first_depends_on_past=False)

with DAG(
    "too_early",
    schedule=None,
    start_date=DAY + timedelta(days=30),
    default_args={"owner": "di@example.com"},
):
    work("launch")
