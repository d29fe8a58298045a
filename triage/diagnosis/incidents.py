"""Joins findings in several DAGs that have one cause. `docs/reference/incidents.md` has the rules.

An incident's id is made from its cause, so that `triage clear` can find the members with no
record to read. A wrong merge is worse than a wrong split.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Literal, NamedTuple, Self

from triage.grouping import grouped
from triage.model import Cause, Diagnosis, Finding, Incident, Message, RecordedRuns, Subject

FEWEST_DAGS = 3
FEWEST_DAGS_TOGETHER = 5
TOGETHER = timedelta(hours=6)

_ID = re.compile(r"([0-9a-f]{8})(?:-(\d{6}))?(?:-(x[0-9a-f]{3}))?")
_HOUR = 3600
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:8]


_NO_LOG = _digest(None)


@dataclass(frozen=True)
class IncidentId:
    """Released bugs hold these ids in their commands, so the way they are made must not change."""

    cause: str  # A hash.
    onset: datetime | None = None  # The hour in which its members began to fail together.
    audience: str = ""  # A hash of who may read its bug, unless everybody may.

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (found := _ID.fullmatch(text)):
            return None
        onset = datetime.fromtimestamp(int(found[2]) * _HOUR, UTC) if found[2] else None
        return cls(found[1], onset, found[3] or "")

    def __str__(self) -> str:
        hour = f"{int(self.onset.timestamp()) // _HOUR:06}" if self.onset else ""
        return "-".join(filter(None, (self.cause, hour, self.audience)))

    @property
    def fewest_dags(self) -> int:
        return FEWEST_DAGS_TOGETHER if self.onset else FEWEST_DAGS

    @property
    def has_logs(self) -> bool:
        return self.cause != _NO_LOG

    def fits(self, cause: Cause | None) -> bool:
        """Where the logs were missing at the onset, any cause may turn out to be the one."""
        return self.cause in (_NO_LOG, _shared_key(cause), _error_key(cause))

    def began_with(self, finding: Finding) -> bool:
        """Say whether the task passed until the onset, and failed in its first run after it."""
        if self.onset is None:
            return True
        series = finding.series
        if series is None or series.began < self.onset:
            return False
        if series.began <= self.onset + TOGETHER + timedelta(hours=1):
            return True
        return series.last_good is not None and series.last_good < self.onset


def audience_of(finding: Finding, confidential_tasks: Collection[tuple[str, str]]) -> str:
    """Findings whose bugs need different security groups never share an incident."""
    _, name, task_id = finding.subject
    is_confidential = finding.policy.confidential or (name, task_id) in confidential_tasks
    groups = sorted(finding.policy.groups)
    return f"x{_digest(is_confidential, groups)[:3]}" if is_confidential or groups else ""


class _Candidate(NamedTuple):
    finding: Finding
    audience: str
    recorded_in: IncidentId | None


def with_incidents(diagnosis: Diagnosis, recorded_runs: Sequence[RecordedRuns]) -> Diagnosis:
    """Add the incidents, and tell each finding of its incident or of others with its cause."""
    ids = ((runs.subject, IncidentId.parse(runs.incident or "")) for runs in recorded_runs)
    recorded = {subject: incident for subject, incident in ids if incident}
    subjects_of = grouped(recorded, recorded.__getitem__)
    candidates = [
        _Candidate(f, audience_of(f, diagnosis.confidential_tasks), recorded.get(f.subject))
        for f in diagnosis.findings
        if not f.withheld and f.kind != "platform"
    ]
    placed = _in_recorded_incidents(candidates, subjects_of.keys())
    placed = _by_shared_cause(candidates) | placed
    placed |= _by_common_onset([c for c in candidates if c.finding.subject not in placed])
    incident_of: dict[Subject, str] = {}
    for incident, members in grouped(diagnosis.findings, lambda f: placed.get(f.subject)).items():
        if incident:
            staying = _staying(incident, members, subjects_of[incident], diagnosis)
            incident_of |= {finding.subject: str(incident) for finding in staying}
    alike = _with_the_same_cause([c for c in candidates if c.finding.subject not in incident_of])
    findings = tuple(
        replace(f, incident=incident_of.get(f.subject), same_cause_as=alike.get(f.subject, ()))
        for f in diagnosis.findings
    )
    by_incident = grouped((f for f in findings if f.incident), lambda f: placed[f.subject])
    incidents = tuple(_incident(incident, members) for incident, members in by_incident.items())
    return replace(diagnosis, findings=findings, incidents=incidents)


def _shared_key(cause: Cause | None) -> str | None:
    """Name a cause that is one cause wherever it shows: by its shared thing, or else its code."""
    if cause is None or cause.fingerprint is None:
        return None
    if cause.shared_thing:
        return _digest(cause.fingerprint, *cause.shared_thing)
    if cause.frame is None or _is_only_passed_on(cause):
        return None
    # Functions of one name in one file, as DAG factories have, differ by their lines.
    file = (cause.location or "").partition(":")[0]
    line = cause.location if file and f"/{file}:" in f"/{cause.frame}" else None
    return _digest(cause.fingerprint, cause.frame, line)


def _is_only_passed_on(cause: Cause) -> bool:
    """A site's own operator is the frame of every time-out, and of every program that it runs."""
    is_airflows = (cause.exception or "").startswith("Airflow")
    says_nothing = cause.kind == "unknown" and (is_airflows or cause.exit_code is not None)
    return says_nothing or cause.kind in ("timeout", "upstream")


