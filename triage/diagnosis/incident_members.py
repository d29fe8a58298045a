"""Finds an incident's members from its id alone, for `triage clear --incident`."""

from triage.airflow.facts import TaskInstanceKey
from triage.diagnosis.diagnose import diagnose
from triage.diagnosis.incidents import TOGETHER, IncidentId, audience_of, still_members
from triage.errors import UsageError
from triage.model import Cause, Finding, Subject
from triage.settings import Settings
from triage.snapshot.deployment import LONGEST_INTERVAL
from triage.snapshot.questions import CauseOf
from triage.snapshot.snapshot import Snapshot, for_each


def incident_members(snapshot: Snapshot, settings: Settings, incident_id: str) -> list[Subject]:
    """Return the tasks that the incident's cause has left red, or has left something red under.

    It goes by their logs, so it works after the fix, and however few of them are left.
    """
    incident = IncidentId.parse(incident_id)
    if incident is None:
        raise UsageError(f"{incident_id!r} is not an incident's id; `triage report` gives them")
    lookback = max(settings.lookback, LONGEST_INTERVAL)  # A bug's command may be pasted weeks on.
    diagnosis = diagnose(snapshot, settings.model_copy(update={"lookback": lookback}))

    def is_member(finding: Finding) -> bool:
        causes = finding.causes or [_cause_before_the_clear(snapshot, settings, finding)]
        return any(map(incident.fits, causes)) and _failed_at_the_onset(incident, finding)

    tasks = [f for f in diagnosis.findings if f.command and f.kind in ("failed", "needs_clearing")]
    members = [f for f, is_so in zip(tasks, for_each(tasks, is_member), strict=True) if is_so]
    members = members if incident.has_logs else still_members(incident, members)
    # Whoever clears may lack the rules that gave the bug its audience.
    own = [f for f in members if audience_of(f, diagnosis.confidential_tasks) == incident.audience]
    return [finding.subject for finding in (own if own or not incident.audience else members)]


def _failed_at_the_onset(incident: IncidentId, finding: Finding) -> bool:
    """Its latest series of failures may be a later one than the incident's."""
    onset, series = incident.onset, finding.series
    if onset is None or incident.began_with(finding):
        return True
    if series and series.began < onset:
        return False
    if finding.kind == "needs_clearing":
        return incident.has_logs
    return any(onset <= occurrence.at <= onset + TOGETHER for occurrence in finding.occurrences)


def _cause_before_the_clear(
    snapshot: Snapshot, settings: Settings, finding: Finding
) -> Cause | None:
    """An interrupted clear leaves a member green, and what it blocked still red."""
    if finding.kind != "needs_clearing":
        return None
    last = finding.occurrences[-1]
    failed_try = last.try_number - (last.state is not None)
    key = TaskInstanceKey(
        finding.subject.name, last.run_id, finding.subject.task_id, last.map_index
    )
    return (
        snapshot.ask_or(CauseOf(key, failed_try, settings.patterns), None)
        if failed_try > 0
        else None
    )
