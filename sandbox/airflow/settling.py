"""Compare what a running Airflow holds with how its stories end."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from sandbox.stories import Story

Api = Callable[..., Any]


def task_states(api: Api, major: int) -> dict[tuple[str, str], list[str | None]]:
    listing = api("POST", "/dags/~/dagRuns/~/taskInstances/list", json={"page_limit": 10_000})
    date = "execution_date" if major == 2 else "run_after"
    states = defaultdict(list)
    for row in sorted(listing["task_instances"], key=lambda row: (row[date], row["map_index"])):
        states[row["dag_id"], row["task_id"]].append(row["state"])
    return dict(states)


def run_states(api: Api, major: int) -> dict[str, list[str]]:
    listing = api("POST", "/dags/~/dagRuns/list", json={"page_limit": 10_000})
    date = "execution_date" if major == 2 else "run_after"
    states = defaultdict(list)
    for row in sorted(listing["dag_runs"], key=lambda row: row[date]):
        states[row["dag_id"]].append(row["state"])
    return dict(states)


def unparsed(api: Api, files: Sequence[Path]) -> Iterator[str]:
    """Name the files that have given neither a DAG nor an import error, bar `_helpers.py`."""
    paths = [error["filename"] for error in api("GET", "/importErrors")["import_errors"]]
    for offset in count(step=100):
        page = api("GET", "/dags", params={"limit": 100, "offset": offset})["dags"]
        paths += [dag["fileloc"] for dag in page]
        if len(page) < 100:
            break
    parsed = {Path(path).name for path in paths}
    for file in files:
        if file.name not in parsed and not file.name.startswith("_"):
            yield f"{file.name} has not been parsed"


def differences(api: Api, major: int, stories: Sequence[Story]) -> Iterator[str]:
    tasks, runs = task_states(api, major), run_states(api, major)
    for story in stories:
        for dag_id, dag in story.dags.items():
            if runs.get(dag_id, []) != dag.runs:
                yield f"{dag_id} has the runs {runs.get(dag_id)}, not {dag.runs}"
            for task_id, expected in dag.tasks.items():
                if (found := tasks.get((dag_id, task_id))) != expected:
                    yield f"{dag_id}.{task_id} is {found}, not {expected}"
