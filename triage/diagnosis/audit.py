"""Finds what is set up to go wrong, before it does."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from typing import Any, Literal

from triage.airflow.facts import Dag, DagRun, TaskInstance
from triage.diagnosis.schedules import MOST_COUNTED, runs_between
from triage.durations import format_duration
from triage.settings import Settings
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import (
    DetailsOf,
    HasRun,
    RunHistory,
    Snapshot,
    TaskHistory,
    TasksOf,
    Unreadable,
    for_each,
)
from triage.text import format_time, plural

Check = Literal["never_unpaused", "not_due_yet", "scheduled_early", "unreachable_owner"]

_WORTH_MOVING = timedelta(minutes=1)


@dataclass(frozen=True, kw_only=True)
class Risk:
    check: Check
    dag_id: str | None
    owner: str
    text: str
    facts: Mapping[str, Any]  # What the text says, for programs.


@dataclass(frozen=True, kw_only=True)
class Audit:
    risks: tuple[Risk, ...]
    owners: Mapping[str, list[str]]  # The DAGs of each.
    gaps: tuple[str, ...]


def audit_airflow(snapshot: Snapshot, settings: Settings) -> Audit:
    deployment = Deployment(snapshot, settings)
    dags = [
        d
        for d in deployment.dags.values()
        if not d.removed and not deployment.policy(d.dag_id).mute
    ]

    def check(dag: Dag) -> list[Risk]:
        try:
            return _never_unpaused(deployment, dag) if dag.paused else _live(deployment, dag)
        except Unreadable as error:
            deployment.gaps[str(error)] = None
            return []

    owners: dict[str, list[str]] = {}
    for dag in dags:
        for owner in () if dag.paused else dag.owners:
            owners.setdefault(owner, []).append(dag.dag_id)
    return Audit(
        risks=tuple(chain(*for_each(dags, check))), owners=owners, gaps=tuple(deployment.gaps)
    )


def unreachable_owners(
    owners: Mapping[str, list[str]],
    addresses_of: Callable[[str], list[str]],
    working: Callable[[Iterable[str]], Collection[str]],
) -> list[Risk]:
    """`working` picks out the addresses that are accounts which can log in."""
    addresses = {owner: addresses_of(owner) for owner in sorted(owners)}
    accounts = working(set(chain(*addresses.values())))
    return [
        Risk(
            check="unreachable_owner",
            dag_id=None,
            owner=owner,
            text=(
                f"Bugzilla has no working account {' or '.join(mine)}."
                if mine
                else "This is not an address."
            )
            + f" Map it under `owners`, or bugs for {plural(len(owners[owner]), 'DAG')} go to the"
            " component's default assignee.",
            facts={"dags": owners[owner]},
        )
        for owner, mine in addresses.items()
        if not set(mine) & set(accounts)
    ]


def _risk(deployment: Deployment, check: Check, dag: Dag, text: str, **facts: Any) -> list[Risk]:
    owner = deployment.owner(dag.dag_id)
    return [Risk(check=check, dag_id=dag.dag_id, owner=owner, text=text, facts=facts)]


def _never_unpaused(deployment: Deployment, dag: Dag) -> list[Risk]:
    if deployment.ask(HasRun(dag.dag_id)):
        return []
    details, count = deployment.ask(DetailsOf(dag.dag_id)), None
    if details is None or dag.next_due is None or dag.next_due > deployment.now:
        count, effect = 0, "would start no run now"
    elif not details.catchup:
        count, effect = 1, "would start 1 run"
    else:
        # end_date limits logical dates, which may come an interval before the due times.
        lag = dag.next_due - (dag.next_date or dag.next_due)
        last = min(deployment.now, details.end_date + lag) if details.end_date else deployment.now
        count = runs_between(dag.schedule or "", details.timezone, dag.next_due, last)
        runs = plural(count, "run") + " or more" * (count == MOST_COUNTED) if count else "every run"
        effect = f"would catch up {runs}, from {format_time(dag.next_date or dag.next_due)} on"
    text = f"It is paused and has never run. Unpausing it {effect}."
    return _risk(deployment, "never_unpaused", dag, text, catch_up_runs=count)


def _live(deployment: Deployment, dag: Dag) -> list[Risk]:
    if deployment.ask(RunHistory(dag.dag_id, deployment.now - HISTORY_SPANS[0])):
        return _scheduled_early(deployment, dag)
    if dag.next_due is None or dag.next_due <= deployment.now or deployment.ask(HasRun(dag.dag_id)):
        return []
    text = (
        f"Its first run is not due until {format_time(dag.next_due)}, "
        f"in {format_duration(dag.next_due - deployment.now)}."
    )
    return _risk(deployment, "not_due_yet", dag, text, first_run=dag.next_due)


def _scheduled_early(deployment: Deployment, dag: Dag) -> list[Risk]:
    tasks = (deployment.ask(TasksOf(dag.dag_id)) or {}).values()
    sensors = [task.task_id for task in tasks if "ExternalTaskSensor" in task.operator]
    waits = [each for each in for_each(sensors, lambda s: _usual_lead(deployment, dag, s)) if each]
    if not waits or max(waits)[0] < _WORTH_MOVING:
        return []
    lead, sensor, target = max(waits)
    text = (
        f"It usually starts {format_duration(lead)} before {target} finishes, which {sensor} "
        "waits for. A later schedule, with a matching execution_delta, would save that wait."
    )
    facts = {"task_id": sensor, "awaits": target, "usual_wait_seconds": round(lead.total_seconds())}
    return _risk(deployment, "scheduled_early", dag, text, **facts)


def _usual_lead(
    deployment: Deployment, dag: Dag, task_id: str
) -> tuple[timedelta, str, str] | None:
    """How long after the sensor's run starts its target usually finishes, with their names."""
    since, runs = deployment.now - HISTORY_SPANS[0], deployment.snapshot.runs
    passed = [
        each
        for each in deployment.ask(TaskHistory(dag.dag_id, task_id, since))
        if each.state == "success" and each.run in runs and runs[each.run].scheduled
    ]
    target = next((each.target for each in passed if each.target), None)
    if not target or _median(e.changed - runs[e.run].began for e in passed) < _WORTH_MOVING:
        return None
    # The sensor may have been slow for its own reasons, so its target's times decide.
    finished: Iterable[TaskInstance | DagRun] = deployment.ask(RunHistory(target.dag_id, since))
    if target.task_ids or target.group_id:
        names = filter(target.covers, deployment.ask(TasksOf(target.dag_id)) or ())
        finished = chain(
            *for_each(names, lambda n: deployment.ask(TaskHistory(target.dag_id, n, since)))
        )
    ends = [each.end for each in finished if each.end and each.state == "success"]
    leads = (
        max((end for end in ends if end <= each.changed), default=since) - runs[each.run].began
        for each in passed
    )
    return _median(leads), task_id, str(target)


def _median(spans: Iterable[timedelta]) -> timedelta:
    ordered = sorted(spans)
    return ordered[(len(ordered) - 1) // 2]
