"""Decides which roots the rules make nobody's problem."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from triage.airflow.facts import RunKey, TaskInstanceKey, TaskKey
from triage.diagnosis.blocked import run_ids
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Cleared, Node, Root
from triage.grouping import grouped
from triage.model import Message, SetAside, run_type_of
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import RunHistory
from triage.snapshot.snapshot import Unreadable, for_each


def rules_that_set_aside(graph: Graph, nodes: list[Node], root: Root) -> dict[Node, Message] | None:
    """Return a rule for a root's nodes in one run and for each under them, or None if one has none.

    So a muted, superseded or deliberate failure still counts while it blocks what is triaged.
    """
    deployment, node = graph.deployment, nodes[0]
    root_task = graph.listed_as(node)
    if root.subject.scope == "platform":
        return None
    if root.subject.scope == "file":
        dag_ids = dag_ids_of_file(deployment, root.subject.name)
        if not all(deployment.policy(dag_id).mute for dag_id in dag_ids):
            return None
    own_run = run_of(node)
    on_purpose = root.deliberate or _allowed_wait(deployment, root, own_run)
    test_run = None if on_purpose else _test_run(deployment, root, own_run)

    def rule_for(held: Node, task: TaskKey) -> Message | None:
        run = run_of(held)
        run_type = run_type_of(run.run_id) if run else ""
        policy = deployment.policy(*task, run_type)
        if root_task and root_task.dag_id == task.dag_id:
            # Muting a task mutes what it blocks of its owner's in the same DAG.
            root_policy = deployment.policy(*root_task, run_type)
            if root_policy.mute and deployment.owner(*root_task) == deployment.owner(*task):
                task, policy = root_task, root_policy
        if policy.mute:
            effect = "mute"
        elif policy.latest_only and (_is_superseded(graph, node) or _is_superseded(graph, held)):
            effect = "latest_only"
        elif held == node or (run and run == own_run):
            return on_purpose or test_run
        else:
            # Outside its own run, what is deliberate counts once something suffers from it.
            return None if graph.steps[held].needs_root else on_purpose
        return Message(f"set_aside.{effect}", rule=deployment.rule_that_set(effect, task, run_type))

    # Usually the root itself has no rule, and what it blocks need not be walked.
    if root_task and not isinstance(node, Cleared) and rule_for(node, root_task) is None:
        return None
    listed: dict[Node, TaskKey] = {
        held: task
        for held in graph.downstream(nodes)
        if (task := graph.listed_as(held)) and not isinstance(held, Cleared)
    }
    rulings = for_each(listed.items(), lambda item: rule_for(*item))
    rules = {held: rule for held, rule in zip(listed, rulings, strict=True) if rule}
    return rules if len(rules) == len(listed) else None


def run_of(node: Node) -> RunKey | None:
    key = node.key if isinstance(node, Cleared) else node
    return key.run if isinstance(key, TaskInstanceKey) else key if isinstance(key, RunKey) else None


def _allowed_wait(deployment: Deployment, root: Root, run: RunKey | None) -> Message | None:
    """Steps go by the task's `stuck_after`. A rule for this type of run may allow longer."""
    if run is None or root.kind not in ("stuck", "overdue"):
        return None
    task, run_type = TaskKey(run.dag_id, root.subject.task_id), run_type_of(run.run_id)
    allowed = deployment.policy(*task, run_type).stuck_after
    if allowed <= deployment.policy(*task).stuck_after or deployment.now - root.since > allowed:
        return None
    rule = deployment.rule_that_set("stuck_after", task, run_type)
    return Message("deliberate.allowed_wait", rule=rule)


def _test_run(deployment: Deployment, root: Root, key: RunKey | None) -> Message | None:
    """Only a run from Airflow 3's web pages is surely a person's: scripts use the API and CLI."""
    if key is None or run_type_of(key.run_id) != "manual":
        return None
    try:
        run = deployment.one_of_many_runs(key)
        if (
            not run
            or run.triggered_by != "ui"
            or deployment.is_recorded(root.subject, run.logical_date)
        ):
            return None
        for span in HISTORY_SPANS:
            history = deployment.ask(RunHistory(key.dag_id, deployment.now - span))
            if scheduled := [r for r in history if r.run_type in ("scheduled", "asset_triggered")]:
                passes = max(scheduled, key=lambda r: r.logical_date).state == "success"
                return Message("deliberate.test_run", user=run.triggering_user) if passes else None
    except Unreadable:
        pass
    return None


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
            owner=graph.deployment.owner(*task),
            runs=run_ids(by_task[task, rule]),
        )
        for task, rule in sorted(by_task, key=lambda pair: (pair[0], pair[1].code))
        if task.dag_id
    )
