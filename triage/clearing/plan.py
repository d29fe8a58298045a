"""From a request to what will be cleared, with no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from triage.airflow.clearing import Abilities
from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.clearing.cautions import cautions
from triage.clearing.fates import Fate, decide
from triage.clearing.reach import Inputs, reach_from
from triage.clearing.request import Request
from triage.clearing.setups import with_setups
from triage.clearing.starts import Trouble, starts_of
from triage.diagnosis.notes import triage_notes
from triage.errors import UsageError
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import DetailsOf, InstancesOf, for_each


@dataclass(frozen=True, kw_only=True)
class Plan:
    starts: tuple[TaskInstanceKey, ...]
    fates: Mapping[TaskInstanceKey, Fate]  # Upstream first.
    inputs: Inputs
    seen: frozenset[TaskInstanceKey]  # Every instance that was known, in reach or not.
    warnings: tuple[str, ...]
    notes: Mapping[str, str]  # Triage notes by DAG.
    undated: tuple[TaskInstance, ...]  # Sensors that may belong here.
    confidential_dags: frozenset[str]
    gaps: tuple[str, ...]  # What could not be read.

    @cached_property
    def to_clear(self) -> list[TaskInstance]:
        return [fate.instance for fate in self.fates.values() if fate.why == "clear"]

    @cached_property
    def left_alone(self) -> list[Fate]:
        return [fate for fate in self.fates.values() if fate.why not in ("clear", "up_to_date")]

    @property
    def needs_a_hand(self) -> list[TaskInstance]:
        """What stays red or out of date because of this failure, and no clear can safely fix."""
        beyond = [f.instance for f in self.left_alone if f.why in ("starter", "no_map_index")]
        return beyond + [each for each in self.undated if each.is_red]


def make_plan(trouble: Trouble, request: Request, abilities: Abilities) -> Plan:
    """Raises NotFetchedYet until the snapshot holds all that the plan rests on."""
    deployment = trouble.graph.deployment
    starts, remarks = starts_of(trouble, request)
    for start in starts:
        _check_force(deployment, start.instance.key, request)
    reach = reach_from(starts, trouble, request, abilities)
    fates = decide(starts, reach, trouble, request, abilities)
    fates = with_setups(deployment, fates, request, abilities)
    cleared = [fate.instance for fate in fates.values() if fate.why == "clear"]
    dag_ids = list(dict.fromkeys(each.key.dag_id for each in cleared))
    details = for_each(dag_ids, lambda dag_id: deployment.ask_or(DetailsOf(dag_id), None))
    # So that `--wait` can tell the indexes that stay as they are from new ones.
    deployment.snapshot.prepare(
        InstancesOf(each.run) for each in cleared if each.key.map_index >= 0
    )
    return Plan(
        starts=tuple(each.instance.key for each in starts),
        fates=fates,
        inputs={key: reach.inputs.get(key, ()) for key in fates},
        seen=frozenset(deployment.snapshot.instances),
        warnings=(*cautions(deployment, fates, reach, abilities), *remarks),
        notes={
            dag_id: notes
            for dag_id, each in zip(dag_ids, details, strict=True)
            if each and (notes := triage_notes(each.doc))
        },
        undated=tuple(reach.undated),
        confidential_dags=frozenset(filter(deployment.is_confidential, deployment.dags)),
        gaps=tuple(sorted(deployment.gaps)),
    )


def _check_force(deployment: Deployment, key: TaskInstanceKey, request: Request) -> None:
    dag_id, _, task_id, _ = key
    if deployment.policy(dag_id, task_id).needs_force and not request.force:
        tags, owner = deployment.dag(dag_id).tags, deployment.owner(dag_id, task_id)
        rule = deployment.rules.describe("needs_force", dag_id, tags, owner, task_id)
        raise UsageError(f"{dag_id}.{task_id} is not to be cleared without --force ({rule})")
