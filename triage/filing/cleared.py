"""Bugzilla's part in `triage clear`: what a bug records, and the comment that it gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile
from typing import Protocol

from triage.bugzilla import Bugzilla
from triage.errors import ServerError, UsageError
from triage.filing.confidentiality import Confidentiality
from triage.filing.known import KnownBug, runs_recorded_by
from triage.filing.reading import no_bugs_yet
from triage.filing.record import Record, digest, parse_record
from triage.http import retry_write
from triage.model import Message, RecordedRuns
from triage.settings import Settings

_FINISHED = "finished"  # In place of a digest: all that `--fixed` re-ran is green.


class ClearWording(Protocol):
    def cleared(
        self,
        task_instances: list[tuple[str, str, str]],
        record: Record,
        confidentiality: Confidentiality,
        *,
        by: str | None = None,
        notes: Sequence[Message] = (),
        is_bmo: bool = True,
    ) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Cleared:
    """What to tell a bug."""

    instances: Sequence[tuple[str, str, str]] = ()  # Each is (DAG, task, run).
    by: str | None = None
    notes: Sequence[Message] = ()  # Why, and how it ended.
    fixed_at: datetime | None = None  # The fix that this was for.
    is_finished: bool = False


def recorded_in(bugzilla: Bugzilla, bug_id: int, settings: Settings) -> tuple[RecordedRuns, ...]:
    """Return all the runs that the bot has recorded in a bug, whether it is open or closed."""
    known = _read(bugzilla, bug_id, settings)
    runs = runs_recorded_by(e for history in known.histories.values() for e in history.entries)
    if not runs:
        raise UsageError(
            f"bug {bug_id} has no record of a failure from {known.account} for the Airflow named "
            f"{known.airflow!r}; name the DAG and the task instead"
        )
    return runs


def is_finished(known: KnownBug) -> bool:
    """Say whether it has been told that all is green since it was last marked FIXED."""
    return any(r.cleared == _FINISHED and r.tried == known.fixed_at for _, r in known.records)


def was_tried(known: KnownBug) -> bool:
    return any(record.tried and record.tried == known.fixed_at for _, record in known.records)


def comment_cleared(
    bugzilla: Bugzilla,
    bug_id: int,
    cleared: Cleared,
    confidentiality: Confidentiality,
    settings: Settings,
    wording: ClearWording,
) -> bool:
    """Tell the bug what was cleared. Return False if it knew already."""
    bugzilla.http.restart_deadline()  # `--wait` may have taken hours.
    instances = list(dict.fromkeys(cleared.instances))

    def comment_to_make() -> tuple[KnownBug, str] | None:
        known = _read(bugzilla, bug_id, settings)
        may_name = settings.bugzilla.confidential_group in known.bug.groups
        hiding = Confidentiality() if may_name else confidentiality
        record = Record(
            airflow=settings.airflow.name,
            address=known.address.digests,
            cleared=_FINISHED if cleared.is_finished else _digest(instances, cleared.notes, hiding),
            tried=cleared.fixed_at,
        )
        # Anybody's comment counts here. The same clear after a further failure is news.
        latest_first = filter(None, (parse_record(c.text) for c in reversed(known.bug.comments)))
        since_a_failure = takewhile(lambda earlier: not earlier.entries, latest_first)
        if any((r.cleared, r.tried) == (record.cleared, record.tried) for r in since_a_failure):
            return None
        if bugzilla.may_be_stale(known.bug, datetime.now(UTC)):
            raise ServerError(f"bug {bug_id} has just changed, and may already have this comment")
        return known, wording.cleared(
            instances,
            record,
            hiding,
            by=cleared.by,
            notes=cleared.notes,
            is_bmo=bugzilla.api.is_bmo,
        )

    if not (comment := comment_to_make()):
        return False

    def send() -> bool:
        assert comment
        known, text = comment
        bugzilla.comment(known.bug, text)
        return True

    def look_again(_: Exception) -> bool | None:
        nonlocal comment
        comment = comment_to_make()
        return None if comment else True

    return retry_write(send, look_again)


def _digest(
    instances: list[tuple[str, str, str]], notes: Sequence[Message], hiding: Confidentiality
) -> str:
    """It is of public names alone, since a hash of a name can be matched against guesses."""
    public = [i for i in instances if not (hiding.names_a_dag(i[0]) or hiding.hides_task(*i[:2]))]
    names = sorted({hiding.scrub(" ".join(ids)) for ids in public})
    return digest(*names, len(instances) - len(public), *(note.code for note in notes))


def _read(bugzilla: Bugzilla, bug_id: int, settings: Settings) -> KnownBug:
    known = no_bugs_yet(bugzilla, settings, datetime.now(UTC))
    if not (bug := bugzilla.get(bug_id)):
        raise UsageError(f"{bugzilla.http.server} has no bug {bug_id}")
    return known.understand(bug)
