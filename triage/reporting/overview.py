"""One line for each problem, which every form of a report opens with."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from triage.durations import format_duration
from triage.model import Subject
from triage.reporting.problems import Problem, count_tasks
from triage.reporting.public import Vetter
from triage.reporting.report import Report
from triage.text import plural


@dataclass(frozen=True, kw_only=True)
class Row:
    key: Subject | str
    name: str
    incident: str | None
    cause: str
    tier: int | None
    blocked: int  # Tasks.
    reach: str
    is_unconfirmed: bool
    owner: str
    since: datetime
    age: str
    status: str  # Empty with no Bugzilla, where `new` would be a guess.
    bug: int | None
    bug_url: str


def rows_of(report: Report) -> list[Row]:
    return [_row(problem, report) for problem in report.overview]


def public_rows_of(report: Report) -> list[Row | None]:
    """Return the rows with no log text. None stands for a problem that may only be counted."""
    vet = Vetter(report.plan.confidentiality, report.say, may_quote=False)

    def public(problem: Problem) -> Row | None:
        if any(map(report.plan.is_confidential, problem.decisions)):
            return None
        row = _row(problem, report)
        alone = None if problem.incident else problem.findings[0]
        cause = vet.cause_in_brief(problem.cause, alone) or _in_our_words(problem)
        return replace(row, cause=cause, owner=vet.owner(row.owner))

    return list(map(public, report.overview))


def _row(problem: Problem, report: Report) -> Row:
    blocks, bug = problem.blocks, problem.lead.bug
    owners = list(dict.fromkeys(finding.owner for finding in problem.findings))
    tasks = count_tasks(blocks)
    reach = plural(tasks, "task") if tasks else plural(len(blocks), "DAG")
    return Row(
        key=problem.key,
        name=problem.name,
        incident=problem.incident.id if problem.incident else None,
        cause=_cause(problem),
        tier=problem.tier,
        blocked=tasks,
        reach=reach if blocks else "",
        is_unconfirmed=any(blocked.unconfirmed for blocked in blocks),
        owner=plural(len(owners), "owner") if owners[1:] else owners[0],
        since=problem.since,
        age=format_duration(report.diagnosis.now - problem.since).split()[0],
        status=problem.status if report.has_bugzilla else "",
        bug=bug.id if bug else None,
        bug_url=bug.url if bug else "",
    )


def _cause(problem: Problem) -> str:
    """A verdict on a sensor says more than its log, which only tells that it gave up."""
    cause, finding = problem.cause, problem.findings[0]
    if cause is None or (finding.reason and not problem.incident):
        return _in_our_words(problem)
    # A label that names no system, such as `key not found`, says less than the log's line.
    is_telling = cause.label and (":" in cause.label or cause.shared_thing)
    line = re.sub(r"^(?:[a-z_]\w*\.)+(?=[A-Z])", "", cause.line)  # An exception's module.
    words = (cause.label if is_telling else line) or _in_our_words(problem)
    if cause.label and cause.shared_thing:
        words += f" ({cause.shared_thing.name})"
    count = 1 if problem.incident else len(finding.causes)
    return f"{count} causes: {words}" if count > 1 else words


def _in_our_words(problem: Problem) -> str:
    finding, cause = problem.findings[0], problem.cause
    if finding.reason or finding.kind != "failed":
        return (finding.reason or finding.kind).replace("_", " ")
    return f"{cause.kind} error" if cause and cause.kind != "unknown" else "cause unknown"
