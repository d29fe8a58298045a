"""The rows of the life table for something that is broken."""

from dataclasses import replace
from datetime import datetime, timedelta

from triage.durations import format_duration
from triage.filing.known import KnownBug
from triage.filing.matching import Match, best_match, possibly_related
from triage.filing.news import has_failed_since, news_of, unreported
from triage.filing.record import entry_for
from triage.filing.situation import News, Situation, Step
from triage.model import Finding
from triage.templating import wording_in
from triage.text import plural

TIME_TO_DEPLOY = timedelta(hours=1)  # A failure this soon after FIXED ran the old code.
REOPEN_WITHIN = timedelta(days=7)
_ABOUT_NOW = timedelta(hours=1)

_WHY: dict[News, str] = {
    "first": "Bug {bug} is about it, and the bot has not reported there yet.",
    "back": "It is broken again after bug {bug} was told that it was well.",
    "cause": "Its cause is now known, and bug {bug} does not have it.",
    "other_cause": "Its cause is not the one in bug {bug}.",
    "after_clear": "It was cleared and failed again.",
    "paused": "Its DAG has been paused.",
    "uncleared": "All that is left is to clear it, and bug {bug} does not say so yet.",
    "flaky": "It keeps failing and recovering.",
    "more": "It failed in {runs} since bug {bug} last heard of it.",
}


def judge(finding: Finding, situation: Situation) -> Step:
    match = best_match(finding, situation)
    step = Step(
        finding=finding,
        action="none",
        status="not_filed",
        why="",
        bug=match.known if match else None,
        related=possibly_related(finding, match, situation),
    )
    if reason := wording_in(None)(finding.withheld):
        return replace(step, why=f"{reason[0].upper()}{reason[1:].rstrip('.')}.")
    if situation.confidentiality.covers(finding) and not situation.confidential_group:
        why = "It is confidential, and bugzilla.confidential_group is not set."
        if not finding.policy.confidential:
            why = "Its id names a confidential DAG, and bugzilla.confidential_group is not set."
        problem = "confidential findings were not filed: set bugzilla.confidential_group"
        return replace(step, why=why, problem=problem)
    if match is None:
        return _file(step, "No bug is about it yet.")
    if match.known.bug.is_open:
        return in_open_bug(step, match.known, situation)
    if match.is_declined:
        return _after_declined(step, match, situation.diagnosis.now)
    return _after_fixed(step, match, situation)


def in_open_bug(step: Step, known: KnownBug, situation: Situation) -> Step:
    finding, now = step.finding, situation.diagnosis.now
    story = known.stories.get(finding.subject)
    remind_after = situation.settings.remind_after
    news = news_of(finding, story, relapsed=known.relapsed, now=now, remind_after=remind_after)
    new_runs = len({each.run_id for each in unreported(finding, story)}) if story else 0
    if news:
        why = _WHY[news].format(bug=known.bug.id, runs=plural(new_runs, "more run"))
    elif story and new_runs:
        due = format_duration(story.told + remind_after - now)
        why = f"More runs failed the same way; bug {known.bug.id} gets a count in {due}."
    else:
        why = f"Bug {known.bug.id} already says all that is known."
    return replace(
        step,
        action="comment" if news else "none",
        status="fixed_not_cleared" if entry_for(finding).uncleared else "ongoing",
        why=why,
        bug=known,
        news=news,
        new_runs=new_runs,
        is_flaky=news == "flaky" or bool(story and story.latest.flaky),
    )


def can_reopen(known: KnownBug, situation: Situation) -> bool:
    return situation.diagnosis.now - known.bug.resolved <= REOPEN_WITHIN


def reopening(step: Step, known: KnownBug) -> Step:
    story = known.stories.get(step.finding.subject)
    return replace(
        step,
        action="reopen",
        status="new",
        why=f"It failed again after bug {known.bug.id} was resolved {known.bug.resolution}.",
        bug=known,
        news="back",
        is_flaky=bool(story and story.latest.flaky),
        earlier=None,
    )


def _after_fixed(step: Step, match: Match, situation: Situation) -> Step:
    known, bug = match.known, match.known.bug
    if not _failed_after_the_fix(step.finding, match, situation):
        why = f"Bug {bug.id} is {bug.resolution}, and nothing has failed since."
        return replace(step, status="fixed_not_cleared", why=why)
    if known.is_outage:  # One task does not bring an outage back. `floods` sees if it is many.
        return _file(step, f"It failed again after the outage of bug {bug.id} ended.")
    if can_reopen(known, situation):
        return reopening(step, known)
    days = REOPEN_WITHIN.days
    return _file(step, f"It failed again, and bug {bug.id} was resolved over {days} days ago.")


def _failed_after_the_fix(finding: Finding, match: Match, situation: Situation) -> bool:
    story = match.known.stories.get(finding.subject)
    if story and story.is_well and match.known.was_resolved_by_the_bot:
        return has_failed_since(finding, story)  # It saw the fix at work, so no time is allowed.
    if finding.kind == "needs_clearing":  # Only a run that is newer than the fix is a new failure.
        failed = entry_for(finding).last
    else:
        failed = finding.latest if finding.occurrences else situation.diagnosis.now
    return failed > match.closed + TIME_TO_DEPLOY


def _after_declined(step: Step, match: Match, now: datetime) -> Step:
    finding, bug = step.finding, match.known.bug
    closed_as = f"{bug.id} is {bug.resolution}"
    if bug.duplicate_of:
        closed_as = f"{bug.id} is a duplicate of bug {bug.duplicate_of}, which the bot cannot use"
    if match.same_cause or finding.kind == "needs_clearing":
        return replace(step, why=f"Bug {closed_as}, and the cause has not changed.")
    if match.same_cause is False:
        return _file(step, f"Bug {closed_as}, but this is another cause.")
    if _broke_anew(finding, match.closed, now):
        return _file(step, f"Bug {closed_as}, but it has been well since and broke again.")
    return replace(step, why=f"Bug {closed_as}, and it has not been well and broken again since.")


def _broke_anew(finding: Finding, closed: datetime, now: datetime) -> bool:
    if finding.occurrences:
        return finding.last_success is not None and closed < finding.last_success <= finding.latest
    # Where Airflow cannot say when something was last well, `since` is always about now.
    return closed < finding.since < now - _ABOUT_NOW


def _file(step: Step, why: str) -> Step:
    earlier = step.bug.bug.id if step.bug else None
    return replace(
        step, action="file", status="new", why=why, bug=None, news="first", earlier=earlier
    )
