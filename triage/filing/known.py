"""What Bugzilla already knows: bugs, and what the bot's records in them say."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from triage.bugzilla import Bug
from triage.filing.mentions import Mentions
from triage.filing.outcome import BugSummary
from triage.filing.record import Entry, Record, parse_record
from triage.grouping import grouped
from triage.model import RecordedRuns, Subject

FIXED = ("FIXED", "WORKSFORME")
PEOPLES_BUGS_COUNT_FOR = timedelta(days=30)


@dataclass(frozen=True, kw_only=True)
class Story:
    """All that the bot has said of one subject in one bug."""

    entries: tuple[Entry, ...] = ()
    episode: tuple[Entry, ...] = ()  # Those since it was last said to be well.
    told: datetime  # When the last entry was written or, if it is well, when that was said.

    @property
    def latest(self) -> Entry:
        return self.entries[-1]

    @property
    def is_well(self) -> bool:
        return not self.episode


@dataclass(frozen=True, kw_only=True)
class KnownBug:
    """A bug, as the bot of one Airflow understands it."""

    bug: Bug
    account: str
    airflow: str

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
    def stories(self) -> dict[Subject, Story]:
        stories: dict[Subject, Story] = {}
        for told, record in self.records:
            if record.well:
                stories |= {
                    subject: replace(story, episode=(), told=told)
                    for subject, story in stories.items()
                    if story.episode
                }
            for entry in record.entries:
                story = stories.get(entry.subject, Story(told=told))
                stories[entry.subject] = Story(
                    entries=(*story.entries, entry), episode=(*story.episode, entry), told=told
                )
        return stories

    @cached_property
    def group(self) -> str | None:
        """The key that the bot filed it under. None if it is not this bot's bug."""
        return next((record.group for _, record in self.records if record.group), None)

    @cached_property
    def is_peoples(self) -> bool:
        """No triage bot filed it, be it for this Airflow or for another."""
        filed_as = parse_record(self.bug.description)
        if filed_as is None:
            return True
        # If the bot has a new account, its old bugs still match as people's do.
        return filed_as.airflow == self.airflow and not self.group and not filed_as.waiting

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.bug.summary, self.bug.description)

    @property
    def is_outage(self) -> bool:
        return (self.group or "").startswith("outage")

    @cached_property
    def relapsed(self) -> bool:
        """Something in it broke again after the bot said that it was well."""
        return any(0 < len(story.episode) < len(story.entries) for story in self.stories.values())

    @property
    def was_resolved_by_the_bot(self) -> bool:
        authors = [each.author for each in self.bug.history if each.field == "resolution"]
        return authors[-1:] == [self.account]

    @property
    def is_untouched(self) -> bool:
        """The bot filed it, and people have done no more than follow it."""
        authors = {each.author for each in self.bug.comments}
        authors |= {each.author for each in self.bug.history if each.field != "cc"}
        return bool(self.group) and authors == {self.account} and not self.bug.has_unseen_change


@dataclass(frozen=True, kw_only=True)
class KnownBugs:
    """The bugs that may matter to this run."""

    account: str
    airflow: str
    tag: str
    now: datetime
    bug_url: Callable[[int], str] = field(compare=False)
    any_group_may_read: bool = False
    bugs: Mapping[int, KnownBug] = field(default_factory=dict)
    accounts: Mapping[str, bool] = field(default_factory=dict)  # Whether each can log in.
    recorded_runs: tuple[
        RecordedRuns, ...
    ] = ()  # What open bugs recorded as broken when they were first read.

    def including(self, bugs: Iterable[Bug]) -> "KnownBugs":
        fresh = {b.id: KnownBug(bug=b, account=self.account, airflow=self.airflow) for b in bugs}
        return replace(self, bugs={**self.bugs, **fresh})

    def watching(self) -> "KnownBugs":
        """Fix the watches. Later reads leave them alone, since Airflow was asked about these."""
        recorded_runs = watches_of(
            entry
            for known in self.bugs.values()
            if known.bug.is_open
            for story in known.stories.values()
            for entry in story.episode
        )
        return replace(self, recorded_runs=recorded_runs)

    def bug_for(self, subject: Subject) -> BugSummary | None:
        """The bug in which to read about a subject."""
        originals = [self.original(each) or each for each in self.about(subject)]
        best = max(originals, key=precedence, default=None)
        return self.summary(best) if best else None

    def about(self, subject: Subject) -> list[KnownBug]:
        """Bugs that record the subject, and people's bugs that report it."""
        reporting = [b for b in self.naming(subject.name) if b.mentions.is_about(subject)]
        return list({b.bug.id: b for b in (*self._recording[subject], *reporting)}.values())

    def naming(self, dag_id: str) -> list[KnownBug]:
        """People's reports of failures in which the DAG's id appears."""
        return self._by_name.get(dag_id, [])

    def filed_under(self, group: str) -> list[KnownBug]:
        return self._by_group.get(group, [])

    def original(self, known: KnownBug) -> KnownBug | None:
        """The end of its chain of duplicates. None if the bot cannot see that far."""
        last = self.chain(known)[-1]
        return None if last.bug.duplicate_of else last

    def chain(self, known: KnownBug) -> list[KnownBug]:
        chain = {known.bug.id: known}
        while (target := known.bug.duplicate_of or 0) in self.bugs and target not in chain:
            known = chain[target] = self.bugs[target]
        return list(chain.values())

    def summary(self, known: KnownBug) -> BugSummary:
        bug = known.bug
        reply = next((c for c in reversed(bug.comments[1:]) if c.author != self.account), None)
        return BugSummary(
            id=bug.id,
            url=self.bug_url(bug.id),
            summary=bug.summary,
            status=bug.status,
            resolution=bug.resolution,
            created=bug.created,
            assignee=bug.assignee,
            last_reply_at=reply.at if reply else None,
            last_reply_by=reply.author if reply else None,
        )

    @cached_property
    def _recording(self) -> dict[Subject, list[KnownBug]]:
        index = defaultdict(list)
        for known in self.bugs.values():
            for subject in known.stories:
                index[subject].append(known)
        return index

    @cached_property
    def _by_group(self) -> dict[str | None, list[KnownBug]]:
        return grouped(self.bugs.values(), lambda known: known.group)

    @cached_property
    def _by_name(self) -> dict[str, list[KnownBug]]:
        index = defaultdict(list)
        for known in filter(self._is_a_report, self.bugs.values()):
            for name in known.mentions.names:
                index[name].append(known)
        return index

    def _is_a_report(self, known: KnownBug) -> bool:
        bug = known.bug
        is_recent = bug.is_open or self.now - bug.resolved <= PEOPLES_BUGS_COUNT_FOR
        is_tagged = self.tag.lower() in bug.whiteboard.lower()
        return (
            known.is_peoples
            and is_recent
            and (is_tagged or (known.mentions.speaks_of_failure and not bug.is_request))
        )


def precedence(known: KnownBug) -> tuple[bool, datetime, int]:
    """An open bug wins over a closed one, then the newest."""
    bug = known.bug
    return bug.is_open, bug.created if bug.is_open else bug.resolved, bug.id


def watches_of(entries: Iterable[Entry]) -> tuple[RecordedRuns, ...]:
    """One watch for each subject, over all the runs recorded for it."""
    recorded_runs: dict[Subject, RecordedRuns] = {}
    for entry in entries:
        so_far = recorded_runs.get(entry.subject, entry)
        recorded_runs[entry.subject] = RecordedRuns(
            subject=entry.subject,
            first=min(so_far.first, entry.first),
            last=max(so_far.last, entry.last),
        )
    return tuple(recorded_runs.values())
