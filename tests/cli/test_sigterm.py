"""Kubernetes stops a pod with SIGTERM. These send it to a real process, in mid-request."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from sandbox.bugzilla import StandIn, serve
from sandbox.environments import isolated_env
from sandbox.filing import bugzilla_env
from tests.fake_airflow import FakeAirflow


@pytest.fixture
def site():
    return StandIn("bmo")


@pytest.fixture
def run_until(world, site, tmp_path):
    """Run the job on three failures, and signal it while it awaits one request's answer."""
    for name in ("one", "two", "three"):
        world.dag(name).task("load")
        world.breaks(f"{name}.load")
    world.play()

    def run(method, path):
        def signalling(server):
            def handle(request):
                if (request.method, request.url.path) == (method, path):
                    job.terminate()
                return server.handle(request)

            return serve(SimpleNamespace(handle=handle))

        with signalling(FakeAirflow(world)) as airflow, signalling(site) as bugzilla:
            own = {"TRIAGE_AIRFLOW__URL": airflow, "TRIAGE_AIRFLOW__TOKEN": "token-1"}
            job = subprocess.Popen(
                [sys.executable, "-m", "triage", "run"],
                env=isolated_env(own | bugzilla_env(bugzilla)),
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            out, err = job.communicate()
        return job.returncode, out, err

    return run


def test_while_it_reads_it_stops_with_nothing_written(run_until, site):
    status, _, err = run_until("GET", "/api/v2/dags")

    assert (status, site.writes) == (1, [])
    assert err == "error: stopped by SIGTERM before anything was written\n"


def test_while_it_writes_it_finishes_that_write_and_reports_the_rest(run_until, site):
    status, out, err = run_until("POST", "/rest/bug")

    assert (status, len(site.writes)) == (1, 1)
    assert f"show_bug.cgi?id={min(site.bugs)}" in err
    assert f"new {min(site.bugs)}" in out
    assert "told to stop, with 2 of its writes not made" in err
