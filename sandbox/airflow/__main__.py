"""`python -m sandbox.airflow up|down`: an Airflow that outlives the command that started it."""

import argparse
import fcntl
import os
import signal
import sys
from pathlib import Path
from typing import get_args

from sandbox.airflow import Airflow, Production
from sandbox.airflow.production import LogStore
from sandbox.environments import SOURCE, SandboxError, export_lines, sandbox_dir
from sandbox.processes import log_tail, run_main, spawn, stop_tree, wait_for


def serve(airflow: Airflow, directory: Path) -> None:
    """Run until signalled. The lock on the pid file shows that the id in it is still ours."""
    with (directory / "pid").open("w") as pid_file:
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        print(os.getpid(), file=pid_file, flush=True)
        try:
            with airflow:
                airflow.wait_until_settled()
                variables = {**airflow.env, "SANDBOX_HOME": str(airflow.home)}
                (directory / "env").write_text(export_lines(variables) + "\n")
                signal.pause()
        finally:
            (directory / "env").unlink(missing_ok=True)


def is_up(directory: Path) -> bool:
    try:
        with (directory / "pid").open() as pid_file:
            fcntl.flock(pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def up(directory: Path, arguments: list[str]) -> None:
    if is_up(directory):
        raise SandboxError(f"{directory.name} is already up. Use `down`, or another --name.")
    env, log = directory / "env", directory / "launcher.log"
    env.unlink(missing_ok=True)
    log.unlink(missing_ok=True)
    command = [sys.executable, "-m", "sandbox.airflow", *arguments, "--foreground"]
    variables = {**os.environ, "SANDBOX_DIR": str(sandbox_dir())}
    launcher = spawn(command, log=log, cwd=SOURCE.parent, env=variables)
    print("Starting Airflow and waiting for its DAGs to settle ...", file=sys.stderr)
    try:
        wait_for(lambda: launcher.poll() is None and not env.exists(), timeout=3600)
    except KeyboardInterrupt:
        stop_tree(launcher, grace=30)
        raise
    if not env.exists():
        raise SandboxError(log_tail(log))
    print(env.read_text(), end="")


def down(directory: Path) -> None:
    if not is_up(directory):
        print(f"{directory.name} is not up.", file=sys.stderr)
        return
    os.kill(int((directory / "pid").read_text()), signal.SIGTERM)
    wait_for(lambda: is_up(directory) and f"{directory.name} is still up", timeout=60)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sandbox.airflow")
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("major", type=int, choices=[2, 3])
    parser.add_argument(
        "--stories", default="story", help="folders or files under sandbox/dags, with commas"
    )
    parser.add_argument("--name", help="tells several servers apart (default: airflow<major>)")
    parser.add_argument("--git-bundle", action="store_true", help="serve the DAGs from git")
    parser.add_argument(
        "--production",
        nargs="?",
        const="workers",
        choices=get_args(LogStore),
        help="run on PostgreSQL and Celery, with the logs in this place (default: workers)",
    )
    parser.add_argument(
        "--log-delay", type=float, default=0, help="with --production, seconds added to each log"
    )
    parser.add_argument("--foreground", action="store_true", help="do not detach")
    options = parser.parse_args()
    directory = sandbox_dir() / (options.name or f"airflow{options.major}")
    if options.action == "down":
        down(directory)
        return
    if options.log_delay and not options.production:
        parser.error("--log-delay needs --production")
    stack = options.production and Production(options.production, options.log_delay)
    stories = options.stories.split(",")
    airflow = Airflow(options.major, stories, git_bundle=options.git_bundle, stack=stack)
    directory.mkdir(parents=True, exist_ok=True)
    if options.foreground and not is_up(directory):
        serve(airflow, directory)
    else:
        up(directory, sys.argv[1:])


if __name__ == "__main__":
    run_main(main)
