"""Searches a log for its cause: how the task ended, then its exception, then what that wraps."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

import re2

from triage.logs.endings import (
    ended_from_outside,
    missing_log,
    pod_verdict,
    termination_message,
)
from triage.logs.kinds import kind_of, known_phrase
from triage.logs.lines import Evidence, Line, announces_failure, end_of_message, joined
from triage.logs.program_output import (
    ERROR,
    FATAL,
    error_in_output,
    is_commentary,
    is_harmless,
)
from triage.logs.quoting import is_boilerplate
from triage.logs.stack_traces import (
    FRAME,
    only_reports_exit,
    root_exception,
    trace_at,
    web_ui_trace,
)
from triage.logs.window import Landmark
from triage.settings import Pattern, compile_pattern
from triage.text import Regex

_NEW_ATTEMPT = Regex(r"Starting attempt \d+ of")
# Callbacks and e-mail come after these, and their errors are not the task's.
_TASK_IS_OVER = Regex(
    r"Marking task as (?:FAILED|UP_FOR_RETRY)|Immediate failure requested|::group::Post Execute"
    r"|Failed to run task callback|Executing callback at|Failed to execute job \d+"
)
_DID_NOT_FAIL = Regex(
    r"Marking task as (?:SUCCESS|SKIPPED)|Rescheduling task|Pausing task as DEFERRED"
)
_SAYS_FAILED = Regex(
    r".*Marking task as (?:FAILED|UP_FOR_RETRY)|Task exited with return code [1-9]"
    r"|Process exited abnormally|Task failed|::group::Post Execute"
)
_SHORT_MESSAGE = 6  # Text with no log prefix and at most this many lines is itself the error.
_NEXT_COMMAND = Regex(r"Running command: |Executing cmd: ")
_AFTER_THE_WRAPPER = Regex(r"remote_pod:|During handling of|The above exception")
_AWAITED = Regex(r"Poking|Sensor checks existence|Waiting for")

# Code raises these when it takes a refusal or an error page for the reply that it wanted.
_SYMPTOM = Regex(r"JSONDecodeError.*\(char 0\)|^(?:Key|Index|UnboundLocal)Error|'NoneType'")
# A task raises these itself, perhaps to sum up errors that it caught and logged.
_GENERIC_EXCEPTION = Regex(r"(?:\w+\.)*(?:Airflow(?:Fail)?Exception|Exception|RuntimeError)\b")
_FAILED_CHECKS = Regex(r"The following tests have failed")
_TIMED_OUT = Regex(r"(?:\w+\.)*AirflowTaskTimeout: |Process timed out")
_NEARBY_LINES = 12
_EXTERNAL_KINDS = ("permission", "resource", "infrastructure", "timeout")
_MOST_DETAILS = 3


def _holding(*words: bytes) -> Landmark:
    return lambda block: any(word in block for word in words)


_LANDMARKS = (
    _holding(b"Task failed with exception"),
    _holding(b"Traceback (most recent", b"Caused by: "),
    _holding(b"Error: ", b"ERROR", b"FATAL"),
)


def landmarks(patterns: Sequence[Pattern]) -> list[Landmark]:
    """Return the tests that pick out the early parts of a long log that are worth searching."""
    return [*_LANDMARKS, *_site_landmarks(patterns)]


def find_evidence(lines: Sequence[Line], patterns: Sequence[Pattern]) -> Evidence:
    """Return the lines that best say why the task failed. A site's patterns win."""
    built_in = _built_in_evidence(lines)
    return _first_site_match(lines, patterns, built_in) or built_in


def _site_landmarks(patterns: Sequence[Pattern]) -> list[Landmark]:
    """Return the patterns as a landmark. Its lines still have prefixes, so anchors are dropped."""
    if not patterns:
        return []
    unanchored = (
        re2.sub(r"^(\(\?\w+\))?\^|([^\\])\$$", _keep_groups, site.match) for site in patterns
    )
    return [compile_pattern("|".join(f"(?:{regex})" for regex in unanchored).encode()).search]


