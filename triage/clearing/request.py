"""What a person asked `triage clear` to do."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from triage.errors import UsageError
from triage.model import RecordedRuns, Subject

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)

Span = tuple[datetime, datetime]


@dataclass(frozen=True, kw_only=True)
class ChosenRuns:
    """Runs chosen by id or by logical date, whatever their state."""

    run_ids: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.run_ids or self.spans)


@dataclass(frozen=True, kw_only=True)
class ClearRequest:
    subjects: tuple[Subject, ...] = ()
    chosen: ChosenRuns = ChosenRuns()  # If empty, the runs that are broken.
    recorded: tuple[RecordedRuns, ...] = ()  # If given, only the runs in these ranges.
    downstream: bool = True
    recursive: bool = True
    force: bool = False
    wait: bool = False


def choose_runs(
    run_ids: list[str], dates: list[str], since: str | None, until: str | None
) -> ChosenRuns:
    spans = [_span("--date", day) for day in dates]
    if since is not None or until is not None:
        first = EARLIEST if since is None else _span("--since", since)[0]
        last = LATEST if until is None else _span("--until", until)[1]
        if first > last:
            raise UsageError("--since is later than --until")
        spans.append((first, last))
    return ChosenRuns(run_ids=tuple(run_ids), spans=tuple(spans))


def _span(flag: str, text: str) -> Span:
    """A date stands for its whole day. Both it and a time are in UTC unless they say otherwise."""
    try:
        try:
            day = date.fromisoformat(text)
            first, last = datetime.combine(day, time.min), datetime.combine(day, time.max)
        except ValueError:
            first = last = datetime.fromisoformat(text)
        first, last = (end if end.tzinfo else end.replace(tzinfo=UTC) for end in (first, last))
        if EARLIEST <= first <= LATEST:
            return first, last
    except ValueError:
        pass
    raise UsageError(f"{flag}: write {text!r} like 2026-12-30 or 2026-12-30T01:00")
