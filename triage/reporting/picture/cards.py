"""Chooses what the picture shows, so that it stays small however much is blocked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from triage.grouping import grouped, reachable
from triage.model import Blocked, Finding
from triage.reporting.phrases import blocked_name, full_name, labels
from triage.reporting.problems import count_tasks
from triage.text import plural

MOST_DAGS = 10
MOST_LEVELS = 6
MOST_LEVELS_WHEN_FOLDED = 3  # With its summaries, that is as many columns as fit across.
MOST_DAGS_WITH_TASKS = 6  # Above this, a card has only a count.
MOST_TASKS_PER_DAG = 5


@dataclass(frozen=True, eq=False)
class Task:
    """A task, and the one that holds it up on its shortest path from the root."""

    dag_id: str
    name: str
    owner: str
    blocked: Blocked | None = None  # None for the root.
    holder: "Task | None" = None

    @property
    def role(self) -> Literal["root", "blocked", "unconfirmed"]:
        if self.blocked is None:
            return "root"
        return "unconfirmed" if self.blocked.unconfirmed else "blocked"


@dataclass(frozen=True)
class Row:
    text: str
    role: Literal["root", "blocked", "unconfirmed", "more"]
    depth: int = 0
    task: Task | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Card:
    title: str
    subtitle: str
    role: Literal["root", "blocked", "more"]
    count: str = ""
    share: float = 0  # Its tasks against the worst hit DAG's, where cards do not list them.
    holder: Task | None = None
    rows: Sequence[Row] = ()
    children: Sequence["Card"] = ()

    @property
    def hint(self) -> str:
        lines = [self.title, self.subtitle]
        if self.holder and self.role != "more":
            lines.append(f"held up by {full_name(self.holder.dag_id, self.holder.name)}")
        return "\n".join(lines)


@dataclass(eq=False)
class _Dag:
    """A DAG, which hangs under the one through which the trouble first reaches it."""

    tasks: list[Task]
    level: int = 0
    children: list["_Dag"] = field(default_factory=list)

    @property
    def blocks(self) -> list[Blocked]:
        return [task.blocked for task in self.tasks if task.blocked]


def fold(finding: Finding, blocks: Sequence[Blocked]) -> Card:
    """The DAGs that matter most get a card. The rest are summed up where they branch off."""
    dags = _dags(_paths(finding, blocks))
    weights: dict[_Dag, int] = {}
    for dag in reversed(dags):
        weights[dag] = len(dag.tasks) + sum(weights[child] for child in dag.children)
    # A DAG outweighs all that hang under it, so none is shown without its whole path.
    heaviest = sorted(dags, key=lambda dag: -weights[dag])
    levels = MOST_LEVELS if len(dags) <= MOST_DAGS else MOST_LEVELS_WHEN_FOLDED
    shown = [dag for dag in heaviest if dag.level < levels][:MOST_DAGS]
    lists_tasks = len(shown) <= MOST_DAGS_WITH_TASKS
    largest = max(len(dag.tasks) for dag in dags)

    def card(dag: _Dag) -> Card:
        first, owners = dag.tasks[0], list(dict.fromkeys(task.owner for task in dag.tasks))
        children = [card(child) for child in shown if child in dag.children]
        rest = (child for child in dag.children if child not in shown)
        if hidden := list(reachable(rest, lambda child: child.children)):
            # One DAG takes no more room than a summary of it.
            children.append(_summary(hidden) if hidden[1:] else card(hidden[0]))
        return Card(
            title=first.dag_id,
            subtitle=owners[0] + (f" +{len(owners) - 1}" if owners[1:] else ""),
            role="blocked" if dag.level else "root",
            count="" if lists_tasks else _count(dag.blocks),
            share=0 if lists_tasks else len(dag.blocks) / largest,
            holder=first.holder,
            rows=_rows(dag.tasks if lists_tasks else [t for t in dag.tasks if not t.blocked]),
            children=children,
        )

    return card(dags[0])


def _paths(finding: Finding, wanted: Sequence[Blocked]) -> list[Task]:
    """Return the root, then each task that is wanted or on the way to one, nearest first."""
    root = Task(finding.subject.name, finding.task_id or labels(finding)[0], finding.owner)
    tasks = [root]
    position = {(finding.subject.name, finding.task_id): 0}
    for blocked in finding.blocks:
        key = (blocked.dag_id, blocked.task_id)
        holder = tasks[min((position[via] for via in blocked.via if via in position), default=0)]
        name = "its later runs" if key in position else blocked_name(blocked)
        position.setdefault(key, len(tasks))
        tasks.append(Task(blocked.dag_id, name, blocked.owner, blocked, holder))
    chosen = set(wanted)
    ends = [task for task in tasks if task.blocked in chosen]
    needed = set(reachable([root, *ends], lambda task: [task.holder] if task.holder else []))
    return [task for task in tasks if task in needed]


def _dags(tasks: Sequence[Task]) -> list[_Dag]:
    """Return the root's DAG first, and each after the one that it hangs under."""
    dags: dict[str, _Dag] = {}
    for dag_id, its_tasks in grouped(tasks, lambda task: task.dag_id).items():
        dag = dags[dag_id] = _Dag(its_tasks)
        if holder := its_tasks[0].holder:
            dags[holder.dag_id].children.append(dag)
            dag.level = dags[holder.dag_id].level + 1
    return list(dags.values())


def _rows(tasks: Sequence[Task]) -> list[Row]:
    """List the nearest tasks of one DAG, each indented under the one that holds it up."""
    # "and 1 more" would take the room of the task that it hides.
    listed = tasks if len(tasks) <= MOST_TASKS_PER_DAG + 1 else tasks[:MOST_TASKS_PER_DAG]
    under = grouped(listed, lambda task: task.holder if task.holder in listed else None)

    def rows_under(holder: Task | None, depth: int) -> Iterator[Row]:
        for task in under[holder]:
            yield Row(task.name, task.role, depth, task)
            yield from rows_under(task, depth + 1)

    more = len(tasks) - len(listed)
    return [*rows_under(None, 0), *([Row(f"and {more:,} more", "more")] if more else [])]


def _summary(hidden: Sequence[_Dag]) -> Card:
    tasks = [task for dag in hidden for task in dag.tasks]
    return Card(
        title=plural(len(hidden), "more DAG"),
        subtitle=plural(len({task.owner for task in tasks}), "owner"),
        role="more",
        count=_count([blocked for dag in hidden for blocked in dag.blocks]),
        holder=tasks[0].holder,
    )


def _count(blocks: Sequence[Blocked]) -> str:
    return plural(count, "task") if (count := count_tasks(blocks)) else ""
