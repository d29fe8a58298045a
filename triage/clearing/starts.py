"""Which runs of the task a clear starts from."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from triage.airflow.facts import DagRun, RunKey, TaskInstance
from triage.clearing.request import Choice, Request
from triage.diagnosis.graph import Graph
from triage.diagnosis.recovery import later_success
from triage.diagnosis.steps import Cleared, Node, Root
from triage.diagnosis.symptoms import gather
from triage.errors import UsageError
from triage.model import Subject
from triage.snapshot.deployment import Deployment, task_subject
from triage.snapshot.names import unknown
from triage.snapshot.questions import RunHistory, RunsBetween, TaskHistory, for_each
from triage.text import plural

# How long after a task was re-run the same command still picks up what that set going.
_RESUMABLE_FOR = timedelta(days=1)
_RUNS_TO_SUGGEST_FROM = timedelta(days=35)


@dataclass(frozen=True)
class Trouble:
    """The diagnosis, before any rule sets a root aside: muted tasks can be cleared too."""

    graph: Graph
    roots: Mapping[Node, Root]

    @classmethod
    def of(cls, deployment: Deployment) -> "Trouble":
        graph = Graph(deployment)
        gather(graph)
        return cls(graph, graph.resolve().roots)


@dataclass(frozen=True)
class Start:
    """An instance to start from.

    It is `broken`, or `chosen` by run or date, or it was re-run and has `left_behind` what failed
    because of it, or it was re-run lately and an earlier clear is `resumed` from there.
    """

    instance: TaskInstance
    why: Literal["broken", "chosen", "left_behind", "resumed"]


def starts_of(trouble: Trouble, request: Request) -> tuple[list[Start], list[str]]:
    """The starts, and remarks on the broken runs that are passed over."""
    deployment = trouble.graph.deployment
    if request.choice:
        (subject,) = request.subjects
        chosen = _chosen(deployment, subject, request.choice)
        if all(each.is_red and each.key not in trouble.roots for each in chosen):
            _refuse_if_blocked(trouble, subject, chosen, unless_left_behind=True)
        return [Start(each, "chosen") for each in chosen], []
    found = for_each(request.subjects, lambda subject: _by_default(trouble, request, subject))
    return [each for some, _ in found for each in some], [each for _, each in found if each]


def _by_default(trouble: Trouble, request: Request, subject: Subject) -> tuple[list[Start], str]:
    deployment = trouble.graph.deployment
    if subject.scope not in ("task", "runs"):
        return [], f"{subject.title} has no failed task or run to clear."
    broken = wanted = list(_broken(trouble, subject))
    why_not = "only its latest run counts"
    if deployment.policy(subject.name, subject.task_id).latest_only and broken:
        latest = max(each.instance.logical_date for each in broken)
        superseded = later_success(deployment, subject, latest)
        wanted = [
            each
            for each in broken
            if each.why == "left_behind"
            or (each.instance.logical_date == latest and not superseded)
        ]
    if not broken and not request.recorded:
        _refuse_if_blocked(trouble, subject, deployment.snapshot.seen_of_task(*subject[1:]))
    # Once several tasks on a path have re-run, diagnosis may lay what is left at another's door.
    left_behind = any(isinstance(node, Cleared) for node in trouble.roots)
    if subject.task_id and (request.wait or left_behind):
        known = {each.instance.key for each in broken}
        lately = (each for each in _rerun_lately(deployment, subject) if each.key not in known)
        wanted = [*wanted, *(Start(each, "resumed") for each in lately)]
    if recorded_runs := [each for each in request.recorded if each.subject == subject]:
        recorded = [
            s for s in wanted if any(each.covers(s.instance.logical_date) for each in recorded_runs)
        ]
        if len(recorded) < len(wanted):
            wanted, why_not = recorded, "the bug does not record that"
    if passed := {each.instance.run for each in broken} - {each.instance.run for each in wanted}:
        return wanted, (
            f"{subject.title} is also broken in {plural(len(passed), 'other run')}, but {why_not}. "
            f"Name the task with --run to clear one, such as {max(passed).run_id}."
        )
    return wanted, ""


def _broken(trouble: Trouble, subject: Subject) -> Iterator[Start]:
    deployment = trouble.graph.deployment
    for node, root in trouble.roots.items():
        if root.subject == subject and root.instance:
            yield Start(root.instance, "left_behind" if isinstance(node, Cleared) else "broken")
        elif root.run and root.kind == "run_failed" and root.subject.name == subject.name:
            # A run that timed out has no red task.
            for each in deployment.in_run(
                root.run.key, [subject.task_id] if subject.task_id else None
            ):
                if each.is_unfinished or (each.state == "skipped" and each.try_number):
                    yield Start(each, "broken")


def _rerun_lately(deployment: Deployment, subject: Subject) -> list[TaskInstance]:
    _, dag_id, task_id = subject
    finished = deployment.ask(TaskHistory(dag_id, task_id, deployment.now - _RESUMABLE_FOR))
    open_runs = deployment.open_runs.get(dag_id, ())
    going = for_each(open_runs, lambda run: deployment.in_run(run.key, [task_id]))
    instances = {each.key: each for some in (finished, *going) for each in some}
    return [each for each in instances.values() if each.ran_before and not each.is_red]


def _chosen(deployment: Deployment, subject: Subject, choice: Choice) -> list[TaskInstance]:
    dag_id = subject.name
    runs = for_each(choice.run_ids, lambda run_id: _run_named(deployment, RunKey(dag_id, run_id)))
    for first, last in choice.spans:
        # Airflow 3 cannot filter by date the runs that have no logical date.
        questions = RunsBetween(dag_id, first, last), RunHistory(dag_id, first)
        listed = (*for_each(questions, deployment.ask), deployment.open_runs.get(dag_id, ()))
        if not (
            within := [run for some in listed for run in some if first <= run.logical_date <= last]
        ):
            raise UsageError(f"DAG {dag_id} has no run with a logical date at that time")
        runs += within
    keys = {run.key: None for run in sorted(runs, key=lambda run: run.logical_date)}
    found = for_each(keys, lambda key: deployment.in_run(key, [subject.task_id]))
    if not (instances := [each for some in found for each in some if each.state != "removed"]):
        raise UsageError(f"{subject.title} is in none of the chosen runs")
    return instances


def _run_named(deployment: Deployment, key: RunKey) -> DagRun:
    if key.run_id and (run := deployment.run(key)):
        return run
    recent = deployment.ask(RunHistory(key.dag_id, deployment.now - _RUNS_TO_SUGGEST_FROM))
    known = [run.key.run_id for run in (*recent, *deployment.open_runs.get(key.dag_id, ()))]
    raise unknown(f"DAG {key.dag_id} has no run", key.run_id, known)


def _refuse_if_blocked(
    trouble: Trouble,
    subject: Subject,
    instances: Iterable[TaskInstance],
    *,
    unless_left_behind: bool = False,
) -> None:
    graph = trouble.graph
    above = graph.upstream(each.key for each in instances if each.key in graph.steps)
    blockers = {
        trouble.roots[node].subject: None
        for node in above
        if node in trouble.roots and not (unless_left_behind and isinstance(node, Cleared))
    }
    if not blockers or subject in blockers:
        return
    names = " and ".join(each.title for each in list(blockers)[:3])
    task = next((each for each in blockers if each.task_id), None)
    advice = shlex.join(["triage", "clear", *task[1:]]) if task else "triage report"
    raise UsageError(f"{subject.title} is only blocked, by {names}; run: {advice}")


def is_superseded(deployment: Deployment, instance: TaskInstance) -> bool:
    """Whether only its task's latest run counts, and a later one has succeeded."""
    subject = task_subject(instance)
    if not deployment.policy(subject.name, subject.task_id).latest_only:
        return False
    return later_success(deployment, subject, instance.logical_date) is not None
