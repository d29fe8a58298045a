"""Whether a finding is worth a comment in the open bug that is about it."""

from datetime import datetime, timedelta

from triage.filing.known import Story
from triage.filing.record import Entry, entry_for
from triage.filing.situation import News
from triage.model import Finding, Occurrence


def news_of(
    finding: Finding, story: Story | None, *, relapsed: bool, now: datetime, remind_after: timedelta
) -> News | None:
    """`relapsed` says that the bug has once been declared well, and that did not last."""
    if story is None:
        return "first"
    if story.is_well:
        return "back" if has_failed_since(finding, story) else None
    entry = entry_for(finding)
    if finding.kind != "needs_clearing" and finding.reason != "paused":
        if same_cause(entry, story.episode) is False:
            return "other_cause"
        if entry.cause and not any(each.cause for each in story.episode):
            return "cause"
        if _failed_after_a_clear(finding, story):
            return "after_clear"
    if entry.paused and not story.latest.paused:
        return "paused"
    if entry.uncleared and not any(each.uncleared for each in story.episode):
        return "uncleared"
    if not unreported(finding, story):
        return None
    if relapsed and not story.latest.flaky and entry.first > story.latest.last:
        return "flaky"
    return "more" if now - story.told >= remind_after else None


def unreported(finding: Finding, story: Story) -> list[Occurrence]:
    """Its failures since the last one that the bug was told of."""
    if finding.kind == "needs_clearing":
        return []
    reported = max(entry.at for entry in story.entries)
    return [each for each in finding.occurrences if each.at.replace(microsecond=0) > reported]


def has_failed_since(finding: Finding, story: Story) -> bool:
    if finding.kind == "needs_clearing":
        return entry_for(finding).last > max(entry.last for entry in story.entries)
    # With no runs to date it, such as a file that does not import, it is failing now.
    return not finding.occurrences or bool(unreported(finding, story))


def same_cause(entry: Entry, recorded: tuple[Entry, ...]) -> bool | None:
    """Whether its cause is among those recorded. None if there is nothing to compare.

    Fingerprints of different versions cannot be compared. A sensor may have only a reason, and
    one reason can have many causes, so reasons show a difference but never sameness.
    """
    if entry.cause:
        version = entry.cause.partition(":")[0]
        causes = {e.cause for e in recorded if e.cause and e.cause.partition(":")[0] == version}
        if causes:
            return entry.cause in causes
    reasons = {each.reason for each in recorded if each.reason}
    return False if entry.reason and reasons and entry.reason not in reasons else None


def _failed_after_a_clear(finding: Finding, story: Story) -> bool:
    last = max(entry.last for entry in story.episode)
    return any(
        each.logical_date <= last and each.try_number > story.latest.try_number
        for each in unreported(finding, story)
    )
