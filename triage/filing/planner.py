"""The one planner: from a diagnosis and the known bugs to writes. It does no I/O."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from triage.filing.confidentiality import Confidentiality
from triage.filing.groups import route
from triage.filing.known import KnownBugs
from triage.filing.life import judge
from triage.filing.outcome import Decision, Write
from triage.filing.overflow import overflow_intent
from triage.filing.placing import dags_hit_elsewhere, place
from triage.filing.recovery import judge_recoveries
from triage.filing.situation import Intent, Selected, Situation, Step, everything
from triage.filing.writing import Writer
from triage.grouping import grouped
from triage.model import Diagnosis, Subject
from triage.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Plan:
    decisions: tuple[Decision, ...] = ()
    writes: tuple[Write, ...] = ()
    problems: tuple[str, ...] = ()  # Reasons to exit 1.
    # Kept so that `apply_plan` can decide again on a bug that has changed.
    situation: Situation = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A plan whose writes are not yet put into words."""

    decisions: tuple[Decision, ...]
    intents: tuple[Intent, ...]
    problems: tuple[str, ...]


def plan_filing(
    diagnosis: Diagnosis,
    known: KnownBugs | None,
    settings: Settings,
    selected: Selected = everything,
) -> Plan:
    """Decide what to tell Bugzilla. With no `known` bugs, no Bugzilla is set: all is new."""
    situation = situation_of(diagnosis, known, settings, selected)
    drafted = draft(situation)
    writer = Writer(settings)
    return Plan(
        decisions=drafted.decisions,
        writes=tuple(w for intent in drafted.intents for w in writer.writes(intent, situation)),
        problems=drafted.problems,
        situation=situation,
    )


def situation_of(
    diagnosis: Diagnosis, known: KnownBugs | None, settings: Settings, selected: Selected
) -> Situation:
    confidential_group, room = settings.bugzilla.confidential_group, settings.max_new_bugs
    if known is None:
        confidential_group, room = confidential_group or "<confidential_group>", sys.maxsize
        known = KnownBugs(
            account="", airflow=settings.airflow.name, tag="", now=diagnosis.now, bug_url=str
        )
    return Situation(
        diagnosis=diagnosis,
        known=known,
        settings=settings,
        selected=selected,
        confidentiality=Confidentiality.of(diagnosis),
        confidential_group=confidential_group,
        looked_up={watch.subject: watch for watch in known.recorded_runs},
        room=room,
    )


def draft(situation: Situation) -> Draft:
    judged = [judge(finding, situation) for finding in situation.diagnosis.findings]
    chosen = [s for s in judged if situation.selected(s.finding.dag_id, s.finding.owner)]
    steps, keys = place(chosen, situation)
    steps = _with_early_counts(steps)
    pending = [step for step in steps if step.finding.subject not in situation.handled]

    new_bugs = _new_bugs(pending, keys, situation)
    filed, waiting = new_bugs[: situation.room], new_bugs[situation.room :]
    overflow = overflow_intent(
        tuple(tuple(step.finding for step in intent.steps) for intent in waiting), situation
    )
    if not waiting and not situation.handled.isdisjoint(keys):
        overflow = None  # A bug that it promised could not be filed, so it stays open.
    left_out = {subject for intent in waiting for subject in intent.subjects}
    steps = [_postponed(s, situation) if s.finding.subject in left_out else s for s in steps]

    busy = {step.bug.bug.id for step in (*judged, *steps) if step.bug}
    recovered, closings = judge_recoveries(situation, busy)
    return Draft(
        decisions=(*(step.decision(situation.known) for step in steps), *recovered),
        intents=(*filed, *_updates(pending), *closings, *filter(None, [overflow])),
        problems=tuple(dict.fromkeys(step.problem for step in steps if step.problem)),
    )


def _with_early_counts(steps: Sequence[Step]) -> list[Step]:
    """Counts ride along with other news, or a bug of seven tasks could hear from us daily."""
    written_to = {step.bug.bug.id for step in steps if step.bug and step.action != "none"}
    why = "More runs failed the same way, and its bug gets a comment anyway."
    return [
        replace(step, action="comment", news="more", why=why)
        if step.bug and step.bug.bug.id in written_to and step.action == "none" and step.new_runs
        else step
        for step in steps
    ]


def _new_bugs(
    steps: Sequence[Step], keys: Mapping[Subject, str], situation: Situation
) -> list[Intent]:
    """Worst first, as the findings are."""
    to_file = (step for step in steps if step.action == "file")
    by_key = grouped(to_file, lambda step: keys[step.finding.subject])
    intents = []
    for key, members in by_key.items():
        group = route(key, [step.finding for step in members], situation)
        elsewhere = dags_hit_elsewhere(members, situation) if group.is_outage else 0
        intents.append(
            Intent(action="file", group=group, steps=tuple(members), elsewhere=elsewhere)
        )
    return intents


def _updates(steps: Sequence[Step]) -> list[Intent]:
    """One comment for each bug."""
    by_bug = defaultdict(list)
    for step in steps:
        if step.bug and step.action != "none":
            by_bug[step.bug.bug.id].append(step)
    return [
        Intent(
            action="reopen" if any(step.action == "reopen" for step in members) else "comment",
            bug=members[0].bug,
            steps=tuple(members),
        )
        for members in by_bug.values()
    ]


def _postponed(step: Step, situation: Situation) -> Step:
    most = situation.settings.max_new_bugs
    why = f"One run files at most {most} (max_new_bugs), so it waits in the overflow bug."
    return replace(step, action="none", status="not_filed", why=why)
