"""Shorthand for the sample DAGs."""

import os
from datetime import UTC, datetime, timedelta

from operators import (
    DAG,
    MAJOR,
    ExternalTaskMarker,
    ExternalTaskSensor,
    PythonOperator,
    PythonSensor,
)

# The launcher fixes the day, so that no date moves when the clock passes midnight.
DAY = datetime.fromisoformat(os.environ["SANDBOX_DAY"]).replace(tzinfo=UTC)
AN_HOUR = 3600
MARKER_DATE = "execution_date" if MAJOR == 2 else "logical_date"

# For a sensor that ends as soon as its target does, and so may poke often.
FAIL_WITH_TARGET = {"failed_states": ["failed", "upstream_failed", "skipped"], "poke_interval": 5}


def daily(dag_id, *, owner, hour=0, runs=1, ends=True, **arguments):
    """A DAG with `runs` runs up to `DAY`. One that ends there is never overdue."""
    last = DAY + timedelta(hours=hour)
    return DAG(
        dag_id,
        schedule=f"0 {hour} * * *",
        start_date=last - timedelta(days=runs - 1),
        end_date=last if ends else None,
        catchup=True,
        default_args={"owner": owner},
        **arguments,
    )


def is_last_day(logical_date):
    return logical_date >= DAY


def succeed():
    print("Done.")


def work(task_id, function=succeed, **arguments):
    return PythonOperator(task_id=task_id, python_callable=function, **arguments)


def sensor(task_id, dag_id, target=None, *, hours=0, poke_interval=AN_HOUR, **arguments):
    """A rescheduling sensor on the run of `dag_id` that is `hours` earlier."""
    return ExternalTaskSensor(
        task_id=task_id,
        external_dag_id=dag_id,
        external_task_id=target,
        execution_delta=timedelta(hours=hours),
        poke_interval=poke_interval,
        **{"mode": "reschedule"} | arguments,
    )


def marker(dag_id, target, *, hours):
    """A marker for the sensor `target`, in the run of `dag_id` that is `hours` later."""
    date = f"{{{{ (logical_date + macros.timedelta(hours={hours})).isoformat() }}}}"
    return ExternalTaskMarker(
        task_id=f"{dag_id}__{target}",
        external_dag_id=dag_id,
        external_task_id=target,
        **{MARKER_DATE: date},
    )


def file_has_arrived():
    return False


def file_sensor(task_id, *, poke_interval=AN_HOUR, **arguments):
    """A sensor on something outside Airflow, which never comes."""
    return PythonSensor(
        task_id=task_id,
        python_callable=file_has_arrived,
        mode="reschedule",
        poke_interval=poke_interval,
        **arguments,
    )
