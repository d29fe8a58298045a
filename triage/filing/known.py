"""The bugs that Bugzilla already has, what the bot's records in them say, and reading them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from triage.bugzilla import Bug, Bugzilla, Code, Refusal, queries
from triage.filing.mentions import FAILURE_STEMS, LINK_FRAGMENTS, Mentions
from triage.filing.record import Entry, Record, parse_record
from triage.grouping import grouped
from triage.model import RecordedRuns, Subject
from triage.settings import Settings

FIXED = ("FIXED", "WORKSFORME")
# How the keys of those kinds of bug start. Outage bugs are the incidents of the first release.
INCIDENT, OUTAGE, OVERFLOW = "incident-", "outage-", "overflow-"
PEOPLES_BUGS_COUNT_FOR = timedelta(days=30)


@dataclass(frozen=True, kw_only=True)
class History:
    """All that the bot has recorded of one subject in one bug."""

    entries: tuple[Entry, ...] = ()
    since_recovery: tuple[Entry, ...] = ()
    told: datetime  # When the last entry, or the recovery after it, was written.

    @property
    def latest(self) -> Entry:
        return self.entries[-1]

    @property
    def has_recovered(self) -> bool:
        return not self.since_recovery


@dataclass(frozen=True, kw_only=True)
class BugSummary:
    """What a report may show of a bug."""

    id: int
    url: str
    summary: str
    status: str
    resolution: str
    created: datetime
    assignee: str
    last_reply_at: datetime | None = None  # The last comment that is not the bot's.
    last_reply_by: str | None = None
    last_reply: str = ""  # Its text, as Bugzilla has it.
    resolved_by: str | None = None


@dataclass(frozen=True, kw_only=True)
class KnownBug:
    """A bug, as the bot of one Airflow understands it."""

    bug: Bug
    url: str
    account: str
    airflow: str

    @property
    def id(self) -> int:
        return self.bug.id

    @cached_property
    def records(self) -> list[tuple[datetime, Record]]:
        return [
            (comment.at, record)
            for comment in self.bug.comments
            if comment.author == self.account
            and (record := parse_record(comment.text))
            and record.airflow == self.airflow
        ]

    @cached_property
    def histories(self) -> dict[Subject, History]:
        histories: dict[Subject, History] = {}
        for told, record in self.records:
            if record.recovered:
                histories |= {
                    subject: History(entries=history.entries, told=told)
                    for subject, history in histories.items()
                    if not history.has_recovered
                }
            for entry in record.entries:
                before = histories.get(entry.subject, History(told=told))
                histories[entry.subject] = History(
                    entries=(*before.entries, entry),
                    since_recovery=(*before.since_recovery, entry),
                    told=told,
                )
        return histories

    @cached_property
    def key(self) -> str:
        """Return the key that this bot filed it under, or "" if somebody else filed it."""
        return next((record.key for _, record in self.records if record.key), "")

    @cached_property
    def is_peoples(self) -> bool:
        """Say whether a person filed it, and not the bot of this or of another Airflow."""
        filed_as = parse_record(self.bug.description)
        if filed_as is None:
            return True
        # If the bot has a new account, its old bugs still match as people's do.
        return filed_as.airflow == self.airflow and not self.key and not filed_as.waiting

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.bug.summary, self.bug.description)

    @property
    def is_outage(self) -> bool:
        return self.key.startswith(OUTAGE)

    @cached_property
    def has_relapsed(self) -> bool:
        """Say whether something in it broke again after the bot reported its recovery."""
        return any(0 < len(h.since_recovery) < len(h.entries) for h in self.histories.values())

    @property
    def was_resolved_by_the_bot(self) -> bool:
        authors = [change.author for change in self.bug.history if change.field == "resolution"]
        return authors[-1:] == [self.account]

    @property
    def is_untouched(self) -> bool:
        """Say whether the bot filed it, and people have done no more than follow it."""
        authors = {comment.author for comment in self.bug.comments}
        authors |= {change.author for change in self.bug.history if change.field != "cc"}
        return bool(self.key) and authors == {self.account} and not self.bug.has_unseen_change

    @cached_property
    def summary(self) -> BugSummary:
        bug = self.bug
        reply = next((c for c in reversed(bug.comments[1:]) if c.author != self.account), None)
        return BugSummary(
            id=bug.id,
            url=self.url,
            summary=bug.summary,
            status=bug.status,
            resolution=bug.resolution,
            created=bug.created,
            assignee=bug.assignee,
            last_reply_at=reply.at if reply else None,
            last_reply_by=reply.author if reply else None,
            last_reply=reply.text if reply else "",
        )


@dataclass(frozen=True, kw_only=True)
class KnownBugs:
    """The bugs that may matter to this run."""

    airflow: str
    now: datetime
    account: str = ""
    tag: str = ""
    bug_url: Callable[[int], str] = field(default=str, compare=False)
    any_group_may_read: bool = False
    is_bmo: bool = False
    bugs: Mapping[int, KnownBug] = field(default_factory=dict)
    can_log_in: Mapping[str, bool] = field(default_factory=dict)  # By account.
    # What open bugs recorded as broken at the first read. Airflow is asked about these, so later
    # reads leave them alone.
    recorded_runs: tuple[RecordedRuns, ...] = ()

    def including(self, bugs: Iterable[Bug]) -> "KnownBugs":
        bot = {"account": self.account, "airflow": self.airflow}
        fresh = {bug.id: KnownBug(bug=bug, url=self.bug_url(bug.id), **bot) for bug in bugs}
        return replace(self, bugs={**self.bugs, **fresh})

    def bug_for(self, subject: Subject) -> BugSummary | None:
        """Return the bug in which to read about a subject."""
        originals = [self._original(known) for known in self.about(subject)]
        return max(originals, key=precedence).summary if originals else None

    def about(self, subject: Subject) -> list[KnownBug]:
        """Return the bugs that record the subject, and people's bugs that report it."""
        reporting = [b for b in self.naming(subject.name) if b.mentions.is_about(subject)]
        return list({b.id: b for b in (*self._by_subject[subject], *reporting)}.values())

    def naming(self, dag_id: str) -> list[KnownBug]:
        """Return people's reports of failures in which the DAG's id appears."""
        return self._by_name.get(dag_id, [])

    def filed_under(self, key: str) -> list[KnownBug]:
        return self._by_key.get(key, [])

    def duplicate_chain(self, known: KnownBug) -> list[KnownBug]:
        """Return the bug, the bug that it duplicates, and so on, as far as the bot can see."""
        chain = {known.id: known}
        while (target := known.bug.duplicate_of or 0) in self.bugs and target not in chain:
            known = chain[target] = self.bugs[target]
        return list(chain.values())

    def _original(self, known: KnownBug) -> KnownBug:
        last = self.duplicate_chain(known)[-1]
        return known if last.bug.duplicate_of else last

    @cached_property
    def _by_subject(self) -> dict[Subject, list[KnownBug]]:
        index = defaultdict(list)
        for known in self.bugs.values():
            for subject in known.histories:
                index[subject].append(known)
        return index

    @cached_property
    def _by_key(self) -> dict[str, list[KnownBug]]:
        return grouped(self.bugs.values(), lambda known: known.key)

    @cached_property
    def _by_name(self) -> dict[str, list[KnownBug]]:
        index = defaultdict(list)
        for known in filter(self._reports_a_failure, self.bugs.values()):
            for name in known.mentions.names:
                index[name].append(known)
        return index

    def _reports_a_failure(self, known: KnownBug) -> bool:
        bug = known.bug
        is_recent = bug.is_open or self.now - bug.resolved <= PEOPLES_BUGS_COUNT_FOR
        is_tagged = self.tag.lower() in bug.whiteboard.lower()
        return (
            known.is_peoples
            and is_recent
            and (is_tagged or (known.mentions.speaks_of_failure and not bug.is_request))
        )


