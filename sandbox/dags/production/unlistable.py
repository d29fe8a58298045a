"""A DAG whose list of tasks Airflow 2 cannot serve, since an operator's colour is not in hex."""

from operators import PythonOperator
from samples import daily, work


class TealOperator(PythonOperator):
    ui_color = "teal"


def paint():
    raise ValueError("the palette is empty")


with daily("colours", owner="cy@example.com"):
    TealOperator(task_id="paint", python_callable=paint, owner="di@example.com") >> work("dry")
