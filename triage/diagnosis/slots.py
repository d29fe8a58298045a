"""Slots as nodes of the graph: a wait for one is stuck for good only if every holder is."""

from datetime import datetime, timedelta

from triage.airflow.facts import TaskInstance
from triage.diagnosis.steps import Junction, Node
from triage.snapshot.dependencies.run_slots import RunSlots
from triage.snapshot.dependencies.subdags import is_subdag_operator
from triage.snapshot.dependencies.task_slots import TaskSlots
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once

# Airflow passes through most states in seconds, and its lists are not read at one moment.
_PASSING = timedelta(minutes=1)


def has_lasted(deployment: Deployment, since: datetime) -> bool:
    """Say whether a state is too old to be one that the scheduler is passing through."""
    return deployment.now - since > min(_PASSING, deployment.rules.shortest_wait)


def waits_for_airflow(instance: TaskInstance) -> bool:
    """Say whether it waits for other work in this Airflow, and so may be part of a cycle."""
    awaits_a_run = bool(instance.trigger_dag_id) or is_subdag_operator(instance)
    return instance.is_external_sensor or awaits_a_run


@once
def run_slots_node(_: Deployment, slots: RunSlots, with_queued: bool) -> Junction:
    """Queued runs keep the next run from being created, but not each other from starting."""
    runs = (*slots.running, *slots.queued) if with_queued else slots.running
    return Junction((slots, with_queued), {run.key: 1 for run in runs}, slots.limit, slots)


@once
def task_slots_node(deployment: Deployment, slots: TaskSlots, needs: int) -> Junction:
    # A rescheduling sensor holds a slot too, but only for a poke.
    lasting = (ti for ti in slots.holders if has_lasted(deployment, ti.changed))
    holders: dict[Node, int] = {ti.key: slots.taken_by(ti) for ti in lasting}
    return Junction(slots, holders, max(1, slots.size - needs + 1), slots)
