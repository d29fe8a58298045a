"""Results go to standard output. Questions, progress and diagnostics go to standard error.

Only a terminal needs `rich`, which is slow to import, so it is imported where it is used.
"""

import io
import json
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from getpass import getpass
from pathlib import Path
from typing import Any, NoReturn

from triage.errors import TriageError, UsageError
from triage.settings import Settings
from triage.settings.sources import load_settings
from triage.text import printable

log = logging.getLogger("triage")

_STYLES = {
    r"(?m)^\S.*(?=\n-{3,}$)": "bold",
    r"(?m)^  \S+(?= +\()": "bold cyan",
    r"(?m)^    [A-Z][a-z]+(?=  )": "dim",
    r"\btriage clear .*": "green",
    r"(?m)^Problem  +Cause .*": "bold",
    r"(?m)^PARTIAL\b.*": "bold yellow",
}


def begin(config: Path | None, **flags: Any) -> Settings:
    """Load the settings, and send diagnostics where they say."""
    _log_as_environment_says()  # The settings themselves may be at fault.
    settings = load_settings(config, **flags)
    _log_as(settings.log_format)
    return settings


def fail(error: TriageError) -> NoReturn:
    if not log.handlers:
        _log_as_environment_says()
    log.error("%s", error)
    sys.exit(error.exit_status)


def finish(problems: Collection[str]) -> NoReturn:
    """Say why the job was not done whole, if it was not, and exit accordingly."""
    for problem in problems:
        log.error("%s", problem)
    sys.exit(1 if problems else 0)


def interrupt() -> NoReturn:
    raise KeyboardInterrupt


@contextmanager
def on_sigterm(react: Callable[[], None] = interrupt) -> Iterator[None]:
    """React to the signal with which Kubernetes stops a pod. By default it acts as Ctrl-C."""
    before = signal.signal(signal.SIGTERM, lambda *_: react())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def is_terminal() -> bool:
    """Say whether results go to a person. If not, they may well go to a cluster's log."""
    return bool(sys.stdout) and sys.stdout.isatty()


def censor_log(scrub: Callable[[str], str]) -> None:
    """Unless it is a terminal, scrub standard error, and keep exceptions' text out of it."""
    if not (sys.stderr and sys.stderr.isatty()):
        for handler in (*log.handlers, logging.lastResort):
            if isinstance(handler, _Diagnostics):
                handler.scrub = scrub


def log_is_censored() -> bool:
    return any(isinstance(each, _Diagnostics) and each.scrub for each in log.handlers)


def logs_json() -> bool:
    return any(isinstance(each, _Diagnostics) and each.is_json for each in log.handlers)


def check_writable(output: Path | None, option: str = "--output") -> None:
    """Fail before the work, so that a run's only report is not lost to a typo."""
    if output is None:
        return
    place = output if output.exists() else output.parent
    if output.is_dir() or not os.access(place, os.W_OK):
        raise UsageError(f"{option}: cannot write to {output}")


def emit(result: str | dict[str, Any], output: Path | None = None, *, styled: bool = True) -> None:
    """Print text, or a dictionary as JSON. What is not `styled` is a document, always in UTF-8."""
    if isinstance(result, dict):
        text, styled = json.dumps(result, indent=2, default=datetime.isoformat), False
    else:
        text = printable(result).rstrip("\n")
    try:
        if output:
            output.write_text(f"{text}\n", encoding="utf-8")
        else:
            _print(text, styled=styled)
    except OSError as error:
        if not output:
            # Python would try the unwritten rest again on exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A reader such as `head` has had all that it wants, which is no fault of the job.
        if not isinstance(error, BrokenPipeError):
            place = output or "standard output"
            raise TriageError(f"cannot write to {place}: {error.strerror}") from None


def _print(text: str, *, styled: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if styled else "utf-8", errors="backslashreplace")
    if styled and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        from rich.console import Console
        from rich.text import Text

        coloured = Text(text)
        for pattern, style in _STYLES.items():
            coloured.highlight_regex(pattern, style)
        Console().print(coloured, soft_wrap=True)
    else:
        print(text, flush=True)


@contextmanager
def progress(message: str) -> Iterator[None]:
    """On a terminal, show a spinner with the latest debug message."""
    if logs_json() or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(message)) as status:

        class Spinner(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                status.update(Text(printable(record.getMessage())))

        log.addHandler(spinner := Spinner())
        try:
            yield
        finally:
            log.removeHandler(spinner)


def is_interactive() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty()


def say(text: str, end: str = "\n") -> None:
    """Tell something to the person who answers the questions."""
    print(printable(text), end=end, file=sys.stderr, flush=True)


def ask(question: str, *, default: str = "", secret: bool = False) -> str:
    """Return the answer, trimmed. Once piped lines run out, every answer is empty."""
    answer = _read_line(f"{question} [{default}]: " if default else f"{question}: ", secret=secret)
    return answer or default


def confirm(question: str) -> bool:
    return _read_line(f"{question} [y/N] ").lower() in ("y", "yes")


def _read_line(prompt: str, *, secret: bool = False) -> str:
    """On a terminal, Ctrl-D raises KeyboardInterrupt as Ctrl-C does."""
    try:
        if secret and is_interactive():
            return getpass(prompt).strip()
        say(prompt, end="" if is_interactive() else "\n")
        line = sys.stdin.readline()
    except UnicodeDecodeError:
        raise UsageError("the answer is not UTF-8 text") from None
    except EOFError:
        interrupt()
    if is_interactive() and not line:
        interrupt()
    return line.removeprefix("\ufeff").strip()


class _Diagnostics(logging.Handler):
    """Prints one line for each record. In JSON, `extra={"fields": {...}}` adds to it."""

    def __init__(self, level: int, *, is_json: bool) -> None:
        super().__init__(level)
        self.is_json = is_json
        self.scrub: Callable[[str], str] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        level, message = record.levelname.lower(), printable(record.getMessage())
        trace = "".join(traceback.format_exception(*record.exc_info)) if record.exc_info else ""
        if self.scrub and not hasattr(record, "fields"):  # An event has only numbers and links.
            message = self.scrub(message)
        if self.scrub and record.exc_info:
            trace = _frames_alone(record.exc_info[1])
        if self.is_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            fields = getattr(record, "fields", {}) | ({"traceback": trace} if trace else {})
            line = json.dumps({"time": time, "level": level, "message": message} | fields)
        else:
            message = " ".join(message.split())
            line = printable(trace) + (message if level == "info" else f"{level}: {message}")
        with suppress(OSError):  # With nowhere left to complain, the job still has to finish.
            print(line, file=sys.stderr, flush=True)


def _frames_alone(error: BaseException | None) -> str:
    """Return a traceback without the exception's text, which may quote a log or name any DAG."""
    if error is None:
        return ""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}\n"


def _log_as_environment_says() -> None:
    _log_as(os.environ.get("TRIAGE_LOG_FORMAT", "text"))


def _log_as(form: str) -> None:
    log.handlers = [_Diagnostics(logging.INFO, is_json=form == "json")]
    log.setLevel(logging.DEBUG)
    log.propagate = False
    # Libraries' warnings take the same form. Their lesser messages hold URLs, and stay unheard.
    logging.lastResort = _Diagnostics(logging.WARNING, is_json=form == "json")
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
