"""Where runs, schedules, DAG files and Airflow's own components lead."""

from triage.airflow.facts import Dag, DagRun
from triage.diagnosis.steps import Root, Step, keys
from triage.diagnosis.verdicts import Verdict
from triage.durations import format_duration
from triage.model import Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import Components, DetailsOf, ImportErrors, RunHistory
from triage.text import format_time

_WITHOUT = {
    "scheduler": "no run or task starts",
    "triggerer": "deferred tasks never resume",
    "dag_processor": "changes to DAG files are not picked up",
}


def frozen(dag: Dag) -> Verdict | None:
    if dag.removed:
        return Verdict("removed", "Its DAG has been removed, so it will never finish.")
    if dag.paused:
        return Verdict("paused", "Its DAG is paused, so it will not finish until that is unpaused.")
    return None


def run_step(deployment: Deployment, run: DagRun) -> Step:
    if run.state == "failed":
        return _failed_run(deployment, run)
    dag = deployment.dag(run.key.dag_id)
    if dag.removed and (file := deployment.broken_file(dag)):
        return Step(links=file)
    if run.state == "success":
        return Step()
    if why_frozen := frozen(dag):
        if active := [
            each for each in deployment.active.get(dag.dag_id, ()) if each.run == run.key
        ]:
            return Step(links=keys(active))
        return _held_run(deployment, run, why_frozen)
    if run.state == "running":
        return Step(links=keys([each for each in deployment.in_run(run.key) if each.is_unfinished]))
    ahead = [
        each.key for each in deployment.open_runs.get(dag.dag_id, ()) if each.state == "running"
    ]
    if links := deployment.stopped("scheduler") or ahead:
        return Step(links=tuple(links))
    return _held_run(
        deployment, run, Verdict("queued", "A run is queued, but it has not been started.")
    )


def _held_run(deployment: Deployment, run: DagRun, verdict: Verdict) -> Step:
    root = Root(
        subject=Subject("schedule", run.key.dag_id),
        kind="overdue",
        since=run.began,
        reason=verdict.reason,
        verdict=verdict.text,
        run=run,
    )
    # Airflow 2 does not say when a run was queued: an old one may have been cleared just now.
    just_cleared = verdict.reason == "queued" and any(
        not deployment.is_long_ago(each.changed, run.key.dag_id)
        for each in deployment.in_run(run.key)
    )
    return Step(
        root=root, certain=deployment.is_long_ago(run.began, run.key.dag_id) and not just_cleared
    )


def _failed_run(deployment: Deployment, run: DagRun) -> Step:
    instances = deployment.in_run(run.key)
    if red := [each for each in instances if each.is_red and not each.is_marker]:
        return Step(links=keys(red))
    ended = run.end or run.began
    cut_off = [each for each in instances if each.state == "skipped" and each.try_number]
    details = deployment.ask(DetailsOf(run.key.dag_id))
    if details and details.run_timeout and ended - run.began >= details.run_timeout:
        reason = "dagrun_timeout"
        verdict = f"Its dagrun_timeout of {format_duration(details.run_timeout)} ended the run."
        if names := sorted({each.key.task_id for each in cut_off}):
            verdict += f" Cut off: {', '.join(names[:5])}{' and more' if names[5:] else ''}."
    else:
        reason, verdict = "no_failed_task", "The run is marked as failed, but none of its tasks is."
    root = Root(
        subject=Subject("runs", run.key.dag_id),
        kind="run_failed",
        since=ended,
        reason=reason,
        verdict=verdict,
        run=run,
    )
    sensors = keys([each for each in cut_off if each.is_external_sensor])
    return Step(links=sensors, root=root, certain=not sensors, must_explain=True)


def schedule_step(deployment: Deployment, dag: Dag) -> Step:
    """Why the DAG's next run has not been created. It leads nowhere if that is not due yet."""
    if file := deployment.broken_file(dag):
        return Step(links=file)
    if frozen(dag) or dag.next_due is None or dag.next_due > deployment.now:
        return Step()
    if stopped := deployment.stopped("scheduler"):
        return Step(links=stopped)
    open_runs = deployment.open_runs.get(dag.dag_id, [])
    recently = deployment.now - deployment.policy(dag.dag_id).stuck_after
    if len(open_runs) >= dag.max_active_runs or any(
        run.scheduled and run.began > recently  # It is catching up.
        for run in (*open_runs, *deployment.ask(RunHistory(dag.dag_id, recently)))
    ):
        return Step(links=tuple(run.key for run in open_runs))
    root = Root(
        subject=Subject("schedule", dag.dag_id),
        kind="overdue",
        since=dag.next_due,
        reason="not_created",
        verdict=f"A run was due at {format_time(dag.next_due)}, and has not been created.",
    )
    return Step(root=root, certain=dag.next_due < recently)


def file_step(deployment: Deployment, subject: Subject) -> Step:
    from triage.logs import diagnose_text  # Not needed before now.

    broken = deployment.ask(ImportErrors())[subject.name]
    # The error's own time moves at every parse.
    last_good = [dag.last_parsed for dag in deployment.dags_in(broken.file) if dag.last_parsed]
    root = Root(
        subject=subject,
        kind="import_error",
        since=min(broken.seen, max(last_good, default=broken.seen)),
        verdict="The file fails to import, so the DAGs in it do not run.",
        cause=diagnose_text(broken.trace, deployment.settings.patterns),
    )
    return Step(root=root, certain=True)


def platform_step(deployment: Deployment, subject: Subject) -> Step:
    name = subject.name
    heartbeat = deployment.ask(Components())[name].heartbeat
    last = f" Its last heartbeat was at {format_time(heartbeat)}." if heartbeat else ""
    root = Root(
        subject=subject,
        kind="platform",
        since=heartbeat or deployment.now,
        reason=f"{name}_stopped",
        verdict=f"Airflow's {name.replace('_', ' ')} has stopped, so {_WITHOUT[name]}.{last}",
    )
    return Step(root=root, certain=True)
