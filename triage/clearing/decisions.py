"""Decides, for each instance in reach, whether it is cleared, and if not why.

One rule does most of it: an instance is out of date if it finished before the start that it
depends on last began. That needs no memory of an earlier clear, so any clear can finish another.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from triage.airflow.clearing import Abilities
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.reach import Reach
from triage.clearing.request import EARLIEST, LATEST, ClearRequest
from triage.clearing.starts import AllRoots, Start
from triage.grouping import grouped
from triage.snapshot.dependencies.markers import WouldClear
from triage.snapshot.dependencies.tasks import red_parents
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
) -> Decisions:
    """Return the decisions, upstream first."""
    decider = _Decider(starts, reach, diagnosed, request)
    instances = [diagnosed.graph.deployment.snapshot.instances[key] for key in reach.upstream]
    facts = for_each(instances, lambda ti: (decider.why_barred(ti), decider.red_needs(ti)))
    for instance, (barred, red_needs) in zip(instances, facts, strict=True):
        decider.decide(instance, barred, red_needs)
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
        self.graph, self.roots = diagnosed
        self.deployment = self.graph.deployment
        self.starts = {start.instance.key: start.why for start in starts}
        self.reach = reach
        self.request = request
        self.open_runs = {run.key for run in self.deployment.ask(OpenRuns())}
        self.decisions: dict[TaskInstanceKey, ClearDecision] = {}
        # What depends on an instance is out of date if it finished before this.
        self.fresh_after: dict[TaskInstanceKey, datetime] = {}

    def why_barred(self, instance: TaskInstance) -> Why | None:
        """Return why it must not be cleared, whatever is upstream of it."""
        deployment, task = self.deployment, instance.key.task
        try:
            if not deployment.task(*task) or instance.state == "removed":
                return "removed"
            policy = deployment.policy(*task)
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

        needs = all_of([instance], needed_parents)
        if instance.is_external_sensor and instance.try_number and step and not step.unconfirmed:
            needs += all_of([n for n in step.held_by if isinstance(n, RunKey)], deployment.in_run)
            needs += filter(None, map(self.graph.instance, step.held_by))
        return [ti for ti in needs if ti.is_red]

    def decide(
        self, instance: TaskInstance, barred: Why | None, red_needs: list[TaskInstance]
    ) -> None:
        upstream = self.reach.upstream[instance.key]
        fresh_after = max((self.fresh_after[key] for key in upstream), default=EARLIEST)
        decision = ClearDecision(instance, self._by_state(instance, fresh_after))
        if decision.why == "clear" and barred:
            decision = ClearDecision(instance, barred)
        elif decision.why in ("clear", "waiting") and (
            blocker := self._blocker(instance, red_needs)
        ):
            decision = ClearDecision(instance, "blocked", blocker)
        self.decisions[instance.key] = decision
        self.fresh_after[instance.key] = self._fresh_after(decision, fresh_after)

    def by_whole_tasks(self) -> Iterator[ClearDecision]:
        """Yield what changes where a clear takes all of a task's indexes, or all the red ones."""
        mapped = (ti for ti in self._to_clear() if ti.key.map_index >= 0)
        tasks = grouped(mapped, lambda ti: ti.key.unmapped)
        wholes = for_each(tasks, lambda key: self.deployment.in_run(key.run, [key.task_id]))
        for chosen, whole in zip(tasks.values(), wholes, strict=True):
            if len(chosen) < len(whole):
                yield from (ClearDecision(ti, "no_map_index") for ti in chosen if not ti.is_red)
                if any(ti.is_red for ti in chosen):
                    yield from (ClearDecision(ti, "clear") for ti in whole if ti.is_red)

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
        is_asked_for = self.starts.get(instance.key) in ("broken", "chosen")
        root = self.roots.get(instance.key)
        if instance.state in _UNDER_WAY:
            return "running"
        if instance.is_unfinished:
            if instance.run not in self.open_runs:
                return "clear" if is_asked_for or fresh_after > EARLIEST else "up_to_date"
            is_idle = instance.state in ("up_for_retry", "up_for_reschedule")
            return "clear" if is_asked_for and instance.state and (root or is_idle) else "waiting"
        if is_asked_for or instance.state == "upstream_failed" or instance.changed < fresh_after:
            return "clear"
        is_victim = instance.is_external_sensor and not (root and not root.unreadable)
        if instance.state == "failed":
            is_starter = instance.key in self.reach.trigger_operators
            return "clear" if is_victim or is_starter else "own_failure"
        was_cut_off = instance.state == "skipped" and instance.key in self.graph.steps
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
        for need in red_needs:
            decision = self.decisions.get(need.key)
            if need.key in self.reach.upstream and not decision:
                continue  # They wait for each other in a ring.
            if not (decision and decision.will_run):
                return (decision and decision.blocker) or need.key
        if instance.is_unfinished:
            # What has not started is not red, and waits as long as what it waits for is blocked.
            above = (self.decisions[key] for key in self.reach.upstream[instance.key])
            return next((d.blocker for d in above if d.instance.is_unfinished and d.blocker), None)
        return None
