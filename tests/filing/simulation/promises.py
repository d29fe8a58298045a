"""The bot's promises, checked on the stand-in's own data without any of the bot's code."""

import re

from tests.builders import DAY, HOUR
from tests.filing.desk import BOT, SECURE
from tests.filing.simulation.fleet import LOG_TEXT, OUTAGE, OWNERS, SECRET_DAG, SECRETS

FIXED = ("FIXED", "WORKSFORME")


def reports(bug):
    """(task, fingerprints) for each time that the bot reported a task in the bug."""
    return [
        (f"{dag}.{task}", set(re.findall(r"\d:[0-9a-f]{12}", rest)))
        for comment in bug.comments
        if comment.creator == BOT and not is_overflow(bug)
        for dag, task, rest in re.findall(r" task/(\w+)/(\w+)(\S+)", comment.text)
    ]


def causes_in(bug, title):
    return {cause for task, causes in reports(bug) if task == title for cause in causes}


def tasks_in(bug):
    named = re.findall(r"^Airflow task (\S+) failed", bug.summary) if bug.creator != BOT else []
    return {*named, *(title for title, _ in reports(bug))}


def is_incident(bug):
    return " group=incident-" in bug.comments[0].text


def is_overflow(bug):
    return " group=overflow-" in bug.comments[0].text


def resolution_of(bug):
    return [each for each in bug.history if each.field_name == "resolution"][-1]


