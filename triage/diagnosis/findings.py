"""Makes one finding of all the roots that share a subject, and adds its context."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import PurePosixPath

from triage.airflow.facts import TaskKey
from triage.diagnosis.blocked import blocked_by
from triage.diagnosis.graph import Graph
from triage.diagnosis.notes import triage_notes
from triage.diagnosis.set_aside import dag_ids_of_file
from triage.diagnosis.steps import Node, Root
from triage.model import Blocked, Finding, Message, Occurrence, Policy, Subject
from triage.snapshot.deployment import DEFAULT_OWNER, Deployment, owner_of
from triage.snapshot.questions import DetailsOf, TasksOf
from triage.snapshot.snapshot import Unreadable, for_each

# Where runs of one task differ, the finding takes the first of these kinds that it has.
_KIND_ORDER = {"failed": 0, "stuck": 1, "needs_clearing": 2}
_NO_TIER = 4


def finding_of(graph: Graph, subject: Subject, roots: Mapping[Node, Root]) -> Finding:
    deployment, links = graph.deployment, graph.deployment.snapshot.links
    readable = [root for root in roots.values() if not root.unreadable] or list(roots.values())
    lead = min(
        readable,
        key=lambda root: (_KIND_ORDER.get(root.kind, 0), -root.since.timestamp(), repr(root)),
    )
    dag_id, owner, policy = _responsible(deployment, subject)
    occurrences = sorted(
        filter(None, (_occurrence(deployment, root) for root in readable)),
        key=lambda occurrence: (occurrence.logical_date, occurrence.map_index),
    )
    page = links.dag(dag_id) if dag_id else links.home()
    finding = Finding(
        subject=subject,
        kind=lead.kind,
        owner=owner,
        dag_id=dag_id,
        since=min(root.since for root in roots.values()),
        reason=_reason(graph, lead, list(roots)),
        verdict=lead.verdict,
        occurrences=tuple(occurrences),
        cause=lead.cause,
        policy=policy,
        awaits=lead.awaits,
        paused=dag_id is not None and deployment.dag(dag_id).paused,
        url=occurrences[-1].url if occurrences else page,
    )
    # What it blocks comes last: that is the most work, and would be redone in every round.
    finding = finding if lead.unreadable else _with_context(deployment, finding, lead)
    blocks = blocked_by(graph, roots)
    finding = replace(finding, blocks=blocks, withheld=_why_withheld(deployment, lead, blocks))
    return _with_what_it_blocks(deployment, finding)


def worst_first(finding: Finding) -> tuple[bool, bool, int, int, datetime, Subject]:
    return (
        finding.withheld is not None,
        finding.kind != "platform",
        finding.policy.tier or _NO_TIER,
        -len(finding.blocks),
        finding.since,
        finding.subject,
    )


def _responsible(deployment: Deployment, subject: Subject) -> tuple[str | None, str, Policy]:
    """Return the subject's DAG, owner and policy."""
    if subject.scope == "platform":
        return None, DEFAULT_OWNER, replace(deployment.rules.policy("", (), DEFAULT_OWNER), tier=1)
    if subject.scope == "file":
        dags, dag_ids = deployment.dags_in(subject.name), dag_ids_of_file(deployment, subject.name)
        policy = min(map(deployment.policy, dag_ids), key=lambda p: (p.mute, p.tier or _NO_TIER))
        hidden = any(map(deployment.is_confidential, [PurePosixPath(subject.name).stem, *dag_ids]))
        only_dag = dags[0].dag_id if len(dags) == 1 else None
        return only_dag, owner_of(dags), replace(policy, confidential=hidden)
    owner, policy = deployment.owner_and_policy(TaskKey(subject.name, subject.task_id))
    hidden = deployment.is_confidential(subject.name)
    return subject.name, owner, replace(policy, confidential=hidden)


