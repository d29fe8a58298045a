"""Time whole commands, and count their requests in the server's access log."""

import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sandbox.environments import SandboxError, isolated_env
from sandbox.processes import log_tail, spawn, stop_tree

# Once a command has taken this long in all, its noise matters less than the wait.
REPEAT_WITHIN_SECONDS = 8

_STOPWATCH = Path(__file__).with_name("stopwatch.py")
_ACCESS_LINE = re.compile(r' HTTP/1\.1" \d{3} |\[http\.access\]')
_LOG_OR_XCOM = re.compile(
    r"/dags/([^/\s]+)/dagRuns/[^/\s]+/taskInstances/([^/\s]+)/(?:logs|xcomEntries)/"
)

Command = Sequence[str | Path]


@dataclass(frozen=True, kw_only=True)
class Measurement:
    seconds: float
    peak_mib: float  # Of the largest single process.
    requests: int | None
    output: str
    logs_and_xcoms: Counter[tuple[str, str]]  # How many were asked for, by DAG and task.
    is_projected: bool = False  # It was stopped, and its time is worked out from its progress.


def measure(
    command: Command, env: Mapping[str, str], *, access_log: Path | None = None, repeats: int = 1
) -> Measurement:
    """The median time and highest peak of up to `repeats` runs, with the last one's output."""
    runs = [_run(command, env, access_log)]
    while len(runs) < repeats and sum(run.seconds for run in runs) < REPEAT_WITHIN_SECONDS:
        runs.append(_run(command, env, access_log))
    return replace(
        runs[-1],
        seconds=statistics.median(run.seconds for run in runs),
        peak_mib=max(run.peak_mib for run in runs),
    )


def _run(command: Command, env: Mapping[str, str], access_log: Path | None) -> Measurement:
    offset = _settled_size(access_log) if access_log else 0
    # An empty directory has no triage.yaml to pick up.
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        result, output, errors = (directory / file for file in ("result", "output", "errors"))
        timed: Command = [sys.executable, "-I", "-S", _STOPWATCH, result, *command]
        process = spawn(timed, log=output, errors=errors, cwd=directory, env=isolated_env(env))
        try:
            process.wait()
        finally:
            stop_tree(process)
        seconds, peak_mib, status = result.read_text().split() if result.exists() else [""] * 3
        if status != "0":
            shown = " ".join(map(str, command))
            raise SandboxError(f"`{shown}` ended with status {status}:\n{log_tail(errors)}")
        lines = _access_lines(access_log, offset) if access_log else []
        return Measurement(
            seconds=float(seconds),
            peak_mib=float(peak_mib),
            requests=len(lines) if access_log else None,
            logs_and_xcoms=Counter(task for line in lines for task in _LOG_OR_XCOM.findall(line)),
            output=output.read_text(),
        )


def _settled_size(log: Path) -> int:
    """A server logs a request just after it has answered."""
    time.sleep(0.1)
    return log.stat().st_size


def _access_lines(log: Path, offset: int) -> list[str]:
    size = _settled_size(log)
    with log.open("rb") as file:
        file.seek(offset)
        lines = file.read(size - offset).decode(errors="replace").splitlines()
    return list(filter(_ACCESS_LINE.search, lines))