def _error_key(cause: Cause | None) -> str | None:
    """Name a cause by its words alone. Errors about different shared things are never alike."""
    if cause and cause.shared_thing:
        return None
    return _digest(_words_of(cause))


def _words_of(cause: Cause | None) -> str | None:
    """A log that says only how a program ended has no fingerprint, but it is not a missing log."""
    if cause and not cause.fingerprint and (cause.exception or cause.exit_code):
        return f"{cause.exception} {cause.exit_code}"
    return cause.fingerprint if cause else None


def _dag_count(findings: Iterable[Finding]) -> int:
    return len({finding.dag_id or finding.subject.name for finding in findings})


def _by_key(
    candidates: Iterable[_Candidate], key: Callable[[Cause | None], str | None]
) -> dict[str, list[_Candidate]]:
    groups = grouped(candidates, lambda candidate: key(candidate.finding.cause))
    return {name: group for name, group in groups.items() if name}


def _for_each_audience(
    incident: IncidentId, members: Iterable[_Candidate]
) -> Iterator[tuple[Subject, IncidentId]]:
    for audience, part in grouped(members, lambda member: member.audience).items():
        if _dag_count(member.finding for member in part) > 1:
            yield from ((m.finding.subject, replace(incident, audience=audience)) for m in part)


def _by_shared_cause(candidates: Sequence[_Candidate]) -> dict[Subject, IncidentId]:
    placed: dict[Subject, IncidentId] = {}
    for key, group in _by_key(candidates, _shared_key).items():
        if _dag_count(candidate.finding for candidate in group) >= FEWEST_DAGS:
            placed.update(_for_each_audience(IncidentId(key), group))
    return placed


def _by_common_onset(candidates: Sequence[_Candidate]) -> dict[Subject, IncidentId]:
    placed: dict[Subject, IncidentId] = {}
    for key, group in _by_key(filter(_failed_by_itself, candidates), _error_key).items():
        while onset := _first_onset([c.finding for c in group], has_logs=key != _NO_LOG):
            incident = IncidentId(key, onset)
            members = [c for c in group if incident.began_with(c.finding)]
            placed.update(_for_each_audience(incident, members))
            group = [c for c in group if not incident.began_with(c.finding)]
    return placed


def _failed_by_itself(candidate: _Candidate) -> bool:
    """A verdict, such as a sensor's, is a cause of its own, whatever the log says."""
    return candidate.finding.kind == "failed" and candidate.finding.reason in (None, "never_ran")


def _first_onset(findings: Iterable[Finding], *, has_logs: bool) -> datetime | None:
    """Return the first hour from which enough healthy DAGs began to fail together.

    With no logs to tell their failures apart, tasks that had never run before count too.
    """
    starts = sorted(
        (series.began, finding.subject.name)
        for finding in findings
        if (series := finding.series)
        if series.was_healthy or not (has_logs or series.last_good)
    )
    dags: Counter[str] = Counter()
    first = 0
    for began, dag_id in starts:
        dags[dag_id] += 1
        while began - starts[first][0] > TOGETHER:
            dags -= Counter([starts[first][1]])
            first += 1
        if len(dags) >= FEWEST_DAGS_TOGETHER:
            return starts[first][0].astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    return None


def _in_recorded_incidents(
    candidates: Sequence[_Candidate], incidents: Iterable[IncidentId]
) -> dict[Subject, IncidentId]:
    """Keep members in the incident that a bug records them in, and add the latecomers."""
    by_shared_cause = _by_key(candidates, _shared_key)
    by_error = _by_key(filter(_failed_by_itself, candidates), _error_key)
    kept: dict[Subject, IncidentId] = {}
    latecomers: dict[Subject, IncidentId] = {}
    recorded = grouped(candidates, lambda candidate: candidate.recorded_in)
    for incident in sorted(incidents, key=str):
        allowed = (c.finding for c in recorded[incident] if c.audience == incident.audience)
        members = still_members(incident, allowed)
        kept |= {member.subject: incident for member in members}
        causes = [member.cause for member in members]
        shared = {incident.cause, *(_shared_key(c) for c in causes if c and c.shared_thing)}
        errors = {incident.cause, *map(_error_key, causes)} if incident.onset else set()
        # A missing log is a sign of the incident only while none of its members has one.
        if incident.has_logs or any(map(_words_of, causes)):
            errors.discard(_NO_LOG)
        joining = [c for key in shared if key for c in by_shared_cause.get(key, ())]
        alike = (c for key in errors if key for c in by_error.get(key, ()))
        joining += [c for c in alike if incident.began_with(c.finding)]
        latecomers |= {
            c.finding.subject: incident for c in joining if c.audience == incident.audience
        }
    return latecomers | kept


