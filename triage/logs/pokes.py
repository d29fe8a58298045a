"""Reads a sensor's wait from its log, the only place where Airflow gives it.

Only ids and dates are taken, so no free text from the log gets in this way.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from triage.airflow.facts import SensorTarget, SensorWait
from triage.airflow.parsing import IDENTIFIER
from triage.logs import is_a_log
from triage.logs.times import time_of

_HEAD_BYTES = 512 * 1024
_TAIL_BYTES = 128 * 1024
_FIRST_LINES = 200

_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_ESCAPED_QUOTE = re.compile(r"\\'|\\u0027|&#(?:39|x27);")
_POKE = re.compile(
    r"Poking for (?:tasks \[?(?P<tasks>[\w.,'(){} -]{1,65536}?)\]? in dag"
    r"|task_group '(?P<group>[\w.-]{1,250})' in dag|DAG)"
    rf" '?(?P<dag>[\w.-]{{1,250}})'? on (?P<dates>{_TIME}(?:,{_TIME})*)"
)
_SAW_FAILURE = re.compile(
    r"(?:Some of the external tasks|The external (?:task_group|DAG)) [^\n]{1,2000}? failed"
    r"|External job has failed"
)


def read_wait(chunks: Iterable[bytes], *, finished: bool) -> SensorWait:
    """The first poke is at the head of the log. How a finished sensor ended is at its tail."""
    head, tail = b"", b""
    for chunk in chunks:
        head += chunk[: _HEAD_BYTES - len(head)]
        tail = (tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if len(head) == _HEAD_BYTES and not finished:
            break
    # A format that wraps the message in JSON, HTML or a repr escapes its quotes.
    text = _ESCAPED_QUOTE.sub("'", head.decode(errors="replace"))
    target = next(filter(None, map(_target, _POKE.finditer(text))), None)
    if not target and not is_a_log([head]):
        return SensorWait()
    return SensorWait(
        began=next(filter(None, map(time_of, text.splitlines()[:_FIRST_LINES])), None),
        target=target,
        saw_failure=finished and bool(_SAW_FAILURE.search(tail.decode(errors="replace"))),
    )


def _target(poke: re.Match[str]) -> SensorTarget | None:
    try:
        dates = tuple(map(_moment, poke["dates"].split(",")))
    except ValueError:
        return None
    return SensorTarget(
        dag_id=poke["dag"],
        task_ids=tuple(IDENTIFIER.findall(poke["tasks"] or "")),
        group_id=poke["group"],
        dates=dates,
    )


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
