"""The order of the search: how the task ended, then its exception, then what that wraps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import re2

from triage.logs.endings import (
    ended_from_outside,
    missing_log,
    pod_verdict,
    termination_message,
)
from triage.logs.evidence import Evidence
from triage.logs.excerpt import is_boilerplate
from triage.logs.kinds import kind_of
from triage.logs.lead_up import with_lead_up
from triage.logs.lines import Line, end_of_message, joined
from triage.logs.messages import only_reports_exit
from triage.logs.program_output import ERROR, FATAL, error_in_output, is_commentary
from triage.logs.stack_traces import blame, trace_at, web_ui_trace
from triage.logs.window import Landmark

_TASK_FAILED = re2.compile(r"Task failed with exception|Top level error")
_NEW_ATTEMPT = re2.compile(r"Starting attempt \d+ of")
# Callbacks and e-mail come after these, and their errors are not the task's.
_TASK_IS_OVER = re2.compile(
    r"Marking task as (?:FAILED|UP_FOR_RETRY)|Immediate failure requested|::group::Post Execute"
    r"|Failed to run task callback|Executing callback at|Failed to execute job \d+"
)
_DID_NOT_FAIL = re2.compile(
    r"Marking task as (?:SUCCESS|SKIPPED)|Rescheduling task|Pausing task as DEFERRED"
)
_SAYS_FAILED = re2.compile(
    r".*Marking task as (?:FAILED|UP_FOR_RETRY)|Task exited with return code [1-9]"
    r"|Process exited abnormally|Task failed|::group::Post Execute"
)
_SHORT_MESSAGE = 6  # Lines. Text this short with no log prefix is itself the error.
_NEXT_COMMAND = re2.compile(r"Running command: |Executing cmd: ")
_NOT_ITS_WORDS = re2.compile(r"remote_pod:|During handling of|The above exception")
_AWAITED = re2.compile(r"Poking|Sensor checks existence|Waiting for")


def _holding(*words: bytes) -> Landmark:
    return lambda block: any(word in block for word in words)


LANDMARKS = (
    _holding(b"Task failed with exception"),
    _holding(b"Traceback (most recent", b"Caused by: "),
    _holding(b"Error: ", b"ERROR", b"FATAL"),
)


def find_evidence(lines: Sequence[Line]) -> Evidence:
    """Return the lines that best say why the task failed."""
    start = _last(lines, _NEW_ATTEMPT, 0, len(lines)) or 0
    failures = (at for at in range(start, len(lines)) if _announces_failure(lines[at]))
    failed_at = next(failures, None)
    raised = None if failed_at is None else _task_exception(lines, failed_at)
    if failed_at is None or raised is None:
        return _without_exception(lines, start)
    if raised.kind == "timeout" and (poke := _last(lines, _AWAITED, start, failed_at)):
        return replace(raised, aside=raised.aside or ("last seen", [poke]))
    if raised.kind != "timeout" and (ending := ended_from_outside(lines, start, failed_at)):
        return ending
    end = end_of_message(lines, failed_at)
    if verdict := pod_verdict(lines, start, end, raised):
        return verdict
    if raised.explains:
        return with_lead_up(lines, raised, failed_at)
    return _behind_wrapper(lines, raised, start, failed_at, end)


def _announces_failure(line: Line) -> bool:
    return line.level == "error" and not line.own_level and bool(_TASK_FAILED.match(line.text))


def _task_exception(lines: Sequence[Line], failed_at: int) -> Evidence | None:
    first, end = failed_at + 1, end_of_message(lines, failed_at)
    if first == end:
        return None
    trace = web_ui_trace(lines, first, end) or trace_at(lines, first, end)
    return blame(lines, trace) if trace else None


def _behind_wrapper(
    lines: Sequence[Line], wrapper: Evidence, start: int, failed_at: int, end: int
) -> Evidence:
    """Look in the rest of the wrapper's message, then in the output of what it ran."""
    bare_exit = only_reports_exit(joined(lines, wrapper.at))
    start = _last(lines, _NEXT_COMMAND, start, failed_at) or start
    last_words = termination_message(lines, wrapper.at[0], end)
    end = next(
        (at for at in range(wrapper.at[0], end) if _NOT_ITS_WORDS.match(lines[at].text)), end
    )
    quoted = error_in_output(lines, wrapper.at[0] + 1, end, at_least=ERROR - 1)
    # A message with words of its own gives way only to a clear error.
    bar = 0 if bare_exit and wrapper.kind == "unknown" else ERROR - 1.5
    printed = error_in_output(lines, start, failed_at, at_least=bar)
    found = [each for each in (quoted, printed, last_words) if each and each.explains]
    if bare_exit and wrapper.kind in ("resource", "timeout"):
        # A program that was killed did not die of an error that it printed earlier.
        found = [each for each in found if each.kind == wrapper.kind]
    if inner := max(found, key=lambda e: (e.kind != "unknown", bool(e.exception)), default=None):
        if inner.kind == "unknown" and not bare_exit and not inner.exception:
            return replace(wrapper, aside=("after", inner.at), explains=True)
        inner = inner if inner.kind != "unknown" else replace(inner, kind=wrapper.kind)
        stands_alone = inner.aside or (bare_exit and inner.kind != "unknown")
        return inner if stands_alone else replace(inner, aside=("then", wrapper.at))
    if not bare_exit or wrapper.kind != "unknown":
        return replace(wrapper, explains=True)
    if printed:
        return printed
    output = [at for at in range(start, failed_at) if not is_commentary(lines[at])]
    return replace(wrapper, aside=("last output", output[-1:])) if output else wrapper


def _without_exception(lines: Sequence[Line], start: int) -> Evidence:
    """Explain a log in which Airflow reports no exception: killed, cut short, or a bare trace."""
    if ending := ended_from_outside(lines, start, len(lines)):
        return ending
    over = (at for at in range(start, len(lines)) if _TASK_IS_OVER.match(lines[at].text))
    stop = next(over, len(lines))
    if missing := missing_log(lines):
        return missing
    if _last(lines, _DID_NOT_FAIL, start, stop) is None:
        # A worker that vanishes leaves a log that simply stops, perhaps after errors it survived.
        just_stops = lines[-1].level and _last(lines, _SAYS_FAILED, start, len(lines)) is None
        bar = FATAL - 0.1 if just_stops else 0
        if found := error_in_output(lines, start, stop, at_least=bar):
            return found
    if not lines[-1].level and len(lines) <= _SHORT_MESSAGE:
        at = range(len(lines))
        kind = kind_of(joined(lines, at))
        return Evidence(at=at, kind=kind, explains=kind != "unknown")
    said = (at for at in reversed(range(len(lines))) if not is_boilerplate(lines, at))
    return Evidence(at=[], aside=("last line", [next(said, len(lines) - 1)]), explains=False)


def _last(lines: Sequence[Line], regex: Any, start: int, stop: int) -> int | None:
    return next((at for at in reversed(range(start, stop)) if regex.match(lines[at].text)), None)
