"""Makes one finding of all the roots that share a subject, and adds its context."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from triage.airflow.facts import DagRun, TaskInstance, TaskInstanceKey, TaskKey
from triage.diagnosis.advice import with_advice
from triage.diagnosis.blocked import blocked_by, tasks_that_lend_a_tier
from triage.diagnosis.causes import latest_of, logs_to_read, read_causes
from triage.diagnosis.confidential import confidential_tasks, is_confidential_dag, names_in_path
from triage.diagnosis.graph import Graph
from triage.diagnosis.history import first_failure, was_cleared, with_history
from triage.diagnosis.notes import triage_notes
from triage.diagnosis.owners import with_contacts
from triage.diagnosis.set_aside import dag_ids_of_file
from triage.diagnosis.steps import Node, Root
from triage.model import Cause, Finding, Message, Occurrence, Policy, Subject, run_type_of
from triage.snapshot.deployment import DEFAULT_OWNER, HISTORY_SPANS, Deployment, owner_of
from triage.snapshot.questions import DetailsOf, TaskHistory, TasksOf
from triage.snapshot.snapshot import Question, Unreadable, for_each

# Where runs of one task differ, the finding takes the first of these kinds that it has.
_KIND_ORDER = {"failed": 0, "stuck": 1, "needs_clearing": 2}
_NO_TIER = 4


def finding_of(graph: Graph, subject: Subject, roots: Mapping[Node, Root]) -> Finding:
    deployment = graph.deployment
    readable = [root for root in roots.values() if not root.unreadable] or list(roots.values())
    lead = _lead(readable)
    instances = [root.instance for root in readable if root.instance]
    with deployment.snapshot.along_with(context_of_task(deployment, instances)):
        finding = _with_context(deployment, subject, readable, lead)
    # What it blocks comes last: that is the most work, and would be redone in every round.
    finding = replace(
        finding,
        since=min(finding.since, *(root.since for root in roots.values())),
        reason=_reason(graph, lead, list(roots)),
        blocks=blocked_by(graph, roots),
    )
    finding = replace(finding, withheld=_why_withheld(deployment, finding, lead))
    finding = _with_what_it_blocks(graph, finding, roots)
    return with_advice(deployment, finding, lead)


def context_of_task(
    deployment: Deployment, instances: Sequence[TaskInstance]
) -> Iterator[Question[Any]]:
    """Yield what a finding on these instances of one task will ask, to fetch it in one round."""
    if instances:
        dag_id, task_id = instances[0].key.task
        yield from logs_to_read(deployment, instances)
        yield from (TasksOf(dag_id), DetailsOf(dag_id))
        yield TaskHistory(dag_id, task_id, deployment.now - HISTORY_SPANS[0])


def worst_first(finding: Finding) -> tuple[bool, bool, int, int, datetime, Subject]:
    return (
        finding.withheld is not None,
        finding.kind != "platform",
        finding.policy.tier or _NO_TIER,
        -len(finding.blocks),
        finding.since,
        finding.subject,
    )


def _lead(roots: list[Root]) -> Root:
    """Return the root that speaks for the finding: the latest of the worst kind."""
    # A task that hangs now has a new problem, which its earlier failures would hide.
    newest = max(roots, key=lambda root: (root.since, root.kind == "failed"))
    if newest.verdict and newest.verdict.name == "hung":
        roots = [root for root in roots if root.kind != "failed"]
    worst = min(_KIND_ORDER.get(root.kind, 0) for root in roots)
    roots = [root for root in roots if _KIND_ORDER.get(root.kind, 0) == worst]
    if failed := {r.instance.key: r for r in roots if r.instance and r.instance.state == "failed"}:
        return failed[latest_of(filter(None, (r.instance for r in failed.values()))).key]
    latest = max(root.since for root in roots)
    return min((root for root in roots if root.since == latest), key=repr)


def _with_context(
    deployment: Deployment, subject: Subject, roots: list[Root], lead: Root
) -> Finding:
    links = deployment.snapshot.links
    facts = list(filter(None, (root.instance or root.run for root in roots)))
    instances = [root.instance for root in roots if root.instance]
    dag_id, owner, policy = _responsible(deployment, subject, facts)
    logs = logs_to_read(deployment, instances)
    logs += filter(None, [deployment.cause_question(lead.instance) if lead.instance else None])
    with deployment.snapshot.along_with([DetailsOf(dag_id)] if dag_id else []):
        causes = read_causes(deployment, logs)
    details = deployment.ask_or(DetailsOf(dag_id), None) if dag_id else None
    # An instance that hangs after a clear is a root twice: of its own, and of what it left red.
    once_each = {
        fact.key: root
        for root in sorted(roots, key=lambda root: root.kind != "needs_clearing")
        if (fact := root.instance or root.run)
    }
    occurrences = sorted(
        filter(None, for_each(once_each.values(), lambda r: _occurrence(deployment, r, causes))),
        key=lambda occurrence: (occurrence.logical_date, occurrence.map_index),
    )
    since = min(root.since for root in roots)
    if occurrences and occurrences[0].was_cleared and lead.kind == "failed":
        oldest = min(instances, key=lambda ti: (ti.logical_date, ti.key.map_index))
        since = min(since, first_failure(deployment, oldest.key) or since)
    in_last_run = [o for o in occurrences if o.run_id == occurrences[-1].run_id]
    finding = Finding(
        subject=subject,
        kind=lead.kind,
        owner=owner,
        dag_id=dag_id,
        since=since,
        verdict=lead.verdict,
        occurrences=tuple(occurrences),
        cause=causes.get(lead.instance.key, lead.cause) if lead.instance else lead.cause,
        policy=policy,
        awaits=lead.awaits,
        paused=dag_id is not None and deployment.dag(dag_id).paused,
        notes=triage_notes(details.doc) if details else "",
        url=in_last_run[0].url if occurrences else links.dag(dag_id) if dag_id else links.home(),
        # Whoever is on a confidential bug's CC may read it.
        also_tell=() if policy.confidential else lead.also_tell,
    )
    return with_history(deployment, with_contacts(deployment, finding, details), facts)


def _responsible(
    deployment: Deployment, subject: Subject, facts: Sequence[TaskInstance | DagRun]
) -> tuple[str | None, str, Policy]:
    """Return the subject's DAG, owner and policy."""
    scope, name, task_id = subject
    if scope == "platform":
        return None, DEFAULT_OWNER, replace(deployment.rules.policy("", (), DEFAULT_OWNER), tier=1)
    if scope == "file":
        dags, dag_ids = deployment.dags_in(name), dag_ids_of_file(deployment, name)
        policy = min(map(deployment.policy, dag_ids), key=_most_urgent)
        hidden = any(map(deployment.is_confidential, [*names_in_path(name), *dag_ids]))
        only_dag = dags[0].dag_id if len(dags) == 1 else None
        return only_dag, owner_of(dags), replace(policy, confidential=hidden)
    # Where its runs are of several types, a rule for a type must not play down the scheduled ones.
    run_types = {run_type_of(fact.key.run_id) for fact in facts} or {""}
    in_order = sorted(run_types, key=lambda run_type: (run_type != "scheduled", run_type))
    policy = min((deployment.policy(name, task_id, each) for each in in_order), key=_most_urgent)
    hidden = is_confidential_dag(deployment, name)
    return name, deployment.owner(name, task_id), replace(policy, confidential=hidden)


