"""Start servers, and stop each with everything that it spawned."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sandbox.environments import SandboxError


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def spawn(
    command: Sequence[str | Path],
    *,
    log: Path,
    cwd: Path,
    env: Mapping[str, str],
    errors: Path | None = None,
    user: str | None = None,
) -> subprocess.Popen[bytes]:
    """Start a server in a session of its own, out of reach of the terminal's Ctrl-C."""
    with log.open("ab") as output, (errors or log).open("ab") as error_output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=error_output,
            cwd=cwd,
            env=env,
            user=user,
            start_new_session=True,
        )


def stop_tree(process: subprocess.Popen[bytes], *, grace: float = 0) -> None:
    """Give a spawned server `grace` seconds to leave, then kill it and its descendants."""
    groups = _groups_under(process.pid)
    if grace:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
    # A frozen server cannot start another task between the second look and the kill.
    _signal_groups(groups, signal.SIGSTOP)
    _signal_groups(groups | _groups_under(process.pid), signal.SIGKILL)
    process.wait()


def _signal_groups(groups: set[int], number: signal.Signals) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def _groups_under(leader: int) -> set[int]:
    """The process groups of a leader's descendants: Airflow gives each task its own."""
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,pgid="], text=True)
    rows = [tuple(map(int, line.split())) for line in listing.splitlines()]
    family = {pid for pid, _, group in rows if group == leader}
    while children := {pid for pid, parent, _ in rows if parent in family} - family:
        family |= children
    return {group for pid, _, group in rows if pid in family}


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that clean-up code runs."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {
        number: signal.signal(number, lambda received, _: sys.exit(128 + received))
        for number in (signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def run_main(main: Callable[[], None]) -> None:
    """End a command's expected failures with a message, not a traceback."""
    try:
        main()
    except SandboxError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def wait_for(obstacle: Callable[[], object], *, timeout: float, every: float = 0.5) -> None:
    """Poll until `obstacle` returns nothing. On a timeout, say what it returned last."""
    deadline = time.monotonic() + timeout
    while remaining := obstacle():
        if time.monotonic() > deadline:
            raise SandboxError(f"After {timeout:.0f} s: {remaining}")
        time.sleep(every)


def log_tail(log: Path, lines: int = 25) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])
