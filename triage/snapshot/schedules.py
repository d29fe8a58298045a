"""The dates at which a schedule makes runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count, islice, takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import TypeAdapter, ValidationError

from triage.grouping import grouped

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


def fitted_to(schedule: Schedule, dates: Sequence[datetime]) -> Schedule | None:
    """Return the schedule in a time zone that gives it these dates, or None if none does.

    Airflow 2 gives the server's time zone for every DAG, so only its runs show a DAG's own.
    """
    if all(map(schedule.has, dates)):
        return schedule
    elsewhere = (replace(schedule, timezone=zone) for zone in _time_zones(max(dates).year))
    return next((other for other in elsewhere if all(map(other.has, dates))), None)


@cache
def _time_zones(year: int) -> list[ZoneInfo]:
    """Return one zone for each way of setting the clocks in that year, the commonest first.

    Those with summer time come before all others, since advice that allows for it is the safer.
    """
    weeks = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(weeks=number) for number in range(52)]
    zones = map(ZoneInfo, sorted(available_timezones()))
    alike = grouped(zones, lambda zone: tuple(week.astimezone(zone).utcoffset() for week in weeks))
    order = sorted(alike, key=lambda offsets: (len(set(offsets)) == 1, -len(alike[offsets])))
    return [alike[offsets][0] for offsets in order]


def runs_between(schedule: str, timezone: str, first: datetime, last: datetime) -> int | None:
    """Count those due from `first`, itself one, to `last`. Return None for a custom timetable."""
    if last < first or schedule == "@once":
        return int(first <= last)
    if not (parsed := parse_schedule(schedule, timezone, first)):
        return None
    later = takewhile(lambda due: due <= last, (fitted_to(parsed, [first]) or parsed).after(first))
    return 1 + sum(1 for _ in islice(later, MOST_COUNTED - 1))
