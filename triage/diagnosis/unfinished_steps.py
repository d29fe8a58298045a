"""What holds up an instance that has not finished, and whether it has taken too long."""

from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median

from triage.airflow.facts import OPEN_RUN_STATES, DagRun, Pool, TaskInstance
from triage.diagnosis.awaited import triggered_run, wait_of
from triage.diagnosis.dag_steps import frozen
from triage.diagnosis.sensor_steps import sensor_step
from triage.diagnosis.steps import Node, Step, keys, root_at
from triage.durations import format_duration
from triage.model import Cause
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import Pools, RunsBetween, Unreadable
from triage.text import plural

_HUNG_FACTOR = 3
_LONGEST_SCHEDULE = timedelta(days=35)


def unfinished_step(deployment: Deployment, instance: TaskInstance) -> Step:
    dag, run = deployment.dag(instance.key.dag_id), deployment.run(instance.run)
    if run is None:
        return Step()
    if dag.removed and (file := deployment.broken_file(dag)):
        return Step(links=file)
    why_frozen = frozen(dag)
    if instance.state is None and (why_frozen or run.state != "running"):
        return Step(links=(run.key,))
    if why_frozen:
        root = root_at(instance, *why_frozen, since=run.began)
        return Step(root=root, certain=_is_long_ago(deployment, instance, run.began))
    if run.state not in OPEN_RUN_STATES:
        verdict = f"It is {instance.state} in a run that has ended, so nothing will finish it."
        return _stalled(
            deployment, instance, "run_ended", verdict, max(instance.changed, run.began)
        )
    if instance.state is None:
        return _not_started(deployment, instance, run)
    if step := _poking(deployment, instance):
        return step
    if stopped := deployment.stopped("scheduler"):
        return Step(links=stopped)
    if instance.state in ("scheduled", "queued"):
        return _in_line(deployment, instance, run)
    if instance.state == "up_for_retry":
        verdict = f"It has failed {plural(instance.try_number, 'time')} in this run and is still retrying."  # noqa: E501
        return _stalled(
            deployment, instance, "retrying", verdict, _ready(deployment, instance, run)
        )
    return _working(deployment, instance)


def _is_long_ago(deployment: Deployment, instance: TaskInstance, moment: datetime) -> bool:
    return deployment.is_long_ago(moment, instance.key.dag_id, instance.key.task_id)


def _stalled(
    deployment: Deployment,
    instance: TaskInstance,
    reason: str,
    verdict: str,
    since: datetime,
    links: tuple[Node, ...] = (),
) -> Step:
    """A root once it has lasted too long, unless the links lead to a better one."""
    too_long = _is_long_ago(deployment, instance, since)
    root = root_at(instance, reason, verdict, since=since)
    return Step(links=links, root=root, certain=too_long and not links, must_explain=too_long)


def _ready(deployment: Deployment, instance: TaskInstance, run: DagRun) -> datetime:
    """When its turn came. Airflow 2 does not say when it scheduled a task."""
    return max([run.began, *(each.end for each in deployment.parents(instance) if each.end)])


def _poking(deployment: Deployment, instance: TaskInstance) -> Step | None:
    """The step of a sensor that has begun to wait."""
    if not instance.is_sensor or (instance.state == "up_for_retry" and not instance.target):
        return None
    in_line = instance.state in ("scheduled", "queued")
    if in_line and not instance.start:
        return None
    wait = wait_of(deployment, instance)
    if wait.began is None and instance.state == "running" and not instance.is_external_sensor:
        # A running task's log is often out of reach. It has waited at least this long.
        wait = replace(wait, began=instance.start)
    if wait.began is None and in_line:
        return None
    return sensor_step(deployment, instance, wait)


def _not_started(deployment: Deployment, instance: TaskInstance, run: DagRun) -> Step:
    parents = deployment.parents(instance)
    held_by = [each for each in parents if each.is_unfinished] + unmet_past(deployment, instance)
    if held_by or instance.is_marker:
        return Step(links=keys(held_by))
    verdict = "Everything that it needs has finished, but the scheduler has not started it."
    ready = max(_ready(deployment, instance, run), instance.changed)
    return _stalled(
        deployment, instance, "not_scheduled", verdict, ready, deployment.stopped("scheduler")
    )


