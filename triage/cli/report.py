"""`triage report` and `triage run`: the same job, without and with its writes."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from enum import StrEnum
from threading import Event
from typing import Annotated

import typer

from triage import bugzilla, filing
from triage.airflow.connect import connect
from triage.cli import console
from triage.cli.job_ending import JobEnding
from triage.cli.options import Config, Lookback, Output, StuckAfter
from triage.diagnosis.diagnose import diagnose
from triage.errors import TriageError
from triage.reporting.bugs import BugWording
from triage.reporting.render import render
from triage.reporting.report import Report
from triage.reporting.selection import Selection
from triage.settings import Settings
from triage.settings.sources import require
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.questions import AllDags


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    html = "html"
    json = "json"


_FORMAT_OF_SUFFIX = {".md": Format.markdown, ".html": Format.html, ".json": Format.json}


def _command(name: str, summary: str, *, writes: bool) -> Callable[..., None]:
    def command(
        dag: Annotated[
            list[str] | None,
            typer.Option(metavar="GLOB", help="Only problems in this DAG. May be repeated."),
        ] = None,
        owner: Annotated[
            list[str] | None,
            typer.Option(metavar="GLOB", help="Only this owner's problems. May be repeated."),
        ] = None,
        show_bugs: Annotated[
            bool, typer.Option("--show-bugs", help="Also show each bug and comment in full.")
        ] = False,
        form: Annotated[
            Format | None,
            typer.Option("--format", help="The report's form. [default: by --output, or text]"),
        ] = None,
        output: Output = None,
        lookback: Lookback = None,
        stuck_after: StuckAfter = None,
        config: Config = None,
    ) -> None:
        form = form or _FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", Format.text)
        with JobEnding(writes=writes) as ending:
            settings = console.begin(config, lookback=lookback, stuck_after=stuck_after)
            ending.settings = settings
            console.check_writable(output)
            selection = Selection(settings, tuple(dag or ()), tuple(owner or ()))
            ending.report = do_job(settings, selection, writes=writes)
            rendered = render(ending.report, form, settings, show_bugs=show_bugs)
            console.emit(rendered, output, styled=form is Format.text)

    command.__name__, command.__doc__ = name, summary
    return command


report = _command(
    "report", "Show what is broken, and what `run` would do. Writes nothing.", writes=False
)
run = _command("run", "File or update one bug for each problem.", writes=True)


def do_job(settings: Settings, selection: Selection, *, writes: bool) -> Report:
    """Read Bugzilla, diagnose Airflow, plan, and write if asked to."""
    require(settings, "airflow", "url")
    with ExitStack() as stack:
        has_bugzilla = writes or bool(settings.bugzilla.url)
        tracker = stack.enter_context(bugzilla.connect(settings)) if has_bugzilla else None
        stack.enter_context(console.on_sigterm(_stop_now))
        stack.enter_context(console.progress("Connecting"))
        airflow = stack.enter_context(connect(settings))
        now = datetime.now(UTC)
        known = filing.read_known_bugs(tracker, settings, now) if tracker else None

        airflow.http.restart_deadline()
        fetcher = Fetcher(airflow, settings, now)
        recorded_runs = known.recorded_runs if known else ()
        diagnosis = fetcher.evaluate(lambda snapshot: diagnose(snapshot, settings, recorded_runs))
        selection.check(fetcher.snapshot.ask(AllDags()), recorded_runs)

        wording, selected = BugWording(settings), selection.includes
        if tracker and known:
            plan = filing.read_and_plan(tracker, diagnosis, known, settings, wording, selected)
        else:
            plan = filing.plan_filing(diagnosis, None, settings, wording, selected)
        if tracker and writes:
            stopping = Event()
            with console.on_sigterm(stopping.set):
                plan = filing.apply_plan(plan, tracker, wording, stopping.is_set)
    return Report(
        plan=plan,
        selection=selection,
        written=writes,
        has_bugzilla=has_bugzilla,
        airflow_url=airflow.links.base,
        airflow_version=airflow.version,
        requests={
            "airflow": airflow.http.requests,
            "bugzilla": tracker.http.requests if tracker else 0,
        },
    )


def _stop_now() -> None:
    raise TriageError("stopped by SIGTERM before anything was written")
