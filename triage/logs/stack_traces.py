"""Reads Python tracebacks and JVM, .NET or Node stack traces, and picks the error that matters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import re2

from triage.logs.evidence import Evidence
from triage.logs.kinds import kind_of, kind_of_exception, telling_phrase
from triage.logs.lines import Line, joined
from triage.logs.messages import FRAME, HTTP_STATUS, is_wrapper, message_lines

_PYTHON_FRAME = re2.compile(r'\s*File ".*", line \d+')
_PYTHON_ERROR = re2.compile(
    r"\s*((?:[\w<>]+\.)*_?[A-Z]\w*[a-z]\w*|(?:\w+\.)+\w*(?:error|timeout))(?::\s|:?$)"
)
_LINK = re2.compile(
    r"\s*(?:(The above exception was the direct)|During handling of the above|(\+-\+-+ 1 -))"
)
_THROWN = re2.compile(
    r"(?:^|[\s\"'])((?:[a-zA-Z][\w$]*\.)+[A-Z]?[\w$]*(?:Exception|Error|Throwable)[\w$]*)"
    r"(?: \(\w+\))?(?::|$)"
    r"|^\s*(?:Uncaught )?((?:[A-Z]\w*)?(?:Error|Exception))(?: \[\w+\])?: "
)
_JVM_FRAME = re2.compile(
    r"\s*(?:at \S.*(?:\)|:(?:line )?\d+)(?: ~?\[.*\]| \{)?$|\.\.\. \d+ (?:more|common))"
)
_CAUSED_BY = re2.compile(r"\s*(?:Caused by:|--->) ")
# Programs catch these to choose another path, so what fails on that path is the real error.
_ROUTINELY_CAUGHT = re2.compile(
    r"(?:^|\.)(?:KeyError|IndexError|AttributeError|Stop\w*Iteration|Empty|CancelledError"
    r"|ImportError|ModuleNotFoundError|FileExistsError|NoResultFound|WouldBlock|SSLWantReadError)$"
)
_SLIP_IN_HANDLER = re2.compile(r"(?:UnboundLocal|Name|Attribute|Type|Key|Index)Error$")
_TIDYING_FRAME = re2.compile(
    r" in \w*(?:clean_?up|tear_?down|rollback|close|on_kill|unlink|rmtree)"
)
_BARE_OS_ERROR = re2.compile(r": timed out$|No such file or directory$")
_INTERRUPTION = re2.compile(r"Airflow(?:TaskTimeout|SensorTimeout|TaskTerminated)$")
_LONGEST_FRAME = 12  # Lines of source under one frame.
_LONGEST_GAP = 40  # Lines of message between an exception and the next part of its trace.


@dataclass(frozen=True, kw_only=True)
class Raised:
    name: str
    at: Sequence[int]
    frame: int | None = None
    while_handling: bool = False  # Raised in a handler, without `from`.
    tidying: bool = False  # Raised under a function that cleans up.


@dataclass(frozen=True, kw_only=True)
class Trace:
    start: int
    end: int
    chain: Sequence[Raised]  # The root first.


def trace_at(lines: Sequence[Line], start: int, stop: int) -> Trace | None:
    """Return the stack trace that begins at `start`, if one does."""
    text = lines[start].text
    if "Traceback (most recent call last)" in text:
        return _python_trace(lines, start, stop)
    if 'File "' in text and _PYTHON_FRAME.match(text):
        # A SyntaxError has no heading, and a cut log may have lost it.
        above = lines[max(0, start - _LONGEST_FRAME) : start]
        is_first = not any('File "' in line.text for line in above)
        return _python_trace(lines, start, stop) if is_first else None
    return _jvm_trace(lines, start, stop)


def web_ui_trace(lines: Sequence[Line], start: int, stop: int) -> Trace | None:
    """Read a chain as Airflow 3's web UI shows it: outermost first, each above its frames."""
    chain = [
        Raised(name=error.group(1), at=message_lines(lines, index, stop))
        for index in range(start, stop)
        if (index == start or FRAME.match(lines[index - 1].text))
        and (error := _PYTHON_ERROR.match(lines[index].text))
    ]
    framed = stop > start and FRAME.match(lines[stop - 1].text)
    return Trace(start=start, end=stop, chain=chain[::-1]) if chain and framed else None


