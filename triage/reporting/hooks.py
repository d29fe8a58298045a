"""Calls the webhook and the heartbeat. Their URLs are secrets, down to the host."""

import re
from contextlib import closing
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from triage.errors import ServerError, TriageError
from triage.http import Http, Reply

_DEADLINE = timedelta(seconds=15)


def post_digest(url: SecretStr, digest: dict[str, Any]) -> None:
    """Post only once: a post whose reply was lost may be in the room already."""
    _call("the webhook", "POST", url, retry=False, json=digest)


def send_heartbeat(url: SecretStr) -> None:
    _call("the heartbeat URL", "GET", url, retry=True)


def _call(name: str, method: str, secret: SecretStr, **request: Any) -> None:
    url = secret.get_secret_value()
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc}"
    with closing(Http(name, origin, deadline=_DEADLINE, headers={"Accept": "*/*"})) as http:
        http.server = name
        try:
            http.send(method, url[len(origin) :], _require_success, **request)
        except TriageError as error:
            # What follows the first clause is the network's own account, which may name the host.
            raise ServerError(re.split(r": | \(", str(error))[0]) from None


def _require_success(reply: Reply) -> None:
    # The body and a redirect's target may both repeat the URL.
    if reply.status >= 300:
        raise ServerError(f"{reply.server} answered {reply.status}", status=reply.status)
