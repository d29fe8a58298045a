"""Turns Airflow's JSON into facts. Unknown fields and states pass through harmlessly."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from operator import itemgetter
from sys import intern
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from triage.airflow.facts import (
    AssetCondition,
    AssetRef,
    Component,
    Dag,
    DagDetails,
    DagRun,
    ImportFailure,
    LoopPass,
    Pool,
    RunKey,
    SensorTarget,
    Task,
    TaskInstance,
    TaskInstanceKey,
)
from triage.model import DagVersion
from triage.redaction import redact

Json = Mapping[str, Any]

IDENTIFIER = re.compile(r"[\w.-]{1,250}")  # What Airflow allows in DAG, task and group ids.
_BY_ASSETS = re.compile(r"(Partitioned )?(Asset|Dataset)")  # Also "Asset or 0 4 * * *".
_EMAIL = re.compile(r"[\w.+-]{1,64}@[\w.-]{1,250}")
_TRIGGER_DATE = re.compile(
    r"(?i)datetime\(((?:\d{1,6}, ){5,7})tzinfo="
    r"(?:[\w.]*Timezone\(('[^']*'|-?\d+)|datetime\.timezone\.utc)"
)


def moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _first_moment(row: Json, *names: str) -> datetime:
    for name in names:
        if row.get(name):
            return datetime.fromisoformat(row[name])
    raise KeyError(names[0])


def instance(row: Json) -> TaskInstance:
    rendered = row.get("rendered_fields") or {}
    names = (intern(row[name]) for name in ("dag_id", "dag_run_id", "task_id"))
    map_index = row.get("map_index")
    label = row.get("rendered_map_index")
    elsewhere = "external_env_name" in rendered or (row.get("operator") or "").startswith("Mwaa")
    arguments = (row.get("trigger") or {}).get("kwargs") or ""
    return TaskInstance(
        key=TaskInstanceKey._make(
            (*names, -1 if map_index is None else map_index, _loop_pass(row))
        ),
        state=None if row["state"] in (None, "none") else intern(row["state"]),
        logical_date=_first_moment(row, "logical_date", "execution_date", "run_after"),
        operator=intern(row.get("operator") or ""),
        try_number=row.get("try_number") or 0,
        queued=moment(row.get("queued_when") or row.get("scheduled_when")),
        start_date=moment(row.get("start_date")),
        end_date=moment(row.get("end_date")),
        has_host=bool(row.get("hostname")),
        pool=intern(row.get("pool") or "default_pool"),
        target=None if elsewhere else _target(rendered, arguments),
        trigger_dag_id=None if elsewhere else _identifier(rendered.get("trigger_dag_id")),
        # With no template, Airflow 3 gives the index itself.
        map_label=redact(label) if label and label != str(map_index) else None,
        version=_version(row.get("dag_version")),
        pool_slots=row.get("pool_slots") or 1,
        max_tries=row.get("max_tries") or 0,
        awaits_other_airflow=elsewhere,
        rendered=rendered if rendered and row["state"] in ("success", "failed") else None,
    )


def _loop_pass(row: Json) -> LoopPass | tuple[()]:
    """An ordinary mapped instance has a region too, but its map index is enough to find it."""
    if not (loop := row.get("loop_iteration")):
        return ()
    return LoopPass(loop["iteration"], loop["loop_id"], row["region_id"], row["region_index"])


def _version(row: Json | None) -> DagVersion | None:
    if not row:
        return None
    return _shared_version(row["version_number"], row.get("bundle_version"), row.get("bundle_url"))


@lru_cache(maxsize=1024)
def _shared_version(number: int, commit: str | None, url: str | None) -> DagVersion:
    """Return one object for the thousands of instances that ran the same version."""
    return DagVersion(number=number, commit=commit and redact(commit), url=url and redact(url))


def _identifier(value: object) -> str | None:
    """Rendered fields are free text, so only what has the form of an id is let in."""
    return value if isinstance(value, str) and IDENTIFIER.fullmatch(value) else None


def _target(rendered: Json, trigger_arguments: str) -> SensorTarget | None:
    if not (dag_id := _identifier(rendered.get("external_dag_id"))):
        return None
    # Tuples and sets arrive as their repr.
    tasks = rendered.get("external_task_ids") or rendered.get("external_task_id") or ""
    return SensorTarget(
        dag_id=dag_id,
        task_ids=tuple(IDENTIFIER.findall(str(tasks))),
        group_id=_identifier(rendered.get("external_task_group_id")),
        dates=_trigger_dates(str(trigger_arguments)),
    )


def _trigger_dates(arguments: str) -> tuple[datetime, ...]:
    """Before Airflow 3.3, a deferred sensor's trigger shows its dates as a Python repr."""
    listed = re.search(r"'(?:execution|logical)_dates': \[([^\]]*)\]", arguments)
    dates = []
    for numbers, zone in _TRIGGER_DATE.findall(listed[1] if listed else ""):
        named = zone.startswith("'")
        tzinfo = ZoneInfo(zone.strip("'")) if named else timezone(timedelta(seconds=int(zone or 0)))
        year, month, day, hour, minute, second, micro, *_ = *map(int, numbers.split(",")[:-1]), 0, 0
        dates.append(datetime(year, month, day, hour, minute, second, micro, tzinfo))
    return tuple(dates)


