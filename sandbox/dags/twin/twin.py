"""One of each thing that the in-memory Airflow imitates, as in `tests/fake_airflow/twin.py`."""

import time
from datetime import timedelta
from pathlib import Path

from operators import DAG, MAJOR, BashOperator, PythonOperator, TaskGroup
from samples import (
    AN_HOUR,
    DAY,
    FAIL_WITH_TARGET,
    daily,
    file_sensor,
    is_last_day,
    marker,
    sensor,
    work,
)


def load(logical_date):
    if is_last_day(logical_date) and not Path(__file__).with_name("fixed").exists():
        raise KeyError("country")


def copy(region):
    if region == "emea":
        raise KeyError("country")


def fail():
    raise KeyError("country")


def hang():
    time.sleep(AN_HOUR)


with daily(
    "feed",
    owner="ada@example.com",
    hour=1,
    runs=2,
    tags=["impact/tier_2"],
    doc_md="Loads the feed.",
    owner_links={"ada@example.com": "https://example.com/ada"},
):
    extract = BashOperator(
        task_id="extract", bash_command="true", owner="bo@example.com", doc_md="Asks the vendor."
    )
    extract >> work("load", load) >> [work("publish"), marker("waits", "failing", hours=1)]
    with TaskGroup("tables"):
        work("users")

with daily("waits", owner="bo@example.com", hour=2):
    sensor("passing", "feed", "extract", hours=1, poke_interval=5)
    sensor("failing", "feed", "load", hours=1, **FAIL_WITH_TARGET) >> work("after_failing")
    sensor("soft", "feed", "load", hours=1, soft_fail=True, **FAIL_WITH_TARGET) >> work(
        "after_soft"
    )
    sensor("on_group", "feed", hours=1, external_task_group_id="tables", poke_interval=5)
    sensor("on_dag", "feed", hours=1, failed_states=["failed"], poke_interval=5)
    sensor("poking", "feed", "publish", hours=5, mode="poke")
    sensor("looping", "feed", "publish", hours=5)
    sensor("deferred", "feed", "publish", hours=5, deferrable=True, poll_interval=AN_HOUR)
    if MAJOR == 3:  # Airflow 2.10 does not hand failed_states to the trigger.
        sensor("deferred_failing", "feed", "load", hours=1, deferrable=True, **FAIL_WITH_TARGET)
    # They end at their first poke. A busy scheduler may fail a task that is rescheduled at once.
    sensor("timed_out", "feed", "publish", hours=5, timeout=0)
    sensor("soft_timed_out", "feed", "publish", hours=5, timeout=0, soft_fail=True)

with daily("mapped", owner="cy@example.com"):
    PythonOperator.partial(
        task_id="copy", python_callable=copy, map_index_template="{{ task.op_args[0] }}"
    ).expand(op_args=[["amer"], ["emea"]]) >> work("tidy", trigger_rule="all_done")

with daily("retrying", owner="cy@example.com"):
    work("fetch", fail, retries=1, retry_delay=timedelta(hours=1))

with daily("pooled", owner="di@example.com"):
    work("hog", hang, pool="narrow", pool_slots=2, priority_weight=9)
    work("first") >> work("starved", pool="narrow")
    work("misspelt", pool="narow")

# The script starts a second run by hand, which has to queue.
with daily(
    "serial",
    owner="di@example.com",
    ends=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(hours=9),
):
    file_sensor("wait_for_file")

with daily("asleep", owner="di@example.com", is_paused_upon_creation=True):
    work("nothing")

# Enough runs for the oldest to lose their rendered fields.
with DAG(
    "hourly",
    schedule="0 * * * *",
    start_date=DAY - timedelta(hours=31),
    end_date=DAY,
    catchup=True,
    max_active_runs=2,
):
    work("tick")
