"""A real Airflow 2 or 3 on SQLite and loopback, with any DAG files under `sandbox/dags`.

    with Airflow(3, ["story", "trouble/waiting.py"]) as airflow:  # Folders, or single files.
        airflow.wait_until_settled()  # Parsed; and played out, if `sandbox.stories` says how.
        airflow.trigger("ingest", note="A test", conf={"rows": 1})
        airflow.pause("export")
        airflow.wait_for_states({"ingest.load": "failed", "rollup": ["failed"]})
        report = json.loads(airflow.triage("report", "--format", "json").stdout)
        airflow.api("GET", "/dags/ingest")

`python -m sandbox.airflow up 3 --stories story,trouble/waiting.py` leaves the same one running.
`stack=Production(logs="s3", log_delay=0.3)` puts it on PostgreSQL and Celery, with remote logs.

The files are copied into one folder. They may import `operators` and `samples` from
`sandbox/inside`, which hide the differences between the versions. A file that defines no DAG
needs a name that begins with `_`.
"""

from sandbox.airflow.production import Production
from sandbox.airflow.server import Airflow

__all__ = ["Airflow", "Production"]
