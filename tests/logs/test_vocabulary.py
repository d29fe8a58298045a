import re
from pathlib import Path

import pytest

from triage.logs import diagnose_log
from triage.logs.kinds import phrase_regex
from triage.logs.vocabulary import HINTS, PHRASES

SAMPLES = Path(__file__).parent / "samples"


def alternatives(regex):
    """Split an expression at each | that is outside all brackets."""
    parts, depth = [""], 0
    for token in re.findall(r"\\.|\[[^\]]+\]|.", regex):
        depth += {"(": 1, ")": -1}.get(token, 0)
        if token == "|" and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts


@pytest.mark.slow
def test_every_phrase_matches_a_message_that_is_labelled_with_its_kind():
    """Other tests check that each of these messages is given that kind."""
    rows = [row.split("\t") for row in (SAMPLES / "messages.tsv").read_text().splitlines()]
    causes = (
        diagnose_log([log.read_bytes()]) for log in SAMPLES.glob("*/*.*") if log.stem != "labels"
    )
    rows += [(cause.kind, cause.line) for cause in causes]
    rows += [(kind, text.partition(": ")[2]) for kind, text in rows]

    untested = [
        f"{kind}: {phrase}"
        for kind, faults in (*PHRASES, *HINTS)
        for regex in faults.values()
        for phrase in alternatives(regex)
        if not any(phrase_regex(phrase).search(text) for of_kind, text in rows if of_kind == kind)
    ]

    assert not untested, "\n".join(untested)
