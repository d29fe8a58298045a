"""The dates at which a schedule makes runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice, takewhile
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
_INTERVAL = TypeAdapter(timedelta)
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class Schedule:
    """A cron expression in a time zone, or a fixed interval that includes `known_date`."""

    rule: str | timedelta
    timezone: ZoneInfo
    known_date: datetime

    def after(self, moment: datetime) -> Iterator[datetime]:
        if isinstance(rule := self.rule, timedelta):
            passed = (moment - self.known_date) // rule
            return (self.known_date + number * rule for number in count(passed + 1))
        return (date.astimezone(UTC) for date in CronSim(rule, moment.astimezone(self.timezone)))

    def last_by(self, moment: datetime) -> datetime:
        """Return its latest date at or before the moment."""
        if isinstance(rule := self.rule, timedelta):
            return moment - (moment - self.known_date) % rule
        local = (moment + _SECOND).astimezone(self.timezone)
        return next(CronSim(rule, local, reverse=True), moment).astimezone(UTC)

    def has(self, date: datetime) -> bool:
        return next(self.after(date - _SECOND), None) == date

    def nearest(self, date: datetime) -> datetime:
        around = (self.last_by(date), *islice(self.after(date), 1))
        return min(around, key=lambda other: abs(other - date))


def parse_schedule(text: str, timezone: str, known_date: datetime) -> Schedule | None:
    """Return None for a custom timetable, whose dates only Airflow knows."""
    try:
        interval = _INTERVAL.validate_python(text)
        return Schedule(interval, ZoneInfo("UTC"), known_date) if interval > timedelta() else None
    except ValidationError:
        pass
    # With pendulum 2, Airflow gives the time zone's repr.
    name = timezone.removeprefix("Timezone('").removesuffix("')")
    try:
        schedule = Schedule(_PRESETS.get(text, text), ZoneInfo(name), known_date)
        schedule.after(known_date)
    except (CronSimError, ZoneInfoNotFoundError, ValueError):
        return None
    return schedule


def runs_between(schedule: str, timezone: str, first: datetime, last: datetime) -> int | None:
    """Count those due from `first`, itself one, to `last`. Return None for a custom timetable."""
    if last < first or schedule == "@once":
        return int(first <= last)
    if not (parsed := parse_schedule(schedule, timezone, first)):
        return None
    later = takewhile(lambda due: due <= last, parsed.after(first))
    return 1 + sum(1 for _ in islice(later, MOST_COUNTED - 1))
