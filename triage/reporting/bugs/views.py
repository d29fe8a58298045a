"""The variables of bug templates. Text that a bug may not hold never gets into them.

docs/reference/bug-templates.md describes each one.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from types import SimpleNamespace as View
from typing import Any

from triage.filing.confidentiality import STAND_IN
from triage.filing.decisions import Context, Escalation, FindingDecision, Write
from triage.grouping import grouped
from triage.model import Blocked, Cause, DagVersion, Finding, Message, Occurrence, Subject
from triage.reporting.causes import causes_seen, next_step
from triage.reporting.public import Vetter

MOST_RUNS = 5
MOST_DAGS = 8
MOST_TASKS_PER_DAG = 3
MOST_ECHOES = 5


def write_variables(write: Write, context: Context, vet: Vetter) -> dict[str, Any]:
    settings = context.settings
    members = _members(write, vet)
    waiting = [shared for shared in write.waiting if not vet.confidentiality.covers(shared[0])]
    return {
        "action": write.action,
        "airflow": vet.public(context.known.airflow),
        "is_outage": write.is_incident,
        "is_overflow": write.is_overflow,
        "is_own": bool(write.key),
        "bug": write.bug_id,
        "findings": [_finding(d, vet, is_first=d is write.broken[0]) for d in write.broken],
        "incident": _incident(write, members, vet) if write.is_incident and members else None,
        "owners": _by_owner_and_dag(write, vet),
        "dag_count": len({finding.subject.name for finding in members}) + write.elsewhere,
        "elsewhere": write.elsewhere,
        "blocks": _blocks((blocked for finding in members for blocked in finding.blocks), vet),
        "owner_is_reached": bool(write.recipients),
        "recipients": tuple(map(vet.owner, write.recipients)),
        "resolution": write.known.bug.resolution if write.known else "",
        "escalation": _escalation(write.escalation, vet) if write.escalation else None,
        "gone": [_title(decision.subject, decision.dag_id, vet) for decision in write.gone],
        "moved": [
            {"title": _title(subject, None, vet), "bug": bug} for subject, bug in write.moved
        ],
        "others_remain": write.is_partial_recovery,
        "remind_after": settings.remind_after,
        "help_url": settings.help_url and vet.public(settings.help_url),
        "recovered": [
            {"title": _title(d.subject, d.dag_id, vet), "seen": recovery.seen, "at": recovery.at}
            for d in write.recovered
            if (recovery := d.recovery)
        ],
        "waiting": [
            {"title": vet.public(worst.title), "more": len(others), "owner": vet.owner(worst.owner)}
            for worst, *others in waiting
        ],
        "confidential_waiting": len(write.waiting) - len(waiting),
        "max_new_bugs": settings.max_new_bugs,
    }


def cleared_variables(
    task_instances: list[tuple[str, str, str]],
    by: str | None,
    notes: Sequence[Message],
    vet: Vetter,
) -> dict[str, Any]:
    by_dag = grouped(task_instances, lambda ids: ids[0])
    dags = []
    for dag_id, in_dag in by_dag.items():
        if not vet.confidentiality.names_a_dag(dag_id):
            task_ids = dict.fromkeys(task_id for _, task_id, _ in in_dag)
            shown = [task for task in task_ids if not vet.confidentiality.hides_task(dag_id, task)]
            dags.append(
                {
                    "id": vet.public(dag_id),
                    "tasks": list(map(vet.public, shown)),
                    "task_count": len(task_ids),
                    "runs": list(map(vet.run_id, sorted({run_id for _, _, run_id in in_dag}))),
                }
            )
    hidden = vet.say(Message("bug.confidential_verdict", reason=None))
    return {
        "instance_count": len(task_instances),
        "dags": dags,
        "confidential": len(by_dag) - len(dags),
        "by": vet.name(by),
        "notes": [vet.message(note) or hidden for note in notes],
    }


def may_quote(write: Write, context: Context) -> bool:
    """Logs and notes go only into a bug whose security group the settings name."""
    settings = context.settings
    by_rule = (group for rule in settings.rules for group in rule.groups or ())
    trusted = {*settings.bugzilla.groups, context.confidential_group, *by_rule}
    return settings.publish_logs or not trusted.isdisjoint(write.groups)


def _incident(write: Write, members: Sequence[Finding], vet: Vetter) -> View:
    """Describe it by this bug's members alone. The others may be confidential."""
    incident = write.incident
    cause = next((member.cause for member in members if member.cause), None)
    if incident and incident.cause:
        causes = (cause for member in members for cause in member.causes)
        cause = next((c for c in causes if c.fingerprint == incident.cause.fingerprint), cause)
    shared = cause.shared_thing if cause else None
    return View(
        task_count=len(members),
        since=min(member.since for member in members),
        evidence=(vet.message(incident.evidence) if incident else None) or "",
        cause=_cause(cause, (), vet, vet.may_quote) if cause else None,
        in_brief=vet.cause_in_brief(cause),
        shared_kind=shared.kind if shared else None,
        shared_name=vet.name(shared.name) if shared and vet.may_quote else None,
        tier=min(filter(None, (member.policy.tier for member in members)), default=None),
        command=vet.name(incident.command) if incident else None,
        can_be_cleared=any(member.command for member in members),
    )


