"""Makes one finding of all the roots that share a subject, and adds its context."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import PurePosixPath

from triage.diagnosis.blocked import Place, blocked_by, owner_and_policy
from triage.diagnosis.graph import Graph
from triage.diagnosis.notes import triage_notes
from triage.diagnosis.recovery import successes_of
from triage.diagnosis.set_aside import dag_ids_of_file
from triage.diagnosis.steps import Node, Root
from triage.model import Blocked, Finding, Message, Occurrence, Policy, Subject
from triage.snapshot.deployment import DEFAULT_OWNER, Deployment, owner_of
from triage.snapshot.questions import (
    CauseOf,
    DetailsOf,
    TasksOf,
    Unreadable,
    for_each,
)

# Where runs of one task differ, the finding takes the first of these kinds that it has.
_KIND_ORDER = {"failed": 0, "stuck": 1, "needs_clearing": 2}
_NO_TIER = 4


def finding_of(graph: Graph, subject: Subject, roots: Mapping[Node, Root]) -> Finding:
    deployment = graph.deployment
    seen = {node: root for node, root in roots.items() if not root.unseen}
    deployment.gaps.update(dict.fromkeys(root.unseen for root in roots.values() if root.unseen))
    lead = min(
        (seen or roots).values(),
        key=lambda root: (_KIND_ORDER.get(root.kind, 0), -root.since.timestamp(), repr(root)),
    )
    dag_id, owner, policy = _responsible(deployment, subject)
    occurrences = [
        each for root in (seen or roots).values() if (each := _occurrence(deployment, root))
    ]
    occurrences.sort(key=lambda each: (each.logical_date, each.map_index))
    home = deployment.snapshot.links.dag(dag_id) if dag_id else deployment.snapshot.links.home()
    finding = Finding(
        subject=subject,
        kind=lead.kind,
        owner=owner,
        dag_id=dag_id,
        since=min(root.since for root in roots.values()),
        reason=_reason(graph, lead, list(roots)),
        verdict=Message("verdict.text", text=lead.verdict) if lead.verdict else None,
        occurrences=tuple(occurrences),
        cause=lead.cause,
        policy=policy,
        awaits=lead.awaits,
        paused=dag_id is not None and deployment.dag(dag_id).paused,
        url=occurrences[-1].url if occurrences else home,
    )
    # What it blocks comes last: that is the most work, and would be redone in every round.
    finding = finding if lead.unseen else _with_context(deployment, finding, lead)
    blocks = blocked_by(graph, roots)
    finding = replace(
        finding,
        blocks=blocks,
        withheld=(
            (w := _why_withheld(deployment, lead, blocks)) and Message("verdict.text", text=w)
        )
        or None,
    )
    return _with_what_it_blocks(deployment, finding)


def severity(finding: Finding) -> tuple[bool, bool, int, int, datetime, Subject]:
    """Sorts worst first."""
    return (
        finding.withheld is not None,
        finding.kind != "platform",
        finding.policy.tier or _NO_TIER,
        -len(finding.blocks),
        finding.since,
        finding.subject,
    )


def _responsible(deployment: Deployment, subject: Subject) -> tuple[str | None, str, Policy]:
    """The DAG, the owner and the policy."""
    if subject.scope == "platform":
        return None, DEFAULT_OWNER, replace(deployment.rules.policy("", (), DEFAULT_OWNER), tier=1)
    if subject.scope == "file":
        dags = deployment.dags_in(subject.name)
        names = dag_ids_of_file(deployment, subject.name)
        policy = min(
            map(deployment.policy, names), key=lambda each: (each.mute, each.tier or _NO_TIER)
        )
        hidden = any(map(deployment.is_confidential, [PurePosixPath(subject.name).stem, *names]))
        only = dags[0].dag_id if len(dags) == 1 else None
        return only, owner_of(dags), replace(policy, confidential=hidden)
    owner, policy = owner_and_policy(deployment, Place(subject.name, subject.task_id))
    return (
        subject.name,
        owner,
        replace(policy, confidential=deployment.is_confidential(subject.name)),
    )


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
        url = links.run(run.key, run.logical_date)
        return Occurrence(
            run_id=run.key.run_id,
            logical_date=run.logical_date,
            at=root.since,
            state=run.state,
            url=url,
        )
    return None


def _reason(graph: Graph, lead: Root, nodes: list[Node]) -> str | None:
    """A task that only takes long is named for who notices: sensors, or nobody."""
    if lead.reason != "slow":
        return lead.reason
    held = filter(None, map(graph.instance, graph.downstream(nodes)))
    return "upstream_slow" if any(each.is_external_sensor for each in held) else "hung"


def _why_withheld(deployment: Deployment, lead: Root, blocks: tuple[Blocked, ...]) -> str | None:
    if lead.unseen:
        return f"its evidence could not be read: {lead.unseen}"
    name = lead.subject.name
    if (lead.instance or lead.run) and deployment.dag(name).removed and name not in deployment.dags:
        return "Airflow does not list its DAG, so whether that is confidential is not known"
    if lead.subject.scope == "task":
        try:
            deployment.ask(TasksOf(name))
        except Unreadable as error:
            return f"its owner could not be read: {error}"
    if lead.is_frozen and lead.subject not in deployment.recorded_runs:
        dags = (deployment.dag(each.dag_id) for each in blocks)
        if all(dag.paused or dag.removed for dag in dags):
            return f"it is frozen in a {lead.reason} DAG, and blocks no live one"
    return None


def _with_what_it_blocks(deployment: Deployment, finding: Finding) -> Finding:
    """It takes the highest tier that it blocks. If it is muted, it goes to whom it blocks."""
    places = [Place(each.dag_id, each.task_id or "") for each in finding.blocks]
    held = for_each(places, lambda place: owner_and_policy(deployment, place))
    live = [policy for _, policy in held if not policy.mute]
    tiers = [policy.tier for policy in (finding.policy, *live) if policy.tier]
    policy = replace(finding.policy, tier=min(tiers, default=None), mute=False)
    others = [
        each.owner
        for each, (_, policy) in zip(finding.blocks, held, strict=True)
        if not policy.mute and (each.dag_id, each.owner) != (finding.dag_id, finding.owner)
    ]
    if finding.policy.mute and others and finding.kind != "platform":
        aside = "It is muted itself, so this goes to the owner of the first task that it blocks."
        finding = replace(
            finding,
            owner=others[0],
            verdict=Message(
                "verdict.text",
                text=f"{finding.verdict.fields['text'] if finding.verdict else ''} {aside}",
            ),
        )
    return replace(finding, policy=policy)


def _with_context(deployment: Deployment, finding: Finding, lead: Root) -> Finding:
    instance = lead.instance
    failed = instance and instance.try_number and instance.state in ("failed", "up_for_retry")
    cause_of = CauseOf(instance.key, instance.try_number) if instance and failed else None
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
        passed = successes_of(deployment, finding.subject)
    except Unreadable as error:
        deployment.gaps[str(error)] = None
        return finding
    if finding.kind != "needs_clearing":
        # Other map indexes of a failed run are no success of the task.
        broken = {each.logical_date for each in finding.occurrences}
        passed = [each for each in passed if each.logical_date not in broken]
    later = any(each.logical_date > finding.occurrences[-1].logical_date for each in passed)
    return replace(
        finding,
        last_success=max((each.end for each in passed if each.end), default=None),
        passing_again=later and finding.kind in ("failed", "run_failed"),
    )
