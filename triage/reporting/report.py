"""One run's result, arranged as people read it: by owner and DAG, worst first."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

from triage.filing import BugSummary, Decision, Plan, Status
from triage.grouping import grouped
from triage.model import Blocked, Diagnosis, Finding, Message, SetAside
from triage.reporting.problems import Problem, count_tasks, problems_in
from triage.reporting.selection import Selection
from triage.templating import wording_in

MOST_GAPS = 5


class Worded(str, Message):
    """A message together with its words, which a site's template can use as any other text."""

    def __new__(cls, words: str, message: Message) -> "Worded":
        return str.__new__(cls, words)

    def __init__(self, words: str, message: Message) -> None:
        Message.__init__(self, message.code, **message.fields)


@dataclass(frozen=True, kw_only=True)
class Group:
    """An owner's decisions in one DAG."""

    owner: str
    dag_id: str | None
    decisions: list[Decision]


@dataclass(frozen=True, kw_only=True)
class HeldUp:
    """Selected tasks that are blocked by a finding outside the selection."""

    finding: Finding
    blocks: list[Blocked]
    bug: BugSummary | None


@dataclass(kw_only=True)
class Report:
    plan: Plan
    selection: Selection
    written: bool  # False for a dry run.
    has_bugzilla: bool
    airflow_url: str
    airflow_version: str
    may_miss_import_errors: bool = False  # The account may not find out whether any is hidden.
    requests: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.say = wording_in(self.selection.settings.templates)
        decisions = (
            replace(d, why=self._worded(d.why), finding=d.finding and self._with_words(d.finding))
            for d in self.plan.decisions
        )
        self.plan = replace(self.plan, decisions=tuple(decisions))

    @property
    def diagnosis(self) -> Diagnosis:
        return self.plan.diagnosis

    @property
    def gaps(self) -> list[str]:
        return list(dict.fromkeys(gap.error for gap in self.diagnosis.gaps))

    @property
    def problems(self) -> tuple[str, ...]:
        """Say why the job was not done whole."""
        return self._problems(self.gaps)

    @property
    def public_problems(self) -> tuple[str, ...]:
        """Say the same for a log. Airflow's words about a confidential DAG may name its tasks."""
        secrets = self.plan.confidentiality
        hidden = {
            gap.error
            for gap in self.diagnosis.gaps
            if secrets.hides_task(gap.dag_id, gap.task_id) or secrets.names_a_dag(gap.error)
        }
        stand_in = [self.say(Message("bug.confidential_gap"))] if hidden else []
        return self._problems([*(gap for gap in self.gaps if gap not in hidden), *stand_in])

    def _problems(self, gaps: list[str]) -> tuple[str, ...]:
        shown, others = gaps[:MOST_GAPS], gaps[MOST_GAPS:]
        more = [f"and {len(others):,} more things could not be read"] if others else []
        return (*shown, *more, *map(self.say, self.plan.problems))

    @cached_property
    def owners(self) -> dict[str, list[Decision]]:
        """Return each owner's decisions. Owners come in the order of their worst finding."""
        by_owner = grouped(self.groups, lambda group: group.owner)
        return {
            owner: [d for g in groups for d in g.decisions] for owner, groups in by_owner.items()
        }

    @cached_property
    def overview(self) -> list[Problem]:
        """Return each problem once: the new ones first, and then by harm."""
        return problems_in(self.plan.decisions, self.diagnosis.incidents)

    @property
    def incidents(self) -> list[Problem]:
        return [problem for problem in self.overview if problem.incident]

    @cached_property
    def problems_by_owner(self) -> dict[str, list[Decision]]:
        """Return each owner's decisions, without recoveries and the members of incidents."""
        alone = (problem.decisions[0] for problem in self.overview if not problem.incident)
        return dict(grouped(alone, lambda decision: decision.owner))

    @property
    def recovered(self) -> list[Decision]:
        return [d for d in self.plan.decisions if not d.finding and d.status != "gone"]

    @property
    def gone(self) -> list[Decision]:
        """Return what a bug records and Airflow no longer lists, which is not yet a recovery."""
        return [decision for decision in self.plan.decisions if decision.status == "gone"]

    @property
    def warnings(self) -> list[str]:
        unsure = [Message("account.may_miss_import_errors")] if self.may_miss_import_errors else []
        return list(map(self.say, [*self.plan.warnings, *unsure]))

    @cached_property
    def groups(self) -> list[Group]:
        return [
            Group(owner=owner, dag_id=dag_id, decisions=decisions)
            for owner, theirs in grouped(self.plan.decisions, lambda d: d.owner).items()
            for dag_id, decisions in grouped(theirs, lambda d: d.dag_id).items()
        ]

    @property
    def findings(self) -> list[Finding]:
        return [decision.finding for decision in self.plan.decisions if decision.finding]

    @property
    def blocked_count(self) -> int:
        return count_tasks(blocked for finding in self.findings for blocked in finding.blocks)

    @property
    def statuses(self) -> dict[Status, int]:
        counts = Counter(decision.status for decision in self.plan.decisions)
        return {status: counts[status] for status in get_args(Status) if counts[status]}

    @property
    def problem_statuses(self) -> dict[Status, int]:
        """Count as `statuses` does, but an incident only once."""
        counts = Counter(problem.status for problem in self.overview)
        counts.update(decision.status for decision in (*self.recovered, *self.gone))
        return {status: counts[status] for status in get_args(Status) if counts[status]}

    @cached_property
    def held_up(self) -> list[HeldUp]:
        includes = self.selection.includes
        return [
            HeldUp(
                finding=self._with_words(root), blocks=blocks, bug=self.plan.bug_for(root.subject)
            )
            for root in self.diagnosis.findings
            if not includes(root.dag_id, root.owner)
            and (blocks := [b for b in root.blocks if includes(b.dag_id, b.owner)])
        ]

    @cached_property
    def set_aside(self) -> list[SetAside]:
        return [
            replace(aside, rule=self._worded(aside.rule))
            for aside in self.diagnosis.set_aside
            if self.selection.includes(aside.dag_id, aside.owner)
        ]

    def _with_words(self, finding: Finding) -> Finding:
        verdict, advice = (m and self._worded(m) for m in (finding.verdict, finding.advice))
        return replace(finding, verdict=verdict, advice=advice)

    def _worded(self, message: Message) -> Worded:
        return Worded(self.say(message), message)