def precedence(known: KnownBug) -> tuple[bool, datetime, int]:
    """An open bug wins over a closed one, and then the newest wins."""
    bug = known.bug
    return bug.is_open, bug.created if bug.is_open else bug.resolved, bug.id


def runs_recorded_by(entries: Iterable[Entry]) -> tuple[RecordedRuns, ...]:
    """Return one range for each subject, over all the runs that are recorded for it."""
    return tuple(
        RecordedRuns(
            subject=subject,
            first=min(entry.first for entry in its_entries),
            last=max(entry.last for entry in its_entries),
        )
        for subject, its_entries in grouped(entries, lambda entry: entry.subject).items()
    )


def read_known_bugs(bugzilla: Bugzilla, settings: Settings, now: datetime) -> KnownBugs:
    """Read the bot's bugs, and people's that may report a failure. Raise unless it has them all."""
    own, recent = settings.bugzilla, now - PEOPLES_BUGS_COUNT_FOR
    known = KnownBugs(
        account=bugzilla.account,
        airflow=settings.airflow.name,
        tag=own.whiteboard,
        now=now,
        bug_url=bugzilla.bug_url,
        any_group_may_read=bugzilla.any_group_may_read,
        is_bmo=bugzilla.api.is_bmo,
    )
    # The bot's bugs are found by commenter, since people edit whiteboards and move bugs.
    ours = bugzilla.search(queries.commented_on_by(known.account, recent=recent, unless=FIXED))

    products = filter(None, [own.product, *(rule.product for rule in settings.rules)])
    failures = queries.titled(dict.fromkeys(products), FAILURE_STEMS, known.tag, recent=recent)
    reports = bugzilla.search(failures)
    # A busy product has thousands of these. `read_matches` reads any other that matches.
    likely = [bug for bug in reports if _speaks_of_airflow(bug, known.tag)]
    if len(likely) < len(reports):
        likely += bugzilla.search([*failures, *queries.saying(LINK_FRAGMENTS)])
    known = known.including(reports).including(bugzilla.read([*likely, *ours]))

    histories = (h for b in known.bugs.values() if b.bug.is_open for h in b.histories.values())
    broken = (entry for history in histories for entry in history.since_recovery)
    return replace(known, recorded_runs=runs_recorded_by(broken))


