"""The one interface to Airflow. `v2` and `v3` fill in what differs between the versions."""

import re
from collections.abc import Callable, Collection, Hashable, Iterator
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar
from urllib.parse import quote

from triage.airflow import floods, parsing, unlistable
from triage.airflow.facts import (
    ACTIVE_STATES,
    FINISHED_STATES,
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
from triage.errors import ServerError, TooManyRowsError
from triage.redaction import redact

T = TypeVar("T")
DateRange = tuple[datetime, datetime]
Page = tuple[list[TaskInstance], int]  # Some instances, and the total.

# The batch endpoints take pages of any size. This one takes a server about four seconds.
BATCH_PAGE = 5000
_KEY = attrgetter("key")


def segment(name: str) -> str:
    """One path segment. Dots alone are escaped too, or they would climb the path."""
    return quote(name, safe="") if name.strip(".") else name.replace(".", "%2E")


def position(key: TaskInstanceKey) -> dict[str, Any]:
    """Return the query that picks this instance out of its task's in the run."""
    return region(key) or {"map_index": key.map_index}


def region(key: TaskInstanceKey) -> dict[str, Any]:
    """Return the query that picks out a loop's pass, for a path that holds the map index."""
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
    instance_order: ClassVar[dict[str, Any]]
    runs_per_page: ClassVar[int] = BATCH_PAGE

    def __init__(self, session: Session, version: str, links: Links) -> None:
        self.session = session
        self.http = session.http
        self.version = version
        self.release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
        self.links = links
        self.flooded: set[str] = set()  # The DAGs of which some list held only the newest part.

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
        path = f"/dags/{segment(dag_id)}/tasks"
        tasks = self._get_unless_500(path, lambda body: parsing.tasks(body["tasks"]), attempts=3)
        if tasks is not None:
            return tasks
        owners = self.get(f"/dags/{segment(dag_id)}", parsing.dag).owners
        # If the whole server was failing, that request has waited for it.
        tasks = self._get_unless_500(path, lambda body: parsing.tasks(body["tasks"]), attempts=1)
        if tasks is not None:
            return tasks
        if not (instances := self._sample_runs(dag_id)):
            raise ServerError(f"{self.http.server} answered 500 to a list of tasks", status=500)
        rows = {}
        for task_id in sorted({ti.key.task_id for ti in instances if ti.state != "removed"}):
            try:
                rows[task_id] = self._get_unless_500(f"{path}/{segment(task_id)}", dict, attempts=1)
            except ServerError as error:
                if error.status != 404:  # The task has left the DAG since.
                    raise
        return unlistable.pieced_together(rows, instances, owners)

    def _get_unless_500(self, path: str, parse: Callable[[Any], T], *, attempts: int) -> T | None:
        try:
            return self.session.json("GET", self.api + path, parse, attempts_on_500=attempts)
        except ServerError as error:
            if error.status != 500:
                raise
            return None

    def _sample_runs(self, dag_id: str) -> list[TaskInstance]:
        """Return the instances of the DAG's newest runs, and of its newest failed ones."""
        path, run_ids = f"/dags/{segment(dag_id)}/dagRuns", set()
        for query in ({"limit": 2}, {"limit": 10, "state": "failed"}):
            runs, _ = self.get(path, _page("dag_runs", parsing.run), order_by="-id", **query)
            run_ids |= {run.key.run_id for run in runs}
        return self.instances(dag_ids=[dag_id], run_ids=run_ids) if run_ids else []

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
        """Return those that changed since then. Of a DAG that floods the list, its newest."""
        # Only `updated_at` finds an old run that failed again, and the batch list lacks it.
        query = {"state": RED_STATES, "updated_at_gte": _iso(changed_after)}
        try:
            return self._list_red(query, changed_after)
        except TooManyRowsError:
            return self._dag_by_dag(
                self._filters({"state": RED_STATES}, None, changed_after),
                lambda dag_id: self._few(partial(self._instance_page, query, dag_id=dag_id)),
            )

    def instances(
        self,
        *,
        dag_ids: Collection[str] = (),
        run_ids: Collection[str] = (),
        task_ids: Collection[str] = (),
        states: Collection[str] = (),
        dates: DateRange | None = None,
        ended_after: datetime | None = None,
        newest_will_do: bool = False,
    ) -> list[TaskInstance]:
        """The instances that pass every filter given.

        A list past the limit is an error, unless the newest will do for the DAGs that flood it.
        """
        known = self._known(states)
        if states and not known:
            return []
        lists = {"dag_ids": dag_ids, "dag_run_ids": run_ids, "task_ids": task_ids, "state": known}
        filters = self._filters(lists, dates, ended_after)
        try:
            return self._find_instances(filters)
        except TooManyRowsError:
            if not newest_will_do:
                raise
        return self._dag_by_dag(
            filters,
            lambda dag_id: self._few(partial(self._batch_page, filters | {"dag_ids": [dag_id]})),
        )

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
        read = _page("dag_runs", parsing.run)

        def page_at(offset: int) -> tuple[list[DagRun], int]:
            paged = body | {"page_limit": self.runs_per_page, "page_offset": offset}
            return self.session.json("POST", f"{self.api}/dags/~/dagRuns/list", read, json=paged)

        return collect("dag runs", page_at, _KEY)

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
            part="logs",
            # Elasticsearch has no end mark for a killed task, so Airflow 2 waits minutes for one.
            may_go_quiet=True,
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
        return self.get(self._task_path(key) + index, parse, **region(key))

    def _list_red(self, query: dict[str, Any], changed_after: datetime) -> list[TaskInstance]:
        return self._read_instances(self._instance_page, query)

    def _find_instances(self, filters: dict[str, Any]) -> list[TaskInstance]:
        return self._read_instances(self._batch_page, filters)

    def _read_instances(
        self, page: Callable[[dict[str, Any], int, int], Page], filters: dict[str, Any]
    ) -> list[TaskInstance]:
        return collect("task instances", partial(page, filters, BATCH_PAGE), _KEY)

    def _instance_page(
        self, query: dict[str, Any], limit: int, offset: int = 0, *, dag_id: str = "~"
    ) -> Page:
        """Airflow 3 cuts this page down to its own maximum, 100 unless the site has raised it."""
        paged = query | self.instance_order | {"limit": limit, "offset": offset}
        path = f"/dags/{segment(dag_id)}/dagRuns/~/taskInstances"
        return self.get(path, _page("task_instances", self._instance), **paged)

    def _batch_page(self, filters: dict[str, Any], limit: int, offset: int = 0) -> Page:
        paged = filters | self.instance_order | {"page_limit": limit, "page_offset": offset}
        path = f"{self.api}/dags/~/dagRuns/~/taskInstances/list"
        return self.session.json("POST", path, _page("task_instances", self._instance), json=paged)

    def _few(self, page: Callable[[int, int], Page]) -> list[TaskInstance] | None:
        """Return one DAG's list, or None if that is more than its share of a flood."""
        first = page(floods.share(), 0)
        if first[1] > floods.share():
            return None
        return collect("task instances", lambda at: page(floods.share(), at) if at else first, _KEY)

    def _dag_by_dag(
        self, filters: dict[str, Any], read_whole: Callable[[str], list[TaskInstance] | None]
    ) -> list[TaskInstance]:
        found: list[TaskInstance] = []
        dag_ids = list(filters.get("dag_ids") or (dag.dag_id for dag in self.dags()))
        for dag_id in dag_ids:
            try:
                instances = read_whole(dag_id)
                if instances is None:
                    self.flooded.add(dag_id)
                    instances = floods.newest(
                        self._batch_page,
                        filters | {"dag_ids": [dag_id]},
                        filters.get("state") or self._known((*FINISHED_STATES, *ACTIVE_STATES)),
                        filters.get("task_ids") or self.tasks(dag_id),
                    )
            except ServerError as error:
                if error.status != 404:  # The DAG has been removed.
                    raise
                continue
            found += instances
            if "dag_ids" not in filters:  # The list of DAGs leaves SubDAGs out.
                wrappers = (ti for ti in instances if ti.operator == "SubDagOperator")
                dag_ids += sorted({str(ti.key.task) for ti in wrappers}.difference(dag_ids))
        return found

    def _known(self, states: Collection[str]) -> set[str]:
        """A server refuses a state that it does not know."""
        return set(states) - ({"awaiting_input"} if self.release < (3, 3) else set())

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


def _page(name: str, parse: Callable[[Any], T]) -> Callable[[Any], tuple[list[T], int]]:
    return lambda body: ([parse(row) for row in body[name]], int(body["total_entries"]))
