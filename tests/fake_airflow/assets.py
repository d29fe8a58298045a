"""Assets, or datasets on Airflow 2, for a world.

assets = Assets(world)
world.dag("orders").task("make")
assets.outlet("orders.make", "s3://orders")
assets.consumer("revenue", all_of("s3://orders", "s3://customers"), owner=...).task("add_up")

A consumer's runs have no logical date, which Airflow 2 shows as the time when they were created.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tests.fake_airflow.api import Refusal
from tests.fake_airflow.dags import DAY, TaskInstance
from tests.fake_airflow.extension import Extension


class Alias(NamedTuple):
    name: str


class Ref(NamedTuple):
    """`Asset.ref`, which only Airflow 3 has."""

    name: str


def all_of(*parts):
    return {"all": parts}


def any_of(*parts):
    return {"any": parts}


@dataclass
class Event:
    uri: str
    at: datetime
    source: TaskInstance | None
    runs: list = field(default_factory=list)


def leaves(condition):
    if not isinstance(condition, dict):
        return [condition]
    return [leaf for parts in condition.values() for part in parts for leaf in leaves(part)]


class Assets(Extension):
    def __init__(self, world):
        super().__init__(world)
        self.ids = {}  # By URI.
        self.outlets = defaultdict(dict)  # By `dag.task`: for each URI, its alias or None.
        self.declared = {}  # When each (`dag.task`, URI) became an outlet.
        self.aliases = defaultdict(set)  # The URIs that each has stood for.
        self.conditions = {}  # By DAG id.
        self.queued = defaultdict(list)  # The events that each DAG has yet to consume.
        self.events = []
        self.watched = set()  # URIs, on Airflow 3.
        self.is_forbidden = False

    def outlet(self, task, uri, *, alias=None, since=None):
        """Make `dag.task` update an asset whenever it succeeds."""
        self.outlets[task][uri] = alias
        self.declared[task, uri] = since or self.world.now - 1000 * DAY
        if not alias:
            self._register(uri)

    def consumer(self, dag_id, condition, **fields):
        """Add and return a DAG. With a `schedule` it runs by that too."""
        self.conditions[dag_id] = condition if isinstance(condition, dict) else all_of(condition)
        for leaf in leaves(condition):
            if isinstance(leaf, str):
                self._register(leaf)
        return self.world.dag(dag_id, **{"schedule": None} | fields)

    def update(self, uri, source=None):
        """Add an event. With no source it is one that came through the API."""
        self._register(uri)
        self.events.append(event := Event(uri, self.world.tick(), source))
        for dag_id, condition in self.conditions.items():
            dag = self.world.dags[dag_id]
            is_wanted = any(uri in self._uris(leaf) for leaf in leaves(condition))
            if is_wanted and not dag.paused and not dag.removed:
                self.queued[dag_id].append(event)

    def state_changed(self, subject):
        if isinstance(subject, TaskInstance) and subject.state == "success":
            for uri, alias in self.outlets.get(subject.name, {}).items():
                if alias:
                    self.aliases[alias].add(uri)
                self.update(uri, subject)

    def step(self):
        active, started = self.world.count_runs("queued", "running"), False
        for dag_id, events in list(self.queued.items()):
            dag, arrived = self.world.dags[dag_id], {event.uri for event in events}
            has_room = active[dag_id] < dag.max_active_runs and not dag.paused
            if has_room and self._is_met(self.conditions[dag_id], arrived):
                run = self.world.add_run(
                    dag, None, run_type="asset_triggered", triggered_by="asset"
                )
                for event in self.queued.pop(dag_id):
                    event.runs.append(run)
                started = True
        return started

    def fields(self, kind, subject, major):
        if kind == "run" and major == 2 and subject.run_type == "asset_triggered":
            return {"run_type": "dataset_triggered"} | self._date_on_airflow_2(subject)
        if kind == "instance" and major == 2 and subject.run.run_type == "asset_triggered":
            return {"execution_date": subject.run.run_after.isoformat()}
        if kind not in ("dag", "details") or subject.dag_id not in self.conditions:
            return {}
        word = "Dataset" if major == 2 else "Asset"
        summary = f"{word} or {subject.cron}" if subject.schedule else word
        row = {"timetable_summary": summary}
        if major == 2:
            row = {"schedule_interval": {"__type": "CronExpression", "value": summary}}
        if kind == "details":
            condition = self.conditions[subject.dag_id]
            row[f"{word.lower()}_expression"] = self._expression(condition, major)
        return row

    def routes(self, airflow):
        word = "dataset" if airflow.major == 2 else "asset"

        def assets(asked):
            if self.is_forbidden:
                raise Refusal(403)
            rows = [self._asset_row(uri, airflow.major) for uri in self.ids]
            return airflow.page(f"{word}s", rows, asked, dict)

        def events(asked):
            rows = [self._event_row(*pair, word) for pair in enumerate(self.events, start=1)]
            for name in {f"{word}_id", "source_dag_id", "source_run_id"} & asked.keys():
                rows = [row for row in rows if str(row[name]) == asked[name]]
            order = -1 if asked.get("order_by") == "-timestamp" else 1
            return airflow.page(f"{word}_events", rows[::order], asked, dict)

        def queued(_, dag_id):
            uris = {event.uri for event in self.queued.get(dag_id, ())}
            if airflow.major == 2 and not uris:
                raise Refusal(404, "Queue event not found")
            rows = [{"uri": u} if airflow.major == 2 else {"asset_id": self.ids[u]} for u in uris]
            return {"queued_events": rows, "total_entries": len(rows)}

        queue = "datasets/queuedEvent" if airflow.major == 2 else "assets/queuedEvents"
        return {
            f"GET /{word}s": assets,
            f"GET /{word}s/events": events,
            f"GET /dags/([^/]+)/{queue}": queued,
        }

    @staticmethod
    def _date_on_airflow_2(run):
        return dict.fromkeys(("logical_date", "execution_date"), run.run_after.isoformat())

    def _register(self, uri):
        self.ids.setdefault(uri, len(self.ids) + 1)

    def _uris(self, leaf):
        if isinstance(leaf, Alias):
            return self.aliases[leaf.name]
        return {leaf.name if isinstance(leaf, Ref) else leaf}

    def _is_met(self, condition, arrived):
        if not isinstance(condition, dict):
            return bool(self._uris(condition) & arrived)
        ((needs, parts),) = condition.items()
        return (all if needs == "all" else any)(self._is_met(part, arrived) for part in parts)

    def _expression(self, part, major):
        if isinstance(part, dict):
            return {k: [self._expression(p, major) for p in parts] for k, parts in part.items()}
        if isinstance(part, Ref):
            return {"asset_ref": {"name": part.name}}
        if isinstance(part, Alias):
            return {"alias": part.name if major == 2 else {"name": part.name, "group": "asset"}}
        return part if major == 2 else {"asset": {"uri": part, "name": part, "group": "asset"}}

    def _asset_row(self, uri, major):
        def is_listed(leaf):
            # Only Airflow 2 lists the DAGs that name it by an alias.
            return uri in self._uris(leaf) if major == 2 else leaf == uri

        consumers = [
            {"dag_id": dag_id}
            for dag_id, condition in self.conditions.items()
            if any(map(is_listed, leaves(condition)))
        ]
        row = {
            "id": self.ids[uri],
            "uri": uri,
            "producing_tasks": [
                dict(zip(("dag_id", "task_id"), task.split(".", 1), strict=True))
                | {"created_at": self.declared[task, uri].isoformat()}
                for task, outlets in self.outlets.items()
                if uri in outlets and not outlets[uri]
            ],
            "aliases": [{"name": name} for name, uris in self.aliases.items() if uri in uris],
        }
        if major == 2:
            return row | {"consuming_dags": consumers}
        last = max((event.at for event in self.events if event.uri == uri), default=None)
        latest = {"timestamp": last and last.isoformat()}
        row["watchers"] = [{"name": "watcher"}] * (uri in self.watched)
        return row | {"name": uri, "scheduled_dags": consumers, "last_asset_event": latest}

    def _event_row(self, number, event, word):
        source, run_id = event.source, "dag_run_id" if word == "dataset" else "run_id"
        return {
            "id": number,
            f"{word}_id": self.ids[event.uri],
            "timestamp": event.at.isoformat(),
            "source_dag_id": source and source.run.dag.dag_id,
            "source_run_id": source and source.run.run_id,
            "source_task_id": source and source.task.task_id,
            "created_dagruns": [{"dag_id": r.dag.dag_id, run_id: r.run_id} for r in event.runs],
        }