def _by_owner_and_dag(write: Write, vet: Vetter) -> list[View]:
    own_bugs = {decision.subject: decision.bug.id for decision in write.linked if decision.bug}

    def dag(name: str, in_dag: list[Finding]) -> View:
        return View(
            id=vet.public(name),
            tasks=tuple(vet.public(finding.task_id) for finding in in_dag if finding.task_id),
            url=vet.public(vet.confidentiality.link_to(in_dag[0])),
            bugs=sorted({own_bugs[f.subject] for f in in_dag if f.subject in own_bugs}),
        )

    return [
        View(
            name=vet.owner(owner),
            dags=[dag(*item) for item in grouped(theirs, lambda f: f.subject.name).items()],
        )
        for owner, theirs in sorted(grouped(_members(write, vet), lambda f: f.owner).items())
    ]


def _members(write: Write, vet: Vetter) -> list[Finding]:
    linked = (d.finding for d in write.linked if not vet.confidentiality.covers(d.finding))
    return [*(decision.finding for decision in write.broken), *linked]


def _escalation(escalation: Escalation, vet: Vetter) -> View:
    return View(
        after=escalation.after,
        asked=vet.name(escalation.asked),
        by_needinfo=escalation.by_needinfo,
        added=tuple(filter(None, map(vet.name, escalation.added))),
    )


def _title(subject: Subject, dag_id: str | None, vet: Vetter) -> str:
    is_hidden = vet.confidentiality.covers_subject(subject, dag_id)
    return STAND_IN if is_hidden else vet.public(subject.title)


def _finding(decision: FindingDecision, vet: Vetter, *, is_first: bool) -> View:
    finding = decision.finding
    title, command = vet.public(finding.title), finding.command and vet.public(finding.command)
    # A sensor's log is all about what it awaits.
    quotes = vet.may_quote and not vet.awaits_a_secret(finding)
    # What the bug has not heard of comes first, since that is the one that gets its excerpt.
    seen = sorted(causes_seen(finding), key=lambda seen: seen.cause not in decision.new_causes)
    causes = [_cause(cause, occurrences, vet, quotes) for cause, occurrences in seen]
    main = causes[0] if causes else _cause(Cause(line="", kind="unknown"), (), vet, quotes)
    by_run = grouped(finding.occurrences, lambda occurrence: occurrence.run_id)
    verdict = vet.message(finding.verdict, finding)
    if verdict is None:
        verdict = vet.say(Message("bug.confidential_verdict", reason=finding.reason))
    advice = next_step(finding, is_fixed=decision.status == "fixed_not_cleared")
    tier_from = finding.tier_from
    return View(
        title=title,
        is_first=is_first,
        scope=finding.subject.scope,
        kind=finding.kind,
        owner=vet.owner(finding.owner),
        since=finding.since,
        latest=finding.latest,
        first_date=min((red.logical_date for red in finding.occurrences), default=finding.since),
        last_success=finding.last_success,
        failure_rate=finding.failure_rate,
        reason=finding.reason,
        verdict=verdict,
        advice=vet.message(advice, finding) or vet.say(Message("bug.confidential_advice")),
        paused=finding.paused,
        passing_again=finding.passing_again,
        tier=finding.policy.tier,
        tier_from=tier_from
        and (None if vet.confidentiality.names_a_dag(tier_from) else vet.public(tier_from)),
        tier_is_inherited=bool(tier_from),
        url=vet.public(vet.confidentiality.link_to(finding)),
        source_url=vet.link(finding.source_url),
        runs=tuple(_run(in_run, vet) for in_run in list(by_run.values())[-MOST_RUNS:]),
        run_count=len(by_run),
        in_brief=vet.cause_in_brief(finding.cause, finding),
        causes=causes,
        cause_kind=main.kind if causes else None,
        label=main.label,
        exception=main.exception,
        runbook=main.runbook,
        log_is_withheld=main.is_withheld,
        cause_line=main.line,
        excerpt=main.excerpt,
        changed=_changed(finding, vet),
        notes=vet.quoted(finding.notes) if quotes else "",
        blocks=_blocks(finding.blocks, vet),
        blocks_other_dags=any(blocked.dag_id != finding.dag_id for blocked in finding.blocks),
        same_cause_as=tuple(
            vet.public(other.title)
            for other in finding.same_cause_as
            if not vet.confidentiality.covers_subject(other)
        ),
        same_cause_bugs=decision.same_cause_bugs,
        is_in_incident=bool(finding.incident),
        left_incident=decision.left_incident,
        command=command,
        needs_force=finding.policy.needs_force,
        news=decision.news,
        new_runs=decision.new_runs,
        earlier=decision.earlier,
        related=decision.possibly_related,
    )


