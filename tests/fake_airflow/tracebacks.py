"""Failures with tracebacks of their own, and a log store that can lose logs or be down."""

import json
from typing import NamedTuple

import httpx

from tests.fake_airflow.extension import Extension
from tests.fake_airflow.logs import log_text

LIBRARIES = "/home/airflow/.local/lib/python3.11/site-packages"


class Frame(NamedTuple):
    filename: str
    lineno: int
    name: str


class Raised(Exception):
    """Its arguments are the exception's full name, its text, and its frames from the outside in."""


class Tracebacks(Extension):
    def __init__(self, world):
        super().__init__(world)
        self.is_down = False

    def routes(self, airflow):
        def log(asked, dag_id, run_id, task_id, number):
            if self.is_down:
                return httpx.Response(503)
            entries = airflow.instance(asked, dag_id, run_id, task_id).logs.get(int(number))
            if entries and isinstance(entries[-1][1], Raised):
                ending = (_as_text if airflow.major == 2 else _as_json)(*entries[-1])
                return httpx.Response(200, text=log_text(entries[:-1], airflow.major) + ending)
            return httpx.Response(200, text=log_text(entries, airflow.major))

        return {r"GET /dags/([^/]+)/dagRuns/([^/]+)/taskInstances/([^/]+)/logs/(\d+)": log}


def _as_text(time, error):
    kind, text, frames = error.args
    start = f"[{time:%Y-%m-%dT%H:%M:%S}.000+0000] {{taskinstance.py:3313}}"
    stack = "".join('  File "{}", line {}, in {}\n    work()\n'.format(*each) for each in frames)
    return (
        f"{start} ERROR - Task failed with exception\nTraceback (most recent call last):\n"
        f"{stack}{kind}: {text}\n{start} INFO - Marking task as FAILED.\n"
    )


def _as_json(time, error):
    kind, text, frames = error.args
    detail = {"exc_type": kind.rpartition(".")[2], "exc_value": text, "is_cause": False}
    record = {
        "timestamp": time.isoformat(),
        "level": "error",
        "event": "Task failed with exception",
        "error_detail": [detail | {"frames": [frame._asdict() for frame in frames]}],
    }
    return json.dumps(record) + "\n"
