"""The lines that rules read, without the prefixes that containers and programs put on them."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from triage.logs.formats import TASK_FAILED
from triage.logs.kinds import known_phrase
from triage.logs.records import MAX_RECORDS, Record
from triage.model import CauseKind
from triage.settings import Pattern
from triage.text import Regex, printable

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?"
_DATE = r"\d{2,4}[-/]\d\d[-/]\d\d(?:T|,? )"
_STAMP = rf"(?:{_DATE})?{_TIME}"
_LEVELS = r"TRACE|DEBUG|INFO|NOTICE|HINWEIS|WARN|WARNING|ERROR|SEVERE|FATAL|CRITICAL"
_CONTAINER = Regex(r"\[[a-z][a-z0-9-]*\](?: logs)?:?(?: |$)|Container logs: ")
_DECORATION = Regex(
    r"(?:\[rank\d+\]: |\[0m|std(?:out|err): )*"
    rf"(?:\s*(?:\[{_STAMP}\]|{_STAMP})(?: - | |$))*"
    r"(?: *[|+] (?:Exception Group )?(Traceback \(most.*)|  +\| |E   +)?"
)
_BYTES = Regex(r"""b["'](.*?)(?:\\n)?["']$""")
# A program inside the task may relay another's output through its own logger.
_RELAYED = Regex(rf"(?:\{{\S+\}} )?({_LEVELS}) - |\[((?i:{_LEVELS})) *\] ")
_OWN_LEVEL = Regex(rf"(?:[^\s:]* +){{0,3}}?\[?({_LEVELS})\b|.*?\blevel=\"?(\w+)")
_ESCAPED_TRACE = Regex(r"Traceback \(most recent call last\):\\n|\\n(?:\\t| +)at [\w$]+\.")
_ESCAPED_BREAK = Regex(r"""\\+n(?:['"], b?['"])?""")
_LAST_CHUNKS = 80
_JSON_MESSAGE_FIELDS = ("msg", "message", "event", "error", "err", "exception", "exc_info")


class Line(NamedTuple):
    """One line of a log. It is not yet redacted."""

    text: str
    level: str  # This is Airflow's level, which may be "error" for anything on stderr.
    own_level: str  # This is the level that the program gave the line, if it gave one.
    continues: bool  # The line belongs to the message above.
    structured: bool = False  # Airflow 3 gave this frame or class in a field of its own.


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The lines that a rule takes for the cause.

    It holds their indexes and not their text, so that they can be redacted in their context.

    Attributes:
        indexes: The lines that state the error.
        trace: The lines of its stack trace.
        context: A label and more lines, which are quoted in brackets after the error.
        says_why: False if the lines say only that something failed.
        known_as: One name for an error that Airflow 2 and 3 word differently, to fingerprint.
        fault: Its name for the label, where its words would not give one.
        passed_over: Other lines that state an error, by which an older record may know it.
        pattern: The site's pattern that matched.
    """

    indexes: Sequence[int]
    kind: CauseKind = "unknown"
    exception: str | None = None
    trace: Sequence[int] = ()
    context: tuple[str, Sequence[int]] | None = None
    says_why: bool = True
    known_as: str | None = None
    fault: str | None = None
    passed_over: Sequence[Sequence[int]] = ()
    pattern: Pattern | None = None


def tidy(records: Iterable[Record]) -> list[Line]:
    """Return the non-blank lines, without prefixes and with escaped stack traces unfolded."""
    lines: deque[Line] = deque(maxlen=MAX_RECORDS)
    for record in _rejoined(records):
        text, own_level = _message(printable(record.text))
        for number, part in enumerate(_unfolded(text)):
            if part.strip():
                continues = record.continues or number > 0
                structured = record.structured and number == 0
                lines.append(Line(part.rstrip(), record.level, own_level, continues, structured))
    return _with_chunks_joined(list(lines))


def joined(lines: Sequence[Line], indexes: Iterable[int]) -> str:
    return " ".join(lines[index].text.strip() for index in indexes)


def announces_failure(line: Line) -> bool:
    """Return whether this is the line under which Airflow logs the task's exception."""
    is_airflows = line.level == "error" and not line.own_level
    return is_airflows and line.text.startswith((TASK_FAILED, "Top level error"))


def end_of_message(lines: Sequence[Line], first: int) -> int:
    """Return the index after the last line of the log message that starts at `first`."""
    return next(
        (index for index in range(first + 1, len(lines)) if not lines[index].continues), len(lines)
    )


def _with_chunks_joined(lines: list[Line]) -> list[Line]:
    """The SSH hook logs output as it arrives, so a line may be broken in the middle of a word."""
    start = max(0, len(lines) - _LAST_CHUNKS)
    if any("SSH operator error" in line.text for line in lines[start:]):
        for index in reversed(range(start + 1, len(lines))):
            above, line = lines[index - 1 : index + 1]
            whole = above.text + line.text
            is_broken = above.level == line.level and line.text[0].islower() and not line.continues
            parts_say = known_phrase(above.text) or known_phrase(line.text)
            if is_broken and not parts_say and known_phrase(whole):
                lines[index - 1 : index + 1] = [above._replace(text=whole)]
    return lines


def _rejoined(records: Iterable[Record]) -> Iterator[Record]:
    """Undo pprint, which breaks a long string in a pod's description into one for each line."""
    held: list[Record] = []
    for record in records:
        broken = held and held[-1].text.endswith((" '", "\\n'"))
        if broken and record.continues and record.text.lstrip().startswith("'"):
            held[-1] = held[-1]._replace(text=held[-1].text[:-1])
            held.append(record._replace(text=record.text.lstrip()[1:]))
        else:
            yield from _as_one(held)
            held = [record]
    yield from _as_one(held)


def _as_one(parts: list[Record]) -> list[Record]:
    if len(parts) < 2:
        return parts
    return [parts[0]._replace(text="".join(part.text for part in parts))]


def _message(text: str) -> tuple[str, str]:
    """Return the line without its prefixes, and the level that the program gave it."""
    container = _CONTAINER.match(text)
    if container and not _RELAYED.match(text):
        text = text[container.end() :]
    if text.startswith(("b'", 'b"')) and (undecoded := _BYTES.match(text)):
        text = undecoded.group(1).replace("\\'", "'")
    decoration = _DECORATION.match(text)
    text = decoration.group(1) or text[decoration.end() :]
    if text.startswith('{"') and (structured := _json_message(text)):
        return structured
    if relayed := _RELAYED.match(text):
        return text[relayed.end() :], relayed.group(relayed.lastindex).lower()
    level = _OWN_LEVEL.match(text[:200])
    return text, level.group(level.lastindex).lower() if level else ""


def _json_message(text: str) -> tuple[str, str] | None:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return None
    level = fields.get("level") or fields.get("severity") or fields.get("levelname")
    parts = [str(fields[name]) for name in _JSON_MESSAGE_FIELDS if fields.get(name)]
    if not (isinstance(level, str) and parts):
        return None
    return printable(": ".join(parts)), level.lower()


def _unfolded(text: str) -> Iterator[str]:
    """Give a stack trace that was quoted inside one line its own lines back."""
    if "\\n" in text and _ESCAPED_TRACE.search(text):
        text = _ESCAPED_BREAK.sub("\n", text).replace("\\t", "\t")
        text = text.replace('\\"', '"').replace("\\'", "'")
    if text.startswith(TASK_FAILED) and text[len(TASK_FAILED) :][:1].isalpha():
        # A log that Airflow 3's web UI downloads has no break before the exception.
        text = text.replace(TASK_FAILED, f"{TASK_FAILED}\n", 1)
    yield from text.split("\n", MAX_RECORDS)
