"""Carries out a plan, and says what came of it."""

from dataclasses import dataclass, replace
from datetime import timedelta

from triage.airflow.client import Airflow
from triage.airflow.facts import RunKey, TaskInstance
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
    requeued: tuple[RunKey, ...] = ()
    commented_on: tuple[int, ...] = ()
    news: tuple[Message, ...] = ()  # What became of each bug.
    errors: tuple[Message, ...] = ()

    def with_error(self, error: Message) -> "ClearResult":
        return replace(self, errors=(*self.errors, error))

    @property
    def left_red(self) -> list[TaskInstance]:
        """What it has reached and not cleared, and will stay red or out of date."""
        left = [d.instance for d in self.plan.left_alone if d.instance.is_red and not d.will_run]
        return list({ti.key: ti for ti in (*left, *self.plan.needs_a_person)}.values())

    @property
    def is_all_green(self) -> bool:
        return bool(self.wait) and not self.left_red and not self.problems

    @property
    def problems(self) -> list[Message]:
        """Why the job was not done whole."""
        errors = dict.fromkeys(gap.error for gap in self.plan.gaps)
        problems = [*(Message("clear.unreadable", error=error) for error in errors), *self.errors]
        if self.wait and self.wait.how != "green":
            problems.append(Message(f"clear.wait_{self.wait.how}", resume=self.plan.resume))
        if self.went_ahead and self.plan.flooded:
            problems.append(Message("clear.flooded", dag_ids=self.plan.flooded))
        if self.went_ahead and (left := self.plan.needs_a_person):
            names = [f"{ti.key.task} in {ti.key.run_id}" for ti in left]
            problems.append(Message("clear.needs_a_person", tasks=names))
        return problems


def carry_out(
    airflow: Airflow, settings: Settings, planned: ClearResult, wait_for: timedelta | None
) -> ClearResult:
    plan, result = planned.plan, replace(planned, went_ahead=True)
    clearer = Clearer(airflow, settings, plan)
    try:
        clearer.free_slots()
        if wait_for is None:
            clearer.clear(plan.to_clear)
        elif plan.decisions:
            result = replace(
                result, wait=clear_and_wait(airflow, settings, plan, clearer, wait_for)
            )
    except (TriageError, KeyboardInterrupt) as error:
        result = result.with_error(Message("clear.stopped", error=str(error), resume=plan.resume))
    return replace(result, cleared=tuple(clearer.cleared), requeued=tuple(clearer.requeued))
