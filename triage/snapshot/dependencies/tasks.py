"""Dependencies inside one DAG: its edges, by map index or loop pass, and `depends_on_past`."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from triage.airflow.facts import DagRun, RunKey, TaskInstance, TaskInstanceKey
from triage.grouping import grouped
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import DetailsOf, InstancesOf, RunsBetween
from triage.snapshot.snapshot import for_each

_DATE = attrgetter("logical_date")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# How far back the run before is looked for. The next span is tried only if there is none.
_SPANS = (timedelta(days=1), LONGEST_INTERVAL, timedelta(days=800))


@dataclass(frozen=True)
class EveryIndex:
    """All the instances of a mapped task in one run.

    A thousand indexes that each hold up a thousand others make two thousand edges through this,
    and a million without it.
    """

    key: TaskInstanceKey  # It has no map index.


def parents(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return the instances directly upstream of this one."""
    task, key = deployment.task(*instance.key.task), instance.key
    upstream = task.upstream if task else ()
    found = for_each(upstream, lambda task_id: _linked(deployment, key, task_id))
    return [ti for instances in found for ti in instances]


def red_parents(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return the red ones of `parents`, which takes less fetching."""
    task = deployment.task(*instance.key.task)
    if task and not instance.key.loop_pass and not _is_in_mapped_group(deployment, instance.key):
        return deployment.red_in_run(instance.run, task.upstream)
    return [ti for ti in parents(deployment, instance) if ti.is_red]


def has_parents_of_its_own(deployment: Deployment, instance: TaskInstance) -> bool:
    """Say whether its `parents` differ from those of the task's other indexes or passes."""
    task, key = deployment.task(*instance.key.task), instance.key
    if not task or not _is_in_mapped_group(deployment, key):
        return bool(key.loop_pass)
    return any(_go_by_index(deployment, key.unmapped, task_id) for task_id in task.upstream)


def children(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return the instances that have this one among their `parents`.

    To walk from many map indexes in linear time, use `child_nodes`.
    """
    return [
        ti
        for child in child_nodes(deployment, instance)
        for ti in (indexes_of(deployment, child) if isinstance(child, EveryIndex) else [child])
    ]


def child_nodes(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance | EveryIndex]:
    """Return the `children`, with one EveryIndex for each mapped task that it holds up whole."""
    task, key = deployment.task(*instance.key.task), instance.key

    def of_task(task_id: str) -> Sequence[TaskInstance | EveryIndex]:
        found = _linked(deployment, key, task_id)
        if len(found) > 1 and found is _instances(deployment, key.run, task_id):
            return [EveryIndex(TaskInstanceKey(*key.run, task_id))]
        return found

    return [node for nodes in for_each(task.downstream if task else (), of_task) for node in nodes]


def indexes_of(deployment: Deployment, node: EveryIndex) -> Sequence[TaskInstance]:
    return _instances(deployment, node.key.run, node.key.task_id)


@once
def _instances(deployment: Deployment, run: RunKey, task_id: str) -> Sequence[TaskInstance]:
    return deployment.in_run(run, [task_id])


@once
def _by_index(
    deployment: Deployment, run: RunKey, task_id: str
) -> Mapping[int, Sequence[TaskInstance]]:
    return dict(grouped(_instances(deployment, run, task_id), lambda ti: ti.key.map_index))


@once
def _by_pass(
    deployment: Deployment, run: RunKey, task_id: str, loop_id: str
) -> Mapping[int, Sequence[TaskInstance]]:
    """Return the task's instances in each pass of this loop, or nothing if it is outside."""
    passes: dict[int, list[TaskInstance]] = {}
    for ti in _instances(deployment, run, task_id):
        if ti.key.loop_pass and ti.key.loop_pass.loop_id == loop_id:
            passes.setdefault(ti.key.loop_pass.number, []).append(ti)
    return passes


def _linked(deployment: Deployment, key: TaskInstanceKey, task_id: str) -> Sequence[TaskInstance]:
    """Return the instances of a neighbouring task that an edge joins to this instance."""
    if key.loop_pass:
        loop_id, number = key.loop_pass.loop_id, key.loop_pass.number
        if passes := _by_pass(deployment, key.run, task_id, loop_id):
            return passes.get(number, ())
    if key.map_index >= 0 and _go_by_index(deployment, key.unmapped, task_id):
        return _by_index(deployment, key.run, task_id).get(key.map_index, ())
    return _instances(deployment, key.run, task_id)


def _is_in_mapped_group(deployment: Deployment, key: TaskInstanceKey) -> bool:
    """The API does not list groups, but only a group gives indexes to a task that is not mapped."""
    task = deployment.task(*key.task)
    return bool(task and key.map_index >= 0 and not task.is_mapped)


@once
def _go_by_index(deployment: Deployment, key: TaskInstanceKey, other_task_id: str) -> bool:
    """Say whether two tasks are in one mapped group, where each index follows only its own."""
    pair = key.task_id, other_task_id
    tasks = [deployment.task(key.dag_id, task_id) for task_id in pair]
    if any(task is None or task.is_mapped for task in tasks):
        return False
    own, other = (_by_index(deployment, key.run, task_id).keys() for task_id in pair)
    if -1 in own or own != other:
        return False
    own_groups, other_groups = (task_id.split(".")[:-1] for task_id in pair)
    return own_groups[:1] == other_groups[:1] and not _are_only_neighbours(deployment, key, pair)


def _are_only_neighbours(
    deployment: Deployment, key: TaskInstanceKey, pair: tuple[str, str]
) -> bool:
    """Say whether the innermost group of both is a plain one, which holds two mapped groups."""
    first, second = (task_id.split(".")[:-1] for task_id in pair)
    depth = next((n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    if depth is None:
        return False
    prefix = ".".join(first[:depth]) + "."
    return prefix in _plain_groups(deployment, key.run)


@once
def _plain_groups(deployment: Deployment, run: RunKey) -> set[str]:
    """Return the prefixes of the groups that hold a task with no map index."""
    names = (ti.key.task_id.split(".") for ti in deployment.in_run(run) if ti.key.map_index < 0)
    return {".".join(parts[:n]) + "." for parts in names for n in range(1, len(parts))}


def unmet_past(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return what `depends_on_past` and `wait_for_downstream` still want of the run before."""
    task = deployment.task(*instance.key.task)
    if not task or not task.depends_on_past:
        return []
    previous = _previous_run(deployment, instance.key.dag_id, instance.logical_date)
    wanted = (task.task_id, *(task.downstream if task.wait_for_downstream else ()))
    in_past = deployment.in_run(previous.key, wanted) if previous else []
    return [ti for ti in in_past if ti.is_red or ti.is_unfinished]


def held_next(deployment: Deployment, instance: TaskInstance) -> Sequence[TaskInstance]:
    """Return the instances that have not started, and have this one in their `unmet_past`."""
    if not (instance.is_red or instance.is_unfinished):
        return ()
    return _held_next(deployment, instance.key.unmapped, instance.logical_date)


@once
def _held_next(
    deployment: Deployment, key: TaskInstanceKey, date: datetime
) -> Sequence[TaskInstance]:
    runs = _open_runs_by_date(deployment, key.dag_id)
    position = bisect_right(runs, date, key=_DATE)
    if position == len(runs) or not (task := deployment.task(*key.task)):
        return ()
    task_ids = [
        task_id
        for task_id in (task.task_id, *task.upstream)
        if (waiter := deployment.task(key.dag_id, task_id)) and waiter.depends_on_past
        if waiter is task or waiter.wait_for_downstream
    ]

    def waiting_in(run: DagRun) -> list[TaskInstance]:
        previous = _previous_run(deployment, key.dag_id, run.logical_date)
        follows = previous and previous.key == key.run
        return [ti for ti in deployment.in_run(run.key, task_ids) if follows and ti.state is None]

    if task_ids:
        _fetch_open_runs(deployment, key.dag_id)
    # With `catchup`, manual runs are passed over, so several runs may follow this one.
    following = []
    while task_ids and position < len(runs):
        following.append(runs[position])
        position = position + 1 if runs[position].run_type == "manual" else len(runs)
    return [ti for waiting in for_each(following, waiting_in) for ti in waiting]


@once
def _fetch_open_runs(deployment: Deployment, dag_id: str) -> None:
    """Each may wait for the one before it, and would otherwise take a round of its own."""
    runs = deployment.open_runs.get(dag_id, ())
    deployment.snapshot.prefetch(InstancesOf(run.key) for run in runs)


@once
def _previous_run(deployment: Deployment, dag_id: str, date: datetime) -> DagRun | None:
    for span in _SPANS:
        # Runs that are near each other share one question, and so one sorted list.
        start = date - (date - _EPOCH) % span
        runs = _runs_between(deployment, dag_id, start - span, start + span)
        for position in reversed(range(bisect_left(runs, date, key=_DATE))):
            if runs[position].run_type != "manual" or not _catches_up(deployment, dag_id):
                return runs[position]
    return None


def _catches_up(deployment: Deployment, dag_id: str) -> bool:
    details = deployment.ask(DetailsOf(dag_id))
    return bool(details and details.catchup)


@once
def _runs_between(
    deployment: Deployment, dag_id: str, first: datetime, last: datetime
) -> Sequence[DagRun]:
    return _by_date(deployment.ask(RunsBetween(dag_id, first, last)))


@once
def _open_runs_by_date(deployment: Deployment, dag_id: str) -> Sequence[DagRun]:
    return _by_date(deployment.open_runs.get(dag_id, ()))


def _by_date(runs: Iterable[DagRun]) -> list[DagRun]:
    return sorted(runs, key=_DATE)
