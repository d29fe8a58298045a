"""Reads error messages and Python, JVM, .NET or Node stack traces, and picks the root error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from triage.logs.kinds import kind_of, known_phrase
from triage.logs.lines import Evidence, Line, joined
from triage.text import Regex

FRAME = Regex(r'\s*(?:File (?:".*"|/\S+), line \d+|at [\w$./<>]+ ?\(.*\)|at \S+:\d+$)')
LIBRARY_FRAME = Regex(
    r'\s*File "?(?:<|.*(?:-packages/|/lib/python[\d.]+/|\.zip/py(?:spark|4j)/|\.px[id]"|\.pyx"'
    r"|/airflow/(?:models|sdk|providers)/))"
)
HTTP_STATUS = Regex(r"\d{3} (?:Client|Server) Error")

_AFTER_THE_MESSAGE = Regex(
    r"\s*(?:Traceback \(most|During handling of|The above exception|Caused by: |: (?:\w+\.)+\w"
    r"|\[SQL:|\[parameters:|\(Background on|LINE \d+:|== SQL|\+-|'\w+ \[|Location:|Job ID:"
    r"|compiled [cC]ode at|Done\. PASS|note: run with|goroutine \d|Execution halted|Stacktrace:"
    r"|remote_pod:|'?api_version|Command exited|Deleting pod|Task failed with exception|::\w+::"
    r"|; \d+\)$)"
)
_NOT_WORTH_QUOTING = Regex(r"\s*(?:HTTP response headers:|[\^~=-]+$)")
# After each of these openings, the message goes on for at most so many lines.
_OPENINGS = (
    (Regex(r"BigQuery error in \w+ operation|^Error in query string"), 6),
    (Regex(r"(?:Database|Compilation|Runtime|Parsing|Dependency) Error(?: in |$)"), 3),
    (Regex(r"\d+ validation errors? for|(?::|[(\[{,])$"), 2),
    (Regex(r"Failure in test |^Msg \d+, Level|^ERROR at line"), 1),
)
# Postgres gives details under an error, and Rust programs list its causes there.
_ALWAYS_GOES_ON = Regex(r"DETAIL:|Caused by:$|\s+\d: \S")
LONGEST_MESSAGE = 30

# These report only that another program failed, whatever words its command line has in it.
_EXIT_STATUS = Regex(
    r"(?i)non-?zero exit|exit(?:ed)?(?: with)?(?: exit| return)? (?:code|status)|Error code is"
    r"|returned a failure|container failed|SystemExit|Py4JJavaError|died with <Signals"
    r"|RetryError\[|InvocationTargetException|ExceptionGroup: |failed with return code"
    r"|RemoteTraceback|not in success state|PythonException:?\s*(?:An exception|$)"
)
_VAGUE = Regex(
    r"(?i)fail|abort|\berrors?\b|unsuccessful|did not (?:finish|succeed|complete)|see .*\blogs?\b"
    r"|went wrong|giving up|gave up|\b(?:terminal|final|unexpected) (?:state|status)"
    r"|(?:was|been) (?:cancell?ed|stopped)"
)
_SAYS_NOTHING = Regex(r"(?:\w+\.)*(?:Airflow\w*Exception|Exception|RuntimeError)(?::|: \w+)?$")

_PYTHON_FRAME = Regex(r'\s*File ".*", line \d+')
_PYTHON_ERROR = Regex(
    r"\s*((?:[\w<>]+\.)*_?[A-Z]\w*[a-z]\w*|(?:\w+\.)+\w*(?:error|timeout))(?::\s|:?$)"
)
_LINK = Regex(
    r"\s*(?:(The above exception was the direct)|During handling of the above|(\+-\+-+ 1 -))"
)
_THROWN = Regex(
    r"(?:^|[\s\"'])((?:[a-zA-Z][\w$]*\.)+[A-Z]?[\w$]*(?:Exception|Error|Throwable)[\w$]*)"
    r"(?: \(\w+\))?(?::|$)"
    r"|^\s*(?:Uncaught )?((?:[A-Z]\w*)?(?:Error|Exception))(?: \[\w+\])?: "
)
_JVM_FRAME = Regex(
    r"\s*(?:at \S.*(?:\)|:(?:line )?\d+)(?: ~?\[.*\]| \{)?$|\.\.\. \d+ (?:more|common))"
)
_ABOUT_THE_MACHINE = Regex(r"(?:Build|System|Driver) info: ")  # Selenium adds these.
_CAUSED_BY = Regex(r"\s*(?:Caused by:|--->) ")
# Programs catch these to choose another path, so what fails on that path is the real error.
_ROUTINELY_CAUGHT = Regex(
    r"(?:^|\.)(?:KeyError|IndexError|AttributeError|Stop\w*Iteration|Empty|CancelledError"
    r"|ImportError|ModuleNotFoundError|FileExistsError|NoResultFound|WouldBlock|SSLWantReadError)$"
)
_HAS_A_FALLBACK = Regex(r"bind source path does not exist: \S*airflowtmp|No such image: ")
_PROGRAM_RAN = Regex(r"container failed|Bash command failed|Cannot execute: |SSH operator e")
_BARE_CAUSE = Regex(r"Caused by: [\w.$]+(?:: null)?$")
_FEW_WORDS = Regex(r"[\w.]+: (?:\S+ ?){1,2}$")
_BUG_IN_HANDLER = Regex(r"(?:UnboundLocal|Name|Attribute|Type|Key|Index)Error$")
_CLEANUP_FRAME = Regex(r" in \w*(?:clean_?up|tear_?down|rollback|close|on_kill|unlink|rmtree)")
_BARE_OS_ERROR = Regex(r": timed out$|No such file or directory$")
_INTERRUPTION = Regex(r"Airflow(?:TaskTimeout|SensorTimeout|TaskTerminated)$")
_LONGEST_FRAME = 12  # One frame has at most this many lines of source.
_LONGEST_GAP = 40  # The next part of a trace follows an exception within this many lines.


@dataclass(frozen=True, kw_only=True)
class Raised:
    """One exception in a stack trace."""

    name: str
    indexes: Sequence[int]
    while_handling: bool = False  # It was raised in a handler, without `from`.
    in_cleanup: bool = False  # It was raised under a function that cleans up.


@dataclass(frozen=True, kw_only=True)
class Trace:
    start: int
    end: int
    chain: Sequence[Raised]  # The first exception to be raised comes first.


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
        Raised(name=error.group(1), indexes=message_lines(lines, index, stop))
        for index in range(start, stop)
        if (index == start or FRAME.match(lines[index - 1].text))
        and (error := _PYTHON_ERROR.match(lines[index].text))
    ]
    framed = stop > start and FRAME.match(lines[stop - 1].text)
    return Trace(start=start, end=stop, chain=chain[::-1]) if chain and framed else None


def root_exception(lines: Sequence[Line], trace: Trace) -> Evidence:
    """Return the deepest error of the chain that says why, with the outermost as context."""
    texts = {raised.indexes[0]: joined(lines, raised.indexes) for raised in trace.chain}
    chain = [raised for raised in trace.chain if not _hides_the_real_error(raised)] or list(
        trace.chain
    )
    informative = [raised for raised in chain if not is_wrapper(texts[raised.indexes[0]])]
    interruptions = [raised for raised in trace.chain if _INTERRUPTION.search(raised.name)]
    wordiest = max(chain, key=lambda raised: len(raised.indexes))
    root, *later = interruptions[-1:] or informative or [wordiest]
    while (
        later and _ROUTINELY_CAUGHT.search(root.name) and known_phrase(texts[later[0].indexes[0]])
    ):
        root, *later = later
    deepest = root
    if (recovered := _last_recovered_from(trace.chain, texts)) is not None:
        rest = root_exception(lines, replace(trace, chain=trace.chain[recovered + 1 :]))
        return replace(rest, passed_over=[deepest.indexes])
    # A JVM's innermost cause may be a bare class, which the exception around it puts into words.
    outer = [raised for raised in chain if raised.indexes[0] < root.indexes[0]]
    if outer and _BARE_CAUSE.match(texts[root.indexes[0]]):
        root, later = outer[0], []
    text = texts[root.indexes[0]]
    evidence = Evidence(
        indexes=root.indexes,
        kind=kind_of(text if informative else _words(text)),
        exception=root.name,
        trace=range(trace.start, trace.end),
        says_why=bool(informative),
        passed_over=[deepest.indexes, deepest.indexes[:1]] if informative else [],
    )
    if evidence.kind == "unknown" and root is not deepest:
        evidence = replace(evidence, kind=kind_of(texts[deepest.indexes[0]]))
    return (
        _with_outer(evidence, text, later[-1], texts[later[-1].indexes[0]]) if later else evidence
    )


def _last_recovered_from(chain: Sequence[Raised], texts: Mapping[int, str]) -> int | None:
    """Return the place of an error after which the operator went on, and failed in another way."""
    for place in reversed(range(len(chain) - 1)):
        error, following = (texts[raised.indexes[0]] for raised in chain[place : place + 2])
        went_on = _HAS_A_FALLBACK.search(error) or _PROGRAM_RAN.search(following)
        if went_on and chain[place + 1].while_handling and not only_reports_exit(error):
            return place
    return None


def _with_outer(root: Evidence, text: str, outer: Raised, outer_text: str) -> Evidence:
    """Add the outer error, since a root such as "Connection refused" does not say where."""
    says_little = not known_phrase(text) or _BARE_OS_ERROR.search(text)
    if says_little and (phrase := known_phrase(outer_text)):
        root = replace(root, kind=phrase[0])
    elif root.kind == "unknown":
        root = replace(root, kind=kind_of(outer_text))
    elif HTTP_STATUS.search(text):
        # A client library adds the reply's body, which may put a 403 or a 500 down to a quota.
        root = replace(root, kind=kind_of(f"{text} {outer_text}"))
    repeats = _words(outer_text) in text or (
        _words(text) in outer_text and len(_words(outer_text)) < 1.5 * len(_words(text))
    )
    return root if repeats else replace(root, context=("then", outer.indexes))


def _words(exception_line: str) -> str:
    return exception_line.partition(": ")[2]


def _hides_the_real_error(raised: Raised) -> bool:
    """Return whether a handler went wrong, and so hid the error that it was handling."""
    return raised.while_handling and (
        raised.in_cleanup or bool(_BUG_IN_HANDLER.search(raised.name))
    )


def _python_trace(lines: Sequence[Line], start: int, stop: int) -> Trace | None:
    chain: list[Raised] = []
    index, end, link = start, start, None
    while raised := _python_error(lines, index, stop):
        raised = replace(raised, while_handling=bool(link and not link.lastindex))
        # The first member of an exception group stands for its cause.
        chain.insert(0 if link and link.group(2) else len(chain), raised)
        end = raised.indexes[-1] + 1
        for index in range(end, min(stop, end + _LONGEST_GAP)):
            link = _LINK.match(lines[index].text)
            if link or "Traceback (most" in lines[index].text:
                break
        if not link or index < end:
            break
    return Trace(start=start, end=end, chain=chain) if chain else None


def _python_error(lines: Sequence[Line], start: int, stop: int) -> Raised | None:
    """Skip the frames. Indentation cannot be relied on: some operators strip it."""
    framed, last_frame, in_cleanup = False, start, False
    for index in range(start, stop):
        text = lines[index].text
        if FRAME.match(text):
            last_frame = index
            in_cleanup = in_cleanup or bool(_CLEANUP_FRAME.search(text))
            framed = True
        elif index > start and not text.startswith("    ") and (error := _PYTHON_ERROR.match(text)):
            indexes = message_lines(lines, index, stop)
            # In a program's output, nothing marks the second line of a message.
            below = index + 1
            if indexes == [index] and below < stop and _goes_on(text, lines[below]):
                indexes.append(below)
            return Raised(name=error.group(1), indexes=indexes, in_cleanup=in_cleanup)
        elif index - last_frame > _LONGEST_FRAME or (framed and "Traceback (most" in text):
            break
    return None


def _goes_on(opening: str, below: Line) -> bool:
    if below.own_level or _AFTER_THE_MESSAGE.match(below.text) or not _FEW_WORDS.match(opening):
        return False
    return not known_phrase(opening) and bool(known_phrase(below.text))


def _jvm_trace(lines: Sequence[Line], start: int, stop: int) -> Trace | None:
    if not (first := _thrown(lines, start, stop)):
        return None
    chain = [first]
    end = first.indexes[-1] + 1
    framed = False
    for index in range(end, stop):
        text = lines[index].text
        if _JVM_FRAME.match(text) or text.startswith("Driver stacktrace"):
            end, framed = index + 1, True
        elif _ABOUT_THE_MACHINE.match(text):
            end = index + 1
        elif _CAUSED_BY.match(text) and (cause := _thrown(lines, index, stop)):
            chain.insert(0, cause)
            end = cause.indexes[-1] + 1
        elif index >= end + (0 if framed else 2):
            break
    # Without frames or a package, `SomethingError:` may be any text.
    return Trace(start=start, end=end, chain=chain) if framed or "." in first.name else None


def _thrown(lines: Sequence[Line], index: int, stop: int) -> Raised | None:
    if not (error := _THROWN.search(lines[index].text)):
        return None
    return Raised(name=error.group(error.lastindex), indexes=message_lines(lines, index, stop))


def message_lines(lines: Sequence[Line], first: int, stop: int) -> list[int]:
    """Return the lines of the error message that starts at `first`."""
    indexes, allowance = [first], _lines_promised(lines[first].text)
    for index in range(first + 1, min(stop, first + LONGEST_MESSAGE)):
        line = lines[index]
        if _AFTER_THE_MESSAGE.match(line.text) or FRAME.match(line.text):
            break
        if line.own_level in ("info", "debug", "warn"):
            break
        if _ALWAYS_GOES_ON.match(line.text):
            allowance = max(allowance, int(line.text.endswith(":")))
        elif not line.continues:
            if not allowance:
                break
            allowance = max(allowance - 1, int(line.text.endswith(":")))
        if not _NOT_WORTH_QUOTING.match(line.text):
            indexes.append(index)
    return indexes


def is_wrapper(message: str) -> bool:
    """Return whether an exception's message says that something failed without saying why."""
    if _EXIT_STATUS.search(message):
        return True
    vague = _SAYS_NOTHING.match(message) or _VAGUE.search(message.partition(": ")[2])
    return bool(vague) and not HTTP_STATUS.search(message) and not known_phrase(message)


def only_reports_exit(message: str) -> bool:
    return bool(_EXIT_STATUS.search(message))


def _lines_promised(text: str) -> int:
    return next((count for opening, count in _OPENINGS if opening.search(text)), 0)
