"""The bugs that were filed before their DAG became confidential, and how they are restricted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from triage.filing.decisions import Context, FindingDecision, Write
from triage.filing.known import History, KnownBug
from triage.filing.owners import account_digest, account_for
from triage.model import Message


def restrictions(context: Context) -> list[Write]:
    """Return a write for each of the bot's own bugs that is about nothing but confidential DAGs."""
    return [
        _restriction(known, context)
        for known in _exposed(context)
        if _is_the_bots_to_restrict(known, context) and known.id not in context.finished
        if all(
            context.selected(history.latest.dag_id, history.latest.owner)
            and not context.diagnosis.rests_on_gap(subject)
            for subject, history in known.histories.items()
        )
    ]


def left_to_people(context: Context) -> list[int]:
    """Return the open ones that are people's, or that public DAGs share."""
    open_bugs = (known for known in _exposed(context) if known.bug.is_open)
    return sorted(known.id for known in open_bugs if not _is_the_bots_to_restrict(known, context))


def hold_back(
    decisions: Sequence[FindingDecision], writes: Sequence[Write]
) -> list[FindingDecision]:
    """File no second bug. Once the first is seen to be restricted, it is a match again."""
    bugs = {subject: w.known for w in writes if w.known for subject in w.known.histories}

    def held(decision: FindingDecision) -> FindingDecision:
        if decision.action != "file" or not (known := bugs.get(decision.subject)):
            return decision
        why = Message("decision.awaits_restriction", bug=known.id)
        related = tuple(bug_id for bug_id in decision.possibly_related if bug_id != known.id)
        return replace(
            decision, action="none", status="ongoing", why=why, news=None, possibly_related=related
        )

    return list(map(held, decisions))


def _exposed(context: Context) -> Iterator[KnownBug]:
    """A restriction that a person has lifted is not put back. It has a warning of its own."""
    if not (group := context.confidential_group):
        return
    for known in context.known.bugs.values():
        is_outside = group not in known.bug.groups and not known.was_taken_out_of(group)
        if is_outside and any(_is_confidential(h, context) for h in known.histories.values()):
            yield known


def _is_confidential(history: History, context: Context) -> bool:
    """A name that only resembles a confidential one is no reason to hide a bug."""
    hidden, (_, name, task_id) = context.confidentiality, history.latest.subject
    return not hidden.dags.isdisjoint((name, history.latest.dag_id)) or (
        (name, task_id) in hidden.tasks
    )


def _is_the_bots_to_restrict(known: KnownBug, context: Context) -> bool:
    return bool(known.key) and all(_is_confidential(h, context) for h in known.histories.values())


def _restriction(known: KnownBug, context: Context) -> Write:
    """Whoever is on CC may read a restricted bug, so those who only followed it are taken off."""
    bug, settings = known.bug, context.settings
    told = {digest for _, record in known.records for digest in record.told}
    owners = {a for h in known.histories.values() for a in account_for(h.latest.owner, settings)}
    # Where the site has an `emailsuffix`, a bug names people by what comes before the `@`.
    may_stay = {known.account, *owners, *(owner.partition("@")[0] for owner in owners)}
    onlookers = (a for a in bug.cc if a not in may_stay and account_digest(a) not in told)
    kept = () if context.known.any_group_may_read else bug.groups
    write = Write.to(known, "comment", restricts=True, taken_off_cc=tuple(onlookers))
    return replace(write, groups=(*kept, str(context.confidential_group)))
