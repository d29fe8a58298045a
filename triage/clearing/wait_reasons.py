"""Says what the instances wait for that `--wait` did not see finish."""

from collections.abc import Iterator, Sequence
from itertools import islice

from triage.airflow.facts import TaskInstance
from triage.grouping import grouped
from triage.model import Message
from triage.snapshot.dependencies.run_slots import run_slots, runs_ahead
from triage.snapshot.dependencies.task_slots import slots_ahead
from triage.snapshot.dependencies.tasks import unmet_past
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import all_of

_MOST_RUNS = 8


def why_unfinished(deployment: Deployment, instances: Sequence[TaskInstance]) -> list[Message]:
    runs = islice(grouped(instances, lambda ti: ti.run).values(), _MOST_RUNS)
    found = all_of(runs, lambda in_run: islice(_reasons(deployment, in_run), 1))
    return list(dict.fromkeys(found))


def _reasons(deployment: Deployment, instances: list[TaskInstance]) -> Iterator[Message]:
    """Yield the reasons of one run, the weightiest first."""
    key = instances[0].run
    if deployment.stopped("scheduler"):
        yield Message("clear.scheduler_stopped")
    if (dag := deployment.dag(key.dag_id)).paused:
        yield Message("clear.paused", dag_ids=[key.dag_id])
    if deployment.import_error(dag):
        yield Message("clear.import_error", dag_ids=[key.dag_id])
    if (run := deployment.run(key)) and (ahead := runs_ahead(deployment, run)):
        run_ids, limit = [each.key.run_id for each in ahead], run_slots(deployment, run).limit
        yield Message("clear.waits_for_run_slot", run=key, ahead=run_ids, limit=limit)
    # What the other tasks wait for may be outside the clear.
    in_run = (ti for ti in deployment.in_run(key) if ti.is_unfinished)
    by_task = {ti.key.task_id: ti for ti in sorted(in_run, key=lambda ti: bool(ti.state))}
    for ti in sorted(by_task.values(), key=lambda ti: not ti.state):
        task = ti.key.task
        if ti.state == "scheduled" and (slots := slots_ahead(deployment, ti)):
            yield Message(
                "clear.waits_for_task_slot", task=task, limit=slots.limit, name=slots.name
            )
        elif ti.state:
            target = str(ti.target) if ti.target else None
            yield Message("clear.waits_in_state", task=task, state=ti.state, target=target)
        elif past := unmet_past(deployment, ti):
            yield Message("clear.waits_for_past", task=task, run_id=past[0].key.run_id)
    yield Message("clear.waits_for_scheduler", run=key)
