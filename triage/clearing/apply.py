"""Clears what a plan says, and nothing that has moved on since it was shown."""

import logging
from collections.abc import Collection, Sequence
from itertools import count

from triage.airflow.clearing import clear
from triage.airflow.client import Airflow
from triage.airflow.facts import RunKey, TaskInstance
from triage.clearing.order import batches
from triage.clearing.plan import Plan
from triage.errors import ServerError, TransientError
from triage.http import pause
from triage.settings import Settings
from triage.snapshot.questions import InstancesOf, for_each
from triage.snapshot.survey import Survey

log = logging.getLogger(__name__)

_STARTED_MEANWHILE = 409


class Clearer:
    """`cleared` grows as requests succeed, so it is right even after an error or an interrupt."""

    def __init__(self, airflow: Airflow, settings: Settings, plan: Plan) -> None:
        self.cleared: list[TaskInstance] = []
        self._airflow = airflow
        self._settings = settings
        self._plan = plan

    def clear(self, instances: Collection[TaskInstance]) -> None:
        """Stops at the first error, since all that follows may depend on it.

        One request at a time: several at once fight over locks in Airflow's database.
        """
        self._airflow.http.restart_deadline()
        present = self._read({each.run for each in instances})
        goal = len(self.cleared) + len(instances)
        for batch in batches(self._plan, instances):
            log.debug("Clearing: %d of %d", len(self.cleared), goal)
            self._airflow.http.restart_deadline()
            self._send(batch, present[batch[0].run])

    def _send(self, batch: list[TaskInstance], in_run: Sequence[TaskInstance]) -> None:
        due = _still_due(batch, in_run)
        for attempt in count(1):
            if not due:
                return
            try:
                clear(self._airflow, due, in_run)
            except ServerError as error:
                is_unclear = isinstance(error, TransientError)
                if not is_unclear and error.status != _STARTED_MEANWHILE:
                    raise
                pause(error if isinstance(error, TransientError) else _retry(error), attempt)
                in_run = self._read([batch[0].run])[batch[0].run]
                now = {each.key: each for each in in_run}
                # After an unclear reply, whatever has changed was cleared, even if it is red again.
                moved = [each for each in due if now.get(each.key) != each]
                self.cleared += moved if is_unclear else []
                due = [each for each in due if now.get(each.key) == each]
            else:
                self.cleared += due
                return

    def _read(self, runs: Collection[RunKey]) -> dict[RunKey, Sequence[TaskInstance]]:
        survey = Survey(self._airflow, self._settings)
        found = survey.settle(lambda seen: for_each(runs, lambda run: seen.ask(InstancesOf(run))))
        return dict(zip(runs, found, strict=True))


def _still_due(shown: Sequence[TaskInstance], in_run: Sequence[TaskInstance]) -> list[TaskInstance]:
    """As they are now. A question may stand for hours, while someone else clears them."""
    now = {each.key: each for each in in_run}
    return [
        current
        for each in shown
        if (current := now.get(each.key))
        and (current.is_red or (current.state, current.try_number) == (each.state, each.try_number))
    ]


def _retry(error: ServerError) -> TransientError:
    return TransientError(str(error), status=error.status)
