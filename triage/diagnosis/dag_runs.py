"""The steps from DAG runs, schedules, DAG files and Airflow's own components."""

from collections.abc import Mapping
from dataclasses import replace

from triage.airflow.facts import Dag, DagRun, RunKey, TaskInstance
from triage.diagnosis.empty_runs import green_run_step
from triage.diagnosis.never_starts import parent_left_out, zero_limit
from triage.diagnosis.slots import has_lasted, run_slots_node
from triage.diagnosis.steps import Root, Step, keys, remedy, verdict
from triage.grouping import grouped
from triage.logs import diagnose_text
from triage.model import Message, Subject
from triage.snapshot.dependencies.run_slots import dag_run_slots, run_slots
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import (
    ActiveInstances,
    Components,
    DetailsOf,
    ImportErrors,
    RunHistory,
)


def why_frozen(dag: Dag) -> Message | None:
    """Return why nothing in the DAG can move, if that is so."""
    if dag.removed:
        return verdict("removed")
    return verdict("paused") if dag.paused else None


def run_step(deployment: Deployment, run: DagRun) -> Step:
    if run.state == "failed":
        return _failed_run(deployment, run)
    dag = deployment.dag(run.key.dag_id)
    if dag.removed and (file := deployment.import_error(dag)):
        return Step(held_by=file)
    if run.state == "success":
        return green_run_step(deployment, run)
    if frozen := why_frozen(dag):
        if active := active_by_run(deployment).get(run.key):
            return Step(held_by=keys(active))
        return _held_run(deployment, run, frozen, remedy(frozen.name, dag_id=dag.dag_id))
    if run.state == "running":
        return Step(held_by=keys(ti for ti in deployment.in_run(run.key) if ti.is_unfinished))
    return _queued_run(deployment, dag, run)


@once
def active_by_run(deployment: Deployment) -> Mapping[RunKey, list[TaskInstance]]:
    return dict(grouped(deployment.ask(ActiveInstances()), lambda ti: ti.run))


def _queued_run(deployment: Deployment, dag: Dag, run: DagRun) -> Step:
    slots = run_slots(deployment, run)
    if (backfill := slots.backfill) and backfill.paused:
        why = verdict("backfill_paused", number=backfill.number)
        meant = Message("set_aside.backfill_paused", number=backfill.number)
        return _held_run(deployment, run, why, remedy("resume_backfill"), deliberate=meant)
    if stopped := deployment.stopped("scheduler"):
        return Step(held_by=stopped)
    if not backfill and (obstacle := zero_limit(dag, "max_active_runs")):
        return replace(_held_run(deployment, run, *obstacle), is_certain=True)
    if slots.are_full:
        return Step(held_by=(run_slots_node(deployment, slots, False),))
    # Between two runs of a long queue a slot is free for a moment.
    if _has_just_freed_a_slot(deployment, dag.dag_id):
        return Step()
    return _held_run(deployment, run, verdict("queued", is_run=True), remedy("start_the_run"))


@once
def _has_just_freed_a_slot(deployment: Deployment, dag_id: str) -> bool:
    recently = deployment.now - deployment.rules.shortest_wait
    ends = (run.end_date for run in deployment.ask(RunHistory(dag_id, recently)))
    return any(end and not has_lasted(deployment, end) for end in ends)


def _held_run(
    deployment: Deployment,
    run: DagRun,
    why: Message,
    advice: Message,
    deliberate: Message | None = None,
) -> Step:
    dag_id = run.key.dag_id
    root = Root(
        subject=Subject("schedule", dag_id),
        kind="overdue",
        since=run.began,
        verdict=why,
        run=run,
        advice=advice,
        clear_helps=False,
        deliberate=deliberate,
    )
    is_overdue = deployment.is_overdue(run.began, dag_id)
    # Airflow 2 does not say when a run was queued: an old one may have been cleared just now.
    if is_overdue and why.name == "queued":
        instances = deployment.in_run(run.key)
        is_overdue = all(deployment.is_overdue(ti.changed, dag_id) for ti in instances)
    return Step(root=root, is_certain=is_overdue)


