"""A small Airflow in which things break, vanish and expire at random."""

from datetime import UTC, datetime, timedelta

from tests.fake_airflow import Extension, World
from tests.fake_airflow.dags import DAY

ADA, BO, CY, DI, TREASURER = (f"{n}@example.com" for n in ("ada", "bo", "cy", "di", "treasurer"))
VENDORS = [f"buyer{number}@example.com" for number in range(23)]  # More than `max_new_bugs`.
CONFIDENTIAL_DAGS = ("private_payroll", "merger")
CONFIDENTIAL_FILE, PUBLIC_FILE = "private_bonus/dag.py", "forecast.py"
SECRETS = "private|payroll|salaries|merger|valuation|takeover|bonus|treasurer"
LOG_TEXT = "zebra"

# Each is one cause, whatever its date and count. The last two have no log to tell them by.
OWN_CAUSES = [
    "KeyError: 'zebra'",
    "ValueError: {count} rows of zebra are invalid on {date}",
    "requests.exceptions.HTTPError: zebra answered with status 429",
    "requests.exceptions.HTTPError: zebra answered with status 401",
    "PrivatePayrollError: zebra has no salaries from private_payroll or merger.valuation",
    KILLED_POD := "killed pod",
    HANGS := "hangs",
]
SHARED_CAUSES = [
    "AirflowNotFoundException: The conn_id `zebra_warehouse` isn't defined",
    "ModuleNotFoundError: No module named 'zebra_tools'",
]


class SteadyWorld(World):
    """Its time passes only when it is told to."""

    def _catch_up(self):
        self.clock = max(self.clock, self.now)


def add_dags(world):
    ingest = world.dag("ingest", owner=ADA, hour=1, tags=["impact/tier_2"])
    ingest.task("load").task("publish", ["load"]).task("check", ["load"], owner=BO)
    world.dag("search", owner=CY, hour=1).task("index", mapped=2)
    world.dag("private_payroll", owner=TREASURER, hour=1).task("salaries")
    merger = world.dag("merger", owner=TREASURER, hour=2, tags=["triage/confidential"])
    merger.sensor("wait_for_load", "ingest.load", timeout=DAY / 3)
    merger.task("valuation", ["wait_for_load"])
    rollup = world.dag("rollup", owner=BO, hour=2, tags=["impact/tier_1"])
    rollup.sensor("wait_for_publish", "ingest.publish", timeout=DAY / 3)
    rollup.sensor("wait_for_salaries", "private_payroll.salaries", timeout=DAY / 3)
    rollup.task("total", ["wait_for_publish", "wait_for_salaries"])
    export = world.dag("export", owner=DI, hour=2).task("send")
    export.sensor("takeover", "merger.valuation", fails_fast=False, timeout=2 * DAY)
    vendors = world.dag("vendors", schedule=None)
    for number, owner in enumerate(VENDORS):
        vendors.task(f"feed{number}", owner=owner)
    return world


def awaits_a_secret(task):
    return bool(task.target) and task.target[0] in CONFIDENTIAL_DAGS


class Fleet(Extension):
    def __init__(self, rng, happens):
        super().__init__(add_dags(SteadyWorld(datetime(2027, 1, 4, tzinfo=UTC))))
        self.rng = rng
        self.happens = happens
        self.causes = {}  # Of each task that is broken now.
        self.log_retention = rng.choice([3, 10, 30]) * DAY
        self.returns = {}  # When each vanished DAG is back.
        self.work = [
            f"{dag.dag_id}.{task.task_id}"
            for dag in self.world.dags.values()
            for task in dag.tasks.values()
            if dag.schedule and not task.target
        ]
        self._favourites = {name: rng.sample(OWN_CAUSES, 3) for name in self.work}
        self._once = set()  # The tasks that fail only tonight.

    def break_things(self):
        rng, world = self.rng, self.world
        for name in self._once:
            self.mend(name)
        self._once = set()
        if self.happens("a task breaks", 0.16):
            name = rng.choice([*self.work, *self.causes, "ingest.load"])
            self._break([name], rng.choice(self._favourites.get(name, OWN_CAUSES)))
        if self.happens("a shared cause", 0.012):
            self._break(rng.sample(self.work, 6), rng.choice(SHARED_CAUSES))
        if self.happens("a flood", 0.003):
            self._flood()
        if self.happens("a DAG vanishes", 0.015):
            dag = rng.choice(
                [run.dag for run in world.runs.values() if run.state == "failed"]
                or [world.dags["ingest"]]
            )
            dag.removed, self.returns[dag.dag_id] = True, world.now + rng.choice([1, 3, 12]) * DAY
        if self.happens("a file does not import", 0.01):
            file = rng.choice([CONFIDENTIAL_FILE, PUBLIC_FILE])
            world.import_errors[file] = "SyntaxError: invalid syntax near zebra"
        for dag_id in [dag_id for dag_id, when in self.returns.items() if when <= world.now]:
            world.dags[dag_id].removed = False
            del self.returns[dag_id]
        for name, cause in self.causes.items():
            self._set_outcome(name, cause)

    def mend(self, name):
        self.causes.pop(name, None)
        self.world.outcomes.pop(name, None)
        self.world.import_errors.pop(name, None)

    def state_changed(self, subject):
        is_failed_task = subject.state == "failed" and hasattr(subject, "task")
        if is_failed_task and self.causes.get(subject.name) == KILLED_POD:
            subject.logs[subject.try_number] = None

    def expire(self):
        """Drop old logs and rendered fields, and old days that are far from any trouble."""
        world = self.world
        loses_sensor_logs = self.happens("sensors lose their logs", 0.02)
        troubled, latest = set(), {run.dag.dag_id: run for run in world.runs.values()}
        for run in world.runs.values():
            for instance in run.instances:
                if instance.state != "success":
                    troubled.update(run.run_after.date() + days * DAY for days in (-1, 0, 1))
                is_old = instance.end and world.now - instance.end > self.log_retention
                is_lost = loses_sensor_logs and instance.task.target
                if (is_old or is_lost) and instance.state in ("success", "failed"):
                    instance.logs = dict.fromkeys(instance.logs)
                    instance.rendered &= not is_old or run is latest[run.dag.dag_id]
        for key, run in list(world.runs.items()):
            touched = max(instance.updated or run.queued for instance in run.instances)
            if world.now - touched > 11 * DAY and run.run_after.date() not in troubled:
                del world.runs[key]

    def _break(self, names, cause):
        self.causes |= dict.fromkeys(names, cause)
        if self.rng.random() < 0.35:
            self._once.update(names)

    def _set_outcome(self, name, cause):
        if cause == HANGS:
            self.world.breaks(name, state="running")
        else:
            error = cause.format(count=self.rng.randrange(2, 99), date=self.world.now.date())
            self.world.breaks(name, error)

    def _flood(self):
        vendors = self.world.dags["vendors"]
        if not vendors.removed:
            names = [f"vendors.{task_id}" for task_id in vendors.tasks]
            self.causes |= {name: self.rng.choice(OWN_CAUSES[:4]) for name in names}
            self._once.update(names)
            date = self.world.now - timedelta(minutes=1)
            self.world.trigger("vendors", date, triggered_by="rest_api")
