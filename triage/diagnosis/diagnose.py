"""From a snapshot to a diagnosis, with no I/O."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from triage.diagnosis.confidential import confidential_dags, confidential_tasks
from triage.diagnosis.findings import context_of_task, finding_of, worst_first
from triage.diagnosis.gaps import uncertain_subjects, withhold_unreadable
from triage.diagnosis.graph import Graph
from triage.diagnosis.incidents import with_incidents
from triage.diagnosis.recovery import recoveries
from triage.diagnosis.set_aside import list_set_aside, rules_that_set_aside, run_of
from triage.diagnosis.steps import Node, Root
from triage.diagnosis.symptoms import grow_from_symptoms
from triage.grouping import grouped
from triage.model import Diagnosis, Message, RecordedRuns, Subject, run_type_of
from triage.settings import Settings
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import TasksOf
from triage.snapshot.snapshot import NotFetchedYet, Question, Snapshot, Unreadable, for_each


def diagnose(
    snapshot: Snapshot,
    settings: Settings,
    recorded_runs: Sequence[RecordedRuns] = (),
    wontfix: frozenset[Subject] = frozenset(),
) -> Diagnosis:
    """Raise NotFetchedYet until the snapshot holds all that the diagnosis rests on."""
    deployment = Deployment(snapshot, settings, recorded_runs, wontfix)
    graph = Graph(deployment)
    with snapshot.along_with(_context_of_likely_roots(deployment)):
        roots, rules = _roots_that_count(graph)
    by_subject = grouped(roots.items(), lambda item: item[1].subject)
    findings = for_each(by_subject, lambda name: finding_of(graph, name, dict(by_subject[name])))
    findings = withhold_unreadable(
        deployment, findings, grouped(roots.values(), lambda r: r.subject)
    )
    set_aside = list_set_aside(graph, rules)
    subjects = [*by_subject, *deployment.recorded_runs]
    recovered = recoveries(deployment, by_subject.keys())
    hidden_tasks = confidential_tasks(graph, [*graph.downstream(roots), *rules])
    hidden_dags = confidential_dags(graph, subjects)
    # What could not be read of a muted task is no loss, unless something else rests on it.
    ignored = {(aside.dag_id, aside.task_id) for aside in set_aside}
    ignored -= {(subject.name, subject.task_id) for subject in by_subject}
    gaps = tuple(sorted(gap for gap in snapshot.gaps if (gap.dag_id, gap.task_id) not in ignored))
    uncertain = uncertain_subjects(gaps, roots.values(), subjects)
    diagnosis = Diagnosis(
        now=snapshot.now,
        findings=tuple(sorted(findings, key=worst_first)),
        set_aside=set_aside,
        recoveries={s: seen for s, seen in recovered.items() if s not in uncertain},
        confidential_dags=hidden_dags,
        confidential_tasks=frozenset(hidden_tasks),
        hidden_to_be_safe=frozenset(task for task, is_sure in hidden_tasks.items() if not is_sure),
        gaps=gaps,
        uncertain=uncertain,
    )
    return with_incidents(diagnosis, recorded_runs)


def _context_of_likely_roots(deployment: Deployment) -> list[Question[Any]]:
    """A failed task is nearly always a root, so its log need not wait until sensors are traced."""
    questions: list[Question[Any]] = []
    with suppress(NotFetchedYet, Unreadable):
        for dag_id, red in deployment.red.items():
            dag = deployment.dag(dag_id)
            failed = (ti for ti in red if ti.state == "failed" and not ti.is_external_sensor)
            for task_id, instances in grouped(failed, lambda ti: ti.key.task_id).items():
                latest = instances[-1]
                where = task_id, latest.operator, run_type_of(latest.key.run_id)
                if not deployment.rules.policy(dag_id, dag.tags, ",".join(dag.owners), *where).mute:
                    questions += context_of_task(deployment, instances)
    return questions


def _roots_that_count(graph: Graph) -> tuple[dict[Node, Root], dict[Node, Message]]:
    """Return those roots, and the rule for each node that is set aside."""
    deployment = graph.deployment
    symptoms = grow_from_symptoms(graph)
    found, set_aside = graph.find_roots()
    # Old red instances are looked at only for the sake of what an open bug records.
    current = set(graph.upstream(symptoms & graph.steps.keys()))
    roots = {
        node: root
        for node, root in found.items()
        if (node in current or root.subject in deployment.recorded_runs)
        and not (root.instance and root.instance.is_marker)
    }
    affected = filter(None, map(graph.instance, graph.downstream(roots)))
    deployment.snapshot.prefetch(map(TasksOf, {ti.key.dag_id for ti in affected}))
    # The map indexes of a run are ruled on together: a thousand of them may block the same tasks.
    alike = grouped(roots, lambda n: (roots[n].subject, run_of(n), roots[n].deliberate is None))
    rulings = for_each(
        alike.values(), lambda nodes: rules_that_set_aside(graph, nodes, roots[nodes[0]])
    )
    for nodes, rules in zip(alike.values(), rulings, strict=True):
        if rules is not None:
            set_aside |= rules
            for node in nodes:
                del roots[node]
    for node in graph.downstream(roots):
        set_aside.pop(node, None)
    return roots, set_aside