def blame(lines: Sequence[Line], trace: Trace) -> Evidence:
    """Return the deepest error of the chain that says something, and what it became."""
    texts = {each.at[0]: joined(lines, each.at) for each in trace.chain}
    chain = [each for each in trace.chain if not _is_slip(each)] or list(trace.chain)
    telling = [each for each in chain if not is_wrapper(texts[each.at[0]])]
    interruptions = [each for each in trace.chain if _INTERRUPTION.search(each.name)]
    wordiest = max(chain, key=lambda each: len(each.at))
    root, *later = interruptions[-1:] or telling or [wordiest]
    while later and _ROUTINELY_CAUGHT.search(root.name) and telling_phrase(texts[later[0].at[0]]):
        root, *later = later
    text = texts[root.at[0]]
    evidence = Evidence(
        at=root.at,
        kind=kind_of_exception(text) if telling else kind_of(_words(text)),
        exception=root.name,
        frame=root.frame,
        explains=bool(telling),
    )
    return _with_outer(evidence, text, later[-1], texts[later[-1].at[0]]) if later else evidence


def _with_outer(root: Evidence, text: str, outer: Raised, outer_text: str) -> Evidence:
    """A root such as "[Errno 111] Connection refused" leaves it to an outer error to say where."""
    says_little = not telling_phrase(text) or _BARE_OS_ERROR.search(text)
    if says_little and (phrase := telling_phrase(outer_text)):
        root = replace(root, kind=phrase[0])
    elif HTTP_STATUS.search(text):
        # A client library adds the reply's body, which may put a 403 or a 500 down to a quota.
        root = replace(root, kind=kind_of(f"{text} {outer_text}"))
    repeats = _words(outer_text) in text or (
        _words(text) in outer_text and len(_words(outer_text)) < 1.5 * len(_words(text))
    )
    return root if repeats else replace(root, aside=("then", outer.at))


def _words(exception_line: str) -> str:
    return exception_line.partition(": ")[2]


def _is_slip(raised: Raised) -> bool:
    """Whether a handler went wrong, and so hid the error that it was handling."""
    return raised.while_handling and (raised.tidying or bool(_SLIP_IN_HANDLER.search(raised.name)))


def _python_trace(lines: Sequence[Line], start: int, stop: int) -> Trace | None:
    chain: list[Raised] = []
    index, end, link = start, start, None
    while raised := _python_error(lines, index, stop):
        raised = replace(raised, while_handling=bool(link and not link.lastindex))
        # The first member of an exception group stands for its cause.
        chain.insert(0 if link and link.group(2) else len(chain), raised)
        end = raised.at[-1] + 1
        for index in range(end, min(stop, end + _LONGEST_GAP)):
            link = _LINK.match(lines[index].text)
            if link or "Traceback (most" in lines[index].text:
                break
        if not link or index < end:
            break
    return Trace(start=start, end=end, chain=chain) if chain else None


def _python_error(lines: Sequence[Line], start: int, stop: int) -> Raised | None:
    """Skip the frames. Indentation cannot be relied on: some operators strip it."""
    frame, last_frame, tidying = None, start, False
    for index in range(start, stop):
        text = lines[index].text
        if FRAME.match(text):
            last_frame = index
            tidying = tidying or bool(_TIDYING_FRAME.search(text))
            if frame is None or "-packages/" not in text or "-packages/" in lines[frame].text:
                frame = index
        elif index > start and not text.startswith("    ") and (error := _PYTHON_ERROR.match(text)):
            at = message_lines(lines, index, stop)
            return Raised(name=error.group(1), at=at, frame=frame, tidying=tidying)
        elif index - last_frame > _LONGEST_FRAME or (frame and "Traceback (most" in text):
            break
    return None


def _jvm_trace(lines: Sequence[Line], start: int, stop: int) -> Trace | None:
    if not (first := _thrown(lines, start, stop)):
        return None
    chain = [first]
    end = first.at[-1] + 1
    framed = False
    for index in range(end, stop):
        text = lines[index].text
        if _JVM_FRAME.match(text) or text.startswith("Driver stacktrace"):
            end, framed = index + 1, True
        elif _CAUSED_BY.match(text) and (cause := _thrown(lines, index, stop)):
            chain.insert(0, cause)
            end = cause.at[-1] + 1
        elif index >= end + (0 if framed else 2):
            break
    # Without frames or a package, `SomethingError:` may be any text.
    return Trace(start=start, end=end, chain=chain) if framed or "." in first.name else None


def _thrown(lines: Sequence[Line], index: int, stop: int) -> Raised | None:
    if not (error := _THROWN.search(lines[index].text)):
        return None
    return Raised(name=error.group(error.lastindex), at=message_lines(lines, index, stop))
