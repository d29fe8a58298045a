"""What holds up a task instance that has not finished, and whether it has taken too long."""

from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median

from triage.airflow.facts import OPEN_RUN_STATES, DagRun, TaskInstance, TaskInstanceKey, TaskKey
from triage.diagnosis.approvals import waiting_step
from triage.diagnosis.dag_runs import why_frozen
from triage.diagnosis.map_indexes import shared_step
from triage.diagnosis.never_starts import (
    Obstacle,
    parent_left_out,
    pool_obstacle,
    scheduler_obstacle,
    zero_limit,
)
from triage.diagnosis.sensors import sensor_step, waits_as_usual
from triage.diagnosis.slots import has_lasted, task_slots_node, waits_for_airflow
from triage.diagnosis.steps import Junction, Node, Step, keys, remedy, root_at, verdict
from triage.logs.fingerprint import fingerprint, fingerprint_version_2
from triage.model import Cause, CauseKind, Message, SharedThing
from triage.snapshot.dependencies.sensor_offsets import may_await_a_task
from triage.snapshot.dependencies.sensors import wait_of
from triage.snapshot.dependencies.task_slots import scheduler_reasons, slots_ahead, worker_slots
from triage.snapshot.dependencies.tasks import has_parents_of_its_own, parents, unmet_past
from triage.snapshot.dependencies.triggers import triggered_run
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import Pools

_HUNG_FACTOR = 3
_RULES_THAT_NEED_ONE = ("one_success", "one_done")
# With fewer tasks running, one that stays queued more likely has no worker for its queue.
_FEWEST_WORKER_SLOTS = 8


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
        advice = remedy(frozen.name, dag_id=dag.dag_id)
        return replace(_stalled(deployment, instance, frozen, advice, run.began), needs_root=False)
    if run.state not in OPEN_RUN_STATES:
        why, since = verdict("run_ended", state=instance.state), max(instance.changed, run.began)
        return _stalled(deployment, instance, why, remedy("restart_the_run"), since)
    if instance.state is None:
        return _not_started(deployment, instance, run)
    if instance.state == "scheduled" and (obstacle := pool_obstacle(deployment, instance)):
        return _unfit_for_pool(instance, obstacle, _in_line_since(deployment, instance, run))
    if step := waiting_step(deployment, instance) or _poking(deployment, instance):
        return step
    if stopped := deployment.stopped("scheduler"):
        return Step(held_by=stopped)
    if instance.state == "scheduled":
        return _scheduled(deployment, instance, _in_line_since(deployment, instance, run))
    if instance.state == "queued":
        return _queued(deployment, instance, _in_line_since(deployment, instance, run))
    if instance.state == "up_for_retry":
        return _retrying(deployment, instance, run)
    return _working(deployment, instance)


def _stalled(
    deployment: Deployment,
    instance: TaskInstance,
    why: Message,
    advice: Message,
    since: datetime,
    held_by: tuple[Node, ...] = (),
) -> Step:
    """It is a root once it has lasted too long, unless what holds it leads to a better one."""
    too_long = deployment.is_overdue(since, *instance.key.task)
    root = replace(root_at(instance, why, since=since), advice=advice, clear_helps=False)
    return Step(
        held_by=held_by, root=root, is_certain=too_long and not held_by, needs_root=too_long
    )


def _never(instance: TaskInstance, obstacle: Obstacle, since: datetime) -> Step:
    """No wait will help it, so it is a root at once."""
    root = root_at(instance, obstacle.verdict, since=since)
    return Step(root=replace(root, advice=obstacle.advice, clear_helps=False), is_certain=True)


def _unfit_for_pool(instance: TaskInstance, obstacle: Obstacle, since: datetime) -> Step:
    step, pool = _never(instance, obstacle, since), SharedThing("pool", instance.pool)
    fault = "does not exist" if obstacle.verdict.name == "no_such_pool" else "is too small"
    line, label = f"The pool {pool.name} {fault}", f"Airflow: pool {fault}"
    return _with_shared_cause(step, line, label, pool, "resource")


