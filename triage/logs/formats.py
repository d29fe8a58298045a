"""Tells a line's prefix from its message, whatever `log_format` the site has.

Airflow writes some messages in every log. What stands around one of them shows the format.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import re2

from triage.text import Regex

_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
_LEVEL = "|".join(_LEVELS)
# Prefixes come from Airflow 2's files, either web UI (which may number its lines), and Airflow 3's
# console.
_USUAL_PREFIX = Regex(
    rf"\s*(?:\d+\s*)?\[\d[^\]]{{7,40}}\] +(?:\{{+[^}}]*\}}+ +)*(?:({_LEVEL}) +-(?: |$)|[▶▼] )"
    rf"|\d{{4}}-\d\d-\d\d[T ][\d:.]+Z? \[((?i:{_LEVEL})) *\] "
)
_WEB_UI_SUFFIX = Regex(r'(?:: chan="\w+")?:? source=(?:"[\w.]+"|[\w.]+)(?: loc=\S+)?')

TASK_FAILED = "Task failed with exception"
AIRFLOWS_MESSAGE = Regex(
    rf"{TASK_FAILED}|Dependencies all met|Starting attempt \d|Marking task as [A-Z]"
    r"|Executing <Task|Running <TaskInstance|Task exited with return code|Running command: "
    r"|Poking for |Filling up the DagBag|Failed to execute job \d|Executing callback at"
    r"|Rescheduling task|Immediate failure requested|::group::P(?:re|ost) "
)
_TIME = (
    r"(?:(?:\d{2,4}[-/]\d\d[-/]\d{2,4}|[A-Z][a-z]{2} +\d\d?(?:,? \d{4})?)(?:T|,? ))?"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC| [AP]M)?"
)
_NAME = r"[\w<][\w.<>/+-]*"
_FIELD = Regex(rf"({_TIME})|\b((?i:{_LEVEL}))\b( *)|({_NAME})|( +)|.")
_LONGEST_PREFIX = 250


class LogFormat(NamedTuple):
    """What a site's format puts before and after each message, if it is not the usual one."""

    prefix: Any = None
    suffix: Any = None

    def split(self, line: str) -> tuple[str, str] | None:
        """Return the level and the message, or None if the line goes on from the one above."""
        if self.prefix and (prefix := self.prefix.match(line)):
            level = prefix.groupdict().get("level") or ""
            message = line[prefix.end() :]
            return level.strip().lower(), self.suffix.sub("", message) if self.suffix else message
        if not self.prefix and (prefix := _USUAL_PREFIX.match(line)):
            message = line[prefix.end() :]
            message = _WEB_UI_SUFFIX.sub("", message) if "source=" in line else message
            return (prefix[1] or prefix[2] or "info").lower(), message
        return None


def format_of(lines: Sequence[str]) -> LogFormat:
    """Learn the format from Airflow's own messages."""
    prefixes, suffix = [], ""
    for line in lines:
        if not line.startswith('{"') and (found := AIRFLOWS_MESSAGE.search(line[:_LONGEST_PREFIX])):
            prefix = line[: found.start()]
            if _USUAL_PREFIX.fullmatch(prefix):
                return LogFormat()
            prefixes.append(prefix)
            if found[0] == TASK_FAILED:
                suffix = line[found.end() :][:_LONGEST_PREFIX].rstrip()
    # A longer one has a container's prefix in it too.
    prefix = min(prefixes, key=lambda prefix: len(_FIELD.findall(prefix)), default="")
    if not re2.search(rf"{_TIME}|(?i:\b(?:{_LEVEL})\b)", prefix):
        return LogFormat()
    return LogFormat(
        re2.compile(_generalised(prefix)),
        re2.compile(f"{_generalised(suffix)}$") if suffix.startswith(" ") else None,
    )


def _generalised(sample: str) -> str:
    """Return an expression for text that has the sample's fields, with any values."""
    parts, group = [], "?P<level>"
    for field in _FIELD.finditer(sample):
        time, level, padding, name, spaces = field.groups()
        is_last = field.end() == len(sample)
        if level and is_last:
            # Spaces beyond the level's padding are the message's indentation.
            width = len(level + padding) - 1 if len(padding) > 1 else 0
            parts.append(f"({group}(?i:{'|'.join(one.ljust(width) for one in _LEVELS)})) ?")
        elif level:
            parts.append(f"({group}(?i:{_LEVEL})) *")
        elif spaces:
            parts.append(" ?" if is_last else " +")
        else:
            parts.append(_TIME if time else _NAME if name else re2.escape(field[0]))
        group = "?:" if level else group
    return "".join(parts)
