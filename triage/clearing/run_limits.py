"""What `max_active_runs` does to a clear. A cleared run is queued, and needs a free slot."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from triage.airflow.facts import DagDetails, DagRun, RunKey, TaskInstance
from triage.clearing.decisions import Decisions
from triage.grouping import grouped
from triage.model import Message
from triage.snapshot.dependencies.run_slots import run_slots
from triage.snapshot.dependencies.tasks import unmet_past
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import all_of, for_each


class Requeue(NamedTuple):
    """A running run that gives up its slot to the earlier run that it waits for."""

    holder: RunKey
    kept_out: RunKey
    is_queued: bool  # An earlier clear has left it so.
    limit: int


def requeues_for(
    deployment: Deployment, decisions: Decisions
) -> tuple[list[Requeue], list[Message]]:
    """Return what keeps each DAG moving, and a refusal for each DAG where nothing can."""
    to_run = {key.run: d.instance for key, d in decisions.items() if d.will_run}

    def of_dag(instances: list[TaskInstance]) -> Iterator[Requeue | Message]:
        dag_id = instances[0].key.dag_id
        running = {r.key for r in deployment.open_runs.get(dag_id, ()) if r.state == "running"}
        outside = [ti for ti in instances if ti.run not in running]
        if not (running and outside):
            return
        first = min(outside, key=lambda ti: ti.logical_date)
        # Only a backfill has a limit of its own, so a DAG with room to spare costs no request.
        is_backfill = first.key.run_id.startswith("backfill__")
        if len(running) < deployment.dag(dag_id).max_active_runs and not is_backfill:
            return
        if (
            not (run := deployment.run(first.run))
            or not (slots := run_slots(deployment, run)).are_full
        ):
            return
        if not all(for_each(slots.running, lambda holder: waits_for_earlier(holder, run))):
            return
        holder = slots.running[-1]
        # Airflow starts a run that has never run before one that was put back.
        later = {r.key for r in slots.queued if r.logical_date > holder.logical_date}
        later |= {ti.run for ti in outside if ti.logical_date > holder.logical_date}
        if len(later) >= slots.limit or len(slots.running) > slots.limit:
            needed = len(slots.running) + 1
            yield Message("clear.would_wedge", dag_id=dag_id, limit=slots.limit, needed=needed)
        else:
            yield Requeue(holder.key, run.key, run.state == "queued", slots.limit)

    def waits_for_earlier(holder: DagRun, run: DagRun) -> bool:
        if holder.logical_date <= run.logical_date:
            return False
        unfinished = {
            ti.key.task_id: ti for ti in deployment.in_run(holder.key) if ti.is_unfinished
        }
        if any(ti.is_external_sensor and ti.key in decisions for ti in unfinished.values()):
            return True
        unstarted = (ti for ti in unfinished.values() if ti.state is None)
        return bool(all_of(unstarted, lambda ti: unmet_past(deployment, ti)))

    found = all_of(grouped(to_run.values(), lambda ti: ti.key.dag_id).values(), of_dag)
    return [f for f in found if isinstance(f, Requeue)], [
        f for f in found if isinstance(f, Message)
    ]


def slot_warnings(
    deployment: Deployment,
    cleared: Sequence[TaskInstance],
    details: Mapping[str, DagDetails],
    roots: Sequence[TaskInstance],
    max_runs: int | None,
) -> Iterator[Message]:
    root_dags = {ti.key.dag_id for ti in roots}
    for dag_id, runs in grouped(
        dict.fromkeys(ti.run for ti in cleared), lambda r: r.dag_id
    ).items():
        dag, found = deployment.dag(dag_id), details.get(dag_id)
        at_once = runs[:max_runs] if dag_id in root_dags else runs
        count = len({*at_once, *(run.key for run in deployment.open_runs.get(dag_id, ()))})
        limit = dag.max_active_runs
        is_scheduled = (dag.next_date or dag.next_due) and not dag.paused
        if count >= limit and is_scheduled and found and not found.catchup:
            yield Message("clear.costs_scheduled_runs", dag_id=dag_id, limit=limit)
        elif count > limit:
            yield Message("clear.takes_turns", dag_id=dag_id, limit=limit, runs=count)
