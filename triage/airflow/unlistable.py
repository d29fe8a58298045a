"""Pieces together the tasks of a DAG whose list of tasks Airflow cannot serve.

One task with a custom weight strategy, or a colour that is not in hex, makes Airflow 2 answer 500
for the whole list. The other tasks can still be had one by one.
"""

from collections.abc import Collection, Mapping, Sequence

from triage.airflow import parsing
from triage.airflow.facts import Task, TaskInstance
from triage.grouping import grouped, reachable


def pieced_together(
    rows: Mapping[str, parsing.Json | None],
    instances: Sequence[TaskInstance],
    dag_owners: Collection[str],
) -> dict[str, Task]:
    """Return the tasks. `rows` has each one's own answer, or None where that is a 500 too."""
    served = {task_id: row for task_id, row in rows.items() if row}
    unserved = rows.keys() - served.keys()
    children = {name: set(row.get("downstream_task_ids") or ()) for name, row in served.items()}
    children |= {name: set() for name in unserved}
    for in_run in grouped(instances, lambda ti: ti.run).values():
        _add_edges_seen_in(in_run, children, unserved)
    owners = set(dag_owners)
    if len(unserved) == 1:  # A DAG's owners are its tasks', so any that is left over is this one's.
        known = {name.strip() for row in served.values() for name in row["owner"].split(",")}
        owners = owners - known or owners
    owner = ", ".join(sorted(owners - {"airflow"}))
    operators = {ti.key.task_id: ti.operator for ti in instances}
    guessed = {
        name: {"task_id": name, "owner": owner, "class_ref": {"class_name": operators.get(name)}}
        for name in unserved
    }
    return parsing.tasks(
        {**row, "downstream_task_ids": children[name]} for name, row in (served | guessed).items()
    )


def _add_edges_seen_in(
    run: Sequence[TaskInstance], children: dict[str, set[str]], unserved: set[str]
) -> None:
    """What is upstream_failed with no known red parent follows a red task of unknown edges."""
    red = {ti.key.task_id: ti.state for ti in run if ti.is_red and ti.key.task_id in children}
    blocked = {name for name, state in red.items() if state == "upstream_failed"}
    orphans = blocked - {child for name in red for child in children[name]}
    # An edge that would close a cycle cannot be a real one.
    below_orphans = set(reachable(orphans, lambda name: children.get(name, ())))
    for parent in (unserved & red.keys()) - below_orphans:
        children[parent] |= orphans
