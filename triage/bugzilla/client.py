"""What the bot can ask of Bugzilla. Reads are retried; each write is sent once."""

import logging
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self
from urllib.parse import quote, urlsplit

from triage.bugzilla.api import Api, Code, Json, Refusal
from triage.bugzilla.bugs import (
    BUG_FIELDS,
    COMMENT_FIELDS,
    Bug,
    NewBug,
    Update,
    parse_bug,
    with_comments_and_history,
)
from triage.bugzilla.catalog import Catalog
from triage.bugzilla.queries import Query, Term, as_params, batches
from triage.errors import LoginError, ServerError
from triage.http import Http
from triage.settings import Settings
from triage.settings.sources import require

log = logging.getLogger(__name__)

_PAGE_SIZE = 5000
_LONGEST_LAG = timedelta(hours=1)
# What follows the site's root in an address from the browser or from API documentation.
_PAGE_PATH = re.compile(r"/(rest|home|bug/\d+|\d+|[^/]*\.cgi)(/.*)?$")


def connect(settings: Settings, *, needs_component: bool = True) -> "Bugzilla":
    """Check the settings and set up a client. No request is made yet."""
    place = ("product", "component") if needs_component else ()
    require(settings, "bugzilla", "url", "login", "api_key", *place)
    return _client(settings, is_for_writing=True)


def connect_to_read(settings: Settings) -> AbstractContextManager["Bugzilla | None"]:
    """Set up a client with anybody's key or none. It is None if no Bugzilla is set."""
    site = settings.bugzilla
    if site.url and not site.login:
        log.warning("Bugs are left out: set bugzilla.login to the account that files them.")
    return _client(settings) if site.url and site.login else nullcontext()


def _client(settings: Settings, *, is_for_writing: bool = False) -> "Bugzilla":
    site = settings.bugzilla
    assert site.url and site.login
    address = urlsplit(site.url)
    http = Http(
        "Bugzilla",
        f"{address.scheme}://{address.netloc}{_PAGE_PATH.sub('', address.path)}",
        deadline=settings.deadline,
        ca_file=site.ca_file,
    )
    api = Api(http, site.api_key.get_secret_value() if site.api_key else "")
    return Bugzilla(http, api, Catalog(api, site), site.login, is_for_writing=is_for_writing)


