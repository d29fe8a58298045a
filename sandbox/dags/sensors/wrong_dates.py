"""Sensors that wait for a run that Airflow will never make."""

from datetime import timedelta

import pendulum
from operators import DAG, EmptyOperator, ExternalTaskSensor
from samples import AN_HOUR, daily, sensor, work

HALF_AN_HOUR = timedelta(minutes=30)


def fail_in_the_first_run(ds, dag):
    if ds == dag.start_date.date().isoformat():
        raise ConnectionResetError(104, "Connection reset by peer")


def half_an_hour_off(dag_id, task_id):
    return ExternalTaskSensor(
        task_id="wait",
        external_dag_id=dag_id,
        external_task_id=task_id,
        execution_delta=HALF_AN_HOUR,
        deferrable=True,
        poke_interval=AN_HOUR,
        poll_interval=AN_HOUR,
    )


with daily("flaked_once", owner="ada@example.com", runs=3):
    work("pull", fail_in_the_first_run)

with daily("misses_flaky", owner="di@example.com", tags=["impact/tier_1"]):
    half_an_hour_off("flaked_once", "pull")

with daily("paused_later", owner="ada@example.com", runs=2):
    EmptyOperator(task_id="load")

with daily("misses_paused", owner="cy@example.com"):
    half_an_hour_off("paused_later", "load")

# The clocks go forward in the night before 29 March.
march = {day: pendulum.datetime(2026, 3, day, tz="Europe/Berlin") for day in (28, 29, 30)}
with DAG("evening", schedule="0 23 * * *", start_date=march[28], end_date=march[30], catchup=True):
    EmptyOperator(task_id="close_books")

with DAG("morning", schedule="0 5 * * *", start_date=march[29], end_date=march[30], catchup=True):
    sensor("wait", "evening", "close_books", hours=6)
