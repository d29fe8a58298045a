"""Whole bugs that the first release filed, in records/first-release.json, and their Airflow.

That file must never change. It was made with the `triage` command of commit d2aa526:

    python -m tests.filing.released PATH_TO_THAT_COMMAND
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from sandbox.bugzilla import Bug, Comment, serve
from sandbox.bugzilla.model import Change
from sandbox.filing import bugzilla_env
from tests.fake_airflow import PASSWORD, URL, USERNAME, FakeAirflow, World
from tests.filing.desk import Desk

FIXTURE = Path(__file__).parent / "records/first-release.json"
REFUSED = "ConnectionRefusedError: connection to warehouse.example.com:5432 refused"
ERRORS = {
    "still_open": "KeyError: 'country'",
    "wontfix": "requests.exceptions.HTTPError: 429 Client Error: Too Many Requests",
    "invalid": "ValueError: 17 rows have no id",
    "fixed": "ZeroDivisionError: division by zero",
    "duplicate": "PermissionError: [Errno 13] Permission denied: '/data/out'",
    "healed": "TypeError: 'NoneType' object is not iterable",
    "private_pay": "KeyError: 'salary'",
    **{f"outage_{number}": REFUSED for number in range(5)},
}
LATER_ERRORS = {"flood_0": "KeyError: 'one'", "flood_1": "IndexError: list index out of range"}


def first_day(now):
    world = World(now)
    for dag_id in (*ERRORS, *LATER_ERRORS):
        world.dag(dag_id, owner="ada@example.com").task("load")
    world.play(days_ago=3)
    for dag_id, error in ERRORS.items():
        world.breaks(f"{dag_id}.load", error)
    world.import_errors["broken.py"] = "ModuleNotFoundError: No module named 'pandas'"
    return world.play(days_ago=2)


def second_day(world):
    del world.outcomes["healed.load"]
    world.clear(world.find("healed.load"))
    for dag_id, error in LATER_ERRORS.items():
        world.breaks(f"{dag_id}.load", error)
    return world.play(days_ago=1)


def load(**settings):
    """Return a desk with the released bugs, and Airflow as it was at their last run."""
    saved = json.loads(FIXTURE.read_text(), object_hook=_with_times)
    desk = Desk(airflow={"url": URL}, **settings)
    desk.now = saved["creation_time"]
    for fields in saved["bugs"]:
        fields["comments"] = [Comment(**each) for each in fields["comments"]]
        fields["history"] = [Change(**each) for each in fields["history"]]
        desk.site.save(Bug(**fields))
    return desk, second_day(first_day(desk.now))


def bug_of(desk, words):
    return next(bug for bug in desk.bugs.values() if words in bug.summary)


def _with_times(fields):
    names = {"creation_time", "last_change_time", "last_resolved", "when"} & fields.keys()
    return fields | {name: datetime.fromisoformat(fields[name]) for name in names if fields[name]}


def _make(command):
    desk = Desk()
    desk.now = datetime.now(UTC).replace(microsecond=0)
    world = first_day(desk.now)
    with serve(desk.site) as bugzilla, serve(FakeAirflow(world, 2)) as airflow:
        login = {"URL": airflow, "PUBLIC_URL": URL, "USERNAME": USERNAME, "PASSWORD": PASSWORD}
        env = {f"TRIAGE_AIRFLOW__{name}": value for name, value in login.items()}
        env |= bugzilla_env(bugzilla) | {"PATH": os.defpath}

        def run(**more):
            with tempfile.TemporaryDirectory() as empty:
                subprocess.run([command, "run"], env=env | more, cwd=empty, check=True)

        run()
        theirs = desk.person_files("The export share is read-only")
        desk.person_resolves(bug_of(desk, " duplicate.").id, "DUPLICATE", dupe_of=theirs)
        for name in ("wontfix", "invalid", "fixed"):
            desk.person_resolves(bug_of(desk, f" {name}.").id, name.upper())
        second_day(world)
        run(TRIAGE_MAX_NEW_BUGS="1")
    bugs = [asdict(replace(bug, previous=None)) for bug in desk.bugs.values()]
    saved = {"creation_time": desk.now, "bugs": bugs}
    FIXTURE.write_text(json.dumps(saved, indent=1, default=datetime.isoformat) + "\n")


if __name__ == "__main__":
    _make(sys.argv[1])
