"""What the benchmark's rivals ask for, and how a stopped one's time is projected."""

import json
from types import SimpleNamespace

import pytest

from sandbox.bench import rivals

SENSORS = 97  # With the DAG's tasks and the health check, that makes 99 single items.


@pytest.fixture
def airflow(monkeypatch):
    """An Airflow 3 with failed sensors, which takes one second over each request."""
    sensor = {"dag_id": "rollup", "task_id": "wait", "operator": "ExternalTaskSensor"}
    failed = {"state": "failed", "try_number": 1, "end_date": "2025-01-01"}
    red = [sensor | failed | {"dag_run_id": f"run_{number}"} for number in range(SENSORS)]
    paths = []

    def send(request):
        paths.append(request.path)
        if "/logs/" in request.path:
            return "Poking for tasks ['load'] in dag ingest on 2025-01-01T00:00:00+00:00 ... "
        if "/xcomEntries/" in request.path:
            return json.dumps({"value": ["monday"]})
        rows = red if "upstream_failed" in (request.body or "") else []
        return json.dumps({"rows": rows, "total_entries": len(rows)})

    monkeypatch.setattr(rivals, "time", SimpleNamespace(monotonic=lambda: len(paths)))
    return SimpleNamespace(client=rivals.Client(send, map), paths=paths)


@pytest.mark.parametrize(
    ("source", "awaited"), [("log", "2025-01-01T00:00:00+00:00"), ("xcom", "monday")]
)
def test_a_rival_asks_once_for_each_sensor_instance(airflow, source, awaited):
    facts = rivals.gather(airflow.client, 3, source, patience=1000)

    assert facts["awaits"] == [["rollup.wait", awaited]] * SENSORS
    assert sum("/taskInstances/wait/" in path for path in airflow.paths) == SENSORS
    assert facts["seconds_left"] == 0


def test_a_stopped_rival_is_charged_for_the_rest_at_its_rate_so_far(airflow):
    facts = rivals.gather(airflow.client, 3, "log", patience=10)

    assert facts["seconds_left"] == 99 - 10


def test_a_rival_that_is_half_done_is_left_to_finish(airflow):
    facts = rivals.gather(airflow.client, 3, "log", patience=50)

    assert facts["seconds_left"] == 0
