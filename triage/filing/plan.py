"""The plan: from a diagnosis and the known bugs to writes. Only `read_and_plan` does any I/O."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from triage.bugzilla import Bugzilla
from triage.filing import bundles, lifecycle
from triage.filing.confidentiality import Confidentiality
from triage.filing.decisions import Context, Decision, FindingDecision, Selected, Wording, Write
from triage.filing.known import BugSummary, KnownBugs, read_aliased, read_matches
from triage.filing.owners import read_accounts, recipients
from triage.filing.record import Record, entry_for, format_entry
from triage.grouping import grouped
from triage.model import Diagnosis, Message, Subject
from triage.settings import Settings

LONGEST_RECORD = 20_000  # More findings than fit go into a further comment.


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
        return self.confidentiality.names_a_dag(f"{decision.subject.title} {decision.dag_id or ''}")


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
    # A bundle that is about to get a bug may have had one that was closed long ago.
    stems = [bundles.alias_stem(write.key) for write in first.writes if not write.known]
    known = read_matches(bugzilla, read_aliased(bugzilla, known, stems), subjects)
    known = read_accounts(bugzilla, first.writes, replace(first.context, known=known))
    return plan_filing(diagnosis, known, settings, wording, selected)


def draft(context: Context) -> Plan:
    """Return a plan with one write for each bug. The writes are not `completed` yet."""
    judged = [lifecycle.decide(finding, context) for finding in context.diagnosis.findings]
    selected = [d for d in judged if context.selected(d.dag_id, d.owner)]
    decisions, keys = bundles.bundle(selected, context)
    decisions = _with_early_counts(decisions)
    pending = [d for d in decisions if d.subject not in context.done]

    # The findings come worst first, so the new bugs do too.
    to_file = grouped((d for d in pending if d.action == "file"), lambda d: keys[d.subject])
    new_bugs = [bundles.new_bug(key, members, context) for key, members in to_file.items()]
    filed, left_out = new_bugs[: context.new_bugs_left], new_bugs[context.new_bugs_left :]
    overflow = bundles.overflow_write(left_out, context)
    if not left_out and not context.done.isdisjoint(keys):
        overflow = None  # A bug that it promised could not be filed, so it stays open.
    waiting = {subject for write in left_out for subject in write.subjects}
    why = Message("decision.overflow", most=context.settings.max_new_bugs)
    decisions = [
        replace(d, action="none", status="not_filed", why=why) if d.subject in waiting else d
        for d in decisions
    ]

    in_use = {d.known.id for d in (*judged, *decisions) if d.known}
    recovered, closings = lifecycle.decide_recoveries(context, in_use)
    lacks_group = any(lifecycle.lacks_confidential_group(d.finding, context) for d in decisions)
    return Plan(
        decisions=(*decisions, *recovered),
        writes=(*filed, *_updates(pending), *closings, *filter(None, [overflow])),
        problems=(Message("filing.no_confidential_group"),) if lacks_group else (),
        context=context,
    )


def completed(write: Write, context: Context, wording: Wording) -> Iterator[Write]:
    """Yield the write as it is sent, and further comments if its record is too long for one."""
    summary = write.known.bug.summary if write.known else wording.summary(write, context)
    for index, recorded in enumerate(_split_to_fit(write.broken)):
        part = replace(write, action="comment", broken=recorded) if index else write
        is_filing = part.action == "file"
        record = Record(
            airflow=context.known.airflow,
            key=part.key if is_filing else None,
            entries=tuple(replace(entry_for(d.finding), flaky=d.is_flaky) for d in recorded),
            recovered=not (part.broken or part.waiting),
            waiting=bundles.waiting_marks(part.waiting, context),
        )
        part = replace(
            part,
            record=context.confidentiality_in(part.groups).scrub_record(record),
            alias=bundles.next_alias(part.key, context.known) if is_filing else "",
            recipients=recipients(replace(part, broken=recorded), context),
            notify=context.settings.bugzilla.notify if is_filing and not part.is_outage else "cc",
            summary=summary,
        )
        yield replace(part, body=wording.body(part, context))


def _context(
    diagnosis: Diagnosis, known: KnownBugs | None, settings: Settings, selected: Selected
) -> Context:
    confidential_group = settings.bugzilla.confidential_group
    return Context(
        diagnosis=diagnosis,
        known=known or KnownBugs(airflow=settings.airflow.name, now=diagnosis.now),
        settings=settings,
        selected=selected,
        confidentiality=Confidentiality.of(diagnosis),
        confidential_group=confidential_group or (None if known else "<confidential_group>"),
        new_bugs_left=settings.max_new_bugs if known else sys.maxsize,
    )


def _with_early_counts(decisions: Sequence[FindingDecision]) -> list[FindingDecision]:
    """Counts ride along with other news, or a bug of seven tasks could get a comment daily."""
    written_to = {d.known.id for d in decisions if d.known and d.action != "none"}
    return [
        replace(d, action="comment", news="more", why=Message("decision.early_count"))
        if d.known and d.known.id in written_to and d.action == "none" and d.new_runs
        else d
        for d in decisions
    ]


def _updates(decisions: Sequence[FindingDecision]) -> Iterator[Write]:
    """Yield one comment for each existing bug that has news."""
    with_news = (d for d in decisions if d.action != "none")
    for members in grouped(with_news, lambda d: d.known and d.known.id).values():
        if known := members[0].known:
            reopens = any(decision.action == "reopen" for decision in members)
            yield Write.to(known, "reopen" if reopens else "comment", broken=tuple(members))


def _split_to_fit(decisions: Sequence[FindingDecision]) -> Iterator[tuple[FindingDecision, ...]]:
    part: list[FindingDecision] = []
    length = 0
    for decision in decisions:
        # Percent-encoding can make an owner three times as long.
        needed = len(format_entry(entry_for(decision.finding))) + 3 * len(decision.owner)
        if part and length + needed > LONGEST_RECORD:
            yield tuple(part)
            part, length = [], 0
        part.append(decision)
        length += needed
    yield tuple(part)
