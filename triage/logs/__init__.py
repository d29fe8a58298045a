"""Finds why a task failed, from its log. `docs/reference/causes.md` explains the rules."""

from collections.abc import Iterable, Sequence

from triage.logs.cause import describe
from triage.logs.endings import missing_log
from triage.logs.lines import tidy
from triage.logs.records import read_records
from triage.logs.search import find_evidence, landmarks
from triage.model import Cause
from triage.settings import Pattern

__all__ = ["diagnose_log", "diagnose_text", "is_a_log"]


def diagnose_log(chunks: Iterable[bytes], patterns: Sequence[Pattern] = ()) -> Cause:
    """Return the redacted cause in a task's log, which may be of any size and in any form."""
    lines = tidy(read_records(chunks, landmarks(patterns)))
    if all(line.text.lstrip().startswith(("::group::", "::endgroup::")) for line in lines):
        return Cause(line="The log is empty.", kind="unknown")
    return describe(lines, find_evidence(lines, patterns))


def diagnose_text(text: str, patterns: Sequence[Pattern] = ()) -> Cause:
    """Return the redacted cause in a bare stack trace, such as an import error's."""
    return diagnose_log([text.encode(errors="ignore")], patterns)


def is_a_log(chunks: Iterable[bytes]) -> bool:
    """Return whether a reply holds a log. Airflow answers 200 with a notice when it has none."""
    lines = tidy(read_records(chunks, landmarks(())))
    return bool(lines) and not missing_log(lines)
