"""The servers, the clock that they share, and the command line in front of them."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import httpx

from sandbox.bugzilla import StandIn
from sandbox.filing import bugzilla_env
from tests.fake_airflow import PASSWORD, USERNAME, FakeAirflow
from tests.fake_airflow.clearing import Clearing
from tests.filing.faults import Killed
from triage.cli import main

BOT, SECURE = "bot@example.com", "data-secure"
AIRFLOW, STAGING, BUGZILLA, CHAT = (
    f"{name}.example.com" for name in ("airflow", "staging", "bugzilla", "chat")
)
KILLED = 137


@dataclass
class Printed:
    status: int
    text: str  # Standard output and standard error.


class Site:
    def __init__(self, world, major, flavour, move_to, setenv):
        self.world = world
        self.airflow = FakeAirflow(world, major)
        self.bugzilla = StandIn(flavour, clock=lambda: world.now)
        self.digests = []
        self.hosts = {
            AIRFLOW: self.airflow.handle,
            BUGZILLA: self.bugzilla.handle,
            CHAT: self._post_digest,
        }
        self._move_to = move_to
        Clearing(self.airflow)
        move_to(world.now)
        settings = bugzilla_env(f"https://{BUGZILLA}") | {
            "TRIAGE_AIRFLOW__URL": f"https://{AIRFLOW}",
            "TRIAGE_AIRFLOW__USERNAME": USERNAME,
            "TRIAGE_AIRFLOW__PASSWORD": PASSWORD,
            "TRIAGE_WEBHOOK_URL": f"https://{CHAT}/hook",
        }
        for name, value in settings.items():
            setenv(name, value)

    def answer(self, request):
        request.read()
        return self.hosts[request.url.host](request)

    def wait(self, duration):
        self.world.advance(duration)
        self._move_to(self.world.now)

    def triage(self, *arguments):
        """Run a whole command, with no terminal."""
        output = io.StringIO()
        with (
            patch.object(sys, "argv", ["triage", *map(str, arguments)]),
            redirect_stdout(output),
            redirect_stderr(output),
        ):
            try:
                main()
            except SystemExit as stop:
                status = stop.code or 0
            except Killed:
                status = KILLED
        self.airflow.requests.clear()
        return Printed(status, output.getvalue())

    def _post_digest(self, request):
        self.digests.append(json.loads(request.content)["text"])
        return httpx.Response(200, text="ok")
