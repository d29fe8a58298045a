"""Turns evidence into a `Cause`. Text is redacted first and shortened after, never the reverse."""

from collections.abc import Sequence

import re2

from triage.logs.evidence import Evidence
from triage.logs.excerpt import excerpt_lines
from triage.logs.fingerprint import fingerprint
from triage.logs.kinds import telling_phrase
from triage.logs.lines import Line
from triage.model import Cause
from triage.redaction import redact

LINE_LENGTH = 300
_SHORTEST_ASIDE = 60
_CONTEXT_LINES = 60  # A private key, or a variable's name, may begin this far above.

_CLASS_NAME = re2.compile(r"(?:[a-zA-Z_]\w{0,39}\.){0,9}[A-Za-z_][\w$]{0,59}")
_LONG_URL = re2.compile(r"(\w+://[^\s?]+\?)\S{40,}")
_MODULE = re2.compile(r"^(?:[a-z_]\w*\.)+([A-Z]\w*: )")
# The fields of a dumped reply that say nothing of what went wrong.
_BOOKKEEPING = re2.compile(
    r"""["'](?:\w*(?:_state|_id|Id|At|Identifier|Headers|[mM]etadata)|task_key|kind)["']"""
    r""": ?(?:'[^']*'|"[^"]*"|\d+|\{[^{}]*\}|datetime[^)]*\)+),? ?"""
)
_FIELD_START = re2.compile(r"""(?i)(?:message|error|reason|details?)\\?["']?[:=] ?""")
_LEAD_IN = re2.compile(r"^(?:: |Caused by: |\*\*\* )")
_LOOSE_END = re2.compile(r"'(?:[}\]]*,|\}[}\]]+)$")


def quote(lines: Sequence[Line], evidence: Evidence) -> Cause:
    label, aside_at = evidence.aside or ("", ())
    shown = excerpt_lines(lines, evidence.at or aside_at, [evidence.frame, *aside_at[:1]])
    safe = _redacted(lines, [*evidence.at, *aside_at, *shown])
    message = _one_line([safe[at] for at in evidence.at])
    line = _shortened(message or "The log shows no error.", LINE_LENGTH)
    room = LINE_LENGTH - len(line) - len(f" ({label}: )")
    if aside_at and room >= _SHORTEST_ASIDE:
        line += f" ({label}: {_shortened(_one_line([safe[at] for at in aside_at]), room)})"
    return Cause(
        line=line,
        kind=evidence.kind,
        excerpt="\n".join(_shortened(safe[at], LINE_LENGTH) for at in shown),
        exception=_public_name(evidence.exception),
        fingerprint=fingerprint(evidence.known_as or message) if evidence.explains else None,
        runbook=evidence.runbook,
    )


def _redacted(lines: Sequence[Line], wanted: Sequence[int]) -> dict[int, str]:
    near = sorted({at for index in wanted for at in range(index - _CONTEXT_LINES, index + 1)})
    near = [at for at in near if at >= 0]
    texts = redact("\n".join(lines[at].text for at in near)).split("\n")
    return dict(zip(near, texts, strict=True))


def _one_line(texts: Sequence[str]) -> str:
    line = ""
    for text in texts:
        # Some tools wrap a long name at its hyphens.
        wrapped = line.endswith("-") and line[-2:-1].isalnum()
        line += ("" if wrapped else " ") + " ".join(text.split())
    # Joining may bring a name and its value together.
    line = redact(line.strip()) if len(texts) > 1 else line.strip()
    return str(_LOOSE_END.sub("'", _LEAD_IN.sub("", line)))


def _shortened(text: str, length: int) -> str:
    """Keep the start, and the part that gave the kind or, if the start has that, the end."""
    if len(text) > length:
        text = _LONG_URL.sub(lambda url: url.group(1) + "…", text)
        text = _MODULE.sub(lambda name: name.group(1), _BOOKKEEPING.sub("", text))
    if len(text) <= length:
        return text
    head = length // 3
    rest = length - head - 4
    phrase = telling_phrase(text)
    start = min(_start_of_clause(text, phrase[1], rest) if phrase else len(text), len(text) - rest)
    if start <= head:
        return f"{text[:rest]} … {text[-head:]}"
    return f"{text[:head]} … {text[start : start + rest]}" + "…" * (start + rest < len(text))


def _start_of_clause(text: str, phrase_at: int, room: int) -> int:
    """In a dumped reply, the field that holds the phrase is worth reading from its start."""
    earliest = max(0, phrase_at - 2 * room // 3)
    fields = [field.end() for field in _FIELD_START.finditer(text[earliest:phrase_at])]
    return min([phrase_at - room // 3, *(earliest + end for end in fields[-1:])])


def _public_name(name: str | None) -> str | None:
    """Public bugs carry this, so it must be a class's name and nothing more."""
    return name if name and _CLASS_NAME.fullmatch(name) and redact(name) == name else None
