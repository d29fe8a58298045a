import pytest

from sandbox.airflow import Airflow
from triage.logs import diagnose_log

pytestmark = pytest.mark.e2e

LOG_FORMAT = "%(levelname)-8s %(asctime)s | %(name)s | %(message)s"
TASKS = ("chained", "forged", "variable", "command")


@pytest.mark.parametrize("major", [2, 3])
def test_real_logs_in_a_sites_own_format_give_their_public_facts(major):
    with Airflow(major, ["causes"], settings={"logging.log_format": LOG_FORMAT}) as airflow:
        airflow.wait_for_states({f"causes.{task}": "failed" for task in TASKS})
        logs = (next(airflow.home.glob(f"logs/**/task_id={task}/*.log")) for task in TASKS)
        chained, forged, variable, command = (diagnose_log([log.read_bytes()]) for log in logs)

    assert (chained.label, chained.location) == ("malformed file or reply", "causes.py:29")
    assert forged.location == "causes.py:33"
    assert "Zeus" not in (forged.exception or "")
    assert (variable.label, variable.shared_thing) == ("Variable not found", ("variable", "region"))
    assert (command.label, command.exit_code, command.location) == ("file not found", 1, None)
