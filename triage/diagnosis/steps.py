"""The terms of the graph that leads from symptoms to root causes."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from triage.airflow.facts import DagRun, RunKey, TaskInstance, TaskInstanceKey
from triage.model import Cause, FindingKind, Subject
from triage.snapshot.deployment import task_subject


class Cleared(NamedTuple):
    """An instance that is no longer red, as the root of what it left behind."""

    key: TaskInstanceKey


Node = TaskInstanceKey | RunKey | Subject | Cleared


@dataclass(frozen=True, kw_only=True)
class Root:
    """How a node is described if it turns out to be a root cause."""

    subject: Subject
    kind: FindingKind
    since: datetime
    reason: str | None = None
    verdict: str = ""
    instance: TaskInstance | None = None
    run: DagRun | None = None
    cause: Cause | None = None
    awaits: tuple[str, ...] = ()
    unseen: str | None = None  # The evidence that is missing.

    @property
    def is_frozen(self) -> bool:
        return self.reason in ("paused", "removed")


@dataclass(frozen=True, kw_only=True)
class Step:
    """What is known of one node, looking one step upstream.

    A `certain` root is a problem in any case. Any other becomes one only when something that
    `must_explain` leads to it, and to nothing certain.
    """

    links: tuple[Node, ...] = ()  # What holds it up.
    unconfirmed: bool = False  # The links are to the right task, at a date that is not known.
    root: Root | None = None
    certain: bool = False
    must_explain: bool = False  # It is red, or has waited too long.


def root_at(
    instance: TaskInstance,
    reason: str | None = None,
    verdict: str = "",
    *,
    since: datetime | None = None,
    awaits: str | None = None,
) -> Root:
    return Root(
        subject=task_subject(instance),
        kind="failed" if instance.is_red else "stuck",
        since=instance.changed if instance.is_red or since is None else since,
        reason=reason,
        verdict=verdict,
        instance=instance,
        awaits=(awaits,) if awaits else (),
    )


def keys(instances: list[TaskInstance]) -> tuple[TaskInstanceKey, ...]:
    return tuple(each.key for each in instances)
