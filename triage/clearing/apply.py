"""Clears what a plan says, upstream first, and nothing that has moved on since it was shown."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence

from triage.airflow.clearing import clear
from triage.airflow.client import Airflow
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.plan import ClearPlan
from triage.errors import ServerError, TransientError
from triage.grouping import grouped
from triage.http import retry_write
from triage.settings import Settings
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.questions import InstancesOf
from triage.snapshot.snapshot import for_each

log = logging.getLogger(__name__)

_STARTED_MEANWHILE = 409


class Clearer:
    """`cleared` grows as requests succeed, so it is right even after an error or an interrupt."""

    def __init__(self, airflow: Airflow, settings: Settings, plan: ClearPlan) -> None:
        self.cleared: list[TaskInstance] = []
        self._airflow = airflow
        self._settings = settings
        self._plan = plan

    def clear(self, instances: Collection[TaskInstance]) -> None:
        """Stop at the first error, since all that follows may depend on it.

        It sends one request at a time, because several fight over locks in Airflow's database.
        """
        self._airflow.http.restart_deadline()
        present = self._read({ti.run for ti in instances})
        goal = len(self.cleared) + len(instances)
        for batch in _batches(self._plan, instances):
            log.debug("Clearing: %d of %d", len(self.cleared), goal)
            self._airflow.http.restart_deadline()
            self._send(batch, present[batch[0].run])

    def _send(self, batch: list[TaskInstance], in_run: Sequence[TaskInstance]) -> None:
        run, due = batch[0].run, _still_due(batch, in_run)

        def write() -> list[TaskInstance]:
            try:
                clear(self._airflow, due, in_run)
            except ServerError as error:
                if error.status == _STARTED_MEANWHILE:
                    raise TransientError(str(error), status=error.status) from None
                raise
            return due

        def look_again(error: TransientError) -> list[TaskInstance] | None:
            nonlocal due, in_run
            in_run = self._read([run])[run]
            unchanged = set(in_run)
            if error.status != _STARTED_MEANWHILE:
                # After an unclear reply, whatever has changed was cleared, even if it is red again.
                self.cleared += [ti for ti in due if ti not in unchanged]
            due = [ti for ti in due if ti in unchanged]
            return None if due else []

        if due:
            self.cleared.extend(retry_write(write, look_again))

    def _read(self, runs: Collection[RunKey]) -> dict[RunKey, Sequence[TaskInstance]]:
        fetcher = Fetcher(self._airflow, self._settings)
        found = fetcher.evaluate(lambda snapshot: for_each(map(InstancesOf, runs), snapshot.ask))
        return dict(zip(runs, found, strict=True))


def held_back(
    plan: ClearPlan, holds_back: Callable[[TaskInstanceKey, TaskInstanceKey], bool]
) -> set[TaskInstanceKey]:
    """Return the instances that one upstream of them holds back, and all that depends on those."""
    held: set[TaskInstanceKey] = set()
    for key, upstream in plan.upstream.items():
        if any(before in held or holds_back(before, key) for before in upstream):
            held.add(key)
    return held


def _batches(plan: ClearPlan, instances: Collection[TaskInstance]) -> Iterator[list[TaskInstance]]:
    """Yield one run's instances at a time, upstream first, so no sensor fails on the old state."""
    pending = {ti.key: ti for ti in instances}
    while pending:
        held = held_back(plan, lambda before, after: before in pending and before.run != after.run)
        by_run = grouped(pending.values(), lambda ti: ti.run).values()
        wave = [in_run for in_run in by_run if not any(ti.key in held for ti in in_run)]
        if not wave:
            # Runs may wait for each other at different tasks. Then one of them goes in parts.
            parts = ([ti for ti in in_run if ti.key not in held] for in_run in by_run)
            wave = [next(filter(None, parts))]
        yield from wave
        for batch in wave:
            for ti in batch:
                del pending[ti.key]


def _still_due(shown: Sequence[TaskInstance], in_run: Sequence[TaskInstance]) -> list[TaskInstance]:
    """Return them as they are now. The question may stand for hours, while others clear them."""
    now = {ti.key: ti for ti in in_run}
    return [
        current
        for ti in shown
        if (current := now.get(ti.key))
        and (current.is_red or (current.state, current.try_number) == (ti.state, ti.try_number))
    ]
