"""The shared vocabulary: what a diagnosis says, for filing and reporting to use."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

CauseKind = Literal[
    "code", "data", "permission", "resource", "infrastructure", "timeout", "upstream", "unknown"
]
FindingKind = Literal[
    "failed", "stuck", "needs_clearing", "run_failed", "overdue", "import_error", "platform"
]
Scope = Literal["task", "runs", "schedule", "file", "platform"]


class Message:
    """Something to tell a person, as a code and fields. `Templates.say` puts it into words.

    The code `topic.name` stands for the entry `name` in `templates/messages/topic.toml`.
    """

    def __init__(self, code: str, /, **fields: object) -> None:
        self.code = code
        self.fields = fields

    @property
    def name(self) -> str:
        return self.code.partition(".")[2]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.code, self.fields) == (other.code, other.fields)

    def __hash__(self) -> int:
        return hash(self.code)

    def __repr__(self) -> str:
        return f"Message({self.code!r}, **{self.fields!r})"


class Subject(NamedTuple):
    """What a finding is about. It stays the same from day to day, so bugs record it.

    `name` is a DAG id for the scopes `task`, `runs` (runs that failed with no failed task) and
    `schedule` (an overdue DAG), a path for `file`, and a component for `platform`.
    """

    scope: Scope
    name: str
    task_id: str = ""

    @property
    def title(self) -> str:
        return f"{self.name}.{self.task_id}" if self.task_id else self.name


class Gap(NamedTuple):
    """Something that could not be read from Airflow."""

    error: str  # What the server said.
    dag_id: str = ""  # Empty if the question was about the whole Airflow.
    task_id: str = ""  # Empty if it was about a whole DAG.
    question: str = ""  # The class name of the question that got no answer.


class SharedThing(NamedTuple):
    """Something that a cause names, and that other DAGs may use too."""

    kind: str  # Such as connection, variable, host, account, table, module, image or quota.
    name: str  # Log text: not for public bugs.


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Why something failed, by its log. All of its text is already redacted."""

    line: str  # Log text: not for public bugs.
    kind: CauseKind
    excerpt: str = ""  # Log text: not for public bugs.
    exception: str | None = None  # The class name alone, which public bugs may carry.
    fingerprint: str | None = None  # "<version>:<hex>"; None when the log does not say.
    runbook: str | None = None
    earlier_fingerprints: tuple[str, ...] = ()  # By older versions, to compare with old records.
    earlier_are_vague: bool = False  # Those lack its codes or hosts, so other causes have them too.
    label: str | None = None  # From a fixed list or a site's pattern, so public bugs may carry it.
    status: int | None = None  # An HTTP status.
    exit_code: int | None = None
    location: str | None = None  # The file and line in the owner's code, such as `etl.py:7`.
    shared_thing: SharedThing | None = None
    frame: str | None = None  # The innermost frame that is no library's, as path and function.
    is_transient: bool = False  # It is on the narrow list of faults that pass by themselves.
    task_emails: tuple[str, ...] = ()  # The task's `email`, which Airflow 2 gives only in its log.


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What the rules say about one task or DAG."""

    stuck_after: timedelta = timedelta(hours=6)
    mute: bool = False
    needs_force: bool = False
    confidential: bool = False
    latest_only: bool = False
    tier: int | None = None
    product: str | None = None
    component: str | None = None
    groups: tuple[str, ...] = ()
    assign: str | None = None
    escalate_after: timedelta | None = None  # None leaves it to the tier.
    escalate_to: tuple[str, ...] = ()


def run_type_of(run_id: str) -> str:
    """Return `scheduled`, `manual`, `backfill` and so on. Only people choose other run ids."""
    prefix, separator, _ = run_id.partition("__")
    known = {"scheduled", "backfill", "dataset_triggered", "asset_triggered"}
    return prefix if separator and prefix in known else "manual"


@dataclass(frozen=True, kw_only=True)
class Occurrence:
    """One run (and map index) in which a finding shows."""

    run_id: str
    logical_date: datetime  # When the run was due, if it has no logical date.
    at: datetime  # When it failed, or began to wait.
    state: str | None = None
    map_index: int = -1
    try_number: int = 0
    url: str = ""  # Its log in Airflow's web pages.
    began: datetime | None = None  # When this try began.
    was_cleared: bool = False  # Somebody cleared it before this try.
    previous_success: datetime | None = None  # When the task last succeeded before this try.
    cause: Cause | None = None  # None if its own log was not read.
    map_label: str | None = None  # Airflow's name for the map index: not for public bugs.
    started_by: str | None = None  # The person who started a manual run.
    note: str = ""  # A manual run's note, redacted: not for public bugs.

    @property
    def run_type(self) -> str:
        return run_type_of(self.run_id)


@dataclass(frozen=True, kw_only=True)
class Blocked:
    """A task, or with no task id a whole DAG, that is red or waiting only because of a root."""

    dag_id: str
    task_id: str | None
    owner: str
    runs: tuple[str, ...] = ()
    instances: int = 1
    unconfirmed: bool = False  # Airflow does not say which date its sensor awaits.
    via: tuple[tuple[str, str | None], ...] = ()  # (DAG, task) pairs that hold it up directly.
    cause: Cause | None = None  # Its own error, if it ran in spite of the root and failed too.


@dataclass(frozen=True, kw_only=True)
class DagVersion:
    """The code that a task ran, on Airflow 3."""

    number: int
    commit: str | None = None
    url: str | None = None


@dataclass(frozen=True, kw_only=True)
class Changes:
    """What differs between a task's last success and its first failure."""

    last_good: DagVersion | None = None  # Both are None where Airflow keeps no versions.
    first_bad: DagVersion | None = None
    compare_url: str | None = None
    fields: tuple[str, ...] = ()  # The rendered fields that differ by more than their dates.


