"""The rivals: `python rivals.py MAJOR SOURCE SECONDS [PATH_TO_AF]`.

Both ask the same questions, in as few requests as the API allows, and print the roots and what
each red sensor awaits. SOURCE says where they find that: in its `log`, or in its `xcom`, which
only Airflow 3 has. The script asks one at a time over one connection. `af` asks through
Astronomer's `af api`, several at a time: its own commands neither list instances across DAGs nor
read a log along with them. Neither pays for working out what caused what.

A rival that has read single items for SECONDS, and is far from done, stops. It then prints how
long the rest would take at its rate so far.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any, NamedTuple
from urllib.parse import urlencode

import httpx

AF_PROCESSES = 4
LOOKBACK_DAYS = 8  # A week of runs up to last midnight fits in it at any time of day.
INSTANCES = "dags/~/dagRuns/~/taskInstances"
UNFINISHED = ["scheduled", "queued", "running", "deferred", "up_for_reschedule", "up_for_retry"]
POKE = re.compile(r"Poking for .*? on (\S+) \.\.\.")

Json = dict[str, Any]


class Request(NamedTuple):
    path: str
    accept: str = "application/json"
    body: str | None = None  # With one, it is a POST.


class Client(NamedTuple):
    send: Callable[[Request], str]
    map: Callable[..., Iterable[Any]]  # Runs several requests, in turn or side by side.


class Listing(NamedTuple):
    path: str
    filters: Json
    limit: int = 100

    def page(self, offset: int) -> Request:
        if self.path.endswith("/list"):
            paging = {"page_limit": self.limit, "page_offset": offset}
            return Request(self.path, body=json.dumps(self.filters | paging))
        query = {**self.filters, "limit": self.limit, "offset": offset}
        return Request(f"{self.path}?{urlencode(query, doseq=True)}")


def gather(client: Client, major: int, source: str, patience: float) -> Json:
    red, unfinished, *_ = _rows(client, _listings(major))
    failed = [row for row in red if row["state"] == "failed"]
    sensors = [row for row in failed + unfinished if row["operator"] == "ExternalTaskSensor"]
    # The newest failure of each task is enough for its cause.
    failed.sort(key=lambda row: row["end_date"])
    roots = {_name(row): row for row in failed if row["operator"] != "ExternalTaskSensor"}
    log_type = "text/plain" if major == 2 else "application/x-ndjson"

    def log(row: Json) -> Request:
        return Request(f"{_path(row)}/logs/{row['try_number']}", log_type)

    def wait(row: Json) -> Request:
        xcom = Request(f"{_path(row)}/xcomEntries/external_run_ids")
        return xcom if source == "xcom" else log(row)

    def awaited(body: str) -> str:
        return str(json.loads(body)["value"][0] if source == "xcom" else POKE.findall(body)[-1])

    requests = {
        *map(wait, sensors),
        *map(log, roots.values()),
        # Owners and edges, then the triage notes.
        *(Request(f"dags/{row['dag_id']}/tasks") for row in red),
        *(Request(f"dags/{row['dag_id']}/details") for row in roots.values()),
        Request("health" if major == 2 else "monitor/health"),
    }
    started = time.monotonic()
    bodies = _as_many_as_time_allows(client, requests, patience)
    left = len(requests) - len(bodies)
    return {
        "awaits": [
            [_name(row), awaited(bodies[wait(row)]) if wait(row) in bodies else None]
            for row in sensors
        ],
        "roots": {name: bodies.get(log(row), "")[-500:] for name, row in roots.items()},
        "seconds_left": (time.monotonic() - started) / len(bodies) * left,
    }


def _listings(major: int) -> list[Listing]:
    since = (datetime.now(UTC) - timedelta(days=LOOKBACK_DAYS)).isoformat()
    red = {"state": ["failed", "upstream_failed"], "end_date_gte": since}
    runs = {"states": ["failed", "running", "queued"]}
    # Any number of instances come in one page, though on Airflow 3 only from the batch list.
    instances = INSTANCES if major == 2 else f"{INSTANCES}/list"
    return [
        Listing(instances, red, 100_000),
        Listing(instances, {"state": UNFINISHED}, 100_000),
        # On PostgreSQL, Airflow 3 takes minutes over a long page of runs.
        Listing(
            "dags/~/dagRuns/list", runs | {"start_date_gte": since}, 100_000 if major == 2 else 250
        ),
        Listing("dags", {}),
        Listing("importErrors", {}),
    ]


def _rows(client: Client, listings: list[Listing]) -> list[list[Json]]:
    """Return each list's rows: every first page, then the pages that those show to be missing."""

    def rows_of(page: Json) -> list[Json]:
        return next(value for value in page.values() if isinstance(value, list))

    lists = []
    firsts = list(client.map(client.send, [listing.page(0) for listing in listings]))
    for listing, first in zip(listings, map(json.loads, firsts), strict=True):
        rows = rows_of(first)
        offsets = range(len(rows), first["total_entries"], len(rows) or 1)
        for body in client.map(client.send, map(listing.page, offsets)):
            rows += rows_of(json.loads(body))
        lists.append(rows)
    return lists


