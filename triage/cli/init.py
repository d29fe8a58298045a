"""`triage init`: from a few answers to a working `triage.yaml`."""

from typing import Annotated

import typer

from triage.cli import console
from triage.cli.options import Config
from triage.errors import TriageError, UsageError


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
    from triage.cli import prompts
    from triage.cli.init_interview import Interview
    from triage.onboarding.settings_text import next_steps, settings_text
    from triage.settings.sources import DEFAULT_FILE, named_file

    path = named_file(config) or DEFAULT_FILE
    console.check_writable(path, "--config")
    # A piped line was meant for another question, so it is never taken as consent.
    replacing = force or (
        path.exists()
        and prompts.is_interactive()
        and prompts.confirm(f"{path} exists. Replace all of it?")
    )
    if path.exists() and not replacing:
        raise UsageError(f"{path} exists; use --force to replace it, or --config for another file")
    outcome = Interview().hold()
    text = console.inert(settings_text(outcome))
    try:
        with path.open("w" if replacing else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise TriageError(f"cannot write to {path}: {error.strerror}") from None
    console.emit(next_steps(outcome, path))
