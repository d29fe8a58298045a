"""`triage explain`: why one task is red or waiting, or why a saved log failed."""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from triage.cli import console
from triage.cli.options import Config, Lookback, PlainFormat, StuckAfter, TextOrJson
from triage.errors import UsageError

_CHUNK_BYTES = 256 * 1024


def explain(
    dag: Annotated[str | None, typer.Argument(help="The DAG, or `dag.task`.")] = None,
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
        return _explain_log(log, form, config)
    if log or not dag:
        raise UsageError("give either a DAG and a task, or --log FILE")

    from triage.cli.explain_task import explain_task

    settings = console.begin(config, lookback=lookback, stuck_after=stuck_after)
    return explain_task(settings, dag, task, run, form)


def _explain_log(log: Path, form: PlainFormat, config: Path | None) -> None:
    from triage.logs import diagnose_log
    from triage.reporting.explanation import render_cause

    settings = console.begin(config)
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if str(log) == "-" else stack.enter_context(log.open("rb"))
            cause = diagnose_log(iter(partial(file.read, _CHUNK_BYTES), b""), settings.patterns)
    except OSError as error:
        raise UsageError(f"cannot read {log}: {error.strerror}") from None
    console.emit(render_cause(cause, form, settings))