class Bugzilla:
    def __init__(
        self, http: Http, api: Api, catalog: Catalog, login: str, *, is_for_writing: bool = True
    ) -> None:
        self.http = http
        self.api = api
        self.catalog = catalog
        self.is_for_writing = is_for_writing
        self._login = login
        self.login = login.lower()  # The bot's account, whoever's key this client has.
        self._short_logins: dict[str, str] = {}  # By address, where the site has an emailsuffix.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def bug_url(self, bug_id: int) -> str:
        return f"{self.http.base_url}/show_bug.cgi?id={bug_id}"

    @cached_property
    def is_the_bot(self) -> bool:
        """Say whether Bugzilla confirms that the key is that of the bot's account."""
        if not self.api.has_key:
            return False
        if self._is_logged_in_as(self._login):
            return True
        try:  # Bugzilla compares letter case here and nowhere else.
            spellings = self.accounts([self._login], as_spelled_there=True) - {self._login}
        except Refusal:
            spellings = set()
        return any(map(self._is_logged_in_as, spellings))

    @property
    def account(self) -> str:
        """Return the bot's account, or raise unless the key is its own.

        A search with another key, or none, succeeds but misses restricted bugs.
        """
        if self.is_the_bot:
            return self.login
        raise self.wrong_key()

    def wrong_key(self) -> LoginError:
        return LoginError(
            f"{self.http.server} does not take bugzilla.api_key as the key of {self._login}: "
            "check bugzilla.login"
        )

    @cached_property
    def version(self) -> str:
        """Its version, as in `version 5.2` or `BMO 20250101.1`."""
        number = self.api.read("Bugzilla.version", "/version", {}, "version")
        return f"{'BMO' if self.api.is_bmo else 'version'} {number}"

    def own_groups(self) -> set[str]:
        """Return the groups that the bot's account is in."""
        asked = {"names": [self.account], "include_fields": ["groups"]}
        users = self.api.read("User.get", "/user", asked, "users")
        return {group["name"] for user in users for group in user.get("groups", ())}

    @property
    def any_group_may_read(self) -> bool:
        """Whether a second group widens a bug's audience, as it may on stock Bugzilla."""
        return not self.api.is_bmo

    def accounts(self, emails: Iterable[str], *, as_spelled_there: bool = False) -> set[str]:
        """Return those of the addresses that have an account which can log in."""
        asked = set(emails)
        if not self.api.has_key:  # Bugzilla does not tell strangers who has an account.
            return asked
        usable = self._usable_logins(asked)
        missing = [email.lower() for email in asked if email.lower() not in usable]
        if missing and not as_spelled_there and (suffix := self.email_suffix):
            short = self._usable_logins(email.removesuffix(suffix) for email in missing)
            self._short_logins |= {name + suffix: login for name, login in short.items()}
            usable = self._short_logins | usable
        found = {email for email in asked if email.lower() in usable}
        return {usable[email.lower()] for email in found} if as_spelled_there else found

    @cached_property
    def email_suffix(self) -> str:
        """Return the site's `emailsuffix`, which its logins leave out of people's addresses."""
        asked = {"match": [self._login], "include_fields": ["name", "email"]}
        users = self.api.read("User.get", "/user", asked, "users")
        suffixes = (user.get("email", "").removeprefix(user["name"]) for user in users)
        return str(next(suffixes, "")).lower()

    def _usable_logins(self, names: Iterable[str]) -> dict[str, str]:
        return {
            user["name"].lower(): user["name"]
            for batch in batches(sorted(filter(None, names)), "match")
            for user in self.api.read(
                "User.get",
                "/user",
                {"match": batch, "include_fields": ["name", "can_login"]},
                "users",
            )
            if user.get("can_login")
        }

    def _login_of(self, email: str) -> str:
        return self._short_logins.get(email, email)

    def search(self, query: Query) -> list[Bug]:
        """Return every match that the bot may see, without comments or history.

        Only an empty page proves the end, because a site may silently cap the size of each.
        """
        bugs: list[Bug] = []
        while True:
            last = bugs[-1].id if bugs else 0
            params: Json = as_params([*query, Term("bug_id", "greaterthan", str(last))])
            params |= {"order": "bug_id", "limit": _PAGE_SIZE, "include_fields": BUG_FIELDS}
            page = self.api.read("Bug.search", "/bug", params, "bugs")
            if not page:
                return bugs
            bugs += sorted(map(parse_bug, page), key=lambda bug: bug.id)
            if bugs[-1].id <= last:
                raise ServerError(f"{self.http.server} sends the same page of a search again")

    def read(self, bugs: Iterable[Bug]) -> list[Bug]:
        """Return the bugs with their comments and history."""
        by_id = {bug.id: bug for bug in bugs}
        whole = []
        for ids in batches(by_id, "ids"):
            wanted = {"ids": ids, "include_fields": COMMENT_FIELDS}
            comments = self.api.read("Bug.comments", "/bug/{ids}/comment", wanted, "bugs")
            histories = self.api.read("Bug.history", "/bug/{ids}/history", {"ids": ids}, "bugs")
            edits = {int(history["id"]): history["history"] for history in histories}
            if any(str(n) not in comments or n not in edits for n in ids):
                raise ServerError(f"{self.http.server} left out some of the bugs it was asked for")
            whole += [
                with_comments_and_history(by_id[n], comments[str(n)]["comments"], edits[n])
                for n in ids
            ]
        return whole

    def get(self, name: int | str, *, whole: bool = True) -> Bug | None:
        """Return the bug with this id or alias as it is now, which a search may not show yet.

        The result is None if there is no such bug. A hidden bug raises a Refusal.
        """
        fields = [*BUG_FIELDS, "comments", "history"] if whole and self.api.is_bmo else BUG_FIELDS
        params = {"ids": [quote(str(name), safe="")], "include_fields": fields}
        bug = None
        try:
            data, *_ = self.api.read("Bug.get", "/bug/{ids}", params, "bugs")
            bug = parse_bug(data)
            if "comments" in data and "history" in data:
                return with_comments_and_history(bug, data["comments"], data["history"])
            return self.read([bug])[0] if whole else bug
        except Refusal as refusal:
            if refusal.code not in (Code.NO_SUCH_ALIAS, Code.NO_SUCH_BUG):
                raise
            # Stock Bugzilla reads comments from a replica, which may not have the bug yet.
            return bug and with_comments_and_history(bug, (), ())

    def may_be_stale(self, bug: Bug, now: datetime) -> bool:
        """Whether `get` may have missed its newest comments. BMO gives them from the primary."""
        lacks_our_description = not bug.comments and bug.creator == self.login
        is_fresh = now - bug.changed < _LONGEST_LAG or lacks_our_description
        return bug.has_unseen_change and is_fresh and not self.api.is_bmo

    def create(self, bug: NewBug) -> int:
        bug = replace(bug, recipients=tuple(map(self._login_of, bug.recipients)))
        return int(self.api.write("POST", "/bug", self.catalog.fields_of(bug), "id"))

    def comment(self, bug: Bug, update: Update | str) -> None:
        fields = _fields_of(bug, update, self._login_of)
        if len(fields) > 1:
            self._update(bug, fields)
        else:
            text = fields["comment"]["body"]
            self.api.write("POST", f"/bug/{bug.id}/comment", {"comment": text}, "id")

    def reopen(self, bug: Bug, update: Update | str) -> bool:
        """Reopen it with a comment. False if a person's edit came first, and was kept."""
        try:
            return self._move(bug, update, {"status": self.catalog.status_to_reopen(bug.status)})
        except Refusal as refusal:
            if refusal.code != Code.BAD_TRANSITION:
                raise
        # This is all that an account without canconfirm may do with a bug that was never confirmed.
        return self._move(bug, update, {"status": "UNCONFIRMED"})

    def resolve(self, bug: Bug, update: Update | str) -> bool:
        """Resolve it with a comment. False if a person's edit came first, and was kept."""
        # On BMO a reporter may choose this resolution without any privilege, unlike FIXED.
        return self._move(bug, update, {"status": "RESOLVED", "resolution": "WORKSFORME"})

    def _move(self, bug: Bug, update: Update | str, fields: Json) -> bool:
        """Bugzilla has no mid-air check, but it does say what an edit overwrote."""
        changes = self._update(bug, fields | _fields_of(bug, update, self._login_of))
        removed = {name: change["removed"] for name, change in changes.items()}
        if not removed.get("resolution") or removed["resolution"] == bug.resolution:
            return True
        theirs = {name: removed.get(name) for name in ("status", "resolution", "dupe_of")}
        # It has no comment, so sending it twice does no harm.
        self._update(bug, {name: value for name, value in theirs.items() if value}, retry=True)
        return False

    def _update(self, bug: Bug, fields: Json, *, retry: bool = False) -> Json:
        updated, *_ = self.api.write("PUT", f"/bug/{bug.id}", fields, "bugs", retry=retry)
        return dict(updated["changes"])

    def _is_logged_in_as(self, login: str) -> bool:
        return bool(self.api.read("User.valid_login", "/valid_login", {"login": login}, None))


def _fields_of(bug: Bug, update: Update | str, login_of: Callable[[str], str]) -> Json:
    if isinstance(update, str):
        update = Update(comment=update)
    flags: list[Json] = [{"id": needinfo.id, "status": "X"} for needinfo in update.withdrawn]
    if update.needinfo:
        flags.append({"name": "needinfo", "status": "?", "requestee": login_of(update.needinfo)})
    groups = set(update.groups or bug.groups)
    fields = {
        "comment": {"body": update.comment},
        "cc": _list_edit(map(login_of, update.cc), update.taken_off_cc),
        "groups": _list_edit(groups - set(bug.groups), set(bug.groups) - groups),
        "flags": flags,
    }
    return {name: value for name, value in fields.items() if value}


def _list_edit(added: Iterable[str], removed: Iterable[str]) -> Json:
    edit = {"add": list(added), "remove": list(removed)}
    return {verb: items for verb, items in edit.items() if items}
