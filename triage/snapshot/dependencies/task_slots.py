"""The dependency of a scheduled task on those that fill its pool, or one of its DAG's limits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from triage.airflow.client import Airflow
from triage.airflow.facts import Pool, TaskInstance, TaskInstanceKey
from triage.airflow.scheduling import limits_tasks_by_run, unmet_conditions
from triage.grouping import grouped
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import AboutInstance, ActiveInstances, Pools
from triage.snapshot.snapshot import Question, for_each

Limit = Literal["pool", "max_active_tasks", "max_active_tis", "workers"]

_HOLD_A_SLOT = ("queued", "running")


@dataclass(frozen=True)
class UnmetConditionsOf(AboutInstance[Mapping[str, str] | None]):
    may_not_exist = True
    is_optional = True

    def fetch(self, airflow: Airflow) -> Mapping[str, str]:
        return unmet_conditions(airflow, self.key)


@dataclass(frozen=True)
class LimitsTasksByRun(Question[bool]):
    def fetch(self, airflow: Airflow) -> bool:
        return limits_tasks_by_run(airflow)


@dataclass(frozen=True, kw_only=True, eq=False)
class TaskSlots:
    """Slots that are all taken, and the instances that hold them."""

    limit: Limit
    name: str  # Of the pool, DAG or task.
    size: int
    holders: Sequence[TaskInstance] = field(repr=False)

    def taken_by(self, instance: TaskInstance) -> int:
        return instance.pool_slots if self.limit == "pool" else 1


def scheduler_reasons(deployment: Deployment, instance: TaskInstance) -> Mapping[str, str]:
    """Return why the scheduler does not start it, in its own words, by the condition's name."""
    # One map index speaks for the others.
    alike = _first_by_task(deployment, instance.key.unmapped, instance.state)
    return deployment.ask_or(UnmetConditionsOf(alike or instance.key), None) or {}


def slots_ahead(deployment: Deployment, instance: TaskInstance) -> TaskSlots | None:
    """Return the full slots that a scheduled instance waits for, if there are any."""
    key = instance.key
    if instance.state != "scheduled":
        return None
    pool = (deployment.ask_or(Pools(), None) or {}).get(instance.pool)
    if pool and pool.slots >= 0 and pool.open_slots < instance.pool_slots:
        return _pool_slots(deployment, pool)
    if slots := _dag_slots(deployment, key.dag_id, _run_if_it_counts(deployment, key)):
        return slots
    if "Task Concurrency" in scheduler_reasons(deployment, instance):
        return _own_slots(deployment, *key.task)
    return None


def slots_behind(deployment: Deployment, holder: TaskInstance) -> list[TaskInstance]:
    """Return the scheduled instances that have this one among the holders of `slots_ahead`."""
    return _waiters_by_holder(deployment).get(holder.key, [])


@once
def worker_slots(deployment: Deployment) -> TaskSlots:
    """Return all that runs. The API gives neither `parallelism` nor the size of the workers."""
    running = [ti for ti in deployment.ask(ActiveInstances()) if ti.state == "running"]
    return TaskSlots(limit="workers", name="", size=len(running), holders=running)


@once
def _waiters_by_holder(deployment: Deployment) -> Mapping[TaskInstanceKey, list[TaskInstance]]:
    scheduled = [ti for ti in deployment.ask(ActiveInstances()) if ti.state == "scheduled"]
    slots_of = for_each(scheduled, lambda ti: slots_ahead(deployment, ti))
    waiters: dict[TaskInstanceKey, list[TaskInstance]] = {}
    for slots, pairs in grouped(zip(scheduled, slots_of, strict=True), lambda p: p[1]).items():
        waiting = [ti for ti, _ in pairs]
        for holder in slots.holders if slots else ():
            waiters[holder.key] = (
                waiters[holder.key] + waiting if holder.key in waiters else waiting
            )
    return waiters


@once
def _first_by_task(
    deployment: Deployment, key: TaskInstanceKey, state: str | None
) -> TaskInstanceKey | None:
    alike = (ti.key for ti in deployment.in_run(key.run, [key.task_id]) if ti.state == state)
    return min(alike, key=lambda key: key.map_index, default=None)


def _run_if_it_counts(deployment: Deployment, key: TaskInstanceKey) -> str | None:
    return key.run_id if deployment.ask(LimitsTasksByRun()) else None


@once
def _holders_by(
    deployment: Deployment, name_of: Callable[[TaskInstance], object]
) -> Mapping[object, list[TaskInstance]]:
    active = deployment.ask(ActiveInstances())
    return grouped((ti for ti in active if ti.state in (*_HOLD_A_SLOT, "deferred")), name_of)


def _pool(instance: TaskInstance) -> object:
    return instance.pool


def _dag(instance: TaskInstance) -> object:
    return instance.key.dag_id, None


def _run(instance: TaskInstance) -> object:
    return instance.run


def _task(instance: TaskInstance) -> object:
    return instance.key.task


@once
def _pool_slots(deployment: Deployment, pool: Pool) -> TaskSlots:
    in_pool = _holders_by(deployment, _pool)[pool.name]
    holders = [ti for ti in in_pool if ti.state in _HOLD_A_SLOT or pool.include_deferred]
    return TaskSlots(limit="pool", name=pool.name, size=pool.slots, holders=holders)


@once
def _dag_slots(deployment: Deployment, dag_id: str, run_id: str | None) -> TaskSlots | None:
    in_scope = _holders_by(deployment, _run if run_id else _dag)[dag_id, run_id]
    holders = [ti for ti in in_scope if ti.state in _HOLD_A_SLOT]
    size = deployment.dag(dag_id).max_active_tasks
    if len(holders) < size:
        return None
    return TaskSlots(limit="max_active_tasks", name=dag_id, size=size, holders=holders)


@once
def _own_slots(deployment: Deployment, dag_id: str, task_id: str) -> TaskSlots:
    """The API does not give the limit, but the scheduler has said that it is reached."""
    holders = _holders_by(deployment, _task)[dag_id, task_id]
    return TaskSlots(limit="max_active_tis", name=task_id, size=len(holders), holders=holders)
