"""The short phrases that every form of a report shares."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from triage.durations import format_duration
from triage.filing import Decision, Status, Write
from triage.grouping import grouped
from triage.model import Blocked, Finding, Occurrence, SetAside
from triage.reporting.report import Report, count_tasks
from triage.templating import wording_in
from triage.text import format_time, plural, some_of

_STATUS_WORDS: dict[Status, str] = {
    "new": "new",
    "ongoing": "ongoing",
    "fixed_not_cleared": "fixed but not cleared",
    "recovered": "recovered",
    "not_filed": "not filed",
}


def ago(moment: datetime, now: datetime) -> str:
    return f"{format_time(moment)} ({format_duration(now - moment)} ago)"


def status_words(status: Status) -> str:
    return _STATUS_WORDS[status]


def tally(decisions: Sequence[Decision]) -> str:
    """As in `3 problems, blocking 7 tasks`."""
    findings = [each.finding for each in decisions if each.finding]
    if not findings:
        return f"{len(decisions):,} recovered"
    blocked = count_tasks(each for finding in findings for each in finding.blocks)
    blocking = f", blocking {plural(blocked, 'task')}" if blocked else ""
    return plural(len(findings), "problem") + blocking


def headline(report: Report) -> str:
    if report.findings:
        return tally(report.plan.decisions)
    if not report.diagnosis.complete:
        return "No problem was found in what could be read"
    if report.selection.is_narrowed:
        return "No problem of their own in the chosen DAGs and owners"
    return "Nothing is broken"


def breakdown(report: Report) -> str:
    """As in `2 new, 1 ongoing`. Empty with no Bugzilla, which alone knows what is new."""
    counts = report.statuses if report.has_bugzilla else {}
    return ", ".join(f"{count:,} {status_words(status)}" for status, count in counts.items())


def caveat(report: Report) -> str:
    if report.diagnosis.complete:
        return ""
    return "Some of Airflow could not be read, so problems may be missing and nothing is resolved."


def closing(report: Report) -> str:
    changes = plural(len(report.plan.writes), "change")
    if report.written:
        return f"Made {changes} in Bugzilla."
    if report.has_bugzilla:
        return f"Dry run: nothing was written. `triage run` would make {changes} in Bugzilla."
    return "Dry run: nothing was written. No Bugzilla is set, so every problem shows as new."


def labels(finding: Finding | None) -> list[str]:
    if finding is None:
        return []
    possible = (
        finding.kind.replace("_", " "),
        finding.reason and finding.reason.replace("_", " "),
        finding.policy.tier and f"tier {finding.policy.tier}",
        finding.policy.confidential and "confidential",
        finding.paused and finding.reason != "paused" and "DAG paused",
    )
    return [label for label in possible if isinstance(label, str) and label]


def shown_status(decision: Decision, report: Report) -> str:
    """Empty with no Bugzilla, where `new` would be a guess."""
    return status_words(decision.status) if report.has_bugzilla else ""


def runs(occurrences: Sequence[Occurrence], most: int = 3) -> list[str]:
    """The latest runs, each with its map indexes and tries."""
    lines = []
    for run_id, in_run in grouped(occurrences, lambda each: each.run_id).items():
        last, details = in_run[-1], []
        if indexes := [str(each.map_index) for each in in_run if each.map_index >= 0]:
            details.append(f"map index {some_of(indexes, 5)}")
        if not run_id.startswith(last.run_type):
            details.append(last.run_type)
        if last.try_number:
            details.append(f"try {last.try_number}")
        lines.append(f"{run_id} ({', '.join(details)})" if details else run_id)
    earlier = [f"and {plural(len(lines) - most, 'earlier run')}"] if len(lines) > most else []
    return lines[::-1][:most] + earlier


def full_name(dag_id: str | None, task_id: str | None) -> str:
    return ".".join(filter(None, (dag_id, task_id)))


def blocked_name(blocked: Blocked) -> str:
    return (blocked.task_id or "its next runs") + (" (unconfirmed)" if blocked.unconfirmed else "")


def blocked_total(blocks: Sequence[Blocked]) -> str:
    dags, tasks = plural(len({each.dag_id for each in blocks}), "DAG"), count_tasks(blocks)
    return f"{plural(tasks, 'task')} in {dags}" if tasks else f"the runs of {dags}"


def blocked_by_dag(blocks: Sequence[Blocked], most: int | None = 8) -> list[str]:
    """A line for each owner and DAG, nearest first."""
    groups = list(grouped(blocks, lambda each: (each.dag_id, each.owner)).items())
    lines = [
        f"{dag} ({owner}): {some_of(map(blocked_name, some), 3)}"
        for (dag, owner), some in groups[:most]
    ]
    if rest := [each for _, some in groups[len(lines) :] for each in some]:
        lines.append(f"and {blocked_total(rest)} more; --format html or json lists them all")
    return lines


def set_aside_by_dag(set_aside: Sequence[SetAside]) -> list[str]:
    return [
        f"{some_of((full_name(each.dag_id, each.task_id) for each in some), 3)}: {rule}"
        for (_, rule), some in grouped(
            set_aside, lambda each: (each.dag_id, wording_in(None)(each.rule))
        ).items()
    ]


def write_title(write: Write) -> str:
    return "New bug" if write.action == "file" else f"Bug {write.bug_id}: {write.action}"


PHRASES: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        some_of,
        status_words,
        tally,
        headline,
        breakdown,
        caveat,
        closing,
        labels,
        shown_status,
        runs,
        full_name,
        blocked_name,
        blocked_total,
        blocked_by_dag,
        set_aside_by_dag,
        write_title,
    )
}
