"""Finds where an error was raised, and what of that a public bug may say.

A message can imitate a traceback, so a file or class is public only if it stands where no message
can: in Airflow 3's own fields, or in a traceback that Airflow 2 must have written itself.
"""

import builtins
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from triage.logs.lines import Line, announces_failure, end_of_message
from triage.logs.stack_traces import LIBRARY_FRAME
from triage.redaction import redact
from triage.text import Regex

_FRAME = Regex(r'\s*File "?([^"]+?)"?, line (\d{1,6})(?:,? in (\S+))?')
_FILE_NAME = Regex(r"[\w.-]{1,80}\.py")
_CLASS_NAME = Regex(r"(?:[a-zA-Z_]\w{0,39}\.){0,9}[A-Za-z_][\w$]{0,59}")
_RUNNER = Regex(r".*/(?:models/taskinstance|execution_time/task_runner)\.py")
# Older versions of Airflow 2 cut their own frames down to the operator's.
_MAY_BE_OUTERMOST = Regex(rf"{_RUNNER.pattern}|.*/(?:operators|sensors|decorators|baseoperator)\b")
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
    if _starts_a_traceback(lines[0]) and not lines[0].level:
        return list(_up_to_the_message(lines, 0, len(lines)))  # An import error is a bare one.
    announced = [index for index, line in enumerate(lines) if announces_failure(line)]
    if len(announced) != 1 or _starts_a_traceback(lines[0]):
        return []
    record = range(announced[0] + 1, end_of_message(lines, announced[0]))
    if structured := [index for index in record if lines[index].structured]:
        return structured
    if not record or not _starts_a_traceback(lines[record[0]]):
        return []
    starts = [record[0], *(index for index in record[1:] if lines[index].text == _HEADING)]
    # The first traceback precedes every message.
    first, *later = (_up_to_the_message(lines, *span) for span in pairwise([*starts, record.stop]))
    if not first[1:] or _MAY_BE_OUTERMOST.match(lines[first[1]].text):
        return list(first)
    # The task's own must follow, so it is the real one if nothing else could be it.
    own = [part for part in later if part[1:] and _RUNNER.match(lines[part[1]].text)]
    if not own and LIBRARY_FRAME.match(lines[first[1]].text):
        own = later
    return [*first, *(own[0] if len(own) == 1 else ())]


def _starts_a_traceback(line: Line) -> bool:
    return line.text == _HEADING or bool(_FRAME.match(line.text))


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