def _failed_run(deployment: Deployment, run: DagRun) -> Step:
    instances = deployment.in_run(run.key)
    if red := [ti for ti in instances if ti.is_red and not ti.is_marker]:
        return Step(held_by=keys(red))
    ended = run.end_date or run.began
    cut_off = [ti for ti in instances if ti.state == "skipped" and ti.try_number]
    details = deployment.ask(DetailsOf(run.key.dag_id))
    why, advice = verdict("no_failed_task"), remedy("clear_the_run")
    if details and details.run_timeout and ended - run.began >= details.run_timeout:
        task_ids = sorted({ti.key.task_id for ti in cut_off})
        why = verdict("dagrun_timeout", timeout=details.run_timeout, cut_off=task_ids)
        advice = remedy("beat_the_timeout")
    # The scheduler fails a run in which nothing can start.
    unstarted = (parent_left_out(deployment, run, ti) for ti in instances if ti.state is None)
    why, advice = next(filter(None, unstarted), (why, advice))
    subject = Subject("runs", run.key.dag_id)
    root = Root(
        subject=subject, kind="run_failed", since=ended, verdict=why, run=run, advice=advice
    )
    sensors = keys(ti for ti in cut_off if ti.is_external_sensor)
    return Step(held_by=sensors, root=root, is_certain=not sensors, needs_root=True)


def schedule_step(deployment: Deployment, dag: Dag) -> Step:
    """Find why the DAG's next run has not been created. Nothing holds one that is not due yet."""
    if file := deployment.import_error(dag):
        return Step(held_by=file)
    if why_frozen(dag) or dag.next_due is None or dag.next_due > deployment.now:
        return Step()
    if stopped := deployment.stopped("scheduler"):
        return Step(held_by=stopped)
    root = Root(
        subject=Subject("schedule", dag.dag_id),
        kind="overdue",
        since=dag.next_due,
        verdict=verdict("not_created", due=dag.next_due),
        advice=remedy("create_the_run"),
        clear_helps=False,
    )
    if obstacle := zero_limit(dag, "max_active_runs"):
        root = replace(root, verdict=obstacle.verdict, advice=obstacle.advice)
        return Step(root=root, is_certain=True)
    slots = dag_run_slots(deployment, dag.dag_id)
    if len(slots.running) + len(slots.queued) >= slots.limit:
        return Step(held_by=(run_slots_node(deployment, slots, True),))
    recently = deployment.now - deployment.policy(dag.dag_id).stuck_after
    runs = deployment.runs_since(dag.dag_id, recently)
    if any(run.scheduled and run.began > recently for run in runs):
        return Step()  # It is catching up.
    return Step(root=root, is_certain=dag.next_due < recently)


def file_step(deployment: Deployment, subject: Subject) -> Step:
    failure = deployment.ask(ImportErrors())[subject.name]
    # The error's own time moves at every parse.
    last_good = [dag.last_parsed for dag in deployment.dags_in(failure.file) if dag.last_parsed]
    root = Root(
        subject=subject,
        kind="import_error",
        since=min(failure.seen, max(last_good, default=failure.seen)),
        verdict=verdict("import_error"),
        cause=diagnose_text(failure.trace, deployment.settings.patterns),
        advice=remedy("fix_the_import"),
        clear_helps=False,
    )
    return Step(root=root, is_certain=True)


def platform_step(deployment: Deployment, subject: Subject) -> Step:
    heartbeat = deployment.ask(Components())[subject.name].heartbeat
    why = verdict(f"{subject.name}_stopped", heartbeat=heartbeat)
    root = Root(subject=subject, kind="platform", since=heartbeat or deployment.now, verdict=why)
    advice = remedy("restart", component=subject.name.replace("_", " "))
    return Step(root=replace(root, advice=advice, clear_helps=False), is_certain=True)