def _occurrence(deployment: Deployment, root: Root) -> Occurrence | None:
    links = deployment.snapshot.links
    if instance := root.instance:
        return Occurrence(
            run_id=instance.key.run_id,
            logical_date=instance.logical_date,
            at=root.since,
            state=instance.state,
            map_index=instance.key.map_index,
            try_number=instance.try_number,
            url=links.log(instance.key, instance.logical_date),
        )
    if run := root.run:
        return Occurrence(
            run_id=run.key.run_id,
            logical_date=run.logical_date,
            at=root.since,
            state=run.state,
            url=links.run(run.key, run.logical_date),
        )
    return None


def _reason(graph: Graph, lead: Root, nodes: list[Node]) -> str | None:
    """A task that only takes long is named for who notices: sensors, or nobody."""
    if lead.reason != "slow":
        return lead.reason
    held = filter(None, map(graph.instance, graph.downstream(nodes)))
    return "upstream_slow" if any(ti.is_external_sensor for ti in held) else "hung"


def _why_withheld(
    deployment: Deployment, lead: Root, blocks: tuple[Blocked, ...]
) -> Message | None:
    if lead.unreadable:
        return Message("withheld.evidence_unreadable", error=lead.unreadable)
    name = lead.subject.name
    if (lead.instance or lead.run) and deployment.dag(name).removed and name not in deployment.dags:
        return Message("withheld.dag_unlisted")
    if lead.subject.scope == "task":
        try:
            deployment.ask(TasksOf(name))
        except Unreadable as error:
            return Message("withheld.owner_unreadable", error=str(error))
    if lead.reason in ("paused", "removed") and lead.subject not in deployment.recorded_runs:
        dags = (deployment.dag(blocked.dag_id) for blocked in blocks)
        if all(dag.paused or dag.removed for dag in dags):
            return Message("withheld.frozen", state=lead.reason)
    return None


def _with_what_it_blocks(deployment: Deployment, finding: Finding) -> Finding:
    """It takes the highest tier that it blocks. If it is muted, it goes to whom it blocks."""
    tasks = [TaskKey(blocked.dag_id, blocked.task_id or "") for blocked in finding.blocks]
    policies = [policy for _, policy in for_each(tasks, deployment.owner_and_policy)]
    triaged = [(b, p) for b, p in zip(finding.blocks, policies, strict=True) if not p.mute]
    tiers = filter(None, [finding.policy.tier, *(policy.tier for _, policy in triaged)])
    others = [b.owner for b, _ in triaged if (b.dag_id, b.owner) != (finding.dag_id, finding.owner)]
    if finding.policy.mute and others and finding.kind != "platform":
        why = Message("verdict.muted_root", verdict=finding.verdict)
        finding = replace(finding, owner=others[0], verdict=why)
    policy = replace(finding.policy, tier=min(tiers, default=None), mute=False)
    return replace(finding, policy=policy)


def _with_context(deployment: Deployment, finding: Finding, lead: Root) -> Finding:
    cause_of = deployment.cause_question(lead.instance) if lead.instance else None
    details_of = DetailsOf(finding.dag_id) if finding.dag_id else None
    with deployment.snapshot.along_with(filter(None, (cause_of, details_of))):
        finding = _with_history(deployment, finding)
    details = deployment.ask_or(details_of, None) if details_of else None
    return replace(
        finding,
        cause=deployment.ask_or(cause_of, None) if cause_of else finding.cause,
        notes=triage_notes(details.doc) if details else "",
    )


def _with_history(deployment: Deployment, finding: Finding) -> Finding:
    if finding.subject.scope not in ("task", "runs"):
        return finding
    try:
        successes = deployment.successes(finding.subject.name, finding.subject.task_id)
    except Unreadable:
        return finding
    broken = {occurrence.logical_date for occurrence in finding.occurrences}
    if finding.kind != "needs_clearing":
        # Other map indexes of a failed run are no success of the task.
        successes = [success for success in successes if success.logical_date not in broken]
    last_broken = max(broken)
    passes_later = any(success.logical_date > last_broken for success in successes)
    return replace(
        finding,
        last_success=max(filter(None, (success.end_date for success in successes)), default=None),
        passing_again=passes_later and finding.kind in ("failed", "run_failed"),
    )
