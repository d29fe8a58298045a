"""The daily job: read Bugzilla, diagnose Airflow, plan, and write if asked to."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from threading import Event

from triage import bugzilla, filing
from triage.airflow.connect import connect
from triage.cli import console
from triage.cli.start_up import warming_up
from triage.diagnosis.diagnose import diagnose
from triage.errors import TriageError
from triage.reporting.report import Report
from triage.reporting.selection import Selection
from triage.settings import Settings
from triage.settings.sources import require
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.questions import AllDags


def open_bugzilla(settings: Settings, stack: ExitStack) -> bugzilla.Bugzilla:
    require(settings, "bugzilla", "url", "login", "api_key", "product", "component")
    return stack.enter_context(bugzilla.connect(settings))


def do_job(settings: Settings, selection: Selection, *, writes: bool) -> Report:
    require(settings, "airflow", "url")
    with ExitStack() as stack:
        tracker = open_bugzilla(settings, stack) if writes or settings.bugzilla.url else None
        stack.enter_context(_on_sigterm(_stop_now))
        stack.enter_context(console.progress("Connecting"))
        airflow = stack.enter_context(connect(settings))
        now = datetime.now(UTC)
        known = filing.read_known_bugs(tracker, settings, now) if tracker else None

        airflow.http.restart_deadline()
        fetcher = Fetcher(airflow, settings, now)
        recorded_runs = known.recorded_runs if known else ()
        with warming_up():
            diagnosis = fetcher.evaluate(
                lambda snapshot: diagnose(snapshot, settings, recorded_runs)
            )
        selection.check(fetcher.snapshot.ask(AllDags()), recorded_runs)

        if tracker:
            tracker.http.restart_deadline()
        plan = filing.prepare(tracker, diagnosis, known, settings, selection.includes)
        if tracker and writes:
            stopping = Event()
            with _on_sigterm(stopping.set):
                plan = filing.apply_plan(plan, tracker, stopping.is_set)
    return Report(
        diagnosis=diagnosis,
        plan=plan,
        selection=selection,
        written=writes,
        has_bugzilla=tracker is not None,
        airflow_url=airflow.links.base,
        airflow_version=airflow.version,
        requests={
            "airflow": airflow.http.requests,
            "bugzilla": tracker.http.requests if tracker else 0,
        },
    )


def _stop_now() -> None:
    raise TriageError("stopped by SIGTERM before anything was written")


@contextmanager
def _on_sigterm(react: Callable[[], None]) -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, lambda *_: react())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
