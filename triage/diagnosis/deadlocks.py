"""Chooses who can break a cycle of waits, and says how."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.diagnosis.cycles import deadlocks_in
from triage.diagnosis.steps import Junction, Node, Root, Step, remedy, root_at, verdict
from triage.model import Message
from triage.snapshot.dependencies.run_slots import RunSlots
from triage.snapshot.dependencies.task_slots import TaskSlots
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import for_each


def deadlock_roots(deployment: Deployment, steps: Mapping[Node, Step]) -> dict[Node, Root]:
    """Return the roots of every cycle. An edge that is only a guess is part of none."""
    waits = {node: () if step.unconfirmed else step.held_by for node, step in steps.items()}
    found = for_each(deadlocks_in(waits), lambda cycle: list(_roots(deployment, steps, cycle)))
    return dict(sorted((pair for pairs in found for pair in pairs), key=lambda p: repr(p[0])))


def _roots(
    deployment: Deployment, steps: Mapping[Node, Step], cycle: Collection[Node]
) -> Iterator[tuple[Node, Root]]:
    """Yield the instances of the one task that stands for the cycle."""
    instances = deployment.snapshot.instances
    members = [instances[node] for node in cycle if isinstance(node, TaskInstanceKey)]
    members.sort(key=lambda ti: (ti.key.task, ti.logical_date, ti.key.map_index))
    slots = [node.slots for node in cycle if isinstance(node, Junction)]
    task_slots = [found for found in slots if isinstance(found, TaskSlots)]
    run_slots = [found for found in slots if isinstance(found, RunSlots)]
    if not members:
        return
    if task_slots:
        chosen, why, advice = _over_task_slots(min(task_slots, key=lambda s: s.name), members)
    elif run_slots:
        chosen, why, advice = _over_run_slots(min(run_slots, key=lambda s: s.dag_id), members)
    elif any(steps[node].needs_root for node in cycle):
        # Before that, a sensor with unusual `allowed_states` may yet pass.
        chosen, why, advice = _between_tasks(members)
    else:
        return
    task = chosen.key.task
    tasks = {ti.key.task for ti in members}
    owners = {deployment.owner_and_policy(other)[0] for other in tasks}
    also_tell = tuple(sorted(owners - {deployment.owner_and_policy(task)[0]}))
    awaits = sorted({other.dag_id for other in tasks} - {task.dag_id})
    for ti in members:
        if ti.key.task == task and ti.state == chosen.state and _same_turn(deployment, ti, chosen):
            root = root_at(ti, why, since=_waits_since(deployment, ti), awaits=awaits)
            yield ti.key, replace(root, advice=advice, clear_helps=ti.is_red, also_tell=also_tell)


def _waits_since(deployment: Deployment, instance: TaskInstance) -> datetime:
    """A rescheduling sensor's own times move with every poke, so its run's are used."""
    run = deployment.run(instance.run)
    began = run.began if run else instance.changed
    return began if instance.state == "up_for_reschedule" else max(began, instance.changed)


def _same_turn(deployment: Deployment, one: TaskInstance, other: TaskInstance) -> bool:
    """Say whether their runs are both queued or both under way."""
    return len({run.state for ti in (one, other) if (run := deployment.run(ti.run))}) == 1


def _over_task_slots(
    slots: TaskSlots, members: list[TaskInstance]
) -> tuple[TaskInstance, Message, Message]:
    """Whoever holds a slot while it waits can give that up."""
    holders = {ti.key for ti in slots.holders}
    chosen = min((ti for ti in members if ti.key in holders), key=lambda ti: ti.state != "running")
    starved = {ti.key.task for ti in members if ti.state in ("scheduled", "queued")}
    fields = {"limit": slots.limit, "name": slots.name, "size": slots.size}
    why = verdict("deadlock", over="task_slots", others=sorted(starved), **fields)
    return chosen, why, remedy("free_a_slot", is_sensor=not chosen.trigger_dag_id, **fields)


def _over_run_slots(
    slots: RunSlots, members: list[TaskInstance]
) -> tuple[TaskInstance, Message, Message]:
    """The DAG's owner can raise the limit. A task that is kept out stands for the cycle."""
    queued = {run.key for run in slots.queued}
    own = [ti for ti in members if ti.key.dag_id == slots.dag_id] or members
    chosen = min(own, key=lambda ti: (ti.run not in queued, ti.state is None, ti.logical_date))
    why = verdict("deadlock", over="run_slots", is_queued=chosen.run in queued, size=slots.limit)
    backfill = slots.backfill and slots.backfill.number
    return chosen, why, remedy("add_a_run_slot", size=len(slots.running) + 1, backfill=backfill)


def _between_tasks(members: list[TaskInstance]) -> tuple[TaskInstance, Message, Message]:
    waiting = [ti for ti in members if ti.is_sensor and ti.try_number] or members
    chosen = waiting[0]
    others = sorted({ti.key.task for ti in waiting} - {chosen.key.task})
    return chosen, verdict("deadlock", over="tasks", others=others), remedy("remove_a_wait")
