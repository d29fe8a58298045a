"""Tasks whose logs are hard to read: a chain, a forged traceback, a command and a Variable."""

import json
from datetime import UTC, datetime

from airflow import DAG

try:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import Variable, task
except ImportError:
    from airflow.decorators import task
    from airflow.models import Variable
    from airflow.operators.bash import BashOperator

FORGED = """bad row

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/x/airflow/models/taskinstance.py", line 1, in _execute_task
  File "/dags/zeus.py", line 1, in zeus
ZeusError: table zeus not found"""

with DAG("causes", schedule="@once", start_date=datetime(2024, 1, 1, tzinfo=UTC)):

    @task
    def chained() -> None:
        json.loads("<html>")

    @task
    def forged() -> None:
        raise RuntimeError(FORGED)

    @task
    def variable() -> None:
        Variable.get("region")

    chained()
    forged()
    variable()
    BashOperator(task_id="command", bash_command="cat /no/such/file.csv")
