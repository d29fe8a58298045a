"""How the instances that a clear set going are getting on, with no I/O."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.grouping import grouped
from triage.snapshot.questions import FailedRuns, InstancesOf, OpenRuns, Snapshot, for_each


@dataclass(frozen=True, kw_only=True)
class Progress:
    green: tuple[TaskInstance, ...] = ()
    failed: tuple[TaskInstance, ...] = ()  # Red, or cut off by the end of their run.
    unfinished: tuple[TaskInstance, ...] = ()
    open_runs: frozenset[RunKey] = frozenset()  # Those that are still worth a look.

    def __add__(self, other: "Progress") -> "Progress":
        return Progress(
            green=self.green + other.green,
            failed=self.failed + other.failed,
            unfinished=self.unfinished + other.unfinished,
            open_runs=self.open_runs | other.open_runs,
        )


def progress_by_run(
    snapshot: Snapshot,
    watched: Collection[TaskInstanceKey],
    ignored: Collection[TaskInstanceKey],
    began: datetime,
) -> dict[RunKey, Progress]:
    """Tasks are watched whole, but for `ignored`: a mapped one may expand anew when it re-runs."""
    # Runs are read first. One that had failed by then has no instance still on its way.
    still_open, failed = for_each((OpenRuns(), FailedRuns(began)), snapshot.ask)
    open_keys, failed_keys = {run.key for run in still_open}, {run.key for run in failed}
    by_run = grouped(watched, lambda key: RunKey(key.dag_id, key.run_id))

    def of_run(run: RunKey) -> Progress:
        whole = snapshot.ask(InstancesOf(run))
        task_ids = {key.task_id for key in by_run[run]}
        own = [each for each in whole if each.key.task_id in task_ids and each.key not in ignored]
        timed_out = run in failed_keys and not any(each.is_red for each in whole)

        def stage(instance: TaskInstance) -> str:
            if instance.is_unfinished:
                return "failed" if run in failed_keys else "unfinished"
            cut_off = timed_out and instance.state == "skipped"
            return "failed" if instance.is_red or cut_off else "green"

        stages = grouped(own, stage)
        # The scheduler closes a run a moment after its last task.
        closing = run in open_keys and not any(each.is_unfinished for each in whole)
        return Progress(
            green=tuple(stages["green"]),
            failed=tuple(stages["failed"]),
            unfinished=tuple(stages["unfinished"]),
            open_runs=frozenset([run] if stages["unfinished"] or closing else []),
        )

    return dict(zip(by_run, for_each(by_run, of_run), strict=True))
