"""A problem is what takes one line in the morning: a finding, or a whole incident."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from triage.filing import Decision, Status
from triage.grouping import grouped
from triage.model import Blocked, Cause, Finding, Incident, Subject
from triage.text import plural

_NO_TIER = 4


@dataclass(frozen=True)
class Problem:
    decisions: Sequence[Decision]  # Each has a finding. Only an incident has several.
    incident: Incident | None = None

    @cached_property
    def findings(self) -> list[Finding]:
        return [decision.finding for decision in self.decisions if decision.finding]

    @cached_property
    def lead(self) -> Decision:
        """Return the decision that speaks for it: one in the bug that most of its members have."""
        in_bug = grouped(self.decisions, lambda d: d.known and d.known.id)
        shared = (ds for ds in in_bug.values() if ds[0].known and ds[0].known.is_incident)
        members = max([*shared] or in_bug.values(), key=len)
        # A latecomer does not make an incident new.
        told = Counter(decision.status for decision in members if decision.status != "new")
        status = told.most_common(1)[0][0] if told else "new"
        return next(decision for decision in members if decision.status == status)

    @property
    def key(self) -> Subject | str:
        return self.incident.id if self.incident else self.lead.subject

    @property
    def status(self) -> Status:
        return self.lead.status

    @property
    def name(self) -> str:
        if not self.incident:
            return self.lead.subject.title
        noun = "DAG file" if self.findings[0].subject.scope == "file" else "DAG"
        return f"Incident in {plural(len({f.subject.name for f in self.findings}), noun)}"

    @property
    def cause(self) -> Cause | None:
        return self.incident.cause if self.incident else self.findings[0].cause

    @cached_property
    def blocks(self) -> list[Blocked]:
        blocks = (blocked for finding in self.findings for blocked in finding.blocks)
        return list({(blocked.dag_id, blocked.task_id): blocked for blocked in blocks}.values())

    @property
    def tier(self) -> int | None:
        return min(filter(None, (finding.policy.tier for finding in self.findings)), default=None)

    @property
    def since(self) -> datetime:
        return min(finding.since for finding in self.findings)


def problems_in(decisions: Iterable[Decision], incidents: Iterable[Incident]) -> list[Problem]:
    """Return the new ones first, and then by harm. Ties keep the diagnosis's order."""
    by_id: dict[object, Incident] = {incident.id: incident for incident in incidents}

    def key(decision: Decision) -> object:
        its_id = decision.finding and decision.finding.incident
        return its_id if its_id in by_id else decision.subject

    together = grouped((decision for decision in decisions if decision.finding), key)
    return sorted((Problem(ds, by_id.get(key)) for key, ds in together.items()), key=_order)


def _order(problem: Problem) -> tuple[bool, bool, bool, int, int]:
    worst = problem.findings[0]
    return (
        problem.status != "new",
        worst.withheld is not None,
        worst.kind != "platform",
        problem.tier or _NO_TIER,
        -len(problem.findings) - len(problem.blocks),
    )


def count_tasks(blocks: Iterable[Blocked]) -> int:
    """Count each task once, however many roots block it."""
    return len({(blocked.dag_id, blocked.task_id) for blocked in blocks if blocked.task_id})
