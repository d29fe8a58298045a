"""The shape of a fleet. A sensor's DAG runs as often as its target's, and awaits the same turn."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Literal, NamedTuple


class Key(NamedTuple):
    dag_id: str
    task_id: str


@dataclass(frozen=True, kw_only=True)
class Task:
    kind: Literal["work", "external_sensor", "marker", "sensor"]
    upstream: tuple[str, ...] = ()
    external: Key | None = None  # What a sensor awaits, or the sensor that a marker points to.
    owner: str | None = None  # None: the DAG's.
    depends_on_past: bool = False


@dataclass(frozen=True, kw_only=True)
class Dag:
    owner: str
    time: timedelta  # Of its first logical date in a day, after midnight.
    every: timedelta = timedelta(days=1)  # A day, an hour, or some minutes.
    tags: tuple[str, ...] = ()
    tasks: Mapping[str, Task]


@dataclass(frozen=True)
class Fleet:
    dags: Mapping[str, Dag]

    @cached_property
    def tasks(self) -> dict[Key, Task]:
        return {
            Key(dag_id, task_id): task
            for dag_id, dag in self.dags.items()
            for task_id, task in dag.tasks.items()
        }

    @cached_property
    def order(self) -> list[Key]:
        """Every task, after all that it needs."""
        return list(TopologicalSorter({key: self.needs(key) for key in self.tasks}).static_order())

    def upstream(self, key: Key) -> list[Key]:
        return [Key(key.dag_id, task_id) for task_id in self.tasks[key].upstream]

    def awaited(self, key: Key) -> Key | None:
        task = self.tasks[key]
        return task.external if task.kind == "external_sensor" else None

    def needs(self, key: Key) -> list[Key]:
        awaited = self.awaited(key)
        return self.upstream(key) + ([awaited] if awaited else [])

    def delta(self, key: Key) -> timedelta:
        """How much earlier the logical date of a sensor's or marker's target is than its own."""
        target = self.tasks[key].external
        if target is None or target.dag_id not in self.dags:
            return timedelta()
        return self.dags[key.dag_id].time - self.dags[target.dag_id].time
