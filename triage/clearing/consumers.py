"""The DAGs that a clear starts through assets, although it clears nothing in them."""

from collections.abc import Collection

from triage.airflow.facts import TaskKey
from triage.clearing.decisions import Decisions
from triage.clearing.request import ClearRequest
from triage.snapshot.dependencies.assets import AssetIndex
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import Unreadable, all_of, for_each, walk


def consumers_of(deployment: Deployment, decisions: Decisions) -> dict[str, list[str]]:
    """Return the DAGs that will start, nearest first, each with the assets that start it."""
    tasks = dict.fromkeys(key.task for key, decision in decisions.items() if decision.will_run)
    try:
        return AssetIndex(deployment).will_start(tasks)
    except Unreadable:  # The gap is reported.
        return {}


def producers_to_spare(
    deployment: Deployment, decisions: Decisions, started: Collection[str], request: ClearRequest
) -> dict[TaskKey, str]:
    """Return each task that would start a DAG which must not run, with that DAG.

    Airflow cannot be told to keep quiet about an asset, so the task itself has to be left alone.
    """
    assets = AssetIndex(deployment)

    def must_not_run(dag_id: str) -> bool:
        needs_force = deployment.policy(dag_id).needs_force and not request.force
        return needs_force or request.excludes(TaskKey(dag_id))

    def producers(task: TaskKey) -> list[TaskKey]:
        inputs = assets.inputs(deployment.dag(task.dag_id)) if task.dag_id in started else []
        return all_of(inputs, assets.producers)

    guarded = [
        dag for dag, is_so in zip(started, for_each(started, must_not_run), strict=True) if is_so
    ]
    cleared = {key.task for key, decision in decisions.items() if decision.why == "clear"}
    return {
        task: dag for dag in guarded for task in walk([TaskKey(dag)], producers) if task in cleared
    }
