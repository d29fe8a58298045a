"""A failure inside a SubDAG."""

from airflow.operators.subdag import SubDagOperator
from samples import daily, work


def copy():
    raise KeyError("client_id")


with daily("main_summary.export", owner="airflow") as inner:
    work("copy", copy) >> work("check")

with daily("main_summary", owner="ada@example.com", tags=["impact/tier_1"]):
    SubDagOperator(task_id="export", subdag=inner, poke_interval=2) >> work("announce")
