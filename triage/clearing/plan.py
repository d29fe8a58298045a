"""From a request to what will be cleared and what to warn of, with no I/O."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from triage.airflow.clearing import Abilities
from triage.airflow.facts import TaskInstance, TaskInstanceKey, TaskKey
from triage.clearing.decisions import ClearDecision, Decisions, decide
from triage.clearing.reach import Reach, Upstream, reach_from
from triage.clearing.request import ClearRequest
from triage.clearing.starts import AllRoots, starts_of
from triage.diagnosis.notes import triage_notes
from triage.errors import UsageError
from triage.model import Gap, Message
from triage.snapshot.dependencies.tasks import unmet_past
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import DetailsOf
from triage.snapshot.snapshot import Unreadable, all_of, for_each
from triage.templating import wording_in


@dataclass(frozen=True, kw_only=True)
class ClearPlan:
    starts: tuple[TaskInstanceKey, ...]
    decisions: Decisions  # Upstream first.
    upstream: Upstream
    untouched: frozenset[TaskInstanceKey]  # The other map indexes of the tasks that will run.
    warnings: tuple[Message, ...]
    notes: Mapping[str, str]  # Triage notes by DAG.
    undated_sensors: tuple[TaskInstance, ...]  # They may belong here.
    confidential_dags: frozenset[str]
    gaps: tuple[Gap, ...]

    @cached_property
    def to_clear(self) -> list[TaskInstance]:
        return [d.instance for d in self.decisions.values() if d.why == "clear"]

    @cached_property
    def left_alone(self) -> list[ClearDecision]:
        return [d for d in self.decisions.values() if d.why not in ("clear", "up_to_date")]

    @property
    def needs_a_person(self) -> list[TaskInstance]:
        """What stays red or out of date because of this failure, and no clear can safely fix."""
        beyond = [d.instance for d in self.left_alone if d.why in ("starter", "no_map_index")]
        return beyond + [sensor for sensor in self.undated_sensors if sensor.is_red]


def make_plan(diagnosed: AllRoots, request: ClearRequest, abilities: Abilities) -> ClearPlan:
    """Raise NotFetchedYet until the snapshot holds all that the plan rests on."""
    deployment = diagnosed.graph.deployment
    starts, passed_over = starts_of(diagnosed, request)
    for task in {start.instance.key.task for start in starts}:
        _check_force(deployment, task, request)
    reach = reach_from([start.instance for start in starts], diagnosed.graph, request, abilities)
    dag_ids = {key.dag_id: None for key in reach.upstream}
    with deployment.snapshot.along_with(map(DetailsOf, dag_ids)):
        decisions = decide(starts, reach, diagnosed, request, abilities)
    cleared = [d.instance for d in decisions.values() if d.why == "clear"]
    to_run = {key: d.instance for key, d in decisions.items() if d.will_run}
    mapped = {key.unmapped for key in to_run if key.map_index >= 0}
    indexes = all_of(mapped, lambda key: deployment.in_run(key.run, [key.task_id]))
    details = {ti.key.dag_id: deployment.ask_or(DetailsOf(ti.key.dag_id), None) for ti in cleared}
    warnings = (
        *_obstacles(deployment, decisions, to_run),
        *_not_followed(decisions, reach),
        *_side_effects(cleared, abilities),
        *passed_over,
    )
    return ClearPlan(
        starts=tuple(start.instance.key for start in starts),
        decisions=decisions,
        upstream={key: reach.upstream.get(key, ()) for key in decisions},
        untouched=frozenset(ti.key for ti in indexes if ti.key not in to_run),
        warnings=warnings,
        notes={dag: notes for dag, d in details.items() if d and (notes := triage_notes(d.doc))},
        undated_sensors=tuple(reach.undated_sensors),
        confidential_dags=frozenset(filter(deployment.is_confidential, deployment.dags)),
        gaps=tuple(sorted(deployment.snapshot.gaps)),
    )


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
        pasts = for_each(to_run.values(), lambda ti: unmet_past(deployment, ti))
        for key, past in zip(to_run, pasts, strict=True):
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


def _side_effects(cleared: list[TaskInstance], abilities: Abilities) -> Iterator[Message]:
    if operators := [ti for ti in cleared if ti.try_number and "TriggerDagRun" in ti.operator]:
        yield Message("clear.triggers_again", tasks=_tasks(operators))
    backfilled = [ti for ti in cleared if ti.key.run_id.startswith("backfill__")]
    if backfilled and not abilities.schedules_backfills:
        yield Message("clear.backfill_run", task=backfilled[0].key.task)
    if cleared and abilities.reruns_old_code:
        yield Message("clear.reruns_old_code")


def _tasks(instances: Iterable[TaskInstance]) -> list[str]:
    return list(dict.fromkeys(str(ti.key.task) for ti in instances))