@dataclass(frozen=True, kw_only=True)
class FailureSeries:
    """A task's latest unbroken series of failed runs."""

    began: datetime  # When the first of them failed.
    runs: int
    last_good: datetime | None  # When the run before them passed.
    was_healthy: bool  # Its last few runs before them all passed.
    passed_again: datetime | None  # When the first run after them passed.


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A root cause, over all its runs and map indexes."""

    subject: Subject
    kind: FindingKind
    owner: str  # As Airflow spells it: an address, a team, a handle, or several with commas.
    dag_id: str | None
    since: datetime
    reason: str | None = None  # A code such as no_such_run.
    verdict: Message | None = None  # It has no log text, but it may name other DAGs and tasks.
    occurrences: tuple[Occurrence, ...] = ()  # Oldest first. Empty when not about runs.
    cause: Cause | None = None
    blocks: tuple[Blocked, ...] = ()
    policy: Policy = Policy()  # Its tier is the highest among itself and what it blocks.
    awaits: tuple[str, ...] = ()  # Other DAGs that the verdict speaks of.
    last_success: datetime | None = None  # When the task last succeeded, in any run.
    passing_again: bool = False  # A later run passed, and the failed ones are still red.
    paused: bool = False
    notes: str = ""  # The DAG's triage notes, redacted: not for public bugs.
    url: str = ""
    withheld: Message | None = None  # Why it is reported but must not be filed.
    advice: Message | None = None  # The next step.
    clear_helps: bool = True  # If not, `triage clear` would fail or change nothing.
    incident: str | None = None  # The id of the incident that it is a member of.
    same_cause_as: tuple[Subject, ...] = ()  # In other DAGs, too few to make an incident.
    changed: Changes | None = None
    failure_rate: tuple[int, int] | None = None  # How many of the last how many runs failed.
    tier_from: str | None = None  # The blocked DAG that gives the tier, if that is not its own.
    also_tell: tuple[str, ...] = ()  # Other owners who should know, as Airflow spells them.
    source_url: str | None = None
    series: FailureSeries | None = None

    @property
    def task_id(self) -> str | None:
        return self.subject.task_id or None

    @property
    def title(self) -> str:
        return self.subject.title

    @property
    def command(self) -> str | None:
        """What to run once the cause is fixed, where there is a task to clear."""
        if not self.task_id or not self.clear_helps:
            return None
        force = ["--force"] if self.policy.needs_force else []
        names = [self.subject.name, self.task_id]
        dashes = ["--"] if any(name.startswith("-") for name in names) else []
        return shlex.join(["triage", "clear", *force, *dashes, *names])

    @property
    def latest(self) -> datetime:
        """When it last failed or began to wait."""
        return max((occurrence.at for occurrence in self.occurrences), default=self.since)

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Its different causes, the main one first."""
        found = filter(None, (self.cause, *(occurrence.cause for occurrence in self.occurrences)))
        by_fingerprint: dict[str | None, Cause] = {}
        for cause in found:
            by_fingerprint.setdefault(cause.fingerprint, cause)
        return tuple(by_fingerprint.values())


@dataclass(frozen=True, kw_only=True)
class Incident:
    """Findings in several DAGs that have one cause."""

    id: str  # It stays the same from day to day, and gives nothing away.
    members: tuple[Finding, ...]  # Worst first.
    cause: Cause | None  # None if they have no logs.
    evidence: Message  # Why they count as one. It has no log text.
    command: str | None  # The one `triage clear` for all of it.


@dataclass(frozen=True, kw_only=True)
class RecordedRuns:
    """The runs of one subject that an open bug records, which are looked up however old."""

    subject: Subject
    first: datetime  # The range of its runs' logical dates; `Finding.since` if it has none.
    last: datetime
    incident: str | None = None  # The incident that an open bug records it in.

    def covers(self, date: datetime) -> bool:
        # A manual run's date has a fraction of a second, which a record may not keep.
        return self.first <= date and date.replace(microsecond=0) <= self.last


@dataclass(frozen=True, kw_only=True)
class Recovery:
    """What was seen of a recorded subject that is green again."""

    seen: Literal["succeeded", "skipped", "no longer exists", "imports", "runs", "is healthy"]
    at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class SetAside:
    """Red or stuck instances that are nobody's problem, and the rule that says so."""

    dag_id: str | None
    task_id: str | None
    rule: Message
    owner: str = "airflow"
    runs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """Everything that is wrong in one Airflow at one time.

    A recorded subject with neither a finding nor a recovery is in between: running again, muted,
    or now blocked by something else.
    """

    now: datetime
    findings: tuple[Finding, ...] = ()  # Worst first.
    incidents: tuple[Incident, ...] = ()  # Worst first. Their members are in `findings` too.
    set_aside: tuple[SetAside, ...] = ()
    recoveries: Mapping[Subject, Recovery] = field(default_factory=dict)
    confidential_dags: frozenset[str] = frozenset()
    # The (DAG, task) pairs in public DAGs that await or trigger a confidential one.
    confidential_tasks: frozenset[tuple[str, str]] = frozenset()
    hidden_to_be_safe: frozenset[tuple[str, str]] = frozenset()  # Of those: no target is known.
    gaps: tuple[Gap, ...] = ()  # What could not be seen. Any gap makes the view partial.
    # The subjects, among those of findings and records, about which a gap may hide something.
    uncertain: frozenset[Subject] = frozenset()

    def rests_on_gap(self, subject: Subject) -> bool:
        """Say whether what is known of the subject, or of what it blocks, may be incomplete."""
        return subject in self.uncertain

    @property
    def complete(self) -> bool:
        return not self.gaps
