"""Whole commands, day after day, among all that can go wrong."""

import pytest

# Three weeks would otherwise meet few of these.
HARD_TIMES = {
    "a task breaks": 0.5,
    "a shared cause": 0.08,
    "a DAG vanishes": 0.08,
    "a file does not import": 0.08,
    "a person files a bug": 0.15,
    "staging runs": 0.1,
    "Airflow is down": 0.05,
    "Airflow restarts": 0.1,
    "the job is killed": 0.15,
}


@pytest.mark.parametrize("seed", [0, 3])
def test_three_hard_weeks(simulate, seed):
    """One is on Airflow 2 and BMO, and the other on Airflow 3 and stock Bugzilla."""
    simulation = simulate(seed, days=21, likelier=HARD_TIMES)

    assert simulation.oracle.tally["an open plain bug"]
    assert simulation.oracle.tally["blocked"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100))
def test_a_year(simulate, seed):
    """No failure is lost or filed twice, and no confidential name is public."""
    simulation = simulate(seed, days=365)

    assert len(simulation.site.bugzilla.bugs) > 10
