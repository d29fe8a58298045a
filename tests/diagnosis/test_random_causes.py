"""On seeded random fleets, the planned bugs match the injected problems one to one."""

from functools import cache

import pytest

from tests.diagnosis.harness import diagnose, seeds
from tests.diagnosis.injected import bugs_called_for, troubled_fleet
from tests.fake_airflow import FakeAirflow
from triage.filing import plan_filing
from triage.reporting.bugs import BugWording
from triage.settings import Settings


@cache
def filing_defaults():
    return Settings(), BugWording(Settings())


def planned_bugs(world, major):
    plan = plan_filing(diagnose(FakeAirflow(world, major)), None, *filing_defaults())
    return [{each.subject.title for each in write.broken} for write in plan.writes if write.broken]


def mistakes(planned, called_for):
    """Return each kind of mistake that was made, with the tasks concerned."""
    roots = set().union(*called_for)
    found = {
        "wrong merges": [bug for bug in planned if sum(bool(bug & c) for c in called_for) > 1],
        "wrong splits": [c for c in called_for if sum(bool(bug & c) for bug in planned) > 1],
        "victims filed": set().union(*planned) - roots,
        "missed": roots.difference(*planned),
    }
    return {kind: tasks for kind, tasks in found.items() if tasks}


@pytest.mark.parametrize("seed", seeds(quick=16, slow=1000))
def test_each_problem_gets_one_bug_and_no_victim_gets_any(seed):
    world, faults = troubled_fleet(seed)

    assert not mistakes(planned_bugs(world, major=2 + seed % 2), bugs_called_for(world, faults))
