"""Finds the error in what a program printed, by scoring every line that could be one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log2
from typing import NamedTuple

import re2

from triage.logs.evidence import Evidence
from triage.logs.kinds import kind_of, telling_phrase
from triage.logs.lines import Line, joined
from triage.logs.messages import FRAME, message_lines, only_reports_exit
from triage.logs.stack_traces import blame, trace_at

STACK_TRACE, FATAL, ERROR, COMPLAINT = 6, 6, 4, 2
TELLING_BONUS = 2
HARMLESS_PENALTY, AFTERMATH_PENALTY, OUTLIVED_PENALTY = 6, 4, 2

_FATAL = re2.compile(
    r"^\s*(?:panic:|fatal(?: error)?:|Error in .* :|Killed$)|\b(?:FATAL|Fatal error)\b|panicked at"
    r"|(?:Database|Compilation|Runtime|Parsing|Dependency) Error(?: in |$)|Failure in test "
    r"|Segmentation fault|\d Killed\b|command not found|BigQuery error in|^FAILED \S+::"
)
_ERROR = re2.compile(
    r"(?i:(?:^|[:\]] ?)\s*(?:error|fehler|erreur|errore|erro|fout|błąd|ошибка|エラー|错误|오류)"
    r"(?:[^\pL\d_]|$))|\w(?:Error|Exception)\)?(?::|$)|An error occurred|^Msg \d+, Level"
    r"|\b(?:ORA|SP2|PLS|TNS)-\d{4}|^(?:curl: \(\d+\)|E: |FAILED:)|\.rb:\d+:in .*\(\w"
    r"|^[A-Z][a-z]+-[A-Z]\w+ ?: "  # A PowerShell cmdlet.
)
_COMPLAINT = re2.compile(
    r"(?i)\b(?:errors?|fail(?:ed|ure|s)?|cannot|can't|could ?n[o']t|unable|invalid|missing|abort\w*"
    r"|denied|refus\w+|reject\w+|unexpected|exceed\w*|no such|not found|not exist|timed out"
    r"|fehlgeschlagen|impossible|no se pudo|falha)\b|échec|échou|失敗|失败|не удалось"
)
_FROM_A_COMMAND = re2.compile(r"[a-z/.][\w/.@-]*(?:: \pL+ \d+|: \d+)?: \S")
_NEVER_THE_CAUSE = re2.compile(
    # Airflow's own commentary.
    r"^(?:Running(?: command| statement)?:|Executing|Exporting env|Spark-Submit cmd|Output:$|Poking"
    r"|Dependencies all met|Starting attempt|(?:Command|Task|Process) exited|Process timed out|::"
    r"|Marking task|Task failed with exception|Task killed!|Failed to execute job|Filling up"
    r"|\*\*\* |-+$|(?:Building|Deleting) pod|Pod \S+ (?:has phase|returned)|Pod not yet"
    r"|Pod Event: (?:Scheduled|Pulling|Pulled|Created|Started)"
    # Echoed commands, source code, and a login banner.
    r"|\s*\++ |usage: |Traceback \(most|\s*raise |\s*'\w+': |Unauthorized (?:access|use))"
    # Warnings, progress and totals.
    r"|Warning: |Warning in test|configured to warn|(?i:\bdeprecated\b)|pip's dependency resolver"
    r"|\d%\||^\d+ of \d+ (?:START|OK|PASS|WARN|SKIP)|Done\. PASS|Completed with \d"
    r"|(?i:\b(?:0|without) (?:errors?|fail\w+)|\bno errors|(?:errors?|failed|failures)[=:] ?0\b)"
)
# These follow the real error and only say that there was one.
_SUMMARY = re2.compile(
    r"(?i)^(?:npm (?:error|ERR!)|make(?:\[\d+\])?: \*\*\*|\d+ of \d+ (?:ERROR|FAIL))|non-zero exit"
    r"|exit(?:ed|ing)?(?: with)?(?: exit| return| non-zero)* ?(?:code|status)|aborting job"
    r"|(?:job|task|step|run|build|pipeline|script|command|process)(?: \S+)? (?:has )?failed\W*$"
    r"|see (?:the )?(?:\w+ )?(?:above|logs?)|finished with failed|Encountered an error:$"
    r"|(?:state|status|currently)\b.*(?:failed|error)\W*$|terminal failure state"
    r"|current transaction is aborted|some files/attrs were not|read from remote repository"
)
_CARRIES_ON = re2.compile(
    r"(?i)retrying|will retry|trying again|continuing|fall(?:ing)? back|non-?fatal"
    r"|\bignor(?:ing|ed in|ed\W*$)"
)
_HARMLESS = re2.compile(
    _CARRIES_ON.pattern + r"|\bskipping\b|(?-i:\boptional )|--- Logging error|atexit|openlineage"
    r"|opentelemetry|statsd|(?:send|flush|push|export|report)\w* (?:\w+ )?(?:metrics|telemetry)"
)
_WINDING_DOWN = re2.compile(
    r"(?i)clean(?:ing)?[ -]?up|shutting down|rolling back|tear(?:ing)? ?down|\btrap\b|notify"
    r"|(?:sending|posting) (?:\w+ )?(?:alert|notification)|removing (?:temp|lock|scratch)"
)
_STOPPING = re2.compile(r"Deleting pod|Invoking stop|SparkContext is stopping|Stopped Spark web UI")
_TIDYING_ERROR = re2.compile(
    r"^(?:rm|rmdir|umount|kill): |: kill: |(?i:clean ?up|to (?:close|notify|release|unlock)\b)"
)
# What a JVM's other threads throw once the job has begun to stop.
_SHUTDOWN_NOISE = re2.compile(
    r"Could not find CoarseGrainedScheduler|RpcEnv(?: already s|S)topped|InterruptedException"
    r"|SparkContext (?:was|has been) shut ?down|stopped SparkContext|Filesystem closed"
    r"|RejectedExecutionException|ClosedByInterrupt|TaskKilled|Error while invoking RpcHandler"
)
_QUIET_LEVELS = ("trace", "debug", "info", "notice", "hinweis")


class _Candidate(NamedTuple):
    start: int
    end: int
    strength: float
    evidence: Evidence


def error_in_output(
    lines: Sequence[Line], start: int, stop: int, *, at_least: float = 0
) -> Evidence | None:
    """Return the likeliest error: clear, near the end, not survived, and not from cleaning up."""
    candidates = list(_candidates(lines, start, stop))
    aftermath = _start_of_aftermath(lines, candidates, stop)
    best, best_score = None, at_least
    later_lines, following = 0, stop
    lines_after_clear_error = None
    for candidate in reversed(candidates):
        # A shell's echo of the next command is no sign that work went on.
        later_lines += sum(
            not line.text.startswith("+ ") for line in lines[candidate.end : following]
        )
        following = candidate.start
        score = candidate.strength - min(3, 0.6 * log2(1 + later_lines))
        if candidate.start >= aftermath or _SHUTDOWN_NOISE.search(lines[candidate.start].text):
            score -= AFTERMATH_PENALTY
        elif lines_after_clear_error is None:
            if candidate.strength >= FATAL:
                lines_after_clear_error = later_lines
        elif later_lines >= lines_after_clear_error + 2:
            score -= OUTLIVED_PENALTY  # Work went on after it, until another error.
        if score >= best_score and score > at_least:
            best, best_score = candidate.evidence, score
    return best


def is_commentary(line: Line) -> bool:
    return bool(_NEVER_THE_CAUSE.search(line.text))


def is_harmless(line: Line) -> bool:
    return bool(_HARMLESS.search(line.text))


def _candidates(lines: Sequence[Line], index: int, stop: int) -> Iterator[_Candidate]:
    while index < stop:
        candidate = _trace_candidate(lines, index, stop) or _line_candidate(lines, index, stop)
        if candidate:
            yield candidate
        index = candidate.end if candidate else index + 1


def _trace_candidate(lines: Sequence[Line], index: int, stop: int) -> _Candidate | None:
    if not (trace := trace_at(lines, index, stop)):
        return None
    evidence = blame(lines, trace)
    if not evidence.explains:
        # Its message may go on to quote the real error.
        end = max(each.at[0] for each in trace.chain) + 1
        if only_reports_exit(joined(lines, evidence.at)):
            return _Candidate(index, end, 1, evidence)
        return _Candidate(index, end, ERROR - 0.5, replace(evidence, explains=True))
    survived = (
        "warn" in lines[index].own_level
        or _announced_as_harmless(lines, index)
        or _carries_on(lines, trace.end, stop)
    )
    strength = STACK_TRACE + TELLING_BONUS - HARMLESS_PENALTY * survived
    return _Candidate(index, trace.end, strength, evidence)


def _announced_as_harmless(lines: Sequence[Line], index: int) -> bool:
    """A logger puts the trace on the line after its message."""
    if index == 0 or lines[index].text.startswith("Exception in thread"):
        return False
    above = lines[index - 1]
    if lines[index].continues and not above.continues:
        return above.level == "warning" or bool(_HARMLESS.search(above.text))
    if lines[index].text.startswith("Traceback"):
        # The last attempt's crash also follows a "retrying".
        return bool(_HARMLESS.search(above.text)) and "retry" not in above.text.lower()
    return above.own_level == "warn" or bool(_HARMLESS.search(above.text))


def _carries_on(lines: Sequence[Line], end: int, stop: int) -> bool:
    """Whether the line after an error says that the program goes on regardless."""
    return (
        end < stop and _strength(lines[end]) < ERROR and bool(_CARRIES_ON.search(lines[end].text))
    )


def _line_candidate(lines: Sequence[Line], index: int, stop: int) -> _Candidate | None:
    line = lines[index]
    strength: float = _strength(line)
    if not strength or is_commentary(line) or FRAME.match(line.text):
        return None
    if _SUMMARY.search(line.text) and not telling_phrase(line.text):
        return _Candidate(index, index + 1, 0, Evidence(at=[index], explains=False))
    # In one long message that holds a program's whole output, each line stands alone.
    at = message_lines(_apart(lines, index, stop), 0, stop - index)
    at = [index + offset for offset in at]
    if strength >= ERROR and _explained_by_next_line(lines, at, stop):
        at.append(at[-1] + 1)
    text = joined(lines, at)
    strength += TELLING_BONUS * bool(telling_phrase(text))
    survived = _HARMLESS.search(line.text) or _carries_on(lines, at[-1] + 1, stop)
    strength -= HARMLESS_PENALTY * bool(survived)
    strength -= AFTERMATH_PENALTY * bool(_TIDYING_ERROR.search(line.text))
    return _Candidate(index, at[-1] + 1, strength, Evidence(at=at, kind=kind_of(text)))


def _explained_by_next_line(lines: Sequence[Line], at: Sequence[int], stop: int) -> bool:
    """Some tools print a bare heading, and the reason as plain text under it."""
    if at[-1] + 1 >= stop:
        return False
    below = lines[at[-1] + 1]
    if below.own_level or _strength(below) >= ERROR or is_commentary(below) or is_harmless(below):
        return False
    return bool(telling_phrase(below.text)) and not telling_phrase(joined(lines, at))


def _apart(lines: Sequence[Line], index: int, stop: int) -> list[Line]:
    return [line._replace(continues=False) for line in lines[index : min(stop, index + 30)]]


def _strength(line: Line) -> int:
    if line.own_level in _QUIET_LEVELS or line.own_level.startswith("warn"):
        return int(bool(_COMPLAINT.search(line.text)))
    if line.own_level in ("fatal", "critical", "panic") or _FATAL.search(line.text):
        return FATAL
    if line.own_level in ("error", "severe") or _ERROR.search(line.text):
        return ERROR
    complains = _COMPLAINT.search(line.text)
    if _FROM_A_COMMAND.match(line.text) and (complains or telling_phrase(line.text)):
        return ERROR
    if complains:
        return COMPLAINT + (line.level == "error")
    return int(line.level in ("error", "critical") and not line.continues)


def _start_of_aftermath(lines: Sequence[Line], candidates: Sequence[_Candidate], stop: int) -> int:
    """Return where the program, having met an error, began to clean up."""
    errors = [candidate for candidate in candidates if candidate.strength >= ERROR]
    for error, following in zip(errors, [*(each.start for each in errors[1:]), stop], strict=False):
        # The next trace's first frame may itself be in a script that cleans up.
        for index in range(error.end, min(stop, max(following, error.end + 2))):
            text = lines[index].text
            if _STOPPING.search(text) or (index < error.end + 2 and _WINDING_DOWN.search(text)):
                return min(index, following)
    return stop