def run(row: Json) -> DagRun:
    date = _first_moment(row, "logical_date", "execution_date", "run_after")
    scheduled = row.get("run_type") == "scheduled"
    earliest = row.get("queued_at") or row.get("run_after")
    versions = row.get("dag_versions") or ()
    return DagRun(
        key=RunKey(row["dag_id"], row["dag_run_id"]),
        state=row["state"],
        logical_date=date,
        due=moment(earliest or (row.get("data_interval_end") if scheduled else None)) or date,
        start_date=moment(row.get("start_date")),
        end_date=moment(row.get("end_date")),
        scheduled=scheduled,
        run_type=(row.get("run_type") or "manual").replace("dataset", "asset"),
        triggered_by=row.get("triggered_by"),
        triggering_user=row.get("triggering_user_name"),
        note=redact(row["note"]) if row.get("note") else "",
        version=_version(max(versions, key=itemgetter("version_number"), default=None)),
        commit=_identifier(row.get("bundle_version")),
    )


def dag(row: Json) -> Dag:
    # Airflow 2 blanks the due time while max_active_runs is reached.
    due = ("next_dagrun_run_after", "next_dagrun_create_after", "next_dagrun_data_interval_end")
    schedule = row.get("timetable_summary") or _schedule(row.get("schedule_interval") or {})
    return Dag(
        dag_id=row["dag_id"],
        owners=tuple(sorted({owner.strip() for owner in row.get("owners") or ()} - {""})),
        tags=tuple(tag["name"] for tag in row.get("tags") or ()),
        file=_file(row, row.get("relative_fileloc") or row.get("fileloc") or ""),
        paused=bool(row.get("is_paused")) or row.get("scheduling_state") == "draining",
        removed=row.get("is_active") is False or bool(row.get("is_stale")),
        schedule=schedule,
        next_date=moment(row.get("next_dagrun_logical_date") or row.get("next_dagrun")),
        next_due=moment(next(filter(None, map(row.get, due)), None)),
        max_active_runs=_limit(row.get("max_active_runs")),
        max_active_tasks=_limit(row.get("max_active_tasks")),
        last_parsed=moment(row.get("last_parsed_time")),
        is_subdag=bool(row.get("is_subdag")),
        root_dag_id=row.get("root_dag_id"),
        asset_scheduled=bool(_BY_ASSETS.match(schedule or "")),
    )


def _limit(value: float | None) -> int:
    return 16 if value is None else int(value)


def _file(row: Json, path: str) -> str:
    """Two of Airflow 3's bundles may each hold a file of the same name."""
    bundle = row.get("bundle_name")
    return path if bundle in (None, "dags-folder") else f"{bundle}/{path}"


def _schedule(interval: Json) -> str | None:
    span = _span(interval) if interval.get("__type") == "TimeDelta" else None
    return str(span) if span else interval.get("value")


