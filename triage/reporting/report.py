"""One run's result, arranged as people read it: by owner and DAG, worst first."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

from triage.filing import BugSummary, Decision, Plan, Status, Write
from triage.grouping import grouped
from triage.model import Blocked, Diagnosis, Finding, SetAside
from triage.reporting.selection import Selection


@dataclass(frozen=True, kw_only=True)
class Group:
    owner: str
    dag_id: str | None
    decisions: list[Decision]


@dataclass(frozen=True, kw_only=True)
class HeldUp:
    """Selected tasks that are blocked by a finding outside the selection."""

    finding: Finding
    blocks: list[Blocked]
    bug: BugSummary | None


@dataclass(frozen=True, kw_only=True)
class Report:
    diagnosis: Diagnosis
    plan: Plan
    selection: Selection
    written: bool  # False for a dry run.
    has_bugzilla: bool
    airflow_url: str
    airflow_version: str
    requests: Mapping[str, int] = field(default_factory=dict)

    @property
    def problems(self) -> tuple[str, ...]:
        """Why the job was not done whole."""
        gaps = list(dict.fromkeys(gap.error for gap in self.diagnosis.gaps))
        more = [f"and {len(gaps) - 5:,} more things could not be read"] if gaps[5:] else []
        return (*gaps[:5], *more, *self.plan.problems)

    @cached_property
    def owners(self) -> dict[str, list[Decision]]:
        """Owners in the order of their worst finding."""
        by_owner = grouped(self.plan.decisions, lambda each: each.owner)
        return {
            owner: [d for group in grouped(some, lambda d: d.dag_id).values() for d in group]
            for owner, some in by_owner.items()
        }

    @property
    def groups(self) -> list[Group]:
        return [
            Group(owner=owner, dag_id=dag_id, decisions=decisions)
            for owner, some in self.owners.items()
            for dag_id, decisions in grouped(some, lambda each: each.dag_id).items()
        ]

    @property
    def findings(self) -> list[Finding]:
        return [each.finding for each in self.plan.decisions if each.finding]

    @property
    def blocked_count(self) -> int:
        return count_tasks(each for finding in self.findings for each in finding.blocks)

    @property
    def statuses(self) -> dict[Status, int]:
        counts = Counter(each.status for each in self.plan.decisions)
        return {status: counts[status] for status in get_args(Status) if counts[status]}

    @cached_property
    def held_up(self) -> list[HeldUp]:
        includes, known = self.selection.includes, self.plan.situation.known
        return [
            HeldUp(finding=finding, blocks=blocks, bug=known.bug_for(finding.subject))
            for finding in self.diagnosis.findings
            if not includes(finding.dag_id, finding.owner)
            and (blocks := [each for each in finding.blocks if includes(each.dag_id, each.owner)])
        ]

    @property
    def set_aside(self) -> list[SetAside]:
        return [
            each
            for each in self.diagnosis.set_aside
            if self.selection.includes(each.dag_id, each.owner)
        ]

    def bug_of(self, write: Write) -> int | None:
        """The bug that a write goes to, or that it made."""
        bugs = (known.bug for known in self.plan.situation.known.bugs.values())
        return write.bug_id or next((bug.id for bug in bugs if write.alias in bug.aliases), None)


def count_tasks(blocks: Iterable[Blocked]) -> int:
    """Each once, however many roots block it."""
    return len({(each.dag_id, each.task_id) for each in blocks if each.task_id})
