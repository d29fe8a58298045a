"""Adds the setup and teardown tasks that cleared tasks cannot run without.

No API marks a setup. A teardown shows by its trigger rule, and then a dry run finds the rest.
"""

from collections.abc import Mapping

from triage.airflow.clearing import Abilities
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.fates import TEARDOWN_RULE, Fate
from triage.clearing.request import Request
from triage.grouping import grouped
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import TasksOf, WouldClear, for_each


def with_setups(
    deployment: Deployment,
    fates: Mapping[TaskInstanceKey, Fate],
    request: Request,
    abilities: Abilities,
) -> Mapping[TaskInstanceKey, Fate]:
    cleared = (fate.instance for fate in fates.values() if fate.why == "clear")
    by_run = grouped(cleared, lambda each: each.run)
    # Airflow 3 lists them only along with all that is downstream, which is decided already.
    downstream = request.downstream and not abilities.adds_setups
    decided = {key[:3] for key in fates} if downstream else set()

    def in_run(run: RunKey) -> list[TaskInstance]:
        tasks = deployment.ask(TasksOf(run.dag_id)) or {}
        if all(task.trigger_rule != TEARDOWN_RULE for task in tasks.values()):
            return []
        task_ids = frozenset(each.key.task_id for each in by_run[run])
        listed = deployment.ask_or(WouldClear(run, task_ids, downstream), frozenset())
        added = {key.task_id for key in listed if key[:3] not in decided} - task_ids
        return [each for each in deployment.in_run(run, sorted(added)) if not each.is_unfinished]

    added = {each.key: Fate(each, "clear") for some in for_each(by_run, in_run) for each in some}
    # What is not in reach is upstream of it, and so goes first.
    return {key: fate for key, fate in added.items() if key not in fates} | {**fates, **added}
