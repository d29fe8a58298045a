"""Which version of its DAG a cleared root will run, on Airflow 3."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from triage.airflow.clearing import Abilities
from triage.airflow.facts import DagDetails, TaskInstance
from triage.grouping import grouped
from triage.model import Message
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import all_of


@dataclass(frozen=True, kw_only=True)
class CodeToRun:
    number: int
    commit: str | None
    has_failed: bool  # Only a commit shows this: a task's code can change within one version.
    is_pinned: bool  # The DAG turns `rerun_with_latest_version` off.


def code_to_run(
    deployment: Deployment,
    roots: Sequence[TaskInstance],
    details: Mapping[str, DagDetails],
    abilities: Abilities,
) -> dict[str, CodeToRun]:
    """Return it by DAG. Where runs keep their own versions, it is that of the latest."""

    def of_dag(instances: list[TaskInstance]) -> Iterator[tuple[str, CodeToRun]]:
        latest = max(instances, key=lambda ti: (ti.is_red, ti.changed))
        found = details.get(latest.key.dag_id)
        if not (found and (version := found.latest_version)):
            return
        run = deployment.run(latest.run) if version.commit else None
        is_pinned, commit = found.rerun_with_latest_version is False, version.commit
        if run and (is_pinned or abilities.reruns_old_code):
            version, commit = run.version or version, run.commit
        has_failed = bool(run and commit and latest.is_red and commit == run.commit)
        yield (
            latest.key.dag_id,
            CodeToRun(
                number=version.number, commit=commit, has_failed=has_failed, is_pinned=is_pinned
            ),
        )

    return dict(all_of(grouped(roots, lambda ti: ti.key.dag_id).values(), of_dag))


def version_warnings(by_dag: Mapping[str, CodeToRun]) -> list[Message]:
    return [
        Message("clear.same_commit", dag_id=dag_id, commit=code.commit, is_pinned=code.is_pinned)
        for dag_id, code in by_dag.items()
        if code.has_failed
    ]
