"""Finds the DAGs whose triage notes say that only the latest run matters."""

import re
from contextlib import suppress

from triage.diagnosis.notes import triage_notes
from triage.rules import Rules
from triage.settings import Settings
from triage.snapshot.questions import AllDags, DetailsOf
from triage.snapshot.snapshot import Snapshot, Unreadable

_LATEST = r"(?:most recent|latest|last|newest|next|later|subsequent) (?:\w+ ){0,2}runs?\b"
_EARLIER = r"(?:past|previous|earlier|older|old|prior) (?:\w+ ){0,2}(?:failures?|runs?)\b"
_SAYS_SO = re.compile(
    rf"\b(?:as long as|so long as|provided(?: that)?) (?:the |a )?{_LATEST}"
    r".{0,20}\b(?:succe|pass|green)"
    rf"|\bonly (?:the )?{_LATEST} (?:matters?|counts?|needs? to|has to|is (?:important|relevant))"
    rf"|\b{_EARLIER} (?:can|may) (?:safely )?be (?:safely )?ignored"
    rf"|\b{_EARLIER} (?:do not|don't) (?:matter|need)"
    rf"|^(?:please |you can |it is safe to )?ignore {_EARLIER}",
    re.IGNORECASE,
)
_SAYS_OTHERWISE = re.compile(
    r"(?i)\b(?:even (?:if|when)|not only|every (?:run|failure)|any failure)"
)


def saying_latest_only(doc: str) -> str | None:
    """Return the sentence of a DAG's notes that says so, if one does."""
    notes = " ".join(re.sub(r"[*`]", "", triage_notes(doc)).split())
    if _SAYS_OTHERWISE.search(notes):
        return None
    return next(filter(_SAYS_SO.search, re.split(r"(?<=[.!?]) ", notes)), None)


def latest_only_candidates(snapshot: Snapshot, settings: Settings) -> dict[str, str]:
    """Return that sentence for each DAG that has one and is not yet `latest_only`."""
    rules = Rules(settings, snapshot.now.date())
    questions = [
        DetailsOf(dag.dag_id)
        for dag in snapshot.ask(AllDags()).values()
        if not (dag.removed or rules.policy(dag.dag_id, dag.tags, ",".join(dag.owners)).latest_only)
    ]
    snapshot.prefetch(questions)
    found = {}
    for question in questions:
        with suppress(Unreadable):  # An offer that is not made does no harm.
            details = snapshot.ask(question)
            if details and (sentence := saying_latest_only(details.doc)):
                found[question.dag_id] = sentence
    return found
