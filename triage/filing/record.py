"""The record: the last line of each of the bot's comments, which says what has been reported.

    [//]: # (triage-record v1 airflow=prod owner=ada task/ingest/load;runs=...;at=...;cause=...)

Markdown hides such a line. Readers skip keys that they do not know, so adding one needs no new
version. docs/reference/bug-life.md describes the format.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast, get_args
from urllib.parse import quote, unquote

from triage.model import Finding, Scope, Subject

MARKER = "triage-record"
_LINE = re.compile(rf"\[//\]: # \({MARKER} v1 (airflow=\S+(?: \S+)*)\)")
_FLAGS = ("paused", "uncleared", "flaky")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What one comment said of one subject."""

    subject: Subject
    owner: str
    dag_id: str | None
    first: datetime  # The range of its runs' dates.
    last: datetime
    at: datetime  # The latest failure, in whole seconds.
    try_number: int = 0  # The fewest among its runs. A clear makes it rise.
    cause: str | None = None  # The fingerprint.
    reason: str | None = None
    paused: bool = False
    uncleared: bool = False  # It passes again, and red instances remain.
    flaky: bool = False


@dataclass(frozen=True, kw_only=True)
class Record:
    airflow: str
    key: str | None = None  # Only in a description: the key that the bug was filed under.
    entries: tuple[Entry, ...] = ()
    recovered: bool = False  # Everything recorded before was seen to have recovered.
    waiting: tuple[str, ...] = ()  # In the overflow bug: the bundles that it lists.
    cleared: str | None = None  # A digest of what `triage clear` re-ran.


def digest(*parts: object) -> str:
    """Return the short hash that keys and aliases are made of. Released bugs depend on it."""
    text = "\0".join(map(str, parts))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def entry_for(finding: Finding) -> Entry:
    dates = [occurrence.logical_date for occurrence in finding.occurrences] or [finding.since]
    return Entry(
        subject=finding.subject,
        owner=finding.owner,
        dag_id=finding.dag_id,
        first=min(dates),
        last=max(dates),
        at=finding.latest.replace(microsecond=0),
        try_number=min((occurrence.try_number for occurrence in finding.occurrences), default=0),
        cause=finding.cause.fingerprint if finding.cause else None,
        reason=finding.reason,
        paused=finding.paused,
        uncleared=finding.passing_again or finding.kind == "needs_clearing",
    )


def format_record(record: Record) -> str:
    words = list(
        _pairs(
            airflow=record.airflow,
            group=record.key,
            well=record.recovered,
            waiting=".".join(record.waiting),
            cleared=record.cleared,
        )
    )
    owner = ""
    for entry in record.entries:
        if entry.owner != owner:  # It holds for the entries that follow.
            owner = entry.owner
            words.append(f"owner={_escape(owner)}")
        words.append(format_entry(entry))
    return f"[//]: # ({MARKER} v1 {' '.join(words)})"


def format_entry(entry: Entry) -> str:
    fields = _pairs(
        dag=entry.dag_id != _usual_dag(entry.subject) and entry.dag_id,
        runs="..".join(dict.fromkeys(map(_stamp, (entry.first, entry.last)))),
        at=_stamp(entry.at),
        tries=entry.try_number,
        cause=entry.cause,
        reason=entry.reason,
        **{flag: getattr(entry, flag) for flag in _FLAGS},
    )
    return ";".join(["/".join(map(_escape, entry.subject)).removesuffix("/"), *fields])


def parse_record(comment: str) -> Record | None:
    """Read a comment's record. Only the last line counts, and quoted text is never last."""
    found = _LINE.fullmatch(comment.rstrip().rpartition("\n")[2])
    if not found:
        return None
    head: dict[str, str] = {}
    entries = []
    for word in found[1].split():
        if "/" not in word:
            head |= _values([word])
        elif entry := _parse_entry(word, head.get("owner", "")):
            entries.append(entry)
    return Record(
        airflow=head["airflow"],
        key=head.get("group"),
        entries=tuple(entries),
        recovered="well" in head,
        waiting=tuple(filter(None, head.get("waiting", "").split("."))),
        cleared=head.get("cleared"),
    )


def _parse_entry(word: str, owner: str) -> Entry | None:
    path, *fields = word.split(";")
    values = _values(fields)
    try:
        scope, name, task_id, *_ = *map(unquote, path.split("/")), ""
        if scope not in get_args(Scope):
            return None
        subject = Subject(cast(Scope, scope), name, task_id)
        runs = values["runs"].split("..")
        return Entry(
            subject=subject,
            owner=owner,
            dag_id=values.get("dag", _usual_dag(subject)),
            first=_moment(runs[0]),
            last=_moment(runs[-1]),
            at=_moment(values["at"]),
            try_number=int(values.get("tries", 0)),
            cause=values.get("cause"),
            reason=values.get("reason"),
            **{flag: flag in values for flag in _FLAGS},
        )
    except (KeyError, ValueError):  # BMO lets people edit comments.
        return None


def _usual_dag(subject: Subject) -> str | None:
    return None if subject.scope in ("file", "platform") else subject.name


def _pairs(**values: object) -> Iterator[str]:
    for key, value in values.items():
        if value:
            yield key if value is True else f"{key}={_escape(str(value))}"


def _values(pairs: list[str]) -> dict[str, str]:
    return {key: unquote(value) for key, _, value in (pair.partition("=") for pair in pairs)}


def _escape(text: str) -> str:
    # ASCII only, since Bugzilla 5.0 rewrites some characters.
    return quote(text, safe=":@", errors="replace")


def _stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%S.%f}".removesuffix(".000000") + "Z"


def _moment(stamp: str) -> datetime:
    return datetime.fromisoformat(stamp.removesuffix("Z")).replace(tzinfo=UTC)