def _with_shared_cause(
    step: Step, line: str, label: str, thing: SharedThing, kind: CauseKind = "infrastructure"
) -> Step:
    """Give it the cause by which the findings of many DAGs make one incident."""
    cause = Cause(
        line=line,
        kind=kind,
        label=label,
        fingerprint=fingerprint(line),
        earlier_fingerprints=(fingerprint_version_2(line),),
        shared_thing=thing,
    )
    return replace(step, root=step.root and replace(step.root, cause=cause))


def _ready_since(deployment: Deployment, instance: TaskInstance, run: DagRun) -> datetime:
    """Return when its turn came. Airflow 2 does not say when it scheduled a task."""
    ends = _parents_ended(deployment)
    key = instance.key if has_parents_of_its_own(deployment, instance) else instance.key.unmapped
    if key not in ends:
        ended = (ti.end_date for ti in parents(deployment, instance) if ti.end_date)
        ends[key] = max([run.began, *ended])
    return ends[key]


@once
def _parents_ended(_: Deployment) -> dict[TaskInstanceKey, datetime]:
    return {}


def _in_line_since(deployment: Deployment, instance: TaskInstance, run: DagRun) -> datetime:
    return max(_ready_since(deployment, instance, run), instance.changed)


def _poking(deployment: Deployment, instance: TaskInstance) -> Step | None:
    """Return the step of a sensor that has begun to wait."""
    if instance.state == "up_for_reschedule" and (started := triggered_run(deployment, instance)):
        return Step(held_by=(started.key,))
    # Old runs lose their rendered fields, and on Airflow 3.4 so does a try that is to be retried.
    awaits_a_task = bool(instance.try_number) and may_await_a_task(deployment, instance)
    if not awaits_a_task and (not instance.is_sensor or instance.state == "up_for_retry"):
        return None
    in_line = instance.state in ("scheduled", "queued")
    # One whose next poke is long overdue waits for a slot or a worker, whatever its target does.
    if in_line and (not instance.start_date or _is_kept_from_poking(deployment, instance)):
        return None
    wait = wait_of(deployment, instance)
    if wait.began is None and in_line:
        return None
    return sensor_step(deployment, instance, wait)


def _is_kept_from_poking(deployment: Deployment, sensor: TaskInstance) -> bool:
    is_overdue = deployment.is_overdue(sensor.changed, *sensor.key.task)
    return is_overdue and not deployment.stopped("scheduler")


def _not_started(deployment: Deployment, instance: TaskInstance, run: DagRun) -> Step:
    step = shared_step(deployment, instance, _unmet_needs)
    if step.held_by or instance.is_marker or instance.logical_date > deployment.now:
        return step
    since = _in_line_since(deployment, instance, run)
    stopped = deployment.stopped("scheduler")
    reasons: list[str] = []
    if not stopped and has_lasted(deployment, since):
        obstacle = parent_left_out(deployment, run, instance)
        if obstacle := obstacle or scheduler_obstacle(deployment, instance):
            return _never(instance, obstacle, since)
        reasons += scheduler_reasons(deployment, instance).values()
    why = verdict("not_scheduled", reasons=reasons)
    return _stalled(deployment, instance, why, remedy("ask_the_scheduler"), since, stopped)


def _unmet_needs(deployment: Deployment, instance: TaskInstance) -> Step:
    held_by: tuple[Node, ...] = keys(ti for ti in parents(deployment, instance) if ti.is_unfinished)
    task = deployment.task(*instance.key.task)
    if len(held_by) > 1 and task and task.trigger_rule in _RULES_THAT_NEED_ONE:
        held_by = (Junction(instance.key, dict.fromkeys(held_by, 1), enough=len(held_by)),)
    return Step(held_by=held_by + keys(unmet_past(deployment, instance)))


