"""Spares each of a year's commands the work that only the first one needs."""

import gc
import os
import random
from functools import cache, lru_cache

import httpx
import pytest
import time_machine
import typer.main

from tests.year.simulation import Simulation
from triage import cli, templating
from triage.cli import console
from triage.reporting.bugs import BugWording
from triage.snapshot import fetcher

_ONCE = [(cli, "load_command"), (typer.main, "get_command"), (templating, "_read_toml")]


class OneThread:
    """A thread pool that keeps the order of requests, so that a seed always gives the same year."""

    map = staticmethod(map)

    def __init__(self, workers):
        pass

    def shutdown(self, **_):
        pass


@pytest.fixture
def simulate(monkeypatch, tmp_path, clock):
    """Return a function that lives through some days of a seed's site, and returns it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fetcher, "ThreadPoolExecutor", OneThread)
    for module, name in _ONCE:
        monkeypatch.setattr(module, name, cache(getattr(module, name)))
    monkeypatch.setattr(BugWording, "compile_ahead", lambda _: None)
    monkeypatch.setattr(httpx._urls, "urlparse", lru_cache(5000)(httpx._urls.urlparse))
    monkeypatch.setattr(httpx._client, "get_environment_proxies", dict)
    extract = httpx.Cookies.extract_cookies
    monkeypatch.setattr(
        httpx.Cookies,
        "extract_cookies",
        lambda cookies, reply: "set-cookie" in reply.headers and extract(cookies, reply),
    )
    load, loaded = console.load_settings, {}

    def load_once(config, **flags):
        if (url := os.environ["TRIAGE_AIRFLOW__URL"]) not in loaded:
            loaded[url] = load(config, **flags)
        return loaded[url]

    monkeypatch.setattr(console, "load_settings", load_once)

    def live(seed, days, **options):
        gc.freeze()  # What has been imported is not garbage.
        random.seed(seed)  # The waits between retries.
        with time_machine.travel(0, tick=False) as traveller:
            simulation = Simulation(seed, traveller.move_to, monkeypatch.setenv, **options)
            monkeypatch.setattr(httpx.HTTPTransport, "handle_request", simulation.site.answer)
            simulation.live(days)
        return simulation

    yield live
    gc.unfreeze()
