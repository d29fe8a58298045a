"""The overflow bug, which records the findings that `max_new_bugs` left for later runs.

It never counts as a match. There is one for each set of security groups, so that it can name them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from triage.filing.decisions import Context, FindingDecision, Write
from triage.filing.keys import overflow_key
from triage.filing.known import KnownBug, precedence
from triage.filing.matching import may_hold
from triage.filing.recoveries import GONE, GONE_FOR
from triage.filing.sharing import new_bug
from triage.grouping import grouped
from triage.model import Finding, Subject


def overflow_writes(
    left_out: Sequence[Write], decisions: Sequence[FindingDecision], context: Context
) -> Iterator[Write]:
    findings = (finding for write in left_out for finding in write.findings)
    keys = {finding.subject: overflow_key(finding, context) for finding in findings}
    by_key: dict[str, list[tuple[Finding, ...]]] = {key: [] for key in keys.values()}
    for write in left_out:
        for key, sharing in grouped(write.findings, lambda f: keys[f.subject]).items():
            by_key[key].append(tuple(sharing))
    for key, waiting in by_key.items():
        usable = (b for b in context.known.filed_under(key) if may_hold(b, waiting[0][0], context))
        known = max(usable, key=precedence, default=None)
        unlisted = tuple(bug for bug in waiting if not all(_lists(known, f, context) for f in bug))
        if unlisted and known and known.bug.is_open:
            yield Write.to(known, "comment", waiting=unlisted)
        elif unlisted:
            named = [finding for bug in waiting for finding in bug]
            yield replace(new_bug(key, named, context), waiting=tuple(waiting))
    by_subject = {decision.subject: decision for decision in decisions}
    for known in context.known.bugs.values():
        if known.is_overflow and known.key not in by_key and _is_done(known, by_subject, context):
            yield Write.to(known, "resolve" if known.is_untouched else "comment")


def _lists(known: KnownBug | None, finding: Finding, context: Context) -> bool:
    if known is None or finding.subject not in known.outstanding:
        return False
    # Closing it was a decision on the runs that it listed, and not on the task's later floods.
    last_listed = known.outstanding[finding.subject].latest.last
    is_later = bool(finding.occurrences) and finding.occurrences[0].logical_date > last_listed
    if is_later and not known.bug.is_open:
        return False
    return not context.known.successor(known, finding.subject)


def _is_done(known: KnownBug, decisions: dict[Subject, FindingDecision], context: Context) -> bool:
    """Say whether this run can tell that nothing in it still waits for a bug."""
    _, last = known.records[-1]
    if not known.bug.is_open or last.recovered:
        return False
    diagnosis = context.diagnosis
    if last.waiting:  # The first release did not record what was waiting.
        return diagnosis.complete and context.selected(None, "")
    broken = {finding.subject for finding in diagnosis.findings}

    def is_placed(subject: Subject) -> bool:
        if context.known.successor(known, subject):
            return True
        if decision := decisions.get(subject):
            is_to_be_filed = decision.action == "file" and subject not in context.done
            return is_to_be_filed or decision.known is not None
        recovery = diagnosis.recoveries.get(subject)
        if subject in broken or diagnosis.rests_on_gap(subject):
            return False
        is_missing = recovery is not None and recovery.seen == GONE
        return not is_missing or diagnosis.now - known.histories[subject].told >= GONE_FOR

    return all(map(is_placed, known.outstanding))
