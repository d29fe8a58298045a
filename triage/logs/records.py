"""Decodes a task's log, in any form that Airflow 2 or 3 gives it, into a bounded list of lines."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import re2

from triage.logs.formats import AIRFLOWS_MESSAGE, TASK_FAILED, format_of
from triage.logs.window import Landmark, kept_blocks, last_bytes, pieces
from triage.text import Regex

MAX_RECORDS = 20_000
_ENDS_OF_MESSAGE = 1500  # This many lines are kept from each end of an enormous message.

_JSON_REPLY = re2.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*"(?:content|continuation_token)"\s*:|\[\s*\{\s*")'
)
_EVENT_START = Regex(r'\{\s*"(?:timestamp|event)"\s*:')
_CONTENT_STRING = Regex(r'(?s)"content"\s*:\s*"(?:\[\(.*?, \\?["\'])?')
_CONTENT_END = Regex(r'(?:\\?["\']\)\])?"\s*(?:,\s*"continuation_token".*\s*)?\}\s*$')
_ESCAPE = Regex(r"\\(u[0-9a-fA-F]{4}|x[0-9a-f]{2}|.)")

_DECODER = json.JSONDecoder(strict=False)
_TEXT_FIELD = Regex(r'"(event|level|exc_type|exc_value)": ?"((?:[^"\\]|\\[^u]|\\u\w{4})*)')
# An event's other fields only say where it came from.
_ERROR_FIELDS = ("signal_name", "exit_code", "detail", "error", "reason")
_FIELD_NAMES = {
    "event": ("message", "msg", "textPayload", "log"),
    "level": ("levelname", "level", "severity", "log.level"),
    "timestamp": ("asctime", "timestamp", "@timestamp", "time"),
    "exception": ("exc_info", "exc_text", "exception", "stack_trace", "traceback"),
}
_AIRFLOWS_ERROR = Regex(
    rf"{TASK_FAILED}|Top level error|Detected (?:zombie|a task instance)|Received SIGTERM\. Term"
    r"|Too many failed heartbeats|Heartbeat time limit|DagRun timed out|State of this instance"
    r"|Server indicated|Process (?:terminated by|exited abn|timed out)|(?:The e|E)xecutor.* report"
    r"|Task.* stuck in queued|Recorded pid|The recorded hostname|Task did not run|HTTP error: "
    r"|Pod Event: (?:Failed|BackOff)|\{.*(?i:error|message)|<\?xml|<html"
)
_DIRECT_CAUSE = "The above exception was the direct cause of the following exception:"
_WHILE_HANDLING = "During handling of the above exception, another exception occurred:"


class Record(NamedTuple):
    """One line of a log, without Airflow's prefix. It is not yet redacted."""

    text: str
    level: str = ""  # This is Airflow's level for the message, in lower case.
    continues: bool = False  # The line belongs to the message above.
    structured: bool = False  # Airflow 3 gave this frame or class in a field of its own.


def read_records(chunks: Iterable[bytes], landmarks: Sequence[Landmark] = ()) -> list[Record]:
    """Return the lines of the log's tail, and those around the last match of each landmark."""
    stream = pieces(chunks)
    first = next(stream)
    log = chain([first], stream)
    if _JSON_REPLY.match(first):
        lines = _lines_of_json_reply(*last_bytes(log))
    else:
        lines = (line for block in kept_blocks(log, landmarks) for line in _split(_text(block)))
    return _with_levels(list(deque(_records(lines), maxlen=MAX_RECORDS)))


def _records(lines: Iterable[str]) -> Iterator[Record]:
    entries = list(_entries(lines))
    log_format = format_of([entry for entry in entries if isinstance(entry, str)])
    level, after_a_prefix = "", False
    for line in entries:
        if not isinstance(line, str):
            yield from _event_records(line)
        elif prefixed := log_format.split(line):
            level, after_a_prefix = prefixed[0], True
            yield Record(prefixed[1], level)
        elif not after_a_prefix and line.startswith("{") and (event := _parse_event(line)):
            yield from _event_records(event)
        else:
            yield Record(line, level, continues=after_a_prefix)


def _entries(lines: Iterable[str]) -> Iterator[str | Mapping[str, Any]]:
    """Yield events and lines. Airflow 3 wraps a store's plain text in events with no level."""
    for line in lines:
        event = _parse_event(line) if line.startswith("{") and '"event"' in line else None
        if event is None:
            yield line
        elif event.keys() <= {"timestamp", "event"} and "\n" not in str(event["event"]):
            yield from _split(str(event["event"]))
        else:
            yield event


def _with_levels(records: list[Record]) -> list[Record]:
    """Where the format has no levels, give Airflow's own errors theirs."""
    if any(record.level for record in records) or not any(
        AIRFLOWS_MESSAGE.match(record.text) for record in records
    ):
        return records
    # In bare text nothing shows where a message ends, except that Airflow starts another.
    is_bare = not any(record.continues for record in records)
    level, in_traceback, levelled = "info", False, []
    for record in records:
        if AIRFLOWS_MESSAGE.match(record.text):
            in_traceback = is_bare and record.text.startswith(TASK_FAILED)
        elif in_traceback or record.continues:
            levelled.append(record._replace(level=level, continues=True))
            continue
        level = "error" if _AIRFLOWS_ERROR.match(record.text) else "info"
        levelled.append(record._replace(level=level, continues=False))
    return levelled


