"""Bugzilla's part in `triage clear --bug`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import count, takewhile

from triage.bugzilla import Bugzilla
from triage.errors import ServerError, TransientError, UsageError
from triage.filing.confidentiality import Confidentiality
from triage.filing.groups import digest
from triage.filing.known import KnownBug, watches_of
from triage.filing.record import Record
from triage.filing.writing import Writer
from triage.http import pause
from triage.model import RecordedRuns
from triage.settings import Settings


def recorded_in(bugzilla: Bugzilla, bug_id: int, settings: Settings) -> tuple[RecordedRuns, ...]:
    """All that the bot has recorded in a bug, open or closed."""
    known = _read(bugzilla, bug_id, settings)
    recorded_runs = watches_of(entry for story in known.stories.values() for entry in story.entries)
    if not recorded_runs:
        raise UsageError(
            f"bug {bug_id} has no record of a failure from {known.account} for the Airflow named "
            f"{known.airflow!r}; name the DAG and the task instead"
        )
    return recorded_runs


def comment_cleared(
    bugzilla: Bugzilla,
    bug_id: int,
    cleared: Sequence[tuple[str, str, str]],
    confidential_dags: Iterable[str],
    settings: Settings,
    wording: Writer | None = None,
) -> bool:
    """Tell the bug which (DAG, task, run) were cleared. False if there was nothing new to say."""
    if not cleared:
        return False
    bugzilla.http.restart_deadline()  # `--wait` may have taken hours.
    confidential = frozenset(confidential_dags)
    unclear: TransientError | None = None
    for attempt in count(1):
        known = _read(bugzilla, bug_id, settings)
        may_name = settings.bugzilla.confidential_group in known.bug.groups
        record, text = _comment(cleared, frozenset() if may_name else confidential, settings)
        # The same clear after a further failure is news.
        since_a_failure = takewhile(lambda each: not each[1].entries, reversed(known.records))
        if any(said.cleared == record.cleared for _, said in since_a_failure):
            break
        if bugzilla.may_be_stale(known.bug, datetime.now(UTC)):
            raise ServerError(f"bug {bug_id} has just changed, and may already have this comment")
        try:
            bugzilla.comment(known.bug, text)
        except TransientError as error:
            unclear = error
            pause(error, attempt)
        else:
            return True
    return unclear is not None


def _comment(
    cleared: Sequence[tuple[str, str, str]], confidential: frozenset[str], settings: Settings
) -> tuple[Record, str]:
    hidden = [each for each in cleared if each[0] in confidential]
    public = [each for each in cleared if each[0] not in confidential]
    details = {task_id for _, task_id, _ in hidden} - {task_id for _, task_id, _ in public}
    confidentiality = Confidentiality(confidential, details, {dag_id for dag_id, _, _ in public})
    by_dag = defaultdict(list)
    for dag_id, task_id, run_id in dict.fromkeys(public):
        by_dag[dag_id].append((task_id, run_id))
    dags = [
        {
            "id": dag_id,
            "tasks": list(dict.fromkeys(t for t, _ in instances if confidentiality.scrub(t) == t)),
            "task_count": len({task_id for task_id, _ in instances}),
            "runs": sorted({run_id for _, run_id in instances}),
        }
        for dag_id, instances in by_dag.items()
    ]
    # Of the scrubbed names, since a hash of a name can be matched against guesses.
    shown = sorted({confidentiality.scrub(" ".join(each)) for each in public})
    record = Record(airflow=settings.airflow.name, cleared=digest(*shown, len(set(hidden))))
    return record, Writer(settings).text(
        "cleared",
        record,
        confidentiality,
        instance_count=len(set(cleared)),
        dags=dags,
        confidential=len({dag_id for dag_id, _, _ in hidden}),
    )


def _read(bugzilla: Bugzilla, bug_id: int, settings: Settings) -> KnownBug:
    account = bugzilla.account
    bug = bugzilla.get(bug_id)
    if bug is None:
        raise UsageError(f"{bugzilla.http.server} has no bug {bug_id}")
    return KnownBug(bug=bug, account=account, airflow=settings.airflow.name)
