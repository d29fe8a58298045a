"""Decides, for each instance in reach, whether it is cleared, and if not why.

One rule does most of it: an instance is out of date if it finished before the start that it
depends on last began. That needs no memory of an earlier clear, so any clear can finish another.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from triage.airflow.clearing import Abilities
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey, TaskKey
from triage.clearing.reach import Link, Reach
from triage.clearing.request import EARLIEST, LATEST, ClearRequest
from triage.clearing.starts import AllRoots, Start
from triage.diagnosis.steps import Junction
from triage.grouping import grouped
from triage.model import run_type_of
from triage.snapshot.dependencies.markers import WouldClear
from triage.snapshot.dependencies.tasks import has_parents_of_its_own, red_parents
from triage.snapshot.questions import OpenRuns, TasksOf
from triage.snapshot.snapshot import Unreadable, all_of, for_each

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
    "excluded",
    "starts_consumer",  # Its asset would start a DAG that is excluded or needs --force.
    "after_trial",  # Its root is tried alone first.
    "paused",
]

_UNDER_WAY = ("running", "restarting")
_TEARDOWN_RULE = "all_done_setup_success"
_RULES_THAT_RUN_DESPITE_FAILURES = (
    *("all_done", "one_success", "one_done", "one_failed", "all_failed", "always"),
    _TEARDOWN_RULE,
)


class ClearDecision(NamedTuple):
    instance: TaskInstance
    why: Why
    blocker: TaskInstanceKey | None = None
    is_unwanted: bool = False  # Airflow 2 clears it along with another of its task's indexes.

    @property
    def will_run(self) -> bool:
        return self.why in ("clear", "running", "waiting")


Decisions = Mapping[TaskInstanceKey, ClearDecision]


def decide(
    starts: Sequence[Start],
    reach: Reach,
    diagnosed: AllRoots,
    request: ClearRequest,
    abilities: Abilities,
    producers: Collection[TaskKey] = (),
) -> Decisions:
    """Return the decisions, upstream first. The `producers` of assets must not run."""
    decider = _Decider(starts, reach, diagnosed, request)
    instances = diagnosed.graph.deployment.snapshot.instances
    found = for_each(map(instances.__getitem__, reach.keys), decider.facts_of)
    facts = dict(zip(reach.keys, found, strict=True))
    for link in reach.upstream:
        decider.inherit(link)
        if isinstance(link, TaskInstanceKey):
            barred, red_needs = facts[link]
            barred = barred or ("starts_consumer" if link.task in producers else None)
            decider.decide(instances[link], barred, red_needs)
    decisions = decider.decisions
    if not abilities.picks_map_indexes:
        decisions |= {changed.instance.key: changed for changed in decider.by_whole_tasks()}
    setups = {ti.key: ClearDecision(ti, "clear") for ti in decider.setups(abilities)}
    # What is not in reach is upstream of it, and so goes first.
    return {key: d for key, d in setups.items() if key not in decisions} | decisions | setups


class _Decider:
    def __init__(
        self, starts: Sequence[Start], reach: Reach, diagnosed: AllRoots, request: ClearRequest
    ) -> None:
        self.graph, self.roots, _ = diagnosed
        self.deployment = self.graph.deployment
        self.starts = {start.instance.key: start.why for start in starts}
        self.reach = reach
        self.request = request
        self.open_runs = {run.key for run in self.deployment.ask(OpenRuns())}
        self.decisions: dict[TaskInstanceKey, ClearDecision] = {}
        # What depends on an instance is out of date if it finished before this.
        self.fresh_after: dict[Link, datetime] = {}
        self.last_change: dict[Link, datetime] = {}  # Of it, and of all that it depends on.
        self.on_trial: set[Link] = set()  # The roots that are tried alone, and all below them.
        self.waits_for: dict[Link, TaskInstanceKey | None] = {}  # What blocks an unfinished one.
        # A thousand map indexes have the same parents, which are looked at once.
        self._red_parents: dict[TaskInstanceKey, list[TaskInstance]] = {}
        self._blockers: dict[TaskInstanceKey, TaskInstanceKey | None] = {}

    def facts_of(self, instance: TaskInstance) -> tuple[Why | None, list[TaskInstance]]:
        return self.why_barred(instance), self.red_needs(instance)

    def why_barred(self, instance: TaskInstance) -> Why | None:
        """Return why it must not be cleared, whatever is upstream of it."""
        deployment, task = self.deployment, instance.key.task
        try:
            if not deployment.task(*task) or instance.state == "removed":
                return "removed"
            if self.request.excludes(task):
                return "excluded"
            if self.request.unattended and deployment.dag(task.dag_id).paused:
                return "paused"
            policy = deployment.policy(*task, run_type_of(instance.key.run_id))
            if policy.needs_force and not self.request.force:
                return "needs_force"
            may_be_superseded = policy.latest_only and not self.request.chosen
            if may_be_superseded and deployment.later_success(task, instance.logical_date):
                return "superseded"
        except Unreadable:
            return "unseen"
        is_starter = instance.key in self.reach.trigger_operators and instance.is_red
        return "starter" if is_starter else None

    def red_needs(self, instance: TaskInstance) -> list[TaskInstance]:
        """Return the red instances that it cannot succeed without."""
        deployment, step = self.deployment, self.graph.steps.get(instance.key)

        def needed_parents(ti: TaskInstance) -> list[TaskInstance]:
            task = deployment.task(*ti.key.task)
            needs_them = task and task.trigger_rule not in _RULES_THAT_RUN_DESPITE_FAILURES
            return red_parents(deployment, ti) if needs_them else []

        if (shared := self._sharing_needs(instance)) not in self._red_parents:
            self._red_parents[shared] = all_of([instance], needed_parents)
        needs = self._red_parents[shared]
        if instance.is_external_sensor and instance.try_number and step and not step.unconfirmed:
            held_by = [
                h for n in step.held_by for h in (n.holders if isinstance(n, Junction) else [n])
            ]
            awaited = all_of([n for n in held_by if isinstance(n, RunKey)], deployment.in_run)
            awaited += filter(None, map(self.graph.instance, held_by))
            return needs + [ti for ti in awaited if ti.is_red]
        return needs

    def _sharing_needs(self, instance: TaskInstance) -> TaskInstanceKey:
        """Return a key that is the same for all the instances that need the same."""
        with suppress(Unreadable):
            if not (
                instance.is_external_sensor or has_parents_of_its_own(self.deployment, instance)
            ):
                return instance.key.unmapped
        return instance.key

    def inherit(self, link: Link) -> None:
        """Take over what holds for the links just upstream of it."""
        upstream = self.reach.upstream[link]
        self.fresh_after[link] = max((self.fresh_after[up] for up in upstream), default=EARLIEST)
        self.last_change[link] = max((self.last_change[up] for up in upstream), default=EARLIEST)
        self.waits_for[link] = next(filter(None, map(self.waits_for.get, upstream)), None)
        if not self.on_trial.isdisjoint(upstream):
            self.on_trial.add(link)

    def decide(
        self, instance: TaskInstance, barred: Why | None, red_needs: list[TaskInstance]
    ) -> None:
        key, fresh_after = instance.key, self.fresh_after[instance.key]
        if key in self.on_trial and not self._is_teardown(instance):
            barred = barred or "after_trial"
        decision = ClearDecision(instance, self._by_state(instance, fresh_after))
        if decision.why == "clear" and barred:
            decision = ClearDecision(instance, barred)
        elif decision.why in ("clear", "waiting") and (
            blocker := self._blocker(instance, red_needs)
        ):
            decision = ClearDecision(instance, "blocked", blocker)
        self.decisions[instance.key] = decision
        self.fresh_after[key] = self._fresh_after(decision, fresh_after)
        changed = LATEST if decision.will_run else instance.changed
        self.last_change[key] = max(self.last_change[key], changed)
        self.waits_for[key] = decision.blocker if instance.is_unfinished else None
        if self.starts.get(key) in ("trial", "on_trial"):
            self.on_trial.add(key)

    def _is_teardown(self, instance: TaskInstance) -> bool:
        task = self.deployment.tasks(instance.key.dag_id).get(instance.key.task_id)
        return bool(task and task.trigger_rule == _TEARDOWN_RULE)

    def by_whole_tasks(self) -> Iterator[ClearDecision]:
        """Yield what changes where a clear takes all of a task's indexes, or all the red ones."""
        mapped = (ti for ti in self._to_clear() if ti.key.map_index >= 0)
        tasks = grouped(mapped, lambda ti: ti.key.unmapped)
        wholes = for_each(tasks, lambda key: self.deployment.in_run(key.run, [key.task_id]))
        for chosen, whole in zip(tasks.values(), wholes, strict=True):
            if len(chosen) < len(whole):
                yield from (ClearDecision(ti, "no_map_index") for ti in chosen if not ti.is_red)
                if any(ti.is_red for ti in chosen):
                    wanted = {ti.key for ti in chosen}
                    others = (ti for ti in whole if ti.is_red and ti.key not in wanted)
                    yield from (ClearDecision(ti, "clear", is_unwanted=True) for ti in others)

    def setups(self, abilities: Abilities) -> list[TaskInstance]:
        """Return the setup and teardown tasks that the cleared tasks cannot run without.

        No API marks a setup. A teardown shows by its trigger rule, and a dry run finds the rest.
        """
        deployment, by_run = self.deployment, grouped(self._to_clear(), lambda ti: ti.run)
        # Airflow 3 lists them only along with all that is downstream, which is decided already.
        downstream = self.request.downstream and not abilities.adds_setups
        decided = {key.unmapped for key in self.decisions} if downstream else set()

        def in_run(run: RunKey) -> list[TaskInstance]:
            tasks = deployment.ask(TasksOf(run.dag_id)) or {}
            if all(task.trigger_rule != _TEARDOWN_RULE for task in tasks.values()):
                return []
            task_ids = frozenset(ti.key.task_id for ti in by_run[run])
            listed = deployment.ask(WouldClear(run, task_ids, downstream))
            added = {key.task_id for key in listed - decided} - task_ids
            return [ti for ti in deployment.in_run(run, sorted(added)) if not ti.is_unfinished]

        return all_of(by_run, in_run)

    def _to_clear(self) -> list[TaskInstance]:
        return [d.instance for d in self.decisions.values() if d.why == "clear"]

    def _by_state(self, instance: TaskInstance, fresh_after: datetime) -> Why:
        is_asked_for = self.starts.get(instance.key) in ("broken", "chosen", "trial")
        root = self.roots.get(instance.key)
        if instance.state in _UNDER_WAY:
            return "running"
        if instance.is_unfinished:
            if instance.run not in self.open_runs:
                return "clear" if is_asked_for or fresh_after > EARLIEST else "up_to_date"
            is_idle = instance.state in ("up_for_retry", "up_for_reschedule")
            return "clear" if is_asked_for and instance.state and (root or is_idle) else "waiting"
        was_cut_off = instance.state == "skipped" and instance.key in self.graph.steps
        if self.request.unattended and instance.state == "skipped" and not was_cut_off:
            # What is skipped again keeps its old dates, and would be cleared at every call.
            return "clear" if is_asked_for or fresh_after == LATEST else "up_to_date"
        if is_asked_for or instance.state == "upstream_failed" or instance.changed < fresh_after:
            return "clear"
        is_victim = instance.is_external_sensor and not (root and not root.unreadable)
        if self.request.unattended and instance.changed > self.last_change[instance.key]:
            is_victim = False  # It has had its chance, and would be cleared at every call.
        if instance.state == "failed":
            is_starter = instance.key in self.reach.trigger_operators
            return "clear" if is_victim or is_starter else "own_failure"
        return "clear" if is_victim and was_cut_off and instance.try_number else "up_to_date"

    def _fresh_after(self, decision: ClearDecision, upstream: datetime) -> datetime:
        instance, start = decision.instance, self.starts.get(decision.instance.key)
        if not decision.will_run and decision.why != "up_to_date":
            return EARLIEST
        # Airflow keeps the old dates of what it skips again, so that alone shows nothing new.
        if decision.why == "clear" and (
            instance.state != "skipped" or instance.try_number or start
        ):
            return LATEST
        if start in (None, "resumed"):
            return upstream
        has_begun = not instance.is_unfinished or instance.state in (*_UNDER_WAY, "deferred")
        return max(upstream, (instance.start_date or instance.changed) if has_begun else LATEST)

    def _blocker(
        self, instance: TaskInstance, red_needs: list[TaskInstance]
    ) -> TaskInstanceKey | None:
        """Return something that it needs, which is red and will stay so."""
        if (shared := self._sharing_needs(instance)) not in self._blockers:
            self._blockers[shared] = next(filter(None, map(self._stays_red, red_needs)), None)
        # What has not started is not red, and waits as long as what it waits for is blocked.
        waits_for = self.waits_for[instance.key] if instance.is_unfinished else None
        return self._blockers[shared] or waits_for

    def _stays_red(self, need: TaskInstance) -> TaskInstanceKey | None:
        if decision := self.decisions.get(need.key):
            return None if decision.will_run else decision.blocker or need.key
        # One that is in reach and not decided yet waits for this in a ring.
        return None if need.key in self.reach.upstream else need.key