def _cause(cause: Cause, seen_in: Sequence[Occurrence], vet: Vetter, quotes: bool) -> View:
    indexes = {red.map_index: red.map_label for red in seen_in if red.map_index >= 0}
    return View(
        kind=cause.kind,
        label=vet.name(cause.label),
        exception=vet.name(cause.exception),
        status=cause.status,
        exit_code=cause.exit_code,
        location=vet.name(cause.location),
        runbook=vet.link(cause.runbook),
        is_withheld=bool(cause.line and not quotes),
        line=vet.quoted(cause.line) if quotes else "",
        excerpt=vet.quoted(cause.excerpt) if quotes else "",
        runs=tuple(map(vet.run_id, dict.fromkeys(red.run_id for red in seen_in))),
        indexes=tuple(
            View(number=number, name=vet.name(name) if quotes else None)
            for number, name in indexes.items()
        ),
    )


def _run(in_run: list[Occurrence], vet: Vetter) -> View:
    first = in_run[0]
    run_id = vet.run_id(first.run_id)
    return View(
        id=run_id,
        instances=len(in_run),
        url=vet.public(first.url) if run_id == first.run_id else "",
        started_by=vet.name(first.started_by),
        note=vet.quoted(first.note),
    )


def _changed(finding: Finding, vet: Vetter) -> View | None:
    if not (changes := finding.changed):
        return None

    def version(known: DagVersion | None) -> View | None:
        if known is None:
            return None
        return View(number=known.number, commit=vet.name(known.commit), url=vet.link(known.url))

    fields = tuple(filter(None, map(vet.name, changes.fields)))
    return View(
        last_good=version(changes.last_good),
        first_bad=version(changes.first_bad),
        code_differs=changes.last_good != changes.first_bad,
        compare_url=vet.link(changes.compare_url),
        fields=fields,
        field_count=len(changes.fields),
    )


def _blocks(blocks: Iterable[Blocked], vet: Vetter) -> View:
    by_dag: dict[str, dict[str | None, Blocked]] = defaultdict(dict)
    for blocked in blocks:
        by_dag[blocked.dag_id][blocked.task_id] = blocked
    names_a_dag = vet.confidentiality.names_a_dag
    public = [list(tasks.values()) for dag_id, tasks in by_dag.items() if not names_a_dag(dag_id)]
    public.sort(key=len, reverse=True)
    tasks = [
        blocked for in_dag in by_dag.values() for blocked in in_dag.values() if blocked.task_id
    ]
    echoes = [(b, b.cause) for b in tasks if b.cause and not vet.hides_blocked(b)]
    return View(
        task_count=len(tasks),
        dag_count=len(by_dag),
        unconfirmed=sum(blocked.unconfirmed for blocked in tasks),
        dags=tuple(_blocked_dag(in_dag, vet) for in_dag in public[:MOST_DAGS]),
        more=len(public[MOST_DAGS:]),
        confidential=len(by_dag) - len(public),
        echoes=tuple(
            View(
                title=vet.public(f"{blocked.dag_id}.{blocked.task_id}"),
                cause=_cause(cause, (), vet, vet.may_quote),
            )
            for blocked, cause in echoes[:MOST_ECHOES]
        ),
    )


def _blocked_dag(blocks: list[Blocked], vet: Vetter) -> View:
    tasks = [blocked for blocked in blocks if blocked.task_id]
    shown = [blocked for blocked in tasks if not vet.hides_blocked(blocked)][:MOST_TASKS_PER_DAG]
    owners = dict.fromkeys(vet.owner(blocked.owner) for blocked in blocks if blocked.owner)
    return View(
        id=vet.public(blocks[0].dag_id),
        tasks=tuple(vet.public(blocked.task_id or "") for blocked in shown),
        more=len(tasks) - len(shown),
        owners=tuple(owners)[:3],
        unconfirmed=all(blocked.unconfirmed for blocked in blocks),
    )
