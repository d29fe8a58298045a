"""The bot's promises, judged from the world and from Bugzilla's own data.

None of the product's code is used. Where the promise is "or a stated rule", the rule is quoted
from docs/reference/bug-life.md.
"""

import re
import zlib
from base64 import urlsafe_b64decode
from collections import Counter, defaultdict
from datetime import timedelta
from urllib.parse import unquote

from tests.fake_airflow.dags import DAY, RED
from tests.year.fleet import LOG_TEXT, SECRETS, SHARED_CAUSES
from tests.year.site import BOT, SECURE

HOUR, WEEK = timedelta(hours=1), 7 * DAY
FIXED = ("FIXED", "WORKSFORME")
_NOT_PUBLIC = re.compile(f"{SECRETS}|{LOG_TEXT}", re.IGNORECASE)


class Broken(BaseException):
    """A promise was broken; the message starts with which. The bot cannot catch this."""


def require(holds, promise, *details):
    if not holds:
        raise Broken(f"{promise}: {' '.join(map(str, details))}")


def record_of(comment):
    """Return the words of a comment's last line, with what is packed unpacked."""
    words = comment.text.rstrip().rpartition("\n")[2].removesuffix(")")
    for packed in re.findall(r"packed=(\S+)", words):
        words = words.replace(
            packed, " " + zlib.decompress(urlsafe_b64decode(packed + "==")).decode()
        )
    return words


def names_in(comment):
    entries = re.findall(r" (task|file)/([^; ]+);", record_of(comment))
    return {
        unquote(path.replace("/", ".")).removeprefix("/opt/airflow/dags/") for _, path in entries
    }


def kind_of(bug):
    if bug.creator != BOT:
        return "person's"
    found = re.search(r" group=(incident|overflow)-", record_of(bug.comments[0]))
    return found[1] if found else "plain"


def closing_of(bug):
    return next(change for change in reversed(bug.history) if change.field_name == "resolution")