def still_members(incident: IncidentId, findings: Iterable[Finding]) -> list[Finding]:
    """A member leaves when it fails for another cause, but not when its log has gone."""
    by_cause = grouped(findings, _what_it_shows)
    unknown = by_cause.pop("nothing", [])
    by_cause.pop("a verdict", None)
    groups = ([f for f in group if incident.fits(f.cause)] for group in by_cause.values())
    fitting = list(filter(None, groups))
    if not incident.has_logs and fitting:
        # The logs have come back. The commonest cause in them was the incident's, if any was.
        commonest, everyone = max(fitting, key=len), len(unknown) + sum(map(len, fitting))
        is_common = _dag_count(commonest) >= FEWEST_DAGS or len(commonest) * 2 > everyone
        fitting = [commonest] if is_common else []
    return [*unknown, *(finding for group in fitting for finding in group)]


def _what_it_shows(finding: Finding) -> Literal["nothing", "a verdict"] | tuple[str | None, ...]:
    cause = finding.cause
    if _words_of(cause):
        return (_error_key(cause) or _shared_key(cause),)
    return "nothing" if finding.kind in ("failed", "needs_clearing") else "a verdict"


def _staying(
    incident: IncidentId, members: list[Finding], recorded: list[Subject], diagnosis: Diagnosis
) -> list[Finding]:
    """Leave out the few that go on failing after the others have recovered."""
    recoveries = (diagnosis.recoveries.get(subject) for subject in recorded)
    recovered_at = [r.at or _LONG_AGO for r in recoveries if r and r.seen != "no longer exists"]
    recovered_at += [f.series.passed_again for f in members if f.series and f.series.passed_again]
    if not recovered_at:
        return members
    first_recovery = min(recovered_at)
    going_on = {f.subject: f for f in members if _has_failed_since(f, first_recovery)}
    are_few = len(going_on) < len(recovered_at) or len(going_on) == len(members) == 1
    if not are_few or _dag_count(going_on.values()) >= incident.fewest_dags:
        return members
    staying = [finding for finding in members if finding.subject not in going_on]
    return staying if recorded or _dag_count(staying) > 1 else []


def _has_failed_since(finding: Finding, recovery: datetime) -> bool:
    if finding.passing_again or finding.kind == "needs_clearing":
        return False
    if finding.kind != "failed":  # An import error or a wait is going on now.
        return True
    # Tasks that start again together fail sooner than they succeed.
    if any(occurrence.was_cleared for occurrence in finding.occurrences):
        return finding.latest + timedelta(hours=1) > recovery
    is_repeat = finding.series is not None and finding.series.runs > 1
    return finding.latest + timedelta(minutes=is_repeat) > recovery


def _with_the_same_cause(candidates: Sequence[_Candidate]) -> Mapping[Subject, tuple[Subject, ...]]:
    """Return, for each finding, one with its cause in each other DAG."""
    alike: dict[Subject, tuple[Subject, ...]] = {}
    for group in _by_key(candidates, _shared_key).values():
        for part in grouped(group, lambda candidate: candidate.audience).values():
            subjects = [candidate.finding.subject for candidate in part]
            worst = {subject.name: subject for subject in reversed(subjects)}
            alike |= {
                s: tuple(sorted(o for o in worst.values() if o.name != s.name)) for s in subjects
            }
    return alike


def _incident(incident: IncidentId, members: list[Finding]) -> Incident:
    cause = next((f.cause for f in members if _words_of(f.cause)), None)
    if cause and cause.shared_thing:
        evidence = Message("incident.shared_thing", kind=cause.shared_thing.kind)
    elif cause:
        evidence = Message("incident.together" if incident.onset else "incident.shared_code")
    else:
        evidence = Message(
            "incident.together_without_logs" if incident.onset else "incident.recorded"
        )
    clearable = [finding for finding in members if finding.command]
    force = " --force" if any(finding.policy.needs_force for finding in clearable) else ""
    return Incident(
        id=str(incident),
        members=tuple(members),
        cause=cause,
        evidence=evidence,
        command=f"triage clear{force} --incident {incident}" if clearable else None,
    )
