"""Finds where an error was raised, and what of that a public bug may say.

A message can imitate a traceback, so a file or class is public only if it stands where no message
can: in Airflow 3's own fields, or in a traceback that Airflow 2 must have written itself.
"""

import builtins
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import re2

from triage.logs.lines import Line, announces_failure, end_of_message
from triage.logs.stack_traces import LIBRARY_FRAME
from triage.redaction import redact

_FRAME = re2.compile(r'\s*File "?([^"]+?)"?, line (\d{1,6})(?:,? in (\S+))?')
_FILE_NAME = re2.compile(r"[\w.-]{1,80}\.py")
_CLASS_NAME = re2.compile(r"(?:[a-zA-Z_]\w{0,39}\.){0,9}[A-Za-z_][\w$]{0,59}")
_RUNNER = re2.compile(r".*/airflow/.*/(?:taskinstance|task_runner)\.py")
_HEADING = "Traceback (most recent call last):"
# With Python's own, these are the classes that may be named whoever printed them.
_WELL_KNOWN_CLASSES = """
    AirflowException AirflowFailException AirflowNotFoundException AirflowSensorTimeout
    AirflowTaskTimeout AnalysisException ApiException BadRequest CalledProcessError
    ClassNotFoundException ClientError Conflict ConnectException ConnectTimeout DataError
    DatabaseError FileNotFoundException Forbidden HTTPError IOException IllegalArgumentException
    IllegalStateException IntegrityError InternalServerError JSONDecodeError NoCredentialsError
    NoSuchKey NotFound NullPointerException NumberFormatException OperationalError OutOfMemoryError
    PSQLException ParserError ProgrammingError Py4JJavaError ReadTimeout RefreshError SQLException
    SSLError ServiceUnavailable SparkException TooManyRequests Unauthorized UndefinedColumn
    UndefinedTable UniqueViolation UnknownHostException ValidationError
"""


class Frame(NamedTuple):
    line_index: int
    path: str
    line_number: str
    function: str


def owners_frame(lines: Sequence[Line], indexes: Iterable[int]) -> Frame | None:
    """Return the innermost frame that is no library's, in the first traceback that has one."""
    found = None
    for index in indexes:
        text = lines[index].text
        if found and _HEADING in text:
            break
        if (frame := _FRAME.match(text)) and not LIBRARY_FRAME.match(text):
            found = Frame(index, frame[1], frame[2], frame[3] or "")
    return found


def genuine_lines(lines: Sequence[Line]) -> list[int]:
    """Return the frames and exception lines of the task's traceback that no message can forge."""
    announced = [index for index, line in enumerate(lines) if announces_failure(line)]
    if len(announced) == 1:
        record = range(announced[0] + 1, end_of_message(lines, announced[0]))
    elif not any(line.level for line in lines):
        record = range(len(lines))  # An import error is a bare traceback.
    else:
        return []
    if structured := [index for index in record if lines[index].structured]:
        return structured
    if not record or not (lines[record[0]].text == _HEADING or _FRAME.match(lines[record[0]].text)):
        return []
    starts = [record[0], *(index for index in record[1:] if lines[index].text == _HEADING)]
    first, *later = (_up_to_the_message(lines, *span) for span in pairwise([*starts, record.stop]))
    # The first precedes every message. One must start in Airflow's runner, so a lone one is real.
    outermost = [
        part for part in (first, *later) if part[1:] and _RUNNER.match(lines[part[1]].text)
    ]
    return sorted({*first, *(outermost[0] if len(outermost) == 1 else ())})


def public_location(lines: Sequence[Line], genuine: Sequence[int]) -> str | None:
    """Return the file and line in the owner's code, such as `etl.py:7`."""
    if not (frame := owners_frame(lines, genuine)):
        return None
    name = PurePosixPath(frame.path).name
    is_plain = _FILE_NAME.fullmatch(name) and redact(name) == name
    return f"{name}:{frame.line_number}" if is_plain else None


def public_class(name: str | None, *, is_genuine: bool) -> str | None:
    """Return the name of an exception's class, if it cannot be text from a message."""
    if not name or not _CLASS_NAME.fullmatch(name):
        return None
    if is_genuine and redact(name) == name:
        return name
    bare = name.rpartition(".")[2]
    is_built_in = bare.endswith(("Error", "Exception")) and hasattr(builtins, bare)
    return bare if is_built_in or bare in _WELL_KNOWN_CLASSES.split() else None


def _up_to_the_message(lines: Sequence[Line], start: int, stop: int) -> range:
    """Frames are indented, so the first line that is not names the exception."""
    unindented = (index for index in range(start + 1, stop) if lines[index].text[0] != " ")
    return range(start, next(unindented, stop - 1) + 1)
