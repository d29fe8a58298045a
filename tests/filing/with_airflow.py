"""Runs the bot on the Airflow in memory, at the desk's time."""

from tests.builders import DAY
from tests.diagnosis.harness import diagnose
from tests.fake_airflow import FakeAirflow
from triage.filing import read_and_plan


def run(desk, world, major=2):
    known = desk.known()
    diagnosis = diagnose(FakeAirflow(world, major), known.recorded_runs, desk.now, known.wontfix)
    with desk.connect() as bugzilla:
        plan = read_and_plan(bugzilla, diagnosis, known, desk.settings, desk.wording)
    return desk.apply(plan)


def pass_days(desk, world, days):
    desk.wait(days * DAY)
    world.advance(days * DAY)
