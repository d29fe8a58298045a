"""Works out where the bugs of each DAG would be filed, and who would be told of them."""

from dataclasses import dataclass
from typing import NamedTuple

from triage.airflow.facts import Dag, TaskKey
from triage.diagnosis.owners import default_owner_addresses, owners_in
from triage.filing import account_for
from triage.filing.owners import named_accounts
from triage.model import Policy
from triage.rules import owner_names
from triage.settings import Rule, Settings
from triage.snapshot.deployment import DEFAULT_OWNER, Deployment
from triage.snapshot.questions import DetailsOf, TasksOf
from triage.snapshot.snapshot import Snapshot, for_each


class Place(NamedTuple):
    product: str
    component: str

    def __str__(self) -> str:
        return f"{self.product} :: {self.component}"


@dataclass(frozen=True, kw_only=True)
class Route:
    """How the bugs of some of a DAG's tasks would be filed."""

    dag_id: str
    place: Place
    groups: tuple[str, ...]  # Those that rules give it.
    is_confidential: bool
    names: tuple[str, ...]  # Its owners, as Airflow has them.
    addresses: tuple[str, ...]  # Whom the bot would tell. Bugzilla may not know them.


def place_of(ruled: Rule | Policy | None, settings: Settings) -> Place:
    site = settings.bugzilla
    product, component = (ruled.product, ruled.component) if ruled else (None, None)
    return Place(product or site.product or "", component or site.component or "")


def routes_of_dags(snapshot: Snapshot, settings: Settings) -> list[Route]:
    """Leave out what is muted, which gets no bug of its own. A paused DAG may be unpaused."""
    deployment = Deployment(snapshot, settings)
    dags = [dag for dag in deployment.dags.values() if not dag.removed]
    found = for_each(dags, lambda dag: _routes(deployment, dag))
    return list(dict.fromkeys(route for routes in found for route in routes))


def _routes(deployment: Deployment, dag: Dag) -> list[Route]:
    settings, routes = deployment.settings, []
    tasks = deployment.ask(TasksOf(dag.dag_id)) or {}
    for task_id, doc in [(name, task.doc) for name, task in tasks.items()] or [("", "")]:
        owner, policy = deployment.owner_and_policy(TaskKey(dag.dag_id, task_id))
        if policy.mute:
            continue
        if owner == DEFAULT_OWNER:
            details = deployment.ask_or(DetailsOf(dag.dag_id), None)
            owner = ", ".join(default_owner_addresses(details)) or owner
        told = (a for name in (owner, *owners_in(doc)) for a in account_for(name, settings))
        routes.append(
            Route(
                dag_id=dag.dag_id,
                place=place_of(policy, settings),
                groups=policy.groups,
                is_confidential=policy.confidential,
                names=tuple(owner_names(owner)),
                addresses=(*named_accounts([policy.assign], settings), *told),
            )
        )
    return routes
