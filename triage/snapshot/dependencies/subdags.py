"""The dependency of Airflow 2's SubDagOperator on the run of its SubDAG."""

from triage.airflow.facts import DagRun, TaskInstance
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import RunsBetween


def is_subdag_operator(instance: TaskInstance) -> bool:
    return "SubDag" in instance.operator


def subdag_run(deployment: Deployment, operator: TaskInstance) -> DagRun | None:
    """Return the run that the operator made. Its DAG's id is `<dag>.<task>`."""
    if not is_subdag_operator(operator) or not operator.try_number:
        return None
    date = operator.logical_date
    return next(iter(deployment.ask(RunsBetween(str(operator.key.task), date, date))), None)


def subdag_operator(deployment: Deployment, run: DagRun) -> TaskInstance | None:
    """Return the instance that has this run as its `subdag_run`."""
    dag_id, date = run.key.dag_id, run.logical_date
    if not deployment.dag(dag_id).is_subdag:
        return None
    # A task in a group has dots in its own id, so each dot may be the one after the DAG's id.
    parts = dag_id.split(".")
    for length in range(1, len(parts)):
        parent_id, task_id = ".".join(parts[:length]), ".".join(parts[length:])
        if deployment.task(parent_id, task_id):
            for parent_run in deployment.ask(RunsBetween(parent_id, date, date)):
                return next(iter(deployment.in_run(parent_run.key, [task_id])), None)
    return None
