"""The requests that clear task instances, on either version.

Each names its run and its tasks: without a run Airflow clears all history.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from triage.airflow.client import Airflow, segment
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.grouping import grouped

TaskRef = str | tuple[str, int]  # A whole task, or one of its map indexes.


@dataclass(frozen=True, kw_only=True)
class Abilities:
    follows_markers: bool
    adds_setups: bool  # It clears a task's setup and teardown with it, unasked.
    picks_map_indexes: bool  # If not, it clears all of a task's indexes, or all the red ones.
    schedules_backfills: bool  # If not, only `airflow dags backfill` moves such a run.
    reruns_old_code: bool  # It has versioned bundles, and no way to ask for the newest.


def abilities_of(airflow: Airflow) -> Abilities:
    release = airflow.release
    return Abilities(
        follows_markers=release < (3,),
        adds_setups=release < (3,),
        picks_map_indexes=release >= (3,),
        schedules_backfills=release >= (3,),
        reruns_old_code=release == (3, 0),
    )


def clear(
    airflow: Airflow,
    chosen: Sequence[TaskInstance],
    in_run: Sequence[TaskInstance],
    *,
    on_latest_version: bool,
) -> None:
    """Clear some of one run's instances, which come upstream first. Nothing is sent twice."""
    for tasks, only_failed in _requests(airflow, chosen, in_run):
        fields: dict[str, Any] = {"dry_run": False, "only_failed": only_failed}
        if airflow.release >= (3, 1):
            fields["run_on_latest_version"] = on_latest_version
        if airflow.release >= (3, 2):
            fields["prevent_running_task"] = True
        _post(airflow, chosen[0].run, tasks, fields)


def requeue(airflow: Airflow, run: RunKey) -> None:
    """Have a running run give up its slot in `max_active_runs`. Its tasks keep their states."""
    path = f"{airflow.api}/dags/{segment(run.dag_id)}/dagRuns/{segment(run.run_id)}"
    airflow.session.json("PATCH", path, lambda _: None, json={"state": "queued"}, retry=True)


def would_clear(
    airflow: Airflow,
    run: RunKey,
    task_ids: Collection[str],
    *,
    downstream: bool,
    through_markers: bool,
) -> frozenset[TaskInstanceKey]:
    fields = {"dry_run": True, "only_failed": False, "include_downstream": downstream}
    if through_markers:
        fields["include_subdags"] = True  # Airflow 2's name for "Recursive".
    return _post(airflow, run, sorted(task_ids), fields)


def _requests(
    airflow: Airflow, chosen: Sequence[TaskInstance], in_run: Sequence[TaskInstance]
) -> Iterator[tuple[list[TaskRef], bool]]:
    """The tasks and `only_failed` of each request. There is one, unless Airflow 2 needs more.

    `only_failed` is on wherever it can be, so that what someone else has just cleared is spared.
    """
    whole = grouped(in_run, lambda ti: ti.key.task_id)
    tasks: list[TaskRef] = []
    fitting = {True, False}
    for task_id, some in grouped(chosen, lambda ti: ti.key.task_id).items():
        refs: list[TaskRef] = [task_id]
        fits = {False, all(ti.is_red for ti in some)}
        if len(some) < len(whole[task_id]):
            if abilities_of(airflow).picks_map_indexes:
                refs = [(task_id, ti.key.map_index) for ti in some]
            else:
                fits = {True}
        if not fitting & fits:
            yield tasks, True in fitting
            tasks, fitting = [], fits
        tasks += refs
        fitting &= fits
    if tasks:
        yield tasks, True in fitting


def _post(
    airflow: Airflow, run: RunKey, tasks: Sequence[TaskRef], fields: dict[str, Any]
) -> frozenset[TaskInstanceKey]:
    # Without reset_dag_runs a finished run stays finished, and its cleared tasks never run.
    fields = {"dag_run_id": run.run_id, "reset_dag_runs": True, **fields}
    body = _validated(fields, tasks) if airflow.release >= (3,) else {**fields, "task_ids": tasks}
    return airflow.session.json(
        "POST",
        f"{airflow.api}/dags/{segment(run.dag_id)}/clearTaskInstances",
        lambda reply: frozenset(
            TaskInstanceKey(row["dag_id"], row["dag_run_id"], row["task_id"])
            for row in reply["task_instances"]
        ),
        json=body,
        retry=fields["dry_run"],
    )


def _validated(fields: dict[str, Any], tasks: Sequence[TaskRef]) -> dict[str, Any]:
    """Only what was set goes out, since older servers refuse fields that they do not know."""
    # It takes over a second to import.
    from airflow_client.client import ClearTaskInstancesBody, ClearTaskInstancesBodyTaskIdsInner

    refs = [
        ClearTaskInstancesBodyTaskIdsInner(task if isinstance(task, str) else list(task))
        for task in tasks
    ]
    body = ClearTaskInstancesBody(**fields, task_ids=refs).model_dump(exclude_unset=True)
    return body | {"task_ids": [ref.to_dict() for ref in refs]}
