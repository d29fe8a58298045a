"""The short phrases that every form of a report shares."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import starmap
from typing import Any

from triage.durations import format_duration
from triage.filing import Decision, Status, Write
from triage.grouping import grouped
from triage.model import Blocked, Changes, DagVersion, Finding, Occurrence, SetAside
from triage.reporting.problems import count_tasks
from triage.reporting.report import Report
from triage.text import format_time, plural, shorten, some_of


def ago(moment: datetime, now: datetime) -> str:
    return f"{format_time(moment)} ({format_duration(now - moment)} ago)"


def status_words(status: Status) -> str:
    return status.replace("fixed_", "fixed but ").replace("_", " ")


def tally(decisions: Sequence[Decision]) -> str:
    """Count them, as in `3 problems, blocking 7 tasks`."""
    findings = [decision.finding for decision in decisions if decision.finding]
    if not findings:
        return f"{len(decisions):,} recovered"
    blocked = count_tasks(blocked for finding in findings for blocked in finding.blocks)
    blocking = f", blocking {plural(blocked, 'task')}" if blocked else ""
    count = len({finding.incident or finding.subject for finding in findings})
    return plural(count, "problem") + blocking


def headline(report: Report) -> str:
    if report.findings:
        return tally(report.plan.decisions)
    if not report.diagnosis.complete:
        return "No problem was found in what could be read"
    if report.selection.is_narrowed:
        return "No problem of their own in the chosen DAGs and owners"
    return "Nothing is broken"


def breakdown(report: Report) -> str:
    """Count by status, as in `2 new, 1 ongoing`. Only Bugzilla can say what is new."""
    counts = report.problem_statuses if report.has_bugzilla else {}
    return ", ".join(f"{count:,} {status_words(status)}" for status, count in counts.items())


def caveat(report: Report) -> str:
    if report.diagnosis.complete:
        return ""
    return (
        "Some of Airflow could not be read, so problems may be missing or not brought up to date."
    )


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
        finding.reason != "no_task_ran" and finding.kind.replace("_", " "),  # That run is green.
        finding.reason and finding.reason.replace("_", " "),
        finding.policy.tier and f"tier {finding.policy.tier}",
        finding.policy.confidential and "confidential",
        finding.paused and finding.reason != "paused" and "DAG paused",
    )
    return [label for label in possible if isinstance(label, str) and label]


def shown_status(decision: Decision, report: Report) -> str:
    """Return "" with no Bugzilla, where `new` would be a guess."""
    return status_words(decision.status) if report.has_bugzilla else ""


def runs(occurrences: Sequence[Occurrence], most: int = 3) -> list[str]:
    """List the latest runs, each with its map indexes and tries."""
    lines = []
    for run_id, in_run in grouped(occurrences, lambda occurrence: occurrence.run_id).items():
        last, details = in_run[-1], []
        if indexes := map_indexes(in_run):
            details.append(indexes)
        if not run_id.startswith(last.run_type):
            details.append(last.run_type)
        if last.started_by:
            details.append(f"started by {last.started_by}")
        if last.note:
            details.append(f'note "{shorten(last.note, 200)}"')
        if last.try_number:
            details.append(f"try {last.try_number}")
        lines.append(f"{run_id} ({', '.join(details)})" if details else run_id)
    earlier = [f"and {plural(len(lines) - most, 'earlier run')}"] if len(lines) > most else []
    return lines[::-1][:most] + earlier


def map_indexes(occurrences: Sequence[Occurrence]) -> str:
    """List them with Airflow's names for them, as in `map index 0 (emea), 2 (apac)`."""
    names = {red.map_index: red.map_label for red in occurrences if red.map_index >= 0}
    indexes = [f"{index} ({name})" if name else str(index) for index, name in names.items()]
    return f"map index {some_of(indexes, 5)}" if indexes else ""


def seen_in(occurrences: Sequence[Occurrence]) -> str:
    """Say where one of a task's several causes showed."""
    run_ids = list(dict.fromkeys(red.run_id for red in occurrences))
    in_runs = f"in {some_of(reversed(run_ids), 1)}" if run_ids else ""
    return " ".join(filter(None, [map_indexes(occurrences), in_runs]))


def what_changed(changes: Changes) -> list[str]:
    good, bad, lines = changes.last_good, changes.first_bad, []
    if good and bad:
        code = f"passed on {_version(good)}, failed on {_version(bad)}"
        lines.append("the DAG has not changed since the last success" if good == bad else code)
    if changes.fields:
        lines.append(f"rendered fields that differ: {some_of(changes.fields, 8)}")
    return lines or ["no rendered field differs from the last success, apart from dates"]


