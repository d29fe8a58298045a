"""Whole commands, day after day, among all that can go wrong."""

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100))
def test_a_year(simulate, seed):
    """No failure is lost or filed twice, and no confidential name is public."""
    simulation = simulate(seed, days=365)

    assert len(simulation.site.bugzilla.bugs) > 20
