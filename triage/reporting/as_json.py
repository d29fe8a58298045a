"""The JSON form of a report, which programs rely on."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any, get_args

from triage.filing import Decision, Status
from triage.model import Blocked, Cause, Finding, FindingKind, Message, Occurrence, Scope
from triage.reporting.report import Report

# What a recovered subject was, as far as its record says.
_KIND_OF_SCOPE: dict[Scope, FindingKind] = {
    "task": "failed",
    "runs": "run_failed",
    "schedule": "overdue",
    "file": "import_error",
    "platform": "platform",
}
_WRITE_FIELDS = ("action", "summary", "body", "product", "component", "groups", "recipients")


def report_json(report: Report, *, show_bugs: bool) -> dict[str, Any]:
    writes = [
        {name: getattr(write, name) for name in _WRITE_FIELDS} | {"bug": write.bug_id}
        for write in report.plan.writes
    ]
    return {
        "complete": not report.problems,
        "time": report.diagnosis.now,
        "dry_run": not report.written,
        "airflow": {"url": report.airflow_url, "version": report.airflow_version},
        "totals": totals_json(report),
        "groups": [
            {
                "owner": group.owner,
                "dag_id": group.dag_id,
                "findings": [_decision(decision, report) for decision in group.decisions],
            }
            for group in report.groups
        ],
        "blocked_by_others": [
            {
                "dag_id": held.finding.dag_id,
                "task_id": held.finding.task_id,
                "name": held.finding.title,
                "owner": held.finding.owner,
                "bug": held.bug.id if held.bug else None,
                "blocks": _blocks(held.blocks),
            }
            for held in report.held_up
        ],
        "set_aside": [vars(aside) | {"rule": str(aside.rule)} for aside in report.set_aside],
        "problems": [*report.gaps, *map(report.say, report.plan.problems)],
        "requests": dict(report.requests),
    } | ({"writes": writes} if show_bugs else {})


def totals_json(report: Report) -> dict[str, int]:
    return {
        "findings": len(report.findings),
        "blocked": report.blocked_count,
        **{status: report.statuses.get(status, 0) for status in get_args(Status)},
        "writes": len(report.plan.writes),
    }


def cause_json(cause: Cause | None) -> dict[str, Any] | None:
    names = ("line", "kind", "exception", "fingerprint", "runbook")
    return {name: getattr(cause, name) for name in names} if cause else None


def _occurrence_json(occurrence: Occurrence) -> dict[str, Any]:
    return {
        "run_id": occurrence.run_id,
        "run_type": occurrence.run_type,
        "date": occurrence.logical_date,
        "at": occurrence.at,
        "state": occurrence.state,
        "map_index": occurrence.map_index,
        "tries": occurrence.try_number,
        "url": occurrence.url,
    }


def finding_json(finding: Finding, say: Callable[[Message | None], str]) -> dict[str, Any]:
    return {
        "task_id": finding.task_id,
        "name": finding.title,
        "kind": finding.kind,
        "reason": finding.reason,
        "verdict": say(finding.verdict) or None,
        "tier": finding.policy.tier,
        "confidential": finding.policy.confidential,
        "since": finding.since,
        "last_success": finding.last_success,
        "runs": list(dict.fromkeys(occurrence.run_id for occurrence in finding.occurrences)),
        "instances": list(map(_occurrence_json, finding.occurrences)),
        "cause": cause_json(finding.cause),
        "excerpt": finding.cause.excerpt if finding.cause else None,
        "notes": finding.notes or None,
        "url": finding.url,
        "command": finding.command,
        "blocks": _blocks(finding.blocks),
    }


def _decision(decision: Decision, report: Report) -> dict[str, Any]:
    finding, bug, recovery = decision.finding, decision.bug, decision.recovery
    about = finding_json(finding, report.say) if finding else _recovered(decision, report)
    details = {k: v for k, v in vars(bug).items() if k not in ("id", "url")} if bug else None
    return about | {
        "status": decision.status,
        "action": decision.action,
        "why": str(decision.why),
        "recovery": asdict(recovery) if recovery else None,
        "bug": bug.id if bug else None,
        "bug_url": bug.url if bug else None,
        "bug_details": details,
        "related_bugs": decision.related,
    }


def _recovered(decision: Decision, report: Report) -> dict[str, Any]:
    """A recovery has the fields of a finding, so that programs need no second shape."""
    blank = Finding(
        subject=decision.subject,
        kind=_KIND_OF_SCOPE[decision.subject.scope],
        owner=decision.owner,
        dag_id=decision.dag_id,
        since=report.diagnosis.now,
    )
    unknown = ["since", "url", "command", "confidential"]
    return finding_json(blank, report.say) | dict.fromkeys(unknown)


def _blocks(blocks: Iterable[Blocked]) -> list[dict[str, Any]]:
    names = ("dag_id", "task_id", "owner", "runs", "instances", "unconfirmed")
    return [
        {name: getattr(blocked, name) for name in names}
        | {"via": [{"dag_id": dag_id, "task_id": task_id} for dag_id, task_id in blocked.via]}
        for blocked in blocks
    ]
