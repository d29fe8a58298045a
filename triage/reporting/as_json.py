"""The JSON form of a report, which programs rely on."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any, get_args

from triage.filing import Decision, Status
from triage.model import Blocked, Cause, Finding, FindingKind, Message, Occurrence, Scope
from triage.redaction import redact
from triage.reporting.causes import causes_seen, next_step
from triage.reporting.overview import Row, rows_of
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


def report_json(report: Report, *, show_bugs: bool, brief: bool = False) -> dict[str, Any]:
    writes = [
        {name: getattr(write, name) for name in _WRITE_FIELDS} | {"bug": write.bug_id}
        for write in report.plan.writes
    ]
    opening = {
        "complete": not report.problems,
        "time": report.diagnosis.now,
        "dry_run": not report.written,
        "airflow": {"url": report.airflow_url, "version": report.airflow_version},
        "totals": totals_json(report),
        "overview": list(map(_row_json, rows_of(report))),
        "problems": [*report.gaps, *map(report.say, report.plan.problems)],
        "warnings": report.warnings,
    }
    if brief:
        return opening
    return {
        **opening,
        "incidents": [
            {
                "id": incident.id,
                "members": [finding.title for finding in problem.findings],
                "cause": cause_json(incident.cause),
                "evidence": report.say(incident.evidence),
                "command": incident.command,
            }
            for problem in report.overview
            if (incident := problem.incident)
        ],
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
        "requests": dict(report.requests),
    } | ({"writes": writes} if show_bugs else {})


def totals_json(report: Report) -> dict[str, int]:
    return {
        "findings": len(report.findings),
        "blocked": report.blocked_count,
        **{status: report.statuses.get(status, 0) for status in get_args(Status)},
        "writes": len(report.plan.writes),
    }


def _row_json(row: Row) -> dict[str, Any]:
    names = ("name", "incident", "cause", "tier", "blocked", "owner", "since", "status", "bug")
    return {name: getattr(row, name) for name in names}


def cause_json(cause: Cause | None) -> dict[str, Any] | None:
    names = ("line", "kind", "exception", "fingerprint", "runbook")
    details = ("label", "status", "exit_code", "location")
    return {name: getattr(cause, name) for name in (*names, *details)} if cause else None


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
        "map_label": occurrence.map_label,
        "started_by": occurrence.started_by,
        "note": occurrence.note or None,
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
        "causes": [
            (cause_json(cause) or {})
            | {"seen_in": [{"run_id": red.run_id, "map_index": red.map_index} for red in seen_in]}
            for cause, seen_in in causes_seen(finding)
        ],
        "incident": finding.incident,
        "advice": say(next_step(finding)),
        "changed": asdict(finding.changed) if finding.changed else None,
        "failure_rate": dict(zip(("failed", "of"), finding.failure_rate or (), strict=False))
        or None,
        "tier_from": finding.tier_from,
        "source_url": finding.source_url,
        "excerpt": finding.cause.excerpt if finding.cause else None,
        "notes": finding.notes or None,
        "url": finding.url,
        "command": finding.command,
        "blocks": _blocks(finding.blocks),
    }


def _decision(decision: Decision, report: Report) -> dict[str, Any]:
    finding, bug, recovery = decision.finding, decision.bug, decision.recovery
    about = finding_json(finding, report.say) if finding else _recovered(decision, report)
    if finding and decision.status == "fixed_not_cleared":
        about["advice"] = report.say(next_step(finding, is_fixed=True))
    details = {k: v for k, v in vars(bug).items() if k not in ("id", "url")} if bug else None
    if details and bug:
        details["last_reply"] = redact(bug.last_reply) or None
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
    unknown = ["since", "url", "command", "confidential", "advice"]
    return finding_json(blank, report.say) | dict.fromkeys(unknown)


def _blocks(blocks: Iterable[Blocked]) -> list[dict[str, Any]]:
    names = ("dag_id", "task_id", "owner", "runs", "instances", "unconfirmed")
    return [
        {name: getattr(blocked, name) for name in names}
        | {"cause": cause_json(blocked.cause)}
        | {"via": [{"dag_id": dag_id, "task_id": task_id} for dag_id, task_id in blocked.via]}
        for blocked in blocks
    ]
