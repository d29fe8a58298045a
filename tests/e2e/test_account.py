"""The accounts that the manual prescribes, made with its own commands on a real Airflow."""

import json
import shlex
from pathlib import Path

import pytest

from sandbox.airflow import Airflow, Production

pytestmark = pytest.mark.e2e

PAGE = Path(__file__).parents[2] / "docs/how-to/read-only-airflow-account.md"
PASSWORD = "made-up-password"
# One process runs them all, since importing Airflow takes most of each command's time.
RUN_COMMANDS = """
import json, sys
from airflow.cli.cli_parser import get_parser
for command in json.loads(sys.argv[1]):
    parsed = get_parser().parse_args(command)
    parsed.func(parsed)
"""


def commands_for(major):
    lines = PAGE.read_text().replace("\\\n", "").splitlines()
    return [
        shlex.split(line, comments=True)[1:] + ["--password", PASSWORD] * ("users create" in line)
        for line in lines
        if line.startswith("airflow ") and f"# {5 - major}" not in line
    ]


@pytest.mark.parametrize("major", [2, pytest.param(3, marks=pytest.mark.matrix)])
def test_one_account_reads_everything_and_only_the_other_may_clear(major):
    with Airflow(major, ["story"], stack=Production() if major == 3 else None) as airflow:
        airflow.run("python", "-c", RUN_COMMANDS, json.dumps(commands_for(major)))
        airflow.wait_until_settled()

        def refused(username):
            login = {"TRIAGE_AIRFLOW__USERNAME": username, "TRIAGE_AIRFLOW__PASSWORD": PASSWORD}
            result = airflow.triage("doctor", "--clear", "--format", "json", **login)
            checks = json.loads(result.stdout)["checks"]
            return result.returncode, [c["name"] for c in checks if "can " in (c["fix"] or "")]

        assert refused("triage") == (1, ["Clearing"])
        assert refused("triage-clear") == (0, [])
