"""Finds why a task failed, from its log. `docs/reference/causes.md` explains the rules."""

from collections.abc import Iterable, Sequence

from triage.logs.endings import missing_log
from triage.logs.lines import tidy
from triage.logs.quoting import quote
from triage.logs.records import read_records
from triage.logs.search import LANDMARKS, find_evidence
from triage.logs.site_patterns import check_pattern, first_site_match, site_landmarks
from triage.model import Cause
from triage.settings import Pattern

__all__ = ["check_pattern", "diagnose_log", "diagnose_text", "is_a_log"]


def diagnose_log(chunks: Iterable[bytes], patterns: Sequence[Pattern] = ()) -> Cause:
    """Return the redacted cause in a task's log, which may be of any size and in any form."""
    lines = tidy(read_records(chunks, [*LANDMARKS, *site_landmarks(patterns)]))
    if all(line.text.lstrip().startswith(("::group::", "::endgroup::")) for line in lines):
        return Cause(line="The log is empty.", kind="unknown")
    evidence = find_evidence(lines)
    return quote(lines, first_site_match(lines, patterns, evidence) or evidence)


def diagnose_text(text: str, patterns: Sequence[Pattern] = ()) -> Cause:
    """Return the redacted cause in a bare stack trace, such as an import error's."""
    return diagnose_log([text.encode(errors="ignore")], patterns)


def is_a_log(chunks: Iterable[bytes]) -> bool:
    """Return whether a reply holds a log. Airflow answers 200 with a notice when it has none."""
    lines = tidy(read_records(chunks, LANDMARKS))
    return bool(lines) and not missing_log(lines)
