"""Months of failures, fixes, clears, people's edits, lost replies and kills."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest

from tests.builders import DAY, HOUR
from tests.filing import faults
from tests.filing.desk import Desk
from tests.filing.simulation.fleet import SECRETS, Fleet
from tests.filing.simulation.people import meddle
from tests.filing.simulation.promises import Promises
from triage.errors import TriageError
from triage.filing import read_and_plan, read_known_bugs

MINUTE = timedelta(minutes=1)


class Simulation:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.desk = Desk(("bmo", "stock52", "stock50")[seed % 3], max_new_bugs=(3, 20)[seed % 2])
        self.desk.site.add_user(SECRETS[2])
        self.fleet = Fleet(self.rng)
        self.promises = Promises(self.desk, self.fleet)
        self.sound = self.desk.handle = self.promises.watching(self.desk.site.handle)

    def plan(self, *, complete=True):
        desk = self.desk
        with desk.connect() as bugzilla:
            known = read_known_bugs(bugzilla, desk.settings, desk.now)
            diagnosis = self.fleet.diagnose(desk.now, known.recorded_runs, complete=complete)
            return read_and_plan(bugzilla, diagnosis, known, desk.settings, desk.wording)

    def apply(self, plan):
        self.promises.diagnosis = plan.diagnosis
        return self.desk.apply(plan)

    def live(self, days):
        for _ in range(days):
            self._day()
        self.fleet.mend_everything(self.desk.now)
        for _ in range(2):
            self.desk.wait(8 * DAY)
            self._settle()
        self.promises.nothing_is_left_open()

    def _day(self):
        desk, tomorrow = self.desk, self.desk.now + DAY
        self.fleet.run_schedule(desk.now)
        desk.wait(2 * HOUR)
        with suppress(faults.Killed, TriageError):
            self._troubled_run()
        desk.handle, desk.site.search_lag = self.sound, timedelta(0)
        desk.wait(10 * MINUTE)
        self._settle()
        desk.wait(3 * HOUR)
        meddle(desk, self.fleet, self.rng)
        desk.wait(self.rng.choice([10 * MINUTE, 3 * HOUR]))
        self.fleet.owners_work(desk.now)
        desk.now = tomorrow

    def _troubled_run(self):
        desk, rng = self.desk, self.rng
        trouble = rng.choice(["faults", "kill", "lag", "rival", "people", "partial"])
        if trouble == "lag":
            desk.site.search_lag = 5 * MINUTE
        plan = self.plan(complete=trouble != "partial")
        if trouble in ("faults", "lag"):
            desk.handle = faults.sometimes(self.sound, rng, 0.3)
        elif trouble == "kill":
            kill = rng.choice([faults.killed_before, faults.killed_after])
            desk.handle = faults.once(self.sound, kill, skip=rng.randrange(2))
        elif trouble == "rival":
            self.apply(self.plan())
        elif trouble == "people":
            for _ in range(3):
                meddle(desk, self.fleet, rng)
        done = self.apply(plan)
        if trouble == "lag" and done.writes:
            desk.wait(MINUTE)
            self.apply(self.plan())

    def _settle(self):
        """One sound run does all that is left, apart from what waits in the overflow bug."""
        plan = self.plan()
        while plan.writes:
            done = self.apply(plan)
            assert not done.problems
            was_capped = any(each.why.name == "overflow" for each in done.decisions)
            plan = self.plan()
            assert was_capped or not plan.writes, f"a rerun writes: {plan.writes}"
        self.promises.nothing_is_missed(plan.diagnosis)


@pytest.mark.parametrize("seed", range(2))
def test_a_month(seed):
    """Nothing is missed, filed twice, repeated, undone or leaked, and no bug flaps."""
    simulation = Simulation(seed)
    simulation.live(days=30)
    assert simulation.desk.bugs


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 150))
def test_two_hundred_months(seed):
    """The same over fifty sites of four months each, in which closed bugs grow old."""
    simulation = Simulation(seed)
    simulation.live(days=4 * 30)
    assert len(simulation.desk.bugs) > 10
