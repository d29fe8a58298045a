"""These tests hold what the manual of release 0.1.0 names, since sites have built on it.

The names are copied from that manual, and only the command line is used. Add the names of each
later release. Take one out only with an upgrade step in the changelog.
"""

import pytest

from tests.fake_airflow import story


@pytest.fixture
def major():
    """The interface is the same on both versions of Airflow."""
    return 3


@pytest.fixture
def broken(world, airflow):
    """A green day, then one on which ingest.load failed and blocked 7 tasks in 4 DAGs."""
    story(world).play(days_ago=2)
    world.breaks("ingest.load")
    return world.play(days_ago=1)


@pytest.fixture
def recover(world):
    """Fix every task, and re-run all that is not green."""

    def fix_and_clear():
        world.mend()
        world.clear([instance for instance in world.instances if instance.state != "success"])
        world.settle()

    return fix_and_clear
