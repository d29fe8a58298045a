"""Quotes evidence. Text is redacted before it is shortened, never after."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from triage.logs.kinds import known_phrase
from triage.logs.lines import Evidence, Line
from triage.logs.program_output import DBT_NODE
from triage.logs.stack_traces import LIBRARY_FRAME
from triage.redaction import redact
from triage.text import Regex

_LINE_LENGTH = 300
_SHORTEST_CONTEXT = 60
_REDACTED_ABOVE = 60  # A private key, or a variable's name, may begin this far above.

_LONG_URL = Regex(r"(\w+://[^\s?]+\?)\S{40,}")
_MODULE = Regex(r"^(?:[a-z_]\w*\.)+([A-Z]\w*: )")
# These fields of a dumped reply say nothing of what went wrong.
_BOOKKEEPING = Regex(
    r"""["'](?:\w*(?:_state|_id|Id|At|Identifier|Headers|[mM]etadata)|task_key|kind)["']"""
    r""": ?(?:'[^']*'|"[^"]*"|\d+|\{[^{}]*\}|datetime[^)]*\)+),? ?"""
)
_FIELD_START = Regex(r"""(?i)(?:message|error|reason|details?)\\?["']?[:=] ?""")
_REPLY_MESSAGE = Regex(
    r"""(?i)(?:message|msg|description|detail)\\?["']: ?\\?["']((?:[^\s"]+ ){3}[^"]{0,200})"""
)
_CHECKS_QUERY = Regex(r"(Test failed\.) (?:Query|Results):.*( The following tests have failed)")
_LEAD_IN = Regex(r"^(?:: |Caused by: |\*\*\* )")
_LOOSE_END = Regex(r"'(?:[}\]]*,|\}[}\]]+)$")

_EXCERPT_LINES = 10
_FARTHEST_ABOVE = 200

_LOG_SOURCE = r"(?:INFO - )?::\w+::|\*\*\* +(?:Found|Reading|\* )|\S*\battempt=\d+\.log\S*$"
_BOILERPLATE = Regex(
    rf"\s*(?:{_LOG_SOURCE}|-+$)|Reading remote log|(?:Pre|Post) task execution logs"
    r"|Exporting (?:the following )?env vars|AIRFLOW_CTX_|Running: \[|Dependencies all met"
    r"|Starting attempt|Executing <Task|Started process|Running <TaskInstance|Job \d+: Subtask"
    r"|Worker startup|Setting email|DAG bundles loaded|Filling up the DagBag|Tmp dir root|Output:$"
    r"|(?:Building|Deleting) pod|Retrieving connection|Using connection ID|Connection Retrieved"
    r"|Secrets backends loaded|Task failed with exception$|Marking task|Failed to execute job \d"
    r"|Task instance (?:is )?in \w+ state| ?Previous state of the Task|(?:Current task|Dag) name:"
    r"|Task exited with return code [01]$|\d+ downstream tasks scheduled"
)
# What stands above these, such as a git bundle's harmless traceback, is not about the task.
_TASK_BEGINS = Regex(r"Filling up the DagBag|Starting attempt \d")
_TRACE_CLUTTER = Regex(
    LIBRARY_FRAME.pattern
    + r"|\s*(?:[\^~-]+$|\.\.\. ?<?\d+ |at (?:java|scala|jdk|sun|py4j|org\.apache)\.)"
    r"|\[parameters: |remote_pod: |The above exc|During handling"
)


class Quotation(NamedTuple):
    """The redacted text of some evidence."""

    line: str
    excerpt: str
    message: str  # The error in full.
    context: str
    passed_over: list[str]


