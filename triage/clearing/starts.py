"""Which runs of the task a clear starts from."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from triage.airflow.facts import DagRun, RunKey, TaskInstance, TaskKey
from triage.clearing.request import ChosenRuns, ClearRequest
from triage.diagnosis.graph import Graph
from triage.diagnosis.steps import Cleared, Node, Root
from triage.diagnosis.symptoms import grow_from_symptoms
from triage.errors import UsageError
from triage.grouping import grouped
from triage.model import Message, Subject
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.names import unknown
from triage.snapshot.questions import RunsBetween, TaskHistory
from triage.snapshot.snapshot import for_each

# How long after a task was re-run the same command still picks up what that set going.
_RESUMABLE_FOR = timedelta(days=1)


class AllRoots(NamedTuple):
    """The diagnosis before any rule sets a root aside, since muted tasks can be cleared too."""

    graph: Graph
    roots: Mapping[Node, Root]
    by_dag: Mapping[str, list[tuple[Node, Root]]]


class Start(NamedTuple):
    """An instance to start from.

    It is `broken`, or `chosen` by run or date, or it was re-run and has `left_behind` what failed
    because of it, or it was re-run lately and an earlier clear is `resumed` from there. A `trial`
    is cleared without what depends on it, and is `on_trial` until it has ended.
    """

    instance: TaskInstance
    why: Literal["broken", "chosen", "left_behind", "resumed", "trial", "on_trial"]


def find_all_roots(deployment: Deployment) -> AllRoots:
    graph = Graph(deployment)
    grow_from_symptoms(graph)
    roots, _ = graph.find_roots()
    return AllRoots(graph, roots, grouped(roots.items(), lambda item: item[1].subject.name))


def starts_of(diagnosed: AllRoots, request: ClearRequest) -> tuple[list[Start], list[Message]]:
    """Return the starts, and warnings about the broken runs that are passed over."""
    if request.chosen:
        (subject,) = request.subjects
        chosen = _chosen(diagnosed.graph.deployment, subject, request.chosen)
        if all(ti.is_red and ti.key not in diagnosed.roots for ti in chosen):
            _refuse_if_blocked(diagnosed, subject, (ti.key for ti in chosen), by_cleared_too=False)
        resume = request.chosen.resume
        return [
            Start(ti, "left_behind" if resume and _has_rerun(ti, resume) else "chosen")
            for ti in chosen
        ], []
    found = for_each(request.subjects, lambda subject: _by_default(diagnosed, request, subject))
    return [start for starts, _ in found for start in starts], [w for _, w in found if w]


def _has_rerun(instance: TaskInstance, since: datetime) -> bool:
    return instance.changed > since and not instance.is_red


def _by_default(
    diagnosed: AllRoots, request: ClearRequest, subject: Subject
) -> tuple[list[Start], Message | None]:
    graph, task = diagnosed.graph, TaskKey(subject.name, subject.task_id)
    deployment = graph.deployment
    if subject.scope not in ("task", "runs"):
        return [], Message("clear.nothing_failed", name=subject.title)
    broken = wanted = list(broken_starts(diagnosed, subject))
    if deployment.policy(*task).latest_only and broken:
        latest = max(start.instance.logical_date for start in broken)
        superseded = deployment.later_success(task, latest)
        wanted = [
            Start(ti, why)
            for ti, why in broken
            if why == "left_behind" or (ti.logical_date == latest and not superseded)
        ]
    if not broken and not request.recorded:
        own = (ti.key for ti in map(graph.instance, graph.steps) if ti and ti.key.task == task)
        _refuse_if_blocked(diagnosed, subject, own, by_cleared_too=True)
    # Once several tasks on a path have re-run, diagnosis may put what is left under another one.
    has_left_behind = any(isinstance(node, Cleared) for node in diagnosed.roots)
    if subject.task_id:
        known = {start.instance.key for start in broken}
        # One that has not started may be kept out by `max_active_runs`.
        lately = (
            ti
            for ti in rerun_lately(deployment, task)
            if ti.key not in known and (request.wait or has_left_behind or ti.state is None)
        )
        wanted = [*wanted, *(Start(ti, "resumed") for ti in lately)]
    before = len(wanted)
    if records := [runs for runs in request.recorded if runs.subject == subject]:
        wanted = [s for s in wanted if any(r.covers(s.instance.logical_date) for r in records)]
    passed_over = {s.instance.run for s in broken} - {s.instance.run for s in wanted}
    if not passed_over:
        return wanted, None
    return wanted, Message(
        "clear.other_runs",
        name=subject.title,
        run_ids=sorted(run.run_id for run in passed_over),
        are_unrecorded=len(wanted) < before,
    )


def broken_starts(diagnosed: AllRoots, subject: Subject) -> Iterator[Start]:
    task_ids = [subject.task_id] if subject.task_id else None
    for node, root in diagnosed.by_dag.get(subject.name, ()):
        if root.subject == subject and root.instance:
            yield Start(root.instance, "left_behind" if isinstance(node, Cleared) else "broken")
        elif root.run and root.kind == "run_failed" and root.subject.name == subject.name:
            # A run that timed out has no red task.
            for ti in diagnosed.graph.deployment.in_run(root.run.key, task_ids):
                if ti.is_unfinished or (ti.state == "skipped" and ti.try_number):
                    yield Start(ti, "broken")


def rerun_lately(deployment: Deployment, task: TaskKey) -> list[TaskInstance]:
    finished = deployment.ask(TaskHistory(*task, deployment.now - _RESUMABLE_FOR))
    instances = {ti.key: ti for ti in (*finished, *deployment.in_open_runs(*task))}
    return [ti for ti in instances.values() if ti.ran_before and not ti.is_red]


def _chosen(deployment: Deployment, subject: Subject, chosen: ChosenRuns) -> list[TaskInstance]:
    dag_id = subject.name
    runs = for_each(chosen.run_ids, lambda run_id: _run_named(deployment, RunKey(dag_id, run_id)))
    for first, last in chosen.spans:
        # Airflow 3 cannot filter by date the runs that have no logical date.
        with deployment.snapshot.along_with([by_date := RunsBetween(dag_id, first, last)]):
            listed = deployment.runs_since(dag_id, first)
        listed += deployment.ask(by_date)
        if not (within := [run for run in listed if first <= run.logical_date <= last]):
            raise UsageError(f"DAG {dag_id} has no run with a logical date at that time")
        runs += within
    keys = {run.key: None for run in sorted(runs, key=lambda run: run.logical_date)}
    found = for_each(keys, lambda key: deployment.in_run(key, [subject.task_id]))
    if not (instances := [ti for in_run in found for ti in in_run if ti.state != "removed"]):
        raise UsageError(f"{subject.title} is in none of the chosen runs")
    return instances


def _run_named(deployment: Deployment, key: RunKey) -> DagRun:
    if key.run_id and (run := deployment.run(key)):
        return run
    recent = deployment.runs_since(key.dag_id, deployment.now - LONGEST_INTERVAL)
    raise unknown(f"DAG {key.dag_id} has no run", key.run_id, [run.key.run_id for run in recent])


def _refuse_if_blocked(
    diagnosed: AllRoots, subject: Subject, nodes: Iterable[Node], *, by_cleared_too: bool
) -> None:
    graph, roots, _ = diagnosed
    above = graph.upstream(node for node in nodes if node in graph.steps)
    blockers = {
        roots[node].subject: None
        for node in above
        if node in roots and (by_cleared_too or not isinstance(node, Cleared))
    }
    if not blockers or subject in blockers:
        return
    names = " and ".join(blocker.title for blocker in list(blockers)[:3])
    task = next((blocker for blocker in blockers if blocker.task_id), None)
    advice = shlex.join(["triage", "clear", task.name, task.task_id]) if task else "triage report"
    raise UsageError(f"{subject.title} is only blocked, by {names}; run: {advice}")