class Promises:
    def __init__(self, desk, fleet):
        self.desk = desk
        self.fleet = fleet
        self.declined = set()  # The failures that a person has decided to leave red.
        self.diagnosis = None  # That of the run which is writing.
        self.last_failure = {}  # Of each task, as far as a finished run has seen.

    def watching(self, handle):
        """Check each of the bot's writes as it is made."""

        def checked(request):
            writes = len(self.desk.site.writes)
            response = handle(request)
            if len(self.desk.site.writes) > writes:
                found = re.search(r"/bug/(\d+)", request.url.path)
                self._check_write(self.desk.bugs[int(found[1]) if found else max(self.desk.bugs)])
            return response

        return checked

    def nothing_is_missed(self, diagnosis):
        findings = {finding.title: finding for finding in diagnosis.findings}
        for title, task in self.fleet.tasks.items():
            # The bot runs daily, so it has seen each of the world's failures, however old.
            for failure in task.red:
                about = [bug for bug in self.desk.bugs.values() if self._holds(bug, title)]
                key, is_seen = (title, failure), title in findings
                if any(self._is_declined(bug, title, failure) for bug in about):
                    self.declined.add(key)
                is_seen = is_seen and failure in findings[title].occurrences
                assert key in self.declined or is_seen, f"lost: {title} {failure}"
                is_held = any(self._accounts_for(bug, title, failure) for bug in about)
                assert key in self.declined or is_held, f"missed: {title} {failure}"
        for finding in diagnosis.findings:
            about = [bug for bug in self.desk.bugs.values() if self._holds(bug, finding.title)]
            about = [bug for bug in about if finding.title in tasks_in(bug)]
            is_open = any(self._original(bug).is_open for bug in about)
            if finding.kind == "failed" and is_open:
                self.last_failure[finding.title] = finding.latest

    def nothing_is_left_open(self):
        for bug in self.desk.bugs.values():
            assert not (bug.is_open and self._is_untouched(bug)), f"left open: {bug.id}"

    def _holds(self, bug, title):
        may = SECURE in bug.groups or SECRET_DAG not in title
        return may and (title in tasks_in(bug) or (is_incident(bug) and not bug.is_open))

    def _original(self, bug):
        return self._original(self.desk.bugs[bug.dupe_of]) if bug.dupe_of else bug

    def _accounts_for(self, bug, title, failure):
        original = self._original(bug)
        if original.is_open:
            fingerprint = failure.cause and failure.cause.fingerprint
            is_told = not fingerprint or fingerprint in causes_in(original, title)
            is_reported = title in (task for task, _ in reports(original))
            return is_reported and is_told and self._reaches(OWNERS[title], original)
        closing = resolution_of(original)
        closed = max(resolution_of(bug).when, closing.when)
        is_rerun = failure.was_cleared and failure.began > closed
        is_old = failure.began <= closed + HOUR and not is_rerun
        is_fixed = original.resolution in FIXED and closing.who != BOT
        return is_fixed and is_old and self._is_its_cause(bug, title, failure) is not False

    def _is_declined(self, bug, title, failure):
        original = self._original(bug)
        if original.resolution in ("", *FIXED):
            return False
        closed = max(resolution_of(bug).when, resolution_of(original).when)
        if failure.began <= closed and title in tasks_in(bug):
            return True
        if (is_its_cause := self._is_its_cause(bug, title, failure)) is False:
            return False
        has_passed = any(closed < at < failure.began for at in self.fleet.tasks[title].successes)
        return not has_passed or (original.resolution == "WONTFIX" and is_its_cause)

    def _is_its_cause(self, bug, title, failure):
        """Return None with nothing to compare. A failure with no log has the latest cause."""
        causes = causes_in(bug, title) | causes_in(self._original(bug), title)
        if title not in tasks_in(bug):
            causes = {OUTAGE.fingerprint}
        # People may have cleared the task since the run that is writing looked at it.
        red = self.fleet.tasks[title].red or next(
            finding.occurrences for finding in self.diagnosis.findings if finding.title == title
        )
        cause = failure.cause or red[-1].cause
        return cause.fingerprint in causes if cause and causes else None

    def _reaches(self, owner, bug):
        has_left = any(owner in each.removed for each in bug.history if each.field_name == "cc")
        return owner not in self.desk.site.users or owner in (*bug.cc, bug.assigned_to) or has_left

    def _check_write(self, bug):
        self._nothing_leaks(bug)
        if bug.previous is None:
            self._is_not_filed_twice(bug)
            return
        self._is_not_a_repeat(bug)
        for change in bug.history[len(bug.previous.history) :]:
            is_addition = change.field_name == "cc" and not change.removed
            is_move = change.field_name in ("status", "resolution", "cf_last_resolved")
            is_question = change.field_name == "flagtypes.name"
            assert is_addition or is_move or is_question, f"undone: {change}"
        if bug.resolution != bug.previous.resolution:
            assert bug.is_open != bug.previous.is_open, f"undone: resolution of {bug.id}"
            (self._may_reopen if bug.is_open else self._may_resolve)(bug)
        elif not bug.is_open:
            closed = resolution_of(bug).when
            since = (c.text for c in bug.comments if c.creator == BOT and c.creation_time > closed)
            reminded = re.findall(r" (task/\w+/\w+);\S*;reminded", " ".join(since))
            is_reminder = bug.resolution in FIXED and ";reminded" in bug.comments[-1].text
            is_once = len(reminded) == len(set(reminded)) or self._has_duplicates(bug)
            assert is_reminder and is_once, f"nagged in closed bug {bug.id}"

    def _has_duplicates(self, bug):
        return any(each.dupe_of == bug.id for each in self.desk.bugs.values())

    def _nothing_leaks(self, bug):
        if SECURE not in bug.groups:
            said = [each.text for each in bug.comments if each.creator == BOT]
            text = " ".join([bug.summary, *bug.aliases, *bug.cc, bug.assigned_to, *said])
            assert not any(secret in text for secret in (*SECRETS, LOG_TEXT)), f"leaked: {text}"

    def _is_not_filed_twice(self, new):
        def groups(bug):
            titles = {title for title, _ in reports(bug)[:1] if not is_incident(bug)}
            return {(t.partition(".")[0], OWNERS[t], SECRET_DAG in t) for t in titles}

        for bug in self.desk.bugs.values():
            if bug is new or not bug.is_open or self._appeared_during_the_run(bug):
                continue
            shared = {
                title
                for title, _ in reports(new)
                if title in (task for task, _ in reports(bug))
                and (SECURE in bug.groups or SECRET_DAG not in title)
                and not (is_incident(bug) and not self._is_a_member(title))
                and not (bug.creator != BOT and " well)" in " ".join(c.text for c in bug.comments))
            }
            are_alike = is_incident(bug) and is_incident(new) and self._side(bug) == self._side(new)
            assert not are_alike, f"two incidents: {new.id}"
            assert not shared, f"filed twice: {bug.id} and {new.id}"
            if bug.creator == BOT:
                assert not groups(bug) & groups(new), f"one group twice: {bug.id} and {new.id}"

    def _side(self, incident):
        return SECRET_DAG in incident.comments[0].text

    def _is_a_member(self, title):
        return any(f.title == title and f.incident for f in self.diagnosis.findings)

    def _appeared_during_the_run(self, bug):
        """A person filed or reopened it after the bot's search."""
        openings = [(bug.creator, bug.creation_time)]
        openings += [(e.who, e.when) for e in bug.history if e.field_name == "resolution"]
        who, when = openings[-1]
        return who != BOT and when >= self.diagnosis.now

    def _is_not_a_repeat(self, bug):
        *earlier, new = [each for each in bug.comments if each.creator == BOT]
        assert not earlier or earlier[-1].text != new.text, f"repeated in {bug.id}: {new.text}"
        paragraphs = re.findall(r"^(?:Airflow task|The DAG|The bot|Broken|There).*", new.text, re.M)
        has_more = re.search(r" told=| escalated|;see=", new.text)
        if (
            paragraphs
            and all("since the last report" in each for each in paragraphs)
            and not has_more
        ):
            tasks = re.findall(r" task/\w+/\w+;", new.text)
            told = [max(c.creation_time for c in earlier if task in c.text) for task in tasks]
            assert new.creation_time - min(told) >= 7 * DAY, f"nagged in {bug.id}"

    def _may_reopen(self, bug):
        closing = resolution_of(bug.previous)
        assert closing.added in FIXED, f"undone: {closing}"
        assert self.desk.now - closing.when <= 7 * DAY + HOUR, f"reopened late: {bug.id}"
        named = [f for f in self.diagnosis.findings if f.title in tasks_in(bug)]
        failures = [(f.title, failure) for f in named for failure in f.occurrences]
        is_uncovered = not all(self._accounts_for(bug.previous, *each) for each in failures)
        assert is_uncovered or self._has_duplicates(bug), f"flapped: {bug.id}"

    def _may_resolve(self, bug):
        assert self._is_untouched(bug), f"undone: people's work on {bug.id}"
        text = "\n".join(each.text for each in bug.comments[:-1]).rpartition(" well)")[2]
        tasks = {f"{dag}.{task}" for dag, task in re.findall(r" task/(\w+)/(\w+);", text)}
        if is_incident(bug) or is_overflow(bug):  # Their tasks may have moved on.
            others = [each for each in self.desk.bugs.values() if each is not bug]
            tasks -= {title for each in others for title in tasks_in(each)}
        unread = {subject.title for subject in self.diagnosis.uncertain}
        assert not tasks & unread, f"resolved on a partial view: {bug.id}"
        assert not tasks & {f.title for f in self.diagnosis.findings}, f"not well: {bug.id}"
        if any(each.field_name == "resolution" for each in bug.previous.history):
            for title in tasks & self.last_failure.keys():
                assert self.desk.now - self.last_failure[title] >= 7 * DAY, f"flapped: {bug.id}"

    def _is_untouched(self, bug):
        people = {each.creator for each in bug.comments}
        work = ("assigned_to", "status", "resolution")
        people |= {each.who for each in bug.history if each.field_name in work}
        return people == {BOT}