def _first_site_match(
    lines: Sequence[Line], patterns: Sequence[Pattern], built_in: Evidence
) -> Evidence | None:
    """Return the first pattern's match in the built-in cause, or else its last in the log."""
    for pattern in patterns:
        search = compile_pattern(pattern.match).search
        if any(search(lines[index].text) for index in built_in.indexes):
            return replace(built_in, pattern=pattern, says_why=True)
        for index in reversed(range(len(lines))):
            if search(lines[index].text):
                return Evidence(indexes=[index], kind=pattern.kind, pattern=pattern)
    return None


def _keep_groups(match: Any) -> str:
    return "".join(match.groups(""))


def _built_in_evidence(lines: Sequence[Line]) -> Evidence:
    start = _last(lines, _NEW_ATTEMPT, 0, len(lines)) or 0
    failures = (index for index in range(start, len(lines)) if announces_failure(lines[index]))
    failed_at = next(failures, None)
    raised = None if failed_at is None else _task_exception(lines, failed_at)
    if failed_at is None or raised is None:
        return _without_exception(lines, start)
    if raised.kind == "timeout" and (poke := _last(lines, _AWAITED, start, failed_at)):
        return replace(raised, context=raised.context or ("last seen", [poke]))
    if raised.kind != "timeout" and (ending := ended_from_outside(lines, start, failed_at)):
        return ending
    end = end_of_message(lines, failed_at)
    if verdict := pod_verdict(lines, start, end, raised):
        return verdict
    if raised.says_why:
        return _with_earlier_errors(lines, _with_failed_checks(lines, raised, end), failed_at)
    inner = _behind_wrapper(lines, raised, start, failed_at, end)
    return replace(inner, passed_over=[*inner.passed_over, *raised.passed_over])


def _with_failed_checks(lines: Sequence[Line], raised: Evidence, end: int) -> Evidence:
    """A SQL check names what failed after its query, which may be too long to quote."""
    heading = _last(lines, _FAILED_CHECKS, raised.indexes[0], end)
    if heading is None:
        return raised
    names = range(heading, min(end, heading + _NEARBY_LINES))
    return replace(raised, indexes=sorted({*raised.indexes, *names}))


def _task_exception(lines: Sequence[Line], failed_at: int) -> Evidence | None:
    first, end = failed_at + 1, end_of_message(lines, failed_at)
    if first == end:
        return None
    trace = web_ui_trace(lines, first, end) or trace_at(lines, first, end)
    return root_exception(lines, trace) if trace else None


def _behind_wrapper(
    lines: Sequence[Line], wrapper: Evidence, start: int, failed_at: int, end: int
) -> Evidence:
    """Look in the rest of the wrapper's message, then in the output of what it ran."""
    bare_exit = only_reports_exit(joined(lines, wrapper.indexes))
    start = _last(lines, _NEXT_COMMAND, start, failed_at) or start
    terminated = termination_message(lines, wrapper.indexes[0], end)
    end = next(
        (
            index
            for index in range(wrapper.indexes[0], end)
            if _AFTER_THE_WRAPPER.match(lines[index].text)
        ),
        end,
    )
    quoted = error_in_output(lines, wrapper.indexes[0] + 1, end, at_least=ERROR - 1)
    # A message with words of its own gives way only to a clear error.
    bar = 0 if bare_exit and wrapper.kind == "unknown" else ERROR - 1.5
    printed = error_in_output(lines, start, failed_at, at_least=bar)
    found = [error for error in (quoted, printed, terminated) if error and error.says_why]
    if bare_exit and wrapper.kind in ("resource", "timeout"):
        # A program that was killed did not die of an error that it printed earlier.
        found = [error for error in found if error.kind == wrapper.kind]
    if found:
        inner = max(found, key=lambda error: (error.kind != "unknown", bool(error.exception)))
        if inner.kind == "unknown" and not bare_exit and not inner.exception:
            return replace(wrapper, context=("after", inner.indexes), says_why=True)
        inner = inner if inner.kind != "unknown" else replace(inner, kind=wrapper.kind)
        stands_alone = inner.context or (bare_exit and inner.kind != "unknown")
        return inner if stands_alone else replace(inner, context=("then", wrapper.indexes))
    if not bare_exit or wrapper.kind != "unknown":
        return replace(wrapper, says_why=True)
    if printed:
        return printed
    output = [index for index in range(start, failed_at) if not is_commentary(lines[index])]
    if output and (phrase := known_phrase(lines[output[-1]].text)):
        return Evidence(indexes=output[-1:], kind=phrase[0])
    return replace(wrapper, context=("last output", output[-1:])) if output else wrapper


