"""Play the `twin` story through any Airflow's API, and note what it answers in each scene.

The tests play it through the in-memory Airflow too, and compare the answers.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import httpx

OK, FAILED, WAITING = "success", "failed", "up_for_reschedule"
_SETTLED = {
    "feed": [OK, FAILED],
    "waits.passing": OK,
    "waits.after_failing": "upstream_failed",
    "waits.after_soft": "skipped",
    "waits.on_group": OK,
    "waits.on_dag": FAILED,
    "waits.looping": WAITING,
    "waits.deferred": "deferred",
    "waits.poking": "running",
    "waits.timed_out": FAILED,
    "waits.soft_timed_out": "skipped",
    "mapped": OK,
    "retrying.fetch": "up_for_retry",
    "pooled.hog": "running",
    "pooled.starved": "scheduled",
    "serial.wait_for_file": WAITING,
    "hourly": [OK] * 32,
}
_INSTANCE = "/dags/{dag_id}/dagRuns/{dag_run_id}/taskInstances/{task_id}"


class Server(Protocol):
    major: int

    def request(self, method: str, path: str, **arguments: Any) -> httpx.Response: ...
    def wait_for_states(self, expected: Mapping[str, Any]) -> None: ...
    def run_id(self, hour: int) -> str: ...
    def fix(self) -> None: ...


def play(server: Server) -> dict[str, dict[str, Any]]:
    """Return each scene's answers by path: the JSON, a log's text, or the status of a refusal."""

    def send(method: str, path: str, **body: Any) -> Any:
        return server.request(method, path, json=body).raise_for_status().json()

    send("POST", "/pools", name="narrow", slots=2, include_deferred=False)
    only_on_3 = {"waits.deferred_failing": FAILED} if server.major == 3 else {}
    server.wait_for_states(_SETTLED | only_on_3)
    date = server.run_id(1).partition("__")[2] if server.major == 2 else None
    by_hand = {"dag_run_id": "by_hand", "logical_date": date, "conf": {"rows": 1}, "note": "A test"}
    send("POST", "/dags/serial/dagRuns", **by_hand)
    scenes = {"settled": dict(_answers(server))}

    # The DAG is paused, so that the scheduler leaves what was cleared as it is.
    send("PATCH", "/dags/feed", is_paused=True)
    clear = {"dag_run_id": server.run_id(1), "dry_run": False, "reset_dag_runs": True}
    send("POST", "/dags/feed/clearTaskInstances", **clear)
    scenes["cleared"] = dict(_answers(server, "feed"))

    server.fix()
    send("PATCH", "/dags/feed", is_paused=False)
    server.wait_for_states({"feed": [OK, OK]})
    scenes["fixed"] = dict(_answers(server, "feed"))
    return scenes


def _answers(server: Server, *dag_ids: str) -> Iterator[tuple[str, Any]]:
    """Ask about these DAGs, or about everything."""

    def get(path: str) -> tuple[str, Any]:
        logs = "text/plain" if server.major == 2 else "application/x-ndjson"
        accept = logs if "/logs/" in path else "application/json"
        response = server.request("GET", path, headers={"Accept": accept})
        if response.is_error:
            return path, response.status_code
        return path, response.text if "/logs/" in path else response.json()

    lists = {}
    for path in ("/dags/~/dagRuns/list", "/dags/~/dagRuns/~/taskInstances/list"):
        body = {"page_limit": 1000} | ({"dag_ids": dag_ids} if dag_ids else {})
        lists[path] = server.request("POST", path, json=body).raise_for_status().json()
        yield path, lists[path]
    for row in lists[path]["task_instances"]:
        if row["dag_id"] != "hourly":
            instance, index = _INSTANCE.format(**row), f"?map_index={row['map_index']}"
            yield get(f"{instance}/logs/{max(row['try_number'], 1)}{index}")
            if row["dag_id"] == "waits":
                yield get(f"{instance}/xcomEntries/external_run_ids{index}")
    if dag_ids:
        return
    health, assets = (
        ("/health", "/datasets") if server.major == 2 else ("/monitor/health", "/assets")
    )
    yield from map(get, ("/dags", "/pools", "/importErrors", health, assets))
    for dag in get("/dags")[1]["dags"]:
        yield from (get(f"/dags/{dag['dag_id']}{part}") for part in ("", "/details", "/tasks"))
    run = f"/dags/feed/dagRuns/{server.run_id(1)}"
    yield from map(get, (run, f"{run}/taskInstances/load", f"{run}/taskInstances/nothing"))
    yield from map(get, ("/dags/nothing/details", "/dags/nothing/tasks", "/dags/feed/dagRuns/none"))
