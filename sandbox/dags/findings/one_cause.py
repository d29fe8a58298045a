"""Six DAGs of four owners, which all need one Variable that is missing."""

from operators import MAJOR
from samples import daily, work

if MAJOR == 2:
    from airflow.models import Variable
else:
    from airflow.sdk import Variable


def load():
    Variable.get("warehouse_schema")


for number, owner in enumerate(["ada", "ada", "bo", "cy", "di", "di"]):
    with daily(f"mart_{number}", owner=f"{owner}@example.com"):
        work("load", load)
