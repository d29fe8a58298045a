"""The variables of bug templates. Text that a bug may not hold never gets into them.

docs/reference/bug-templates.md describes each one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from types import SimpleNamespace as View
from typing import Any

from triage.filing.confidentiality import Confidentiality
from triage.filing.decisions import Context, FindingDecision, Write
from triage.filing.owners import recipients
from triage.grouping import grouped
from triage.model import Blocked, Message
from triage.reporting.markup import clean
from triage.text import shorten

MOST_RUNS = 5
MOST_DAGS = 8
MOST_TASKS_PER_DAG = 3
MOST_LOG_LINES = 40
LONGEST_LOG_LINE = 400

Say = Callable[[Message | None], str]


def write_variables(write: Write, context: Context, say: Say) -> dict[str, Any]:
    confidentiality = context.confidentiality_in(write.groups)
    may_quote = _may_quote(write, context)
    findings = [decision.finding for decision in write.broken]
    # Anybody may join the overflow bug, so it holds confidential DAGs only as a count.
    waiting = [bundle for bundle in write.waiting if not context.confidentiality.covers(bundle[0])]
    return {
        "action": write.action,
        "airflow": context.known.airflow,
        "is_outage": write.is_outage,
        "is_overflow": write.is_overflow,
        "is_own": bool(write.key),
        "findings": [_finding(d, confidentiality, say, may_quote=may_quote) for d in write.broken],
        "dag_count": len({finding.subject.name for finding in findings}) + write.elsewhere,
        "elsewhere": write.elsewhere,
        "blocks": _blocks((b for finding in findings for b in finding.blocks), confidentiality),
        "owner_is_reached": bool(recipients(write, context)),
        "remind_after": context.settings.remind_after,
        "recovered": [
            {"title": decision.subject.title, "seen": recovery.seen, "at": recovery.at}
            for decision in write.recovered
            if (recovery := decision.recovery)
        ],
        "waiting": [
            {"title": worst.title, "more": len(others), "owner": worst.owner}
            for worst, *others in waiting
        ],
        "confidential_waiting": len(write.waiting) - len(waiting),
        "max_new_bugs": context.settings.max_new_bugs,
    }


def cleared_variables(
    task_instances: list[tuple[str, str, str]], confidentiality: Confidentiality
) -> dict[str, Any]:
    by_dag = grouped(task_instances, lambda ids: ids[0])
    dags = []
    for dag_id, in_dag in by_dag.items():
        if dag_id not in confidentiality.dags:
            task_ids = dict.fromkeys(task_id for _, task_id, _ in in_dag)
            shown = [task_id for task_id in task_ids if confidentiality.scrub(task_id) == task_id]
            runs = sorted({run_id for _, _, run_id in in_dag})
            dags.append({"id": dag_id, "tasks": shown, "task_count": len(task_ids), "runs": runs})
    hidden = len(by_dag) - len(dags)
    return {"instance_count": len(task_instances), "dags": dags, "confidential": hidden}


def _may_quote(write: Write, context: Context) -> bool:
    """Logs and notes go only into a bug whose security group the settings name."""
    settings = context.settings
    by_rule = (group for rule in settings.rules for group in rule.groups or ())
    trusted = {*settings.bugzilla.groups, context.confidential_group, *by_rule}
    return settings.publish_logs or not trusted.isdisjoint(write.groups)


def _finding(
    decision: FindingDecision, confidentiality: Confidentiality, say: Say, *, may_quote: bool
) -> View:
    finding, cause, verdict = decision.finding, decision.finding.cause, decision.finding.verdict
    by_run = grouped(finding.occurrences, lambda occurrence: occurrence.run_id)
    runs = [View(id=run, instances=len(red), url=red[0].url) for run, red in by_run.items()]
    if confidentiality.hides_verdict(finding):
        verdict = Message("bug.confidential_verdict", reason=finding.reason)
    # A sensor's log is all about what it awaits.
    may_quote = may_quote and not any(map(confidentiality.names_a_dag, finding.awaits))

    def quoted(text: str) -> str:
        return _quoted(text, confidentiality, say) if may_quote else ""

    return View(
        title=finding.title,
        scope=finding.subject.scope,
        kind=finding.kind,
        owner=finding.owner,
        since=finding.since,
        latest=finding.latest,
        first_date=min((red.logical_date for red in finding.occurrences), default=finding.since),
        last_success=finding.last_success,
        reason=finding.reason,
        verdict=say(verdict),
        paused=finding.paused,
        passing_again=finding.passing_again,
        tier=finding.policy.tier,
        url=finding.url,
        runs=tuple(runs[-MOST_RUNS:]),
        run_count=len(runs),
        cause_kind=cause.kind if cause else None,
        exception=cause.exception if cause else None,
        runbook=cause.runbook if cause else None,
        log_is_withheld=bool(cause and cause.line and not may_quote),
        cause_line=quoted(cause.line) if cause else "",
        excerpt=quoted(cause.excerpt) if cause else "",
        notes=quoted(finding.notes),
        blocks=_blocks(finding.blocks, confidentiality),
        command=finding.command,
        needs_force=finding.policy.needs_force,
        news=decision.news,
        new_runs=decision.new_runs,
        earlier=decision.earlier,
        related=decision.possibly_related,
    )


def _quoted(text: str, confidentiality: Confidentiality, say: Say) -> str:
    """Scrub text from Airflow, and only then shorten it: half a name would not be recognised."""
    lines = [
        # A line that names a confidential DAG may also name tasks of it that are not known.
        say(Message("bug.confidential_line"))
        if confidentiality.names_a_dag(line)
        else shorten(confidentiality.scrub(line), LONGEST_LOG_LINE)
        for line in clean(text).strip("\n").split("\n")
    ]
    if len(lines) > MOST_LOG_LINES:  # The error is usually at the end.
        head = MOST_LOG_LINES // 4
        lines[head : head - MOST_LOG_LINES + 1] = ["[...]"]
    return "\n".join(lines)


def _blocks(blocks: Iterable[Blocked], confidentiality: Confidentiality) -> View:
    by_dag: dict[str, dict[str | None, Blocked]] = defaultdict(dict)
    for blocked in blocks:
        by_dag[blocked.dag_id][blocked.task_id] = blocked
    public = [list(by_dag[dag].values()) for dag in by_dag if not confidentiality.names_a_dag(dag)]
    public.sort(key=len, reverse=True)
    return View(
        task_count=sum(task_id is not None for tasks in by_dag.values() for task_id in tasks),
        dag_count=len(by_dag),
        dags=tuple(_blocked_dag(in_dag, confidentiality) for in_dag in public[:MOST_DAGS]),
        more=len(public[MOST_DAGS:]),
        confidential=len(by_dag) - len(public),
    )


def _blocked_dag(blocks: list[Blocked], confidentiality: Confidentiality) -> View:
    tasks = [blocked.task_id for blocked in blocks if blocked.task_id]
    # A sensor is often named after the task that it awaits.
    telling = {b.task_id for b in blocks if any(confidentiality.names_a_dag(d) for d, _ in b.via)}
    public = [task for task in tasks if task not in telling and confidentiality.scrub(task) == task]
    shown = public[:MOST_TASKS_PER_DAG]
    return View(
        id=blocks[0].dag_id,
        tasks=tuple(shown),
        more=len(tasks) - len(shown),
        owners=tuple(dict.fromkeys(blocked.owner for blocked in blocks if blocked.owner))[:3],
        unconfirmed=all(blocked.unconfirmed for blocked in blocks),
    )
