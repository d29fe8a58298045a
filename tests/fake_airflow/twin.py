"""`sandbox/dags/twin` in memory, and how its answers differ from a real Airflow's."""

import json
import re
from datetime import UTC, datetime, time, timedelta

import httpx

from sandbox.twin import play
from tests.fake_airflow.api import URL, FakeAirflow
from tests.fake_airflow.clearing import Clearing
from tests.fake_airflow.world import DAY, World

HOUR, SECOND = timedelta(hours=1), timedelta(seconds=1)
# Fields of which only the type is compared: they depend on the machine, or no command reads them.
_ANY_VALUE = {
    *("id", "pid", "hostname", "unixname", "triggerer_id", "triggering_user_name", "duration"),
    *("fileloc", "relative_fileloc", "file_token", "last_parse_duration", "module_path"),
    *("ui_color", "priority_weight", "timetable_description", "extra_links", "instances"),
    "region_id",
}
# Fields that are not imitated, beyond being there.
_ANYTHING = {"triggerer_job", "is_paused_upon_creation", "description"}
# Other times are those of events, which differ from one playing to the next.
_SAME_TIME = {"logical_date", "execution_date"}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")
_ROW_NAME = ("dag_id", "dag_run_id", "task_id", "map_index", "name")


def twin_world(major, day):
    last = datetime.combine(day, time(), UTC)
    world = World(now=last + 2.5 * DAY)

    def daily(dag_id, owner, hour=0, runs=1, **fields):
        end = last + hour * HOUR
        dates = {"start_date": end - (runs - 1) * DAY, "end_date": end, "catchup": True}
        return world.dag(dag_id, owner=f"{owner}@example.com", hour=hour, **dates | fields)

    links = {"ada@example.com": "https://example.com/ada"}
    feed = daily("feed", "ada", 1, 2, tags=["impact/tier_2"], owner_links=links)
    feed.doc = "Loads the feed."
    feed.task("extract", owner="bo@example.com", operator="BashOperator", doc="Asks the vendor.")
    feed.task("load", ["extract"]).task("publish", ["load"]).task("tables.users")
    feed.marker("waits__failing", "waits.failing", ["load"])
    world.add_run(feed, feed.start_date)  # Its first day passes.
    world.settle()
    world.breaks("feed.load")

    waits = daily("waits", "bo", 2)
    never = {"delta": 5 * HOUR, "fails_fast": False}
    waits.sensor("passing", "feed.extract").sensor("on_group", "feed.tables.")
    waits.sensor("failing", "feed.load").task("after_failing", ["failing"])
    waits.sensor("soft", "feed.load", soft_fail=True).task("after_soft", ["soft"])
    waits.sensor("on_dag", "feed").sensor("looping", "feed.publish", **never)
    waits.sensor("poking", "feed.publish", mode="poke", **never)
    waits.sensor("deferred", "feed.publish", deferred=True, **never)
    if major == 3:
        waits.sensor("deferred_failing", "feed.load", deferred=True, fails_fast=True)
    waits.sensor("timed_out", "feed.publish", timeout=SECOND, **never)
    waits.sensor("soft_timed_out", "feed.publish", timeout=SECOND, soft_fail=True, **never)

    regions = ("amer", "emea")
    arguments = {"op_args": lambda instance: [regions[instance.map_index]]}
    mapped = daily("mapped", "cy").task("copy", mapped=2, map_names=regions, templated=arguments)
    mapped.task("tidy", ["copy"], rule="all_done")
    world.breaks("mapped.copy", index=1)

    daily("retrying", "cy").task("fetch", retries=1, retry_delay=HOUR)
    world.breaks("retrying.fetch")

    pooled = daily("pooled", "di").task("hog", pool="narrow", pool_slots=2).task("first")
    pooled.task("starved", ["first"], pool="narrow").task("misspelt", pool="narow")
    world.breaks("pooled.hog", state="running")
    world.pools["warehouse"] = 1

    serial = daily("serial", "di", end_date=None, max_active_runs=1, run_timeout=9 * HOUR)
    serial.task("wait_for_file", operator="PythonSensor")
    world.breaks("serial.wait_for_file", state="up_for_reschedule")

    daily("asleep", "di", paused=True, next_date=last, next_due=last + DAY).task("nothing")
    hourly = {"schedule": "0 * * * *", "start_date": last - 31 * HOUR, "end_date": last}
    world.dag("hourly", owner="airflow", catchup=True, max_active_runs=2, **hourly).task("tick")
    return world


class Twin:
    """The in-memory Airflow, with the methods that `sandbox.twin.play` calls on a real one."""

    def __init__(self, major, day):
        self.major, self.day = major, day
        self.world = twin_world(major, day)
        self.airflow = FakeAirflow(self.world, major)
        Clearing(self.airflow)

    def request(self, method, path, headers=(), **arguments):
        headers = dict(headers, Authorization=f"Bearer {self.airflow.token}")
        url = f"{URL}/api/v{self.major - 1}{path}"
        request = httpx.Request(method, url, headers=headers, **arguments)
        response = self.airflow.handle(request)
        response.request = request
        return response

    def wait_for_states(self, _):
        self.world.advance(10 * SECOND)

    def run_id(self, hour):
        return f"scheduled__{self.day}T{hour:02}:00:00+00:00"

    def fix(self):
        del self.world.outcomes["feed.load"]


def differences(real_scenes, major, day):
    """Play the story in memory, and return a line for each answer that is not the real one."""
    real, fake = (dict(_facts((), each)) for each in (real_scenes, play(Twin(major, day))))
    return [
        f"{' '.join(where)}: real {real.get(where, 'absent')!r}, fake {fake.get(where, 'absent')!r}"
        for where in sorted(real | fake)
        if real.get(where, "absent") != fake.get(where, "absent")
    ]


def _facts(where, value):
    """Flatten answers to (place, what must be the same there)."""
    name = where[-1] if where else ""
    if name in _ANYTHING:
        yield where, "present"
    elif name in _ANY_VALUE:
        yield where, type(value).__name__
    elif "/logs/" in name and isinstance(value, str):
        yield where, _log_facts(value)
    elif name == "owners":  # Their order is that of a set.
        yield where, (sorted(map(str.strip, value)), "".join(value).count(" "))
    elif name == "kwargs":
        yield where, re.findall(r"'execution_dates': \[.*?\]", value) or value
    elif isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _facts((*where, key), each)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for row in value:
            row_name = ".".join(str(row[key]) for key in _ROW_NAME if key in row)
            yield from _facts((*where, f"[{row_name}]"), row)
    elif isinstance(value, list):
        yield where, sorted(value)
    elif isinstance(value, str) and name not in _SAME_TIME and (match := _TIME.fullmatch(value)):
        yield where, f"a time in {match[1]}"
    else:
        yield where, json.dumps(value)


def _log_facts(log):
    """Return a log's pokes, and its last exception with any figures left out."""
    if log.startswith("{"):
        records = [json.loads(line) for line in log.splitlines()]
        details = [(record.get("error_detail") or [None])[0] for record in records]
        errors = ["{exc_type}: {exc_value}".format(**detail) for detail in details if detail]
    else:
        errors = re.findall(r"^[\w.]+(?:Error|Exception|Timeout): .*", log, re.MULTILINE)
    pokes = sorted(set(re.findall(r"Poking for .*? \.\.\. ", log)))
    return pokes + [re.sub(r"\d[\d.]*", "N", error) for error in errors[-1:]]
