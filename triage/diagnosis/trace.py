"""From a snapshot to a diagnosis, with no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from triage.diagnosis.findings import finding_of, severity
from triage.diagnosis.graph import Graph
from triage.diagnosis.recovery import recoveries
from triage.diagnosis.set_aside import excuses, listed
from triage.diagnosis.steps import Node, Root
from triage.diagnosis.symptoms import gather
from triage.grouping import grouped
from triage.model import Diagnosis, Finding, Gap, RecordedRuns
from triage.settings import Settings
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import Snapshot, TasksOf, for_each


@dataclass(frozen=True, kw_only=True)
class Traced:
    """The graph, with the roots that count and the rule for everything that does not."""

    graph: Graph
    roots: dict[Node, Root]
    set_aside: dict[Node, str]


def trace(
    snapshot: Snapshot, settings: Settings, recorded_runs: Sequence[RecordedRuns] = ()
) -> Diagnosis:
    """Raises NotFetchedYet until the snapshot holds all that the answer rests on."""
    traced = find_roots(Deployment(snapshot, settings, recorded_runs))
    graph, deployment = traced.graph, traced.graph.deployment
    by_subject = grouped(traced.roots.items(), lambda item: item[1].subject)
    findings = for_each(by_subject, lambda each: finding_of(graph, each, dict(by_subject[each])))
    return Diagnosis(
        now=snapshot.now,
        findings=tuple(sorted(findings, key=severity)),
        set_aside=listed(graph, traced.set_aside),
        recoveries=recoveries(deployment, set(by_subject)),
        confidential_dags=_confidential_names(deployment, findings),
        gaps=tuple(map(Gap, sorted(deployment.gaps))),
    )


def find_roots(deployment: Deployment) -> Traced:
    graph = Graph(deployment)
    symptoms = gather(graph)
    outcome = graph.resolve()
    # Old red instances are looked at only for the sake of what an open bug records.
    current = set(graph.upstream(symptoms & graph.steps.keys()))
    roots = {
        node: root
        for node, root in outcome.roots.items()
        if (node in current or root.subject in deployment.recorded_runs)
        and not (root.instance and root.instance.is_marker)
    }
    affected = filter(None, map(graph.instance, graph.downstream(roots)))
    deployment.snapshot.prepare({TasksOf(each.key.dag_id) for each in affected})
    excused = dict(zip(roots, for_each(roots, lambda n: excuses(graph, n, roots[n])), strict=True))
    roots = {node: root for node, root in roots.items() if excused[node] is None}
    set_aside = outcome.excused | {
        n: r for each in excused.values() for n, r in (each or {}).items()
    }
    for node in graph.downstream(roots):
        set_aside.pop(node, None)
    return Traced(graph=graph, roots=roots, set_aside=set_aside)


def _confidential_names(deployment: Deployment, findings: list[Finding]) -> frozenset[str]:
    """Every confidential DAG, and any such name that a sensor, a file or an open bug brings up."""
    subjects = [*(finding.subject for finding in findings), *deployment.recorded_runs]
    names = {
        *deployment.dags,
        *(dag_id for finding in findings for dag_id in finding.awaits),
        *(
            PurePosixPath(each.name).stem if each.scope == "file" else each.name
            for each in subjects
        ),
    }
    return frozenset(filter(deployment.is_confidential, names))
