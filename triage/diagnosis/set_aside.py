"""Decides which roots the rules make nobody's problem."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import PurePosixPath

from triage.airflow.facts import RunKey
from triage.diagnosis.blocked import Place, owner_and_policy, place_of, run_ids
from triage.diagnosis.graph import Graph
from triage.diagnosis.recovery import later_success
from triage.diagnosis.steps import Cleared, Node, Root
from triage.grouping import grouped
from triage.model import Message, SetAside, Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import Unreadable, for_each


def excuses(graph: Graph, node: Node, root: Root) -> dict[Node, str] | None:
    """A rule for the root and for each node under it; None if any one of them has no rule.

    So a muted or superseded failure still counts while it blocks something that is triaged.
    """
    if root.subject.scope == "platform":
        return None
    deployment, home = graph.deployment, place_of(graph, node)
    shown: dict[Node, Place] = {
        each: place
        for each in graph.downstream([node])
        if (place := place_of(graph, each)) and not isinstance(each, Cleared)
    }
    if root.subject.scope == "file":
        muted = (
            deployment.policy(dag_id).mute
            for dag_id in dag_ids_of_file(deployment, root.subject.name)
        )
        if not all(muted):
            return None

    def rule_for(each: Node) -> str | None:
        place = shown[each]
        owner, policy = owner_and_policy(deployment, place)
        if home and home.dag_id == place.dag_id:
            # Muting a task mutes what it blocks of its owner's in the same DAG.
            home_owner, home_policy = owner_and_policy(deployment, home)
            if home_policy.mute and home_owner == owner:
                place, policy = home, home_policy
        if policy.mute:
            effect, words = "mute", "muted"
        elif policy.latest_only and (_superseded(graph, node) or _superseded(graph, each)):
            effect, words = "latest_only", "a later run succeeded, and only the latest counts"
        else:
            return None
        tags = deployment.dag(place.dag_id).tags
        return f"{words} ({deployment.rules.describe(effect, place.dag_id, tags, owner, place.task_id)})"  # noqa: E501

    # Usually the nearest has no rule, and nothing more need be asked.
    if shown and rule_for(next(iter(shown))) is None:
        return None
    rules = dict(zip(shown, for_each(shown, rule_for), strict=True))
    return None if None in rules.values() else {each: str(rule) for each, rule in rules.items()}


def dag_ids_of_file(deployment: Deployment, file: str) -> list[str]:
    """Its last known DAGs. For a file that never imported, rules match its name instead."""
    return [dag.dag_id for dag in deployment.dags_in(file)] or [PurePosixPath(file).stem]


def _superseded(graph: Graph, node: Node) -> bool:
    deployment, place = graph.deployment, place_of(graph, node)
    date: datetime
    if instance := graph.instance(node):
        date = instance.logical_date
    elif isinstance(node, RunKey):
        date = deployment.snapshot.runs[node].logical_date
    else:
        return False
    try:
        return (
            place is not None
            and later_success(deployment, Subject("task", *place), date) is not None
        )
    except Unreadable as error:
        deployment.gaps[str(error)] = None
        return False


def listed(graph: Graph, rules: Mapping[Node, str]) -> tuple[SetAside, ...]:
    by_task = grouped(rules, lambda node: (place_of(graph, node) or Place(""), rules[node]))
    return tuple(
        SetAside(
            dag_id=place.dag_id,
            task_id=place.task_id or None,
            rule=Message("verdict.text", text=rule),
            owner=owner_and_policy(graph.deployment, place)[0],
            runs=run_ids(nodes),
        )
        for (place, rule), nodes in sorted(by_task.items())
        if place.dag_id
    )
