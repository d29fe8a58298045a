"""What filing works from, what it decides for each subject, and the writes that follow."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, Protocol

from triage.bugzilla import Notify
from triage.filing.confidentiality import Confidentiality
from triage.filing.known import BugSummary, KnownBug, KnownBugs, is_incident_key, is_overflow_key
from triage.filing.record import Checkpoint, Record
from triage.model import Cause, Diagnosis, Finding, Incident, Message, Recovery, Subject
from triage.settings import Settings

Action = Literal["file", "comment", "reopen", "resolve", "none"]
Status = Literal["new", "ongoing", "fixed_not_cleared", "recovered", "gone", "not_filed"]
News = Literal[
    "first",  # The bug has not heard of it.
    "back",  # It is broken again after a recovery, or after the bug was resolved.
    "returned",  # It is in Airflow again, and broken, after the bug heard that it was gone.
    "cause",  # Its cause is known at last.
    "other_cause",
    "after_clear",  # It was cleared, and failed again.
    "paused",
    "uncleared",  # It passes again, and red instances remain.
    "flaky",
    "more",  # More runs failed the same way.
    "left_red",  # The one reminder in a bug that a person closed as FIXED or WORKSFORME.
    "declined",  # The one comment that says which cause a WONTFIX of the first release covers.
    "same_cause",  # Another bug has its cause.
    "owner",  # An owner who is not on the bug can now be reached.
    "unanswered",  # There is nothing to say but the escalation.
]
Selected = Callable[[str | None, str], bool]  # Whether `--dag` and `--owner` take a DAG and owner.


@dataclass(frozen=True, kw_only=True)
class Context:
    """Everything that a plan is made from."""

    diagnosis: Diagnosis
    known: KnownBugs
    settings: Settings
    selected: Selected
    confidentiality: Confidentiality
    confidential_group: str | None
    new_bugs_left: int
    done: frozenset[Subject] = frozenset()  # This run has written, or given up, on these.
    finished: frozenset[int | str] = frozenset()  # Bugs and keys that get no further write.
    _is_confidential: dict[int, bool] = field(default_factory=dict, init=False, compare=False)

    def is_confidential(self, known: KnownBug) -> bool:
        """Say whether a bug records anything confidential, or its summary names such a DAG."""
        if known.id not in self._is_confidential:  # An incident's bug may record thousands.
            covers, histories = self.confidentiality.covers_subject, known.histories.items()
            is_recorded = any(covers(subject, h.latest.dag_id) for subject, h in histories)
            is_named = self.confidentiality.names_a_dag(known.bug.summary)
            self._is_confidential[known.id] = is_recorded or is_named
        return self._is_confidential[known.id]

    def confidentiality_in(self, security_groups: tuple[str, ...]) -> Confidentiality:
        """Return what must be kept out of a bug that is in these groups."""
        is_confidential = self.confidential_group in security_groups
        return Confidentiality() if is_confidential else self.confidentiality


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What is done about one subject, and why. It has either a finding or a recovery."""

    subject: Subject
    owner: str
    dag_id: str | None
    finding: Finding | None = None
    recovery: Recovery | None = None
    action: Action
    status: Status
    why: Message
    known: KnownBug | None = field(default=None, repr=False)
    earlier: int | None = None  # A closed bug about the same subject.
    possibly_related: tuple[int, ...] = ()

    @property
    def bug(self) -> BugSummary | None:
        return self.known.summary if self.known else None

    @property
    def related(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(filter(None, (self.earlier, *self.possibly_related))))


@dataclass(frozen=True, kw_only=True)
class FindingDecision(Decision):
    """A decision about something that is broken."""

    finding: Finding
    news: News | None = None
    new_runs: int = 0  # Runs that failed since the bug last heard of it.
    is_flaky: bool = False
    new_causes: tuple[Cause, ...] = ()  # Those that the bug has not heard of.
    replaces: tuple[str, ...] = ()  # The bug's vague fingerprints, which its comment makes exact.
    same_cause_bugs: tuple[int, ...] = ()  # Its incident's bug, or that of another DAG.
    left_incident: int | None = None  # The bug of the incident that it is no longer part of.
    unanswered_for: timedelta | None = None  # The working time after which it is escalated now.


@dataclass(frozen=True, kw_only=True)
class Escalation:
    after: timedelta  # The working time that the bug was allowed.
    asked: str | None  # The account that should answer, if one is known.
    by_needinfo: bool
    added: tuple[str, ...]  # The accounts of `escalate_to`.


@dataclass(frozen=True, kw_only=True)
class Write:
    """One request that changes one bug."""

    action: Action
    known: KnownBug | None = field(default=None, repr=False)  # None until the bug is filed.
    key: str  # What the bug is filed under. Empty for a person's bug.
    product: str
    component: str
    groups: tuple[str, ...]  # Bugzilla's security groups.

    broken: tuple[FindingDecision, ...] = ()
    recovered: tuple[Decision, ...] = ()
    gone: tuple[Decision, ...] = ()  # Airflow no longer lists these, which is not yet a recovery.
    moved: tuple[tuple[Subject, int], ...] = ()  # Former members of an incident, and their bugs.
    waiting: tuple[tuple[Finding, ...], ...] = ()  # The bugs to come, in an overflow bug.
    incident: Incident | None = field(default=None, repr=False)
    linked: tuple[FindingDecision, ...] = ()  # The incident's members that have their own bugs.
    elsewhere: int = 0  # DAGs in the same incident that need a bug in other security groups.
    restricts: bool = False  # It moves the bug into `groups`, and says nothing else.
    taken_off_cc: tuple[str, ...] = ()
    checkpoint: Checkpoint | None = None

    # `writes.completed` fills in the rest.
    record: Record = field(default_factory=lambda: Record(airflow=""))
    alias: str = ""
    recipients: tuple[str, ...] = ()
    notify: Notify = "cc"
    escalation: Escalation | None = None
    url: str = ""  # For a new bug's URL field.
    summary: str = ""
    body: str = ""

    @classmethod
    def to(cls, known: KnownBug, action: Action, **about: Any) -> "Write":
        """Return a write to a bug that exists."""
        bug = known.bug
        place: dict[str, Any] = {"product": bug.product, "component": bug.component}
        return cls(action=action, known=known, key=known.key, groups=bug.groups, **place, **about)

    @property
    def bug_id(self) -> int | None:
        return self.known.id if self.known else None

    @property
    def is_incident(self) -> bool:
        return is_incident_key(self.key)

    @property
    def is_overflow(self) -> bool:
        return is_overflow_key(self.key)

    @property
    def verb(self) -> str:
        """Return what people are told that it does."""
        return "restrict" if self.restricts else self.action

    @property
    def is_partial_recovery(self) -> bool:
        """Say whether a closed bug hears that some of its subjects have recovered, and not all."""
        if not self.known or self.known.bug.is_open:
            return False
        return 0 < len(self.recovered) < len(self.known.outstanding)

    @property
    def subjects(self) -> tuple[Subject, ...]:
        return tuple(decision.subject for decision in (*self.broken, *self.recovered, *self.gone))

    @property
    def findings(self) -> list[Finding]:
        """Return the findings that it records."""
        return [*(d.finding for d in self.broken), *(f for bug in self.waiting for f in bug)]

    @property
    def tier(self) -> int | None:
        return min(filter(None, (d.finding.policy.tier for d in self.broken)), default=None)


class Wording(Protocol):
    """Puts bugs into words. Each text is scrubbed, fits Bugzilla, and ends with its record."""

    def summary(self, write: Write, context: Context) -> str: ...

    def body(self, write: Write, context: Context) -> str: ...
