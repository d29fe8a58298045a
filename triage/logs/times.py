"""Reads the time of a log's line, whatever `log_format` or store wrote it."""

import re
from datetime import UTC, datetime

_TIME = r"\d{4}-\d\d-\d\d(?:T|,? )\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
# A time further into a line is part of its message, such as the date that a sensor awaits.
_AT_THE_START = re.compile(rf"\W{{0,3}}(?:[A-Za-z]+\W{{1,6}})?({_TIME})")
_IN_A_FIELD = re.compile(rf'(?<!\\)"(?:@?timestamp|asctime|time)": ?"({_TIME})')


def time_of(line: str) -> datetime | None:
    """Return when a line was logged, if it gives a valid time. One with no zone is in UTC."""
    match = _IN_A_FIELD.search(line) or _AT_THE_START.match(line)
    try:
        moment = datetime.fromisoformat(match[1].replace(", ", " ")) if match else None
    except ValueError:
        return None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)
