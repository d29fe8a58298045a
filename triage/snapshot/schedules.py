"""Counts the runs that a schedule makes."""

from datetime import datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import TypeAdapter, ValidationError

MOST_COUNTED = 10_000
_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}


def runs_between(schedule: str, timezone: str, first: datetime, last: datetime) -> int | None:
    """How many are due from `first`, itself one, to `last`. None for a custom timetable."""
    if last < first or schedule == "@once":
        return int(first <= last)
    try:
        interval = TypeAdapter(timedelta).validate_python(schedule)
        return min(MOST_COUNTED, (last - first) // interval + 1)
    except (ValidationError, ZeroDivisionError):
        pass
    try:
        later = CronSim(_PRESETS.get(schedule, schedule), first.astimezone(ZoneInfo(timezone)))
    except (CronSimError, ZoneInfoNotFoundError, ValueError):
        return None
    return 1 + sum(1 for _ in islice(takewhile(lambda due: due <= last, later), MOST_COUNTED - 1))
