"""Work that the scheduler will never accept, whether it is waiting now or has yet to be due."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from difflib import get_close_matches
from typing import NamedTuple

from triage.airflow.facts import Dag, DagRun, Task, TaskInstance, TaskKey
from triage.diagnosis.steps import remedy, verdict
from triage.model import Message
from triage.snapshot.dependencies.task_slots import scheduler_reasons
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import DetailsOf, Pools, TasksOf

# The scheduler's reasons that no wait changes, by the task's state: a run before that lacks the
# task, an end date, and another team's pool. Any other is quoted once the task is overdue. The API
# also gives a start date as a reason, but the scheduler runs an instance that exists all the same.
_LASTING = {
    None: re.compile("has not run yet|end date"),
    "scheduled": re.compile("is assigned to team"),
}


class Obstacle(NamedTuple):
    verdict: Message
    advice: Message


def obstacles_in(deployment: Deployment, dag: Dag) -> Iterator[tuple[str | None, Obstacle]]:
    """Yield what will keep the DAG's next run from its work: a task id, or None for them all."""
    with deployment.snapshot.along_with([Pools(), DetailsOf(dag.dag_id)]):
        tasks = deployment.ask(TasksOf(dag.dag_id))
    if tasks is None:
        return
    left_out = {
        task_id: found for task_id, t in tasks.items() if (found := _dates(deployment, dag, t))
    }
    if whole := zero_limit(dag, "max_active_runs") or zero_limit(dag, "max_active_tasks"):
        yield None, whole
    elif not tasks:
        yield None, Obstacle(verdict("no_tasks"), remedy("add_tasks"))
    elif len(left_out) == len(tasks):
        yield None, next(iter(left_out.values()))
    else:
        yield from left_out.items()
    for task in tasks.values():
        if obstacle := pool_obstacle(deployment, task):
            yield task.task_id, obstacle


def pool_obstacle(deployment: Deployment, task: Task | TaskInstance) -> Obstacle | None:
    """A pool of no slots is not one: that is how people hold work back for a while."""
    pools = deployment.ask_or(Pools(), None)
    if not pools:
        return None
    if task.pool not in pools:
        meant = next(iter(get_close_matches(task.pool, pools)), None)
        why = verdict("no_such_pool", pool=task.pool, meant=meant)
        return Obstacle(why, remedy("make_the_pool", pool=task.pool))
    if 0 < (slots := pools[task.pool].slots) < task.pool_slots:
        fields = {"pool": task.pool, "slots": slots, "needs": task.pool_slots}
        return Obstacle(verdict("pool_too_small", **fields), remedy("fit_the_pool", **fields))
    return None


def zero_limit(dag: Dag, limit: str) -> Obstacle | None:
    if getattr(dag, limit):
        return None
    return Obstacle(verdict("zero_limit", limit=limit), remedy("raise_limit", limit=limit))


def scheduler_obstacle(deployment: Deployment, instance: TaskInstance) -> Obstacle | None:
    """Return the scheduler's lasting reasons against an instance that nothing else holds up."""
    reasons = scheduler_reasons(deployment, instance).items()
    lasting = {name: reason for name, reason in reasons if _LASTING[instance.state].search(reason)}
    if not lasting:
        return None
    why = verdict("never_accepted", reasons=list(lasting.values()))
    return Obstacle(why, remedy("meet_the_condition", past="Previous Dagrun State" in lasting))


def _dates(deployment: Deployment, dag: Dag, task: Task) -> Obstacle | None:
    if dag.next_date is None and dag.schedule and not dag.asset_scheduled:
        return None  # Its schedule has ended.
    date = dag.next_date or deployment.now
    if fields := _dates_against(task, date):
        return Obstacle(verdict("left_out", **fields), remedy("move_the_date", **fields))
    return None


def _dates_against(task: Task, date: datetime) -> dict[str, object]:
    """Airflow makes no instance of a task in a run that is outside the task's own dates."""
    if task.start_date and date < task.start_date:
        return {"date": date, "setting": "start_date", "limit": task.start_date}
    if task.end_date and date > task.end_date:
        return {"date": date, "setting": "end_date", "limit": task.end_date}
    return {}


def left_out_of(deployment: Deployment, run: DagRun, task_ids: Iterable[str]) -> Obstacle | None:
    """Return the obstacle to waiting for these tasks, if their dates leave one out of the run."""
    for task_id in task_ids:
        task = deployment.task(run.key.dag_id, task_id)
        fields = _dates_against(task, run.logical_date) if task else {}
        if fields and not deployment.in_run(run.key, [task_id]):
            why = verdict("awaits_left_out", task=TaskKey(run.key.dag_id, task_id), **fields)
            return Obstacle(why, remedy("do_without_it", **why.fields))
    return None


def parent_left_out(deployment: Deployment, run: DagRun, instance: TaskInstance) -> Obstacle | None:
    """A trigger rule counts a parent that has no instance as one that has yet to finish."""
    task = deployment.task(*instance.key.task)
    return left_out_of(deployment, run, task.upstream if task else ())