def _scheduled(deployment: Deployment, instance: TaskInstance, since: datetime) -> Step:
    if obstacle := zero_limit(deployment.dag(instance.key.dag_id), "max_active_tasks"):
        return _never(instance, obstacle, since)
    if not has_lasted(deployment, since):
        return Step()
    slots = slots_ahead(deployment, instance)
    if slots is None:
        if obstacle := scheduler_obstacle(deployment, instance):
            return _never(instance, obstacle, since)
        reasons = list(scheduler_reasons(deployment, instance).values())
        why, advice = verdict("not_queued", reasons=reasons), remedy("ask_the_scheduler")
        if reasons:
            return _stalled(deployment, instance, why, advice, since)
        held_by = _workers_that_only_wait(deployment, 1)
        step = _stalled(deployment, instance, why, advice, since, held_by)
        line, label = "Scheduled tasks are not queued", "Airflow: scheduled tasks are not queued"
        return _with_shared_cause(step, line, label, SharedThing("executor", ""))
    node = task_slots_node(deployment, slots, slots.taken_by(instance))
    if slots.limit != "pool":
        why = verdict("not_queued", reasons=[], limit=slots.limit, size=slots.size)
        advice = remedy("raise_limit", limit=slots.limit)
        return _stalled(deployment, instance, why, advice, since, (node,))
    why = verdict("pool_full", pool=slots.name, slots=slots.size, needs=instance.pool_slots)
    step = _stalled(
        deployment, instance, why, remedy("widen_pool", pool=slots.name), since, (node,)
    )
    line = f"The pool {slots.name} is full"
    return _with_shared_cause(step, line, "Airflow: pool is full", SharedThing("pool", slots.name))


def _queued(deployment: Deployment, instance: TaskInstance, since: datetime) -> Step:
    lasted = has_lasted(deployment, since)
    held_by = _workers_that_only_wait(deployment, _FEWEST_WORKER_SLOTS) if lasted else ()
    task = deployment.task(*instance.key.task)
    why, advice = (
        verdict("queued", is_run=False),
        remedy("start_workers", queue=task and task.queue),
    )
    step = _stalled(deployment, instance, why, advice, since, held_by)
    line, label = "No worker takes tasks", "Airflow: no worker takes tasks"
    return _with_shared_cause(step, line, label, SharedThing("workers", ""))


@once
def _workers_that_only_wait(deployment: Deployment, fewest: int) -> tuple[Node, ...]:
    """Return the workers' slots, if all that runs is waiting for other tasks."""
    slots = worker_slots(deployment)
    if slots.size >= fewest and all(map(waits_for_airflow, slots.holders)):
        return (task_slots_node(deployment, slots, 1),)
    return ()


def _retrying(deployment: Deployment, instance: TaskInstance, run: DagRun) -> Step:
    why = verdict("retrying", failures=instance.try_number)
    advice = remedy("fix_before_retry", left=instance.max_tries - instance.try_number + 1)
    step = _stalled(deployment, instance, why, advice, _ready_since(deployment, instance, run))
    if step.root and step.is_certain and waits_as_usual(deployment, instance):
        return replace(step, root=replace(step.root, deliberate=Message("set_aside.usual_retries")))
    return step


def _working(deployment: Deployment, instance: TaskInstance) -> Step:
    if instance.state == "deferred" and (stopped := deployment.stopped("triggerer")):
        return Step(held_by=stopped)
    if (triggered := triggered_run(deployment, instance)) and triggered.state != "success":
        return Step(held_by=(triggered.key,))
    began = instance.start_date or instance.changed
    taken = deployment.now - began
    is_hung = deployment.is_overdue(began, *instance.key.task)
    usual = _usual_duration(deployment, instance.key.task) if is_hung else None
    if usual is not None:
        is_hung = taken > _HUNG_FACTOR * usual
    pools = deployment.ask_or(Pools(), None) if is_hung and instance.state == "running" else None
    pool = (pools or {}).get(instance.pool)
    why = verdict(
        "hung" if is_hung and usual is not None else "slow",
        state=instance.state,
        taken=taken,
        usual=usual,
        full_pool=pool.name if pool and pool.open_slots <= 0 else None,
    )
    root = replace(root_at(instance, why, since=began), advice=remedy("stop_it"), clear_helps=False)
    return Step(root=root, is_certain=is_hung)


@once
def _usual_duration(deployment: Deployment, task: TaskKey) -> timedelta | None:
    durations = [
        (ti.end_date - ti.start_date).total_seconds()
        for ti in deployment.task_successes(*task)
        if ti.end_date and ti.start_date
    ]
    return timedelta(seconds=median(durations)) if durations else None