def _most_urgent(policy: Policy) -> tuple[bool, int]:
    return policy.mute, policy.tier or _NO_TIER


def _occurrence(
    deployment: Deployment, root: Root, causes: Mapping[TaskInstanceKey, Cause]
) -> Occurrence | None:
    links = deployment.snapshot.links
    if instance := root.instance:
        run_key = instance.run
        occurrence = Occurrence(
            run_id=instance.key.run_id,
            logical_date=instance.logical_date,
            at=root.since,
            state=instance.state,
            map_index=instance.key.map_index,
            try_number=instance.try_number,
            url=links.log(instance.key, instance.logical_date),
            began=instance.start_date,
            was_cleared=was_cleared(deployment, instance),
            cause=causes.get(instance.key),
            map_label=instance.map_label or _loop_pass(instance.key),
        )
    elif root.run:
        run_key = root.run.key
        occurrence = Occurrence(
            run_id=run_key.run_id,
            logical_date=root.run.logical_date,
            at=root.since,
            state=root.run.state,
            url=links.run(run_key, root.run.logical_date),
            began=root.run.start_date,
        )
    else:
        return None
    try:
        run = deployment.one_of_many_runs(run_key) if occurrence.run_type == "manual" else None
    except Unreadable:
        run = None
    return replace(occurrence, started_by=run.triggering_user, note=run.note) if run else occurrence


def _loop_pass(key: TaskInstanceKey) -> str | None:
    return f"pass {key.loop_pass.number}" if key.loop_pass else None


def _reason(graph: Graph, lead: Root, nodes: list[Node]) -> str | None:
    """A task that only takes long is named for who notices: sensors, or nobody."""
    if lead.reason != "slow":
        return lead.reason
    held = filter(None, map(graph.instance, graph.downstream(nodes)))
    return "upstream_slow" if any(ti.is_external_sensor for ti in held) else "hung"


def _why_withheld(deployment: Deployment, finding: Finding, lead: Root) -> Message | None:
    if lead.reason in ("paused", "removed") and lead.subject not in deployment.recorded_runs:
        dags = (deployment.dag(blocked.dag_id) for blocked in finding.blocks)
        if all(dag.paused or dag.removed for dag in dags):
            return Message("withheld.frozen", state=lead.reason)
    return None


def _with_what_it_blocks(graph: Graph, finding: Finding, roots: Collection[Node]) -> Finding:
    """It takes the highest tier that it blocks. If it is muted, it goes to whom it blocks."""
    deployment = graph.deployment
    tasks = [TaskKey(blocked.dag_id, blocked.task_id or "") for blocked in finding.blocks]
    policies = for_each(tasks, lambda task: deployment.policy(*task))
    triaged = [(task, p) for task, p in zip(tasks, policies, strict=True) if not p.mute]
    triaged.sort(key=lambda pair: pair[1].confidential)  # A public name can be said.
    is_unsure = any(blocked.unconfirmed for blocked in finding.blocks)
    lenders = tasks_that_lend_a_tier(graph, roots) if is_unsure else set(tasks)
    tier, tier_from = finding.policy.tier, None
    for task, policy in triaged:
        if policy.tier and policy.tier < (tier or _NO_TIER) and task in lenders:
            tier = policy.tier
            tier_from = None if task.dag_id == finding.dag_id else task.dag_id
    may_change_owner = finding.policy.mute and finding.kind != "platform"
    if may_change_owner and not (finding.policy.confidential or confidential_tasks(graph, roots)):
        own = finding.dag_id, deployment.owner(finding.dag_id or "", finding.task_id or "")
        owners = ((task.dag_id, deployment.owner(*task)) for task, _ in triaged)
        if other := next((pair for pair in owners if pair != own), None):
            why = Message("verdict.muted_root", verdict=finding.verdict)
            finding = replace(finding, owner=other[1], verdict=why)
    policy = replace(finding.policy, tier=tier, mute=False)
    return replace(finding, policy=policy, tier_from=tier_from)