def read_matches(bugzilla: Bugzilla, known: KnownBugs, subjects: Iterable[Subject]) -> KnownBugs:
    """Read in full each bug that is about these subjects, and follow duplicates to their end."""
    subjects = list(subjects)
    asked: set[int] = set()
    while True:
        chains = [known.duplicate_chain(b) for subject in subjects for b in known.about(subject)]
        unread = [b.bug for chain in chains for b in chain if not b.bug.is_read]
        targets = {target for chain in chains if (target := chain[-1].bug.duplicate_of)} - asked
        if not unread and not targets:
            return known
        asked |= targets
        visible = filter(None, (_get_unless_hidden(bugzilla, t) for t in sorted(targets)))
        known = known.including([*bugzilla.read(unread), *visible])


def read_aliased(bugzilla: Bugzilla, known: KnownBugs, alias_stems: list[str]) -> KnownBugs:
    """Read the bugs whose aliases start like this, however long ago they were closed."""
    found = [
        bug
        for batch in queries.batches(alias_stems, "")
        for bug in bugzilla.search(queries.aliased(batch))
        if bug.id not in known.bugs or not known.bugs[bug.id].bug.is_read
    ]
    return known.including(bugzilla.read(found)) if found else known


def _speaks_of_airflow(bug: Bug, tag: str) -> bool:
    return "airflow" in bug.summary.lower() or tag.lower() in bug.whiteboard.lower()


def _get_unless_hidden(bugzilla: Bugzilla, bug_id: int) -> Bug | None:
    try:
        return bugzilla.get(bug_id)
    except Refusal as refusal:
        if refusal.code != Code.HIDDEN_BUG:
            raise
        return None
