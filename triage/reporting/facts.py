"""What a report says under each title, as labelled lines. Each form only lays them out."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from jinja2 import Environment, pass_environment

from triage.durations import format_duration
from triage.filing import BugSummary, Decision, Write
from triage.model import Blocked, Cause, Finding, Message
from triage.redaction import redact
from triage.reporting.causes import causes_seen, next_step
from triage.reporting.phrases import (
    ago,
    blocked_by_dag,
    blocked_total,
    full_name,
    members_by_owner,
    runs,
    seen_in,
    what_changed,
)
from triage.reporting.problems import Problem
from triage.reporting.report import HeldUp
from triage.text import format_time, plural, shorten, some_of

_LONGEST_NOTES = 400
_LONGEST_REPLY = 200
_MOST_CAUSES = 5
_DOES = {
    "file": "files a bug",
    "comment": "comments",
    "reopen": "reopens the bug",
    "resolve": "resolves the bug",
}


@dataclass(frozen=True)
class Fact:
    label: str
    lines: tuple[str, ...] = ()
    # A quote is not the bot's own words, and a command must not be wrapped.
    style: Literal["words", "quote", "command"] = "words"
    url: str = ""
    link: str = ""  # What to call the URL, in forms that can name a link.
    excerpt: str = ""  # The log around a cause, for forms that can fold it away.


@pass_environment
def finding_facts(
    jinja: Environment, finding: Finding, now: datetime, is_fixed: bool = False
) -> Iterator[Fact]:
    if finding.verdict:
        yield Fact("Why", (jinja.call_filter("say", finding.verdict),))
    causes = causes_seen(finding)
    for cause, occurrences in causes[:_MOST_CAUSES]:
        yield from _cause_facts(cause, seen_in(occurrences) if causes[1:] else "")
    if changes := finding.changed:
        url = changes.compare_url or (changes.first_bad and changes.first_bad.url) or ""
        url = url if changes.last_good != changes.first_bad else ""
        yield Fact("Changed", tuple(what_changed(changes)), url=url, link="See the change")
    yield _since(finding, now)
    if finding.occurrences:
        yield Fact("Runs", tuple(runs(finding.occurrences)))
    if finding.tier_from:
        yield Fact("Tier", (f"{finding.policy.tier}, because it blocks {finding.tier_from}",))
    yield from _blocks_facts(finding.blocks)
    if finding.same_cause_as:
        titles = some_of((subject.title for subject in finding.same_cause_as), 5)
        yield Fact("Like", (f"{titles}, with the same cause",))
    if finding.notes:
        yield Fact("Notes", (shorten(finding.notes, _LONGEST_NOTES),), "quote")
    if finding.url:
        yield Fact("Look", url=finding.url, link="Open in Airflow")
    if finding.source_url:
        yield Fact("Source", url=finding.source_url, link="Open the source")
    yield Fact("Next", (jinja.call_filter("say", next_step(finding, is_fixed=is_fixed)),))


def _cause_facts(cause: Cause, where: str = "") -> Iterator[Fact]:
    yield Fact("Cause", (f"{cause.line} [{cause.kind}]",), "quote", excerpt=cause.excerpt)
    if places := [*filter(None, [cause.location, where])]:
        yield Fact("Where", (", ".join(places),))
    if cause.runbook:
        yield Fact("Runbook", url=cause.runbook, link="Open the runbook")


def _blocks_facts(blocks: Sequence[Blocked]) -> Iterator[Fact]:
    if blocks:
        yield Fact("Blocks", (blocked_total(blocks), *blocked_by_dag(blocks)))
    echoes = [
        f"{full_name(blocked.dag_id, blocked.task_id)} ran anyway and failed: {blocked.cause.line}"
        for blocked in blocks
        if blocked.cause
    ]
    if echoes:
        yield Fact("Also", tuple(echoes[:_MOST_CAUSES]), "quote")


def bug_facts(bug: BugSummary, now: datetime) -> Iterator[Fact]:
    age = f"{format_duration(now - bug.created)} old" if bug.created < now else "just filed"
    state = (bug.resolution or bug.status) + (f" by {bug.resolved_by}" if bug.resolved_by else "")
    line = f"{bug.id}, {state}, {age}, assigned to {bug.assignee}"
    if not bug.last_reply_at and bug.created < now:
        line += ", no reply yet"
    yield Fact("Bug", (line,), url=bug.url, link="Open in Bugzilla")
    if bug.last_reply_at:
        said = textwrap.shorten(redact(bug.last_reply), _LONGEST_REPLY, placeholder=" ...")
        ago = format_duration(now - bug.last_reply_at)
        yield Fact("Reply", (f"{bug.last_reply_by}, {ago} ago: {said}".rstrip(": "),))


@pass_environment
def decision_facts(jinja: Environment, decision: Decision, now: datetime) -> Iterator[Fact]:
    is_fixed = decision.status == "fixed_not_cleared"
    if finding := decision.finding:
        yield from finding_facts(jinja, finding, now, is_fixed)
        if finding.command:
            yield Fact("Now" if is_fixed else "Then", (finding.command,), "command")
    if recovery := decision.recovery:
        when = f", {ago(recovery.at, now)}" if recovery.at else ""
        yield Fact("Seen", (f"It {recovery.seen.replace('skipped', 'was skipped')}{when}.",))
    yield from _filing_facts(decision, now)


@pass_environment
def incident_facts(jinja: Environment, problem: Problem, now: datetime) -> Iterator[Fact]:
    assert problem.incident
    say, incident = jinja.filters["say"], problem.incident
    yield Fact("Why", (say(incident.evidence),))
    if incident.cause:
        yield from _cause_facts(incident.cause)
    yield Fact("Since", (ago(problem.since, now),))
    tasks = sum(bool(finding.task_id) for finding in problem.findings)
    total = [plural(tasks, "task")] if tasks else []
    yield Fact("Broken", (*total, *members_by_owner(problem.findings)))
    yield from _blocks_facts(problem.blocks)
    if url := problem.findings[0].url:
        yield Fact("Look", url=url, link="Open one of them in Airflow")
    is_fixed = problem.status == "fixed_not_cleared"
    yield Fact("Next", (say(Message("report.only_clear" if is_fixed else "report.fix_once")),))
    if incident.command:
        yield Fact("Now" if is_fixed else "Then", (incident.command,), "command")
    yield from _filing_facts(problem.lead, now)


def _filing_facts(decision: Decision, now: datetime) -> Iterator[Fact]:
    """What the bot does takes a few words. Only doing nothing needs its reason."""
    if decision.bug:
        yield from bug_facts(decision.bug, now)
    if decision.related:
        yield Fact("Related", (f"possibly bug {', '.join(map(str, decision.related))}",))
    if decision.action != "none":
        yield Fact("Bot", (_DOES[decision.action],))
    elif decision.why.name not in ("no_news", "count_is_not_due"):
        yield Fact("Bot", (str(decision.why),))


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
    if finding.failure_rate and finding.failure_rate[0] and finding.failure_rate[1] > 1:
        lines.append("failed in {} of the last {} runs".format(*finding.failure_rate))
    return Fact("Since", tuple(lines))


FACTS: dict[str, Callable[..., Any]] = {
    f.__name__: f
    for f in (finding_facts, bug_facts, decision_facts, incident_facts, held_up_facts, write_facts)
}
