"""The dependency of a queued run on the running ones that fill `max_active_runs`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from triage.airflow.client import Airflow
from triage.airflow.facts import DagRun
from triage.airflow.scheduling import Backfill, open_backfill
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import AboutDag


@dataclass(frozen=True)
class BackfillOf(AboutDag[Backfill | None]):
    is_optional = True

    def fetch(self, airflow: Airflow) -> Backfill | None:
        return open_backfill(airflow, self.dag_id)


@dataclass(frozen=True, kw_only=True, eq=False)
class RunSlots:
    """The runs that count towards one `max_active_runs`, oldest first."""

    dag_id: str
    backfill: Backfill | None  # On Airflow 3 a backfill has a limit of its own.
    limit: int
    running: Sequence[DagRun] = field(repr=False)
    queued: Sequence[DagRun] = field(repr=False)

    @property
    def are_full(self) -> bool:
        return len(self.running) >= self.limit


def run_slots(deployment: Deployment, run: DagRun) -> RunSlots:
    """Return the slots that this run holds or waits for, or would if it were cleared."""
    dag_id = run.key.dag_id
    if run.run_type == "backfill" and (backfill := _backfill(deployment, dag_id)):
        return _slots(deployment, dag_id, backfill)
    return dag_run_slots(deployment, dag_id)


def dag_run_slots(deployment: Deployment, dag_id: str) -> RunSlots:
    """Return the slots that the DAG's scheduled runs use."""
    return _slots(deployment, dag_id, None)


def runs_ahead(deployment: Deployment, run: DagRun) -> Sequence[DagRun]:
    """Return the running runs, one of which must end before this one can start."""
    slots = run_slots(deployment, run)
    return slots.running if run.state != "running" and slots.are_full else ()


def runs_behind(deployment: Deployment, run: DagRun) -> Sequence[DagRun]:
    """Return the queued runs that have this one among their `runs_ahead`."""
    slots = run_slots(deployment, run)
    return slots.queued if run.state == "running" and slots.are_full else ()


def _backfill(deployment: Deployment, dag_id: str) -> Backfill | None:
    return deployment.ask_or(BackfillOf(dag_id), None)


@once
def _slots(deployment: Deployment, dag_id: str, backfill: Backfill | None) -> RunSlots:
    runs = sorted(deployment.open_runs.get(dag_id, ()), key=lambda run: run.logical_date)
    if any(run.run_type == "backfill" for run in runs) and _backfill(deployment, dag_id):
        runs = [run for run in runs if (run.run_type == "backfill") == bool(backfill)]
    elif backfill:
        runs = []
    return RunSlots(
        dag_id=dag_id,
        backfill=backfill,
        limit=(backfill or deployment.dag(dag_id)).max_active_runs,
        running=[run for run in runs if run.state == "running"],
        queued=[run for run in runs if run.state == "queued"],
    )
