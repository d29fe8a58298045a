"""Completes a drafted write: its record, alias, recipients and words."""

from collections.abc import Iterator
from dataclasses import replace

from triage.filing.decisions import Context, FindingDecision, Wording, Write
from triage.filing.escalation import escalation_in
from triage.filing.keys import next_alias
from triage.filing.owners import account_digest, how_to_notify, recipients
from triage.filing.record import Entry, Record, entry_for, format_entries, subject_digest

LONGEST_RECORD = 40_000  # More findings than fit go into a further comment.


def completed(write: Write, context: Context, wording: Wording) -> Iterator[Write]:
    """Yield the write as it is sent, and further comments if its record is too long for one."""
    summary = write.known.bug.summary if write.known else wording.summary(write, context)
    confidentiality = context.confidentiality_in(write.groups)
    for index, part in enumerate(_split_to_fit(write)):
        part = replace(part, action="comment") if index else part
        is_filing = part.action == "file"
        told = () if index else recipients(write, context)
        escalation = escalation_in(part, context)
        mended = tuple(map(subject_digest, part.subjects)) if part.is_partial_recovery else ()
        record = Record(
            airflow=context.known.airflow,
            address=context.known.address.digests,
            checkpoint=part.checkpoint,
            told=tuple(map(account_digest, told)),
            key=part.key if is_filing else None,
            entries=_entries(part),
            recovered=not (part.findings or part.gone or part.restricts or mended),
            mended=mended,
            gone=bool(part.gone),
            escalated=escalation is not None,
        )
        part = replace(
            part,
            record=confidentiality.scrub_record(record),
            alias=next_alias(part.key, context.known) if is_filing else "",
            recipients=told,
            notify=how_to_notify(part, context),
            escalation=escalation,
            url=confidentiality.link_to(part.findings[0]) if is_filing and part.broken else "",
            summary=summary,
        )
        yield replace(part, body=wording.body(part, context))


def _entries(write: Write) -> tuple[Entry, ...]:
    waiting = (entry_for(finding) for bug in write.waiting for finding in bug)
    return (*map(_entry, write.broken), *waiting)


def _entry(decision: FindingDecision) -> Entry:
    entry = replace(
        entry_for(decision.finding),
        flaky=decision.is_flaky,
        reminded=decision.news == "left_red",
        see=decision.same_cause_bugs,
        replaces=decision.replaces,
    )
    if decision.news == "declined":  # Its other causes must not be declined along with this one.
        return replace(entry, cause=decision.new_causes[0].fingerprint, other_causes=())
    return entry


def _split_to_fit(write: Write) -> Iterator[Write]:
    broken, findings = write.broken, write.findings
    if len(findings) <= 1 or len(format_entries(_entries(write))) <= LONGEST_RECORD:
        yield write
        return
    half = len(findings) // 2
    for part in (slice(half), slice(half, None)):
        waiting = () if broken else tuple((finding,) for finding in findings[part])
        yield from _split_to_fit(replace(write, broken=broken[part], waiting=waiting))
