"""Checks names that people type, and suggests the nearest real ones."""

from collections.abc import Collection
from difflib import get_close_matches

from triage.errors import UsageError
from triage.snapshot.questions import AllDags, TasksOf
from triage.snapshot.snapshot import Snapshot


def unknown(what: str, name: str, known: Collection[str]) -> UsageError:
    # A task is often typed without its group.
    near = [each for each in known if each.endswith(f".{name}")]
    near = near or get_close_matches(name, known, n=3, cutoff=0.5)
    return UsageError(f"{what} {name}" + (f"; did you mean {' or '.join(near)}?" if near else ""))


def find_task(snapshot: Snapshot, dag_id: str, task_id: str | None) -> tuple[str, str]:
    """The DAG and task meant by two names, or by one `dag.task` as a bug's summary has it."""
    if task_id and task_id in (snapshot.ask(TasksOf(dag_id)) or ()):
        return dag_id, task_id
    dags = snapshot.ask(AllDags())
    if task_id is None:
        pasted = dag_id.strip("`'\" ")
        # Both ids may hold dots, so the longest DAG id that fits is the one.
        fits = [each for each in dags if pasted.startswith(f"{each}.")]
        dag_id = max(fits, key=len, default=pasted if pasted in dags else pasted.partition(".")[0])
        task_id = pasted[len(dag_id) + 1 :]
    if dag_id not in dags:
        raise unknown("there is no DAG", dag_id, dags)
    if not task_id:
        raise UsageError(f"name a task of {dag_id} too")
    tasks = snapshot.ask(TasksOf(dag_id))
    if tasks is None:
        raise UsageError(f"DAG {dag_id} has been removed, or its file fails to import")
    if task_id not in tasks:
        raise unknown(f"DAG {dag_id} has no task", task_id, tasks)
    return dag_id, task_id
