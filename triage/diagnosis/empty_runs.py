"""Runs that are green although no task ran in them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from triage.airflow.client import Airflow
from triage.airflow.facts import DagRun
from triage.diagnosis.steps import Root, Step, remedy, verdict
from triage.model import Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import Runs, TasksOf
from triage.snapshot.snapshot import Question

# Green runs are many, so fewer days of them are read than of red ones.
_LOOKBACK = timedelta(days=3)
# The scheduler ends an empty run in the loop that starts it, so no longer run need be opened.
_LONGEST = timedelta(seconds=5)


@dataclass(frozen=True)
class GreenRuns(Question[Runs]):
    ended_after: datetime

    def fetch(self, airflow: Airflow) -> Runs:
        return tuple(airflow.runs(states=["success"], ended_after=self.ended_after))


def recent_green_runs(deployment: Deployment) -> GreenRuns:
    return GreenRuns(max(deployment.window_start, deployment.now - _LOOKBACK))


def may_be_empty(runs: Iterable[DagRun]) -> list[DagRun]:
    """Return the quick ones among each DAG's last green runs of each type.

    Once a later run of the same type has had tasks, the start date is no longer in the way.
    """
    ended = sorted(
        ((run.end_date, run) for run in runs if run.end_date and run.state == "success"),
        key=lambda pair: pair[0],
    )
    latest = {(run.key.dag_id, run.run_type): run for _, run in ended}
    return list(filter(_was_quick, latest.values()))


def _was_quick(run: DagRun) -> bool:
    return bool(run.start_date and run.end_date and run.end_date - run.start_date < _LONGEST)


def is_empty(deployment: Deployment, run: DagRun) -> bool:
    return _was_quick(run) and not deployment.in_run(run.key)


def green_run_step(deployment: Deployment, run: DagRun) -> Step:
    if not is_empty(deployment, run) or deployment.dag(run.key.dag_id).removed:
        return Step()
    tasks = (deployment.ask(TasksOf(run.key.dag_id)) or {}).values()
    starts = [task.start_date for task in tasks if task.start_date]
    ends = [task.end_date for task in tasks if task.end_date]
    setting, limit = None, None
    if starts and run.logical_date < min(starts):
        setting, limit = "start_date", min(starts)
    elif ends and run.logical_date > max(ends):
        setting, limit = "end_date", max(ends)
    root = Root(
        subject=Subject("runs", run.key.dag_id),
        kind="run_failed",
        since=run.end_date or run.began,
        verdict=verdict(
            "no_task_ran", date=run.logical_date, setting=setting, limit=limit, tasks=len(tasks)
        ),
        run=run,
        advice=remedy("run_again", setting=setting) if tasks else remedy("add_tasks"),
        clear_helps=False,
    )
    return Step(root=root, is_certain=True)
