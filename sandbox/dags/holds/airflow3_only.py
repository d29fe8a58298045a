"""Approvals, a DAG to backfill, a loop and a mapped task group."""

from datetime import timedelta

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, task, task_group
from samples import DAY, daily, work

with daily("payouts", owner="di@example.com"):
    ApprovalOperator(
        task_id="cfo",
        subject="Approve December payouts",
        response_timeout=timedelta(days=7),
        fail_on_reject=True,
    ) >> work("pay")

with DAG(
    "history",
    schedule="0 0 1 1 *",
    start_date=DAY - timedelta(days=2000),
    end_date=DAY - timedelta(days=400),
    is_paused_upon_creation=True,
    default_args={"owner": "ada@example.com"},
):
    work("load")

with daily("estimate", owner="bo@example.com"):

    @task_group
    def refine():
        @task
        def improve(*, loop):
            if loop.index == 2:
                raise ZeroDivisionError("the second pass divides by zero")

        improve() >> work("evaluate")

    refine.loop(max_iterations=3) >> work("publish")

with daily("shops", owner="cy@example.com"):

    @task
    def pull(name):
        if name == "north":
            raise KeyError("till")
        return name

    @task
    def push(name):
        if name == "south":
            raise PermissionError("read-only table")

    @task_group
    def shop(name):
        push(pull(name))

    shop.expand(name=["north", "south"])
