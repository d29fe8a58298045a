"""DAGs that a plain clear gets wrong, and a fault that passes by itself."""

from datetime import timedelta
from pathlib import Path

from operators import DAG, MAJOR
from samples import DAY, daily, work

if MAJOR == 2:
    from airflow.decorators import task, task_group
else:
    from airflow.sdk import task, task_group

SWITCH = Path(__file__).with_name("fixed")


def carry():
    if not SWITCH.exists():
        raise KeyError("previous_total")


# The two later runs hold both slots, and wait for the first.
with daily("ledger", owner="ada@example.com", runs=3, max_active_runs=2):
    work("carry", carry, depends_on_past=True)

# Each index of the group fails at a different task.
with daily("tills", owner="bo@example.com"):

    @task
    def pull(name):
        if name == "north":
            raise KeyError("till")
        return name

    @task
    def push(name):
        raise PermissionError("read-only table")

    @task_group
    def shop(name):
        push(pull(name))

    shop.expand(name=["north", "south"])

# While an old run is open, this DAG gets no new one.
with DAG(
    "yearly",
    schedule="@yearly",
    start_date=DAY - timedelta(days=800),
    catchup=False,
    max_active_runs=1,
):
    work("count")


def call_vendor(ti):
    if ti.try_number <= 2:
        raise ConnectionResetError(104, "Connection reset by peer")


with daily("vendor", owner="cy@example.com"):
    work("call", call_vendor, retries=1, retry_delay=timedelta(seconds=1)) >> work("store")
