"""What Airflow itself says of work that waits: the scheduler's reasons, backfills and approvals."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter

from triage.airflow.client import Airflow, position, segment
from triage.airflow.facts import RunKey, TaskInstanceKey
from triage.airflow.parsing import Json, instance
from triage.redaction import redact
from triage.text import shorten

# These fail for every instance that has not been scheduled, so they say nothing.
_ALWAYS_UNMET = ("Task Instance State",)
_LONGEST_TEXT = 200


@dataclass(frozen=True, kw_only=True)
class Backfill:
    number: int
    paused: bool
    max_active_runs: int


@dataclass(frozen=True, kw_only=True)
class InputRequest:
    """A question that a task has put to a person."""

    key: TaskInstanceKey
    subject: str  # Redacted.
    is_answered: bool
    is_rejected: bool  # A person chose that, and no time-out did.


def _run_path(run: RunKey) -> str:
    return f"/dags/{segment(run.dag_id)}/dagRuns/{segment(run.run_id)}"


def _task_path(key: TaskInstanceKey) -> str:
    return f"{_run_path(key.run)}/taskInstances/{segment(key.task_id)}"


def unmet_conditions(airflow: Airflow, key: TaskInstanceKey) -> Mapping[str, str]:
    """Return the scheduler's reasons not to start it, by the name of each condition."""
    if airflow.release < (2, 10):
        return {}
    index = f"/{key.map_index}" if key.map_index >= 0 else ""
    return airflow.get(
        f"{_task_path(key)}{index}/dependencies",
        lambda body: {
            row["name"]: shorten(redact(row["reason"]), _LONGEST_TEXT)
            for row in body["dependencies"]
            if row["name"] not in _ALWAYS_UNMET
        },
        **(position(key) if key.loop_pass else {}),
    )


def open_backfill(airflow: Airflow, dag_id: str) -> Backfill | None:
    """Return the DAG's unfinished backfill. Airflow 3 allows one, and Airflow 2 records none."""

    def parse(row: Json) -> Backfill | None:
        if row["completed_at"]:
            return None
        limit = row["max_active_runs"]
        return Backfill(number=row["id"], paused=row["is_paused"], max_active_runs=limit)

    if airflow.release < (3,):
        return None
    newest = airflow.get(
        "/backfills",
        lambda body: list(map(parse, body["backfills"])),
        dag_id=dag_id,
        order_by="-id",
    )
    return next(filter(None, newest), None)


def input_requests(airflow: Airflow, run: RunKey) -> list[InputRequest]:
    def parse(row: Json) -> InputRequest:
        return InputRequest(
            key=instance(row["task_instance"]).key,
            subject=shorten(redact(row["subject"]), _LONGEST_TEXT),
            is_answered=row["response_received"],
            is_rejected=row["chosen_options"] == ["Reject"] and bool(row.get("responded_by_user")),
        )

    if airflow.release < (3, 1):
        return []
    path = f"{_run_path(run)}/hitlDetails"
    return airflow.get_all(path, "hitl_details", parse, attrgetter("key"))


def declared_trigger(airflow: Airflow, key: TaskInstanceKey) -> str | None:
    """Return the `trigger_dag_id` in the code of an operator, which need never have run.

    Airflow 2 has it in the instance's link. Airflow 3 has it only where its web pages read it.
    """

    def in_links(links: Json) -> str | None:
        found = re.search(r"(?:/dags/|dag_id=)([\w.-]+)", links.get("Triggered DAG") or "")
        return found[1] if found else None

    def in_graph(graph: Json) -> str | None:
        nodes = (node["id"].split(":") for node in graph["nodes"] if node["type"] == "trigger")
        return next((ids[2] for ids in nodes if (ids[1], ids[-1]) == key.task), None)

    if airflow.release < (3,):
        return airflow.get(f"{_task_path(key)}/links", in_links) if key.run_id else None
    query = {"node_id": f"dag:{key.dag_id}"}
    return airflow.session.json("GET", "/ui/dependencies", in_graph, params=query)


def limits_tasks_by_run(airflow: Airflow) -> bool:
    """Say whether `max_active_tasks` holds for each run. On Airflow 2 it holds for the DAG."""
    return airflow.release >= (3,)
