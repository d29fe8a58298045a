"""One mapped task whose two indexes fail for different reasons."""

from operators import PythonOperator
from samples import daily, work


def extract(region):
    if region == "emea":
        raise PermissionError("403 Forbidden: no access to bucket sales-emea")
    float("1.234,56")


with daily("sales_by_region", owner="ada@example.com"):
    extracts = PythonOperator.partial(task_id="extract", python_callable=extract)
    extracts.expand(op_args=[["emea"], ["apac"]]) >> work("combine")
