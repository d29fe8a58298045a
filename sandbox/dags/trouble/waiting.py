"""Sensors, one for each way in which a wait goes wrong."""

from operators import AirflowSkipException, ExternalTaskSensor, TaskGroup
from samples import AN_HOUR, FAIL_WITH_TARGET, daily, file_sensor, sensor, work


def skip():
    raise AirflowSkipException("No new prices today")


def pull_orders():
    raise ConnectionRefusedError("[Errno 111] Connection refused: orders.example.com:5432")


with daily("ledger", owner="ada@example.com", runs=4, is_paused_upon_creation=True):
    work("close_books")

with daily("billing", owner="bo@example.com"):
    sensor("wait_for_ledger", "ledger", "close_books") >> work("invoice")

with daily("catalog", owner="ada@example.com"):
    work("prices", skip)

with daily("strays", owner="cy@example.com"):
    sensor("wait_for_missing_dag", "retired", "anything")
    sensor("wait_for_missing_task", "catalog", "renamed")

with daily("shop", owner="di@example.com"):
    sensor("wait_for_prices", "catalog", "prices", **FAIL_WITH_TARGET) >> work("reprice")

for name, other, owner in [("ping", "pong", "bo@example.com"), ("pong", "ping", "cy@example.com")]:
    with daily(name, owner=owner):
        sensor(f"wait_for_{other}", other, "serve") >> work("serve")

with daily("source", owner="ada@example.com"), TaskGroup("tables"):
    work("orders", pull_orders)
    work("users")

with daily("watchers", owner="di@example.com"):
    ExternalTaskSensor(
        task_id="wait_deferred",
        external_dag_id="source",
        external_task_id="tables.orders",
        deferrable=True,
        poke_interval=AN_HOUR,
        poll_interval=AN_HOUR,
    )
    # Airflow 3.1 counts a group as failed only if all of its tasks are, so there this times out.
    group = {"external_task_group_id": "tables", "timeout": 150}
    sensor("wait_for_group", "source", **group, **FAIL_WITH_TARGET)
    sensor("wait_for_dag", "source", failed_states=["failed"], poke_interval=5)
    sensor("wait_briefly", "source", "tables.orders", poke_interval=5, timeout=1)

with daily("impatient", owner="airflow"):
    file_sensor("wait_for_file", poke_interval=5, timeout=1) >> work("read_file")
