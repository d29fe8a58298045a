"""Tells the log, the chat room and the heartbeat how the job ended, whichever way that was."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Self

import typer

from triage.cli.console import log, log_is_censored, logs_json
from triage.errors import TriageError
from triage.filing import Write
from triage.reporting.as_json import totals_json
from triage.reporting.digest import digest
from triage.reporting.hooks import post_digest, send_heartbeat
from triage.reporting.phrases import closing, headline
from triage.reporting.report import Report
from triage.settings import Settings

_DONE = {
    "file": "filed",
    "comment": "commented on",
    "reopen": "reopened",
    "resolve": "resolved",
    "restrict": "restricted",
}


class JobEnding:
    """Wraps the job, which sets `settings` and `report` if it gets that far. It always exits."""

    def __init__(self, *, writes: bool) -> None:
        self.settings: Settings | None = None
        self.report: Report | None = None
        self._writes = writes
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        if not isinstance(error, Exception | None):
            return  # Ctrl-C: somebody is watching.
        status = self._log_failures(error)
        if self.settings and self._writes:
            self._call_hooks(self.settings, failed=status != 0)
        if logs_json():
            self._log_summary(status)
        raise typer.Exit(status)

    def _log_failures(self, error: Exception | None) -> int:
        problems: tuple[str, ...] = ()
        if report := self.report:
            for warning in report.warnings:
                log.warning("%s", warning)
            problems = report.public_problems if log_is_censored() else report.problems
        for problem in problems:
            log.error("%s", problem)
        if isinstance(error, TriageError):
            log.error("%s", error)
            return error.exit_status
        if error:
            log.error("triage itself is at fault: %s", type(error).__name__, exc_info=error)
        return 1 if error or problems else 0

    def _call_hooks(self, settings: Settings, *, failed: bool) -> None:
        if settings.webhook_url:
            with _only_warning("the digest may not have been posted"):
                post_digest(settings.webhook_url, digest(self.report, settings, failed=failed))
        if settings.heartbeat_url and not failed:
            with _only_warning("the heartbeat was not sent"):
                send_heartbeat(settings.heartbeat_url)

    def _log_summary(self, status: int) -> None:
        report = self.report
        fields = {
            "event": "finished",
            "exit_status": status,
            "complete": status == 0,
            "dry_run": not self._writes,
            "seconds": round(time.monotonic() - self._began, 1),
            "totals": totals_json(report) if report else None,
            "requests": dict(report.requests) if report else None,
        }
        message = f"{headline(report)}. {closing(report)}" if report else "The job failed."
        log.log(logging.ERROR if status else logging.INFO, "%s", message, extra={"fields": fields})


def log_write(write: Write) -> None:
    """Name only the bug, because logs go to places where no confidential DAG belongs."""
    bug, url = write.bug_id, write.known and write.known.url
    fields = {"event": "write", "action": write.action, "bug": bug, "bug_url": url}
    log.info("%s bug %s: %s", _DONE[write.verb], bug, url, extra={"fields": fields})


@contextmanager
def _only_warning(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only this program's own messages are known not to quote the URL.
        reason = error if isinstance(error, TriageError) else type(error).__name__
        log.warning("%s: %s", consequence, reason)
