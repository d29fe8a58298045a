"""The bugs that Bugzilla already has, and what the bot's records in them say."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from triage.bugzilla import Bug
from triage.filing.address import Address
from triage.filing.mentions import Mentions
from triage.filing.record import Entry, Record, parse_record, subject_digest
from triage.grouping import grouped
from triage.model import RecordedRuns, Subject

FIXED = ("FIXED", "WORKSFORME")
# How the keys of those kinds of bug start. Outage bugs are the incidents of the first release.
INCIDENT, OUTAGE, OVERFLOW = "incident-", "outage-", "overflow-"
PEOPLES_BUGS_COUNT_FOR = timedelta(days=30)
# Editing any other field, such as the priority or the component, is only sorting the bug.
_WORK = ("assigned_to", "status", "resolution")


def is_incident_key(key: str) -> bool:
    return key.startswith((INCIDENT, OUTAGE))


def is_overflow_key(key: str) -> bool:
    return key.startswith(OVERFLOW)


@dataclass(frozen=True, kw_only=True)
class History:
    """All that the bot has recorded of one subject in one bug."""

    entries: tuple[Entry, ...] = ()
    since_recovery: tuple[Entry, ...] = ()
    recorded: datetime  # When the last entry was written.
    told: datetime  # The same, or when the recovery after it was.

    @property
    def latest(self) -> Entry:
        return self.entries[-1]

    @property
    def has_recovered(self) -> bool:
        return not self.since_recovery

    @property
    def incident(self) -> str | None:
        return next((entry.incident for entry in reversed(self.entries) if entry.incident), None)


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
    address: Address = field(default_factory=Address)

    @property
    def id(self) -> int:
        return self.bug.id

    @cached_property
    def all_records(self) -> list[tuple[datetime, Record]]:
        """Return the records that the bot's account wrote, for any Airflow."""
        return [
            (comment.at, record)
            for comment in self.bug.comments
            if comment.author == self.account and (record := parse_record(comment.text))
        ]

    @cached_property
    def has_our_address(self) -> bool | None:
        """Say whether its records are from this address, or None if it does not show."""
        named = [record for _, record in self.all_records if record.airflow == self.airflow]
        texts = [comment.text for comment in self.bug.comments if comment.author == self.account]
        return self.address.is_in(named, texts) if named else None

    @property
    def is_a_namesakes(self) -> bool:
        """Say whether it belongs to another Airflow that also has the default name."""
        return self.address.is_the_identity and self.has_our_address is False

    @cached_property
    def records(self) -> list[tuple[datetime, Record]]:
        named = [(at, record) for at, record in self.all_records if record.airflow == self.airflow]
        return [] if self.is_a_namesakes else named

    @cached_property
    def histories(self) -> dict[Subject, History]:
        histories: dict[Subject, History] = {}
        for told, record in self.records:
            if record.recovered or record.mended:
                histories |= {
                    subject: replace(history, since_recovery=(), told=told)
                    for subject, history in histories.items()
                    if not history.has_recovered
                    if record.recovered or subject_digest(subject) in record.mended
                }
            for entry in record.entries:
                before = histories.get(entry.subject, History(recorded=told, told=told))
                histories[entry.subject] = History(
                    entries=(*before.entries, entry),
                    since_recovery=(*before.since_recovery, entry),
                    recorded=told,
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
        is_overflow = is_overflow_key(filed_as.key or "")
        is_ours = filed_as.airflow == self.airflow and not self.is_a_namesakes
        return is_ours and not self.key and not is_overflow

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.bug.summary, self.bug.description)

    @property
    def is_incident(self) -> bool:
        return is_incident_key(self.key)

    @property
    def is_overflow(self) -> bool:
        return is_overflow_key(self.key)

    @cached_property
    def outstanding(self) -> dict[Subject, History]:
        """Return the subjects whose recovery it has not been told of."""
        return {s: history for s, history in self.histories.items() if not history.has_recovered}

    @cached_property
    def reminded(self) -> dict[Subject, datetime]:
        """Return when it was last reminded of each subject's red runs."""
        return {e.subject: at for at, record in self.records for e in record.entries if e.reminded}

    @cached_property
    def ever_on_it(self) -> set[str]:
        """Return the accounts that get its mail, or were taken off its CC list."""
        bug = self.bug
        return {bug.creator, bug.assignee, *bug.cc, *bug.ever_removed("cc")}

    @cached_property
    def gone_since(self) -> datetime | None:
        """Return when it heard that Airflow no longer lists them, if nothing has failed since."""
        since = None
        for told, record in self.records:
            if record.entries or record.gone:
                since = told if record.gone else None
        return since

    @cached_property
    def has_relapsed(self) -> bool:
        """Say whether something in it broke again after the bot reported its recovery."""
        return any(0 < len(h.since_recovery) < len(h.entries) for h in self.histories.values())

    def was_taken_out_of(self, security_group: str) -> bool:
        bug = self.bug
        was_removed = security_group.lower() in bug.ever_removed("groups")
        return was_removed and security_group not in bug.groups

    @property
    def was_resolved_by_the_bot(self) -> bool:
        return self.bug.resolved_by == self.account

    @property
    def fixed_at(self) -> datetime | None:
        """Return when a person marked it FIXED, if that is its resolution."""
        is_fixed = self.bug.resolution == "FIXED" and not self.was_resolved_by_the_bot
        return self.bug.resolved if is_fixed else None

    @cached_property
    def last_worked_on(self) -> datetime | None:
        """Return when a person last wrote in it, assigned it or changed its status."""
        bug = self.bug
        moments = [comment.at for comment in bug.comments if comment.author != self.account]
        moments += [c.at for c in bug.history if c.author != self.account and c.field in _WORK]
        return bug.changed if bug.has_unseen_change else max(moments, default=None)

    @property
    def is_untouched(self) -> bool:
        """Say whether the bot filed it, and people have done no more than follow and sort it."""
        return bool(self.key) and self.last_worked_on is None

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
            resolved_by=bug.resolved_by,
        )


