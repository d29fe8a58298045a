"""Describes evidence as a `Cause`: its text, its public facts and its fingerprint."""

from collections.abc import Sequence

from triage.logs.fingerprint import fingerprint, fingerprint_version_2, version_2_drops_part_of
from triage.logs.kinds import fault_of, http_status, system_of
from triage.logs.lines import Evidence, Line, joined
from triage.logs.origin import genuine_lines, owners_frame, public_class, public_location
from triage.logs.quoting import Quotation, quote
from triage.logs.shared_things import shared_thing
from triage.model import Cause, SharedThing
from triage.redaction import redact
from triage.rules import addresses_in
from triage.text import Regex

_TRANSIENT_FAULTS = ("evicted", "rate limit", "connection reset")
# These only mention a system, such as in the name of a module that is missing.
_FAULTS_OF_NO_SYSTEM = (
    "module not found", "import failed", "command not found", "key not found", "name not defined",
    "no such attribute", "Connection not found", "Variable not found", "setting not found",
)  # fmt: skip
_DATA_VALUE_FAULTS = (
    "invalid value", "duplicate key", "value too large", "constraint violated", "unexpected null",
    "malformed file or reply", None,
)  # fmt: skip
_EMAIL_SETTING = Regex(r"(?:Exporting env vars: )?AIRFLOW_CTX_DAG_EMAIL=('[^']*'|\S+)")
_OPENING_LINES = 40
_EXIT_CODE = Regex(
    r"(?i)(?:exit[ _]?(?:code|status)|return code|Error code is|'StatusCode')\W{1,4}?(-?\d{1,3})\b"
)


def describe(lines: Sequence[Line], evidence: Evidence) -> Cause:
    """Return the cause that the evidence points to, with all its text redacted."""
    genuine = genuine_lines(lines)
    frame = owners_frame(lines, evidence.trace)
    text = quote(lines, evidence, frame.line_index if frame else None)
    # Other context, such as a command's last output, is no part of the error.
    explains = evidence.context and evidence.context[0] in ("then", "after")
    said = [text.message, text.context if explains else ""] if evidence.says_why else []
    fault = evidence.fault or fault_of(evidence.kind, *said)
    status = None if evidence.known_as else http_status(*said)
    thing = None if evidence.known_as else shared_thing(evidence.kind, fault, *said)
    system = (
        None if evidence.known_as or fault in _FAULTS_OF_NO_SYSTEM else system_of(" ".join(said))
    )
    label = f"{system}: {fault}" if system and fault and ":" not in fault else fault
    kind, pattern = evidence.kind, evidence.pattern
    if pattern:
        kind, label = pattern.kind, pattern.label or (label if pattern.kind == kind else None)
    is_genuine = bool(evidence.indexes) and evidence.indexes[0] in genuine
    return Cause(
        line=text.line,
        kind=kind,
        excerpt=text.excerpt,
        exception=public_class(evidence.exception, is_genuine=is_genuine),
        fingerprint=_fingerprint(evidence, text, fault, status, thing),
        earlier_fingerprints=_earlier_fingerprints(lines, evidence, text),
        earlier_are_vague=bool(status or (thing and thing.kind == "host"))
        or version_2_drops_part_of(text.message),
        runbook=pattern.runbook if pattern else None,
        label=label,
        status=status,
        exit_code=_exit_code(lines, evidence, genuine),
        location=public_location(lines, genuine),
        shared_thing=thing,
        frame=redact(f"{frame.path}:{frame.function}") if frame else None,
        task_emails=_task_emails(lines),
        is_transient=kind == evidence.kind
        and (fault in _TRANSIENT_FAULTS or (status == 503 and kind == "infrastructure")),
    )


def _fingerprint(
    evidence: Evidence,
    text: Quotation,
    fault: str | None,
    status: int | None,
    thing: SharedThing | None,
) -> str | None:
    if not evidence.says_why:
        return None
    if thing and fault and not (fault == "access denied" and thing.kind in ("host", "account")):
        # Each client has its own words for one missing table, or for one host that is down.
        tells_apart = status if thing.kind == "host" else None
        return fingerprint("", evidence.kind, fault, tells_apart, *thing)
    return fingerprint(
        evidence.known_as or text.message,
        evidence.kind,
        status,
        *(thing or ()),
        quotes_data=evidence.kind in ("data", "unknown") and fault in _DATA_VALUE_FAULTS,
    )


def _earlier_fingerprints(
    lines: Sequence[Line], evidence: Evidence, text: Quotation
) -> tuple[str, ...]:
    """Return version 2 of each line that an older record may hold as this failure's cause."""
    unmasked = joined(lines, evidence.indexes)  # Fewer kinds of secret were masked then.
    messages = [evidence.known_as, text.message, unmasked] if evidence.says_why else []
    return tuple(
        dict.fromkeys(map(fingerprint_version_2, filter(None, messages + text.passed_over)))
    )


def _task_emails(lines: Sequence[Line]) -> tuple[str, ...]:
    """Return the task's `email`, which Airflow 2 gives nowhere but at the start of its log."""
    settings = (_EMAIL_SETTING.match(line.text) for line in lines[:_OPENING_LINES])
    return next((tuple(addresses_in(found[1].strip("'"))) for found in settings if found), ())


def _exit_code(lines: Sequence[Line], evidence: Evidence, genuine: Sequence[int]) -> int | None:
    """Return the exit code of the program that the task ran, or of the task if it was killed."""
    context = evidence.context[1] if evidence.context else ()
    for index in (*reversed(genuine), *evidence.indexes, *context):
        if not lines[index].text.startswith(" ") and (code := _EXIT_CODE.search(lines[index].text)):
            return int(code[1]) or None
    return None
