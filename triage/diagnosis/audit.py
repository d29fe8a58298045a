"""Finds what is set up to go wrong, before it does."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import chain
from statistics import median_low
from typing import Any, NamedTuple

from triage.airflow.facts import Dag, DagRun, TaskInstance, TaskKey
from triage.diagnosis.never_starts import obstacles_in
from triage.diagnosis.owners import default_owner_addresses
from triage.grouping import grouped
from triage.model import Gap, Message
from triage.rules import split_owners
from triage.settings import Settings
from triage.snapshot.dependencies.assets import AssetIndex, Input
from triage.snapshot.deployment import DEFAULT_OWNER, HISTORY_SPANS, Deployment
from triage.snapshot.questions import DetailsOf, HasRun, RunHistory, TaskHistory, TasksOf
from triage.snapshot.schedules import MOST_COUNTED, runs_between
from triage.snapshot.snapshot import Snapshot, all_of, for_each

_WORTH_MOVING = timedelta(minutes=1)


@dataclass(frozen=True, kw_only=True)
class Risk:
    dag_id: str | None
    owner: str
    message: Message  # Its name is the name of the check.
    facts: Mapping[str, Any]  # What the message says, for programs.


@dataclass(frozen=True, kw_only=True)
class Audit:
    risks: tuple[Risk, ...]
    owners: Mapping[str, list[str]]  # The DAGs of each owner.
    gaps: tuple[Gap, ...]


class _UsualWait(NamedTuple):
    """How long after a sensor's run starts its target usually finishes."""

    length: timedelta
    task_id: str
    target: str


def audit_airflow(snapshot: Snapshot, settings: Settings) -> Audit:
    deployment = Deployment(snapshot, settings)
    dags = [
        dag
        for dag in deployment.dags.values()
        if not dag.removed and not deployment.policy(dag.dag_id).mute
    ]
    checks = [partial(_paused if dag.paused else _live, deployment, dag) for dag in dags]
    index = AssetIndex(deployment)
    live = [dag for dag in dags if not dag.paused]
    checks += [partial(_never_starts, deployment, dag) for dag in live]
    checks += [partial(_never_updated, index, dag) for dag in live]
    with snapshot.along_with(DetailsOf(dag.dag_id) for dag in live):
        risks = all_of(checks, lambda check: check())
    owners: dict[str, list[str]] = {}
    for dag in live:
        for owner in _owners(deployment, dag):
            owners.setdefault(owner, []).append(dag.dag_id)
    return Audit(risks=tuple(risks), owners=owners, gaps=tuple(sorted(snapshot.gaps)))


def unreachable_owners(
    owners: Mapping[str, list[str]],
    addresses_of: Callable[[str], list[str]],
    working: Callable[[Iterable[str]], Collection[str]],
) -> list[Risk]:
    """`working` picks out the addresses that are accounts which can log in."""
    addresses = {owner: addresses_of(owner) for owner in sorted(owners)}
    accounts = set(working(set(chain(*addresses.values()))))
    return [
        Risk(
            dag_id=None,
            owner=owner,
            message=Message(
                "audit.unreachable_owner",
                addresses=own,
                dags=owners[owner],
                is_default=owner == DEFAULT_OWNER,
            ),
            facts={"dags": owners[owner]},
        )
        for owner, own in addresses.items()
        if accounts.isdisjoint(own)
    ]


def _owners(deployment: Deployment, dag: Dag) -> list[str]:
    """Return whom the bugs of the DAG's tasks would go to."""
    details = deployment.ask_or(DetailsOf(dag.dag_id), None)
    instead_of_default = default_owner_addresses(details) or [DEFAULT_OWNER]
    found: list[str] = []
    for task_id in deployment.tasks(dag.dag_id) or [""]:
        owner, policy = deployment.owner_and_policy(TaskKey(dag.dag_id, task_id))
        names = instead_of_default if owner == DEFAULT_OWNER else split_owners(owner)
        found += [] if policy.mute else [policy.assign] if policy.assign else names
    return list(dict.fromkeys(found))


def _risk(deployment: Deployment, dag: Dag, message: Message, **facts: Any) -> list[Risk]:
    owner = deployment.owner(dag.dag_id)
    return [Risk(dag_id=dag.dag_id, owner=owner, message=message, facts=facts)]


def _never_starts(deployment: Deployment, dag: Dag) -> list[Risk]:
    """Make one risk of all the tasks in the DAG that have the same obstacle."""
    found = [
        (task_id, obstacle)
        for task_id, obstacle in obstacles_in(deployment, dag)
        if not deployment.policy(dag.dag_id, task_id or "").mute
    ]
    risks = []
    for obstacle, pairs in grouped(found, lambda pair: pair[1]).items():
        task_ids = [task_id for task_id, _ in pairs if task_id]
        message = Message("audit.never_starts", task_ids=task_ids, **obstacle._asdict())
        risks += _risk(deployment, dag, message, reason=obstacle.verdict.name, task_ids=task_ids)
    return risks


