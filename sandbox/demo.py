"""`make demo`: break a real Airflow, and watch `triage` report on it and file the bugs."""

import argparse
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sandbox import bugzilla
from sandbox.airflow import Airflow
from sandbox.environments import SandboxError, export_lines, isolated_env, own_command
from sandbox.filing import bugzilla_env
from sandbox.processes import run_main

STUCK_AFTER_SECONDS = 5

WHAT_NEXT = """
Bugs:     {bugzilla}
Airflow:  {airflow.url}  (user {airflow.username}, password {airflow.password})

To see the rest of the story, in another terminal:

    . {env_file}
    triage explain dashboard refresh    # from a blocked task to its root
    triage explain newsletter send      # from a DAG that lacks an asset to the same root
    touch $SWITCH                       # deploy the fix for ingest.load
    triage clear ingest load --wait     # re-run it, and all that it blocks in five DAGs
    triage run                          # resolve its bug
"""


def say(text: str) -> None:
    print(text, flush=True)  # Or a pipe would get it after the output of `triage`.


def triage(command: str, *, env: Mapping[str, str], cwd: Path) -> None:
    say(f"\n$ triage {command}")
    arguments = [str(own_command("triage")), *command.split()]
    result = subprocess.run(arguments, env=isolated_env(env), cwd=cwd)
    if result.returncode:
        raise SandboxError(f"`triage {command}` ended with status {result.returncode}.")


def close_the_loop(airflow: Airflow, site: bugzilla.StandIn, env: Mapping[str, str]) -> None:
    bug = next(bug for bug in site.bugs.values() if "ingest.load" in bug.summary)
    say(f"\nThe owner deploys the fix for ingest.load, and marks bug {bug.id} FIXED.")
    airflow.fix()
    fixed = {"status": "RESOLVED", "resolution": "FIXED"}
    site.as_user("human", "PUT", f"/rest/bug/{bug.id}", fixed).raise_for_status()
    told = len(bug.comments)
    # The CronJob takes one step every half hour. This takes them all now.
    triage("clear --fixed --yes --wait --deploy-time 0s", env=env, cwd=airflow.home)
    for comment in bug.comments[told:]:
        say(f"\nBug {bug.id} was told:\n{comment.text.rpartition('[//]')[0].strip()}")


def write_env_file(airflow: Airflow, env: Mapping[str, str]) -> Path:
    path = airflow.home / "env"
    bin_dir = shlex.quote(str(own_command("triage").parent))
    exports = export_lines({**env, "SWITCH": str(airflow.switch)})
    path.write_text(f'{exports}\nexport PATH={bin_dir}:"$PATH"\n')
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sandbox.demo")
    parser.add_argument("--airflow", type=int, choices=[2, 3], default=3, help="default: 3")
    parser.add_argument("--bugzilla", choices=bugzilla.FLAVOURS, default="bmo", help="default: bmo")
    parser.add_argument("--fix", action="store_true", help="go on from a FIXED bug to green")
    options = parser.parse_args()

    standin = bugzilla.StandIn(options.bugzilla)
    say(f"Starting Airflow {options.airflow} ...")
    with Airflow(options.airflow) as airflow, bugzilla.serve(standin) as url:
        say(f"Airflow {airflow.version} is at {airflow.url}. Waiting for its DAGs to break ...")
        airflow.wait_until_settled()
        time.sleep(STUCK_AFTER_SECONDS)
        env = {**airflow.env, **bugzilla_env(url), "TRIAGE_STUCK_AFTER": f"{STUCK_AFTER_SECONDS}s"}
        # Airflow's home has no triage.yaml, so the variables alone are in force.
        triage("report", env=env, cwd=airflow.home)
        triage("run", env=env, cwd=airflow.home)

        say("\nBugzilla now holds:")
        interactive = sys.stdin.isatty() and sys.stdout.isatty()
        for bug in standin.bugs.values():
            restricted = f" (only for {', '.join(bug.groups)})" if bug.groups else ""
            say(f"  Bug {bug.id}: {bug.summary}{restricted}")
            if interactive:
                say(f"    {url}/show_bug.cgi?id={bug.id}")
        if options.fix:
            close_the_loop(airflow, standin, env)
            return
        if not interactive:
            say("\nOn a terminal, both servers stay up for you to look at.")
            return
        env_file = shlex.quote(str(write_env_file(airflow, env)))
        say(WHAT_NEXT.format(bugzilla=url, airflow=airflow, env_file=env_file))
        with suppress(KeyboardInterrupt, EOFError):
            input("Press Enter or Ctrl-C to stop both servers. ")


if __name__ == "__main__":
    run_main(main)
