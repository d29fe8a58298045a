"""`triage init` and `triage doctor`: write the settings, and check that they work."""

from typing import Annotated

import typer

from triage.cli import console
from triage.cli.options import Config, PlainFormat, TextOrJson
from triage.errors import TriageError, UsageError
from triage.onboarding.airflow_checks import check_airflow
from triage.onboarding.bugzilla_checks import check_bugzilla
from triage.onboarding.checklist import exit_status, render_checks
from triage.onboarding.interview import Interview
from triage.onboarding.settings_file import render_next_steps, render_settings
from triage.settings.sources import DEFAULT_FILE, named_file
from triage.text import printable


def init(
    force: Annotated[
        bool, typer.Option("--force", help="Replace the settings file if there is one.")
    ] = False,
    config: Config = None,
) -> None:
    """Ask for the settings, try each, and write triage.yaml.

    It does not ask for what a TRIAGE_ variable already sets, and it writes no secret. Answers may
    be piped in, one to a line.
    """
    path = named_file(config) or DEFAULT_FILE
    console.check_writable(path, "--config")
    try:
        # A piped line was meant for another question, so it is never taken as consent.
        replacing = force or (
            path.exists()
            and console.is_interactive()
            and console.confirm(f"{path} exists. Replace all of it?")
        )
        if path.exists() and not replacing:
            raise UsageError(
                f"{path} exists; use --force to replace it, or --config for another file"
            )
        answers = Interview(console).run()
    except KeyboardInterrupt:
        raise SystemExit("\nStopped. Nothing was written.") from None
    text = printable(render_settings(answers))
    try:
        with path.open("w" if replacing else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise TriageError(f"cannot write to {path}: {error.strerror}") from None
    console.emit(render_next_steps(answers, path))


def doctor(
    clear: Annotated[
        bool, typer.Option("--clear", help="Fail unless the account may clear. Clears nothing.")
    ] = False,
    form: TextOrJson = PlainFormat.text,
    config: Config = None,
) -> None:
    """Check servers, logins and permissions. Writes nothing."""
    settings = console.begin(config)
    with console.progress("Connecting"):
        checks, routes = check_airflow(settings, clears=clear)
        checks += check_bugzilla(settings, routes)
    console.emit(render_checks(checks, form, settings))
    raise typer.Exit(exit_status(checks))
