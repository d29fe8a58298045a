"""`python -m sandbox.record` renews tests/recordings/ from real Airflows that play the stories."""

import argparse
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sandbox import twin
from sandbox.airflow import Airflow
from sandbox.environments import SOURCE, sandbox_dir
from sandbox.processes import wait_for
from triage.airflow.client import Airflow as Client
from triage.airflow.connect import connect
from triage.errors import ServerError
from triage.http import Reply
from triage.settings import Settings

RECORDINGS = Path(__file__).parent.parent / "tests" / "recordings"
_LOG_LINES = 60  # A looping sensor says the same at every poke.
_UNUSED = ("file_token", "params", "default_args", "dag_version", "dag_versions", "triggerer_job")


def responses(airflow: Airflow, client: Client) -> dict[str, Any]:
    """Everything that a diagnosis may ask for, by path. Lists are whole."""

    def get(path: str) -> Any:
        return airflow.api("GET", path)

    everything = {"page_limit": 10_000}
    found = {
        path: airflow.api("POST", path, json=everything)
        for path in ("/dags/~/dagRuns/list", "/dags/~/dagRuns/~/taskInstances/list")
    }
    health = "/health" if airflow.major == 2 else "/monitor/health"
    assets = "/datasets" if airflow.major == 2 else "/assets"
    lists = "/dags", "/importErrors", "/pools", assets, f"{assets}/events"
    found |= {path: get(path) for path in ("/version", health, *lists)}
    for dag in found["/dags"]["dags"]:
        found |= {
            path: get(path) for path in (f"/dags/{dag['dag_id']}/{p}" for p in ("tasks", "details"))
        }
    for row in found["/dags/~/dagRuns/~/taskInstances/list"]["task_instances"]:
        found |= dict(_about_instance(airflow, client, row))
    return found


def _about_instance(
    airflow: Airflow, client: Client, row: dict[str, Any]
) -> Iterator[tuple[str, Any]]:
    path = "/dags/{dag_id}/dagRuns/{dag_run_id}/taskInstances/{task_id}".format(**row)
    if row["operator"] == "TriggerDagRunOperator":
        xcom = f"{path}/xcomEntries/trigger_run_id"
        yield from [(xcom, airflow.api("GET", xcom))] if row["state"] == "failed" else []
    if row["state"] in ("failed", "up_for_retry") or "Sensor" in row["operator"]:
        for number in range(1, row["try_number"] + 1):
            log = f"{path}/logs/{number}?map_index={row['map_index']}"
            try:
                body = client.session.send("GET", client.api + log, Reply.body, client.log_format)
            except ServerError:
                continue  # Airflow 3 numbers a retry before it has begun.
            lines = body.decode().splitlines(keepends=True)
            yield log, "".join(lines[:_LOG_LINES] if row["state"] != "failed" else lines)


def record(major: int) -> dict[str, Any]:
    """Three scenes. Each later one holds only the responses that have changed."""
    scenes: dict[str, Any] = {}
    latest: dict[str, Any] = {}

    def scene(name: str) -> None:
        found = json.loads(json.dumps(responses(airflow, client)), object_hook=_without_unused)
        changed = {
            path: body
            for path, body in found.items()
            if path not in latest or (latest[path] != body and not path.endswith("/details"))
        }
        scenes[name] = {"now": datetime.now(UTC).isoformat(), "responses": changed}
        latest.update(found)

    with Airflow(major, ("story", "trouble")) as airflow, _client_of(airflow) as client:
        airflow.wait_until_settled()
        scene("settled")
        airflow.fix()
        only_ingest = {"dag_run_id": airflow.run_id(1), "dry_run": False, "reset_dag_runs": True}
        airflow.api("POST", "/dags/ingest/clearTaskInstances", json=only_ingest)
        wait_for(
            lambda: (
                airflow.states()["export", "upload"] != ["success"] and "export has not finished"
            ),
            timeout=600,
            every=2,
        )
        scene("root cleared by hand")
        airflow.stop("scheduler")
        scene("scheduler stopped")
    return _without_local_paths(scenes, airflow)


def save_twin(airflow: Airflow, scenes: dict[str, dict[str, Any]]) -> None:
    lines = [
        json.dumps({"scene": name, "day": str(airflow.day), "path": path, "body": body})
        for name, answers in _without_local_paths(scenes, airflow).items()
        for path, body in answers.items()
    ]
    (RECORDINGS / f"twin{airflow.major}.jsonl").write_text("\n".join(lines) + "\n")


def _without_local_paths(scenes: dict[str, Any], airflow: Airflow) -> dict[str, Any]:
    text = json.dumps(scenes).replace(str(airflow.home), "/opt/airflow")
    text = text.replace(str(SOURCE), "/opt/sandbox")
    text = re.sub(r'("file_token": ")[^"]+', r"\1token", text)
    text = re.sub(rf"{re.escape(str(sandbox_dir()))}/venvs/\w+", "/opt/venv", text)
    return dict(json.loads(text))


def _client_of(airflow: Airflow) -> Client:
    login = {"url": airflow.url, "username": airflow.username, "password": airflow.password}
    return connect(Settings.model_validate({"airflow": login}))


def _without_unused(row: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name not in _UNUSED}


def save_stories(major: int) -> None:
    lines = [
        json.dumps({"scene": name, "now": scene["now"], "path": path, "body": body})
        for name, scene in record(major).items()
        for path, body in scene["responses"].items()
    ]
    (RECORDINGS / f"airflow{major}.jsonl").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sandbox.record")
    parser.add_argument("only", nargs="?", choices=["stories", "twin"])
    only = parser.parse_args().only
    for major in (2, 3):
        if only != "twin":
            save_stories(major)
        if only != "stories":
            with Airflow(major, ["twin"]) as airflow:
                airflow.wait_until_settled()
                save_twin(airflow, twin.play(airflow))


if __name__ == "__main__":
    main()
