"""A proxy on loopback that spoils some replies, as a struggling server and its network do."""

import socket
import struct
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import httpx

FAULTS = ("429", "500", "502", "503", "reset", "lost reply", "stall", "trickle", "cut", "html")
_HOP_BY_HOP = {"connection", "content-length", "content-encoding", "transfer-encoding"}
_LONGEST_HOLD_SECONDS = 120

Upstream = Callable[[httpx.Request], httpx.Response]


class FaultyProxy(ThreadingHTTPServer):
    """Spoils `rate` of the requests for which `affects` holds. Both may be changed as it runs."""

    request_queue_size = 128

    def __init__(self, upstream: Upstream, rate: float, faults: Sequence[str], seed: int) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = upstream
        self.rate = rate
        self.affects: Callable[[str], bool] = lambda path: True
        self.injected: Counter[str] = Counter()
        self.closing = threading.Event()
        self._faults = faults
        self._seed = seed
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def fault_for(self, path: str) -> str | None:
        """Seeded by the path and its count, so that the order of threads does not matter."""
        with self._lock:
            self._asked[path] += 1
            random = Random(f"{self._seed} {path} {self._asked[path]}")
            if not self.affects(path) or random.random() >= self.rate:
                return None
            self.injected[fault := random.choice(self._faults)] += 1
            return fault


class _Relay(BaseHTTPRequestHandler):
    server: FaultyProxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault_for(self.path.partition("?")[0])
        with suppress(OSError):  # The client has given up.
            if not self._refuse(fault):
                url = self.server.url + self.path
                request = httpx.Request(
                    self.command, url, headers=self.headers.items(), content=body
                )
                self._pass_on(self.server.upstream(request), fault)

    def _refuse(self, fault: str | None) -> bool:
        """The faults in which the server never sees the request."""
        if fault == "reset":
            self._reset()
        elif fault == "stall":
            self.server.closing.wait(_LONGEST_HOLD_SECONDS)
        elif fault == "html":
            self._send(200, [("Content-Type", "text/html")], b"<html>Back soon</html>")
        elif fault and fault.isdigit():
            self._send(int(fault), [("Retry-After", "0")], b"Try again")
        else:
            return False
        return True

    def _pass_on(self, response: httpx.Response, fault: str | None) -> None:
        content = response.read()
        headers = [each for each in response.headers.multi_items() if each[0] not in _HOP_BY_HOP]
        half = content[: len(content) // 2]
        if fault == "lost reply":
            self._reset()
        elif fault == "cut" and "application/json" in response.headers.get("content-type", ""):
            self._send(response.status_code, headers, half)
        elif fault == "cut":
            self._send(response.status_code, headers, half, length=len(content))
            self.close_connection = True
        elif fault == "trickle":
            self._send(response.status_code, headers, b"", length=len(content))
            for at in range(len(content)):
                if self.server.closing.wait(0.02):
                    break
                self.wfile.write(content[at : at + 1])
        else:
            length = response.headers.get("content-length", 0) if self.command == "HEAD" else 0
            self._send(response.status_code, headers, content, length=int(length))

    def _send(
        self, status: int, headers: list[tuple[str, str]], body: bytes, length: int = 0
    ) -> None:
        self.send_response_only(status)
        for name, value in [*headers, ("Content-Length", str(length or len(body)))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = _relay


@contextmanager
def faulty(
    upstream: Upstream | str, rate: float, faults: Sequence[str] = FAULTS, seed: int = 0
) -> Iterator[FaultyProxy]:
    """`upstream` is a function that answers requests, or the URL of a server on loopback."""
    with httpx.HTTPTransport() as transport:

        def forward(request: httpx.Request) -> httpx.Response:
            request.url = request.url.copy_with(port=httpx.URL(str(upstream)).port)
            return transport.handle_request(request)

        with FaultyProxy(upstream if callable(upstream) else forward, rate, faults, seed) as proxy:
            threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield proxy
            finally:
                proxy.closing.set()
                proxy.shutdown()
