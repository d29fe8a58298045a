"""What Airflow can tell of a sensor's dates, apart from its log."""

from triage.airflow.client import Airflow, segment
from triage.airflow.facts import TaskInstanceKey
from triage.errors import LoginError, ServerError


def runs_seen_by(airflow: Airflow, sensor: TaskInstanceKey) -> list[str]:
    """Return the run ids that a sensor pushes on Airflow 3, if its target is what ended it."""
    if airflow.release < (3,):
        return []
    try:
        run_ids = airflow.xcom(sensor, "external_run_ids")
    except LoginError:
        raise
    except ServerError:
        return []  # The log may still tell.
    return list(map(str, run_ids)) if isinstance(run_ids, list) else []


def source_has(airflow: Airflow, dag_id: str, word: str) -> bool:
    """Say whether the word is in the DAG's file. The text goes no further: it may hold secrets."""
    name = dag_id
    if airflow.release < (3,):
        name = airflow.get(f"/dags/{segment(dag_id)}", lambda dag: str(dag["file_token"]))
    return airflow.get(f"/dagSources/{segment(name)}", lambda file: word in (file["content"] or ""))
