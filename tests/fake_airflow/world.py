"""Everything that an Airflow holds, with its clock, and what a test can do to it."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from tests.fake_airflow.dags import DAY, FINISHED, RED, SECOND, Dag, DagRun, TaskInstance
from tests.fake_airflow.scheduler import Scheduler

__all__ = ["DAY", "FINISHED", "RED", "World"]


class World:
    """`now` is the present. `clock` is the time of the latest event, and never goes back."""

    def __init__(self, now=None):
        self.now = now or datetime.now(UTC)
        self.clock = self.now - 1000 * DAY
        self.dags = {}
        self.runs = {}  # By (DAG id, logical date), or by (DAG id, run id) if it has no date.
        self.outcomes = {}  # By `dag.task`: (state, error, map index or None).
        self.import_errors = {}  # By file name.
        self.stopped = set()  # Of scheduler, triggerer and dag_processor.
        self.pools = {"default_pool": 128}
        self.extensions = []
        self.scheduler = Scheduler(self)
        self._latest_runs = {}
        self._made_at = time.monotonic()

    def dag(self, dag_id, **fields):
        self.dags[dag_id] = dag = Dag(dag_id, **fields)
        return dag

    def breaks(self, name, error="KeyError: 'country'", *, index=None, state="failed"):
        """From now on `dag.task` fails, or is left in another state such as running or skipped."""
        self.outcomes[name] = (state, error, index)

    def mend(self):
        self.outcomes.clear()

    @property
    def instances(self):
        return [instance for run in self.runs.values() for instance in run.instances]

    def find(self, name):
        """Return the instances of `dag.task`, or of a whole DAG, oldest first."""
        return [each for each in self.instances if name in (each.name, each.run.dag.dag_id)]

    def count_runs(self, *states):
        return Counter(run.dag.dag_id for run in self.runs.values() if run.state in states)

    def play(self, days_ago=1):
        """Start a day's runs of each live DAG that long ago, and let them go as far as they can."""
        self.clock = max(self.clock, self.now - days_ago * DAY)
        day = (self.now - (days_ago + 1) * DAY).replace(hour=0, minute=0, second=0, microsecond=0)
        for dag in self._scheduled_dags():
            for date in dag.dates_on(day):
                self.add_run(dag, date)
        self.scheduler.work()
        return self

    def advance(self, duration):
        """Move the present on. Each scheduled run starts when its data interval has ended."""
        until = self.now + duration
        for dag in self._scheduled_dags():
            if dag.next_date is None and dag.dag_id not in self._latest_runs:
                since = dag.start_date or next(dag.dates(self.now + SECOND, reverse=True))
                dag.next_date = next(dag.dates(since - SECOND))
            dag.next_due = dag.next_date and dag.date_after(dag.next_date)
        self.settle()
        while True:
            while self._create_due_runs():
                self.scheduler.work()
            if self.now == until:
                return self
            due = [dag.next_due for dag in self._scheduled_dags() if dag.next_due]
            self.now = min([until, *(moment for moment in due if moment > self.now)])
            self.settle()

    def add_run(self, dag, date, **fields):
        """Queue a run. `fields` are those of a DagRun."""
        run_type, queued = fields.setdefault("run_type", "scheduled"), self.tick()
        run_id = fields.pop("run_id", None) or f"{run_type}__{(date or queued).isoformat()}"
        run = DagRun(dag, run_id, date, queued, dag.version, date or queued, **fields)
        self.runs[dag.dag_id, date or run_id] = run
        for task in dag.tasks.values():
            indexes = range(task.mapped) if task.mapped else [-1]
            first = task.start_date or dag.start_date
            run.by_task[task.task_id] = [
                TaskInstance(run, task, index, dag.version, task.pool, task.retries)
                for index in indexes
                if not (first and date and date < first)
            ]
        latest = self._latest_runs.get(dag.dag_id)
        if date and (not latest or latest.logical_date < date):
            run.previous, self._latest_runs[dag.dag_id] = latest, run
        if run_type == "scheduled" and dag.schedule:
            following = dag.date_after(date)
            dag.next_date = None if dag.end_date and following > dag.end_date else following
            # A DAG whose later days a test has not played is not meant to look overdue.
            dag.next_due = dag.next_date and self.now + DAY / 2
        return run

    def trigger(self, dag_id, logical_date=None, **fields):
        """Queue a run as a person does. Only Airflow 3 has runs with no logical date."""
        self._catch_up()
        by_hand = {"run_type": "manual", "triggered_by": "ui", "triggering_user_name": "ada"}
        return self.add_run(self.dags[dag_id], logical_date, **by_hand | fields)

    def settle(self):
        """Let the scheduler work in the present."""
        self._catch_up()
        self.scheduler.work()

    def clear(self, instances, *, reset_runs=True):
        self._catch_up()
        for instance in instances:
            instance.state, instance.updated, instance.was_reset = None, self.tick(), True
            instance.max_tries = instance.try_number + instance.task.retries
            run = instance.run
            if reset_runs and run.state in FINISHED:
                run.state, run.queued, run.start, run.end = "queued", self.clock, None, None

    def awaited_date(self, instance):
        task = instance.task
        other = self.dags.get(task.target[0], instance.run.dag)
        right = timedelta(hours=instance.run.dag.hour - other.hour)
        return instance.run.run_after - (right if task.delta is None else task.delta)

    def awaited(self, instance):
        """Return the instances that a sensor awaits, or that a marker points to."""
        dag_id, name = instance.task.target
        run = self.runs.get((dag_id, self.awaited_date(instance)))
        if run and (not name or name.endswith(".")):
            return [each for each in run.instances if each.task.task_id.startswith(name)]
        return run.by_task.get(name, []) if run else []

    def parents(self, instance):
        return [each for name in instance.task.after for each in instance.run.by_task[name]]

    def tick(self):
        """Return the time of a new event."""
        self.clock += timedelta(microseconds=10)
        return self.clock

    def _catch_up(self):
        """The present also passes as the test runs, since the commands read the real time."""
        self.clock = max(self.clock, self.now + (time.monotonic() - self._made_at) * SECOND)

    def _scheduled_dags(self):
        return [d for d in self.dags.values() if d.schedule and not d.paused and not d.removed]

    def _create_due_runs(self):
        if "scheduler" in self.stopped:
            return False
        active = self.count_runs("queued", "running")
        due = [
            dag
            for dag in self._scheduled_dags()
            if dag.next_due and dag.next_due <= self.now
            if active[dag.dag_id] < dag.max_active_runs
        ]
        for dag in due:
            date = dag.next_date
            while not dag.catchup and dag.date_after(dag.date_after(date)) <= self.now:
                date = dag.date_after(date)
            self.add_run(dag, date)
            dag.next_due = dag.next_date and dag.date_after(dag.next_date)
        return bool(due)
