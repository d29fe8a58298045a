"""What of a finding may be shown outside Airflow: in a bug, the digest or the job's log."""

from collections.abc import Callable

from triage.filing.confidentiality import STAND_IN, Confidentiality, words_of
from triage.model import Blocked, Cause, Finding, Message
from triage.reporting.markup import bare_link, clean
from triage.text import shorten

MOST_LOG_LINES = 40
LONGEST_LOG_LINE = 400

Say = Callable[[Message | None], str]


class Vetter:
    """Passes each value only if its readers may see it, and remembers the words that it passed.

    The scrubbing of the finished text leaves those words alone, so it cannot wreck a public id,
    command or link.
    """

    def __init__(self, confidentiality: Confidentiality, say: Say, *, may_quote: bool) -> None:
        self.confidentiality = confidentiality
        self.say = say
        self.may_quote = may_quote
        self.passed: set[str] = set()

    def public(self, text: str) -> str:
        """Pass what is known to be public."""
        self.passed.update(words_of(text), words_of(bare_link(text)))
        return text

    def name(self, text: str | None) -> str | None:
        """Pass a class, a label, a file, a field or a person, or else return None."""
        return self.public(text) if text and self.confidentiality.scrub(text) == text else None

    def owner(self, owner: str) -> str:
        is_hidden = self.confidentiality.hides_owner(owner)
        return self.confidentiality.scrub(owner) if is_hidden else self.public(owner)

    def run_id(self, run_id: str) -> str:
        """A run that another DAG triggered may be named after it."""
        return STAND_IN if self.confidentiality.may_name_a_dag(run_id) else self.public(run_id)

    def link(self, url: str | None) -> str | None:
        return self.public(url) if url and not self.confidentiality.hides_link(url) else None

    def message(self, message: Message | None, finding: Finding | None = None) -> str | None:
        """Return it in words, or None if it speaks of something confidential."""
        confidentiality = self.confidentiality
        is_hidden = confidentiality.hides_message(message, finding.dag_id if finding else None)
        if message and (is_hidden or (finding and self.awaits_a_secret(finding))):
            return None
        return self.public(self.say(message))

    def awaits_a_secret(self, finding: Finding) -> bool:
        return any(map(self.confidentiality.names_a_dag, finding.awaits))

    def hides_blocked(self, blocked: Blocked) -> bool:
        """A sensor is often named after the task that it awaits."""
        confidentiality = self.confidentiality
        awaits_a_secret = any(confidentiality.names_a_dag(dag_id) for dag_id, _ in blocked.via)
        return awaits_a_secret or confidentiality.hides_task(blocked.dag_id, blocked.task_id or "")

    def cause_in_brief(self, cause: Cause | None, finding: Finding | None = None) -> str | None:
        """Return a few words. A sensor's log tells only that it gave up, so its reason wins."""
        reason = finding.reason.replace("_", " ") if finding and finding.reason else None
        if cause is None or (reason and finding and finding.awaits):
            return reason
        exception = (cause.exception or "").rpartition(".")[2]
        return self.name(cause.label) or self.name(exception) or reason

    def quoted(self, text: str) -> str:
        """Scrub text from Airflow, and only then shorten it: half a name is not recognised."""
        if not self.may_quote:
            return ""
        lines = [
            # A line that names a confidential DAG may also name tasks of it that are not known.
            self.say(Message("bug.confidential_line"))
            if self.confidentiality.names_a_dag(line)
            else shorten(self.confidentiality.scrub(line, self.passed), LONGEST_LOG_LINE)
            for line in clean(text).strip("\n").split("\n")
        ]
        if len(lines) > MOST_LOG_LINES:  # The error is usually at the end.
            head = MOST_LOG_LINES // 4
            lines[head : head - MOST_LOG_LINES + 1] = ["[...]"]
        return "\n".join(lines)
