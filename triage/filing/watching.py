"""Which recorded runs are looked up in Airflow, however old they are.

Those of open bugs always are. Those of a fixed bug are until they have been seen green. Saying so
in each fixed bug would cost its owner a mail, so every record that the bot writes anyway carries a
checkpoint: the closed bugs that are not green yet. A year of bugs then costs as little as a week.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from triage.filing.known import FIXED, History, KnownBug, KnownBugs, runs_recorded_by
from triage.filing.record import Checkpoint, Entry
from triage.model import Diagnosis, RecordedRuns, Subject

TIME_TO_DEPLOY = timedelta(hours=1)  # A try that began this soon after FIXED ran the old code.
ANY_TIME_ZONE = timedelta(days=1)
WITH_RUNS = ("task", "runs")  # The scopes whose failures Airflow keeps and dates.
_SEARCH_LAG = timedelta(hours=1)
_SECOND_LOOK = timedelta(days=4)  # This spans a weekend.
_MAY_RETURN_FOR = timedelta(days=365)
_MOST_UNSETTLED = 500


def last_checkpoint(known: KnownBugs) -> Checkpoint | None:
    records = (record for bug in known.bugs.values() for _, record in bug.records)
    checkpoints = (record.checkpoint for record in records if record.checkpoint)
    return max(
        (checkpoint for checkpoint in checkpoints if checkpoint.at <= known.now), default=None
    )


def with_recorded_runs(known: KnownBugs, lookback: timedelta) -> KnownBugs:
    """Return the known bugs with the runs to look up, and the closed bugs that those are from."""
    checkpoint, window_opens = last_checkpoint(known), known.now - lookback
    unsettled = set(checkpoint.unsettled if checkpoint else ())
    in_open_bugs: list[Entry] = []
    others: list[RecordedRuns] = []
    incidents, watched = {}, {}
    for bug in known.bugs.values():
        others += _to_see_again(bug, known.now, window_opens)
        if bug.bug.is_open:
            for subject, history in bug.outstanding.items():
                has_moved = (bug.is_incident or bug.is_overflow) and known.successor(bug, subject)
                if not (has_moved and bug.is_overflow):
                    in_open_bugs += history.since_recovery
                if bug.is_incident and not has_moved:
                    incidents[subject] = history.incident
            continue
        is_unchecked = not checkpoint or bug.bug.resolved >= checkpoint.at or bug.id in unsettled
        left = dict(_left_by(bug, known, is_unchecked=is_unchecked))
        if left:
            watched[bug.id] = tuple(left)
        entries = (
            e for history in left.values() for e in history.since_recovery or history.entries
        )
        until = min(window_opens, bug.bug.resolved + TIME_TO_DEPLOY)
        others += (_extended(runs, until) for runs in runs_recorded_by(entries))
    in_open = (
        replace(_extended(runs, window_opens), incident=incidents.get(runs.subject))
        for runs in runs_recorded_by(in_open_bugs)
    )
    return replace(known, recorded_runs=(*in_open, *others), watched=watched)


def next_checkpoint(known: KnownBugs, diagnosis: Diagnosis) -> Checkpoint | None:
    unsettled = sorted(
        bug_id
        for bug_id, subjects in known.watched.items()
        if not _is_settled(known.bugs[bug_id], subjects, known, diagnosis)
    )
    if len(unsettled) > _MOST_UNSETTLED:  # The last checkpoint still holds.
        return None
    return Checkpoint((known.now - _SEARCH_LAG).replace(microsecond=0), tuple(unsettled))


def is_declined_until_recovery(known: KnownBug, history: History) -> bool:
    """Say whether only the bot can note its recovery, since Airflow keeps no trace of one."""
    resolution, latest = known.bug.resolution, history.latest
    is_for_good = resolution == "WONTFIX" and latest.cause
    is_declined = resolution not in ("", *FIXED) and not known.is_overflow
    return is_declined and not is_for_good and latest.subject.scope not in WITH_RUNS


def _to_see_again(bug: KnownBug, now: datetime, window_opens: datetime) -> Iterator[RecordedRuns]:
    """Yield the old runs that were lately said to be green. Newer ones are in the window anyway.

    That word may be a second Airflow's: two clusters often give theirs the same name and address.
    """
    if bug.bug.is_open or bug.was_resolved_by_the_bot:
        may_return = bug.bug.is_open and bug.gone_since  # It "recovered" only by staying away.
        lately = (h for h in bug.histories.values() if may_return or now - h.told <= _SECOND_LOOK)
        old = (h.latest for h in lately if h.has_recovered and h.latest.first < window_opens)
        yield from (_extended(runs, window_opens) for runs in runs_recorded_by(old))


def _left_by(
    closed: KnownBug, known: KnownBugs, *, is_unchecked: bool
) -> Iterator[tuple[Subject, History]]:
    """Yield the subjects that a closed bug may have left broken, and no later bug has taken up."""
    # The first release resolved bugs on the word of any Airflow, and as soon as a DAG was gone.
    is_trusted = any(record.checkpoint for _, record in closed.records)
    may_be_red = closed.was_resolved_by_the_bot and (closed.gone_since or not is_trusted)
    is_awaited = closed.bug.resolution in (*FIXED, "DUPLICATE") or closed.is_overflow
    for subject, history in (closed.histories if may_be_red else closed.outstanding).items():
        is_watched = (is_awaited and is_unchecked) or is_declined_until_recovery(closed, history)
        if is_watched and not known.successor(closed, subject):
            yield subject, history


def _extended(runs: RecordedRuns, until: datetime) -> RecordedRuns:
    """Take in later runs that have left the window, since failures are recorded only weekly."""
    return replace(runs, last=max(runs.last, until)) if runs.subject.scope in WITH_RUNS else runs


def _is_settled(
    closed: KnownBug, subjects: tuple[Subject, ...], known: KnownBugs, diagnosis: Diagnosis
) -> bool:
    resolution = known.original(closed).bug.resolution
    if resolution not in ("", "DUPLICATE", *FIXED) and not closed.is_overflow:
        return True  # A person has decided that it needs no fix.

    def is_green(subject: Subject) -> bool:
        if not (recovery := diagnosis.recoveries.get(subject)) or diagnosis.rests_on_gap(subject):
            return False
        is_long_closed = known.now - closed.bug.resolved > _MAY_RETURN_FOR
        return recovery.seen != "no longer exists" or is_long_closed

    return all(map(is_green, subjects))
