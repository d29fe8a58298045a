"""Diagnoses a fake Airflow without the command line."""

import pytest
import respx

from tests.fake_airflow import PASSWORD, URL, USERNAME
from triage.airflow.connect import connect
from triage.diagnosis import diagnose as diagnosis
from triage.model import RecordedRuns
from triage.settings import Settings
from triage.snapshot.fetcher import Fetcher
from triage.templating import wording_in


def diagnose(airflow, recorded_runs=(), now=None, wontfix=frozenset(), **settings):
    """`airflow` is anything with a `handle` for httpx requests."""

    def decide(seen, loaded):
        return diagnosis.diagnose(seen, loaded, recorded_runs, wontfix)

    return evaluate(airflow, decide, now, **settings)


def evaluate(airflow, decide, now=None, **settings):
    """Call `decide` with a snapshot and the settings, fetching whatever it asks for."""
    login = {"url": URL, "username": USERNAME, "password": PASSWORD}
    settings = Settings(airflow=login, **settings)
    with respx.mock(assert_all_called=False) as router:
        router.route().mock(side_effect=airflow.handle)
        with connect(settings) as client:
            fetcher = Fetcher(client, settings, now)
            return fetcher.evaluate(lambda seen: decide(seen, settings))


def seeds(quick, slow):
    """The first `quick` of them run in `make test`."""
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, slow))]


def said(message):
    return wording_in(None)(message)


def by_title(diagnosis):
    return {finding.title: finding for finding in diagnosis.findings}


def blocked(finding):
    return {".".join(filter(None, (each.dag_id, each.task_id))) for each in finding.blocks}


def recorded_runs_of(diagnosis):
    """What bugs would record of these findings."""
    ranges = {
        f.subject: [each.logical_date for each in f.occurrences] or [f.since]
        for f in diagnosis.findings
    }
    return [
        RecordedRuns(subject=f.subject, first=min(dates), last=max(dates), incident=f.incident)
        for f, dates in zip(diagnosis.findings, ranges.values(), strict=True)
    ]
