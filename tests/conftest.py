"""Fixtures that put a fake Airflow and the Bugzilla stand-in behind the command line."""

import json
import os
import sys
import time
from dataclasses import dataclass
from threading import Lock

import pytest
import respx
from jinja2 import Environment

from sandbox.bugzilla import StandIn
from sandbox.filing import bugzilla_env
from tests.fake_airflow import PASSWORD, URL, USERNAME, FakeAirflow, World
from triage import http
from triage.cli import main

BUGZILLA_URL = "https://bugzilla.example.com"
_COMPILED = {}
_REAL_WAITS = {name: getattr(http, name) for name in ("FIRST_BACKOFF_SECONDS", "PATIENCE_SECONDS")}


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def findings(self):
        """A JSON report's findings by name, such as `ingest.load`."""
        return {each["name"]: each for group in self.json["groups"] for each in group["findings"]}


def pytest_make_parametrize_id(val, argname):
    """Every worker must collect the same ids, and bytes can hold the time, as gzip's do."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    """No test sees the developer's own settings, or waits between retries."""
    for name in list(os.environ):
        if name.startswith("TRIAGE_"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(http, "FIRST_BACKOFF_SECONDS", 0)
    monkeypatch.setattr(http, "PATIENCE_SECONDS", 0)


@pytest.fixture
def clock(monkeypatch):
    """Retries wait as long as they really do, but on a clock that skips ahead. It gives seconds."""
    real, lock, skipped = time.monotonic, Lock(), [0.0]

    def now():
        return real() + skipped[0]

    def sleep(seconds):
        with lock:
            skipped[0] += seconds

    for name, value in _REAL_WAITS.items():
        monkeypatch.setattr(http, name, value)
    monkeypatch.setattr(time, "monotonic", now)
    monkeypatch.setattr(time, "sleep", sleep)
    return now


@pytest.fixture(autouse=True)
def _quick_start(monkeypatch):
    """Loading the public CAs and compiling the templates take most of each command's time."""
    compile_anew, trust = Environment.compile, http._trust

    def compile_once(environment, *source):
        if source not in _COMPILED:
            _COMPILED[source] = compile_anew(environment, *source)
        return _COMPILED[source]

    monkeypatch.setattr(Environment, "compile", compile_once)
    monkeypatch.setattr(http, "_trust", lambda ca: trust(ca) if ca else http._no_tls())


@pytest.fixture
def network():
    """The respx router. Only loopback gets past it."""
    with respx.mock(assert_all_called=False) as router:
        router.route(host="127.0.0.1").pass_through()
        yield router


@pytest.fixture
def world():
    return World()


@pytest.fixture(params=[2, 3], ids=["airflow2", "airflow3"])
def major(request):
    """A test runs on both versions, unless it is parametrized by `major` itself."""
    return request.param


@pytest.fixture
def airflow(world, major, network, monkeypatch):
    """The world behind Airflow's API, named by the environment. Its route is called `airflow`."""
    fake = FakeAirflow(world, major)
    network.route(url__startswith=URL, name="airflow").mock(side_effect=fake.handle)
    for name, value in {"URL": URL, "USERNAME": USERNAME, "PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"TRIAGE_AIRFLOW__{name}", value)
    return fake


@pytest.fixture
def standin(network, monkeypatch):
    """The stand-in as BMO, named by the environment. Its route is called `bugzilla`."""
    site = StandIn("bmo")
    network.route(url__startswith=BUGZILLA_URL, name="bugzilla").mock(side_effect=site.handle)
    for name, value in bugzilla_env(BUGZILLA_URL).items():
        monkeypatch.setenv(name, value)
    return site


@pytest.fixture
def triage(monkeypatch, capsys, tmp_path):
    """Run the command line in an empty folder. `yaml` becomes that folder's triage.yaml."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, yaml=None):
        if yaml is not None:
            (tmp_path / "triage.yaml").write_text(yaml)
        monkeypatch.setattr(sys, "argv", ["triage", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run
