"""What a person asked `triage clear` to do."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from triage.airflow.facts import TaskKey
from triage.errors import UsageError
from triage.model import RecordedRuns, Subject
from triage.rules import matches

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)

Span = tuple[datetime, datetime]


@dataclass(frozen=True, kw_only=True)
class ChosenRuns:
    """Runs chosen by id or by logical date, whatever their state."""

    run_ids: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()
    resume: datetime | None = None  # What has run since then does not run again.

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
    exclude: tuple[str, ...] = ()  # Globs for a DAG, a task or `dag.task`.
    max_runs: int | None = None  # How many of the root's runs may be in flight at once.
    unattended: bool = False  # Nobody chose these tasks, so it leaves more alone.

    def excludes(self, task: TaskKey) -> bool:
        return any(is_named_by(glob, task) for glob in self.exclude)


def is_named_by(glob: str, task: TaskKey) -> bool:
    return matches([glob], [task.dag_id, str(task), *filter(None, [task.task_id])])


def choose_runs(
    run_ids: list[str], dates: list[str], since: str | None, until: str | None, resume: str | None
) -> ChosenRuns:
    spans = [_span("--date", day) for day in dates]
    if since is not None or until is not None:
        first = EARLIEST if since is None else _span("--since", since)[0]
        last = LATEST if until is None else _span("--until", until)[1]
        if first > last:
            raise UsageError("--since is later than --until")
        spans.append((first, last))
    if resume is not None and not (run_ids or spans):
        raise UsageError("--resume goes with --run, --date, --since or --until")
    resumed = None if resume is None else _span("--resume", resume)[0]
    return ChosenRuns(run_ids=tuple(run_ids), spans=tuple(spans), resume=resumed)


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
