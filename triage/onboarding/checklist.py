"""Records and renders the checks of `triage doctor`. One that fails does not stop the rest."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

from triage.errors import TriageError
from triage.grouping import grouped
from triage.reporting.text import FILTERS
from triage.settings import Settings
from triage.templating import Templates
from triage.text import some_of

log = logging.getLogger(__name__)

Status = Literal["ok", "warning", "failed", "skipped"]
_IN_JSON = ("server", "name", "status", "needed_for", "detail", "fix")


class Fault(TriageError):
    """A server answered, and the answer shows what to change."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.fix = fix


class Caution(Fault):
    """A fault that stops no command."""


class Untestable(Exception):
    """There is nothing to try it on, or the server does not say."""


@dataclass(kw_only=True)
class Check:
    server: str
    name: str
    needed_for: str
    is_optional: bool = False  # The daily job does its work without it.
    status: Status = "ok"
    detail: str = ""
    fix: str | None = None
    error: TriageError | None = None


class Checklist:
    """One server's checks."""

    def __init__(self, server: str) -> None:
        self.checks: list[Check] = []
        self._server = server

    @property
    def last_failed(self) -> bool:
        return self.checks[-1].status == "failed"

    @contextmanager
    def check(
        self, name: str, needed_for: str, *, fix: str, grant: str = "", optional: bool = False
    ) -> Iterator[Check]:
        """Record how the block ends. `grant` is the fix for a 403, and `fix` for anything else."""
        log.debug("Checking %s: %s", self._server, name)
        check = Check(server=self._server, name=name, needed_for=needed_for, is_optional=optional)
        self.checks.append(check)
        try:
            yield check
        except Untestable as reason:
            check.status, check.detail = "skipped", str(reason)
        except TriageError as error:
            check.status = "warning" if optional or isinstance(error, Caution) else "failed"
            check.detail, check.error = str(error), error
            if isinstance(error, Fault):
                check.fix = error.fix
            else:
                check.fix = grant if grant and getattr(error, "status", None) == 403 else fix


def confirm_choice(
    name: str, choices: Collection[str], problem: str, also: str = "", *, exact: bool = False
) -> None:
    """Raise a Fault unless the name is a choice. Bugzilla ignores letter case in values."""
    if name in choices or (not exact and name.lower() in map(str.lower, choices)):
        return
    if near := get_close_matches(name, choices, n=1):
        fix = f'Did you mean "{near[0]}"?'
    else:
        fix = f"It has: {some_of(choices, 12)}." if choices else "It has none."
    raise Fault(f'{problem} "{name}"', fix + also)


def exit_status(checks: Sequence[Check]) -> int:
    errors = [check.error for check in checks if check.error and check.status == "failed"]
    return max((error.exit_status for error in errors), default=0)


def render_checks(checks: Sequence[Check], form: str, settings: Settings) -> str | dict[str, Any]:
    if form == "json":
        listed = [{name: getattr(check, name) for name in _IN_JSON} for check in checks]
        return {"ok": not exit_status(checks), "checks": listed}
    return Templates(settings.templates, FILTERS).render(
        "onboarding/doctor.txt.j2",
        servers=grouped(checks, lambda check: check.server),
        statuses=[check.status for check in checks],
        has_doubts=any(c.status == "warning" and not c.is_optional for c in checks),
    )
