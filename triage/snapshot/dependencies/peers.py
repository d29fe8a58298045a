"""Lists a task's instances that are in the same plight, so that one log can speak for many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from triage.airflow.client import Airflow, DateRange
from triage.airflow.facts import ACTIVE_STATES, TaskInstance, TaskKey
from triage.grouping import grouped
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import ActiveInstances, Instances, RedSince
from triage.snapshot.snapshot import Question, for_each

# What passed or was skipped is listed by spans of this length, since its history has no end.
_SPAN = timedelta(days=14)


@dataclass(frozen=True)
class InstancesOfTask(Question[Instances]):
    task: TaskKey
    states: tuple[str, ...]
    ended_after: datetime | None = None
    dates: DateRange | None = None

    @property
    def about(self) -> TaskKey:
        return self.task

    @classmethod
    def batches(cls, questions: list[Self]) -> list[list[Self]]:
        return list(grouped(questions, lambda q: (q.states, q.ended_after, q.dates)).values())

    @classmethod
    def fetch_batch(cls, batch: Sequence[Self], airflow: Airflow) -> list[Instances]:
        found = airflow.instances(
            dag_ids={q.task.dag_id for q in batch},
            task_ids={q.task.task_id for q in batch},
            states=batch[0].states,
            ended_after=batch[0].ended_after,
            dates=batch[0].dates,
        )
        by_task = grouped(found, lambda ti: ti.key.task)
        return [tuple(by_task[q.task]) for q in batch]


Peers = tuple[InstancesOfTask, ...]


def peers_of(deployment: Deployment, instance: TaskInstance) -> Peers:
    """Return the questions that list the instance with its peers. They share the same value."""
    task, state = instance.key.task, instance.state or ""
    if state in ACTIVE_STATES or has_failed_lately(deployment, instance):
        failed = InstancesOfTask(task, ("failed",), deployment.window_start)
        return failed, InstancesOfTask(task, ACTIVE_STATES)
    if state == "failed":
        return (InstancesOfTask(task, (state,)),)
    if state not in ("success", "skipped"):
        return ()
    last = deployment.now - (deployment.now - instance.logical_date) // _SPAN * _SPAN
    return (InstancesOfTask(task, (state,), dates=(last - _SPAN, last)),)


def list_peers(deployment: Deployment, peers: Peers) -> list[TaskInstance]:
    """The lists that a whole diagnosis starts from give the same answer, and save the requests."""

    def answer(question: InstancesOfTask) -> Sequence[TaskInstance]:
        has_fetched = deployment.snapshot.has_fetched
        if question.states == ACTIVE_STATES and has_fetched(ActiveInstances()):
            return _active(deployment).get(question.task, ())
        if question.ended_after and has_fetched(RedSince(question.ended_after)):
            return _failed_lately(deployment).get(question.task, ())
        return deployment.ask_or(question, ())

    return list({ti.key: ti for found in for_each(peers, answer) for ti in found}.values())


def has_failed_lately(deployment: Deployment, instance: TaskInstance) -> bool:
    ended = instance.end_date
    return instance.state == "failed" and bool(ended and ended >= deployment.window_start)


@once
def _active(deployment: Deployment) -> Mapping[TaskKey, list[TaskInstance]]:
    return grouped(deployment.ask(ActiveInstances()), lambda ti: ti.key.task)


@once
def _failed_lately(deployment: Deployment) -> Mapping[TaskKey, list[TaskInstance]]:
    red = deployment.ask(RedSince(deployment.window_start))
    return grouped((ti for ti in red if has_failed_lately(deployment, ti)), lambda ti: ti.key.task)
