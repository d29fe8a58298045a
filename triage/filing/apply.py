"""Makes a plan's writes one by one, each after a fresh read of its bug.

A write whose bug is not as the plan saw it is put off, and after each round of writes the plan is
drafted again. So a bug that somebody has just closed, or an alias that another run has just taken,
needs no rule of its own, and a few rounds do for any number of bugs.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from triage.bugzilla import Bug, Bugzilla, Code, Comment, NewBug, Refusal, Update, queries
from triage.errors import LimitError, LoginError, ServerError, TransientError
from triage.filing.decisions import Decision, Wording, Write
from triage.filing.known import FIXED, KnownBug, KnownBugs
from triage.filing.owners import read_accounts
from triage.filing.plan import Plan, draft
from triage.filing.reading import read_matches
from triage.filing.writes import completed
from triage.http import retry_write
from triage.model import Message, Subject

MOST_SURPRISES = 20  # Times that one write may be put off, as by each hidden bug with its key.
GIVE_UP_AFTER = 3  # Writes in a row that Bugzilla never answered properly.
# How Bugzilla refuses an account that is gone, or that cannot or will not take a needinfo.
_ABOUT_RECIPIENTS = (Code.NO_SUCH_OBJECT, Code.UNKNOWN_CC, Code.OTHER)


class _Overtaken(ServerError):
    """A person changed the bug between the bot's read and its write. Their edit stands."""


def apply_plan(
    plan: Plan,
    bugzilla: Bugzilla,
    wording: Wording,
    should_stop: Callable[[], bool] = lambda: False,
    on_write: Callable[[Write], None] = lambda write: None,
) -> Plan:
    """Return the plan as it turned out: its `writes` are those that were made."""
    if not plan.context.known.sees_all:
        raise bugzilla.wrong_key()
    return _Applier(plan, bugzilla, wording, should_stop, on_write).run() if plan.writes else plan


