"""Addresses of Airflow's web pages."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from triage.airflow.facts import RunKey, TaskInstanceKey

# Where Airflow's own paths begin, under whatever sub-path it is served from.
_OWN_PATH = re.compile(
    r"/(api/v[12]|dags|dag_runs|task_instances|assets|datasets|auth/login|\w+/list)(/.*)?$"
    r"|/(api|home|login|health|log|task|graph|grid|tree|events|pools|cluster_activity|xcoms?"
    r"|rendered-templates|dag-dependencies|connections|variables|providers?|plugins?"
    r"|configs|configuration|redoc|docs)/?$"
)

# The paths of Airflow 3's pages, of Airflow 2's grid, and of both APIs.
_IDS_IN_PATH = re.compile(
    r"/dags/(?P<dag_id>[^/]+)(?:/(?:runs|dagRuns)/(?P<dag_run_id>[^/]+))?"
    r"(?:/(?:tasks|taskInstances)/(?!group/[^/]+$)(?P<task_id>[^/]+)"
    r"(?:/mapped/(?P<map_index>\d+))?)?"
)


class Page(NamedTuple):
    """What the address of one of Airflow's pages names. What it leaves out is empty."""

    base: str
    dag_id: str
    task_id: str
    run_id: str
    logical_date: str  # Airflow 2's older pages name a run by this.
    map_index: int


def read_link(pasted: str) -> Page | None:
    """Read the address of a page of either version. Return None if it is no address."""
    pasted = pasted.strip("<>`'\" \n")
    if not re.match(r"(?i)https?://[^/]", pasted):
        return None
    try:
        parts = urlsplit(pasted)
    except ValueError:
        return None
    # A plus sign before a time zone often arrives unescaped, and would be read as a space.
    names = dict(parse_qsl(re.sub(r"(?<=\d)\+(?=\d\d(:|%3A)\d\d)", "%2B", parts.query)))
    if in_path := _IDS_IN_PATH.search(parts.path):
        names |= {name: unquote(text) for name, text in in_path.groupdict().items() if text}
    index = names.get("map_index", "")
    return Page(
        base=base_url(pasted),
        dag_id=names.get("dag_id", ""),
        task_id=names.get("task_id", ""),
        run_id=names.get("dag_run_id") or names.get("run_id", ""),
        logical_date=names.get("execution_date", ""),
        map_index=int(index) if index.isdecimal() else -1,
    )


def base_url(pasted: str) -> str:
    """Return Airflow's root, from the address of any of its pages."""
    parts = urlsplit(pasted)
    return f"{parts.scheme}://{parts.netloc}{_OWN_PATH.sub('', parts.path)}".rstrip("/")


@dataclass(frozen=True)
class Links:
    base: str
    major: int

    def home(self) -> str:
        return f"{self.base}/home" if self.major == 2 else f"{self.base}/"

    def dag(self, dag_id: str) -> str:
        return f"{self.base}/dags/{quote(dag_id, safe='')}{'/grid' if self.major == 2 else ''}"

    def run(self, key: RunKey, logical_date: datetime) -> str:
        if self.major == 2:
            # Without base_date the grid shows only recent runs, and cannot select an older one.
            query = urlencode({"dag_run_id": key.run_id, "base_date": logical_date.isoformat()})
            return f"{self.dag(key.dag_id)}?{query}"
        return f"{self.dag(key.dag_id)}/runs/{quote(key.run_id, safe='')}"

    def log(self, key: TaskInstanceKey, logical_date: datetime) -> str:
        run = self.run(RunKey(key.dag_id, key.run_id), logical_date)
        task, mapped = quote(key.task_id, safe=""), key.map_index >= 0
        if self.major == 2:
            return f"{run}&task_id={task}{f'&map_index={key.map_index}' if mapped else ''}&tab=logs"
        return f"{run}/tasks/{task}{f'/mapped/{key.map_index}' if mapped else ''}"
