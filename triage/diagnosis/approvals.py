"""Tasks that wait for a person, or that a person has rejected. Neither has gone wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from triage.airflow.client import Airflow
from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.airflow.scheduling import InputRequest, input_requests
from triage.diagnosis.steps import Step, remedy, root_at, verdict
from triage.model import Message
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.questions import AboutRun


@dataclass(frozen=True)
class InputRequestsOf(AboutRun[Mapping[TaskInstanceKey, InputRequest] | None]):
    may_not_exist = True
    is_optional = True

    def fetch(self, airflow: Airflow) -> Mapping[TaskInstanceKey, InputRequest]:
        return {request.key: request for request in input_requests(airflow, self.run)}


def waiting_step(deployment: Deployment, instance: TaskInstance) -> Step | None:
    """Airflow ends a wait at its own time-out, so one that goes on is within it, or has none."""
    if instance.state not in ("awaiting_input", "deferred"):
        return None
    request = _request(deployment, instance)
    if instance.state == "deferred" and (not request or request.is_answered):
        return None
    began = instance.start_date or instance.changed
    waited = deployment.now - began
    root = replace(
        root_at(instance, verdict("awaiting_input", waited=waited), since=began),
        advice=remedy("answer"),
        clear_helps=False,
    )
    # The API does not give the time-out. With none, the wait would be set aside for ever.
    if waited <= LONGEST_INTERVAL:
        why = Message("set_aside.awaiting_input", subject=request and request.subject)
        root = replace(root, deliberate=why)
    return Step(root=root, is_certain=deployment.is_overdue(began, *instance.key.task))


def rejected_step(deployment: Deployment, instance: TaskInstance) -> Step | None:
    request = _request(deployment, instance)
    if not request or not request.is_rejected:
        return None
    root = replace(
        root_at(instance, verdict("rejected")),
        deliberate=Message("set_aside.rejected", subject=request.subject),
        advice=remedy("ask_again"),
        clear_helps=False,
    )
    return Step(root=root, is_certain=True)


def _request(deployment: Deployment, instance: TaskInstance) -> InputRequest | None:
    if instance.state != "awaiting_input" and not _asks_people(instance):
        return None
    return (deployment.ask_or(InputRequestsOf(instance.run), None) or {}).get(instance.key)


def _asks_people(instance: TaskInstance) -> bool:
    return "HITL" in instance.operator or "Approval" in instance.operator
