"""What the command line says about itself."""

import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

from triage.cli import COMMANDS, load_command


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_the_command_accepts(triage, name):
    _, _, example = triage(name, "--help").out.partition("Example: ")
    program, command, *arguments = shlex.split(example)

    assert (program, command) == ("triage", name)
    assert load_command(name).make_context(name, arguments).args == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_list_of_commands_says_what_each_says_of_itself(name):
    assert load_command(name).help.splitlines()[0] == COMMANDS[name].summary


def test_listing_the_commands_imports_none_of_them():
    command = [sys.executable, "-X", "importtime", "-m", "triage", "--help"]

    result = subprocess.run(command, capture_output=True, text=True, check=True)

    assert all(f"\n  {name} " in result.stdout for name in COMMANDS)
    assert "typer" in result.stderr and "pydantic" not in result.stderr


def test_a_misspelt_command_gets_a_suggestion(triage):
    result = triage("reprot")

    assert result.status == 2
    assert "Did you mean 'report'?" in result.err


def test_version_is_the_installed_one(triage):
    assert triage("--version").out == f"triage {version('triage')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"), [("triage doc", "doctor"), ("triage report --format j", "json")]
)
def test_a_shell_gets_completions(triage, monkeypatch, typed, offered):
    monkeypatch.setattr(sys.modules["__main__"], "__package__", None)  # As for a script.
    monkeypatch.setenv("_TRIAGE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))

    assert triage().out.split() == [offered]
