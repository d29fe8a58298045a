"""Writes Airflow 3's structured log events out as the text that Airflow 2 would have logged."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import re2

_DECODER = json.JSONDecoder(strict=False)
_TEXT_FIELD = re2.compile(r'"(event|level|exc_type|exc_value)": ?"((?:[^"\\]|\\[^u]|\\u\w{4})*)')
# The other fields only say where the event came from.
_TELLING_FIELDS = ("signal_name", "exit_code", "detail", "error", "reason")


def parse_event(text: str) -> Mapping[str, Any] | None:
    """Return the event that `text` starts with, or as much of it as survived a cut."""
    try:
        event = _DECODER.raw_decode(text)[0]
    except (ValueError, RecursionError):
        event = _salvage(text)
    return event if isinstance(event, dict) and "event" in event else None


def parse_events(reply: str) -> list[Mapping[str, Any]]:
    """Return the events in a whole JSON reply; none if it is cut or is Airflow 2's."""
    try:
        document = _DECODER.decode(reply)
    except (ValueError, RecursionError):
        return []
    return _mappings(document.get("content") if isinstance(document, dict) else document)


def event_text(event: Mapping[str, Any]) -> str:
    """Return the event's message, with its exceptions as a Python traceback."""
    fields = [f"{name}={event[name]}" for name in _TELLING_FIELDS if event.get(name)]
    lines = [" ".join([str(event["event"]), *fields])]
    details = event.get("error_detail") or event.get("exception")
    if isinstance(details, str):
        lines.append(details)
    else:
        lines += _traceback(_mappings(details))
    return "\n".join(lines)


def _traceback(outermost_first: list[Mapping[str, Any]]) -> Iterator[str]:
    for depth, error in reversed(list(enumerate(outermost_first))):
        if members := _mappings(next(iter(_items(error.get("exceptions"))), None)):
            yield from _traceback(members)
            yield "The above exception was the direct cause of the following exception:"
        yield "Traceback (most recent call last):"
        for frame in _mappings(error.get("frames")):
            place = f'File "{frame.get("filename")}", line {frame.get("lineno")}'
            yield f"  {place}, in {frame.get('name')}"
        yield f"{error.get('exc_type')}: {error.get('exc_value') or ''}".removesuffix(": ")
        yield from map(str, _items(error.get("exc_notes")))
        if depth and error.get("is_cause"):
            yield "The above exception was the direct cause of the following exception:"
        elif depth:
            yield "During handling of the above exception, another exception occurred:"


def _mappings(value: object) -> list[Mapping[str, Any]]:
    return [each for each in _items(value) if isinstance(each, dict)]


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _salvage(text: str) -> dict[str, Any]:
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
