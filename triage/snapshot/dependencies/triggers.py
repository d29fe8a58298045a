"""The dependency of a TriggerDagRunOperator on the run that it started."""

from collections.abc import Iterable
from dataclasses import dataclass

from triage.airflow.client import Airflow
from triage.airflow.facts import DagRun, RunKey, TaskInstance, TaskInstanceKey, TaskKey
from triage.airflow.scheduling import declared_trigger
from triage.snapshot.dependencies.subdags import subdag_run
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import AboutInstance, TaskHistory, XcomOf
from triage.snapshot.snapshot import for_each


@dataclass(frozen=True)
class DeclaredTriggerOf(AboutInstance[str | None]):
    may_not_exist = True
    is_optional = True

    def fetch(self, airflow: Airflow) -> str | None:
        return declared_trigger(airflow, self.key)


def triggered_run(deployment: Deployment, operator: TaskInstance) -> DagRun | None:
    """Return the run that the operator started, if it got that far. A SubDAG's run is one."""
    if not operator.trigger_dag_id:
        return subdag_run(deployment, operator)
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


def is_trigger_operator(operator: str) -> bool:
    return "TriggerDagRun" in operator and not operator.startswith("Mwaa")


def would_trigger(deployment: Deployment, key: TaskInstanceKey) -> str | None:
    """Return the DAG that an operator starts, which its instance says only once it has run.

    The key's run id is empty if there is no instance.
    """
    if last := _last_triggered(deployment, key.task):
        return last
    # One instance of the task speaks for those of all its runs.
    first = _first_asked(deployment).setdefault((key.task, bool(key.run_id)), key)
    return deployment.ask_or(DeclaredTriggerOf(first), None)


@once
def _first_asked(_: Deployment) -> dict[tuple[TaskKey, bool], TaskInstanceKey]:
    return {}


@once
def _last_triggered(deployment: Deployment, task: TaskKey) -> str | None:
    history = deployment.ask_or(TaskHistory(*task, deployment.now - HISTORY_SPANS[0]), ())
    named = (ti for ti in history if ti.trigger_dag_id)
    last = max(named, key=lambda ti: ti.changed, default=None)
    return last.trigger_dag_id if last else None
