"""The order of clearing: upstream first, so that no sensor fails again on the old state."""

from collections.abc import Callable, Collection, Iterator

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.clearing.plan import Plan
from triage.grouping import grouped


def behind(
    plan: Plan, holds_back: Callable[[TaskInstanceKey, TaskInstanceKey], bool]
) -> set[TaskInstanceKey]:
    """The instances that one of their inputs holds back, and all that depends on those."""
    held: set[TaskInstanceKey] = set()
    for key, inputs in plan.inputs.items():
        if any(each in held or holds_back(each, key) for each in inputs):
            held.add(key)
    return held


def batches(plan: Plan, instances: Collection[TaskInstance]) -> Iterator[list[TaskInstance]]:
    """The instances of one run at a time, each after all that it depends on."""
    pending = {each.key: each for each in instances}
    while pending:
        held = behind(plan, lambda before, after: before in pending and before[:2] != after[:2])
        by_run = grouped(pending.values(), lambda each: each.run).values()
        wave = [some for some in by_run if not any(each.key in held for each in some)]
        if not wave:
            # Runs may wait for each other at different tasks. Then one of them goes in parts.
            parts = ([each for each in some if each.key not in held] for some in by_run)
            wave = [next(filter(None, parts))]
        yield from wave
        for each in (each for batch in wave for each in batch):
            del pending[each.key]
