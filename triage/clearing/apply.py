"""Clears what a plan says, upstream first, and nothing that has moved on since it was shown."""

import logging
from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter

from triage.airflow.clearing import clear, requeue
from triage.airflow.client import Airflow
from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.clearing.plan import ClearPlan
from triage.clearing.reach import Link
from triage.clearing.run_limits import Requeue
from triage.errors import ServerError, TransientError
from triage.grouping import grouped
from triage.http import retry_write
from triage.model import Message
from triage.settings import Settings
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.questions import InstancesOf
from triage.templating import wording_in

log = logging.getLogger(__name__)

_STARTED_MEANWHILE = 409


class Clearer:
    """`cleared` grows as requests succeed, so it is right even after an error or an interrupt."""

    def __init__(self, airflow: Airflow, settings: Settings, plan: ClearPlan) -> None:
        self.cleared: list[TaskInstance] = []
        self.requeued: list[RunKey] = []
        self._airflow = airflow
        self._settings = settings
        self._plan = plan
        self._turns = _turns(plan)
        self._requeues = {each.kept_out: each for each in plan.requeues}

    def batches(self, instances: Collection[TaskInstance]) -> list[list[TaskInstance]]:
        """Return one run's instances at a time, upstream first, so no sensor sees the old state."""
        by_turn = grouped(instances, lambda ti: (self._turns[ti.key], ti.logical_date, ti.run))
        return [by_turn[turn] for turn in sorted(by_turn)]

    def clear(self, instances: Collection[TaskInstance]) -> None:
        """Stop at the first error, since all that follows may depend on it.

        It sends one request at a time, because several fight over locks in Airflow's database.
        """
        goal = len(self.cleared) + len(instances)
        for batch in self.batches(instances):
            log.debug("Clearing: %d of %d", len(self.cleared), goal)
            self._airflow.http.restart_deadline()
            self._send(batch, self._read(batch[0].run))
            # Any sooner, and the scheduler would hand the slot straight back.
            if slot := self._requeues.pop(batch[0].run, None):
                self._free(slot)

    def free_slots(self) -> None:
        """Let in the runs that an earlier clear left queued."""
        for slot in [each for each in self._requeues.values() if each.is_queued]:
            self._airflow.http.restart_deadline()
            self._free(self._requeues.pop(slot.kept_out))

    def _free(self, slot: Requeue) -> None:
        states = [self._airflow.run(run).state for run in (slot.kept_out, slot.holder)]
        if states != ["queued", "running"]:
            return
        try:
            requeue(self._airflow, slot.holder)
        except ServerError as error:
            advice = Message("clear.not_requeued", run=slot.kept_out, limit=slot.limit)
            raise ServerError(f"{error}; {wording_in(self._settings.templates)(advice)}") from None
        self.requeued.append(slot.holder)

    def _send(self, batch: list[TaskInstance], in_run: Sequence[TaskInstance]) -> None:
        run, due = batch[0].run, _still_due(batch, in_run)
        on_latest = run.dag_id not in self._plan.on_old_version

        def write() -> list[TaskInstance]:
            try:
                clear(self._airflow, due, in_run, on_latest_version=on_latest)
            except ServerError as error:
                if error.status == _STARTED_MEANWHILE:
                    raise TransientError(str(error), status=error.status) from None
                raise
            return due

        def look_again(error: TransientError) -> list[TaskInstance] | None:
            nonlocal due, in_run
            in_run = self._read(run)
            unchanged = set(in_run)
            if error.status != _STARTED_MEANWHILE:
                # After an unclear reply, whatever has changed was cleared, even if it is red again.
                self.cleared += [ti for ti in due if ti not in unchanged]
            due = [ti for ti in due if ti in unchanged]
            return None if due else []

        if due:
            self.cleared.extend(retry_write(write, look_again))

    def _read(self, run: RunKey) -> Sequence[TaskInstance]:
        fetcher = Fetcher(self._airflow, self._settings)
        return fetcher.evaluate(lambda snapshot: snapshot.ask(InstancesOf(run)))


def _turns(plan: ClearPlan) -> dict[Link, int]:
    """Number the instances so that each comes after those of other runs that it depends on."""
    runs: dict[RunKey, set[RunKey]] = {}
    turns: dict[Link, int] = {}
    for link, upstream in plan.upstream.items():
        run = _run_of(link)
        runs.setdefault(run, set()).update(_run_of(up) for up in upstream if _run_of(up) != run)
        turns[link] = max((turns[up] + (_run_of(up) != run) for up in upstream), default=0)
    of_run: dict[RunKey, int] = {}
    try:
        for run in TopologicalSorter(runs).static_order():
            of_run[run] = max((of_run[before] + 1 for before in runs[run]), default=0)
    except CycleError:  # Runs may wait for each other at different tasks. Then they go in parts.
        return turns
    return {link: of_run[_run_of(link)] for link in turns}


def _run_of(link: Link) -> RunKey:
    return link.run if isinstance(link, TaskInstanceKey) else link.key.run


def _still_due(shown: Sequence[TaskInstance], in_run: Sequence[TaskInstance]) -> list[TaskInstance]:
    """Return them as they are now. The question may stand for hours, while others clear them."""
    now = {ti.key: ti for ti in in_run}
    return [
        current
        for ti in shown
        if (current := now.get(ti.key))
        and (current.is_red or (current.state, current.try_number) == (ti.state, ti.try_number))
    ]