class Oracle:
    def __init__(self, site, failures):
        self.world = site.world
        self.bugs = site.bugzilla.bugs
        self.failures = failures
        self.about = defaultdict(dict)  # By name: the bugs that have spoken of it, by id.
        self.reported = defaultdict(set)  # By bug: the names since it last heard of a recovery.
        self.causes = defaultdict(set)  # By (bug, name): what was wrong when it was written to.
        self.named = defaultdict(set)  # By bug: mended failures whose leftovers it was told of.
        self.tally = Counter()  # How failures were accounted for.
        self._read = Counter()  # Comments, by bug.
        self._current = []  # What was red or stuck at the latest check.
        self._last_listed = {}
        self._filed_for = Counter()  # In this run, by shared cause.

    def person_filed(self, bug, name):
        self.about[name][bug.id] = bug

    def nothing_leaks(self, text, place):
        found = _NOT_PUBLIC.search(text)
        require(
            not found, "leaked", "in", place, found and text[max(found.start() - 200, 0) :][:400]
        )

    # Each write is judged as it is made.

    def bot_wrote(self, bug):
        comments = [c for c in bug.comments[self._read[bug.id] :] if c.creator == BOT]
        self._read[bug.id] = len(bug.comments)
        if SECURE not in bug.groups:
            fields = [bug.summary, bug.whiteboard, bug.url, bug.assigned_to, *bug.aliases, *bug.cc]
            said = [text for comment in comments for text in (comment.text, record_of(comment))]
            self.nothing_leaks("\n".join(fields + said), f"bug {bug.id}")
        current = self._current = self.failures.current()
        if bug.previous is None:
            self._is_not_filed_twice(bug, current)
        elif bug.resolution != bug.previous.resolution:
            self._may_change_status(bug)
        mended = {each for f in current for each in self.failures.behind(f)} - {*current}
        for comment in comments:
            if " well" in record_of(comment):
                self.reported[bug.id].clear()
            for name in names_in(comment):
                self.about[name][bug.id] = bug
                self.reported[bug.id].add(name)
                self.named[bug.id] |= {failure for failure in mended if failure.name == name}
                self.causes[bug.id, name] |= {
                    f.cause for f in current if f.name == name and f.cause and f.has_log
                }

    def _is_not_filed_twice(self, new, current):
        if kind_of(new) == "overflow":
            return
        names, shared = names_in(new.comments[0]), set()
        for name in names:
            for bug in self.about[name].values():
                holds_it = bug.is_open and name in self.reported[bug.id]
                is_same_kind = kind_of(bug) in ("plain", "person's") and bug.groups == new.groups
                require(not (holds_it and is_same_kind), "twice", name, "in", bug.id, new.id)
            its = [failure for failure in current if failure.name == name]
            behind = (each for failure in current for each in self.failures.behind(failure))
            left_others_red = any(each.name == name and each not in current for each in behind)
            if its and all(failure.has_log and failure.cause for failure in its):
                is_declined = all("WONTFIX" in self._decisions(f, surely=True) for f in its)
                require(
                    not is_declined or left_others_red,
                    "twice",
                    name,
                    "was declined, yet is in",
                    new.id,
                )
                if (cause := its[-1].cause) in SHARED_CAUSES and len({f.cause for f in its}) == 1:
                    shared.add((cause, SECURE in new.groups))
            is_victim = bool(its) and all(self._is_plainly_blocked(f, current) for f in its)
            require(
                not is_victim or left_others_red,
                "twice",
                name,
                "is only blocked, yet is a root in",
                record_of(new.comments[0]),
            )
        self._filed_for.update(shared)
        is_split = any(self._filed_for[each] > 2 for each in shared)
        require(not is_split, "twice", "one shared cause has a third bug,", new.id)

    def _is_plainly_blocked(self, failure, current):
        behind = self.failures.behind(failure)
        is_listed = not any(each.instance.run.dag.removed for each in behind)
        return is_listed and any(
            f in current and f.instance.state in RED and f.began < failure.began for f in behind
        )

    def _may_change_status(self, bug):
        if bug.is_open:
            require(bug.previous.resolution in FIXED, "overruled", "reopened", bug.id)
            return
        require(bug.previous.is_open, "overruled", "changed the resolution of", bug.id)
        writers = {comment.creator for comment in bug.comments}
        require(writers == {BOT}, "overruled", "closed", bug.id, "in which people work")

    # After a run that did its whole job, everything is accounted for.

    def run_begins(self):
        self._filed_for.clear()
        self.failures.look_at_files()
        for dag in self.world.dags.values():
            if not dag.removed:
                self._last_listed[dag.dag_id] = self.world.now

    def nothing_is_lost(self):
        current = self._current = self.failures.current()
        newest = {failure.name: failure for failure in current}
        for failure in current:
            how = self._account_for(failure, is_newest=newest[failure.name] is failure)
            require(how, "lost", failure)
            self.tally[how] += 1

    def _account_for(self, failure, *, is_newest):
        now, instance = self.world.now, failure.instance
        if instance and instance.run.dag.removed:
            # "It counts as recovered if it stays away for 7 days."
            away = now - self._last_listed[instance.run.dag.dag_id]
            if away > WEEK or not failure.was_seen:
                return "its DAG is gone"
        # "`lookback` bounds only what is newly discovered."
        failure.was_seen |= now - failure.began < WEEK or instance.state not in RED
        if not failure.was_seen:
            return "never seen"
        behind = self.failures.behind(failure)
        # Only the newest run's log is sure to be read.
        is_root = not behind and not (instance and instance.task.target)
        needs_cause = is_newest and is_root and failure.cause and failure.has_log
        if how := self._in_open_bug(failure, needs_cause) or self._decided(failure):
            return how
        if any(self._in_open_bug(each) or self._decided(each) for each in behind):
            return "blocked"
        return None

    def _in_open_bug(self, failure, needs_cause=False):
        for bug in self.about[failure.name].values():
            if not (bug.is_open and failure.name in self.reported[bug.id]):
                continue
            is_told = failure.owner in (None, bug.assigned_to, *bug.cc)
            has_cause = not needs_cause or failure.cause in self.causes[bug.id, failure.name]
            if is_told and (has_cause or kind_of(bug) == "overflow"):
                return f"an open {kind_of(bug)} bug"
        return None

    def _decided(self, failure):
        return next(self._decisions(failure), None)

    def _decisions(self, failure, *, surely=False):
        """Yield the resolution of each closed bug that covers this failure."""
        bugs = dict(self.about[failure.name])
        if failure.cause in SHARED_CAUSES and not surely:
            # "If people have closed it, their decision covers latecomers too."
            bugs |= {
                n: self.bugs[n]
                for (n, _), causes in self.causes.items()
                if failure.cause in causes and kind_of(self.bugs[n]) == "incident"
            }
        for bug in bugs.values():
            if not bug.is_open and kind_of(bug) != "overflow" and self._is_about(bug, failure):
                chain = self._duplicate_chain(bug, failure)
                if self._covers(chain, failure, surely):
                    yield "DUPLICATE" if bug.dupe_of else bug.resolution

    def _is_about(self, bug, failure):
        if bug.creator == BOT or (bug.id, failure.name) in self.causes:
            return True
        # "Somebody has filed or worked on it since 3 days before the failure began."
        its = [each for each in self._current if each.name == failure.name]
        since = min(each.began for each in [failure, *its])
        return closing_of(bug).when >= since - 3 * DAY

    def _duplicate_chain(self, bug, failure):
        chain = [bug]
        while chain[-1].dupe_of:
            chain.append(self.bugs[chain[-1].dupe_of])
        # "A duplicate counts as INVALID if the bot ... may not name the DAG there."
        fits = failure.is_confidential == (SECURE in chain[-1].groups)
        return chain if fits and kind_of(chain[-1]) != "overflow" else [bug]

    def _covers(self, chain, failure, surely):
        last = chain[-1]
        if last.is_open or closing_of(last).who == BOT:
            return False
        closed = max(closing_of(bug).when for bug in chain)
        causes = {c for bug in chain for c in self.causes.get((bug.id, failure.name), ())}
        if chain[0].id not in self.about[failure.name]:
            causes = {failure.cause}  # It is a latecomer.
        is_same = failure.cause in causes if failure.cause and causes else None
        if surely:
            return bool(is_same) and len(causes) == 1
        # Once its log has gone, nothing can tell that its cause was another.
        is_other = is_same is False and failure.has_log
        if last.resolution in FIXED:
            is_rerun = failure.cleared and failure.cleared > closed
            return not is_other and failure.began <= closed + HOUR and not is_rerun
        if any(failure in self.named[bug.id] for bug in chain):
            return True  # People declined a bug that asked them to clear what this had left red.
        if last.resolution == "WONTFIX" and (is_same or is_other):
            return is_same
        return self._had_begun(failure, closed)

    def _had_begun(self, failure, closed):
        """Say whether the task was failing by then, and did not succeed before this try."""
        if failure.began <= closed:
            return True
        earlier = (at for at in self.failures.beginnings[failure.name] if at <= closed)
        if not (last := max(earlier, default=None)):
            return False
        successes = self.failures.successes[failure.name]
        return not any(max(last, closed) < at < failure.began for at in successes)

    def nothing_is_left_open(self):
        """All is green, so the bot has closed its own bugs, and told people of theirs."""
        for bug in self.bugs.values():
            is_waiting = bug.is_open and self.reported[bug.id]
            require(not is_waiting, "left open", bug.id, self.reported[bug.id])