def _lines_of_json_reply(tail: bytes, whole: bool) -> Iterator[str]:
    """Read `{"content": ...}`, of which a large one has only its tail left."""
    text = _text(tail)
    if events := whole and _parse_events(text):
        yield from map(json.dumps, events)
    elif starts := [match.start() for match in _EVENT_START.finditer(text)]:
        yield from (text[start:end] for start, end in pairwise([*starts, len(text)]))
    elif (opening := _CONTENT_STRING.search(text)) or not whole:
        content = _CONTENT_END.sub("", text[opening.end() :] if opening else text)
        # Airflow 2 puts the repr of its log in the string, so it is escaped twice.
        lines = _split(_ESCAPE.sub(_unescape, _ESCAPE.sub(_unescape_ascii, content)))
        yield from lines if whole else lines[1:]


def _unescape(match: Any) -> str:
    code: str = match.group(1)
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)


def _unescape_ascii(match: Any) -> str:
    """Leave other characters to the second pass: RE2 cannot read half a surrogate pair."""
    character = _unescape(match)
    return character if character.isascii() else str(match.group())


def _text(raw: bytes) -> str:
    return raw.decode("utf-8-sig", errors="replace")


def _split(text: str) -> list[str]:
    """Split on line ends only: `splitlines` would break a JSON record at a form feed or U+2028."""
    encodable = text.encode(errors="ignore")
    return [line.decode() for line in encodable.splitlines() if line.strip()]


def _parse_event(text: str) -> Mapping[str, Any] | None:
    """Return the event that `text` starts with, or as much of it as survived a cut."""
    try:
        event = _DECODER.raw_decode(text)[0]
    except (ValueError, RecursionError):
        event = _salvage(text)
    if not isinstance(event, dict) or "event" in event:
        return event if isinstance(event, dict) else None
    # Other JSON formatters have their own names for the same fields.
    renamed = {
        ours: next((event[name] for name in theirs if event.get(name) is not None), None)
        for ours, theirs in _FIELD_NAMES.items()
    }
    is_a_record = renamed["event"] is not None and (renamed["level"] or renamed["timestamp"])
    return renamed if is_a_record else None


def _parse_events(reply: str) -> list[Mapping[str, Any]]:
    """Return the events in a whole JSON reply. One that is cut, or is Airflow 2's, has none."""
    try:
        document = _DECODER.decode(reply)
    except (ValueError, RecursionError):
        return []
    return _mappings(document.get("content") if isinstance(document, dict) else document)


def _event_records(event: Mapping[str, Any]) -> list[Record]:
    """Return a JSON event as Airflow 2 would have logged it, with a Python traceback."""
    fields = [f"{name}={event[name]}" for name in _ERROR_FIELDS if event.get(name)]
    parts = [(" ".join([str(event["event"]), *fields]), False)]
    details = event.get("error_detail") or event.get("exception")
    if isinstance(details, list) and all(isinstance(part, str) for part in details):
        details = "\n".join(details)
    if isinstance(details, str):
        parts.append((details, False))
    else:
        parts += _traceback(_mappings(details))
    level = str(event.get("level") or "").lower()
    records = [
        Record(text, level, continues=True, structured=structured and number == 0)
        for part, structured in parts
        for number, text in enumerate(_split(part))
    ] or [Record("", level)]
    del records[_ENDS_OF_MESSAGE:-_ENDS_OF_MESSAGE]
    return [records[0]._replace(continues=False), *records[1:]]


def _traceback(outermost_first: list[Mapping[str, Any]]) -> Iterator[tuple[str, bool]]:
    """Yield each part of the traceback, and whether it starts with a frame or a class."""
    for depth, error in reversed(list(enumerate(outermost_first))):
        if members := _mappings(next(iter(_items(error.get("exceptions"))), None)):
            yield from _traceback(members)
            yield _DIRECT_CAUSE, False
        yield "Traceback (most recent call last):", True
        for frame in _mappings(error.get("frames")):
            place = f'File "{frame.get("filename")}", line {frame.get("lineno")}'
            yield f"  {place}, in {frame.get('name')}", True
        yield f"{error.get('exc_type')}: {error.get('exc_value') or ''}".removesuffix(": "), True
        yield from ((str(note), False) for note in _items(error.get("exc_notes")))
        if depth:
            yield _DIRECT_CAUSE if error.get("is_cause") else _WHILE_HANDLING, False


def _mappings(value: object) -> list[Mapping[str, Any]]:
    return [item for item in _items(value) if isinstance(item, dict)]


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _salvage(text: str) -> dict[str, Any]:
    """Return the text fields of an event that is no longer valid JSON."""
    event: dict[str, Any] = {"error_detail": []}
    for name, escaped in _TEXT_FIELD.findall(text):
        try:
            value = _DECODER.decode(f'"{escaped}"')
        except ValueError:
            value = escaped
        if name == "exc_type":
            event["error_detail"].append({name: value})
        elif name == "exc_value" and event["error_detail"]:
            event["error_detail"][-1][name] = value
        else:
            event.setdefault(name, value)
    return event
