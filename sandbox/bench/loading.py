"""Load a fleet, its history and its last days' states into a real Airflow."""

import hashlib
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from sandbox.airflow import Airflow, Production
from sandbox.airflow.configuration import INSIDE, installed
from sandbox.airflow.home import installed_version
from sandbox.bench import logs
from sandbox.environments import SOURCE, built_once, sandbox_dir
from sandbox.fleet import Day, Fleet, Key, play

HISTORY_DAYS = 30
TASK_SECONDS = 5
DAG_FILE = SOURCE / "dags" / "fleet" / "fleet.py"
SEEDER = INSIDE / "seed_runs.py"

_DAY = timedelta(days=1)
_A_WEEK = str(7 * 24 * 3600)
_SETTINGS = {
    "core.dagbag_import_timeout": "900",
    # Seeded heartbeats stay fresh for as long as a server is kept.
    "scheduler.scheduler_health_check_threshold": _A_WEEK,
    "triggerer.triggerer_health_check_threshold": _A_WEEK,
    "dag_processor.health_check_threshold": _A_WEEK,
    # Airflow 2 allows 5 logins in 40 seconds, which only runs made back to back would meet.
    "fab.auth_rate_limited": "False",
}


class LoadedAirflow:
    """An Airflow that holds a fleet's history, of which the last days can be replaced."""

    def __init__(self, airflow: Airflow, stack: Production, fleet: Fleet) -> None:
        self.airflow = airflow
        self.fleet = fleet
        self._stack = stack
        self._days_replaced = 1

    def play(self, day: Day) -> None:
        """End the history with this day, and write the logs of its runs."""
        # What an earlier, longer outage left must turn green again.
        green = [play(self.fleet, ())] * (self._days_replaced - day.days_running)
        _seed(self.airflow, self.fleet, green + [day] * day.days_running)
        self._days_replaced = day.days_running
        folder = self.airflow.home / "logs"
        shutil.rmtree(folder, ignore_errors=True)
        for attempt in self._attempts(day):
            path = folder / attempt.path
            path.parent.mkdir(parents=True)
            path.write_text(logs.whole_log(self.airflow.major, attempt))

    @contextmanager
    def without_delay(self) -> Iterator[None]:
        """Serve logs at once, for a run that is checked or counted but not timed."""
        delay, self._stack.log_delay = self._stack.log_delay, 0
        try:
            yield
        finally:
            self._stack.log_delay = delay

    def last_run_id(self, dag_id: str) -> str:
        turn = _end(self.airflow) - self.fleet.dags[dag_id].every
        return f"scheduled__{self._logical_date(dag_id, turn).isoformat()}"

    def _logical_date(self, dag_id: str, turn: datetime) -> datetime:
        """Airflow 2 starts a run when its interval has ended, and Airflow 3 at its logical date."""
        dag = self.fleet.dags[dag_id]
        return turn + dag.time - (dag.every if self.airflow.major == 2 else timedelta())

    def _attempts(self, day: Day) -> Iterator[logs.Attempt]:
        fleet = self.fleet
        for key, (ready, _, end) in _timeline(fleet, day).items():
            if day.states[key] == "upstream_failed" or fleet.tasks[key].kind == "marker":
                continue
            every = fleet.dags[key.dag_id].every
            for number in range(1, day.days_running * _DAY // every + 1):
                turn = _end(self.airflow) - number * every
                date = self._logical_date(key.dag_id, turn)
                yield logs.Attempt(
                    key=key,
                    logical_date=date,
                    start=turn + timedelta(seconds=ready),
                    end=turn + timedelta(seconds=end),
                    failed=day.states[key] == "failed",
                    awaited=fleet.awaited(key),
                    awaited_date=date - fleet.delta(key),
                )


@contextmanager
def loaded(major: int, fleet: Fleet, *, log_delay: float) -> Iterator[LoadedAirflow]:
    """Run the web server on PostgreSQL, with logs from a worker's log server and green history."""
    stack, database = Production("workers", log_delay), _history(major, fleet)
    with Airflow(
        major, (), components=["web"], settings=_SETTINGS, database=database, stack=stack
    ) as airflow:
        yield LoadedAirflow(airflow, stack, fleet)


def _end(airflow: Airflow) -> datetime:
    """Return the midnight at which the history ends, which is the one that has just passed."""
    return datetime.combine(airflow.day + 2 * _DAY, datetime.min.time(), UTC)


def _timeline(fleet: Fleet, day: Day) -> dict[Key, tuple[float, float, float]]:
    """When each task was ready, last started and ended, in seconds after its DAG's turn began."""
    times: dict[Key, tuple[float, float, float]] = {}
    for key in fleet.order:
        due = fleet.dags[key.dag_id].time.total_seconds()
        ready = max([due, *(times[parent][2] for parent in fleet.upstream(key))])
        start = max([due, *(times[need][2] for need in fleet.needs(key))])
        ran = day.states[key] != "upstream_failed"
        times[key] = ready, start, start + TASK_SECONDS * ran
    return times


def _describe(fleet: Fleet, day: Day) -> dict[str, Any]:
    """The fleet and a day as JSON, for the DAG file and the seeder."""
    dags: dict[str, Any] = {
        dag_id: {
            "time": dag.time.total_seconds(),
            "every": dag.every.total_seconds(),
            "tags": dag.tags,
            "tasks": {},
        }
        for dag_id, dag in fleet.dags.items()
    }
    for key, (_, start, end) in _timeline(fleet, day).items():
        task = fleet.tasks[key]
        dags[key.dag_id]["tasks"][key.task_id] = {
            **vars(task),
            "owner": task.owner or fleet.dags[key.dag_id].owner,
            "delta": fleet.delta(key).total_seconds(),
            "state": day.states[key],
            "start": start,
            "end": end,
        }
    return dags


def _seed(airflow: Airflow, fleet: Fleet, days: Sequence[Day]) -> None:
    """Write the last days of the history, of which the oldest is given first."""
    end = _end(airflow)
    described = [
        {"midnight": (end - (len(days) - number) * _DAY).isoformat(), "dags": _describe(fleet, day)}
        for number, day in enumerate(days)
    ]
    (airflow.home / "plan.json").write_text(json.dumps({"end": end.isoformat(), "days": described}))
    airflow.run("python", SEEDER, "plan.json")


def _history(major: int, fleet: Fleet) -> Path:
    """Return a dump with the fleet and its green history. It is kept until the date changes."""
    quiet = play(fleet, ())
    description = json.dumps(_describe(fleet, quiet))
    digest = hashlib.sha256(description.encode()).hexdigest()[:12]
    cache = sandbox_dir() / "history" / f"airflow{major}-{digest}"
    version = installed_version(installed(major, for_production=True))
    seeding = Airflow(major, (), components=[], settings=_SETTINGS, stack=Production())
    recipe = f"{version} {seeding.day} {DAG_FILE.read_text()} {SEEDER.read_text()}"
    with built_once(cache, recipe) as missing:
        if missing:
            print(f"Seeding {len(fleet.dags)} DAGs into Airflow {major} ...", file=sys.stderr)
            with seeding as airflow:
                shutil.copy(DAG_FILE, airflow.home / "dags")
                (airflow.home / "dags" / "fleet.json").write_text(description)
                airflow.run("airflow", "dags", "reserialize")
                _seed(airflow, fleet, [quiet] * HISTORY_DAYS)
                airflow.postgres.dump(cache / "airflow.sql")
    return cache / "airflow.sql"
