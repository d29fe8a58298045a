"""What a `triage clear` came to."""

from dataclasses import dataclass

from triage.airflow.facts import TaskInstance
from triage.clearing.plan import Plan
from triage.clearing.waiting import Ending
from triage.text import plural


@dataclass(frozen=True, kw_only=True)
class Outcome:
    plan: Plan
    went_ahead: bool = False
    cleared: tuple[TaskInstance, ...] = ()
    ending: Ending | None = None  # Only with `--wait`.
    commented_on: int | None = None
    errors: tuple[str, ...] = ()

    @property
    def problems(self) -> list[str]:
        """Why the job was not done whole."""
        problems = [*self.plan.gaps, *self.errors]
        if self.ending and self.ending.how == "failed":
            problems.append("something failed again; once it is fixed, run the same command")
        if self.ending and self.ending.how == "timed_out":
            problems.append("the time limit passed; the same command waits on, and does the rest")
        if self.went_ahead and (left := self.plan.needs_a_hand):
            problems.append(f"{plural(len(left), 'task instance')} must be seen to by hand")
        return problems
