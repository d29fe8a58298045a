"""Looks up what open bugs record. Recovered means seen green, never just out of the window."""

from collections.abc import Collection, Sequence

from triage.airflow.facts import DagRun, TaskInstance, TaskKey
from triage.diagnosis.stopped_assets import has_started_since
from triage.model import RecordedRuns, Recovery, Subject, run_type_of
from triage.snapshot.dependencies.assets import needs_assets
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import Components, ImportErrors, TaskHistory, TasksOf
from triage.snapshot.snapshot import all_of, for_each

_GONE = Recovery(seen="no longer exists")


def recorded_instances(deployment: Deployment, recorded: RecordedRuns) -> list[TaskInstance]:
    """Return the task's instances in the recorded runs, or none if the task itself is gone."""
    scope, dag_id, task_id = recorded.subject
    if scope != "task":
        return []
    history = TaskHistory(dag_id, task_id, min(recorded.first, deployment.now - HISTORY_SPANS[0]))
    with deployment.snapshot.along_with([history]):
        is_gone = deployment.what_is_gone(dag_id, task_id)
    if is_gone:
        return []
    ended = deployment.ask(history)
    listed = [*ended, *deployment.red.get(dag_id, ()), *deployment.active.get(dag_id, ())]
    open_runs = [r for r in deployment.open_runs.get(dag_id, ()) if recorded.covers(r.logical_date)]
    for instances in for_each(open_runs, lambda run: deployment.in_run(run.key, [task_id])):
        listed += instances
    found = {ti.key: ti for ti in listed if ti.key.task_id == task_id}
    return [ti for ti in found.values() if recorded.covers(ti.logical_date)]


def recorded_dag_runs(deployment: Deployment, recorded: RecordedRuns) -> list[DagRun]:
    dag_id = recorded.subject.name
    runs = [] if deployment.dag(dag_id).removed else deployment.runs_since(dag_id, recorded.first)
    return [run for run in runs if recorded.covers(run.logical_date)]


def recoveries(deployment: Deployment, broken: Collection[Subject]) -> dict[Subject, Recovery]:
    """Return the recorded subjects that have recovered. `broken` are those with a finding."""

    def look_up(subject: Subject) -> list[tuple[Subject, Recovery]]:
        recovery = _recovery(deployment, subject)
        return [(subject, recovery)] if recovery else []

    return dict(all_of((s for s in deployment.recorded_runs if s not in broken), look_up))


def _recovery(deployment: Deployment, subject: Subject) -> Recovery | None:
    records = deployment.recorded_runs[subject]
    if subject.scope == "platform":
        component = deployment.ask(Components()).get(subject.name)
        if component is None:
            return _GONE
        return Recovery(seen="is healthy", at=component.heartbeat) if component.healthy else None
    if subject.scope == "file":
        if subject.name in deployment.ask(ImportErrors()):
            return None
        imports = any(not dag.removed for dag in deployment.dags_in(subject.name))
        return Recovery(seen="imports") if imports else _GONE
    if subject.scope == "task":
        found = for_each(records, lambda recorded: recorded_instances(deployment, recorded))
        return _if_green(deployment, subject, [ti for instances in found for ti in instances])
    dag = deployment.dag(subject.name)
    if deployment.import_error(dag):
        return None
    if dag.removed:
        is_unlisted = deployment.ask(TasksOf(dag.dag_id)) and dag.dag_id not in deployment.dags
        return None if is_unlisted else _GONE
    if subject.scope == "runs":
        ranges = for_each(records, lambda recorded: recorded_dag_runs(deployment, recorded))
        return _if_green(deployment, subject, [run for runs in ranges for run in runs])
    since = min(recorded.first for recorded in records)
    if needs_assets(dag) and not has_started_since(deployment, dag.dag_id, since):
        return None
    is_late = dag.next_due is not None and deployment.is_overdue(dag.next_due, dag.dag_id)
    is_queued = any(run.state == "queued" for run in deployment.open_runs.get(dag.dag_id, ()))
    return None if is_late or is_queued or dag.paused else Recovery(seen="runs")


def _if_green(
    deployment: Deployment, subject: Subject, recorded: Sequence[TaskInstance | DagRun]
) -> Recovery | None:
    states = {fact.state for fact in recorded} - {"removed"}
    if not states:
        return _GONE
    green = {"success", "skipped", "removed"}
    if states <= green:
        last = max((fact.end_date for fact in recorded if fact.end_date), default=None)
        return Recovery(seen="succeeded" if "success" in states else "skipped", at=last)
    task = TaskKey(subject.name, subject.task_id)
    run_types = {run_type_of(fact.key.run_id) for fact in recorded if fact.state not in green}
    if all(deployment.policy(*task, run_type).latest_only for run_type in run_types):
        later = deployment.later_success(task, max(fact.logical_date for fact in recorded))
        return Recovery(seen="succeeded", at=later.end_date) if later else None
    return None
