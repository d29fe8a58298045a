"""What `--dag` and `--owner` choose. The diagnosis stays whole, so that roots stay roots."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from triage.airflow.facts import Dag
from triage.filing import account_for
from triage.model import RecordedRuns
from triage.rules import matches, split_owners
from triage.settings import Settings
from triage.snapshot.deployment import DEFAULT_OWNER
from triage.snapshot.names import unknown


@dataclass(frozen=True)
class Selection:
    settings: Settings
    dags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()

    @property
    def is_narrowed(self) -> bool:
        return bool(self.dags or self.owners)

    def includes(self, dag_id: str | None, owner: str) -> bool:
        in_dags = matches(self.dags, [dag_id] if dag_id else [])
        return in_dags and matches([glob.lower() for glob in self.owners], self._names_of(owner))

    def check(self, dags: Mapping[str, Dag], recorded_runs: Iterable[RecordedRuns]) -> None:
        """A mistyped name would otherwise look like good news."""
        dag_ids = {*dags, *(recorded.subject.name for recorded in recorded_runs)}
        owners = {DEFAULT_OWNER, *(owner for dag in dags.values() for owner in dag.owners)}
        names = {name for owner in owners for name in self._names_of(owner)}
        for glob in self.dags:
            if not matches([glob], dag_ids):
                raise unknown("--dag: no DAG matches", glob, dag_ids)
        for glob in self.owners:
            if not matches([glob.lower()], names):
                raise unknown("--owner: no owner matches", glob, names)

    def _names_of(self, owner: str) -> list[str]:
        return [owner.lower(), *split_owners(owner.lower()), *account_for(owner, self.settings)]
