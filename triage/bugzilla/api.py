"""Sends single requests. It knows where each kind of Bugzilla takes the key, and its errors."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from typing import Any

from triage.errors import LoginError, ServerError, TransientError
from triage.http import Http, Reply
from triage.text import shorten

Json = dict[str, Any]


class Code(IntEnum):
    """Bugzilla's error codes. The HTTP status says less: a 401 is often not about the key."""

    NO_SUCH_OBJECT = 51
    NO_SUCH_ALIAS = 100
    NO_SUCH_BUG = 101
    HIDDEN_BUG = 102
    ALIAS_TAKEN = 103
    BAD_TRANSITION = 123
    ACCOUNT_DISABLED = 301
    WRONG_KEY = 306
    LOGIN_NEEDED = 410
    UNKNOWN_CC = 504
    OTHER = 32000
    SERVER_EXCEPTION = 100500


class Refusal(ServerError):
    """Bugzilla understood the request, refused it, and changed nothing."""

    def __init__(self, message: str, *, status: int, code: int) -> None:
        super().__init__(message, status=status)
        self.code = code


class Api:
    """Keeps the key out of URLs, which end up in access logs.

    BMO takes it in a header. Stock Bugzilla ignores that header and takes it only in a body, so
    there reads go through JSON-RPC.
    """

    def __init__(self, http: Http, api_key: str) -> None:
        self._http = http
        self._key = api_key
        self.has_key = bool(api_key)
        self._key_header = {"X-BUGZILLA-API-KEY": api_key} if api_key else {}
        self._rest = "/rest"

    @cached_property
    def is_bmo(self) -> bool:
        try:
            # The key is for a BMO that answers nothing to strangers.
            return "BMO" in self._get("/extensions", {}, "extensions")
        except Refusal as refusal:
            if refusal.code == Code.LOGIN_NEEDED:  # So the header was ignored.
                return False
            raise
        except ServerError as error:
            if error.status != 404 or self._rest != "/rest":
                raise
        self._rest = "/rest.cgi"  # /rest depends on a rewrite rule that not every site has.
        return self.is_bmo

    def read(self, method: str, path: str, params: Json, part: str | None) -> Any:
        """Call a JSON-RPC `method`, or on BMO get `path`, and return that `part` of the result.

        `{ids}` in the path takes the first of the parameter `ids`.
        """
        if self.is_bmo:
            if "{ids}" in path:
                first, *others = params["ids"]
                path, params = path.format(ids=first), params | {"ids": others}
            return self._get(path, params, part)
        login = {"Bugzilla_api_key": self._key} if self._key else {}
        envelope = {"method": method, "id": 1, "params": [params | login]}

        def result(reply: Reply) -> Any:
            if reply.status in (403, 404, 405):
                raise ServerError(
                    f"{reply.server} answered {reply.status} for /jsonrpc.cgi, which is the only "
                    "way to read stock Bugzilla without putting the API key in a URL",
                    status=reply.status,
                )
            return self._part(self._part(self._decode(reply), "result"), part)

        return self._http.send("POST", "/jsonrpc.cgi", result, json=envelope)

    def write(self, verb: str, path: str, body: Json, part: str, *, retry: bool = False) -> Any:
        """After a TransientError the write may or may not have been made."""
        return self._http.send(
            verb,
            self._rest + path,
            lambda reply: self._part(self._decode(reply), part),
            retry=retry,
            headers=self._key_header if self.is_bmo else {},
            json=body if self.is_bmo else body | {"api_key": self._key},
        )

    def _get(self, path: str, params: Mapping[str, Any], part: str | None) -> Any:
        query = dict(params)
        if "include_fields" in query:
            query["include_fields"] = ",".join(query["include_fields"])
        return self._http.send(
            "GET",
            self._rest + path,
            lambda reply: self._part(self._decode(reply), part),
            params=query,
            headers=self._key_header,
        )

    def _part(self, result: Any, part: str | None) -> Any:
        if part is None:
            return result
        if not isinstance(result, dict) or result.get(part) is None:
            raise TransientError(f"{self._http.server} sent a reply with no {part!r} in it")
        return result[part]

    def _decode(self, reply: Reply) -> Any:
        body = reply.json()
        error = body.get("error") if isinstance(body, dict) else None
        details = error if isinstance(error, dict) else body
        if error and isinstance(details.get("code"), int):
            raise self._error(details["code"], str(details.get("message") or ""), reply.status)
        if isinstance(error, str):  # BMO's list of blocked clients.
            raise ServerError(
                f"{reply.server} says: {self._without_key(error)}", status=reply.status
            )
        if reply.status >= 400:
            raise ServerError(
                f"{reply.server} answered {reply.status}, and not as Bugzilla's API does: "
                "check bugzilla.url",
                status=reply.status,
            )
        return body

    def _error(self, code: int, said: str, status: int) -> ServerError:
        server, message = self._http.server, self._without_key(said)
        if code in (Code.WRONG_KEY, Code.ACCOUNT_DISABLED):
            return LoginError(f"{server} refused bugzilla.api_key: {message}", status=status)
        if code == Code.LOGIN_NEEDED and not self._key:
            message = "it must be given a key, so set bugzilla.api_key to one of your own"
        if code == Code.SERVER_EXCEPTION or code < 0:  # Negative codes are its own faults.
            return TransientError(f"{server} had an internal error {message}".strip())
        return Refusal(f"{server} says: {message} (code {code})", status=status, code=code)

    def _without_key(self, message: str) -> str:
        """Return one short line without the key, of which an error can quote any part."""
        line = " ".join((message.replace(self._key, "[key]") if self._key else message).split())
        line = re.sub(r"\w{5,}", lambda word: "[key]" if word[0] in self._key else word[0], line)
        return shorten(line, 300)
