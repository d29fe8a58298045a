"""All that the planner is given, and the two kinds of thing that it works out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from triage.filing.confidentiality import Confidentiality
from triage.filing.known import KnownBug, KnownBugs
from triage.filing.outcome import Action, Decision, Status
from triage.filing.record import Entry
from triage.model import Diagnosis, Finding, RecordedRuns, Recovery, Subject
from triage.settings import Settings

Selected = Callable[[str | None, str], bool]
News = Literal[
    "first", "back", "cause", "other_cause", "after_clear", "paused", "uncleared", "flaky", "more"
]


def everything(dag_id: str | None, owner: str) -> bool:
    """The selection when there is no `--dag` or `--owner`."""
    return True


@dataclass(frozen=True, kw_only=True)
class Situation:
    diagnosis: Diagnosis
    known: KnownBugs
    settings: Settings
    selected: Selected
    confidentiality: Confidentiality
    confidential_group: str | None
    looked_up: Mapping[Subject, RecordedRuns]  # What `diagnosis.recoveries` answers.
    room: int  # How many more bugs this run may file.
    handled: frozenset[Subject] = frozenset()  # This run is done with them.

    def is_confidential(self, groups: tuple[str, ...]) -> bool:
        """Whether a bug in these groups may name confidential DAGs."""
        return self.confidential_group in groups


@dataclass(frozen=True, kw_only=True)
class Group:
    """Findings that share a bug, and where that bug goes."""

    key: str
    product: str
    component: str
    groups: tuple[str, ...]

    @property
    def is_outage(self) -> bool:
        return self.key.startswith("outage")


@dataclass(frozen=True, kw_only=True)
class Step:
    """The life table's answer for one finding."""

    finding: Finding
    action: Action
    status: Status
    why: str
    bug: KnownBug | None = None
    news: News | None = None
    new_runs: int = 0  # Runs that failed since the bug last heard of it.
    is_flaky: bool = False
    earlier: int | None = None  # A closed bug about the same subject.
    related: tuple[int, ...] = ()
    problem: str | None = None

    def decision(self, known: KnownBugs) -> Decision:
        return Decision(
            subject=self.finding.subject,
            finding=self.finding,
            owner=self.finding.owner,
            dag_id=self.finding.dag_id,
            action=self.action,
            status=self.status,
            why=self.why,
            bug=known.summary(self.bug) if self.bug else None,
            related=tuple(dict.fromkeys(filter(None, (self.earlier, *self.related)))),
        )


@dataclass(frozen=True, kw_only=True)
class Intent:
    """A change to one bug, not yet put into words."""

    action: Action
    bug: KnownBug | None = None
    group: Group | None = None  # When filing.
    steps: tuple[Step, ...] = ()
    recovered: tuple[tuple[Entry, Recovery], ...] = ()
    is_overflow: bool = False
    waiting: tuple[tuple[Finding, ...], ...] = ()  # The groups that the overflow bug lists.
    elsewhere: int = 0  # DAGs in the same outage that need a bug with other restrictions.

    @property
    def subjects(self) -> tuple[Subject, ...]:
        broken = (step.finding.subject for step in self.steps)
        return (*broken, *(entry.subject for entry, _ in self.recovered))
