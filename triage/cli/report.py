"""`triage report` and `triage run`: the same job, without and with its writes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from threading import Event
from typing import Annotated, Any

import typer

from triage import bugzilla, filing
from triage.airflow.bundles import count_hidden_import_errors
from triage.airflow.connect import connect
from triage.cli import console
from triage.cli.job_ending import JobEnding, log_write
from triage.cli.options import Config, Lookback, Output, StuckAfter
from triage.diagnosis.diagnose import diagnose
from triage.diagnosis.hidden_files import with_hidden_files
from triage.errors import TriageError, UsageError
from triage.filing.confidentiality import Confidentiality
from triage.model import RecordedRuns
from triage.reporting.bugs import BugWording
from triage.reporting.render import render, render_public
from triage.reporting.report import Report
from triage.reporting.selection import Selection
from triage.settings import Settings
from triage.settings.sources import require
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.questions import AllDags
from triage.snapshot.snapshot import NotFetchedYet, Snapshot, Unreadable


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
        brief: Annotated[
            bool, typer.Option("--brief", help="Only one line for each problem.")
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
        # An unattended job's output goes to logs, which more people read than Airflow.
        is_public = writes and not (form or output or show_bugs or console.is_terminal())
        chosen = form or _FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", Format.text)
        with JobEnding(writes=writes) as ending:
            settings = console.begin(config, lookback=lookback, stuck_after=stuck_after)
            ending.settings = settings
            if brief and show_bugs:
                raise UsageError("--brief and --show-bugs cannot go together")
            console.check_writable(output)

            def rendered(report: Report) -> str | dict[str, Any]:
                if is_public:
                    return render_public(report, settings)
                return render(report, chosen, settings, show_bugs=show_bugs, brief=brief)

            selection = Selection(settings, tuple(dag or ()), tuple(owner or ()))
            if writes:
                console.censor_log(Confidentiality(settings=settings).scrub)
            ending.report = do_job(settings, selection, writes=writes, rehearse=rendered)
            console.emit(rendered(ending.report), output, styled=chosen is Format.text)

    command.__name__, command.__doc__ = name, summary
    return command


report = _command(
    "report", "Show what is broken, and what `run` would do. Writes nothing.", writes=False
)
run = _command("run", "File or update one bug for each problem.", writes=True)


def do_job(
    settings: Settings,
    selection: Selection,
    *,
    writes: bool,
    rehearse: Callable[[Report], object] = lambda report: None,
) -> Report:
    """Read Bugzilla, diagnose Airflow, plan, and write if asked to.

    With a site's templates, `rehearse` gets the plan's report before the first write, so that a
    fault in them stops the job while nothing has been written.
    """
    require(settings, "airflow", "url")
    wording = BugWording(settings)
    with ExitStack() as stack:
        # This fills the wait for the logins. A fault in a template is reported where it is used.
        stack.enter_context(ThreadPoolExecutor(1)).submit(wording.compile_ahead)
        tracker: bugzilla.Bugzilla | None = stack.enter_context(
            bugzilla.connect(settings) if writes else bugzilla.connect_to_read(settings)
        )
        stack.enter_context(console.on_sigterm(_stop_now))
        stack.enter_context(console.progress("Connecting"))
        airflow = stack.enter_context(connect(settings))
        now = datetime.now(UTC)
        known = filing.read_known_bugs(tracker, settings, now) if tracker else None

        airflow.http.restart_deadline()
        fetcher = Fetcher(airflow, settings, now)
        recorded_runs = known.recorded_runs if known else ()
        if writes:
            console.censor_log(partial(_scrub_every_dag, fetcher.snapshot, recorded_runs, settings))
        hidden = count_hidden_import_errors(airflow)
        wontfix = known.wontfix if known else frozenset()
        diagnosis = fetcher.evaluate(lambda seen: diagnose(seen, settings, recorded_runs, wontfix))
        diagnosis = with_hidden_files(diagnosis, hidden or 0)
        if writes:
            console.censor_log(Confidentiality.of(diagnosis, settings).scrub)
        selection.check(fetcher.snapshot.ask(AllDags()), recorded_runs)

        def report_of(plan: filing.Plan) -> Report:
            return Report(
                plan=plan,
                selection=selection,
                written=writes,
                has_bugzilla=tracker is not None,
                airflow_url=airflow.links.base,
                airflow_version=airflow.version,
                may_miss_import_errors=hidden is None,
                requests={
                    "airflow": airflow.http.requests,
                    "bugzilla": tracker.http.requests if tracker else 0,
                },
            )

        selected = selection.includes
        if tracker and known:
            plan = filing.read_and_plan(tracker, diagnosis, known, settings, wording, selected)
        else:
            plan = filing.plan_filing(diagnosis, None, settings, wording, selected)
        if tracker and writes:
            if settings.templates:
                rehearse(report_of(plan))
            stopping = Event()
            with console.on_sigterm(stopping.set):
                plan = filing.apply_plan(plan, tracker, wording, stopping.is_set, log_write)
        return report_of(plan)


def _scrub_every_dag(
    snapshot: Snapshot, recorded_runs: Iterable[RecordedRuns], settings: Settings, text: str
) -> str:
    """Until the diagnosis says which DAGs are confidential, any that is known of may be."""
    dag_ids = {recorded.subject.name for recorded in recorded_runs}
    with suppress(NotFetchedYet, Unreadable):
        dag_ids.update(snapshot.ask(AllDags()))
    return Confidentiality(dag_ids, settings=settings).scrub(text)


def _stop_now() -> None:
    raise TriageError("stopped by SIGTERM before anything was written")
