"""From a snapshot to a diagnosis, with no I/O."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from triage.diagnosis.findings import finding_of, worst_first
from triage.diagnosis.graph import Graph
from triage.diagnosis.recovery import recoveries
from triage.diagnosis.set_aside import list_set_aside, rules_that_set_aside
from triage.diagnosis.steps import Node, Root
from triage.diagnosis.symptoms import grow_from_symptoms
from triage.grouping import grouped
from triage.model import Diagnosis, Finding, Message, RecordedRuns
from triage.settings import Settings
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import TasksOf
from triage.snapshot.snapshot import Snapshot, for_each


def diagnose(
    snapshot: Snapshot, settings: Settings, recorded_runs: Sequence[RecordedRuns] = ()
) -> Diagnosis:
    """Raise NotFetchedYet until the snapshot holds all that the diagnosis rests on."""
    deployment = Deployment(snapshot, settings, recorded_runs)
    graph = Graph(deployment)
    roots, rules = _roots_that_count(graph)
    by_subject = grouped(roots.items(), lambda item: item[1].subject)
    findings = for_each(by_subject, lambda name: finding_of(graph, name, dict(by_subject[name])))
    set_aside = list_set_aside(graph, rules)
    recovered = recoveries(deployment, by_subject.keys())
    confidential_dags = _confidential_names(deployment, findings)
    # What could not be read of a muted task is no loss, unless something else rests on it.
    ignored = {(aside.dag_id, aside.task_id) for aside in set_aside}
    ignored -= {(subject.name, subject.task_id) for subject in by_subject}
    gaps = tuple(sorted(g for g in snapshot.gaps if (g.dag_id, g.task_id) not in ignored))
    return Diagnosis(
        now=snapshot.now,
        findings=tuple(sorted(findings, key=worst_first)),
        set_aside=set_aside,
        recoveries=recovered,
        confidential_dags=confidential_dags,
        gaps=gaps,
        uncertain=frozenset([*by_subject, *deployment.recorded_runs] if gaps else ()),
    )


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
    rulings = for_each(roots.items(), lambda item: rules_that_set_aside(graph, *item))
    for node, rules in zip(list(roots), rulings, strict=True):
        if rules is not None:
            set_aside |= rules
            del roots[node]
    for node in graph.downstream(roots):
        set_aside.pop(node, None)
    return roots, set_aside


def _confidential_names(deployment: Deployment, findings: list[Finding]) -> frozenset[str]:
    """Return every confidential DAG, and any such name that a sensor, file or bug brings up."""
    subjects = [*(finding.subject for finding in findings), *deployment.recorded_runs]
    names = {
        *deployment.dags,
        *(dag_id for finding in findings for dag_id in finding.awaits),
        *(PurePosixPath(name).stem if scope == "file" else name for scope, name, _ in subjects),
    }
    return frozenset(filter(deployment.is_confidential, names))
