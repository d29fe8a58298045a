"""Carries out a plan, and says what came of it."""

from dataclasses import dataclass, replace
from datetime import timedelta

from triage.airflow.client import Airflow
from triage.airflow.facts import TaskInstance
from triage.clearing.apply import Clearer
from triage.clearing.plan import ClearPlan
from triage.clearing.waiting import WaitResult, clear_and_wait
from triage.errors import TriageError
from triage.model import Message
from triage.settings import Settings


@dataclass(frozen=True, kw_only=True)
class ClearResult:
    plan: ClearPlan
    went_ahead: bool = False
    cleared: tuple[TaskInstance, ...] = ()
    wait: WaitResult | None = None
    commented_on: int | None = None
    errors: tuple[Message, ...] = ()

    def with_error(self, error: Message) -> "ClearResult":
        return replace(self, errors=(*self.errors, error))

    @property
    def problems(self) -> list[Message]:
        """Why the job was not done whole."""
        errors = dict.fromkeys(gap.error for gap in self.plan.gaps)
        problems = [*(Message("clear.unreadable", error=error) for error in errors), *self.errors]
        if self.wait and self.wait.how != "green":
            problems.append(Message(f"clear.wait_{self.wait.how}"))
        if self.went_ahead and (left := self.plan.needs_a_person):
            problems.append(Message("clear.needs_a_person", tasks=[str(t.key.task) for t in left]))
        return problems


def carry_out(
    airflow: Airflow, settings: Settings, planned: ClearResult, wait_for: timedelta | None
) -> ClearResult:
    plan, result = planned.plan, replace(planned, went_ahead=True)
    clearer = Clearer(airflow, settings, plan)
    try:
        if wait_for is None:
            clearer.clear(plan.to_clear)
        elif plan.decisions:
            result = replace(
                result, wait=clear_and_wait(airflow, settings, plan, clearer, wait_for)
            )
    except (TriageError, KeyboardInterrupt) as error:
        result = result.with_error(Message("clear.stopped", error=str(error)))
    return replace(result, cleared=tuple(clearer.cleared))