def _without_exception(lines: Sequence[Line], start: int) -> Evidence:
    """Explain a log in which Airflow reports no exception: killed, cut short, or a bare trace."""
    if ending := ended_from_outside(lines, start, len(lines)):
        return ending
    over = (index for index in range(start, len(lines)) if _TASK_IS_OVER.match(lines[index].text))
    stop = next(over, len(lines))
    if missing := missing_log(lines):
        return missing
    if _last(lines, _DID_NOT_FAIL, start, stop) is None:
        # A worker that vanishes leaves a log that simply stops, perhaps after errors it survived.
        just_stops = lines[-1].level and _last(lines, _SAYS_FAILED, start, len(lines)) is None
        bar = FATAL - 0.1 if just_stops else 0
        if found := error_in_output(lines, start, stop, at_least=bar):
            return found
        if found := error_in_output(lines, max(start, stop - 2), stop, at_least=ERROR):
            return found  # Nothing went on after it.
        # Python ignores the time-out if it strikes in a destructor.
        if (timed_out := _last(lines, _TIMED_OUT, start, stop)) is not None:
            return Evidence(indexes=[timed_out], kind="timeout")
    if not lines[-1].level and len(lines) <= _SHORT_MESSAGE:
        indexes = range(len(lines))
        kind = kind_of(joined(lines, indexes))
        return Evidence(indexes=indexes, kind=kind, says_why=kind != "unknown")
    said = (index for index in reversed(range(len(lines))) if not is_boilerplate(lines, index))
    return Evidence(indexes=[], context=("last line", [next(said, len(lines) - 1)]), says_why=False)


def _last(lines: Sequence[Line], regex: Any, start: int, stop: int) -> int | None:
    return next(
        (index for index in reversed(range(start, stop)) if regex.match(lines[index].text)), None
    )


def _with_earlier_errors(lines: Sequence[Line], raised: Evidence, failed_at: int) -> Evidence:
    """Add what was logged just before: operators often log a reply and raise only a summary."""
    message = joined(lines, raised.indexes)
    if _SYMPTOM.search(message) and failed_at:
        above = reversed(range(failed_at))
        logged_at = next((index for index in above if not lines[index].continues), 0)
        if FRAME.match(lines[max(0, failed_at - 3)].text):
            logged_at = failed_at - 1  # A caught exception stands at the end of its traceback.
        last = lines[logged_at]
        phrase = known_phrase(last.text)
        if (
            phrase
            and phrase[0] in _EXTERNAL_KINDS
            and not (is_commentary(last) or is_harmless(last))
        ):
            return replace(raised, kind=phrase[0], context=("after", [logged_at]))
    if _GENERIC_EXCEPTION.match(message) and not known_phrase(message):
        nearby = max(0, failed_at - _NEARBY_LINES)
        error = error_in_output(lines, nearby, failed_at, at_least=ERROR - 0.5)
        if error and error.kind != "unknown":
            return replace(raised, kind=error.kind, context=("after", error.indexes))
    details = _errors_just_above(lines, failed_at)
    logged = joined(lines, details)
    outer_says_more = raised.context and len(joined(lines, raised.context[1]).split()) > 4
    if not details or outer_says_more or message.partition(": ")[2] in logged:
        return raised
    tells_more = not known_phrase(message) and not any(
        is_harmless(lines[index]) for index in details
    )
    phrase = known_phrase(logged) if tells_more else None
    return replace(raised, kind=phrase[0] if phrase else raised.kind, context=("after", details))


def _errors_just_above(lines: Sequence[Line], failed_at: int) -> list[int]:
    errors = takewhile(lambda index: lines[index].level == "error", reversed(range(failed_at)))
    nearest = sorted(islice(errors, _MOST_DETAILS))
    if any(FRAME.match(lines[index].text) for index in nearest):
        return []  # They are the end of another exception, which the task caught.
    return [index for index in nearest if not is_commentary(lines[index])]
