"""Tasks that are red or skipped only because another task failed."""

import time
from datetime import timedelta
from pathlib import Path

from operators import MAJOR, EmptyOperator, ExternalTaskSensor, TaskGroup
from samples import daily, sensor, work


def fail_until_fixed():
    if not (Path(__file__).parent / "fixed").exists():
        raise ValueError("The export is empty")


def fail():
    raise TimeoutError("The vendor did not answer")


def count_rows(ti):
    return ti.xcom_pull("fetch")["rows"]


def work_for_long():
    (Path(__file__).parent / "started").touch()
    time.sleep(600)


def fail_once_the_other_works():
    while not (Path(__file__).parent / "started").exists():
        time.sleep(1)
    fail()


with daily("exports", owner="ada@example.com"):
    work("load", fail_until_fixed)

with daily("gives_up", owner="bo@example.com"):
    ExternalTaskSensor(
        task_id="wait",
        external_dag_id="exports",
        external_task_id="load",
        deferrable=True,
        timeout=5,
        # Airflow 2 does not pass `timeout` on to the trigger.
        execution_timeout=timedelta(seconds=20) if MAJOR == 2 else None,
    )

with daily("vendor", owner="ada@example.com"):
    with TaskGroup("downloads", prefix_group_id=False):
        fetch = work("fetch", fail)
    fetch >> work("mail", count_rows, trigger_rule="all_done", owner="bo@example.com")

with daily("skips", owner="bo@example.com"):
    wait = sensor("wait", "vendor", "fetch", soft_fail=True, timeout=1, poke_interval=5)
    wait >> EmptyOperator(task_id="publish")

with daily("fails_on_skip", owner="cy@example.com"):
    sensor("wait", "skips", "publish", failed_states=["skipped"], poke_interval=5)

with daily("awaits_group", owner="cy@example.com"):
    sensor("wait", "vendor", external_task_group_id="downloads")

FAIL_FAST = {"fail_stop" if MAJOR == 2 else "fail_fast": True}
with daily("stops_early", owner="di@example.com", **FAIL_FAST):
    work("breaks", fail_once_the_other_works)
    work("is_killed", work_for_long)
