"""The record: the last line of each of the bot's comments, which says what has been reported.

    [//]: # (triage-record v1 airflow=prod owner=ada task/ingest/load;runs=...;at=...;cause=...)

Markdown hides such a line. Readers skip keys that they do not know, so adding one needs no new
version. docs/reference/bug-life.md describes the format.
"""

import hashlib
import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, cast, get_args
from urllib.parse import quote, unquote

from triage.model import Finding, Scope, Subject

MARKER = "triage-record"
_LINE = re.compile(rf"\[//\]: # \({MARKER} v1 (airflow=\S+(?: \S+)*)\)")
_FLAGS = ("paused", "uncleared", "flaky", "reminded")
_PACKED_FROM = 4_000  # Longer lists of entries are compressed, so that an incident is one comment.
_LONGEST_UNPACKED = 5_000_000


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
    other_causes: tuple[str, ...] = ()  # Those of its other runs or map indexes.
    replaces: tuple[str, ...] = ()  # Older fingerprints in this bug, which these make exact.
    reason: str | None = None
    incident: str | None = None
    see: tuple[int, ...] = ()  # The bugs that it was said to share a cause with.
    paused: bool = False
    uncleared: bool = False  # It passes again, and red instances remain.
    flaky: bool = False
    reminded: bool = False  # This is the reminder that a fix left red runs.

    @property
    def causes(self) -> tuple[str, ...]:
        return (self.cause, *self.other_causes) if self.cause else self.other_causes


class Checkpoint(NamedTuple):
    """Of the bugs that were closed before this time, only these may still have red runs."""

    at: datetime
    unsettled: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Record:
    airflow: str
    address: tuple[str, ...] = ()  # Digests of its addresses, the one for links first.
    checkpoint: Checkpoint | None = None
    told: tuple[str, ...] = ()  # Digests of the accounts that this comment puts on CC.
    key: str | None = None  # Only in a description: the key that the bug was filed under.
    entries: tuple[Entry, ...] = ()
    recovered: bool = False  # Everything recorded before was seen to have recovered.
    mended: tuple[str, ...] = ()  # Digests of the subjects that have, where others have not.
    gone: bool = False  # What has not recovered is no longer listed in Airflow.
    escalated: bool = False
    waiting: tuple[str, ...] = ()  # In the first release's overflow bug: the keys that it lists.
    cleared: str | None = None  # A digest of what `triage clear` re-ran.
    tried: datetime | None = None  # `clear --fixed` has tried the fix that was marked at this time.
    retried: str | None = None  # A digest of what `clear --transient` re-ran.


def digest(*parts: object) -> str:
    """Return the short hash that keys and aliases are made of. Released bugs depend on it."""
    text = "\0".join(map(str, parts))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def subject_digest(subject: Subject) -> str:
    return digest(*subject)[:8]


def entry_for(finding: Finding) -> Entry:
    main = finding.cause.fingerprint if finding.cause else None
    others = (cause.fingerprint for cause in finding.causes if cause.fingerprint != main)
    dates = [occurrence.logical_date for occurrence in finding.occurrences] or [finding.since]
    return Entry(
        subject=finding.subject,
        owner=finding.owner,
        dag_id=finding.dag_id,
        first=min(dates),
        last=max(dates),
        at=finding.latest.replace(microsecond=0),
        try_number=min((occurrence.try_number for occurrence in finding.occurrences), default=0),
        cause=main,
        other_causes=tuple(filter(None, others)),
        reason=finding.reason,
        incident=finding.incident,
        paused=finding.paused,
        uncleared=finding.passing_again or finding.kind == "needs_clearing",
    )


def format_record(record: Record) -> str:
    checkpoint = record.checkpoint
    head = _pairs(
        airflow=record.airflow,
        address=record.address,
        checked=checkpoint and checkpoint.at,
        unsettled=checkpoint and checkpoint.unsettled,
        told=record.told,
        group=record.key,
        well=record.recovered,
        mended=record.mended,
        gone=record.gone,
        escalated=record.escalated,
        waiting=record.waiting,
        cleared=record.cleared,
        tried=record.tried,
        retried=record.retried,
    )
    words = [*head, format_entries(record.entries)]
    return f"[//]: # ({MARKER} v1 {' '.join(filter(None, words))})"


