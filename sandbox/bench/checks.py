"""Hold each command's answer to what the day should give. A wrong answer is never timed."""

import json
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

from sandbox.bench.logs import own_error
from sandbox.environments import SandboxError
from sandbox.fleet import Day, Fleet, Key

_PAGE = 100


class WrongAnswer(SandboxError):
    """A command ran, and what it said is not what happened."""


def check_report(output: str, day: Day) -> None:
    report = json.loads(output)
    if not report["complete"]:
        raise WrongAnswer("triage calls its view partial.")
    findings = {
        Key(group["dag_id"], finding["task_id"]): finding
        for group in report["groups"]
        for finding in group["findings"]
    }
    _same("The roots", findings, day.roots)
    for root, finding in findings.items():
        blocks = {Key(each["dag_id"], each["task_id"]) for each in finding["blocks"]}
        _same(f"The tasks that {'.'.join(root)} blocks", blocks, day.roots[root])
        if own_error(root).message not in (finding["cause"] or {}).get("line", ""):
            raise WrongAnswer(f"The cause of {'.'.join(root)} is given as {finding['cause']}.")


def check_clear(output: str, fleet: Fleet, day: Day, root: Key) -> None:
    listed = (Key(each["dag_id"], each["task_id"]) for each in json.loads(output)["instances"])
    working = [key for key in listed if fleet.tasks[key].kind != "marker"]
    _same("The instances to clear", working, _in_each_run(fleet, day, [root, *day.roots[root]]))


def check_bugs(count: int, day: Day) -> None:
    if count != len(day.roots):
        raise WrongAnswer(f"{count} bugs were filed for {len(day.roots)} roots.")


def check_rival(output: str, fleet: Fleet, day: Day) -> None:
    """A rival that was stopped must still have listed everything that it meant to read."""
    facts = json.loads(output)
    _same("The rival's roots", facts["roots"], [".".join(key) for key in day.roots])
    sensors = [".".join(key) for key in _in_each_run(fleet, day, _failed_sensors(fleet, day))]
    _same("The rival's sensors", [name for name, _ in facts["awaits"]], sensors)
    if not facts["seconds_left"] and not all(awaited for _, awaited in facts["awaits"]):
        raise WrongAnswer("The rival did not find what each sensor awaits.")


def request_budget(fleet: Fleet, day: Day) -> int:
    """The most requests to Airflow that `triage report` should need."""
    if not day.roots:
        return 15
    dags = {key.dag_id for key in day.red}
    further_pages = len(day.red) // _PAGE + len(fleet.dags) // _PAGE
    return 20 + 3 * len(day.roots) + len(_failed_sensors(fleet, day)) + len(dags) + further_pages


def _failed_sensors(fleet: Fleet, day: Day) -> list[Key]:
    return [key for key in day.red if day.states[key] == "failed" and fleet.awaited(key)]


def _in_each_run(fleet: Fleet, day: Day, tasks: Iterable[Key]) -> list[Key]:
    """Return each task once for every run that ended like this day's."""
    span = timedelta(days=day.days_running)
    return [key for key in tasks for _ in range(span // fleet.dags[key.dag_id].every)]


def _same(what: str, found: Iterable[object], expected: Iterable[object]) -> None:
    have, want = Counter(iter(found)), Counter(iter(expected))
    missing, extra = want - have, have - want
    if missing or extra:
        raise WrongAnswer(
            f"{what} are wrong: {len(missing)} missing {sorted(map(str, missing))[:3]}, "
            f"{len(extra)} extra {sorted(map(str, extra))[:3]}."
        )