def quote(lines: Sequence[Line], evidence: Evidence, frame: int | None) -> Quotation:
    """Quote the lines that the evidence points to, with the owner's frame in the excerpt."""
    label, context = evidence.context or ("", ())
    shown = _excerpt_lines(lines, evidence.indexes or context, [frame, *context[:1]])
    parts = [evidence.indexes, context, *evidence.passed_over]
    safe = _redacted(lines, [*shown, *chain.from_iterable(parts)])
    message, beside, *passed_over = (_one_line([safe[index] for index in part]) for part in parts)
    if label == "also failed":
        beside = ", ".join(DBT_NODE.findall(beside))
    # Context may say more than the end of a long error does.
    must_fit = label in ("also failed", "last output") or (
        _REPLY_MESSAGE.search(beside) and not _REPLY_MESSAGE.search(message)
    )
    kept_free = min(len(f" ({label}: {beside})"), _LINE_LENGTH // 2) if must_fit else 0
    line = _abridged(message or "The log shows no error.", _LINE_LENGTH - kept_free)
    room = _LINE_LENGTH - len(line) - len(f" ({label}: )")
    if context and room >= min(len(beside), _SHORTEST_CONTEXT):
        line += f" ({label}: {_abridged(beside, room)})"
    excerpt = "\n".join(_abridged(safe[index], _LINE_LENGTH) for index in shown)
    return Quotation(line, excerpt, message, beside, passed_over)


def _redacted(lines: Sequence[Line], wanted: Sequence[int]) -> dict[int, str]:
    spans = (range(max(0, index - _REDACTED_ABOVE), index + 1) for index in wanted)
    near = sorted({index for span in spans for index in span})
    texts = redact("\n".join(lines[index].text for index in near)).split("\n")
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


def _abridged(text: str, length: int) -> str:
    """Keep the start, and the part that gave the kind or, if the start has that, the end."""
    if len(text) > length:
        text = _CHECKS_QUERY.sub(lambda check: f"{check[1]} …{check[2]}", text)
        text = _LONG_URL.sub(lambda url: url.group(1) + "…", text)
        text = _MODULE.sub(lambda name: name.group(1), _BOOKKEEPING.sub("", text))
    if len(text) <= length:
        return text
    head = length // 3
    rest = length - head - 4
    phrase = known_phrase(text)
    start = min(_start_of_clause(text, phrase[1], rest) if phrase else len(text), len(text) - rest)
    reply = _REPLY_MESSAGE.search(text)
    # A reply's own sentence says more than its status or its reason code.
    if reply and not (phrase and _is_in_a_message(text, phrase[1])):
        start = min(reply.start(1), len(text) - rest)
        if start <= head:
            return f"{text[: length - 1]}…"
    if start <= head:
        return f"{text[:rest]} … {text[-head:]}"
    return f"{text[:head]} … {text[start : start + rest]}" + "…" * (start + rest < len(text))


def _is_in_a_message(text: str, position: int) -> bool:
    """Return whether the position is inside one of a reply's messages."""
    return any(reply.start(1) <= position < reply.end(1) for reply in _REPLY_MESSAGE.finditer(text))


def _start_of_clause(text: str, phrase_at: int, room: int) -> int:
    """Return where to quote from: in a dumped reply, the start of the phrase's field."""
    earliest = max(0, phrase_at - 2 * room // 3)
    fields = [field.end() for field in _FIELD_START.finditer(text[earliest:phrase_at])]
    return min([phrase_at - room // 3, *(earliest + end for end in fields[-1:])])


def _excerpt_lines(
    lines: Sequence[Line], indexes: Sequence[int], also: list[int | None]
) -> list[int]:
    """Return the error, the line after it, and as much of what led up to it as fits."""
    after = [
        index for index in range(indexes[-1] + 1, len(lines))[:1] if not _is_clutter(lines, index)
    ]
    chosen = {*indexes[:6], *after, *(index for index in also if index is not None)}
    for index in reversed(range(max(0, indexes[0] - _FARTHEST_ABOVE), indexes[0])):
        if len(chosen) >= _EXCERPT_LINES or _TASK_BEGINS.match(lines[index].text):
            break
        if not _is_clutter(lines, index):
            chosen.add(index)
    return sorted(chosen)


def is_boilerplate(lines: Sequence[Line], index: int) -> bool:
    """Return whether Airflow writes such a line whatever the task does."""
    # Airflow 2 opens a log with the worker's name.
    is_host = index == 0 and len(lines) > 1 and " " not in lines[0].text and not lines[0].level
    if is_host and lines[1].text.lstrip().startswith(("*** ", "INFO - ::")):
        return True
    return bool(_BOILERPLATE.match(lines[index].text))


def _is_clutter(lines: Sequence[Line], index: int) -> bool:
    text = lines[index].text
    library_source = (
        index > 0 and text.startswith("    ") and LIBRARY_FRAME.match(lines[index - 1].text)
    )
    return bool(library_source or _TRACE_CLUTTER.match(text) or is_boilerplate(lines, index))