def _never_updated(index: AssetIndex, dag: Dag) -> list[Risk]:
    """Find the assets in the DAG's schedule that have had no update, and have none coming."""
    deployment = index.deployment

    def only_skips(task: TaskKey) -> bool:
        history = deployment.ask(TaskHistory(*task, deployment.now - HISTORY_SPANS[-1]))
        return {ti.state for ti in history} == {"skipped"}

    def check(needed: Input) -> list[Risk]:
        if not needed.name or any(
            asset.last_updated or asset.is_watched for asset in needed.assets
        ):
            return []
        producers = [t for t in index.producers(needed) if not deployment.dag(t.dag_id).removed]
        if not all(for_each(producers, only_skips)) or index.events(needed):
            return []
        nearest = None if producers else index.nearest_name(needed)
        message = Message(
            "audit.asset_never_updated",
            asset=needed.name,
            is_alias=needed.is_alias,
            skipped=list(map(str, producers)),
            nearest=nearest,
        )
        return _risk(deployment, dag, message, asset=needed.name, nearest=nearest)

    return all_of(index.inputs(dag), check)


def _paused(deployment: Deployment, dag: Dag) -> list[Risk]:
    """Airflow does not say when or why a DAG was paused, so any that misses runs is listed."""
    for span in HISTORY_SPANS:
        if runs := deployment.runs_since(dag.dag_id, deployment.now - span):
            break
    if not runs and not deployment.ask(HasRun(dag.dag_id)):
        return _never_unpaused(deployment, dag)
    if dag.next_due is None and not dag.asset_scheduled:
        return []
    last_run = max((run.began for run in runs), default=None)
    idle = deployment.now - last_run if last_run else HISTORY_SPANS[-1]
    tier = deployment.policy(dag.dag_id).tier
    message = Message("audit.left_paused", last_run=last_run, idle=idle, tier=tier)
    return _risk(deployment, dag, message, last_run=last_run)


def _never_unpaused(deployment: Deployment, dag: Dag) -> list[Risk]:
    details, now = deployment.ask(DetailsOf(dag.dag_id)), deployment.now
    count: int | None = 0
    catches_up_from = None
    if details and dag.next_due and dag.next_due <= now:
        count = 1
        if details.catchup:
            catches_up_from = dag.next_date or dag.next_due
            # end_date limits logical dates, which may come an interval before the due times.
            lag = dag.next_due - catches_up_from
            last = min(now, details.end_date + lag) if details.end_date else now
            count = runs_between(dag.schedule or "", details.timezone, dag.next_due, last)
    message = Message(
        "audit.never_unpaused",
        runs=count,
        or_more=count == MOST_COUNTED,
        catches_up_from=catches_up_from,
    )
    return _risk(deployment, dag, message, catch_up_runs=count)


def _live(deployment: Deployment, dag: Dag) -> list[Risk]:
    now = deployment.now
    if deployment.ask(RunHistory(dag.dag_id, now - HISTORY_SPANS[0])):
        return _scheduled_early(deployment, dag)
    if dag.next_due is None or dag.next_due <= now or deployment.ask(HasRun(dag.dag_id)):
        return []
    message = Message("audit.not_due_yet", first_run=dag.next_due, wait=dag.next_due - now)
    return _risk(deployment, dag, message, first_run=dag.next_due)


def _scheduled_early(deployment: Deployment, dag: Dag) -> list[Risk]:
    tasks = (deployment.ask(TasksOf(dag.dag_id)) or {}).values()
    sensors = [task.task_id for task in tasks if "ExternalTaskSensor" in task.operator]
    waits = for_each(sensors, lambda task_id: _usual_wait(deployment, dag, task_id))
    longest = max(filter(None, waits), default=None)
    if not longest or longest.length < _WORTH_MOVING:
        return []
    return _risk(
        deployment,
        dag,
        Message("audit.scheduled_early", **longest._asdict()),
        task_id=longest.task_id,
        awaits=longest.target,
        usual_wait_seconds=round(longest.length.total_seconds()),
    )


def _usual_wait(deployment: Deployment, dag: Dag, task_id: str) -> _UsualWait | None:
    since = deployment.now - HISTORY_SPANS[0]
    runs = deployment.ask(RunHistory(dag.dag_id, since))
    began = {run.key: run.began for run in runs if run.scheduled}
    history = deployment.ask(TaskHistory(dag.dag_id, task_id, since))
    passed = [ti for ti in history if ti.state == "success" and ti.run in began]
    target = next((ti.target for ti in passed if ti.target), None)
    if not target or _median(ti.changed - began[ti.run] for ti in passed) < _WORTH_MOVING:
        return None
    # The sensor may have been slow for its own reasons, so its target's times decide.
    finished: Iterable[TaskInstance | DagRun] = deployment.ask(RunHistory(target.dag_id, since))
    if not target.is_whole_run:
        task_ids = filter(target.covers, deployment.ask(TasksOf(target.dag_id)) or ())
        finished = all_of(task_ids, lambda t: deployment.ask(TaskHistory(target.dag_id, t, since)))
    ends = [fact.end_date for fact in finished if fact.end_date and fact.state == "success"]
    waits = (
        max((end for end in ends if end <= ti.changed), default=since) - began[ti.run]
        for ti in passed
    )
    return _UsualWait(_median(waits), task_id, str(target))


def _median(spans: Iterable[timedelta]) -> timedelta:
    return timedelta(seconds=median_low(span.total_seconds() for span in spans))
