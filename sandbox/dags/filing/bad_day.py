"""Only the first of two days has bad data, so clearing it fails again."""

import datetime as dt

try:
    from airflow.sdk import DAG, task
except ImportError:
    from airflow import DAG
    from airflow.decorators import task

FIRST_DAY = dt.datetime(2025, 1, 6, tzinfo=dt.UTC)

with DAG(
    "bad_day",
    schedule="@daily",
    start_date=FIRST_DAY,
    end_date=FIRST_DAY + dt.timedelta(days=1),
    catchup=True,
    is_paused_upon_creation=False,
    default_args={"owner": "ada@example.com"},
):

    @task
    def load(ds=None):
        if ds == f"{FIRST_DAY:%Y-%m-%d}":
            float("1.234,56")

    load()
