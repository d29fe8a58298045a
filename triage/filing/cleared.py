"""Bugzilla's part in `triage clear --bug`."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import takewhile

from triage.bugzilla import Bugzilla
from triage.errors import ServerError, UsageError
from triage.filing.confidentiality import Confidentiality
from triage.filing.decisions import Wording
from triage.filing.known import KnownBug, runs_recorded_by
from triage.filing.record import Record, digest
from triage.http import retry_write
from triage.model import RecordedRuns
from triage.settings import Settings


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


def comment_cleared(
    bugzilla: Bugzilla,
    bug_id: int,
    cleared: Sequence[tuple[str, str, str]],
    confidential_dags: Iterable[str],
    settings: Settings,
    wording: Wording,
) -> bool:
    """Tell the bug which (DAG, task, run) were cleared. Return False if it knew already."""
    if not cleared:
        return False
    bugzilla.http.restart_deadline()  # `--wait` may have taken hours.
    task_instances, confidential = list(dict.fromkeys(cleared)), frozenset(confidential_dags)

    def comment_to_make() -> tuple[KnownBug, str] | None:
        known = _read(bugzilla, bug_id, settings)
        may_name = settings.bugzilla.confidential_group in known.bug.groups
        hidden_dags = frozenset() if may_name else confidential
        record, confidentiality = _record(task_instances, hidden_dags, settings)
        # The same clear after a further failure is news.
        latest_first = (earlier for _, earlier in reversed(known.records))
        since_a_failure = takewhile(lambda earlier: not earlier.entries, latest_first)
        if any(earlier.cleared == record.cleared for earlier in since_a_failure):
            return None
        if bugzilla.may_be_stale(known.bug, datetime.now(UTC)):
            raise ServerError(f"bug {bug_id} has just changed, and may already have this comment")
        return known, wording.cleared(task_instances, record, confidentiality)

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


def _record(
    cleared: list[tuple[str, str, str]], hidden_dags: frozenset[str], settings: Settings
) -> tuple[Record, Confidentiality]:
    public = [(dag, task, run) for dag, task, run in cleared if dag not in hidden_dags]
    hidden_tasks = {task for _, task, _ in cleared} - {task for _, task, _ in public}
    confidentiality = Confidentiality(hidden_dags, hidden_tasks, {dag for dag, _, _ in public})
    # The digest is of scrubbed names, since a hash of a name can be matched against guesses.
    names = sorted({confidentiality.scrub(" ".join(ids)) for ids in public})
    fingerprint = digest(*names, len(cleared) - len(public))
    return Record(airflow=settings.airflow.name, cleared=fingerprint), confidentiality


def _read(bugzilla: Bugzilla, bug_id: int, settings: Settings) -> KnownBug:
    account = bugzilla.account
    if not (bug := bugzilla.get(bug_id)):
        raise UsageError(f"{bugzilla.http.server} has no bug {bug_id}")
    url = bugzilla.bug_url(bug_id)
    return KnownBug(bug=bug, url=url, account=account, airflow=settings.airflow.name)