@dataclass(frozen=True, kw_only=True)
class KnownBugs:
    """The bugs that may matter to this run."""

    airflow: str
    now: datetime
    address: Address = field(default_factory=Address)
    account: str = ""  # The bot's, whose records are trusted.
    has_key: bool = True  # Bugzilla was read with somebody's key.
    sees_all: bool = True  # It was the bot's, so no restricted bug of the bot's is missing.
    tag: str = ""
    bug_url: Callable[[int], str] = field(default=str, compare=False)
    any_group_may_read: bool = False
    is_bmo: bool = True
    bugs: Mapping[int, KnownBug] = field(default_factory=dict)
    can_log_in: Mapping[str, bool] = field(default_factory=dict)  # By account.
    hidden_aliases: frozenset[str] = frozenset()  # Bugs that the bot may not see have these.
    # The runs that Airflow is asked about, and the subjects of closed bugs among them. Both date
    # from the first read, and later reads leave them alone.
    recorded_runs: tuple[RecordedRuns, ...] = ()
    watched: Mapping[int, tuple[Subject, ...]] = field(default_factory=dict)

    def understand(self, bug: Bug) -> KnownBug:
        url, airflow = self.bug_url(bug.id), self.airflow
        return KnownBug(
            bug=bug, url=url, account=self.account, airflow=airflow, address=self.address
        )

    def including(self, bugs: Iterable[Bug]) -> "KnownBugs":
        fresh = {bug.id: self.understand(bug) for bug in bugs}
        return replace(self, bugs={**self.bugs, **fresh}) if fresh else self

    @property
    def fixed(self) -> list[KnownBug]:
        """Return the bugs that a person marked FIXED, and whose runs may still be red."""
        return [known for bug_id in self.watched if (known := self.bugs[bug_id]).fixed_at]

    @property
    def wontfix(self) -> frozenset[Subject]:
        """Return the subjects of which people have declined some cause for good."""
        bugs = (b for b in self.bugs.values() if self.original(b).bug.resolution == "WONTFIX")
        return frozenset(subject for known in bugs for subject in known.histories)

    def successor(self, known: KnownBug, subject: Subject) -> KnownBug | None:
        """Return the bug that has recorded the subject since this one last did."""

        def order(bug: KnownBug) -> tuple[datetime, int]:
            return bug.histories[subject].recorded, 0 if bug.is_overflow else bug.id

        latest = max([known, *self._by_subject[subject]], key=order)
        return None if latest.id == known.id else latest

    def is_recorded_outside(self, security_group: str | None, subject: Subject) -> bool:
        return any(security_group not in known.bug.groups for known in self._by_subject[subject])

    def aliases_under(self, stem: str) -> list[str]:
        return self._aliases.get(stem, [])

    def bug_for(self, subject: Subject) -> BugSummary | None:
        """Return the bug in which to read about a subject."""
        originals = [self.original(known) for known in self.about(subject)]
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

    def original(self, known: KnownBug) -> KnownBug:
        last = self.duplicate_chain(known)[-1]
        return known if last.bug.duplicate_of else last

    @cached_property
    def _by_subject(self) -> dict[Subject, list[KnownBug]]:
        index = defaultdict(list)
        for known in self.bugs.values():
            for subject in () if known.is_overflow else known.histories:
                index[subject].append(known)
        return index

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        seen = (alias.lower() for known in self.bugs.values() for alias in known.bug.aliases)
        return grouped([*seen, *self.hidden_aliases], lambda alias: alias.rstrip("0123456789"))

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

    def is_tagged(self, bug: Bug) -> bool:
        return self.tag.lower() in bug.whiteboard.lower()

    def _reports_a_failure(self, known: KnownBug) -> bool:
        bug = known.bug
        is_recent = bug.is_open or self.now - bug.resolved <= PEOPLES_BUGS_COUNT_FOR
        return (
            known.is_peoples
            and is_recent
            and (self.is_tagged(bug) or (known.mentions.speaks_of_failure and not bug.is_request))
        )


def precedence(known: KnownBug) -> tuple[bool, bool, bool, datetime, int]:
    """An open bug wins: the bot's own first, and a task's before an incident's. Then the newest."""
    bug = known.bug
    is_own = bug.is_open and bool(known.key)
    when = bug.created if bug.is_open else bug.resolved
    return bug.is_open, is_own, is_own and not known.is_incident, when, bug.id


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
