"""Terminals, pipes and encodings."""

import io
import os
import sys
from pathlib import Path

import pytest

from triage.cli import console
from triage.errors import TriageError

REPORT = "ada\n---\n  ingest.load (failed)\n    Cause    [bold]caf\u00e9[/bold]"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch, tmp_path):
    """Makes standard output or standard error one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)

    def attach(stream):
        monkeypatch.setattr(sys, stream, screen := Terminal())
        return screen

    return attach


def test_a_terminal_gets_colour_but_none_of_the_texts_choosing(terminal):
    """Neither its escape codes nor rich's markup take effect."""
    screen = terminal("stdout")
    console.emit(REPORT + "\x1b[2J")

    assert "\x1b[1mada" in screen.getvalue()
    assert "[bold]caf\u00e9[/bold]" in screen.getvalue()
    assert "\x1b[2J" not in screen.getvalue()


def test_no_color_is_honoured(terminal, monkeypatch):
    """Bold goes too."""
    monkeypatch.setenv("NO_COLOR", "1")
    screen = terminal("stdout")
    console.emit(REPORT)

    assert screen.getvalue() == REPORT + "\n"


@pytest.mark.parametrize(("log_format", "spins"), [("text", True), ("json", False)])
def test_the_spinner_shows_progress_unless_logs_are_json(terminal, log_format, spins):
    """Then every line must parse, even where a pod has a terminal."""
    screen = terminal("stderr")
    console.begin(None, log_format=log_format)
    with console.progress("Connecting"):
        console.log.debug("Reading Airflow: 1 of 2")

    assert ("Reading Airflow: 1 of 2" in screen.getvalue()) == spins
    assert bool(screen.getvalue()) == spins


@pytest.mark.parametrize(("styled", "expected"), [(True, b"caf\\xe9\n"), (False, b"caf\xc3\xa9\n")])
def test_an_ascii_locale_loses_nothing(monkeypatch, styled, expected):
    """Text is escaped for it. A document declares UTF-8, so that is what it gets."""
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), "ascii"))
    console.emit("caf\u00e9", styled=styled)

    assert raw.getvalue() == expected


def test_a_closed_pipe_is_no_failure(monkeypatch):
    """After `triage run | head` the job still ends as it would have, with no complaint on exit."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        console.emit(REPORT)

        assert os.path.samestat(os.fstat(writer), Path(os.devnull).stat())


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    """Its folder may have gone since it was checked."""
    with pytest.raises(TriageError, match=r"cannot write to .*report\.txt: No such file"):
        console.emit(REPORT, tmp_path / "gone" / "report.txt")
