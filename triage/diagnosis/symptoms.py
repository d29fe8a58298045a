"""Which nodes the search starts from, and which it takes in once they turn out to matter."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from triage.airflow.facts import Component, DagRun, RunKey, TaskInstance
from triage.diagnosis.dag_steps import frozen
from triage.diagnosis.graph import Graph
from triage.diagnosis.recovery import recorded_dag_runs, recorded_instances
from triage.diagnosis.steps import Node
from triage.model import RecordedRuns, Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import (
    ActiveInstances,
    AllDags,
    Components,
    FailedRuns,
    ImportErrors,
    OpenRuns,
    RedBetween,
    RedSince,
    TasksOf,
    Unreadable,
    for_each,
)

# How far a sensor's logical date may be from that of the run that it awaits.
LONGEST_DELTA = timedelta(days=35)


def gather(graph: Graph) -> set[Node]:
    """Fill the graph. Returns the nodes that count in their own right."""
    deployment = graph.deployment
    deployment.snapshot.prepare(
        [
            AllDags(),
            RedSince(deployment.window_start),
            ActiveInstances(),
            OpenRuns(),
            FailedRuns(deployment.window_start),
            ImportErrors(),
            Components(),
        ]
    )
    recorded_runs = [watch for each in deployment.recorded_runs.values() for watch in each]
    recorded = for_each(recorded_runs, lambda watch: _recorded(deployment, watch))
    symptoms = [*_tasks(deployment), *_runs(deployment), *_not_about_runs(deployment)]
    symptoms += [node for nodes, _ in recorded for node in nodes]
    older = {each.key: each for _, red in recorded for each in red}
    waiting = [each for each in deployment.ask(ActiveInstances()) if each.target or each.triggers]
    bystanders = [*waiting, *older.values()]
    owners = {
        TasksOf(each.key.dag_id) for each in deployment.ask(RedSince(deployment.window_start))
    }
    with deployment.snapshot.along_with(owners):
        graph.grow(symptoms)
    while added := [node for node in _drawn_in(graph, bystanders) if node not in graph.steps]:
        graph.grow(added)
    return {*symptoms, *(each.key for each in waiting)}


def _tasks(deployment: Deployment) -> Iterator[Node]:
    yield from (
        each.key for each in deployment.ask(RedSince(deployment.window_start)) if not each.is_marker
    )
    began = {run.key: run.began for run in deployment.ask(OpenRuns())}
    for each in deployment.ask(ActiveInstances()):
        # The start of its run bounds a wait, so a young one needs no log.
        if _may_be_stuck(deployment, began.get(each.run, each.changed)) and not each.is_marker:
            yield each.key


def _runs(deployment: Deployment) -> Iterator[Node]:
    busy = {each.run for each in deployment.ask(ActiveInstances())}
    for run in deployment.ask(OpenRuns()):
        if run.key not in busy and _may_be_stuck(deployment, run.began):
            yield run.key
    for run in deployment.ask_or(FailedRuns(deployment.window_start), ()):
        if _has_no_red_task(deployment, run):
            yield run.key


def _not_about_runs(deployment: Deployment) -> Iterator[Node]:
    broken = deployment.ask_or(ImportErrors(), {})
    yield from (Subject("file", file) for file in broken)
    for dag in deployment.dags.values():
        late = not frozen(dag) and dag.next_due and _may_be_stuck(deployment, dag.next_due)
        if late or (dag.file in broken and not dag.paused):
            yield Subject("schedule", dag.dag_id)
    for part in deployment.ask_or(Components(), {}).values():
        subject = Subject("platform", part.name)
        if not part.healthy and (
            subject in deployment.recorded_runs or _is_missed(deployment, part)
        ):
            yield subject


def _is_missed(deployment: Deployment, part: Component) -> bool:
    """Airflow calls a component unhealthy for ever, even at a site that does without it."""
    if not part.optional or (part.heartbeat and part.heartbeat > deployment.window_start):
        return True
    deferred = (each.state == "deferred" for each in deployment.ask(ActiveInstances()))
    return part.name == "triggerer" and any(deferred)


def _may_be_stuck(deployment: Deployment, since: datetime) -> bool:
    return deployment.now - since > deployment.rules.shortest_wait


def _has_no_red_task(deployment: Deployment, run: DagRun) -> bool:
    return not any(
        each.is_red and not each.is_marker for each in deployment.snapshot.seen_in_run(run.key)
    )


def _recorded(
    deployment: Deployment, watch: RecordedRuns
) -> tuple[list[Node], tuple[TaskInstance, ...]]:
    """What is still broken of a recorded range, and older red instances that it may explain."""
    try:
        if watch.subject.scope == "runs":
            failed = [run for run in recorded_dag_runs(deployment, watch) if run.state == "failed"]
            return [run.key for run in failed if _has_no_red_task(deployment, run)], ()
        if watch.subject.scope != "task" or not (recorded := recorded_instances(deployment, watch)):
            return [], ()
        still_red: list[Node] = [each.key for each in recorded if each.is_red]
        if watch.first > deployment.window_start:
            return still_red, ()
        near = RedBetween(watch.first - LONGEST_DELTA, watch.last + LONGEST_DELTA)
        return still_red, tuple(
            each for each in deployment.ask(near) if each.changed >= watch.first
        )
    except Unreadable as error:
        deployment.gaps[str(error)] = None
        return [], ()


def _drawn_in(graph: Graph, bystanders: list[TaskInstance]) -> Iterator[Node]:
    """What is neither overdue nor in the window, but may be blocked by something that is."""
    deployment = graph.deployment
    instances = [each for each in map(graph.instance, graph.steps) if each]
    tasks = {(each.key.dag_id, each.key.task_id) for each in instances}
    dag_ids = {dag_id for dag_id, _ in tasks}
    runs = {each.run for each in instances}
    # These may have left behind, or held up, any of their tasks.
    whole_dags = {
        node.name if isinstance(node, Subject) else node.dag_id
        for node in (*graph.steps, *deployment.recorded_runs)
        if isinstance(node, Subject | RunKey)
    }
    for each in bystanders:
        if each.is_marker:
            continue
        if target := each.target:
            awaits_one = any((target.dag_id, task_id) in tasks for task_id in target.task_ids)
            awaits_any = not target.task_ids and target.dag_id in dag_ids
            matters = awaits_one or awaits_any or target.dag_id in whole_dags
        elif each.state == "upstream_failed":
            matters = each.run in runs or each.key.dag_id in whole_dags
        else:
            matters = each.is_external_sensor or each.triggers in dag_ids
        if matters:
            yield each.key
    # The tasks that have no state yet are not in any list, so their runs are fetched.
    held = {each.run for each in instances if each.is_unfinished}
    for runs_of_dag in deployment.open_runs.values():
        for run in runs_of_dag:
            if run.key in held and not frozen(deployment.dag(run.key.dag_id)):
                yield run.key
