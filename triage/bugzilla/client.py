"""What the bot can ask of Bugzilla. Reads are retried; each write is sent once."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self
from urllib.parse import quote, urlsplit

import httpx

from triage.bugzilla.catalog import Catalog
from triage.bugzilla.model import Bug, NewBug
from triage.bugzilla.parsing import BUG_FIELDS, COMMENT_FIELDS, parse_bug, with_past
from triage.bugzilla.queries import Query, Term, as_params, batches
from triage.bugzilla.wire import Code, Json, Refusal, Wire
from triage.errors import LoginError, ServerError
from triage.http import Http
from triage.settings import Settings
from triage.settings.sources import require

_PAGE = 5000
_LONGEST_LAG = timedelta(hours=1)
# What follows the site's root in an address from the browser or from API documentation.
_INSIDE_THE_SITE = re.compile(r"/(rest|home|bug/\d+|\d+|[^/]*\.cgi)(/.*)?$")


def connect(
    settings: Settings,
    transport: httpx.BaseTransport | None = None,
    *,
    needs_component: bool = True,
) -> "Bugzilla":
    """Check the settings and set up a client. No request is made yet."""
    place = ("product", "component") if needs_component else ()
    require(settings, "bugzilla", "url", "login", "api_key", *place)
    own = settings.bugzilla
    assert own.url and own.login and own.api_key
    address = urlsplit(own.url)
    http = Http(
        "Bugzilla",
        f"{address.scheme}://{address.netloc}{_INSIDE_THE_SITE.sub('', address.path)}",
        deadline=settings.deadline,
        ca_file=own.ca_file,
        transport=transport,
    )
    wire = Wire(http, own.api_key.get_secret_value())
    return Bugzilla(http, wire, Catalog(wire, own), own.login)


class Bugzilla:
    def __init__(self, http: Http, wire: Wire, catalog: Catalog, login: str) -> None:
        self.http = http
        self.wire = wire
        self.catalog = catalog
        self._login = login

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def bug_url(self, bug_id: int) -> str:
        return f"{self.http.base_url}/show_bug.cgi?id={bug_id}"

    @cached_property
    def account(self) -> str:
        """The bot's account in lower case, once Bugzilla has confirmed that the key is for it.

        A search that is not logged in succeeds, but misses every restricted bug.
        """
        if self._is_logged_in_as(self._login):
            return self._login.lower()
        try:  # Bugzilla compares letter case here and nowhere else.
            spellings = self.accounts([self._login], as_spelled_there=True) - {self._login}
        except Refusal:
            spellings = set()
        if any(map(self._is_logged_in_as, spellings)):
            return self._login.lower()
        raise LoginError(
            f"{self.http.server} does not take bugzilla.api_key as the key of {self._login}: "
            "check bugzilla.login"
        )

    @property
    def any_group_may_read(self) -> bool:
        """A second group widens a bug's audience, as is the default on stock Bugzilla."""
        return not self.wire.is_bmo

    def accounts(self, emails: Iterable[str], *, as_spelled_there: bool = False) -> set[str]:
        """Those of the addresses that have an account which can log in."""
        asked = set(emails)
        usable = {
            user["name"].lower(): user["name"]
            for batch in batches(sorted(email for email in asked if email), "match")
            for user in self.wire.read(
                "User.get",
                "/user",
                {"match": batch, "include_fields": ["name", "can_login"]},
                "users",
            )
            if user.get("can_login")
        }
        found = {email for email in asked if email.lower() in usable}
        return {usable[email.lower()] for email in found} if as_spelled_there else found

    def search(self, query: Query) -> list[Bug]:
        """Every match that the bot may see, without comments or history.

        Only an empty page proves the end, because a site may silently cap the size of each.
        """
        bugs: list[Bug] = []
        while True:
            last = bugs[-1].id if bugs else 0
            params: Json = as_params([*query, Term("bug_id", "greaterthan", str(last))])
            params |= {"order": "bug_id", "limit": _PAGE, "include_fields": BUG_FIELDS}
            page = self.wire.read("Bug.search", "/bug", params, "bugs")
            if not page:
                return bugs
            bugs += sorted(map(parse_bug, page), key=lambda bug: bug.id)
            if bugs[-1].id <= last:
                raise ServerError(f"{self.http.server} sends the same page of a search again")

    def read(self, bugs: Iterable[Bug]) -> list[Bug]:
        """Add their comments and history."""
        by_id = {bug.id: bug for bug in bugs}
        whole = []
        for ids in batches(by_id, "ids"):
            wanted = {"ids": ids, "include_fields": COMMENT_FIELDS}
            comments = self.wire.read("Bug.comments", "/bug/{ids}/comment", wanted, "bugs")
            histories = self.wire.read("Bug.history", "/bug/{ids}/history", {"ids": ids}, "bugs")
            edits = {int(each["id"]): each["history"] for each in histories}
            if any(str(each) not in comments or each not in edits for each in ids):
                raise ServerError(f"{self.http.server} left out some of the bugs it was asked for")
            whole += [with_past(by_id[n], comments[str(n)]["comments"], edits[n]) for n in ids]
        return whole

    def get(self, name: int | str, *, whole: bool = True) -> Bug | None:
        """The bug with this id or alias as it is now, which a search may not show yet.

        None if there is no such bug. A hidden one is a Refusal.
        """
        fields = [*BUG_FIELDS, "comments", "history"] if whole and self.wire.is_bmo else BUG_FIELDS
        params = {"ids": [quote(str(name), safe="")], "include_fields": fields}
        bug = None
        try:
            data, *_ = self.wire.read("Bug.get", "/bug/{ids}", params, "bugs")
            bug = parse_bug(data)
            if "comments" in data and "history" in data:
                return with_past(bug, data["comments"], data["history"])
            return self.read([bug])[0] if whole else bug
        except Refusal as refusal:
            if refusal.code not in (Code.NO_SUCH_ALIAS, Code.NO_SUCH_BUG):
                raise
            # Stock Bugzilla reads comments from a replica, which may not have the bug yet.
            return bug and with_past(bug, (), ())

    def may_be_stale(self, bug: Bug, now: datetime) -> bool:
        """Whether `get` may have missed its newest comments. BMO gives them from the primary."""
        lacks_our_description = not bug.comments and bug.creator == self._login.lower()
        is_fresh = now - bug.changed < _LONGEST_LAG or lacks_our_description
        return bug.has_unseen_change and is_fresh and not self.wire.is_bmo

    def create(self, bug: NewBug) -> int:
        return int(self.wire.write("POST", "/bug", self.catalog.fields_of(bug), "id"))

    def comment(self, bug: Bug, text: str, cc: Sequence[str] = ()) -> None:
        if cc:
            self._update(bug, {"comment": {"body": text}, "cc": {"add": list(cc)}})
        else:
            self.wire.write("POST", f"/bug/{bug.id}/comment", {"comment": text}, "id")

    def reopen(self, bug: Bug, text: str) -> bool:
        """Reopen it with a comment. False if a person's edit came first, and was kept."""
        try:
            return self._move(bug, text, {"status": self.catalog.status_to_reopen(bug.status)})
        except Refusal as refusal:
            if refusal.code != Code.BAD_TRANSITION:
                raise
        # All that an account without canconfirm may do with a bug that was never confirmed.
        return self._move(bug, text, {"status": "UNCONFIRMED"})

    def resolve(self, bug: Bug, text: str) -> bool:
        """Resolve it with a comment. False if a person's edit came first, and was kept."""
        # On BMO a reporter may choose this resolution without any privilege, unlike FIXED.
        return self._move(bug, text, {"status": "RESOLVED", "resolution": "WORKSFORME"})

    def _move(self, bug: Bug, text: str, fields: Json) -> bool:
        """Bugzilla has no mid-air check, but it does say what an edit overwrote."""
        changes = self._update(bug, fields | {"comment": {"body": text}})
        removed = {name: change["removed"] for name, change in changes.items()}
        if not removed.get("resolution") or removed["resolution"] == bug.resolution:
            return True
        theirs = {name: removed.get(name) for name in ("status", "resolution", "dupe_of")}
        # It has no comment, so sending it twice does no harm.
        self._update(bug, {name: value for name, value in theirs.items() if value}, retry=True)
        return False

    def _update(self, bug: Bug, fields: Json, *, retry: bool = False) -> Json:
        updated, *_ = self.wire.write("PUT", f"/bug/{bug.id}", fields, "bugs", retry=retry)
        return dict(updated["changes"])

    def _is_logged_in_as(self, login: str) -> bool:
        return bool(self.wire.read("User.valid_login", "/valid_login", {"login": login}, None))