def unmet_past(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """What `depends_on_past` and `wait_for_downstream` still want of the run before."""
    task = deployment.task(instance.key.dag_id, instance.key.task_id)
    if not task or not task.depends_on_past:
        return []
    runs = deployment.ask(
        RunsBetween(
            instance.key.dag_id, instance.logical_date - _LONGEST_SCHEDULE, instance.logical_date
        )
    )
    earlier = [run for run in runs if run.logical_date < instance.logical_date]
    if not earlier:
        return []
    wanted = (task.task_id, *(task.downstream if task.wait_for_downstream else ()))
    before = deployment.in_run(max(earlier, key=lambda run: run.logical_date).key, wanted)
    return [each for each in before if each.is_red or each.is_unfinished]


def _full_pool(deployment: Deployment, instance: TaskInstance) -> Pool | None:
    try:
        pool = deployment.ask(Pools()).get(
            instance.pool, Pool(name=instance.pool, slots=0, open_slots=0)
        )
    except Unreadable:
        return None  # A small role may not read pools, and the finding stands without the name.
    return pool if pool.open_slots <= 0 else None


def _in_line(deployment: Deployment, instance: TaskInstance, run: DagRun) -> Step:
    since = max(_ready(deployment, instance, run), instance.changed)
    if instance.state == "queued":
        verdict = "It is queued, but no worker has picked it up."
        return _because(
            _stalled(deployment, instance, "queued", verdict, since), "No worker takes tasks"
        )
    everything = [each for active in deployment.active.values() for each in active]
    running = [each for each in everything if each.state == "running"]
    if pool := _full_pool(deployment, instance):
        holders = keys([each for each in running if each.pool == pool.name])
        verdict = f"It waits for a slot in the pool {pool.name}, and all {pool.slots} are taken."
        if not pool.slots:
            verdict = f"It waits for a slot in the pool {pool.name}, which has none."
        step = _stalled(deployment, instance, "pool_full", verdict, since, holders)
        return _because(step, f"The pool {pool.name} is full")
    holders = keys([each for each in running if each.key.dag_id == instance.key.dag_id])
    verdict = "It is scheduled but never queued. A concurrency limit may be holding it."
    return _stalled(deployment, instance, "not_queued", verdict, since, holders)


def _because(step: Step, line: str) -> Step:
    """Add a cause that other DAGs may share, so that many of them make one outage bug."""
    from triage.logs.fingerprint import fingerprint  # Not needed before now.

    cause = Cause(line=line, kind="infrastructure", fingerprint=fingerprint(line))
    return replace(step, root=step.root and replace(step.root, cause=cause))


def _working(deployment: Deployment, instance: TaskInstance) -> Step:
    if instance.state == "deferred" and (stopped := deployment.stopped("triggerer")):
        return Step(links=stopped)
    if triggered := triggered_run(deployment, instance):
        return Step(links=(triggered.key,))
    began = instance.start or instance.changed
    taken, reason, hung = deployment.now - began, "slow", _is_long_ago(deployment, instance, began)
    verdict = f"It has been {instance.state} for {format_duration(taken)}"
    if hung:
        passed = deployment.successes(instance.key.dag_id, instance.key.task_id)
        if times := [each.end - each.start for each in passed if each.end and each.start]:
            usual = timedelta(seconds=median(each.total_seconds() for each in times))
            verdict += f", and usually takes {format_duration(usual)}"
            hung = taken > _HUNG_FACTOR * usual
            reason = "hung" if hung else "slow"
    if hung and instance.state == "running" and (pool := _full_pool(deployment, instance)):
        verdict += f". It holds a slot in the pool {pool.name}, which is full"
    return Step(root=root_at(instance, reason, f"{verdict}.", since=began), certain=hung)
