"""A clear that fails again, on a real Airflow, before and after its bug is marked FIXED."""

import json

import pytest

from sandbox.airflow import Airflow
from sandbox.bugzilla import StandIn, serve
from sandbox.filing import bugzilla_env

pytestmark = pytest.mark.e2e


def test_a_clear_that_fails_again_is_never_called_fixed(major):
    site = StandIn("bmo")
    with Airflow(major=major, stories=["filing"]) as airflow, serve(site) as url:

        def run():
            result = airflow.triage("run", "--format", "json", **bugzilla_env(url))
            assert result.returncode == 0, result.stderr
            groups = json.loads(result.stdout)["groups"]
            return [finding["status"] for group in groups for finding in group["findings"]]

        def clear():
            result = airflow.triage("clear", "bad_day", "load", "--yes", "--wait")
            assert result.returncode == 1, result.stdout + result.stderr

        airflow.wait_until_settled()
        airflow.wait_for_states({"bad_day.load": ["failed", "success"]})
        assert run() == ["new"]
        clear()
        assert run() == ["ongoing"]
        assert "was cleared" in site.bugs[1].comments[-1].text

        site.as_user("human", "PUT", "/rest/bug/1", {"status": "RESOLVED", "resolution": "FIXED"})
        assert run() == ["fixed_not_cleared"]
        clear()
        assert run() == ["new"]
        assert [bug.status for bug in site.bugs.values()] == ["REOPENED"]
