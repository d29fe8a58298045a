"""The one interface to Airflow. `v2` and `v3` fill in what differs between the versions."""

import re
from collections.abc import Callable, Collection, Hashable, Iterator
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar
from urllib.parse import quote

from triage.airflow import parsing
from triage.airflow.facts import (
    RED_STATES,
    Component,
    Dag,
    DagDetails,
    DagRun,
    ImportFailure,
    Pool,
    RunKey,
    Task,
    TaskInstance,
    TaskInstanceKey,
)
from triage.airflow.links import Links
from triage.airflow.paging import collect
from triage.airflow.session import Session
from triage.redaction import redact

T = TypeVar("T")
DateRange = tuple[datetime, datetime]

# The batch endpoints take pages of any size. This one takes a server about four seconds.
BATCH_PAGE = 5000
_ALL_INSTANCES = "/dags/~/dagRuns/~/taskInstances"
_KEY = attrgetter("key")


def segment(name: str) -> str:
    """One path segment. Dots alone are escaped too, or they would climb the path."""
    return quote(name, safe="") if name.strip(".") else name.replace(".", "%2E")


def position(key: TaskInstanceKey) -> dict[str, Any]:
    """Return the query that picks this instance out of its task's in the run."""
    return _region(key) or {"map_index": key.map_index}


def _region(key: TaskInstanceKey) -> dict[str, Any]:
    loop = key.loop_pass
    return {"region_id": loop.region_id, "region_index": loop.region_index} if loop else {}


def _iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat()


