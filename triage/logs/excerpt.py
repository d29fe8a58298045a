"""Chooses the lines around an error that are worth a reader's time."""

from collections.abc import Sequence

import re2

from triage.logs.lines import Line

EXCERPT_LINES = 10
_FARTHEST_ABOVE = 200

_LOG_SOURCE = r"(?:INFO - )?::\w+::|\*\*\* +(?:Found|Reading|\* )|\S*\battempt=\d+\.log\S*$"
_BOILERPLATE = re2.compile(
    rf"\s*(?:{_LOG_SOURCE}|-+$)|Reading remote log|(?:Pre|Post) task execution logs"
    r"|Exporting (?:the following )?env vars|AIRFLOW_CTX_|Running: \[|Dependencies all met"
    r"|Starting attempt|Executing <Task|Started process|Running <TaskInstance|Job \d+: Subtask"
    r"|Worker startup|Setting email|DAG bundles loaded|Filling up the DagBag|Tmp dir root|Output:$"
    r"|(?:Building|Deleting) pod|Retrieving connection|Using connection ID|Connection Retrieved"
    r"|Secrets backends loaded|Task failed with exception$|Marking task|Failed to execute job \d"
    r"|Task instance (?:is )?in \w+ state| ?Previous state of the Task|(?:Current task|Dag) name:"
    r"|Task exited with return code [01]$|\d+ downstream tasks scheduled"
)
_LIBRARY = re2.compile(r'\s*File ".*(?:-packages/|<frozen )')
_TRACE_CLUTTER = re2.compile(
    _LIBRARY.pattern
    + r"|\s*(?:[\^~-]+$|\.\.\. ?<?\d+ |at (?:java|scala|jdk|sun|py4j|org\.apache)\.)"
    r"|\[parameters: |remote_pod: |The above exc|During handling"
)


def excerpt_lines(lines: Sequence[Line], at: Sequence[int], also: list[int | None]) -> list[int]:
    """Return the error, the line after it, and as much of what led up to it as fits."""
    after = [i for i in range(at[-1] + 1, len(lines))[:1] if not _is_clutter(lines, i)]
    chosen = {*at[:6], *after, *(index for index in also if index is not None)}
    for index in reversed(range(max(0, at[0] - _FARTHEST_ABOVE), at[0])):
        if len(chosen) >= EXCERPT_LINES:
            break
        if not _is_clutter(lines, index):
            chosen.add(index)
    return sorted(chosen)


def is_boilerplate(lines: Sequence[Line], index: int) -> bool:
    """Whether Airflow writes such a line whatever the task does."""
    # Airflow 2 opens a log with the worker's name.
    is_host = index == 0 and len(lines) > 1 and " " not in lines[0].text and not lines[0].level
    if is_host and lines[1].text.lstrip().startswith(("*** ", "INFO - ::")):
        return True
    return bool(_BOILERPLATE.match(lines[index].text))


def _is_clutter(lines: Sequence[Line], index: int) -> bool:
    text = lines[index].text
    library_source = index > 0 and text.startswith("    ") and _LIBRARY.match(lines[index - 1].text)
    return bool(library_source or _TRACE_CLUTTER.match(text) or is_boilerplate(lines, index))
