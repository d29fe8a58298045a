"""Looks up what open bugs record. Well means seen to be well, never just out of the window."""

from collections.abc import Sequence
from datetime import datetime

from triage.airflow.facts import DagRun, TaskInstance
from triage.model import RecordedRuns, Recovery, Subject
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import (
    Components,
    ImportErrors,
    RunHistory,
    TaskHistory,
    TasksOf,
    Unreadable,
    for_each,
)

_GONE = Recovery(seen="no longer exists")


def recorded_instances(deployment: Deployment, watch: RecordedRuns) -> list[TaskInstance] | None:
    """The task's instances in the recorded range. None if the task itself is gone."""
    _, dag_id, task_id = watch.subject
    dag = deployment.dag(dag_id)
    history = TaskHistory(dag_id, task_id, min(watch.first, deployment.now - HISTORY_SPANS[0]))
    if dag.removed and dag_id in deployment.dags and not deployment.broken_file(dag):
        return None
    # Asked even of a DAG that is not listed: one that this account may not read is not gone.
    if not deployment.task(dag_id, task_id) and not deployment.broken_file(dag):
        return None
    deployment.ask(history)
    open_runs = [
        run for run in deployment.open_runs.get(dag_id, ()) if watch.covers(run.logical_date)
    ]
    for_each(open_runs, lambda run: deployment.in_run(run.key))
    return [
        each
        for each in deployment.snapshot.seen_of_task(dag_id, task_id)
        if watch.covers(each.logical_date)
    ]


def recorded_dag_runs(deployment: Deployment, watch: RecordedRuns) -> list[DagRun]:
    dag_id = watch.subject.name
    if deployment.dag(dag_id).removed:
        return []
    runs = (*deployment.ask(RunHistory(dag_id, watch.first)), *deployment.open_runs.get(dag_id, ()))
    return [run for run in runs if watch.covers(run.logical_date)]


def recoveries(deployment: Deployment, broken: set[Subject]) -> dict[Subject, Recovery]:
    """The watched subjects that are well. `broken` are those that still have a finding."""

    def look_up(subject: Subject) -> Recovery | None:
        try:
            return _recovery(deployment, subject, deployment.recorded_runs[subject])
        except Unreadable as error:
            deployment.gaps[str(error)] = None
            return None

    subjects = [subject for subject in deployment.recorded_runs if subject not in broken]
    seen = zip(subjects, for_each(subjects, look_up), strict=True)
    return {subject: recovery for subject, recovery in seen if recovery}


def _recovery(
    deployment: Deployment, subject: Subject, recorded_runs: Sequence[RecordedRuns]
) -> Recovery | None:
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
        found = for_each(recorded_runs, lambda watch: recorded_instances(deployment, watch) or [])
        return _finished_well(deployment, subject, [each for some in found for each in some])
    dag = deployment.dag(subject.name)
    if deployment.broken_file(dag):
        return None
    if dag.removed:
        return (
            None
            if deployment.ask(TasksOf(dag.dag_id)) and dag.dag_id not in deployment.dags
            else _GONE
        )
    if subject.scope == "runs":
        runs = for_each(recorded_runs, lambda watch: recorded_dag_runs(deployment, watch))
        return _finished_well(deployment, subject, [each for some in runs for each in some])
    late = dag.next_due is not None and deployment.is_long_ago(dag.next_due, dag.dag_id)
    queued = any(run.state == "queued" for run in deployment.open_runs.get(dag.dag_id, ()))
    return None if late or queued or dag.paused else Recovery(seen="runs")


def _finished_well(
    deployment: Deployment, subject: Subject, recorded: Sequence[TaskInstance | DagRun]
) -> Recovery | None:
    states = {each.state for each in recorded} - {"removed"}
    if not states:
        return _GONE
    if states <= {"success", "skipped"}:
        last = max((each.end for each in recorded if each.end), default=None)
        return Recovery(seen="succeeded" if "success" in states else "skipped", at=last)
    if deployment.policy(subject.name, subject.task_id).latest_only:
        later = later_success(deployment, subject, max(each.logical_date for each in recorded))
        return Recovery(seen="succeeded", at=later.end) if later else None
    return None


def successes_of(deployment: Deployment, subject: Subject) -> Sequence[TaskInstance | DagRun]:
    """Recent successes of the task or, with no task, of whole runs."""
    if subject.task_id:
        return deployment.successes(subject.name, subject.task_id)
    history = deployment.ask(RunHistory(subject.name, deployment.now - HISTORY_SPANS[0]))
    return [run for run in history if run.state == "success"]


def later_success(
    deployment: Deployment, subject: Subject, date: datetime
) -> TaskInstance | DagRun | None:
    return next(
        (each for each in successes_of(deployment, subject) if each.logical_date > date), None
    )
