"""DAGs that are scheduled on assets (datasets on Airflow 2), and the ways in which they stop."""

from datetime import timedelta

from operators import DAG, AirflowSkipException, Asset, AssetAlias
from samples import DAY, daily, is_last_day, work


def consumer(dag_id, schedule, *, owner="di@example.com", tier=1):
    return DAG(
        dag_id,
        schedule=schedule,
        start_date=DAY - timedelta(days=7),
        tags=[f"impact/tier_{tier}"],
        default_args={"owner": owner},
    )


def fail():
    raise KeyError("order_id")


def skip_after_first_day(logical_date):
    if logical_date > DAY - timedelta(days=2):
        raise AirflowSkipException("no new file")


def export_until_last_day(logical_date, outlet_events):
    if is_last_day(logical_date):
        raise ValueError("no such partition")
    outlet_events[AssetAlias("exports")].add(Asset("s3://lake/exports"))


# A failed producer stops one consumer, and through it another.
with daily("orders", owner="ada@example.com"):
    work("make", fail, outlets=[Asset("s3://lake/orders")])
with daily("customers", owner="ada@example.com"):
    work("make", outlets=[Asset("s3://lake/customers")])
with consumer("revenue", [Asset("s3://lake/orders"), Asset("s3://lake/customers")], tier=2):
    work("add_up", outlets=[Asset("s3://lake/revenue")])
with consumer("board", [Asset("s3://lake/revenue")]):
    work("draw")

# Airflow 3 does not list this DAG among the consumers of an asset that it names by a ref.
orders = Asset.ref(name="s3://lake/orders") if hasattr(Asset, "ref") else Asset("s3://lake/orders")
with consumer("refunds", [orders, Asset("s3://lake/customers")], tier=3):
    work("pay")

# Either asset is enough, so this one runs.
with consumer("search", Asset("s3://lake/orders") | Asset("s3://lake/customers")):
    work("index")

# Nothing makes an asset of this name.
with consumer("misspelt", [Asset("s3://lake/ordres")]):
    work("use")

# Nothing is red, and the data has stopped.
with daily("vendor", owner="bo@example.com", runs=3):
    work("fetch", skip_after_first_day, outlets=[Asset("s3://lake/vendor")])
with consumer("pricing", [Asset("s3://lake/vendor")], owner="cy@example.com"):
    work("use")

with daily("exporter", owner="bo@example.com", runs=2, max_active_runs=1):
    work("export", export_until_last_day, outlets=[AssetAlias("exports")])
with consumer("importer", [AssetAlias("exports")], tier=2):
    work("use")

with DAG("forgotten", schedule="@hourly", start_date=DAY, catchup=False, tags=["impact/tier_1"]):
    work("work")
