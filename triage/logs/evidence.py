"""What the rules hand to one another: the lines that they hold responsible."""

from collections.abc import Sequence
from dataclasses import dataclass

from triage.model import CauseKind


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Lines are named by index, so that they can be redacted in their context before quoting."""

    at: Sequence[int]  # The lines that state the error.
    kind: CauseKind = "unknown"
    exception: str | None = None
    frame: int | None = None  # The traceback line that says where it was raised.
    aside: tuple[str, Sequence[int]] | None = None  # A label and lines, quoted in brackets after.
    explains: bool = True  # False when the lines say only that something failed.
    known_as: str | None = None  # One name for what each Airflow words in its own way.
    runbook: str | None = None
