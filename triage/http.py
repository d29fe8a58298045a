"""The one HTTP client set-up: timeouts, retries, limits and plain error messages."""

import json
import logging
import random
import ssl
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from triage.durations import format_duration
from triage.errors import LimitError, ServerError, TransientError, UsageError

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_REPLY_BYTES = 256 * 1024 * 1024
CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 60.0  # The longest that a server may send nothing.
REPLY_SECONDS = 300.0  # The longest that one reply may trickle in.
ATTEMPTS = 6
ATTEMPTS_BEFORE_FIRST_ANSWER = 3  # A wrong address should be reported at once.
FIRST_BACKOFF_SECONDS = 0.25
# Past their attempts, requests wait this long in all for a server to restart.
PATIENCE_SECONDS = 180.0
LONGEST_RETRY_AFTER_SECONDS = 120.0
GIVE_UP_AFTER = 8  # Requests in a row, to one part of a server, that were given up.

_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_MAX_ERROR_BYTES = 64 * 1024


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A response whose body has not been read yet."""

    server: str
    status: int
    headers: Mapping[str, str]
    chunks: Iterator[bytes]

    @property
    def is_html(self) -> bool:
        return "html" in self.headers.get("content-type", "")

    def body(self) -> bytes:
        limit = MAX_REPLY_BYTES if self.status < 400 else _MAX_ERROR_BYTES
        content = bytearray()
        for chunk in self.chunks:
            content += chunk
            if len(content) > limit:
                if self.status >= 400:
                    break
                raise LimitError(
                    f"a reply from {self.server} is over the limit of {limit >> 20} MiB"
                )
        return bytes(content)

    def refuse_web_page(self) -> None:
        """Fail if a proxy or a login service answered in place of the API."""
        if 300 <= self.status < 400:
            target = urlsplit(self.headers.get("location", ""))
            place = f"{target.scheme}://{target.hostname}" if target.hostname else ""
            raise ServerError(
                f"{self.server} redirects to {place}{target.path}: either the URL is not its final "
                "address, or a single sign-on page stands in front of the API",
                status=self.status,
            )
        if self.status < 300 and self.is_html:
            raise TransientError(
                f"{self.server} sent a web page in place of JSON: the URL may be wrong, or a "
                "single sign-on or maintenance page stands in front of the API",
                status=self.status,
            )

    def json(self) -> Any:
        """Return the body as JSON. An error page that does not claim to be JSON gives None."""
        self.refuse_web_page()
        try:
            return json.loads(self.body())
        except ValueError:
            if self.status >= 400 and "json" not in self.headers.get("content-type", ""):
                return None
            message = f"{self.server} sent a reply that is cut short or not JSON"
            raise TransientError(message, status=self.status) from None


class Http:
    """Requests to one server. Redirects are never followed, so credentials go nowhere else."""

    def __init__(
        self,
        name: str,
        base_url: str,
        *,
        deadline: timedelta | None = None,
        concurrency: int = 4,
        headers: Mapping[str, str] | None = None,
        ca_file: Path | None = None,
    ) -> None:
        self.base_url = base_url.rstrip("/")
        # This names the host alone, since the path of a webhook is its secret.
        self.server = f"{name} at {urlsplit(base_url).netloc}"
        self.requests = 0
        self._deadline = deadline
        self._answered = False
        self._given_up_in_a_row: Counter[str] = Counter()
        self._failing_since: float | None = None
        self._lock = Lock()
        self.restart_deadline()
        self._client = httpx.Client(
            headers={
                "User-Agent": "airflow-triage",
                "Accept": "application/json",
                **(headers or {}),
            },
            verify=_trust(ca_file) if base_url.lower().startswith("https") else _no_tls(),
            limits=httpx.Limits(max_connections=concurrency),
        )

    def close(self) -> None:
        self._client.close()

    def forget_cookies(self) -> None:
        self._client.cookies.clear()

    def restart_deadline(self) -> None:
        allowed = float("inf") if self._deadline is None else self._deadline.total_seconds()
        self._ends_at = time.monotonic() + allowed

    def send(
        self,
        method: str,
        path: str,
        read: Callable[[Reply], T],
        *,
        retry: bool = True,
        part: str = "",
        attempts_on_500: int | None = None,
        may_go_quiet: bool = False,
        **request: Any,
    ) -> T:
        """Send a request and return what `read` makes of the reply.

        A TransientError, from the network, a status such as 503, or `read`, is retried. Writes
        pass `retry=False`: their caller must look before it tries again. A `part`, such
        as a log store, can be down while the rest of the server works. `attempts_on_500` is for a
        path that is known to answer 500 for good. A stream that `may_go_quiet` ends there, with
        what it has sent.
        """
        if not retry:
            return self._attempt(method, path, read, request, may_go_quiet)
        if self._given_up_in_a_row[part] >= GIVE_UP_AFTER:
            what = f"{self.server} keeps failing{f' to serve {part}' if part else ''}"
            raise LimitError(f"{what}, so it was left alone")

        def should_stop(state: RetryCallState) -> bool:
            if attempts_on_500 and _last_error(state).status == 500:
                return state.attempt_number >= attempts_on_500
            return self._should_stop(state)

        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            wait=_backoff,
            stop=should_stop,
            reraise=True,
        )
        try:
            result: T = retrying(self._attempt, method, path, read, request, may_go_quiet)
        except TransientError as error:
            self._given_up_in_a_row[part] += not (attempts_on_500 and error.status == 500)
            raise
        self._given_up_in_a_row[part] = 0
        if retrying.statistics["attempt_number"] > ATTEMPTS:
            self._failing_since = None  # It is back, so its next restart gets the whole wait.
        return result

    def _should_stop(self, state: RetryCallState) -> bool:
        now = time.monotonic()
        if state.upcoming_sleep > min(LONGEST_RETRY_AFTER_SECONDS, self._ends_at - now):
            return True
        if not self._answered:
            return state.attempt_number >= ATTEMPTS_BEFORE_FIRST_ANSWER
        if state.attempt_number < ATTEMPTS:
            return False
        with self._lock:
            if self._failing_since is None:
                self._failing_since = state.start_time
                if now - state.start_time < PATIENCE_SECONDS:
                    patience = format_duration(timedelta(seconds=PATIENCE_SECONDS))
                    log.warning("%s; trying again for up to %s", _last_error(state), patience)
            return now - min(self._failing_since, state.start_time) >= PATIENCE_SECONDS

    def _seconds_left(self) -> float:
        left = self._ends_at - time.monotonic()
        if left <= 0 and self._deadline is not None:
            allowed = format_duration(self._deadline)
            raise LimitError(f"the deadline of {allowed} passed while waiting for {self.server}")
        return left

    def _attempt(
        self,
        method: str,
        path: str,
        read: Callable[[Reply], T],
        request: dict[str, Any],
        may_go_quiet: bool,
    ) -> T:
        left = self._seconds_left()
        timeout = httpx.Timeout(min(SILENCE_SECONDS, left), connect=min(CONNECT_SECONDS, left))
        with self._lock:
            self.requests += 1
        try:
            url = self.base_url + path
            with self._client.stream(method, url, timeout=timeout, **request) as response:
                status = response.status_code
                if status in _TRANSIENT_STATUSES:
                    self._answered = True
                    wait = response.headers.get("retry-after", "")
                    raise TransientError(
                        f"{self.server} answered {status} {httpx.codes.get_reason_phrase(status)}",
                        status=status,
                        retry_after=float(wait) if wait.isdecimal() else 0,
                    )
                self._accept_secure_cookies(response)
                is_open_ended = may_go_quiet and "content-length" not in response.headers
                chunks = self._timed(response.iter_bytes(), may_go_quiet=is_open_ended)
                reply = Reply(
                    server=self.server, status=status, headers=response.headers, chunks=chunks
                )
                result = read(reply)
                self._answered = True
                return result
        except httpx.TimeoutException:
            self._seconds_left()
            raise TransientError(f"{self.server} did not answer in time") from None
        except httpx.LocalProtocolError:
            # Its message would quote the header, which may be a credential.
            raise UsageError(f"a header for {self.server} is not valid") from None
        except httpx.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                hint = "for a private CA, set ca_file"
                raise ServerError(f"{self.server} is not trusted ({hint}): {error}") from None
            raise TransientError(f"cannot reach {self.server}: {error}") from None

    def _accept_secure_cookies(self, response: httpx.Response) -> None:
        """Inside a cluster, a server that marks its cookies for HTTPS is often reached by HTTP.

        They go back only to where they came from, the same way.
        """
        if response.url.scheme == "http" and "set-cookie" in response.headers:
            for cookie in list(self._client.cookies.jar):
                cookie.secure = False

    def _timed(self, chunks: Iterator[bytes], *, may_go_quiet: bool) -> Iterator[bytes]:
        began, has_sent = time.monotonic(), False
        try:
            for chunk in chunks:
                self._seconds_left()
                if time.monotonic() - began > REPLY_SECONDS:
                    limit = f"{REPLY_SECONDS:.0f}s"
                    raise TransientError(f"{self.server} took over {limit} for one reply")
                has_sent = has_sent or bool(chunk)
                yield chunk
        except httpx.ReadTimeout:
            if not (may_go_quiet and has_sent):
                raise


def retry_write(write: Callable[[], T], look_again: Callable[[TransientError], T | None]) -> T:
    """Make a write that must not be made twice, and return its result.

    After a TransientError the write may have been made. So this waits, which lets a slow write
    finish, and calls `look_again`. That returns the result if nothing is left to write, and None
    to have `write` called again. Its own errors are not retried.
    """
    unclear: TransientError | None = None
    for attempt in Retrying(
        retry=retry_if_exception_type(TransientError),
        wait=_write_backoff,
        stop=_should_stop_writing,
        reraise=True,
    ):
        if unclear and (result := look_again(unclear)) is not None:
            return result
        with attempt:
            try:
                return write()
            except TransientError as error:
                unclear = error
                raise
    raise AssertionError("tenacity raises the last error itself")


def _write_backoff(state: RetryCallState) -> float:
    """Unlike a read's, this wait is never near zero."""
    longest = FIRST_BACKOFF_SECONDS * 2.0**state.attempt_number
    return max(_retry_after(state), random.uniform(longest / 2, longest))


def _should_stop_writing(state: RetryCallState) -> bool:
    return state.attempt_number >= ATTEMPTS or _retry_after(state) > LONGEST_RETRY_AFTER_SECONDS


def _last_error(state: RetryCallState) -> TransientError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, TransientError), "nothing else is retried"
    return error


def _retry_after(state: RetryCallState) -> float:
    return _last_error(state).retry_after


def _backoff(state: RetryCallState) -> float:
    backoff = wait_random_exponential(multiplier=FIRST_BACKOFF_SECONDS, max=10)
    return max(_retry_after(state), backoff(state))


def _trust(ca_file: Path | None) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError:
            raise UsageError(f"ca_file: {ca_file} holds no certificate in PEM form") from None
    return context


def _no_tls() -> ssl.SSLContext:
    """Trust nobody: loading the public CAs takes longer than a quiet day's requests."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
