"""A small fleet of DAGs that run many times a day."""

from dataclasses import replace
from datetime import timedelta

from sandbox.fleet.days import Day, play
from sandbox.fleet.model import Dag, Fleet, Key, Task

# How often each pair runs, and how long after the first DAG the second does.
_SCHEDULES = {
    "hourly": (timedelta(hours=1), timedelta(minutes=30)),
    "five_minutes": (timedelta(minutes=5), timedelta()),
}


def frequent_fleet() -> Fleet:
    """For each schedule, a DAG that loads and a DAG that awaits it."""
    dags = {}
    for name, (every, later) in _SCHEDULES.items():
        load = Key(f"{name}_ingest", "load")
        dags[load.dag_id] = Dag(
            owner="ada@example.com",
            time=timedelta(),
            every=every,
            tasks={load.task_id: Task(kind="work")},
        )
        tasks = {
            "wait": Task(kind="external_sensor", external=load),
            "sum": Task(kind="work", upstream=("wait",)),
        }
        dags[f"{name}_rollup"] = Dag(owner="bo@example.com", time=later, every=every, tasks=tasks)
    return Fleet(dags)


def failing_for_a_week(fleet: Fleet) -> Day:
    """Every task that needs no other has failed in every run of the last seven days."""
    firsts = [key for key in fleet.tasks if not fleet.needs(key)]
    return replace(play(fleet, firsts), days_running=7)
