"""Finds the error in what a program printed, by scoring every line that could be one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log2
from typing import NamedTuple

from triage.logs.kinds import kind_of, known_phrase
from triage.logs.lines import Evidence, Line, joined
from triage.logs.stack_traces import (
    FRAME,
    LONGEST_MESSAGE,
    message_lines,
    only_reports_exit,
    root_exception,
    trace_at,
)
from triage.text import Regex

# A line starts with one of these scores, and the bonus and penalties adjust it.
STACK_TRACE, FATAL, ERROR, COMPLAINT = 6, 6, 4, 2
KNOWN_PHRASE_BONUS = 2
HARMLESS_PENALTY, CLEANUP_PENALTY, OUTLIVED_PENALTY = 6, 4, 2

_FATAL = Regex(
    r"^\s*(?:panic:|fatal(?: error)?:|Error in .* :|Killed$)|\b(?:FATAL|Fatal error)\b|panicked at"
    r"|(?:Database|Compilation|Runtime|Parsing|Dependency) Error(?: in |$)|Failure in test "
    r"|Segmentation fault|\d Killed\b|command not found|BigQuery error in|^FAILED \S+::\S+ - "
)
_ERROR = Regex(
    r"(?i:(?:^|[:\]] ?)\s*(?:error|fehler|erreur|errore|erro|fout|błąd|ошибка|エラー|错误|오류)"
    r"(?:[^\pL\d_]|$))|\w(?:Error|Exception)\)?(?::|$)|An error occurred|^Msg \d+, Level"
    r"|\b(?:ORA|SP2|PLS|TNS)-\d{4}|^(?:curl: \(\d+\)|make: \*\*\* No|E: |FAILED:)"
    r"|\.rb:\d+:in .*\(\w"
    r"|^[A-Z][a-z]+-[A-Z]\w+ ?: "  # A PowerShell cmdlet.
    r"|^(?i:unknown|unrecogni[sz]ed|invalid) (?:flag|option|command)"  # Its usage text follows.
)
_COMPLAINT = Regex(
    r"(?i)\b(?:errors?|fail(?:ed|ure|s)?|cannot|can't|could ?n[o']t|unable|invalid|missing|abort\w*"
    r"|denied|refus\w+|reject\w+|unexpected|exceed\w*|no such|not found|not exist|timed out"
    r"|fehlgeschlagen|impossible|no se pudo|falha)\b|échec|échou|失敗|失败|не удалось"
)
_FROM_A_COMMAND = Regex(r"[a-z/.][\w/.@-]*(?: \(\w+\))?(?:: \pL+ \d+|: \d+)?: \S")
_NEVER_THE_CAUSE = Regex(
    # Airflow itself writes these.
    r"^(?:Running(?: command| statement)?:|Executing|Exporting env|Spark-Submit cmd|Output:$|Poking"
    r"|Dependencies all met|Starting attempt|(?:Command|Task|Process) exited|Process timed out|::"
    r"|Marking task|Task failed with exception|Task killed!|Failed to execute job|Filling up"
    r"|\*\*\* |-+$|(?:Building|Deleting) pod|Pod \S+ (?:has phase|returned)|Pod not yet"
    r"|Pod Event: (?:Scheduled|Pulling|Pulled|Created|Started)"
    # These are echoed commands, source code and a login banner.
    r"|\s*\++ |usage: |Traceback \(most|\s*raise |\s*'\w+': |Unauthorized (?:access|use))"
    # These are warnings, progress and totals.
    r"|Warning: |Warning in test|configured to warn|(?i:\bdeprecated\b)|pip's dependency resolver"
    r"|\d%\||^\d+ of \d+ (?:START|OK|PASS|WARN|SKIP)|Done\. PASS|Completed with \d"
    r"|(?i:\b(?:0|without) (?:errors?|fail\w+)|\bno errors|(?:errors?|failed|failures)[=:] ?0\b)"
)
# These follow the real error and only say that there was one.
_SUMMARY = Regex(
    r"(?i)^(?:npm (?:error|ERR!)|make(?:\[\d+\])?: \*\*\* \[|\d+ of \d+ (?:ERROR|FAIL))"
    r"|non-zero exit"
    r"|exit(?:ed|ing)?(?: with)?(?: exit| return| non-zero)* ?(?:code|status)|aborting job"
    r"|(?:job|task|step|run|build|pipeline|script|command|process)(?: \S+)? (?:has )?failed\W*$"
    r"|see (?:the )?(?:\w+ )?(?:above|logs?)|finished with failed|Encountered an error:$"
    r"|(?:state|status|currently)\b.*(?:failed|error)\W*$|terminal failure state"
    r"|current transaction is aborted|some files/attrs were not|read from remote repository"
)
# These look like clear errors, but they only sum up, or come from a shell's start-up files.
_BESIDE_THE_POINT = Regex(
    r"Error is not recoverable|Child returned status|Exiting with failure status|^FAILED \S+::\S+$"
    r"|(?:env\.sh|bashrc|profile|activate): line \d+: |\b(?:ps|tput): command not found"
    r"|cannot change locale|no version information available"
    r"|Cannot call methods on a stopped SparkContext|Failed to add \S+ to Spark environment"
)
_FAILED_CHECK = Regex(r"\S \[FAILED\]$")
DBT_NODE = Regex(r"(?:Error|Failure) in ((?:model|test|seed|snapshot|unit_test) [\w.]+)")
_CARRIES_ON = Regex(
    r"(?i)retrying|will retry|trying again|continuing|fall(?:ing)? back|non-?fatal"
    r"|\bignor(?:ing|ed in|ed\W*$)"
)
_HARMLESS = Regex(
    _CARRIES_ON.pattern + r"|\bskipping\b|(?-i:\boptional )|--- Logging error|atexit|openlineage"
    r"|opentelemetry|statsd|(?:send|flush|push|export|report)\w* (?:\w+ )?(?:metrics|telemetry)"
)
_WINDING_DOWN = Regex(
    r"(?i)clean(?:ing)?[ -]?up|shutting down|rolling back|tear(?:ing)? ?down|\btrap\b|notify"
    r"|(?:sending|posting) (?:\w+ )?(?:alert|notification)|removing (?:temp|lock|scratch)"
)
_STOPPING = Regex(r"Deleting pod|Invoking stop|SparkContext is stopping|Stopped Spark web UI")
_CLEANUP_ERROR = Regex(
    r"^(?:rm|rmdir|umount|kill): |: kill: |(?i:clean ?up|to (?:close|notify|release|unlock)\b)"
)
# A JVM's other threads throw these once the job has begun to stop.
_SHUTDOWN_NOISE = Regex(
    r"Could not find CoarseGrainedScheduler|RpcEnv(?: already s|S)topped|InterruptedException"
    r"|SparkContext (?:was|has been) shut ?down|stopped SparkContext|Filesystem closed"
    r"|RejectedExecutionException|ClosedByInterrupt|TaskKilled|Error while invoking RpcHandler"
)
_ONE_ERRORS_LINES = 5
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
    beside = [one for one in candidates if _is_beside_the_point(lines, one)]
    others = [one for one in candidates if not _is_beside_the_point(lines, one)]
    best = _likeliest(lines, candidates, stop, at_least)
    if beside and (better := _likeliest(lines, others, stop, max(at_least, COMPLAINT))):
        best = replace(better, passed_over=[best.indexes] if best else [])
    if not best:
        return None
    # A program words one error in several lines, and an older record may hold any of them.
    near = [one for one in candidates if abs(one.start - best.indexes[0]) <= _ONE_ERRORS_LINES]
    passed_over = [*best.passed_over, *(one.evidence.indexes for one in near)]
    return _with_other_dbt_nodes(lines, replace(best, passed_over=passed_over), candidates)


def _is_beside_the_point(lines: Sequence[Line], candidate: _Candidate) -> bool:
    index = candidate.evidence.indexes[0]
    # A stack trace belongs to the message above it.
    heading = lines[max(0, index - 1)].text if candidate.evidence.exception else ""
    return bool(_BESIDE_THE_POINT.search(lines[index].text) or "Failed to add" in heading)


def _with_other_dbt_nodes(
    lines: Sequence[Line], best: Evidence, candidates: Sequence[_Candidate]
) -> Evidence:
    """Name every node that failed. Their order varies, so the first by name leads."""
    errors = [best, *(candidate.evidence for candidate in candidates)]
    found = [(DBT_NODE.search(lines[error.indexes[0]].text), error) for error in errors]
    nodes: dict[str, Evidence] = {node[1]: error for node, error in reversed(found) if node}
    if not found[0][0] or len(nodes) < 2:
        return best
    first, *others = (nodes[name] for name in sorted(nodes))
    also = ("also failed", [error.indexes[0] for error in others])
    return replace(first, context=also, passed_over=[best.indexes])


def _likeliest(
    lines: Sequence[Line], candidates: Sequence[_Candidate], stop: int, at_least: float
) -> Evidence | None:
    cleanup_start = _start_of_cleanup(lines, candidates, stop)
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
        if candidate.start >= cleanup_start or _SHUTDOWN_NOISE.search(lines[candidate.start].text):
            score -= CLEANUP_PENALTY
        elif lines_after_clear_error is None:
            if candidate.strength >= FATAL:
                lines_after_clear_error = later_lines
        elif later_lines >= lines_after_clear_error + 2:
            score -= OUTLIVED_PENALTY  # Work went on after it, until another error.
        if score >= best_score and score > at_least:
            best, best_score = candidate.evidence, score
    return best


def is_commentary(line: Line) -> bool:
    """Return whether the line only echoes a command, warns or reports progress."""
    return bool(_NEVER_THE_CAUSE.search(line.text))


def is_harmless(line: Line) -> bool:
    """Return whether the line is about an error that is retried, ignored or in telemetry."""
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
    evidence = root_exception(lines, trace)
    if not evidence.says_why:
        # Its message may go on to quote the real error.
        end = max(raised.indexes[0] for raised in trace.chain) + 1
        if only_reports_exit(joined(lines, evidence.indexes)):
            return _Candidate(index, end, 1, evidence)
        return _Candidate(index, end, ERROR - 0.5, replace(evidence, says_why=True))
    survived = (
        "warn" in lines[index].own_level
        or _announced_as_harmless(lines, index)
        or _carries_on(lines, trace.end, stop)
    )
    strength = STACK_TRACE + KNOWN_PHRASE_BONUS - HARMLESS_PENALTY * survived
    return _Candidate(index, trace.end, strength, evidence)


def _announced_as_harmless(lines: Sequence[Line], index: int) -> bool:
    """Return whether the log message above a trace says that its error does no harm."""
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
    """Return whether the line after an error says that the program goes on regardless."""
    return (
        end < stop and _strength(lines[end]) < ERROR and bool(_CARRIES_ON.search(lines[end].text))
    )


def _line_candidate(lines: Sequence[Line], index: int, stop: int) -> _Candidate | None:
    line = lines[index]
    strength: float = _strength(line)
    if not strength or is_commentary(line) or FRAME.match(line.text):
        return None
    if _SUMMARY.search(line.text) and not known_phrase(line.text):
        return _Candidate(index, index + 1, 0, Evidence(indexes=[index], says_why=False))
    # In one long message that holds a program's whole output, each line stands alone.
    end = min(stop, index + LONGEST_MESSAGE)
    apart = [later._replace(continues=False) for later in lines[index:end]]
    indexes = [index + offset for offset in message_lines(apart, 0, len(apart))]
    if strength >= ERROR and _explained_by_next_line(lines, indexes, stop):
        indexes.append(indexes[-1] + 1)
    text = joined(lines, indexes)
    strength += KNOWN_PHRASE_BONUS * bool(known_phrase(text))
    survived = _HARMLESS.search(line.text) or _carries_on(lines, indexes[-1] + 1, stop)
    strength -= HARMLESS_PENALTY * bool(survived)
    strength -= CLEANUP_PENALTY * bool(_CLEANUP_ERROR.search(line.text))
    return _Candidate(
        index, indexes[-1] + 1, strength, Evidence(indexes=indexes, kind=kind_of(text))
    )


def _explained_by_next_line(lines: Sequence[Line], indexes: Sequence[int], stop: int) -> bool:
    """Return whether the error is a bare heading, with its reason as plain text under it."""
    if indexes[-1] + 1 >= stop:
        return False
    below = lines[indexes[-1] + 1]
    if below.own_level or _strength(below) >= ERROR or is_commentary(below) or is_harmless(below):
        return False
    return bool(known_phrase(below.text)) and not known_phrase(joined(lines, indexes))


def _strength(line: Line) -> int:
    if _FAILED_CHECK.search(line.text):
        return FATAL
    if line.own_level in _QUIET_LEVELS or line.own_level.startswith("warn"):
        return int(bool(_COMPLAINT.search(line.text)))
    if line.own_level in ("fatal", "critical", "panic") or _FATAL.search(line.text):
        return FATAL
    if line.own_level in ("error", "severe") or _ERROR.search(line.text):
        return ERROR
    complains = _COMPLAINT.search(line.text)
    if _FROM_A_COMMAND.match(line.text) and (complains or known_phrase(line.text)):
        return ERROR
    if complains:
        return COMPLAINT + (line.level == "error")
    return int(line.level in ("error", "critical") and not line.continues)


def _start_of_cleanup(lines: Sequence[Line], candidates: Sequence[_Candidate], stop: int) -> int:
    """Return where the program, having met an error, began to clean up."""
    errors = [candidate for candidate in candidates if candidate.strength >= ERROR]
    for error, following in zip(
        errors, [*(later.start for later in errors[1:]), stop], strict=False
    ):
        # The next trace's first frame may itself be in a script that cleans up.
        for index in range(error.end, min(stop, max(following, error.end + 2))):
            text = lines[index].text
            if _STOPPING.search(text) or (index < error.end + 2 and _WINDING_DOWN.search(text)):
                return min(index, following)
    return stop