class _Applier:
    def __init__(
        self,
        plan: Plan,
        bugzilla: Bugzilla,
        wording: Wording,
        should_stop: Callable[[], bool],
        on_write: Callable[[Write], None],
    ) -> None:
        self.bugzilla = bugzilla
        self.wording = wording
        self.should_stop = should_stop
        self.on_write = on_write
        self.context = plan.context  # It changes only between rounds.
        self.now = plan.diagnosis.now
        self.plan = plan
        self.settled: dict[Subject, Decision] = {}
        self.made: list[Write] = []
        self.problems = list(plan.problems)
        self.learned: dict[int, KnownBug] = {}  # Bugs that this round has read or written.
        self.hidden_aliases: set[str] = set()
        self.surprises: Counter[int | str] = Counter()
        self.finished: set[int | str] = set()  # Bugs and keys that get no further write.
        self.said: set[object] = set()  # Nothing is said twice, whatever Bugzilla's clock shows.
        self.changed_unclearly: set[int | str] = set()
        self.counted: set[str] = set()  # Keys that count against `max_new_bugs`.
        self.unanswered_in_a_row = 0
        self.halt: Message | None = None

    def run(self) -> Plan:
        while True:
            latest = draft(self.context)
            writes = [
                write
                for write in latest.writes
                if _target(write) not in self.finished
                and not (write.findings and _gist(write) <= self.said)
            ]
            if not writes:
                break
            if self.halt:
                self.problems.append(Message("filing.halted", reason=self.halt, writes=len(writes)))
                for write in writes:
                    self._give_up(write, Message("decision.halted", reason=self.halt))
                break
            self._round(writes)
        final = {decision.subject: decision for decision in latest.decisions} | self.settled
        # A recovery drops out of the draft if its bug no longer records it as broken.
        changed = Message("decision.bug_changed")
        return Plan(
            decisions=tuple(
                final.get(d.subject) or replace(d, action="none", why=changed)
                for d in self.plan.decisions
            ),
            writes=tuple(self.made),
            problems=tuple(dict.fromkeys([*self.problems, *latest.problems])),
            warnings=latest.warnings,
            context=self.context,
        )

    def _round(self, writes: Sequence[Write]) -> None:
        """Try each write once, and then take in what was learned."""
        self._read_more(lambda: read_accounts(self.bugzilla, writes, self.context))
        is_as_planned = True
        filed: set[Subject] = set()
        for write in writes:
            if not self.halt and self.should_stop():
                self.halt = Message("filing.told_to_stop")
            if self.halt:
                break
            # Closings count on the writes before them, and a link needs the other bug's number.
            needs_a_link = any(not filed.isdisjoint(f.same_cause_as) for f in write.findings)
            if needs_a_link or not (is_as_planned or write.broken):
                continue
            was_made = self._attempt(write)
            is_as_planned &= was_made or not write.broken
            if was_made and write.action == "file":
                filed.update(write.subjects)
        bugs = [known.bug for known in self.learned.values()]
        known = self.context.known.including(bugs)
        self.context = replace(
            self.context,
            known=replace(known, hidden_aliases=frozenset(self.hidden_aliases)),
            done=frozenset(self.settled),
            finished=frozenset(self.finished),
            new_bugs_left=self.plan.context.new_bugs_left - len(self.counted),
        )
        duplicates = [known for known in self.learned.values() if known.bug.duplicate_of]
        subjects = [subject for known in duplicates for subject in known.histories]
        self._read_more(lambda: read_matches(self.bugzilla, self.context.known, subjects))
        self.learned.clear()

    def _read_more(self, read: Callable[[], KnownBugs]) -> None:
        try:
            self.context = self.context if self.halt else replace(self.context, known=read())
        except (ServerError, LimitError) as error:
            self.halt = Message("filing.error", error=str(error))

    def _attempt(self, write: Write) -> bool:
        """Say whether the write was made."""
        try:
            return self._make(write)
        except (LoginError, LimitError) as error:
            self.halt = Message("filing.error", error=str(error))
        except ServerError as error:
            self._failed(write, error)
            if self.unanswered_in_a_row >= GIVE_UP_AFTER:
                self.halt = Message("filing.keeps_failing", server=self.bugzilla.http.server)
        return False

    def _make(self, write: Write) -> bool:
        # A new bug rests on the earlier ones being closed, which a lagging search cannot prove.
        earlier = dict.fromkeys(d.earlier for d in write.broken if d.earlier)
        for bug_id in [write.known.id] if write.known else earlier:
            if not (fresh := self.bugzilla.get(bug_id)):
                raise ServerError(f"bug {bug_id} no longer exists")
            seen = self.context.known.bugs[bug_id].bug
            is_stale = write.known and self.bugzilla.may_be_stale(fresh, self.now)
            if is_stale or (fresh != seen if write.known else fresh.resolution != seen.resolution):
                self._put_off(write, fresh)
                return False
        write = next(completed(write, self.context, self.wording))
        try:
            made, bug = retry_write(
                lambda: self._send(write), lambda error: self._look_again(write, error)
            )
        except Refusal as refusal:
            if write.known or refusal.code not in (Code.ALIAS_TAKEN, Code.HIDDEN_BUG):
                raise
            self._put_off(write, self._holder_of(write.alias, refusal))
            return False
        if made:
            self._succeeded(made, bug)
        else:
            self._put_off(write, bug)
        return made is not None

    def _holder_of(self, alias: str, refusal: Refusal) -> Bug | None:
        """Return the bug that has the alias, or None if it is hidden from the bot."""
        try:
            holder = self.bugzilla.get(alias)
        except Refusal as hidden:
            if hidden.code != Code.HIDDEN_BUG:
                raise
            # It may have been closed long ago, so it must not stand in the way of a new bug.
            self.hidden_aliases.add(alias)
            return None
        if holder is None or alias not in map(str.lower, holder.aliases):
            raise refusal
        return holder

    def _send(self, write: Write) -> tuple[Write | None, Bug]:
        """Return the write as it was made, and its bug. No owner's account can lose a bug."""
        try:
            bug_id = _request(self.bugzilla, write)
        except Refusal as refusal:
            plainer = _plainer(write) if refusal.code in _ABOUT_RECIPIENTS else None
            if plainer is None:
                raise
            return self._send(plainer)
        before = write.known.bug if write.known else None
        bug = _as_written(write, bug_id, before, self.bugzilla.login, self.now)
        if write.action in ("file", "reopen"):  # Bugzilla chose its status, and maybe its assignee.
            with suppress(ServerError, LimitError):
                real = self.bugzilla.get(bug_id, whole=False) or bug
                bug = replace(bug, status=real.status, assignee=real.assignee)
        return write, bug

    def _look_again(self, write: Write, error: TransientError) -> tuple[Write | None, Bug] | None:
        """After a lost reply, return the bug and the write if it was made, or None to resend."""
        account, before = self.bugzilla.login, write.known.bug if write.known else None
        if not (bug := self._find_bug_of(write)):
            return None
        if before is None and not bug.comments:  # It is too new for the read replica.
            if bug.creator == account:
                return write, _as_written(write, bug.id, bug, account, self.now)
        elif _copies(write, bug, account) > (_copies(write, before, account) if before else 0):
            return write, bug
        if self.bugzilla.may_be_stale(bug, self.now):
            raise ServerError(f"{error}, and it does not show yet whether the write was made")
        if bug == before:
            return None
        # Deciding again starts a new series of attempts, so it may happen only once.
        if _target(write) in self.changed_unclearly:
            raise error
        self.changed_unclearly.add(_target(write))
        return None, bug

    def _find_bug_of(self, write: Write) -> Bug | None:
        bugzilla = self.bugzilla
        if bug := bugzilla.get(write.bug_id or write.alias):
            return bug
        # A site can switch aliases off, and BMO then drops them in silence.
        recent = queries.commented_on_by(bugzilla.login, recent=self.now, unless=FIXED)
        alike = [b for b in bugzilla.search(recent) if b.is_open and b.summary == write.summary]
        return next((b for b in bugzilla.read(alike) if _copies(write, b, bugzilla.login)), None)

    def _put_off(self, write: Write, bug: Bug | None) -> None:
        """Take in a bug that is not as the plan saw it, for the next draft to decide on."""
        self.surprises[_target(write)] += 1
        if bug and bug.is_open:  # If another run filed it, it counts against this run's limit too.
            self._count(write)
        known = self._learn(bug) if bug else None
        if bug and self.bugzilla.may_be_stale(bug, self.now):
            self._give_up(write, Message("decision.bug_is_stale", bug=bug.id), known)
        elif self.surprises[_target(write)] > MOST_SURPRISES:
            raise ServerError("Bugzilla changes each time that it is read")

    def _succeeded(self, write: Write, bug: Bug) -> None:
        self.unanswered_in_a_row = 0
        self._count(write)
        known = self._learn(bug)
        self.made.append(replace(write, known=known))
        self.on_write(self.made[-1])
        self.said |= _gist(write)
        if not (write.findings or write.restricts):
            self.finished.update([_target(write), bug.id])
        # Findings that did not fit in the record stay pending, and get a further comment.
        self._settle(
            replace(d, known=known) for d in (*write.broken, *write.recovered, *write.gone)
        )

    def _failed(self, write: Write, error: ServerError) -> None:
        is_unanswered = isinstance(error, TransientError)
        self.unanswered_in_a_row = self.unanswered_in_a_row + 1 if is_unanswered else 0
        is_confidential = any(map(self.context.confidentiality.covers, write.findings))
        problem = Message(
            "filing.write_failed",
            action=write.verb,
            bug=write.bug_id,
            title=write.broken[0].subject.title if write.broken else None,
            is_confidential=is_confidential,
            error=str(error),
        )
        if not isinstance(error, _Overtaken):
            self.problems.append(problem)
        self._count(write)
        self._give_up(write, Message("decision.withheld", reason=problem))

    def _give_up(self, write: Write, why: Message, known: KnownBug | None = None) -> None:
        self.finished.add(_target(write))
        known = known or write.known
        self._settle(
            replace(
                d, action="none", status=d.status if known else "not_filed", why=why, known=known
            )
            for d in (*write.broken, *write.recovered, *write.gone)
        )

    def _settle(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            self.settled.setdefault(decision.subject, decision)

    def _count(self, write: Write) -> None:
        """Count a new bug against `max_new_bugs`, once. The overflow bug is free."""
        if not write.known and not write.is_overflow:
            self.counted.add(write.key)

    def _learn(self, bug: Bug) -> KnownBug:
        self.learned[bug.id] = self.context.known.understand(bug)
        return self.learned[bug.id]


def _plainer(write: Write) -> Write | None:
    """Return the write with less that Bugzilla could refuse for an account's sake, if it can be."""
    if write.escalation and write.escalation.by_needinfo:
        return replace(write, escalation=replace(write.escalation, by_needinfo=False))
    if write.recipients and write.notify != "cc":
        return replace(write, notify="cc")
    return replace(write, recipients=()) if write.recipients else None


def _gist(write: Write) -> set[object]:
    waiting = (finding.subject for findings in write.waiting for finding in findings)
    return {*waiting, *((d.subject, d.same_cause_bugs) for d in write.broken)}


def _target(write: Write) -> int | str:
    return write.bug_id or write.key


def _request(bugzilla: Bugzilla, write: Write) -> int:
    """Send the write once, and return its bug's id."""
    if write.known is None:
        return bugzilla.create(
            NewBug(
                product=write.product,
                component=write.component,
                summary=write.summary,
                description=write.body,
                alias=write.alias,
                groups=write.groups,
                tier=write.tier,
                url=write.url,
                recipients=write.recipients,
                notify=write.notify,
            )
        )
    bug, escalation = write.known.bug, write.escalation
    own_needinfos = tuple(n for n in bug.needinfos if n.asked_by == bugzilla.login)
    update = Update(
        comment=write.body,
        cc=write.recipients,
        needinfo=escalation.asked if escalation and escalation.by_needinfo else None,
        withdrawn=own_needinfos if write.record.recovered else (),
    )
    if write.restricts:
        update = replace(update, groups=write.groups, taken_off_cc=write.taken_off_cc)
    if write.action == "comment":
        bugzilla.comment(bug, update)
    elif not (bugzilla.resolve if write.action == "resolve" else bugzilla.reopen)(bug, update):
        raise _Overtaken(f"somebody resolved bug {bug.id} at the same moment, and that stands")
    return bug.id


def _as_written(write: Write, bug_id: int, before: Bug | None, account: str, now: datetime) -> Bug:
    """Return the bug as the write left it. Reading it back could give a stale copy."""
    bug = before or Bug(
        id=bug_id,
        summary=write.summary,
        product=write.product,
        component=write.component,
        status="NEW",
        aliases=(write.alias,),
        groups=write.groups,
        creator=account,
        assignee=write.recipients[0] if write.recipients and write.notify == "assign" else "",
        created=now,
        changed=now,
        is_read=True,
    )
    if write.action == "resolve":
        bug = replace(bug, status="RESOLVED", resolution="WORKSFORME")
    elif write.action == "reopen":
        bug = replace(bug, status="REOPENED", resolution="")
    comment = Comment(author=account, at=now, text=write.body)
    return replace(bug, changed=now, groups=write.groups, comments=(*bug.comments, comment))


def _copies(write: Write, bug: Bug, account: str) -> int:
    """Count the comments with this write's record. Bugzilla may rewrite the rest of the text."""
    record = write.body.rpartition("\n")[2]
    return sum(c.author == account and c.text.endswith(record) for c in bug.comments)
