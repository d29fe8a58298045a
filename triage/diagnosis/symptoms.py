"""Which nodes the search starts from, and which it takes in once they turn out to matter."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from triage.airflow.facts import Component, DagRun, RunKey, TaskInstance
from triage.diagnosis.dag_runs import why_frozen
from triage.diagnosis.graph import Graph
from triage.diagnosis.recovery import recorded_dag_runs, recorded_instances
from triage.diagnosis.steps import Node
from triage.model import RecordedRuns, Subject
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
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
)
from triage.snapshot.snapshot import all_of


def grow_from_symptoms(graph: Graph) -> set[Node]:
    """Fill the graph, and return the nodes that count in their own right."""
    deployment, snapshot = graph.deployment, graph.deployment.snapshot
    window = deployment.window_start
    lists = RedSince(window), ActiveInstances(), OpenRuns(), FailedRuns(window), ImportErrors()
    snapshot.prefetch([AllDags(), Components(), *lists])
    records = [runs for of_subject in deployment.recorded_runs.values() for runs in of_subject]
    symptoms = [*_tasks(deployment), *_runs(deployment), *_not_about_runs(deployment)]
    symptoms += all_of(records, lambda recorded: _still_broken(deployment, recorded))
    older = {ti.key: ti for ti in all_of(records, lambda r: _red_near(deployment, r))}
    waiting = [ti for ti in deployment.ask(ActiveInstances()) if ti.target or ti.trigger_dag_id]
    with snapshot.along_with(map(TasksOf, deployment.red)):
        graph.grow(symptoms)
    candidates = [*waiting, *older.values()]
    while added := [node for node in _may_be_blocked(graph, candidates) if node not in graph.steps]:
        graph.grow(added)
    return {*symptoms, *(ti.key for ti in waiting)}


def _tasks(deployment: Deployment) -> Iterator[Node]:
    red = deployment.ask(RedSince(deployment.window_start))
    yield from (ti.key for ti in red if not ti.is_marker)
    began = {run.key: run.began for run in deployment.ask(OpenRuns())}
    for ti in deployment.ask(ActiveInstances()):
        # The start of its run bounds a wait, so a young one needs no log.
        if _may_be_stuck(deployment, began.get(ti.run, ti.changed)) and not ti.is_marker:
            yield ti.key


def _runs(deployment: Deployment) -> Iterator[Node]:
    busy = {ti.run for ti in deployment.ask(ActiveInstances())}
    for run in deployment.ask(OpenRuns()):
        if run.key not in busy and _may_be_stuck(deployment, run.began):
            yield run.key
    failed = deployment.ask_or(FailedRuns(deployment.window_start), ())
    yield from _without_red_task(deployment, failed)


def _not_about_runs(deployment: Deployment) -> Iterator[Node]:
    files = deployment.ask_or(ImportErrors(), None) or {}
    yield from (Subject("file", file) for file in files)
    for dag in deployment.dags.values():
        is_late = not why_frozen(dag) and dag.next_due and _may_be_stuck(deployment, dag.next_due)
        if is_late or (dag.file in files and not dag.paused):
            yield Subject("schedule", dag.dag_id)
    for component in (deployment.ask_or(Components(), None) or {}).values():
        subject = Subject("platform", component.name)
        is_recorded = subject in deployment.recorded_runs
        if not component.healthy and (is_recorded or _is_in_use(deployment, component)):
            yield subject


def _is_in_use(deployment: Deployment, component: Component) -> bool:
    """Airflow calls a component unhealthy for ever, even at a site that does without it."""
    heartbeat = component.heartbeat
    if not component.optional or (heartbeat and heartbeat > deployment.window_start):
        return True
    deferred = (ti.state == "deferred" for ti in deployment.ask(ActiveInstances()))
    return component.name == "triggerer" and any(deferred)


def _may_be_stuck(deployment: Deployment, since: datetime) -> bool:
    return deployment.now - since > deployment.rules.shortest_wait


def _without_red_task(deployment: Deployment, failed: Iterable[DagRun]) -> list[Node]:
    """Return the failed runs that no task in the list of red ones accounts for."""
    red = deployment.ask(RedSince(deployment.window_start))
    accounted_for = {ti.run for ti in red if not ti.is_marker}
    return [run.key for run in failed if run.key not in accounted_for]


def _still_broken(deployment: Deployment, recorded: RecordedRuns) -> list[Node]:
    if recorded.subject.scope == "runs":
        runs = recorded_dag_runs(deployment, recorded)
        return _without_red_task(deployment, (run for run in runs if run.state == "failed"))
    return [ti.key for ti in recorded_instances(deployment, recorded) if ti.is_red]


def _red_near(deployment: Deployment, recorded: RecordedRuns) -> list[TaskInstance]:
    """Return the red instances from before the window that a recorded task may explain."""
    if recorded.first > deployment.window_start or not recorded_instances(deployment, recorded):
        return []
    near = RedBetween(recorded.first - LONGEST_INTERVAL, recorded.last + LONGEST_INTERVAL)
    return [ti for ti in deployment.ask(near) if ti.changed >= recorded.first]


def _may_be_blocked(graph: Graph, candidates: list[TaskInstance]) -> Iterator[Node]:
    """Yield what is neither overdue nor in the window, but may be blocked by something that is."""
    deployment = graph.deployment
    instances = list(filter(None, map(graph.instance, graph.steps)))
    tasks = {ti.key.task for ti in instances}
    dag_ids = {task.dag_id for task in tasks}
    runs = {ti.run for ti in instances}
    # These may have left behind, or held up, any of their tasks.
    whole_dags = {
        node.name if isinstance(node, Subject) else node.dag_id
        for node in (*graph.steps, *deployment.recorded_runs)
        if isinstance(node, Subject | RunKey)
    }
    for ti in candidates:
        if target := ti.target:
            awaits_one = any((target.dag_id, task_id) in tasks for task_id in target.task_ids)
            awaits_any = not target.task_ids and target.dag_id in dag_ids
            matters = awaits_one or awaits_any or target.dag_id in whole_dags
        elif ti.state == "upstream_failed":
            matters = ti.run in runs or ti.key.dag_id in whole_dags
        else:
            matters = ti.is_external_sensor or ti.trigger_dag_id in dag_ids
        if matters and not ti.is_marker:
            yield ti.key
    # The tasks that have no state yet are not in any list, so their runs are fetched.
    held = {ti.run for ti in instances if ti.is_unfinished}
    for run in deployment.ask(OpenRuns()):
        if run.key in held and not why_frozen(deployment.dag(run.key.dag_id)):
            yield run.key
