"""What holds up a task instance that has not finished, and whether it has taken too long."""

from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median

from triage.airflow.facts import OPEN_RUN_STATES, DagRun, Pool, TaskInstance
from triage.diagnosis.dag_runs import why_frozen
from triage.diagnosis.sensors import sensor_step
from triage.diagnosis.steps import Node, Step, keys, root_at, verdict
from triage.logs.fingerprint import fingerprint
from triage.model import Cause, Message
from triage.snapshot.dependencies.sensors import wait_of
from triage.snapshot.dependencies.tasks import parents, unmet_past
from triage.snapshot.dependencies.triggers import triggered_run
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import ActiveInstances, Pools

_HUNG_FACTOR = 3


def unfinished_step(deployment: Deployment, instance: TaskInstance) -> Step:
    dag, run = deployment.dag(instance.key.dag_id), deployment.run(instance.run)
    if run is None:
        return Step()
    if dag.removed and (file := deployment.import_error(dag)):
        return Step(held_by=file)
    frozen = why_frozen(dag)
    if instance.state is None and (frozen or run.state != "running"):
        return Step(held_by=(run.key,))
    if frozen:
        is_overdue = deployment.is_overdue(run.began, *instance.key.task)
        return Step(root=root_at(instance, frozen, since=run.began), is_certain=is_overdue)
    if run.state not in OPEN_RUN_STATES:
        why = verdict("run_ended", state=instance.state)
        return _stalled(deployment, instance, why, max(instance.changed, run.began))
    if instance.state is None:
        return _not_started(deployment, instance, run)
    if step := _poking(deployment, instance):
        return step
    if stopped := deployment.stopped("scheduler"):
        return Step(held_by=stopped)
    if instance.state in ("scheduled", "queued"):
        return _in_line(deployment, instance, run)
    if instance.state == "up_for_retry":
        why = verdict("retrying", failures=instance.try_number)
        return _stalled(deployment, instance, why, _ready_since(deployment, instance, run))
    return _working(deployment, instance)


def _stalled(
    deployment: Deployment,
    instance: TaskInstance,
    why: Message,
    since: datetime,
    held_by: tuple[Node, ...] = (),
    shared_cause: str = "",
) -> Step:
    """It is a root once it has lasted too long, unless what holds it leads to a better one."""
    too_long = deployment.is_overdue(since, *instance.key.task)
    root = root_at(instance, why, since=since)
    if shared_cause:  # Many DAGs with this cause make one outage bug, which stores its fingerprint.
        mark = fingerprint(shared_cause)
        root = replace(
            root, cause=Cause(line=shared_cause, kind="infrastructure", fingerprint=mark)
        )
    return Step(
        held_by=held_by, root=root, is_certain=too_long and not held_by, needs_root=too_long
    )


def _ready_since(deployment: Deployment, instance: TaskInstance, run: DagRun) -> datetime:
    """Return when its turn came. Airflow 2 does not say when it scheduled a task."""
    return max([run.began, *(ti.end_date for ti in parents(deployment, instance) if ti.end_date)])


def _poking(deployment: Deployment, instance: TaskInstance) -> Step | None:
    """Return the step of a sensor that has begun to wait."""
    if not instance.is_sensor or (instance.state == "up_for_retry" and not instance.target):
        return None
    in_line = instance.state in ("scheduled", "queued")
    if in_line and not instance.start_date:
        return None
    wait = wait_of(deployment, instance)
    if wait.began is None and instance.state == "running" and not instance.is_external_sensor:
        # A running task's log is often out of reach. It has waited at least this long.
        wait = replace(wait, began=instance.start_date)
    if wait.began is None and in_line:
        return None
    return sensor_step(deployment, instance, wait)


def _not_started(deployment: Deployment, instance: TaskInstance, run: DagRun) -> Step:
    held_by = [ti for ti in parents(deployment, instance) if ti.is_unfinished]
    held_by += unmet_past(deployment, instance)
    if held_by or instance.is_marker:
        return Step(held_by=keys(held_by))
    since = max(_ready_since(deployment, instance, run), instance.changed)
    stopped = deployment.stopped("scheduler")
    return _stalled(deployment, instance, verdict("not_scheduled"), since, stopped)


def _full_pool(deployment: Deployment, instance: TaskInstance) -> Pool | None:
    if (pools := deployment.ask_or(Pools(), None)) is None:
        return None
    pool = pools.get(instance.pool, Pool(name=instance.pool, slots=0, open_slots=0))
    return pool if pool.open_slots <= 0 else None


def _in_line(deployment: Deployment, instance: TaskInstance, run: DagRun) -> Step:
    since = max(_ready_since(deployment, instance, run), instance.changed)
    if instance.state == "queued":
        why = verdict("queued", is_run=False)
        return _stalled(deployment, instance, why, since, (), "No worker takes tasks")
    running = [ti for ti in deployment.ask(ActiveInstances()) if ti.state == "running"]
    if pool := _full_pool(deployment, instance):
        holders = keys(ti for ti in running if ti.pool == pool.name)
        why = verdict("pool_full", pool=pool.name, slots=pool.slots)
        return _stalled(deployment, instance, why, since, holders, f"The pool {pool.name} is full")
    holders = keys(ti for ti in running if ti.key.dag_id == instance.key.dag_id)
    return _stalled(deployment, instance, verdict("not_queued"), since, holders)


def _working(deployment: Deployment, instance: TaskInstance) -> Step:
    if instance.state == "deferred" and (stopped := deployment.stopped("triggerer")):
        return Step(held_by=stopped)
    if triggered := triggered_run(deployment, instance):
        return Step(held_by=(triggered.key,))
    began = instance.start_date or instance.changed
    taken = deployment.now - began
    is_hung = deployment.is_overdue(began, *instance.key.task)
    usual = _usual_duration(deployment, instance) if is_hung else None
    if usual is not None:
        is_hung = taken > _HUNG_FACTOR * usual
    pool = _full_pool(deployment, instance) if is_hung and instance.state == "running" else None
    why = verdict(
        "hung" if is_hung and usual is not None else "slow",
        state=instance.state,
        taken=taken,
        usual=usual,
        full_pool=pool and pool.name,
    )
    return Step(root=root_at(instance, why, since=began), is_certain=is_hung)


def _usual_duration(deployment: Deployment, instance: TaskInstance) -> timedelta | None:
    durations = [
        (ti.end_date - ti.start_date).total_seconds()
        for ti in deployment.task_successes(*instance.key.task)
        if ti.end_date and ti.start_date
    ]
    return timedelta(seconds=median(durations)) if durations else None
