"""Which nodes the search starts from, and which it takes in once they turn out to matter."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

from triage.airflow.facts import Component, DagRun, RunKey, SensorTarget, TaskInstance
from triage.diagnosis.dag_runs import active_by_run, why_frozen
from triage.diagnosis.empty_runs import is_empty, may_be_empty, recent_green_runs
from triage.diagnosis.graph import Graph
from triage.diagnosis.never_starts import pool_obstacle
from triage.diagnosis.not_triggered import not_triggered
from triage.diagnosis.recovery import recorded_dag_runs, recorded_instances
from triage.diagnosis.skipped_tasks import skips_to_follow
from triage.diagnosis.slots import has_lasted, waits_for_airflow
from triage.diagnosis.steps import Node
from triage.grouping import grouped
from triage.model import RecordedRuns, Subject
from triage.snapshot.dependencies.subdags import is_subdag_operator
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.once import once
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

# In a backlog, each young task that is looked at may cost a request.
_MOST_YOUNG_TASKS = 20


def grow_from_symptoms(graph: Graph) -> set[Node]:
    """Fill the graph, and return the nodes that count in their own right."""
    deployment, snapshot = graph.deployment, graph.deployment.snapshot
    window = deployment.window_start
    lists = RedSince(window), ActiveInstances(), OpenRuns(), FailedRuns(window), ImportErrors()
    snapshot.prefetch([AllDags(), Components(), recent_green_runs(deployment), *lists])
    records = [runs for of_subject in deployment.recorded_runs.values() for runs in of_subject]
    sources = (
        _tasks,
        _runs,
        _not_about_runs,
        _may_never_start,
        _may_await_in_vain,
        _may_be_deadlocked,
        _empty_runs,
    )
    symptoms = all_of(sources, lambda source: source(deployment))
    symptoms += all_of(records, lambda recorded: _still_broken(deployment, recorded))
    older = {ti.key: ti for ti in all_of(records, lambda r: _red_near(deployment, r))}
    waiting = [ti for ti in deployment.ask(ActiveInstances()) if _names_its_wait(ti)]
    with snapshot.along_with(map(TasksOf, deployment.red)):
        graph.grow(symptoms)
    graph.grow(starved := graph.assets.symptoms(not_triggered(graph)))
    symptoms += starved
    candidates = [*waiting, *older.values()]
    while added := [node for node in _may_be_blocked(graph, candidates) if node not in graph.steps]:
        graph.grow(added)
    graph.grow(not_triggered(graph))
    return {*symptoms, *(ti.key for ti in waiting)}


def _names_its_wait(instance: TaskInstance) -> bool:
    return bool(instance.target or instance.trigger_dag_id) or is_subdag_operator(instance)


def _tasks(deployment: Deployment) -> Iterator[Node]:
    red = deployment.ask(RedSince(deployment.window_start))
    yield from (ti.key for ti in red if not ti.is_marker)
    began = {run.key: run.began for run in deployment.ask(OpenRuns())}
    for ti in deployment.ask(ActiveInstances()):
        # The start of its run bounds a wait, so a young one needs no log.
        if _may_be_stuck(deployment, began.get(ti.run, ti.changed)) and not ti.is_marker:
            yield ti.key


def _runs(deployment: Deployment) -> Iterator[Node]:
    busy = active_by_run(deployment)
    for run in deployment.ask(OpenRuns()):
        # A running run in which nothing goes on need not wait to be looked at.
        is_idle = run.state == "running" and has_lasted(deployment, run.began)
        if run.key not in busy and (is_idle or _may_be_stuck(deployment, run.began)):
            yield run.key
    failed = deployment.ask_or(FailedRuns(deployment.window_start), ())
    yield from _without_red_task(deployment, failed)


def _may_never_start(deployment: Deployment) -> Iterator[Node]:
    """Yield the scheduled instances that are worth a look before they are overdue."""
    began = {run.key: run.began for run in deployment.ask(OpenRuns())}
    active = deployment.ask(ActiveInstances())
    scheduled = [ti for ti in active if ti.state == "scheduled" and not ti.is_marker]
    yield from (ti.key for ti in scheduled if pool_obstacle(deployment, ti))
    working = {ti.key.dag_id for ti in active if _is_working(ti)}
    still = (
        ti
        for ti in scheduled
        if ti.key.dag_id not in working and not (ti.is_sensor and ti.start_date)
        if has_lasted(deployment, max(ti.changed, began.get(ti.run, ti.changed)))
    )
    oldest_first = sorted(still, key=lambda ti: (ti.changed, ti.key.task))
    by_task = grouped(oldest_first, lambda ti: ti.key.task)
    yield from (instances[0].key for instances in islice(by_task.values(), _MOST_YOUNG_TASKS))


def _may_await_in_vain(deployment: Deployment) -> list[Node]:
    """Return the young sensors on an idle DAG whose target has a start or end date near theirs."""
    began = {run.key: run.began for run in deployment.ask(OpenRuns())}
    waiting = [
        (ti, ti.target)
        for ti in deployment.ask(ActiveInstances())
        if ti.target and ti.target.task_ids and not deployment.open_runs.get(ti.target.dag_id)
        if (since := began.get(ti.run)) and has_lasted(deployment, since)
        if not _may_be_stuck(deployment, since) and not ti.is_marker
    ]

    def if_near_a_limit(pair: tuple[TaskInstance, SensorTarget]) -> list[Node]:
        sensor, target = pair
        tasks = deployment.ask_or(TasksOf(target.dag_id), None) or {}
        awaited = [tasks[task_id] for task_id in target.task_ids if task_id in tasks]
        early, late = (sensor.logical_date + sign * LONGEST_INTERVAL for sign in (-1, 1))
        is_near = any(
            (t.start_date or early) > early or (t.end_date or late) < late for t in awaited
        )
        return [sensor.key] if is_near else []

    return all_of(waiting[:_MOST_YOUNG_TASKS], if_near_a_limit)


def _may_be_deadlocked(deployment: Deployment) -> Iterator[Node]:
    """Yield the running runs of each DAG that has one queued, if they all only wait."""
    active = active_by_run(deployment)
    for runs in deployment.open_runs.values():
        running = [run for run in runs if run.state == "running"]
        instances = [ti for run in running for ti in active.get(run.key, ())]
        if len(running) < len(runs) and instances and all(map(waits_for_airflow, instances)):
            yield from (run.key for run in running if has_lasted(deployment, run.began))


def _is_working(instance: TaskInstance) -> bool:
    return instance.state in ("queued", "running") and not waits_for_airflow(instance)


def _empty_runs(deployment: Deployment) -> list[Node]:
    return _empty_among(deployment, deployment.ask(recent_green_runs(deployment)))


def _empty_among(deployment: Deployment, runs: Iterable[DagRun]) -> list[Node]:
    return all_of(may_be_empty(runs), lambda run: [run.key] if is_empty(deployment, run) else [])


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
    accounted_for = _runs_with_red_task(deployment)
    # That list lacks the older instances of a DAG that has flooded it.
    flooded = deployment.snapshot.flooded
    return [r.key for r in failed if r.key not in accounted_for and r.key.dag_id not in flooded]


@once
def _runs_with_red_task(deployment: Deployment) -> set[RunKey]:
    return {ti.run for ti in deployment.ask(RedSince(deployment.window_start)) if not ti.is_marker}


def _still_broken(deployment: Deployment, recorded: RecordedRuns) -> list[Node]:
    if recorded.subject.scope == "runs":
        runs = recorded_dag_runs(deployment, recorded)
        failed = _without_red_task(deployment, (run for run in runs if run.state == "failed"))
        since = deployment.runs_since(recorded.subject.name, recorded.first) if runs else []
        return failed + _empty_among(deployment, since)
    instances = recorded_instances(deployment, recorded)
    return [ti.key for ti in instances if ti.is_red or ti.is_unfinished]


def _red_near(deployment: Deployment, recorded: RecordedRuns) -> list[TaskInstance]:
    """Return the red instances from before the window that a recorded task or run may explain."""
    look_up = recorded_dag_runs if recorded.subject.scope == "runs" else recorded_instances
    if recorded.first > deployment.window_start or not look_up(deployment, recorded):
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
    with_failure = {ti.run for ti in candidates if ti.state == "failed"}
    for ti in candidates:
        if target := ti.target:
            awaits_one = any((target.dag_id, task_id) in tasks for task_id in target.task_ids)
            awaits_any = not target.task_ids and target.dag_id in dag_ids
            matters = awaits_one or awaits_any or target.dag_id in whole_dags
        elif ti.state == "upstream_failed":
            # With no failed task left in its run, a cleared sensor may lead to any DAG.
            matters = ti.run in runs or ti.key.dag_id in whole_dags or ti.run not in with_failure
        else:
            started = str(ti.key.task) if is_subdag_operator(ti) else ti.trigger_dag_id
            matters = ti.is_external_sensor or started in dag_ids
        if matters and not ti.is_marker:
            yield ti.key
    yield from graph.assets.held_by_any(graph.steps)
    yield from skips_to_follow(deployment, graph.steps)
    # The tasks that have no state yet are not in any list, so their runs are fetched.
    held = {ti.run for ti in instances if ti.is_unfinished}
    for run in deployment.ask(OpenRuns()):
        if run.key in held and not why_frozen(deployment.dag(run.key.dag_id)):
            yield run.key
