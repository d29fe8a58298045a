"""Diagnoses a fake Airflow without the command line."""

import httpx

from tests.fake_airflow import PASSWORD, URL, USERNAME
from triage.airflow.connect import connect
from triage.diagnosis.trace import trace
from triage.model import RecordedRuns
from triage.settings import Settings
from triage.snapshot.survey import Survey


def diagnose(airflow, recorded_runs=(), now=None, **settings):
    """`airflow` is anything with a `handle` for httpx requests."""
    login = {"url": URL, "username": USERNAME, "password": PASSWORD}
    settings = Settings(airflow=login, **settings)
    with connect(settings, httpx.MockTransport(airflow.handle)) as client:
        return Survey(client, settings, now).settle(
            lambda seen: trace(seen, settings, recorded_runs)
        )


def by_title(diagnosis):
    return {finding.title: finding for finding in diagnosis.findings}


def blocked(finding):
    return {".".join(filter(None, (each.dag_id, each.task_id))) for each in finding.blocks}


def watches_of(diagnosis):
    """What bugs would record of these findings."""
    ranges = {
        f.subject: [each.logical_date for each in f.occurrences] or [f.since]
        for f in diagnosis.findings
    }
    return [
        RecordedRuns(subject=s, first=min(dates), last=max(dates)) for s, dates in ranges.items()
    ]
