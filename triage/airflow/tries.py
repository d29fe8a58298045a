"""A task instance's earlier tries, which Airflow keeps since 2.10."""

from datetime import datetime

from triage.airflow.client import Airflow, region, segment
from triage.airflow.facts import TaskInstanceKey
from triage.airflow.parsing import Json


def ended_tries(airflow: Airflow, key: TaskInstanceKey) -> list[tuple[str, datetime]]:
    """Return the state and end of each try that has ended, oldest first."""

    def parse(body: Json) -> list[tuple[str, datetime]]:
        rows = sorted(body["task_instances"], key=lambda row: row["try_number"])
        return [(r["state"], datetime.fromisoformat(r["end_date"])) for r in rows if r["end_date"]]

    run = f"/dags/{segment(key.dag_id)}/dagRuns/{segment(key.run_id)}"
    index = f"/{key.map_index}" if key.map_index >= 0 else ""
    return airflow.get(
        f"{run}/taskInstances/{segment(key.task_id)}{index}/tries", parse, **region(key)
    )
