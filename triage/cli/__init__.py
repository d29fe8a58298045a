"""The commands: parse, wire together, print, exit.

Only the module of the command that is run gets imported, so `triage --help` waits for none.
"""

import atexit
import gc
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

from triage.errors import TriageError


class Listing(NamedTuple):
    module: str  # It has a function with the command's name.
    summary: str  # The first line of that function's docstring.
    example: str


COMMANDS = {
    "init": Listing("onboarding", "Ask for the settings, try each, and write triage.yaml.", ""),
    "doctor": Listing(
        "onboarding", "Check servers, logins and permissions. Writes nothing.", "--format json"
    ),
    "report": Listing(
        "report",
        "Show what is broken, and what `run` would do. Writes nothing.",
        "--dag 'ingest*' --show-bugs",
    ),
    "run": Listing("report", "File or update one bug for each problem.", "--dag ingest"),
    "explain": Listing(
        "explain",
        "Show why a task is red or waiting, or the cause in a saved log.",
        "rollup aggregate",
    ),
    "clear": Listing(
        "clear", "Re-run a fixed task, and all that depends on it in any DAG.", "ingest load --wait"
    ),
    "audit": Listing("audit", "Show what is set up to go wrong, before it does.", "--format json"),
}


def load_command(name: str) -> Any:
    """Import a command, and return it with all its options."""
    module, _, example = COMMANDS[name]
    function = getattr(import_module(f"triage.cli.{module}"), name)
    alone = typer.Typer(add_completion=False, rich_markup_mode=None)
    alone.command(name, epilog=f"Example: triage {name} {example}")(function)
    return get_command(alone)


class _LazyGroup(TyperGroup):
    """Lists each command by its summary, and loads it only once it is chosen."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, listing in COMMANDS.items():
            self.add_command(TyperCommand(name, help=listing.summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(load_command(args[0]))
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_LazyGroup,
    name="triage",
    help="Find the root causes of Airflow failures, and file one Bugzilla bug for each.",
    epilog="Example: triage report --owner ada@example.com",
    no_args_is_help=True,
    rich_markup_mode=None,
    # A traceback with local variables would show credentials.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print("triage", import_module("importlib.metadata").version("triage"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Importing makes many objects and little garbage, and at exit none is worth collecting.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except TriageError as error:
        import_module("triage.cli.console").fail(error)