class Airflow:
    """Every method raises ServerError, with the status, if it gets no usable answer."""

    api: ClassVar[str]
    health_path: ClassVar[str]
    optional_components: ClassVar[tuple[str, ...]]
    log_format: ClassVar[str]
    date_filter: ClassVar[str]
    with_removed_dags: ClassVar[dict[str, str]]
    instance_paging: ClassVar[dict[str, Any]]

    def __init__(self, session: Session, version: str, links: Links) -> None:
        self.session = session
        self.http = session.http
        self.version = version
        self.release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
        self.links = links

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def dags(self) -> list[Dag]:
        query = {"order_by": "dag_id", **self.with_removed_dags}
        return self.get_all("/dags", "dags", parsing.dag, attrgetter("dag_id"), query)

    def details(self, dag_id: str) -> DagDetails:
        return self.get(f"/dags/{segment(dag_id)}/details", parsing.details)

    def tasks(self, dag_id: str) -> dict[str, Task]:
        return self.get(f"/dags/{segment(dag_id)}/tasks", lambda body: parsing.tasks(body["tasks"]))

    def import_errors(self) -> list[ImportFailure]:
        return self.get_all(
            "/importErrors", "import_errors", parsing.broken_file, attrgetter("file")
        )

    def components(self) -> tuple[Component, ...]:
        return self.get(
            self.health_path, lambda body: parsing.components(body, self.optional_components)
        )

    def pools(self) -> list[Pool]:
        return self.get_all("/pools", "pools", parsing.pool, attrgetter("name"))

    def red_instances(self, changed_after: datetime) -> list[TaskInstance]:
        """Only `updated_at` finds an old run that failed again, and the batch list lacks it."""
        return self._list_instances(self._red_query(changed_after))

    def instances(
        self,
        *,
        dag_ids: Collection[str] = (),
        run_ids: Collection[str] = (),
        task_ids: Collection[str] = (),
        states: Collection[str] = (),
        dates: DateRange | None = None,
        ended_after: datetime | None = None,
    ) -> list[TaskInstance]:
        """The instances that pass every filter given."""
        # A server refuses a state that it does not know.
        known = set(states) - ({"awaiting_input"} if self.release < (3, 3) else set())
        if states and not known:
            return []
        lists = {"dag_ids": dag_ids, "dag_run_ids": run_ids, "task_ids": task_ids, "state": known}
        return self._find_instances(self._filters(lists, dates, ended_after))

    def runs(
        self,
        *,
        dag_ids: Collection[str] = (),
        states: Collection[str] = (),
        dates: DateRange | None = None,
        ended_after: datetime | None = None,
    ) -> list[DagRun]:
        """The runs that pass every filter given."""
        body = self._filters({"dag_ids": dag_ids, "states": states}, dates, ended_after)
        return self._batch("/dags/~/dagRuns/list", "dag_runs", parsing.run, body)

    def run(self, key: RunKey) -> DagRun:
        return self.get(self._run_path(*key), parsing.run)

    def has_run(self, dag_id: str) -> bool:
        path = f"/dags/{segment(dag_id)}/dagRuns"
        return self.get(path, lambda body: bool(body["dag_runs"]), limit=1)

    def read_log(
        self, key: TaskInstanceKey, try_number: int, read: Callable[[Iterator[bytes]], T]
    ) -> T:
        """Stream one try's log through `read`, which starts over if the stream breaks."""
        return self.session.send(
            "GET",
            f"{self.api}{self._task_path(key)}/logs/{try_number}",
            lambda reply: read(reply.chunks),
            accept=self.log_format,
            params={**position(key), "full_content": "true"},
        )

    def xcom(self, key: TaskInstanceKey, name: str) -> Any:
        path = f"{self._task_path(key)}/xcomEntries/{segment(name)}"
        return self.get(path, lambda body: body["value"], **position(key))

    def xcom_keys(self, key: TaskInstanceKey) -> list[str]:
        """The keys alone: values may hold anything."""
        path = f"{self._task_path(key)}/xcomEntries"
        query = {} if key == key.unmapped else position(key)
        return self.get_all(path, "xcom_entries", lambda row: redact(row["key"]), str, query)

    def rendered_fields(self, key: TaskInstanceKey) -> dict[str, str]:
        """The fields that have a value, redacted with their names so that `password` counts."""

        def parse(row: parsing.Json) -> dict[str, str]:
            fields = (row.get("rendered_fields") or {}).items()
            return {
                name: redact(f"{name}: {value}").removeprefix(f"{name}: ")
                for name, value in fields
                if value not in (None, "", [], {}, "()")
            }

        index = f"/{key.map_index}" if key.map_index >= 0 else ""
        return self.get(self._task_path(key) + index, parse, **_region(key))

    def _red_query(self, changed_after: datetime) -> dict[str, Any]:
        return {"state": RED_STATES, "updated_at_gte": _iso(changed_after)}

    def _instance_page(self, query: dict[str, Any], offset: int) -> tuple[list[TaskInstance], int]:
        paged = query | self.instance_paging | {"offset": offset}
        return self.get(_ALL_INSTANCES, _page("task_instances", self._instance), **paged)

    def _list_instances(self, query: dict[str, Any]) -> list[TaskInstance]:
        return collect("task instances", partial(self._instance_page, query), _KEY)

    def _find_instances(self, filters: dict[str, Any]) -> list[TaskInstance]:
        return self._batch(f"{_ALL_INSTANCES}/list", "task_instances", self._instance, filters)

    def _instance(self, row: parsing.Json) -> TaskInstance:
        return parsing.instance(row)

    @staticmethod
    def _run_path(dag_id: str, run_id: str) -> str:
        return f"/dags/{segment(dag_id)}/dagRuns/{segment(run_id)}"

    def _task_path(self, key: TaskInstanceKey) -> str:
        return f"{self._run_path(key.dag_id, key.run_id)}/taskInstances/{segment(key.task_id)}"

    def _filters(
        self,
        lists: dict[str, Collection[str]],
        dates: DateRange | None,
        ended_after: datetime | None,
    ) -> dict[str, Any]:
        body: dict[str, Any] = {name: sorted(values) for name, values in lists.items() if values}
        if dates:
            body[f"{self.date_filter}_gte"], body[f"{self.date_filter}_lte"] = map(_iso, dates)
        if ended_after:
            body["end_date_gte"] = _iso(ended_after)
        return body

    def get(self, path: str, parse: Callable[[Any], T], **query: Any) -> T:
        return self.session.json("GET", self.api + path, parse, params=query)

    def get_all(
        self,
        path: str,
        name: str,
        parse: Callable[[Any], T],
        key: Callable[[T], Hashable],
        query: dict[str, Any] | None = None,
    ) -> list[T]:
        def page_at(offset: int) -> tuple[list[T], int]:
            paged = {"limit": 100, **(query or {}), "offset": offset}
            return self.get(path, _page(name, parse), **paged)

        return collect(name.replace("_", " "), page_at, key)

    def _batch(
        self, path: str, name: str, parse: Callable[[Any], T], body: dict[str, Any]
    ) -> list[T]:
        def page_at(offset: int) -> tuple[list[T], int]:
            paged = body | {"page_limit": BATCH_PAGE, "page_offset": offset}
            return self.session.json("POST", self.api + path, _page(name, parse), json=paged)

        return collect(name.replace("_", " "), page_at, _KEY)


def _page(name: str, parse: Callable[[Any], T]) -> Callable[[Any], tuple[list[T], int]]:
    return lambda body: ([parse(row) for row in body[name]], int(body["total_entries"]))
