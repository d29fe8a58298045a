"""Where an error's message ends, and whether it says anything."""

from collections.abc import Sequence

import re2

from triage.logs.kinds import telling_phrase
from triage.logs.lines import Line

FRAME = re2.compile(r'\s*(?:File (?:".*"|/\S+), line \d+|at [\w$./<>]+ ?\(.*\)|at \S+:\d+$)')
HTTP_STATUS = re2.compile(r"\d{3} (?:Client|Server) Error")

_AFTER_THE_MESSAGE = re2.compile(
    r"\s*(?:Traceback \(most|During handling of|The above exception|Caused by: |: (?:\w+\.)+\w"
    r"|\[SQL:|\[parameters:|\(Background on|LINE \d+:|== SQL|\+-|'\w+ \[|Location:|Job ID:"
    r"|compiled [cC]ode at|Done\. PASS|note: run with|goroutine \d|Execution halted|Stacktrace:"
    r"|remote_pod:|'?api_version|Command exited|Deleting pod|Task failed with exception|::\w+::"
    r"|; \d+\)$)"
)
_NOT_WORTH_QUOTING = re2.compile(r"\s*(?:HTTP response headers:|[\^~=-]+$)")
# Programs whose next lines finish the sentence, and how many lines they take at most.
_OPENINGS = (
    (re2.compile(r"BigQuery error in \w+ operation|^Error in query string"), 6),
    (re2.compile(r"(?:Database|Compilation|Runtime|Parsing|Dependency) Error(?: in |$)"), 3),
    (re2.compile(r"\d+ validation errors? for|(?::|[(\[{,])$"), 2),
    (re2.compile(r"Failure in test |^Msg \d+, Level|^ERROR at line"), 1),
)
# Postgres's particulars, and the causes that Rust programs list under an error.
_ALWAYS_GOES_ON = re2.compile(r"DETAIL:|Caused by:$|\s+\d: \S")
_LONGEST_MESSAGE = 30

# These report only that another program failed, whatever words its command line has in it.
_EXIT_STATUS = re2.compile(
    r"(?i)non-?zero exit|exit(?:ed)?(?: with)?(?: exit| return)? (?:code|status)|Error code is"
    r"|returned a failure|container failed|SystemExit|Py4JJavaError|died with <Signals"
    r"|RetryError\[|InvocationTargetException|ExceptionGroup: |failed with return code"
    r"|RemoteTraceback|not in success state|PythonException:?\s*(?:An exception|$)"
)
_VAGUE = re2.compile(
    r"(?i)fail|abort|\berrors?\b|unsuccessful|did not (?:finish|succeed|complete)|see .*\blogs?\b"
    r"|went wrong|giving up|gave up|\b(?:terminal|final|unexpected) (?:state|status)"
    r"|(?:was|been) (?:cancell?ed|stopped)"
)
_SAYS_NOTHING = re2.compile(
    r"(?:\w+\.)*(?:Airflow\w*Exception|Exception|RuntimeError)(?::|: \w+)?$"
)


def message_lines(lines: Sequence[Line], first: int, stop: int) -> list[int]:
    """Return the lines of the error message that starts at `first`."""
    at, allowance = [first], _lines_promised(lines[first].text)
    for index in range(first + 1, min(stop, first + _LONGEST_MESSAGE)):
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
            at.append(index)
    return at


def is_wrapper(message: str) -> bool:
    """Whether an exception's message says that something failed without saying why."""
    if _EXIT_STATUS.search(message):
        return True
    vague = _SAYS_NOTHING.match(message) or _VAGUE.search(message.partition(": ")[2])
    return bool(vague) and not HTTP_STATUS.search(message) and not telling_phrase(message)


def only_reports_exit(message: str) -> bool:
    return bool(_EXIT_STATUS.search(message))


def _lines_promised(text: str) -> int:
    return next((count for opening, count in _OPENINGS if opening.search(text)), 0)
