"""Reads from Bugzilla the bugs that a run needs to know."""

from collections.abc import Iterable
from datetime import datetime

from triage.bugzilla import Bug, Bugzilla, Code, Refusal, queries
from triage.filing import watching
from triage.filing.address import Address
from triage.filing.known import FIXED, PEOPLES_BUGS_COUNT_FOR, KnownBugs
from triage.filing.mentions import FAILURE_STEMS, LINK_FRAGMENTS
from triage.model import Subject
from triage.settings import Settings


def no_bugs_yet(bugzilla: Bugzilla, settings: Settings, now: datetime) -> KnownBugs:
    """Return what is known before any search. Its `understand` reads a bug's records."""
    return KnownBugs(
        airflow=settings.airflow.name,
        address=Address.of(settings),
        account=bugzilla.account if bugzilla.is_for_writing else bugzilla.login,
        has_key=bugzilla.api.has_key,
        sees_all=bugzilla.is_the_bot,
        tag=settings.bugzilla.whiteboard,
        now=now,
        bug_url=bugzilla.bug_url,
        any_group_may_read=bugzilla.any_group_may_read,
        is_bmo=bugzilla.api.is_bmo,
    )


def read_known_bugs(bugzilla: Bugzilla, settings: Settings, now: datetime) -> KnownBugs:
    """Read the bot's bugs, and people's that may report a failure. Raise unless it has them all."""
    known, recent = no_bugs_yet(bugzilla, settings, now), now - PEOPLES_BUGS_COUNT_FOR
    # The bot's bugs are found by commenter, since people edit whiteboards and move bugs.
    ours = bugzilla.search(queries.commented_on_by(known.account, recent=recent, unless=FIXED))

    reports, likely = [], []
    if products := dict.fromkeys(filter(None, _products(settings))):
        failures = queries.titled(products, FAILURE_STEMS, known.tag, recent=recent)
        reports = bugzilla.search(failures)
        # A busy product has thousands of these. `read_matches` reads any other that matches.
        likely = [b for b in reports if "airflow" in b.summary.lower() or known.is_tagged(b)]
        if len(likely) < len(reports):
            likely += bugzilla.search([*failures, *queries.saying(LINK_FRAGMENTS)])
    known = known.including(reports).including(bugzilla.read([*likely, *ours]))
    return watching.with_recorded_runs(_read_old_fixes(bugzilla, known, recent), settings.lookback)


def read_matches(bugzilla: Bugzilla, known: KnownBugs, subjects: Iterable[Subject]) -> KnownBugs:
    """Read in full each bug that is about these subjects, and follow duplicates to their end."""
    subjects = list(subjects)
    asked: set[int] = set()
    while subjects:
        about = [bug for subject in subjects for bug in known.about(subject)]
        about += [bug for bug in known.bugs.values() if bug.is_incident]
        chains = [known.duplicate_chain(bug) for bug in about]
        unread = [b.bug for chain in chains for b in chain if not b.bug.is_read]
        targets = {target for chain in chains if (target := chain[-1].bug.duplicate_of)} - asked
        if not unread and not targets:
            break
        asked |= targets
        visible = filter(None, (_get_unless_hidden(bugzilla, t) for t in sorted(targets)))
        known = known.including([*bugzilla.read(unread), *visible])
    return known


def read_aliased(bugzilla: Bugzilla, known: KnownBugs, alias_stems: list[str]) -> KnownBugs:
    """Read the bugs whose aliases start like this, however long ago they were closed."""
    return _read_found(bugzilla, known, map(queries.aliased, queries.batches(alias_stems, "")))


def _products(settings: Settings) -> list[str | None]:
    return [settings.bugzilla.product, *(rule.product for rule in settings.rules)]


def _read_old_fixes(bugzilla: Bugzilla, known: KnownBugs, recent: datetime) -> KnownBugs:
    """Read the bugs that were fixed before `recent`, and whose runs may still be red."""
    checkpoint = watching.last_checkpoint(known)
    if checkpoint is None or checkpoint.at < recent:
        since = checkpoint.at - watching.ANY_TIME_ZONE if checkpoint else None
        known = _read_found(bugzilla, known, [queries.resolved_since(known.account, FIXED, since)])
    missing = [n for n in (checkpoint.unsettled if checkpoint else ()) if n not in known.bugs]
    return _read_found(bugzilla, known, map(queries.numbered, queries.batches(missing, "%2C")))


def _read_found(
    bugzilla: Bugzilla, known: KnownBugs, searches: Iterable[queries.Query]
) -> KnownBugs:
    found = (bug for search in searches for bug in bugzilla.search(search))
    unread = (b for b in found if b.id not in known.bugs or not known.bugs[b.id].bug.is_read)
    return known.including(bugzilla.read(unread))


def _get_unless_hidden(bugzilla: Bugzilla, bug_id: int) -> Bug | None:
    try:
        return bugzilla.get(bug_id)
    except Refusal as refusal:
        if refusal.code != Code.HIDDEN_BUG:
            raise
        return None
