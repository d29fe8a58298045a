"""Decides what a gap holds back: only what rests on it, and nothing for ever."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta

from triage.diagnosis.empty_runs import GreenRuns
from triage.diagnosis.steps import Root
from triage.grouping import grouped
from triage.model import Finding, Gap, Message, Scope, Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import Components, DetailsOf, FailedRuns, ImportErrors, TasksOf

# How long a finding waits for evidence that Airflow fails to give, before it is filed without.
PATIENCE = timedelta(days=2)
# Each of these lists concerns one scope only.
_LISTS: dict[str, Scope] = {
    ImportErrors.__name__: "file",
    Components.__name__: "platform",
    FailedRuns.__name__: "runs",
}
# These give owners and notes, or can only add a finding. They say nothing of what was red.
_HIDE_NOTHING = (TasksOf.__name__, DetailsOf.__name__, GreenRuns.__name__)


def withhold_unreadable(
    deployment: Deployment, findings: list[Finding], roots: Mapping[Subject, Collection[Root]]
) -> list[Finding]:
    """Withhold what may be another finding's victim, and at first whatever has no evidence."""
    waited_since = deployment.now - min(PATIENCE, deployment.settings.lookback / 2)
    unreadable = {s for s, its_roots in roots.items() if all(r.unreadable for r in its_roots)}
    # A gap may be minutes old however old the finding is, and may hide its root's trail too.
    suspects = grouped({*roots, *deployment.recorded_runs}, lambda subject: subject.name)

    # What is red from before the window is in no list. The account may read these DAGs as a rule.
    gaps = (gap for gap in deployment.snapshot.gaps if gap.question not in _HIDE_NOTHING)
    unread = {gap.dag_id for gap in gaps if deployment.is_listed(gap.dag_id)}

    def may_be_blocked(root: Root) -> bool:
        instance = root.instance
        if instance and instance.is_red and instance.changed < deployment.window_start:
            return True  # It is looked at only for the sake of what a bug records.
        awaited = _may_wait_for(root)
        if instance and instance.is_external_sensor and not instance.target:
            awaited |= {*suspects, *deployment.red, *unread}  # It may await any DAG.
        return any(is_in_trouble(dag_id, root) for dag_id in awaited)

    def is_in_trouble(dag_id: str, root: Root) -> bool:
        others, red = set(suspects.get(dag_id, ())) - {root.subject}, deployment.red.get(dag_id, ())
        if dag_id != root.subject.name:
            return bool(others or red) or dag_id in unread
        # Two untraced tasks of one DAG must not each wait for the other.
        failed = (
            ti for ti in red if ti.state == "failed" and ti.key.task_id != root.subject.task_id
        )
        return bool(others - unreadable) or any(failed)

    def checked(finding: Finding) -> Finding:
        if finding.subject not in unreadable:
            return finding
        its_roots = roots[finding.subject]
        if finding.since < waited_since and not any(map(may_be_blocked, its_roots)):
            return finding
        error = next(iter(its_roots)).unreadable
        return replace(finding, withheld=Message("withheld.evidence_unreadable", error=error))

    return list(map(checked, findings))


def uncertain_subjects(
    gaps: Collection[Gap],
    roots: Iterable[Root],
    subjects: Iterable[Subject],
) -> frozenset[Subject]:
    """Return the subjects about which one of these gaps may hide something."""
    unlisted = {_LISTS[gap.question] for gap in gaps if gap.question in _LISTS}
    others = (gap for gap in gaps if gap.question not in (*_LISTS, *_HIDE_NOTHING))
    by_dag = grouped(others, lambda gap: gap.dag_id)
    # What could not be traced may have been left red by whatever it waits for.
    awaited = {dag_id for root in roots if root.unreadable for dag_id in _may_wait_for(root)}

    def is_uncertain(subject: Subject) -> bool:
        if subject.scope in unlisted:
            return True
        if subject.scope in ("file", "platform"):
            return False
        own = any(gap.task_id in ("", subject.task_id) for gap in by_dag[subject.name])
        return own or bool(by_dag[""]) or subject.name in awaited

    return frozenset(filter(is_uncertain, subjects))


def _may_wait_for(root: Root) -> set[str]:
    """Return the DAGs in which the cause of an untraced root may lie."""
    instance = root.instance
    if instance and instance.target:
        return {instance.target.dag_id}
    if instance and instance.trigger_dag_id:
        return {instance.trigger_dag_id}
    return set() if instance and instance.state == "failed" else {root.subject.name}