def _as_many_as_time_allows(
    client: Client, requests: set[Request], patience: float
) -> dict[Request, str]:
    """Send them in a shuffled order, so that those which are sent are a fair sample of all."""
    shuffled = Random(0).sample(sorted(requests), len(requests))
    bodies: dict[Request, str] = {}
    started = time.monotonic()

    def send(request: Request) -> None:
        is_half_done = 2 * len(bodies) >= len(requests)
        if is_half_done or not bodies or time.monotonic() - started < patience:
            bodies[request] = client.send(request)

    list(client.map(send, shuffled))
    return bodies


def _name(row: Json) -> str:
    return f"{row['dag_id']}.{row['task_id']}"


def _path(row: Json) -> str:
    return "dags/{dag_id}/dagRuns/{dag_run_id}/taskInstances/{task_id}".format(**row)


def _token(http: httpx.Client) -> str:
    login = {"username": os.environ["AIRFLOW_USERNAME"], "password": os.environ["AIRFLOW_PASSWORD"]}
    return str(http.post("/auth/token", json=login).raise_for_status().json()["access_token"])


def through_httpx(http: httpx.Client, major: int) -> Client:
    if major == 2:
        http.auth = (os.environ["AIRFLOW_USERNAME"], os.environ["AIRFLOW_PASSWORD"])
    else:
        http.headers["Authorization"] = f"Bearer {_token(http)}"

    def send(request: Request) -> str:
        response = http.request(
            "POST" if request.body else "GET",
            f"/api/v{major - 1}/{request.path}",
            headers={"Accept": request.accept, "Content-Type": "application/json"},
            content=request.body,
        )
        return response.raise_for_status().text

    return Client(send, map)


def through_af(http: httpx.Client, major: int, af: str) -> Client:
    env = dict(os.environ)
    if major == 3:  # Given a password instead, every call would log in again.
        env["AIRFLOW_AUTH_TOKEN"] = _token(http)
        del env["AIRFLOW_USERNAME"], env["AIRFLOW_PASSWORD"]

    def send(request: Request) -> str:
        command = [af, "api", request.path, "--header", f"Accept:{request.accept}"]
        if request.body:
            command += ["--method", "POST", "--body", request.body]
        return subprocess.check_output(command, env=env, text=True)

    return Client(send, ThreadPoolExecutor(AF_PROCESSES).map)


def main() -> None:
    major, source, patience, af = int(sys.argv[1]), sys.argv[2], float(sys.argv[3]), sys.argv[4:]
    with httpx.Client(base_url=os.environ["AIRFLOW_API_URL"], timeout=300) as http:
        client = through_af(http, major, af[0]) if af else through_httpx(http, major)
        print(json.dumps(gather(client, major, source, patience)))


if __name__ == "__main__":
    main()
