"""The steps from DAG runs, schedules, DAG files and Airflow's own components."""

from triage.airflow.facts import Dag, DagRun
from triage.diagnosis.steps import Root, Step, keys, verdict
from triage.logs import diagnose_text
from triage.model import Message, Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import Components, DetailsOf, ImportErrors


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
        return Step()
    if frozen := why_frozen(dag):
        active = [ti for ti in deployment.active.get(dag.dag_id, ()) if ti.run == run.key]
        return Step(held_by=keys(active)) if active else _held_run(deployment, run, frozen)
    if run.state == "running":
        return Step(held_by=keys(ti for ti in deployment.in_run(run.key) if ti.is_unfinished))
    open_runs = deployment.open_runs.get(dag.dag_id, ())
    ahead = tuple(other.key for other in open_runs if other.state == "running")
    if held_by := deployment.stopped("scheduler") or ahead:
        return Step(held_by=held_by)
    return _held_run(deployment, run, verdict("queued", is_run=True))


def _held_run(deployment: Deployment, run: DagRun, why: Message) -> Step:
    dag_id = run.key.dag_id
    root = Root(
        subject=Subject("schedule", dag_id), kind="overdue", since=run.began, verdict=why, run=run
    )
    # Airflow 2 does not say when a run was queued: an old one may have been cleared just now.
    just_cleared = why.name == "queued" and any(
        not deployment.is_overdue(ti.changed, dag_id) for ti in deployment.in_run(run.key)
    )
    return Step(root=root, is_certain=deployment.is_overdue(run.began, dag_id) and not just_cleared)


def _failed_run(deployment: Deployment, run: DagRun) -> Step:
    instances = deployment.in_run(run.key)
    if red := [ti for ti in instances if ti.is_red and not ti.is_marker]:
        return Step(held_by=keys(red))
    ended = run.end_date or run.began
    cut_off = [ti for ti in instances if ti.state == "skipped" and ti.try_number]
    details = deployment.ask(DetailsOf(run.key.dag_id))
    why = verdict("no_failed_task")
    if details and details.run_timeout and ended - run.began >= details.run_timeout:
        task_ids = sorted({ti.key.task_id for ti in cut_off})
        why = verdict("dagrun_timeout", timeout=details.run_timeout, cut_off=task_ids)
    subject = Subject("runs", run.key.dag_id)
    root = Root(subject=subject, kind="run_failed", since=ended, verdict=why, run=run)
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
    open_runs = deployment.open_runs.get(dag.dag_id, [])
    recently = deployment.now - deployment.policy(dag.dag_id).stuck_after
    if len(open_runs) >= dag.max_active_runs or any(
        run.scheduled and run.began > recently  # It is catching up.
        for run in deployment.runs_since(dag.dag_id, recently)
    ):
        return Step(held_by=tuple(run.key for run in open_runs))
    root = Root(
        subject=Subject("schedule", dag.dag_id),
        kind="overdue",
        since=dag.next_due,
        verdict=verdict("not_created", due=dag.next_due),
    )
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
    )
    return Step(root=root, is_certain=True)


def platform_step(deployment: Deployment, subject: Subject) -> Step:
    heartbeat = deployment.ask(Components())[subject.name].heartbeat
    why = verdict(f"{subject.name}_stopped", heartbeat=heartbeat)
    root = Root(subject=subject, kind="platform", since=heartbeat or deployment.now, verdict=why)
    return Step(root=root, is_certain=True)