def _version(version: DagVersion) -> str:
    return f"commit {version.commit[:10]}" if version.commit else f"version {version.number}"


def no_longer_broken(report: Report) -> dict[str, list[str]]:
    """Return the last sections of a report, by title."""
    sections = {"Recovered": report.recovered, "Gone from Airflow": report.gone}
    return {title: _by_bug(some, report) for title, some in sections.items() if some}


def _by_bug(decisions: Sequence[Decision], report: Report, most: int = 8) -> list[str]:
    by_bug = grouped(decisions, lambda decision: decision.bug and decision.bug.id)
    lines = []
    for bug_id, (first, *others) in list(by_bug.items())[:most]:
        names = some_of((decision.subject.title for decision in (first, *others)), 2)
        if first.recovery and not others:
            names += " " + first.recovery.seen.replace("skipped", "was skipped")
        if first.action == "resolve":
            outcome = "is resolved" if report.written else "would be resolved"
        else:
            outcome = "is closed" if first.bug and first.bug.resolution else "stays open"
        lines.append(f"{names}; bug {bug_id} {outcome}")
    rest = sum(map(len, list(by_bug.values())[most:]))
    return [*lines, f"and {rest:,} more; --format json lists them all"] if rest else lines


def members_by_owner(findings: Sequence[Finding], most: int | None = 8) -> list[str]:
    """Return a line for each owner in an incident, the worst hit first."""

    def dag(name: str, in_dag: list[Finding]) -> str:
        if most and len(findings) > 30:
            return f"{name} ({len(in_dag):,})"
        return some_of((finding.title for finding in in_dag), 3 if most else len(in_dag))

    by_owner = grouped(findings, lambda finding: finding.owner)
    lines = []
    for owner in sorted(by_owner, key=lambda owner: (-len(by_owner[owner]), owner))[:most]:
        dags = list(starmap(dag, grouped(by_owner[owner], lambda f: f.subject.name).items()))
        lines.append(f"{owner}: {some_of(dags, 3 if most else len(dags))}")
    if rest := len(by_owner) - len(lines):
        lines.append(f"and {plural(rest, 'more owner')}")
    return lines


def full_name(dag_id: str | None, task_id: str | None) -> str:
    return ".".join(filter(None, (dag_id, task_id)))


def blocked_name(blocked: Blocked) -> str:
    return (blocked.task_id or "its next runs") + (" (unconfirmed)" if blocked.unconfirmed else "")


def blocked_total(blocks: Sequence[Blocked]) -> str:
    dags, tasks = plural(len({blocked.dag_id for blocked in blocks}), "DAG"), count_tasks(blocks)
    total = f"{plural(tasks, 'task')} in {dags}" if tasks else f"the runs of {dags}"
    doubted = count_tasks(blocked for blocked in blocks if blocked.unconfirmed)
    return f"{total} ({'all' if doubted == tasks else doubted} unconfirmed)" if doubted else total


def blocked_by_dag(blocks: Sequence[Blocked], most: int | None = 8) -> list[str]:
    """Return a line for each owner and DAG, nearest first."""
    groups = list(grouped(blocks, lambda blocked: (blocked.dag_id, blocked.owner)).items())
    lines = [
        f"{dag} ({owner}): {some_of(map(blocked_name, some), 3)}"
        for (dag, owner), some in groups[:most]
    ]
    if rest := [blocked for _, some in groups[len(lines) :] for blocked in some]:
        lines.append(f"and {blocked_total(rest)} more; --format html or json lists them all")
    return lines


def set_aside_by_dag(set_aside: Sequence[SetAside]) -> list[str]:
    by_rule = grouped(set_aside, lambda aside: (aside.dag_id, str(aside.rule)))
    return [
        f"{some_of((full_name(task.dag_id, task.task_id) for task in tasks), 3)}: {rule}"
        for (_, rule), tasks in by_rule.items()
    ]


def write_title(write: Write) -> str:
    return "New bug" if write.action == "file" else f"Bug {write.bug_id}: {write.verb}"


PHRASES: dict[str, Callable[..., Any]] = {
    f.__name__: f
    for f in (
        *(status_words, tally, headline, breakdown, caveat, closing, labels, shown_status, runs),
        *(full_name, blocked_name, blocked_total, blocked_by_dag, set_aside_by_dag, write_title),
        no_longer_broken,
        members_by_owner,
    )
}
