"""From a request to what will be cleared and what to warn of, with no I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from triage.airflow.clearing import Abilities
from triage.airflow.facts import TaskInstance, TaskInstanceKey, TaskKey
from triage.clearing.consumers import consumers_of, producers_to_spare
from triage.clearing.decisions import ClearDecision, Decisions, decide
from triage.clearing.reach import Link, Reach, Upstream, reach_from
from triage.clearing.request import ClearRequest, is_named_by
from triage.clearing.run_limits import Requeue, requeues_for, slot_warnings
from triage.clearing.starts import AllRoots, Start
from triage.clearing.versions import CodeToRun, code_to_run, version_warnings
from triage.diagnosis.notes import triage_notes
from triage.errors import UsageError
from triage.grouping import grouped, reachable
from triage.model import Gap, Message
from triage.snapshot.dependencies.tasks import unmet_past
from triage.snapshot.deployment import Deployment
from triage.snapshot.names import unknown
from triage.snapshot.questions import DetailsOf
from triage.snapshot.snapshot import Unreadable, all_of, for_each
from triage.templating import wording_in


@dataclass(frozen=True, kw_only=True)
class ClearPlan:
    starts: tuple[TaskInstanceKey, ...]
    decisions: Decisions  # Upstream first.
    upstream: Upstream
    untouched: frozenset[TaskInstanceKey]  # The other map indexes of the tasks that will run.
    requeues: tuple[Requeue, ...]
    refusals: tuple[Message, ...]  # Why a clear would leave a DAG unable to move.
    consumers: Mapping[str, list[str]]  # The DAGs that assets will start, with those assets.
    code: Mapping[str, CodeToRun]  # By the DAG of a root, where Airflow keeps versions.
    on_old_version: frozenset[str]  # The DAGs that turn `rerun_with_latest_version` off.
    resume: datetime | None  # For chosen runs, the `--resume` that repeats nothing of this clear.
    max_runs: int | None
    warnings: tuple[Message, ...]
    notes: Mapping[str, str]  # Triage notes by DAG.
    undated_sensors: tuple[TaskInstance, ...]  # They may belong here.
    flooded: tuple[str, ...]  # The DAGs with so many red runs that only the newest were read.
    gaps: tuple[Gap, ...]

    @cached_property
    def to_clear(self) -> list[TaskInstance]:
        return [d.instance for d in self.decisions.values() if d.why == "clear"]

    @property
    def writes(self) -> bool:
        return bool(self.to_clear or self.requeues)

    @cached_property
    def left_alone(self) -> list[ClearDecision]:
        return [d for d in self.decisions.values() if d.why not in ("clear", "up_to_date")]

    @property
    def needs_a_person(self) -> list[TaskInstance]:
        """What stays red or out of date because of this failure, and no clear can safely fix."""
        beyond = [d.instance for d in self.left_alone if d.why in ("starter", "no_map_index")]
        return beyond + [sensor for sensor in self.undated_sensors if sensor.is_red]

    def below(self, keys: Iterable[Link]) -> set[Link]:
        """Return these, and all that depends on them."""
        return set(reachable(keys, lambda link: (after for _, after in self._edges[link])))

    @cached_property
    def _edges(self) -> Mapping[Link, list[tuple[Link, Link]]]:
        edges = ((before, after) for after, above in self.upstream.items() for before in above)
        return grouped(edges, lambda edge: edge[0])


def make_plan(
    diagnosed: AllRoots,
    starts: Sequence[Start],
    request: ClearRequest,
    abilities: Abilities,
    passed_over: Iterable[Message] = (),
) -> ClearPlan:
    """Raise NotFetchedYet until the snapshot holds all that the plan rests on."""
    deployment = diagnosed.graph.deployment
    root_tasks = {start.instance.key.task for start in starts}
    for task in () if request.unattended else root_tasks:
        _check_force(deployment, task, request)
    reach = reach_from([start.instance for start in starts], diagnosed.graph, request, abilities)
    dag_ids = {key.dag_id: None for key in reach.keys}
    with deployment.snapshot.along_with(map(DetailsOf, dag_ids)):
        decisions = decide(starts, reach, diagnosed, request, abilities)
    consumers = consumers_of(deployment, decisions)
    if spared := producers_to_spare(deployment, decisions, consumers, request):
        _check_consumers(deployment, root_tasks, spared, request)
        decisions = decide(starts, reach, diagnosed, request, abilities, spared)
        consumers = consumers_of(deployment, decisions)
    _check_excludes(deployment, decisions, request)
    cleared = [d.instance for d in decisions.values() if d.why == "clear"]
    to_run = {key: d.instance for key, d in decisions.items() if d.will_run}
    mapped = {key.unmapped for key in to_run if key.map_index >= 0}
    indexes = all_of(mapped, lambda key: deployment.in_run(key.run, [key.task_id]))
    details = {
        dag_id: found
        for dag_id in dict.fromkeys(ti.key.dag_id for ti in cleared)
        if (found := deployment.ask_or(DetailsOf(dag_id), None))
    }
    roots = [start.instance for start in starts if decisions[start.instance.key].why == "clear"]
    code = code_to_run(deployment, roots, details, abilities)
    requeues, refusals = requeues_for(deployment, decisions)
    warnings = (
        *version_warnings(code),
        *_obstacles(deployment, decisions, to_run),
        *slot_warnings(deployment, cleared, details, roots, request.max_runs),
        *_not_followed(decisions, reach),
        *_side_effects(decisions, abilities),
        *passed_over,
    )
    # It is a time of Airflow's own, so the two clocks need not agree.
    ended = (start.instance.changed for start in starts if not start.instance.is_unfinished)
    return ClearPlan(
        starts=tuple(start.instance.key for start in starts),
        decisions=decisions,
        upstream={key: () for key in decisions if key not in reach.upstream} | {**reach.upstream},
        untouched=frozenset(ti.key for ti in indexes if ti.key not in to_run),
        requeues=tuple(requeues),
        refusals=tuple(refusals),
        consumers=consumers,
        code=code,
        on_old_version=frozenset(
            dag_id for dag_id, found in details.items() if found.rerun_with_latest_version is False
        ),
        resume=(request.chosen.resume or max(ended, default=None)) if request.chosen else None,
        max_runs=None if request.unattended else request.max_runs,
        warnings=warnings,
        notes={dag: notes for dag, d in details.items() if (notes := triage_notes(d.doc))},
        undated_sensors=tuple(reach.undated_sensors),
        flooded=tuple(sorted(deployment.snapshot.flooded & dag_ids.keys())),
        gaps=tuple(sorted(deployment.snapshot.gaps)),
    )


def _check_consumers(
    deployment: Deployment,
    roots: set[TaskKey],
    spared: Mapping[TaskKey, str],
    request: ClearRequest,
) -> None:
    if not request.unattended and (task := min(roots & spared.keys(), default=None)):
        say = wording_in(deployment.settings.templates)
        fields = {"dag_id": spared[task], "is_excluded": request.excludes(TaskKey(spared[task]))}
        raise UsageError(say(Message("clear.starts_consumer", task=task, **fields)))


def _check_excludes(deployment: Deployment, decisions: Decisions, request: ClearRequest) -> None:
    """A mistyped glob would let the very thing run that it was meant to keep out."""
    if decisions and request.exclude and not request.unattended:
        known = {*(key.task for key in decisions), *map(TaskKey, deployment.dags)}
        for glob in request.exclude:
            if not any(is_named_by(glob, task) for task in known):
                what = "--exclude: no DAG, and no task that this clear reaches, matches"
                raise unknown(what, glob, list(map(str, known)))


def _check_force(deployment: Deployment, task: TaskKey, request: ClearRequest) -> None:
    if deployment.policy(*task).needs_force and not request.force:
        say = wording_in(deployment.settings.templates)
        rule = deployment.rule_that_set("needs_force", task)
        raise UsageError(say(Message("clear.needs_force", task=task, rule=rule)))


def _obstacles(
    deployment: Deployment, decisions: Decisions, to_run: Mapping[TaskInstanceKey, TaskInstance]
) -> Iterator[Message]:
    """Yield what will keep the cleared tasks from running."""
    dag_ids = {key.dag_id: None for key, d in decisions.items() if d.why != "up_to_date"}
    dags = list(map(deployment.dag, dag_ids))
    if paused := [dag.dag_id for dag in dags if dag.paused]:
        yield Message("clear.paused", dag_ids=paused)
    with suppress(Unreadable):
        if to_run and deployment.stopped("scheduler"):
            yield Message("clear.scheduler_stopped")
        if broken := [dag.dag_id for dag in dags if deployment.import_error(dag)]:
            yield Message("clear.import_error", dag_ids=broken)
        by_task = {key.unmapped: ti for key, ti in to_run.items()}
        pasts = for_each(by_task.values(), lambda ti: unmet_past(deployment, ti))
        for key, past in zip(by_task, pasts, strict=True):
            # One that is unfinished may yet pass.
            if red := [ti for ti in past if ti.is_red and ti.key not in to_run]:
                run_id = red[0].key.run_id
                yield Message("clear.unmet_past", task=key.task, red=_tasks(red), run_id=run_id)


def _not_followed(decisions: Decisions, reach: Reach) -> Iterator[Message]:
    markers = [ti for ti in reach.markers_without_target if decisions[ti.key].why == "clear"]
    for code, instances in {
        "clear.undated_waiting": [ti for ti in reach.undated_sensors if ti.is_unfinished],
        "clear.undated_finished": [ti for ti in reach.undated_sensors if not ti.is_unfinished],
        "clear.sensor_without_target": reach.sensors_without_target,
        "clear.marker_without_target": markers,
    }.items():
        if instances:
            yield Message(code, tasks=_tasks(instances))


def _side_effects(decisions: Decisions, abilities: Abilities) -> Iterator[Message]:
    cleared = [d.instance for d in decisions.values() if d.why == "clear"]
    if unwanted := [f"{k.task}[{k.map_index}]" for k, d in decisions.items() if d.is_unwanted]:
        yield Message("clear.other_indexes", instances=list(dict.fromkeys(unwanted)))
    if operators := [ti for ti in cleared if ti.try_number and "TriggerDagRun" in ti.operator]:
        yield Message("clear.triggers_again", tasks=_tasks(operators))
    backfilled = [ti for ti in cleared if ti.key.run_id.startswith("backfill__")]
    if backfilled and not abilities.schedules_backfills:
        yield Message("clear.backfill_run", task=backfilled[0].key.task)
    if cleared and abilities.reruns_old_code:
        yield Message("clear.reruns_old_code")


def _tasks(instances: Iterable[TaskInstance]) -> list[str]:
    return list(dict.fromkeys(str(ti.key.task) for ti in instances))