def format_entries(entries: Sequence[Entry]) -> str:
    words, owner = [], ""
    for entry in entries:
        if entry.owner != owner:  # It holds for the entries that follow.
            owner = entry.owner
            words.append(f"owner={_escape(owner)}")
        words.append(_format_entry(entry))
    if len(text := " ".join(words)) < _PACKED_FROM:
        return text
    return "packed=" + urlsafe_b64encode(zlib.compress(text.encode(), 9)).decode().rstrip("=")


def _format_entry(entry: Entry) -> str:
    fields = _pairs(
        dag=entry.dag_id != _usual_dag(entry.subject) and entry.dag_id,
        runs="..".join(dict.fromkeys(map(_stamp, (entry.first, entry.last)))),
        at=entry.at,
        tries=entry.try_number,
        cause=entry.cause,
        also=entry.other_causes,
        was=entry.replaces,
        reason=entry.reason,
        incident=entry.incident,
        see=entry.see,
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
    for word in _unpacked(found[1].split()):
        if "/" not in word.partition("=")[0]:
            head |= _values([word])
        elif entry := _parse_entry(word, head.get("owner", "")):
            entries.append(entry)
    checked = _moment_or_none(head.get("checked"))
    return Record(
        airflow=head["airflow"],
        address=_list(head.get("address")),
        checkpoint=Checkpoint(checked, _numbers(head.get("unsettled"))) if checked else None,
        told=_list(head.get("told")),
        key=head.get("group"),
        entries=tuple(entries),
        recovered="well" in head,
        mended=_list(head.get("mended")),
        gone="gone" in head,
        escalated="escalated" in head,
        waiting=_list(head.get("waiting")),
        cleared=head.get("cleared"),
        tried=_moment_or_none(head.get("tried")),
        retried=head.get("retried"),
    )


def _unpacked(words: list[str]) -> Iterator[str]:
    for word in words:
        if not word.startswith("packed="):
            yield word
            continue
        with suppress(ValueError, zlib.error):
            data = urlsafe_b64decode(word.removeprefix("packed=") + "==")
            yield from zlib.decompressobj().decompress(data, _LONGEST_UNPACKED).decode().split()


def _parse_entry(word: str, owner: str) -> Entry | None:
    path, *fields = word.split(";")
    values = _values(fields)
    try:
        scope, name, task_id, *_ = *map(unquote, path.split("/")), ""
        if scope not in get_args(Scope) or not name or bool(task_id) != (scope == "task"):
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
            other_causes=_list(values.get("also")),
            replaces=_list(values.get("was")),
            reason=values.get("reason"),
            incident=values.get("incident"),
            see=_numbers(values.get("see")),
            **{flag: flag in values for flag in _FLAGS},
        )
    except (KeyError, ValueError):  # BMO lets people edit comments.
        return None


def _usual_dag(subject: Subject) -> str | None:
    return None if subject.scope in ("file", "platform") else subject.name


def _pairs(**values: object) -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, datetime):
            value = _stamp(value)
        elif isinstance(value, tuple):
            value = ".".join(map(str, value))
        if value:
            yield key if value is True else f"{key}={_escape(str(value))}"


def _list(value: str | None) -> tuple[str, ...]:
    return tuple(filter(None, (value or "").split(".")))


def _numbers(value: str | None) -> tuple[int, ...]:
    return tuple(int(item) for item in _list(value) if re.fullmatch(r"[0-9]{1,9}", item))


def _values(pairs: list[str]) -> dict[str, str]:
    return {key: unquote(value) for key, _, value in (pair.partition("=") for pair in pairs)}


def _escape(text: str) -> str:
    # ASCII only, since Bugzilla 5.0 rewrites some characters.
    return quote(text, safe=":@", errors="replace")


def _stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%S.%f}".removesuffix(".000000") + "Z"


def _moment(stamp: str) -> datetime:
    moment = datetime.fromisoformat(stamp.removesuffix("Z")).replace(tzinfo=UTC)
    if not 100 < moment.year < 9900:  # Adding days to it could overflow.
        raise ValueError(stamp)
    return moment


def _moment_or_none(stamp: str | None) -> datetime | None:
    try:
        return _moment(stamp or "")
    except ValueError:
        return None
