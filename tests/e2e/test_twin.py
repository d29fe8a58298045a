"""The in-memory Airflow answers as the installed ones do, which may be newer than recorded."""

import pytest

from sandbox.airflow import Airflow
from sandbox.twin import play
from tests.fake_airflow.twin import differences

pytestmark = pytest.mark.e2e


def test_it_answers_as_a_real_airflow_does(major):
    with Airflow(major, ["twin"]) as airflow:
        airflow.wait_until_settled()
        scenes = play(airflow)

    found = differences(scenes, major, airflow.day)
    assert not found, "\n".join(found)
