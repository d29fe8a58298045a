"""The routes for assets, which Airflow 2 calls datasets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter

from triage.airflow.client import Airflow, segment
from triage.airflow.facts import RunKey, TaskInstanceKey, TaskKey
from triage.airflow.parsing import Json, moment
from triage.redaction import redact

EVENTS_READ = 100


@dataclass(frozen=True, kw_only=True, slots=True)
class Asset:
    id: int
    uri: str  # Raw: it may hold a password.
    name: str  # Raw too. On Airflow 2 it is the URI.
    # The tasks that have it as an outlet, each with the time when it became one.
    producers: Mapping[TaskKey, datetime] = field(compare=False)
    consumers: tuple[str, ...]  # Airflow 3 leaves out those that name it by an alias or a ref.
    aliases: tuple[str, ...]
    is_watched: bool  # A trigger updates it. Given since Airflow 3.2.
    last_updated: datetime | None  # Given since Airflow 3.1.

    @property
    def title(self) -> str:
        return redact(self.name)


@dataclass(frozen=True, kw_only=True, slots=True)
class AssetEvent:
    """One update of an asset."""

    id: int
    at: datetime
    source: TaskInstanceKey | None  # None if it came through the API or from a watcher.
    started: tuple[RunKey, ...]


def list_assets(airflow: Airflow) -> list[Asset]:
    word = _word(airflow)
    # To Airflow 3, an asset that an alias made is inactive until its scheduler next tidies up.
    query = {"order_by": "id"} | ({"only_active": "false"} if word == "asset" else {})
    return airflow.get_all(f"/{word}s", f"{word}s", _asset, attrgetter("id"), query)


def latest_events(airflow: Airflow, asset_id: int) -> list[AssetEvent]:
    """Return the asset's last `EVENTS_READ` updates, newest first."""
    word = _word(airflow)
    return airflow.get(
        f"/{word}s/events",
        lambda body: [_event(row) for row in body[f"{word}_events"]],
        **{f"{word}_id": asset_id, "order_by": "-timestamp", "limit": EVENTS_READ},
    )


def events_from(airflow: Airflow, run: RunKey) -> list[AssetEvent]:
    word, query = _word(airflow), {"source_dag_id": run.dag_id, "source_run_id": run.run_id}
    return airflow.get_all(f"/{word}s/events", f"{word}_events", _event, attrgetter("id"), query)


def queued_assets(airflow: Airflow, dag_id: str) -> frozenset[int | str]:
    """Return the ids, or on Airflow 2 the URIs, of what has arrived since the DAG's last run.

    Airflow 2 answers 404 when nothing has.
    """
    route = "datasets/queuedEvent" if _word(airflow) == "dataset" else "assets/queuedEvents"
    return airflow.get(
        f"/dags/{segment(dag_id)}/{route}",
        lambda body: frozenset(row.get("asset_id") or row["uri"] for row in body["queued_events"]),
    )


def _word(airflow: Airflow) -> str:
    return "dataset" if airflow.release < (3, 0) else "asset"


def _asset(row: Json) -> Asset:
    consumers = row.get("scheduled_dags") or row.get("consuming_dags") or ()
    return Asset(
        id=row["id"],
        uri=row["uri"],
        name=row.get("name") or row["uri"],
        producers={
            TaskKey(task["dag_id"], task["task_id"]): datetime.fromisoformat(task["created_at"])
            for task in row.get("producing_tasks") or ()
        },
        consumers=tuple(dag["dag_id"] for dag in consumers),
        aliases=tuple(alias["name"] for alias in row.get("aliases") or ()),
        is_watched=bool(row.get("watchers")),
        last_updated=moment((row.get("last_asset_event") or {}).get("timestamp")),
    )


def _event(row: Json) -> AssetEvent:
    ids = row.get("source_dag_id"), row.get("source_run_id"), row.get("source_task_id")
    return AssetEvent(
        id=row["id"],
        at=datetime.fromisoformat(row["timestamp"]),
        source=TaskInstanceKey(str(ids[0]), str(ids[1]), str(ids[2])) if all(ids) else None,
        started=tuple(
            RunKey(run["dag_id"], run.get("run_id") or run["dag_run_id"])
            for run in row.get("created_dagruns") or ()
        ),
    )
