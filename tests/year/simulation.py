"""One site's days: the DAGs run by night, the bot runs at noon, and people work after it."""

import os
import re
import time
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from random import Random
from unittest.mock import patch

import httpx

from tests.fake_airflow import FakeAirflow
from tests.fake_airflow.dags import DAY
from tests.filing import faults
from tests.year.failures import Failures
from tests.year.fleet import Fleet, SteadyWorld, add_dags
from tests.year.oracle import FIXED, HOUR, Broken, Oracle, kind_of, require
from tests.year.people import People
from tests.year.site import AIRFLOW, BOT, BUGZILLA, KILLED, STAGING, Site

MINUTE = timedelta(minutes=1)


class Simulation:
    def __init__(self, seed, move_to, setenv, likelier=None):
        """`likelier` gives other daily chances for some hazards, by their names."""
        self.seed = seed
        self.rng = Random(seed)
        self.likelier = likelier or {}
        self.hazards = Counter()
        self.fleet = Fleet(self.rng, self.happens)
        self.world = self.fleet.world
        flavour = ("bmo", "stock52", "bmo", "stock50")[seed // 2 % 4]
        self.site = Site(self.world, 2 + seed % 2, flavour, move_to, setenv)
        self.oracle = Oracle(self.site, Failures(self.fleet))
        self.people = People(self.site, self.fleet, self.oracle)
        self.site.hosts[BUGZILLA] = self._watched_bugzilla

    def happens(self, hazard, chance=1):
        happens = self.rng.random() < self.likelier.get(hazard, chance)
        self.hazards[hazard] += happens
        return happens

    def live(self, days):
        try:
            self.site.wait(3 * DAY)
            for _ in range(days):
                self._day()
            self._happy_ending()
        except Broken as broken:
            broken.add_note(self._story(str(broken)))
            raise

    def _day(self):
        site, midnight = self.site, self.world.now + DAY
        self.fleet.expire()
        self.fleet.break_things()
        for name in self.world.import_errors:
            self.oracle.failures.note_file(name)
        site.wait(12 * HOUR)
        self._daily_job()
        if site.bugzilla.bugs and self.happens("staging runs", 0.015):
            self._staging_runs()
        # Work that ends just before midnight leaves less than an hour to deploy a fix.
        site.wait(self.rng.choice([2 * HOUR, 2 * HOUR, 11 * HOUR]))
        self.people.work()
        if self.happens("a second run", 0.04):
            site.wait(5 * MINUTE)
            self._run()
        site.wait(max(midnight - self.world.now, timedelta()))

    def _daily_job(self):
        rng = self.rng
        if self.happens("Airflow is down", 0.01):
            with self._in_front_of(AIRFLOW, _down(rng.randrange(20), seconds=10**6)):
                if self._job().status:
                    return
        elif self.happens("Airflow restarts", 0.02):
            with self._in_front_of(AIRFLOW, _down(rng.randrange(1, 20), seconds=120)):
                self._run()
        elif self.happens("the job is killed", 0.05):
            kill = rng.choice([faults.killed_before, faults.killed_after])
            skip = rng.choice([0, 0, 1])
            with self._in_front_of(BUGZILLA, lambda handle: faults.once(handle, kill, skip=skip)):
                self._job()
        elif self.happens("Bugzilla loses replies", 0.03):
            with self._in_front_of(BUGZILLA, lambda handle: faults.sometimes(handle, rng, 0.2)):
                self._job()
        self.site.wait(MINUTE)
        self._run()
        if self.happens("a rerun", 0.03):
            self._rerun()

    def _job(self):
        """Run the bot as the CronJob does. However that ends, nothing may leak."""
        self.oracle.run_begins()
        printed = self.site.triage("run")
        require(printed.status in (0, 1, KILLED), "crashed", printed.text)
        require("Traceback" not in printed.text, "crashed", printed.text)
        self.oracle.nothing_leaks(printed.text, "the job's output")
        while self.site.digests:
            self.oracle.nothing_leaks(self.site.digests.pop(), "the digest")
        return printed

    def _run(self):
        printed = self._job()
        require(printed.status == 0, "failed", printed.text)
        self.oracle.nothing_is_lost()

    def _rerun(self):
        """It writes nothing, unless it has a flood to file or a reopened bug's other tasks."""
        bugs = self.site.bugzilla.bugs
        is_flooded = any(bug.is_open and kind_of(bug) == "overflow" for bug in bugs.values())
        comments = {bug.id: len(bug.comments) for bug in bugs.values()}
        reopened = {
            bug.id
            for bug in bugs.values()
            for change in bug.history
            if change.removed in FIXED and self.world.now - change.when < HOUR
        }
        self._run()
        written = {bug.id for bug in bugs.values() if len(bug.comments) != comments.get(bug.id)}
        require(is_flooded or written <= reopened, "twice", "a rerun wrote in", written)

    def _staging_runs(self):
        """It has the same DAG ids, and nobody has given it a name."""
        if not any(bug.creator == BOT and bug.is_open for bug in self.site.bugzilla.bugs.values()):
            return
        staging = add_dags(SteadyWorld(self.world.now))
        if self.rng.random() < 0.5:
            staging.breaks(self.rng.choice(self.fleet.work))
        self.site.hosts[STAGING] = FakeAirflow(staging.play(), self.site.airflow.major).handle
        saves = self.site.bugzilla.saves
        with patch.dict(os.environ, TRIAGE_AIRFLOW__URL=f"https://{STAGING}"):
            printed = self._job()
        require(self.site.bugzilla.saves == saves, "staging wrote", printed.text)
        require(printed.status == 1 and "airflow.name" in printed.text, "silent", printed.text)

    def _happy_ending(self):
        """Once all is mended and cleared, every bug hears of it."""
        for name in [*self.fleet.causes, *self.world.import_errors]:
            self.fleet.mend(name)
        for dag in self.world.dags.values():
            dag.removed = False
        self.site.wait(12 * HOUR)
        for days in (1, 8, 8):
            self.people.tidy(older_than=timedelta())
            self.site.wait(days * DAY)
            self._run()
        self.oracle.nothing_is_left_open()

    @contextmanager
    def _in_front_of(self, host, fault):
        with patch.dict(self.site.hosts, {host: fault(self.site.hosts[host])}):
            yield

    def _watched_bugzilla(self, request):
        bugzilla = self.site.bugzilla
        saves, response = bugzilla.saves, bugzilla.handle(request)
        if bugzilla.saves != saves:
            found = re.search(r"/bug/(\d+)", request.url.path)
            self.oracle.bot_wrote(bugzilla.bugs[int(found[1]) if found else max(bugzilla.bugs)])
        return response

    def _story(self, message):
        """Tell what happened to the tasks that a broken promise names, and to their bugs."""
        site, failures = self.site, self.oracle.failures
        lines = [
            f"Seed {self.seed}: Airflow {site.airflow.major}, {site.bugzilla.flavour}, "
            f"{self.world.now:%F %R}. Vanished: {sorted(self.fleet.returns)}"
        ]
        named = [
            failure for failure in failures.current() if re.search(rf"{failure.name}\b", message)
        ]
        names = {each.name for failure in named for each in (failure, *failures.behind(failure))}
        names |= {name for name in self.oracle.about if re.search(rf"{name}\b", message)}
        for instance in self.world.instances:
            failure = failures.latest.get(instance) if instance.name in names else None
            if failure and (failure.cause or instance.state != "success"):
                lines.append(f"{failure}{'' if failure.has_log else ', no log'}")
        bugs = {bug.id: bug for name in names for bug in self.oracle.about[name].values()}
        shown = [bug for _, bug in sorted(bugs.items())[-4:]]
        for bug in shown:
            if bug.dupe_of:
                shown.append(site.bugzilla.bugs[bug.dupe_of])
            lines.append(f"Bug {bug.id} {bug.resolution} {bug.dupe_of or ''}: {bug.summary}")
            events = [
                (change.when, change.who, change.added or "reopened")
                for change in bug.history
                if change.field_name == "resolution"
            ]
            events += [
                (c.creation_time, c.creator, c.text.rpartition("airflow=")[2]) for c in bug.comments
            ]
            lines += [
                f"  {when:%F %R} {who} {what[:500]}" for when, who, what in sorted(events)[-5:]
            ]
        return "\n".join(lines)


def _down(after_requests, seconds):
    def fault(handle):
        requests, since = count(), []

        def answer(request):
            if next(requests) == after_requests:
                since.append(time.monotonic())
            is_down = since and time.monotonic() - since[0] < seconds
            return httpx.Response(502) if is_down else handle(request)

        return answer

    return fault
