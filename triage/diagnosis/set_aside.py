"""Decides which roots the rules make nobody's problem."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from triage.airflow.facts import RunKey, TaskKey
from triage.diagnosis.blocked import run_ids
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Cleared, Node, Root
from triage.grouping import grouped
from triage.model import Message, SetAside
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import Unreadable, for_each


def rules_that_set_aside(graph: Graph, node: Node, root: Root) -> dict[Node, Message] | None:
    """Return a rule for the root and for each node under it, or None if one of them has no rule.

    So a muted or superseded failure still counts while it blocks something that is triaged.
    """
    deployment, root_task = graph.deployment, graph.listed_as(node)
    if root.subject.scope == "platform":
        return None
    if root.subject.scope == "file":
        dag_ids = dag_ids_of_file(deployment, root.subject.name)
        if not all(deployment.policy(dag_id).mute for dag_id in dag_ids):
            return None
    listed: dict[Node, TaskKey] = {
        held: task
        for held in graph.downstream([node])
        if (task := graph.listed_as(held)) and not isinstance(held, Cleared)
    }

    def rule_for(held: Node) -> Message | None:
        task = listed[held]
        owner, policy = deployment.owner_and_policy(task)
        if root_task and root_task.dag_id == task.dag_id:
            # Muting a task mutes what it blocks of its owner's in the same DAG.
            root_owner, root_policy = deployment.owner_and_policy(root_task)
            if root_policy.mute and root_owner == owner:
                task, policy = root_task, root_policy
        if policy.mute:
            effect = "mute"
        elif policy.latest_only and (_is_superseded(graph, node) or _is_superseded(graph, held)):
            effect = "latest_only"
        else:
            return None
        return Message(f"set_aside.{effect}", rule=deployment.rule_that_set(effect, task))

    # Usually the nearest has no rule, and nothing more need be asked.
    if listed and rule_for(next(iter(listed))) is None:
        return None
    rules = {h: rule for h, rule in zip(listed, for_each(listed, rule_for), strict=True) if rule}
    return rules if len(rules) == len(listed) else None


def dag_ids_of_file(deployment: Deployment, file: str) -> list[str]:
    """Return its last known DAGs. For a file that never imported, rules match its name instead."""
    return [dag.dag_id for dag in deployment.dags_in(file)] or [PurePosixPath(file).stem]


def _is_superseded(graph: Graph, node: Node) -> bool:
    deployment, task = graph.deployment, graph.listed_as(node)
    fact = deployment.snapshot.runs[node] if isinstance(node, RunKey) else graph.instance(node)
    try:
        return bool(task and fact and deployment.later_success(task, fact.logical_date))
    except Unreadable:
        return False


def list_set_aside(graph: Graph, rules: Mapping[Node, Message]) -> tuple[SetAside, ...]:
    by_task = grouped(rules, lambda node: (graph.listed_as(node) or TaskKey(""), rules[node]))
    return tuple(
        SetAside(
            dag_id=task.dag_id,
            task_id=task.task_id or None,
            rule=rule,
            owner=graph.deployment.owner_and_policy(task)[0],
            runs=run_ids(by_task[task, rule]),
        )
        for task, rule in sorted(by_task, key=lambda pair: (pair[0], pair[1].code))
        if task.dag_id
    )
