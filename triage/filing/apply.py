"""Makes a plan's writes one by one, each after a fresh read of its bug.

The plan is drafted again after every read and every write. So a bug that somebody has just closed,
or an alias that another run has just taken, needs no rule of its own.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from triage.bugzilla import Bug, Bugzilla, Code, Comment, NewBug, Refusal, queries
from triage.errors import LimitError, LoginError, ServerError, TransientError
from triage.filing.decisions import Decision, Wording, Write
from triage.filing.known import FIXED, KnownBug, read_matches
from triage.filing.owners import read_accounts
from triage.filing.plan import Plan, completed, draft
from triage.http import retry_write
from triage.model import Message, Subject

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
) -> Plan:
    """Return the plan as it turned out: its `writes` are those that were made."""
    return _Applier(plan, bugzilla, wording).run(should_stop) if plan.writes else plan


class _Applier:
    def __init__(self, plan: Plan, bugzilla: Bugzilla, wording: Wording) -> None:
        self.bugzilla = bugzilla
        self.wording = wording
        self.context = plan.context
        self.now = plan.diagnosis.now
        self.planned = plan.decisions
        self.settled: dict[Subject, Decision] = {}
        self.made: list[Write] = []
        self.problems = list(plan.problems)
        self.just_read: int | None = None
        self.finished: set[int | str] = set()  # Bugs and keys that get no further write.
        self.changed_unclearly: set[int | str] = set()
        self.counted: set[str] = set()  # Keys that count against `max_new_bugs`.
        self.unanswered_in_a_row = 0

    def run(self, should_stop: Callable[[], bool]) -> Plan:
        halt = None
        while True:
            latest = draft(self.context)
            writes = [write for write in latest.writes if _target(write) not in self.finished]
            if not writes:
                break
            if halt := halt or (Message("filing.told_to_stop") if should_stop() else None):
                self.problems.append(Message("filing.halted", reason=halt, writes=len(writes)))
                for write in writes:
                    self._give_up(write, Message("decision.halted", reason=halt))
                break
            try:
                self._advance(writes[0])
            except (LoginError, LimitError) as error:
                halt = Message("filing.error", error=str(error))
            except ServerError as error:
                self._failed(writes[0], error)
                if self.unanswered_in_a_row >= GIVE_UP_AFTER:
                    halt = Message("filing.keeps_failing", server=self.bugzilla.http.server)
        final = {decision.subject: decision for decision in latest.decisions} | self.settled
        # A recovery drops out of the draft if its bug no longer records it as broken.
        changed = Message("decision.bug_changed")
        return Plan(
            decisions=tuple(
                final.get(d.subject) or replace(d, action="none", why=changed) for d in self.planned
            ),
            writes=tuple(self.made),
            problems=tuple(self.problems),
            context=self.context,
        )

    def _advance(self, write: Write) -> None:
        """Read the write's bug or, if that has just been done, send the write."""
        if write.known and self.just_read != write.known.id:
            if not (fresh := self.bugzilla.get(write.known.id)):
                raise ServerError("it no longer exists")
            self._reconsider(write, fresh)
            return
        self.just_read = None
        known = read_accounts(self.bugzilla, [write], self.context)
        self.context = replace(self.context, known=known)
        write = next(completed(write, self.context, self.wording))
        try:
            made, bug = retry_write(
                lambda: self._send(write), lambda error: self._look_again(write, error)
            )
        except Refusal as refusal:
            holder = self.bugzilla.get(write.alias) if refusal.code == Code.ALIAS_TAKEN else None
            if holder is None or write.alias not in map(str.lower, holder.aliases):
                raise
            made, bug = None, holder
        if made:
            self._succeeded(made, bug)
        else:
            self._reconsider(write, bug)

    def _send(self, write: Write) -> tuple[Write | None, Bug]:
        """Return the write as it was made, and its bug. No owner's account can lose a bug."""
        try:
            bug_id = _request(self.bugzilla, write)
        except Refusal as refusal:
            if refusal.code not in _ABOUT_RECIPIENTS or not write.recipients:
                raise
            if write.notify != "cc":
                return self._send(replace(write, notify="cc"))
            return self._send(replace(write, recipients=()))
        before = write.known.bug if write.known else None
        bug = _as_written(write, bug_id, before, self.bugzilla.account, self.now)
        if write.action in ("file", "reopen"):  # Bugzilla chose its status, and maybe its assignee.
            with suppress(ServerError, LimitError):
                real = self.bugzilla.get(bug_id, whole=False) or bug
                bug = replace(bug, status=real.status, assignee=real.assignee)
        return write, bug

    def _look_again(self, write: Write, error: TransientError) -> tuple[Write | None, Bug] | None:
        """After a lost reply, return the bug and the write if it was made, or None to resend."""
        account, before = self.bugzilla.account, write.known.bug if write.known else None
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
        recent = queries.commented_on_by(bugzilla.account, recent=self.now, unless=FIXED)
        alike = [b for b in bugzilla.search(recent) if b.is_open and b.summary == write.summary]
        return next((b for b in bugzilla.read(alike) if _copies(write, b, bugzilla.account)), None)

    def _reconsider(self, write: Write, bug: Bug) -> None:
        """Take in a bug that has just been read, for the next draft to decide on."""
        if bug.is_open:  # If another run filed it, it counts against this run's limit too.
            self._count(write)
        known = self._learn(bug)
        if self.bugzilla.may_be_stale(bug, self.now):
            self._give_up(write, Message("decision.bug_is_stale", bug=bug.id), known)
            return
        subjects = [decision.subject for decision in write.broken if bug.duplicate_of]
        matches = read_matches(self.bugzilla, self.context.known, subjects)
        self.context = replace(self.context, known=matches)
        self.just_read = bug.id

    def _succeeded(self, write: Write, bug: Bug) -> None:
        self.unanswered_in_a_row = 0
        self._count(write)
        known = self._learn(bug)
        self.made.append(replace(write, known=known))
        if not write.broken:
            self.finished.update([_target(write), bug.id])
        # Findings that did not fit in the record stay pending, and get a further comment.
        recorded = write.broken[: len(write.record.entries)]
        self._settle(replace(d, known=known) for d in (*recorded, *write.recovered))

    def _failed(self, write: Write, error: ServerError) -> None:
        is_unanswered = isinstance(error, TransientError)
        self.unanswered_in_a_row = self.unanswered_in_a_row + 1 if is_unanswered else 0
        is_hidden = isinstance(error, Refusal) and error.code == Code.HIDDEN_BUG
        problem = Message(
            "filing.write_failed",
            action=write.action,
            bug=write.bug_id,
            title=write.broken[0].subject.title if write.broken else None,
            alias_is_hidden=is_hidden and not write.known,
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
            for d in (*write.broken, *write.recovered)
        )

    def _settle(self, decisions: Iterable[Decision]) -> None:
        self.settled |= {decision.subject: decision for decision in decisions}
        self.context = replace(self.context, done=frozenset(self.settled))

    def _count(self, write: Write) -> None:
        """Count a new bug against `max_new_bugs`, once. The overflow bug is free."""
        if not write.known and not write.is_overflow and write.key not in self.counted:
            self.counted.add(write.key)
            self.context = replace(self.context, new_bugs_left=self.context.new_bugs_left - 1)

    def _learn(self, bug: Bug) -> KnownBug:
        self.context = replace(self.context, known=self.context.known.including([bug]))
        return self.context.known.bugs[bug.id]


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
                recipients=write.recipients,
                notify=write.notify,
            )
        )
    bug = write.known.bug
    if write.action == "comment":
        bugzilla.comment(bug, write.body, write.recipients)
    elif not (bugzilla.resolve if write.action == "resolve" else bugzilla.reopen)(bug, write.body):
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
    return replace(bug, changed=now, comments=(*bug.comments, comment))


def _copies(write: Write, bug: Bug, account: str) -> int:
    """Count the comments with this write's record. Bugzilla may rewrite the rest of the text."""
    record = write.body.rpartition("\n")[2]
    return sum(c.author == account and c.text.endswith(record) for c in bug.comments)
