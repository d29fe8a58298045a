"""The terms of the graph that leads from symptoms to root causes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from triage.airflow.facts import DagRun, RunKey, TaskInstance, TaskInstanceKey
from triage.model import Cause, FindingKind, Message, Subject
from triage.snapshot.dependencies.run_slots import RunSlots
from triage.snapshot.dependencies.task_slots import TaskSlots
from triage.snapshot.deployment import task_subject


class Cleared(NamedTuple):
    """An instance that is no longer red, as the root of what it left behind."""

    key: TaskInstanceKey


@dataclass(frozen=True)
class Junction:
    """Stands between many waiters and their many holders, so that each needs only one edge.

    Its waiters are stuck once the weights of its stuck holders add up to `enough`. So a wait for
    one of three slots is stuck only if all three holders are.
    """

    name: Hashable
    holders: Mapping["Node", int] = field(compare=False, repr=False)  # Each with its weight.
    enough: int = 1
    slots: RunSlots | TaskSlots | None = field(default=None, repr=False)


@dataclass(frozen=True)
class NotTriggered:
    """A DAG that has no run, because the task that would have triggered it has not."""

    dag_id: str
    operator: TaskInstanceKey  # The first of the chain, if one DAG would have triggered the next.
    held_by: "Node" = field(compare=False, repr=False)


Node = TaskInstanceKey | RunKey | Subject | Cleared | Junction | NotTriggered


@dataclass(frozen=True, kw_only=True)
class Root:
    """How a node is described if it turns out to be a root cause."""

    subject: Subject
    kind: FindingKind
    since: datetime
    verdict: Message | None = None
    instance: TaskInstance | None = None
    run: DagRun | None = None
    cause: Cause | None = None
    awaits: tuple[str, ...] = ()  # The other DAGs that the verdict names.
    advice: Message | None = None  # The next step, if that is not to fix the cause and clear.
    clear_helps: bool = True
    also_tell: tuple[str, ...] = ()  # Other owners who should know.
    deliberate: Message | None = None  # Why it is set aside, if somebody meant it to be so.
    unreadable: str | None = None  # Why its evidence is missing.

    @property
    def reason(self) -> str | None:
        """The verdict's name, unless that only repeats the kind."""
        if self.unreadable:
            return "not_seen"
        return self.verdict.name if self.verdict and self.verdict.name != self.kind else None


@dataclass(frozen=True, kw_only=True)
class Step:
    """What is known of one node, looking one step upstream.

    A root that `is_certain` is a problem in any case. Any other becomes one only when a node that
    `needs_root` leads to it, and to nothing certain.
    """

    held_by: tuple[Node, ...] = ()
    unconfirmed: bool = False  # It is held by those tasks, but perhaps in another run.
    root: Root | None = None
    is_certain: bool = False
    needs_root: bool = False  # It is red, or has waited too long.


def verdict(reason: str, /, **fields: object) -> Message:
    return Message(f"verdict.{reason}", **fields)


def remedy(name: str, /, **fields: object) -> Message:
    return Message(f"remedy.{name}", **fields)


def root_at(
    instance: TaskInstance,
    why: Message | None = None,
    *,
    since: datetime | None = None,
    awaits: Iterable[str] = (),
) -> Root:
    return Root(
        subject=task_subject(instance),
        kind="failed" if instance.is_red else "stuck",
        since=instance.changed if instance.is_red or since is None else since,
        verdict=why,
        instance=instance,
        awaits=tuple(awaits),
    )


def keys(instances: Iterable[TaskInstance]) -> tuple[TaskInstanceKey, ...]:
    return tuple(ti.key for ti in instances)
