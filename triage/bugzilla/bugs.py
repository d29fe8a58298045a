"""Bugs as the rest of the program sees them, and how to read them from any Bugzilla's JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from triage.bugzilla.api import Json

LONGEST_SUMMARY = 255
LONGEST_COMMENT = 65_535

BUG_FIELDS = [
    *("id", "summary", "product", "component", "status", "resolution", "dupe_of", "whiteboard"),
    *("alias", "groups", "type", "creator", "assigned_to", "creation_time", "last_change_time"),
    *("cc", "flags"),
]
COMMENT_FIELDS = ["creator", "creation_time", "text"]

Notify = Literal["assign", "cc", "needinfo"]

# Bugzilla may stamp the parts of one edit a moment apart.
_ONE_EDIT = timedelta(seconds=2)


@dataclass(frozen=True, kw_only=True)
class Comment:
    author: str  # In lower case, as are all accounts here.
    at: datetime
    text: str


@dataclass(frozen=True, kw_only=True)
class Change:
    """One field's part in an edit."""

    author: str
    at: datetime
    field: str
    removed: str
    added: str


@dataclass(frozen=True, kw_only=True)
class Needinfo:
    """A question that waits for its answer, on BMO."""

    id: int
    asked_by: str


@dataclass(frozen=True, kw_only=True)
class Update:
    """A comment, and what changes along with it."""

    comment: str
    cc: tuple[str, ...] = ()
    needinfo: str | None = None  # The account to ask.
    withdrawn: tuple[Needinfo, ...] = ()
    groups: tuple[str, ...] = ()  # All that the bug should be in, if they are to change.
    taken_off_cc: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Bug:
    """A bug. A search gives it with no comments or history, and `is_read` false."""

    id: int
    summary: str
    product: str
    component: str
    status: str
    resolution: str = ""
    duplicate_of: int | None = None
    whiteboard: str = ""
    aliases: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    is_request: bool = False  # Marked as an enhancement, where Bugzilla has such a type.
    creator: str
    assignee: str
    cc: tuple[str, ...] = ()
    needinfos: tuple[Needinfo, ...] = ()
    created: datetime
    changed: datetime
    is_read: bool = False
    comments: tuple[Comment, ...] = ()  # The first is the description.
    history: tuple[Change, ...] = ()

    @property
    def is_open(self) -> bool:
        return not self.resolution

    @property
    def description(self) -> str:
        return self.comments[0].text if self.comments else ""

    @property
    def resolved(self) -> datetime:
        """When a closed bug got its resolution. One that was filed closed has no such edit."""
        edits = (change.at for change in self.history if change.field == "resolution")
        return max(edits, default=self.created if self.is_read else self.changed)

    @property
    def resolved_by(self) -> str | None:
        authors = [change.author for change in self.history if change.field == "resolution"]
        return None if self.is_open else authors[-1] if authors else self.creator

    def ever_removed(self, field: str) -> set[str]:
        """Return the values that were at some time taken out of a list, such as `cc`."""
        removed = (change.removed for change in self.history if change.field == field)
        return {value for text in removed for value in text.lower().replace(",", " ").split()}

    @property
    def reopened(self) -> datetime | None:
        edits = (change for change in self.history if change.field == "resolution")
        return max((change.at for change in edits if not change.added), default=None)

    @property
    def has_unseen_change(self) -> bool:
        """Whether its last change is a private comment, or has not reached the replica yet."""
        seen = [comment.at for comment in self.comments] + [change.at for change in self.history]
        return not seen or self.changed > max(seen) + _ONE_EDIT


@dataclass(frozen=True, kw_only=True)
class NewBug:
    product: str
    component: str
    summary: str
    description: str
    alias: str
    groups: tuple[str, ...] = ()
    tier: int | None = None
    url: str = ""
    recipients: tuple[str, ...] = ()  # All get a CC. The first is also assigned or asked.
    notify: Notify = "cc"


def parse_bug(data: Json) -> Bug:
    alias = data.get("alias") or []  # A list on stock Bugzilla, a string or null on BMO.
    return Bug(
        id=int(data["id"]),
        summary=data["summary"],
        product=data["product"],
        component=data["component"],
        status=data["status"],
        resolution=data["resolution"] or "",
        duplicate_of=data.get("dupe_of"),
        whiteboard=data.get("whiteboard") or "",
        aliases=(alias,) if isinstance(alias, str) else tuple(alias),
        groups=tuple(data.get("groups") or ()),
        is_request=data.get("type") == "enhancement",
        creator=data["creator"].lower(),
        assignee=data["assigned_to"].lower(),
        cc=tuple(sorted(account.lower() for account in data.get("cc") or ())),
        needinfos=tuple(
            Needinfo(id=flag["id"], asked_by=flag["setter"].lower())
            for flag in data.get("flags") or ()
            if (flag["name"], flag["status"]) == ("needinfo", "?")
        ),
        created=_time(data["creation_time"]),
        changed=_time(data["last_change_time"]),
    )


def with_comments_and_history(bug: Bug, comments: Iterable[Json], edits: Iterable[Json]) -> Bug:
    return replace(
        bug,
        is_read=True,
        comments=tuple(
            Comment(
                author=comment["creator"].lower(),
                at=_time(comment["creation_time"]),
                text=comment["text"] or "",
            )
            for comment in comments
        ),
        history=tuple(
            Change(
                author=edit["who"].lower(),
                at=_time(edit["when"]),
                field=change["field_name"],
                removed=str(change.get("removed") or ""),
                added=str(change.get("added") or ""),
            )
            for edit in edits
            for change in edit["changes"]
        ),
    )


def _time(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
