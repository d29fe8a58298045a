"""`triage report` and `triage run`: the same job, without and with its writes."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import typer

from triage.cli import console
from triage.cli.options import Config, Lookback, Output, StuckAfter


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
        from triage.cli.job import do_job
        from triage.cli.job_ending import JobEnding
        from triage.reporting.render import render
        from triage.reporting.selection import Selection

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
