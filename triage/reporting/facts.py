"""What a report says under each title, as labelled lines. Each form only lays them out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from jinja2 import Environment, pass_environment

from triage.durations import format_duration
from triage.filing import BugSummary, Decision, Write
from triage.model import Finding
from triage.reporting.phrases import ago, blocked_by_dag, blocked_total, runs
from triage.reporting.report import HeldUp
from triage.text import format_time, shorten

_LONGEST_NOTES = 400


@dataclass(frozen=True)
class Fact:
    label: str
    lines: tuple[str, ...] = ()
    # A quote is not the bot's own words, and a command must not be wrapped.
    style: Literal["words", "quote", "command"] = "words"
    url: str = ""
    link: str = ""  # What to call the URL, in forms that can name a link.


@pass_environment
def finding_facts(jinja: Environment, finding: Finding, now: datetime) -> Iterator[Fact]:
    if finding.verdict:
        yield Fact("Why", (jinja.call_filter("say", finding.verdict),))
    if cause := finding.cause:
        yield Fact("Cause", (f"{cause.line} [{cause.kind}]",), "quote")
        if cause.runbook:
            yield Fact("Runbook", url=cause.runbook, link="Open the runbook")
    yield _since(finding, now)
    if finding.occurrences:
        yield Fact("Runs", tuple(runs(finding.occurrences)))
    if finding.blocks:
        yield Fact("Blocks", (blocked_total(finding.blocks), *blocked_by_dag(finding.blocks)))
    if finding.notes:
        yield Fact("Notes", (shorten(finding.notes, _LONGEST_NOTES),), "quote")
    if finding.url:
        yield Fact("Look", url=finding.url, link="Open in Airflow")


def bug_facts(bug: BugSummary, now: datetime) -> Iterator[Fact]:
    reply = "no reply yet"
    if bug.last_reply_at:
        reply = f"last reply by {bug.last_reply_by}, {format_duration(now - bug.last_reply_at)} ago"
    age = f"{format_duration(now - bug.created)} old" if bug.created < now else "just filed"
    line = f"{bug.id}, {bug.resolution or bug.status}, {age}, assigned to {bug.assignee}, {reply}"
    yield Fact("Bug", (line,), url=bug.url, link="Open in Bugzilla")


@pass_environment
def decision_facts(jinja: Environment, decision: Decision, now: datetime) -> Iterator[Fact]:
    if decision.finding:
        yield from finding_facts(jinja, decision.finding, now)
    if recovery := decision.recovery:
        when = f", {ago(recovery.at, now)}" if recovery.at else ""
        yield Fact("Seen", (f"It {recovery.seen.replace('skipped', 'was skipped')}{when}.",))
    if decision.bug:
        yield from bug_facts(decision.bug, now)
    if decision.related:
        yield Fact("Related", (f"possibly bug {', '.join(map(str, decision.related))}",))
    yield Fact("Action", (f"{decision.action}: {decision.why}",))
    if decision.finding and (command := decision.finding.command):
        is_due = decision.status == "fixed_not_cleared"
        yield Fact("Now" if is_due else "Then", (command,), "command")


def held_up_facts(held_up: HeldUp, now: datetime) -> Iterator[Fact]:
    yield Fact("Owner", (held_up.finding.owner,))
    yield _since(held_up.finding, now)
    yield Fact("Blocks", tuple(blocked_by_dag(held_up.blocks, most=None)))
    if held_up.bug:
        yield from bug_facts(held_up.bug, now)


def write_facts(write: Write) -> Iterator[Fact]:
    yield Fact("Summary", (write.summary,), "quote")
    if write.action == "file":
        if write.product:
            yield Fact("In", (f"{write.product} :: {write.component}",))
        yield Fact("To", (", ".join(write.recipients) or "the component's default assignee",))
    yield Fact("Groups", (", ".join(write.groups) or "none: it is public",))


def _since(finding: Finding, now: datetime) -> Fact:
    lines = [ago(finding.since, now)]
    if finding.last_success:
        later = ", in a later run" if finding.passing_again else ""
        lines.append(f"last success {format_time(finding.last_success)}{later}")
    return Fact("Since", tuple(lines))


FACTS: dict[str, Callable[..., Any]] = {
    f.__name__: f for f in (finding_facts, bug_facts, decision_facts, held_up_facts, write_facts)
}
