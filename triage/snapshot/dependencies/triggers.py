"""The dependency of a TriggerDagRunOperator on the run that it started."""

from collections.abc import Iterable

from triage.airflow.facts import DagRun, RunKey, TaskInstance
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import XcomOf
from triage.snapshot.snapshot import for_each


def triggered_run(deployment: Deployment, operator: TaskInstance) -> DagRun | None:
    """Return the run that the operator started, if it got that far."""
    if not operator.trigger_dag_id:
        return None
    run_id = deployment.ask(XcomOf(operator.key, "trigger_run_id"))
    if not isinstance(run_id, str):
        return None
    return deployment.run(RunKey(operator.trigger_dag_id, run_id))


def triggered_by(
    deployment: Deployment, run: RunKey, among: Iterable[TaskInstance]
) -> list[TaskInstance]:
    """Return the operators that failed with this run, or still wait for it."""
    operators = [
        ti
        for ti in among
        if ti.trigger_dag_id == run.dag_id and ti.state in ("failed", "running", "deferred")
    ]
    started = for_each(operators, lambda ti: triggered_run(deployment, ti))
    return [ti for ti, its in zip(operators, started, strict=True) if its and its.key == run]
