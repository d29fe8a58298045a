"""The plan: from a diagnosis and the known bugs to writes. Only `read_and_plan` does any I/O."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from triage.bugzilla import Bugzilla
from triage.filing import exposed, lifecycle, namesakes, sharing
from triage.filing.address import Address
from triage.filing.confidentiality import Confidentiality
from triage.filing.decisions import Context, Decision, FindingDecision, Selected, Wording, Write
from triage.filing.escalation import with_escalations
from triage.filing.keys import alias_stem, security_groups
from triage.filing.known import BugSummary, KnownBugs
from triage.filing.overflow import overflow_writes
from triage.filing.owners import read_accounts
from triage.filing.reading import read_aliased, read_matches
from triage.filing.recoveries import decide_recoveries
from triage.filing.warnings import warnings_of
from triage.filing.watching import next_checkpoint
from triage.filing.writes import completed
from triage.grouping import grouped
from triage.model import Diagnosis, Message, Subject
from triage.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Plan:
    decisions: tuple[Decision, ...]
    writes: tuple[Write, ...]
    problems: tuple[Message, ...]  # Reasons to exit 1.
    warnings: tuple[Message, ...] = ()  # For whoever runs the bot. They name no DAG.
    # Kept so that `apply_plan` can decide again on a bug that has changed.
    context: Context = field(repr=False, compare=False)

    @property
    def diagnosis(self) -> Diagnosis:
        return self.context.diagnosis

    @property
    def confidentiality(self) -> Confidentiality:
        return self.context.confidentiality

    def bug_for(self, subject: Subject) -> BugSummary | None:
        return self.context.known.bug_for(subject)

    def is_confidential(self, decision: Decision) -> bool:
        if decision.finding:
            return self.confidentiality.covers(decision.finding)
        # Once a DAG or file is gone from Airflow, only its bug says that it was confidential.
        if decision.known and self.context.confidential_group in decision.known.bug.groups:
            return True
        return self.confidentiality.covers_subject(decision.subject, decision.dag_id)


def plan_filing(
    diagnosis: Diagnosis,
    known: KnownBugs | None,
    settings: Settings,
    wording: Wording,
    selected: Selected = lambda dag_id, owner: True,
) -> Plan:
    """Decide what to tell Bugzilla. `known` is None if no Bugzilla is set, and then all is new."""
    plan = draft(_context(diagnosis, known, settings, selected))
    writes = (part for write in plan.writes for part in completed(write, plan.context, wording))
    return replace(plan, writes=tuple(writes))


def read_and_plan(
    bugzilla: Bugzilla,
    diagnosis: Diagnosis,
    known: KnownBugs,
    settings: Settings,
    wording: Wording,
    selected: Selected = lambda dag_id, owner: True,
) -> Plan:
    """Make the reads that depend on the diagnosis, and then plan."""
    bugzilla.http.restart_deadline()  # Reading Airflow had its own.
    subjects = [f.subject for f in diagnosis.findings if selected(f.dag_id, f.owner)]
    known = read_matches(bugzilla, known, subjects)
    first = draft(_context(diagnosis, known, settings, selected))
    # A key that is about to get a bug may have had one that was closed long ago.
    stems = [alias_stem(write.key) for write in first.writes if not write.known]
    known = read_matches(bugzilla, read_aliased(bugzilla, known, stems), subjects)
    known = read_accounts(bugzilla, first.writes, replace(first.context, known=known))
    return plan_filing(diagnosis, known, settings, wording, selected)


def draft(context: Context) -> Plan:
    """Return a plan with one write for each bug. The writes are not `completed` yet."""
    judged = [lifecycle.decide(finding, context) for finding in context.diagnosis.findings]
    selected = [d for d in judged if context.selected(d.dag_id, d.owner)]
    decisions, problems = namesakes.hold_back(selected, context)
    restrictions = exposed.restrictions(context)
    decisions, keys = sharing.share(exposed.hold_back(decisions, restrictions), context)
    decisions = _with_counts(with_escalations(sharing.with_links(decisions, context), context))
    # A link is the one piece of news that this run's own writes can bring about.
    pending = [d for d in decisions if d.subject not in context.done or d.news == "same_cause"]

    # The findings come worst first, so the new bugs do too.
    to_file = grouped((d for d in pending if d.action == "file"), lambda d: keys[d.subject])
    new_bugs = [
        replace(sharing.new_bug(key, [d.finding for d in some], context), broken=tuple(some))
        for key, some in to_file.items()
    ]
    room = max(context.new_bugs_left, 0)
    filed, left_out = new_bugs[:room], new_bugs[room:]
    decisions = _with_caveats(decisions, left_out, context)
    members = grouped(decisions, lambda d: d.finding.incident)
    reports = [sharing.with_incident(w, members, context) for w in (*filed, *_updates(pending))]

    in_use = {d.known.id for d in (*judged, *decisions) if d.known}
    recovered, closings = decide_recoveries(context, in_use)
    writes = [*restrictions, *reports, *closings, *overflow_writes(left_out, decisions, context)]
    if namesakes.is_newcomer(context.known):
        recovered, writes = [], []
    if any(lifecycle.lacks_confidential_group(d.finding, context) for d in decisions):
        problems.append(Message("filing.no_confidential_group"))
    checkpoint = next_checkpoint(context.known, context.diagnosis)
    return Plan(
        decisions=(*decisions, *recovered),
        writes=tuple(replace(write, checkpoint=checkpoint) for write in writes),
        problems=tuple(problems),
        warnings=() if namesakes.is_newcomer(context.known) else tuple(warnings_of(context)),
        context=context,
    )


def _context(
    diagnosis: Diagnosis, known: KnownBugs | None, settings: Settings, selected: Selected
) -> Context:
    name, confidential_group = settings.airflow.name, settings.bugzilla.confidential_group
    if known:
        # Hiding a name that a bug shows already would only give its task a second bug.
        subjects = (Subject("task", *task) for task in diagnosis.hidden_to_be_safe)
        shown = {s[1:] for s in subjects if known.is_recorded_outside(confidential_group, s)}
        diagnosis = replace(diagnosis, confidential_tasks=diagnosis.confidential_tasks - shown)
    return Context(
        diagnosis=diagnosis,
        known=known or KnownBugs(airflow=name, address=Address.of(settings), now=diagnosis.now),
        settings=settings,
        selected=selected,
        confidentiality=Confidentiality.of(diagnosis, settings),
        confidential_group=confidential_group or (None if known else "<confidential_group>"),
        new_bugs_left=settings.max_new_bugs if known else sys.maxsize,
    )


def _with_counts(decisions: Sequence[FindingDecision]) -> list[FindingDecision]:
    """Counts ride along with other news, or a bug of seven tasks could get a comment daily."""
    written_to = {d.known.id for d in decisions if d.known and d.action != "none"}

    def with_count(decision: FindingDecision) -> FindingDecision:
        if not (decision.new_runs and decision.known and decision.known.id in written_to):
            return decision
        if decision.action == "none":
            why = Message("decision.early_count")
            return replace(decision, action="comment", news="more", why=why)
        says_nothing_of_runs = decision.news in ("owner", "unanswered", "same_cause")
        return replace(decision, news="more") if says_nothing_of_runs else decision

    return [with_count(decision) for decision in decisions]


def _with_caveats(
    decisions: Sequence[FindingDecision], left_out: Sequence[Write], context: Context
) -> list[FindingDecision]:
    """Say which findings wait in the overflow bug, and which may have a bug that is hidden."""
    waiting = {subject for write in left_out for subject in write.subjects}

    def with_caveat(decision: FindingDecision) -> FindingDecision:
        if decision.subject in waiting:
            why = Message("decision.overflow", most=context.settings.max_new_bugs)
            return replace(decision, action="none", status="not_filed", why=why, known=None)
        may_miss_bugs = decision.action == "file" and not context.known.sees_all
        if may_miss_bugs and security_groups([decision.finding], context):
            return replace(decision, why=Message("decision.may_be_hidden"))
        return decision

    return [with_caveat(decision) for decision in decisions]


def _updates(decisions: Sequence[FindingDecision]) -> Iterator[Write]:
    """Yield one comment for each existing bug that has news."""
    with_news = (d for d in decisions if d.action != "none")
    for members in grouped(with_news, lambda d: d.known and d.known.id).values():
        if known := members[0].known:
            reopens = any(decision.action == "reopen" for decision in members)
            yield Write.to(known, "reopen" if reopens else "comment", broken=tuple(members))