def _span(value: Json | str | None) -> timedelta | None:
    if isinstance(value, str):
        return TypeAdapter(timedelta).validate_python(value)
    return timedelta(days=value["days"], seconds=value["seconds"]) if value else None


def details(row: Json) -> DagDetails:
    emails = (row.get("default_args") or {}).get("email") or ""
    condition = row.get("asset_expression") or row.get("dataset_expression")
    return DagDetails(
        dag=dag(row),
        doc=redact(row.get("doc_md") or ""),
        run_timeout=_span(row.get("dag_run_timeout")),
        catchup=bool(row.get("catchup")),
        end_date=moment(row.get("end_date")),
        timezone=row.get("timezone") or "UTC",
        start_date=moment(row.get("start_date")),
        max_active_tasks=_limit(row.get("max_active_tasks")),
        emails=tuple(_EMAIL.findall(str(emails))),
        owner_links=tuple((row.get("owner_links") or {}).items()),
        latest_version=_version(row.get("latest_dag_version")),
        rerun_with_latest_version=row.get("rerun_with_latest_version"),
        asset_condition=_asset_condition(condition) if condition else None,
    )


def _asset_condition(node: Json | str) -> AssetCondition | AssetRef:
    """Airflow 2 gives a dataset as its URI and an alias as its name. Airflow 3 gives objects."""
    if isinstance(node, str):
        return AssetRef(uri=node)
    kind, value = next(iter(node.items()))
    if kind in ("all", "any"):
        needs: Literal["all", "any"] = "all" if kind == "all" else "any"
        return AssetCondition(needs, tuple(map(_asset_condition, value)))
    names = {"name": value} if isinstance(value, str) else value or {}
    return AssetRef(names.get("uri") or "", names.get("name") or "", is_alias=kind == "alias")


def tasks(rows: Iterable[Json]) -> dict[str, Task]:
    rows = list(rows)
    upstream = defaultdict(list)
    for row in rows:
        for child in row.get("downstream_task_ids") or ():
            upstream[child].append(row["task_id"])
    return {
        row["task_id"]: Task(
            task_id=row["task_id"],
            owner=row.get("owner") or "airflow",
            operator=(row.get("class_ref") or {}).get("class_name") or "",
            upstream=tuple(sorted(upstream[row["task_id"]])),
            downstream=tuple(sorted(row.get("downstream_task_ids") or ())),
            trigger_rule=row.get("trigger_rule") or "all_success",
            depends_on_past=bool(row.get("depends_on_past")),
            wait_for_downstream=bool(row.get("wait_for_downstream")),
            retries=int(row.get("retries") or 0),
            retry_delay=_span(row.get("retry_delay")),
            pool=row.get("pool") or "default_pool",
            pool_slots=int(row.get("pool_slots") or 1),
            queue=row.get("queue") or "default",
            start_date=moment(row.get("start_date")),
            end_date=moment(row.get("end_date")),
            doc=redact(row["doc_md"]) if row.get("doc_md") else "",
            template_fields=tuple(row.get("template_fields") or ()),
            is_mapped=bool(row.get("is_mapped")),
        )
        for row in rows
    }


def broken_file(row: Json) -> ImportFailure:
    return ImportFailure(
        file=_file(row, row["filename"]),
        trace=row.get("stack_trace") or "",
        seen=_first_moment(row, "timestamp"),
    )


def components(health: Json, optional: Collection[str]) -> tuple[Component, ...]:
    """Before Airflow 3.4, a component that has never run has no status. It is left out."""
    if health["metadatabase"]["status"] != "healthy":
        raise ValueError("its database is unhealthy")
    return tuple(
        Component(
            name=name,
            healthy=part["status"] != "unhealthy",
            optional=name in optional,
            heartbeat=moment(part.get(f"latest_{name}_heartbeat")),
        )
        for name in ("scheduler", "triggerer", "dag_processor")
        if (part := health.get(name) or {}).get("status")
    )


def pool(row: Json) -> Pool:
    unlimited = row["slots"] < 0
    return Pool(
        name=row["name"],
        slots=row["slots"],
        open_slots=1 if unlimited else row["open_slots"],
        include_deferred=bool(row.get("include_deferred")),
    )
