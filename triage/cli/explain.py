"""`triage explain`: why one task is red or waiting, or why a saved log failed."""

import logging
import sys
from contextlib import ExitStack
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Annotated, cast

import typer

from triage import bugzilla
from triage.airflow.connect import connect
from triage.cli import console
from triage.cli.options import Config, Lookback, PlainFormat, StuckAfter, TextOrJson
from triage.diagnosis.explain import Explanation, explain_task
from triage.errors import ServerError, UsageError
from triage.filing import BugSummary, read_known_bugs
from triage.logs import diagnose_log
from triage.logs.saved import read_saved_log
from triage.model import Subject
from triage.reporting.explanation import render_cause, render_explanation
from triage.settings import Settings
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.names import other_host

logger = logging.getLogger(__name__)


def explain(
    dag: Annotated[
        str | None, typer.Argument(help="The DAG, `dag.task`, or a link to Airflow.")
    ] = None,
    task: Annotated[str | None, typer.Argument(help="The task.")] = None,
    run: Annotated[
        str | None,
        typer.Option(metavar="RUN_ID", help="This run. [default: the latest broken one]"),
    ] = None,
    log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", allow_dash=True, help="Diagnose a saved log; - reads stdin."),
    ] = None,
    form: TextOrJson = PlainFormat.text,
    lookback: Lookback = None,
    stuck_after: StuckAfter = None,
    config: Config = None,
) -> None:
    """Show why a task is red or waiting, or the cause in a saved log."""
    if log and not (dag or run):
        _explain_log(log, form, config)
        return
    if log or not dag:
        raise UsageError("give either a DAG and a task, or --log FILE")
    settings = console.begin(config, lookback=lookback, stuck_after=stuck_after)
    with console.progress("Connecting"), connect(settings) as airflow:
        if host := other_host(dag, airflow.links):
            logger.warning("The link is to %s, but this reads %s.", host, airflow.links.base)
        fetcher = Fetcher(airflow, settings)
        found = fetcher.evaluate(lambda snapshot: explain_task(snapshot, settings, dag, task, run))
        bugs, problems = {}, [gap.error for gap in found.gaps]
        try:
            bugs = _bugs(found, settings)
        except ServerError as error:
            problems.append(str(error))
    console.emit(render_explanation(found, bugs, form, settings))
    console.finish(dict.fromkeys(problems))


def _bugs(explanation: Explanation, settings: Settings) -> dict[Subject, BugSummary]:
    with bugzilla.connect_to_read(settings) as tracker:
        if not tracker:
            return {}
        known = read_known_bugs(tracker, settings, explanation.now)
    subjects = [explanation.subject, *(root.finding.subject for root in explanation.roots)]
    return {subject: bug for subject in subjects if (bug := known.bug_for(subject))}


def _explain_log(log: Path, form: PlainFormat, config: Path | None) -> None:
    settings = console.begin(config)
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if str(log) == "-" else stack.enter_context(log.open("rb"))
            cause = diagnose_log(
                read_saved_log(BufferedReader(cast(RawIOBase, file))), settings.patterns
            )
    except OSError as error:
        raise UsageError(f"cannot read {log}: {error.strerror}") from None
    console.emit(render_cause(cause, form, settings))
