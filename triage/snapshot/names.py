"""Checks names that people type, and suggests the nearest real ones."""

from collections.abc import Collection
from datetime import UTC, datetime
from difflib import get_close_matches
from urllib.parse import urlsplit

from triage.airflow.facts import RunKey
from triage.airflow.links import Links, read_link
from triage.errors import UsageError
from triage.snapshot.questions import AllDags, InstancesOf, RunsBetween, TasksOf
from triage.snapshot.snapshot import Snapshot


def unknown(what: str, name: str, known: Collection[str]) -> UsageError:
    # A task is often typed without its group.
    near = [each for each in known if each.endswith(f".{name}")]
    near = near or get_close_matches(name, known, n=3, cutoff=0.5)
    return UsageError(f"{what} {name}" + (f"; did you mean {' or '.join(near)}?" if near else ""))


def find_task(snapshot: Snapshot, dag_id: str, task_id: str | None) -> tuple[str, str]:
    """Return the DAG and task meant by two names, by one `dag.task`, or by a link to Airflow."""
    if page := read_link(dag_id):
        if not page.dag_id:
            raise UsageError("that link names no DAG; copy the address of a task's page in Airflow")
        task_id = task_id or page.task_id or _failed_task(snapshot, page.dag_id, dag_id)
        dag_id = page.dag_id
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


def find_run(snapshot: Snapshot, pasted: str) -> str | None:
    """Return the id of the run that a link names. Return None if it names none, or is no link."""
    page = read_link(pasted)
    if not page or page.run_id or not page.logical_date:
        return (page.run_id or None) if page else None
    try:
        date = datetime.fromisoformat(page.logical_date)
    except ValueError:
        raise UsageError("the execution_date in that link is no date") from None
    date = date if date.tzinfo else date.replace(tzinfo=UTC)
    if not (runs := snapshot.ask(RunsBetween(page.dag_id, date, date))):
        raise UsageError(f"DAG {page.dag_id} has no run at {date.isoformat()}")
    return runs[0].key.run_id


def other_host(pasted: str, links: Links) -> str | None:
    """Return a link's host if that is not this Airflow's. Staging often has the same DAG ids."""
    if not (page := read_link(pasted)):
        return None
    theirs, ours = (urlsplit(url).netloc.rpartition("@")[2] for url in (page.base, links.base))
    return theirs if theirs.lower() != ours.lower() else None


def _failed_task(snapshot: Snapshot, dag_id: str, link: str) -> str:
    """Return the task that failed in the run that a link names, or else nothing."""
    if dag_id not in snapshot.ask(AllDags()) or not (run_id := find_run(snapshot, link)):
        return ""
    instances = snapshot.ask(InstancesOf(RunKey(dag_id, run_id)))
    failed = sorted({ti.key.task_id for ti in instances if ti.state == "failed"})
    if len(failed) > 1:
        raise UsageError(f"name a task of {dag_id} too; these failed: {', '.join(failed)}")
    return "".join(failed)
