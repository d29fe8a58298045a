"""Failures whose bugs need context: who started the run, who owns it, and what has changed."""

from pathlib import Path

from operators import DAG, PythonOperator
from samples import DAY, daily, is_last_day, work

HERE = Path(__file__).parent


def build(params):
    return 100 / params["limit"]


def sync():
    raise KeyError("country")


def send():
    raise ValueError("no subject")


def load(logical_date):
    if not is_last_day(logical_date):
        float("1.234,56")


def ship(table):
    if (HERE / "broken").exists():
        raise TypeError(f"cannot ship {table}")


def once(dag_id, owner, **arguments):
    """A DAG with one scheduled run and no end date, which would leave later manual runs empty."""
    return DAG(dag_id, schedule="@once", start_date=DAY, default_args={"owner": owner}, **arguments)


with once("preview", "ada@example.com", params={"limit": 10}):
    work("build", build)

with daily("by_email", owner="airflow") as dag:
    dag.default_args |= {"email": ["ada@example.com"], "email_on_failure": False}
    work("sync", sync)

with daily("by_link", owner="airflow", owner_links={"airflow": "mailto:bo@example.com"}):
    work("sync", lambda: [].pop())

with daily("newsletter", owner="cy@example.com"):
    work("send_weekly" if (HERE / "renamed").exists() else "send", send)

with daily("bad_day", owner="di@example.com", runs=2, max_active_runs=1):
    work("load", load)

with once("shipping", "bo@example.com"):
    PythonOperator(
        task_id="ship",
        python_callable=ship,
        op_args=["{{ dag_run.conf.get('table', 'orders') }}_{{ ds_nodash }}"],
        templates_dict={"run": "{{ run_id }}", "until": "{{ ts }}"},
    )
