"""Decides, for each instance in reach, whether it is cleared, and if not why.

One rule does most of it: an instance is out of date if it finished before the start that it
depends on last began. That needs no memory of an earlier clear, so any clear can finish another.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from triage.airflow.clearing import Abilities
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.reach import Reach, feeds
from triage.clearing.request import EARLIEST, LATEST, Request
from triage.clearing.starts import Start, Trouble, is_superseded
from triage.grouping import grouped
from triage.snapshot.questions import Unreadable, for_each

Why = Literal[
    "clear",
    "up_to_date",
    "running",
    "waiting",  # It will go on by itself.
    "blocked",  # Something else that it needs is still red.
    "own_failure",
    "needs_force",
    "superseded",
    "removed",
    "unseen",
    "starter",  # A TriggerDagRunOperator that failed with the run that it started.
    "no_map_index",
]

_UNDER_WAY = ("running", "restarting")
_RUNS_DESPITE_FAILURES = (
    "all_done",
    "one_success",
    "one_done",
    "one_failed",
    "all_failed",
    "always",
)
TEARDOWN_RULE = "all_done_setup_success"


@dataclass(frozen=True)
class Fate:
    instance: TaskInstance
    why: Why
    blocker: TaskInstanceKey | None = None

    @property
    def will_run(self) -> bool:
        return self.why in ("clear", "running", "waiting")


def decide(
    starts: Sequence[Start], reach: Reach, trouble: Trouble, request: Request, abilities: Abilities
) -> Mapping[TaskInstanceKey, Fate]:
    judge = _Judge(starts, reach, trouble, request)
    instances = [trouble.graph.deployment.snapshot.instances[key] for key in reach.inputs]
    barred = for_each(instances, judge.barred)
    for instance, why_barred in zip(instances, barred, strict=True):
        judge.decide(instance, why_barred)
    if abilities.picks_map_indexes:
        return judge.fates
    return judge.fates | {each.instance.key: each for each in judge.by_whole_tasks()}


class _Judge:
    def __init__(
        self, starts: Sequence[Start], reach: Reach, trouble: Trouble, request: Request
    ) -> None:
        self.deployment = trouble.graph.deployment
        self.starts = {each.instance.key: each.why for each in starts}
        self.reach = reach
        self.trouble = trouble
        self.request = request
        self.open_runs = {run.key for runs in self.deployment.open_runs.values() for run in runs}
        self.fates: dict[TaskInstanceKey, Fate] = {}
        # What depends on an instance is out of date if it finished before this.
        self.renewed: dict[TaskInstanceKey, datetime] = {}

    def barred(self, instance: TaskInstance) -> Why | None:
        """Why it must not be cleared, whatever is upstream of it."""
        deployment, (dag_id, _, task_id, _) = self.deployment, instance.key
        try:
            if not deployment.task(dag_id, task_id) or instance.state == "removed":
                return "removed"
            if deployment.policy(dag_id, task_id).needs_force and not self.request.force:
                return "needs_force"
            if not self.request.choice and is_superseded(deployment, instance):
                return "superseded"
        except Unreadable as error:
            deployment.gaps[str(error)] = None
            return "unseen"
        return "starter" if instance.key in self.reach.starters and instance.is_red else None

    def decide(self, instance: TaskInstance, barred: Why | None) -> None:
        key = instance.key
        renewed = max((self.renewed[each] for each in self.reach.inputs[key]), default=EARLIEST)
        fate = Fate(instance, self._by_state(instance, renewed))
        if fate.why == "clear" and barred:
            fate = Fate(instance, barred)
        elif fate.why in ("clear", "waiting") and (blocker := self._blocker(instance)):
            fate = Fate(instance, "blocked", blocker)
        self.fates[key] = fate
        self.renewed[key] = self._renewal(fate, renewed)

    def by_whole_tasks(self) -> Iterator[Fate]:
        """What changes where a clear takes either all of a task's indexes or all the red ones."""
        mapped = [f.instance for f in self.fates.values() if f.instance.key.map_index >= 0]
        tasks = grouped(
            (each for each in mapped if self.fates[each.key].why == "clear"),
            lambda each: (each.run, each.key.task_id),
        )
        wholes = for_each(tasks, lambda task: self.deployment.in_run(task[0], [task[1]]))
        for chosen, whole in zip(tasks.values(), wholes, strict=True):
            if len(chosen) < len(whole):
                yield from (Fate(each, "no_map_index") for each in chosen if not each.is_red)
                if any(each.is_red for each in chosen):
                    yield from (Fate(each, "clear") for each in whole if each.is_red)

    def _by_state(self, instance: TaskInstance, renewed: datetime) -> Why:
        asked_for = self.starts.get(instance.key) in ("broken", "chosen")
        root = self.trouble.roots.get(instance.key)
        if instance.state in _UNDER_WAY:
            return "running"
        if instance.is_unfinished:
            if instance.run not in self.open_runs:
                return "clear" if asked_for or renewed > EARLIEST else "up_to_date"
            idle = instance.state in ("up_for_retry", "up_for_reschedule")
            return "clear" if asked_for and instance.state and (root or idle) else "waiting"
        if asked_for or instance.state == "upstream_failed" or instance.changed < renewed:
            return "clear"
        is_victim = instance.is_external_sensor and not (root and not root.unseen)
        if instance.state == "failed":
            return "clear" if is_victim or instance.key in self.reach.starters else "own_failure"
        was_cut_off = instance.state == "skipped" and instance.key in self.trouble.graph.steps
        return "clear" if is_victim and was_cut_off and instance.try_number else "up_to_date"

    def _renewal(self, fate: Fate, upstream: datetime) -> datetime:
        instance, start = fate.instance, self.starts.get(fate.instance.key)
        if not fate.will_run and fate.why != "up_to_date":
            return EARLIEST
        # Airflow keeps the old dates of what it skips again, so that alone shows nothing new.
        if fate.why == "clear" and (instance.state != "skipped" or instance.try_number or start):
            return LATEST
        if start in (None, "resumed"):
            return upstream
        has_begun = not instance.is_unfinished or instance.state in (*_UNDER_WAY, "deferred")
        return max(upstream, (instance.start or instance.changed) if has_begun else LATEST)

    def _blocker(self, instance: TaskInstance) -> TaskInstanceKey | None:
        """Something that it needs, which is red and will stay so."""
        for each in self._needs(instance):
            if each.key in self.reach.inputs and each.key not in self.fates:
                continue  # They wait for each other in a ring.
            fate = self.fates.get(each.key)
            if fate and fate.blocker:
                return fate.blocker
            if each.is_red and not (fate and fate.will_run):
                return each.key
        return None

    def _needs(self, instance: TaskInstance) -> Iterator[TaskInstance]:
        snapshot, graph = self.deployment.snapshot, self.trouble.graph
        task = self.deployment.task(instance.key.dag_id, instance.key.task_id)
        if task and task.trigger_rule not in (*_RUNS_DESPITE_FAILURES, TEARDOWN_RULE):
            parents = snapshot.seen_in_run(instance.run, task.upstream)
            yield from (each for each in parents if feeds(each, instance, self.deployment))
        step = graph.steps.get(instance.key)
        if instance.is_external_sensor and instance.try_number and step and not step.unconfirmed:
            for link in step.links:
                if isinstance(link, RunKey):
                    yield from snapshot.seen_in_run(link)
                elif isinstance(link, TaskInstanceKey):
                    yield snapshot.instances[link]
