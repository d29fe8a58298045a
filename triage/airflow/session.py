"""Logged-in requests to Airflow's API, with a new login whenever the old one expires."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any, TypeVar

from triage.airflow.logins import Login, TryAnotherWay
from triage.errors import LoginError, LoginUnavailableError, ServerError, TriageError, UsageError
from triage.http import Http, Reply
from triage.redaction import redact
from triage.text import shorten

T = TypeVar("T")


class _RefusedError(LoginError):
    """These credentials were not accepted. Fresh ones may be."""


class _TurnedAwayError(ServerError):
    """Something in front of Airflow answered, as an identity proxy does to an expired token."""


class Session:
    """Safe to share between threads: when a token expires, one of them renews it for all.

    Each login is tried once between one accepted request and the next, however many threads are
    refused, so a wrong password cannot lock the account.
    """

    def __init__(self, http: Http, logins: Sequence[Login], refusal: str) -> None:
        """`refusal` says what it means if none of the logins is accepted."""
        self.http = http
        self._lock = Lock()
        self._logins = list(logins) or [dict]
        self._refusal = refusal
        self.hint_on_403 = ""
        self._headers: dict[str, str] = {}
        self._current = 0  # Logins are numbered from 1.
        self._last_accepted = 0
        self._failure: TriageError | None = None

    def json(self, method: str, path: str, parse: Callable[[Any], T], **request: Any) -> T:
        def read(reply: Reply) -> T:
            body = reply.json()
            try:
                return parse(body)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                reason = shorten(redact(f"{type(error).__name__}: {error}"), 120)
                message = f"{self.http.server} sent an unusable reply to {path} ({reason})"
                raise ServerError(message, status=reply.status) from None

        return self.send(method, path, read, **request)

    def send(
        self, method: str, path: str, read: Callable[[Reply], T], accept: str = "", **request: Any
    ) -> T:
        def checked(reply: Reply) -> T:
            if reply.status >= 300:
                raise self._error(reply, path)
            reply.refuse_web_page()
            if not path.endswith("/health"):  # That answers anyone.
                with self._lock:
                    self._last_accepted = max(self._last_accepted, login)
            return read(reply)

        self._replace(0)
        was_turned_away = False
        while True:
            with self._lock:
                login, headers = self._current, self._headers
            if accept:
                headers = headers | {"Accept": accept}
            try:
                return self.http.send(method, path, checked, headers=headers, **request)
            except _RefusedError:
                if not self._replace(login):
                    raise
            except _TurnedAwayError:
                # It may be meant for this path alone, so it earns one new login and ends no run.
                if was_turned_away or not self._replace(login):
                    raise
                was_turned_away = True

    def _replace(self, login: int) -> bool:
        """See that there is a newer login than this one. False if every way has been tried."""
        with self._lock:
            if self._failure:
                raise self._failure
            if login < self._current:
                return True
            failure: TriageError | None = None
            while self._current - self._last_accepted < len(self._logins):
                self._current += 1
                try:
                    self._headers = self._logins[(self._current - 1) % len(self._logins)]()
                    return True
                except TryAnotherWay as refusal:
                    failure = refusal.failure
                except (LoginError, UsageError) as error:
                    failure = error
                    break
                except ServerError as error:
                    failure = LoginUnavailableError(str(error))
                    break
            if not failure:
                return False
            # No other request may try again, nor pass it off as a gap in what was read.
            self._failure = failure
            raise failure

    def _error(self, reply: Reply, path: str) -> ServerError:
        server, status = self.http.server, reply.status
        try:
            body = reply.json()
        except ServerError as error:
            if status >= 400:
                raise
            return _TurnedAwayError(str(error), status=status)
        said = body if isinstance(body, dict) else {}
        detail = str(said.get("detail") or said.get("title") or said.get("error") or "")
        if status == 401 or (status == 403 and "JWT" in detail):
            return _RefusedError(f"{server} {self._refusal}", status=status)
        if status == 403 and reply.is_html:
            return _TurnedAwayError(
                f"{server} answered 403 with a web page in place of JSON: a single sign-on page "
                "or a proxy stands in front of the API",
                status=status,
            )
        if status == 403:
            message = f"{server} does not let this account use {path} (403){self.hint_on_403}"
        else:
            detail = shorten(" ".join(redact(detail).split()), 200)
            message = f"{server} answered {status} to {path}: {detail}"
        return ServerError(message.removesuffix(": "), status=status)
