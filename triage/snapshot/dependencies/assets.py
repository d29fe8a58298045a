"""The dependency of a DAG on the assets in its schedule, and on the tasks that update them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from typing import Literal

from triage.airflow import assets as routes
from triage.airflow.assets import Asset, AssetEvent
from triage.airflow.client import Airflow
from triage.airflow.facts import AssetCondition, AssetRef, Dag, DagRun, TaskInstance, TaskKey
from triage.grouping import grouped
from triage.model import Gap
from triage.redaction import redact
from triage.snapshot.deployment import HISTORY_SPANS, Deployment
from triage.snapshot.questions import AboutDag, AboutRun, DetailsOf
from triage.snapshot.snapshot import Question, Unreadable, all_of, for_each, walk

# An alias may stand for a new asset every day, so only its newest are looked at.
_NEWEST_OF_ALIAS = 5


@dataclass(frozen=True)
class AllAssets(Question[list[Asset]]):
    is_optional = True  # The gap is recorded for each DAG that needs the answer.

    def fetch(self, airflow: Airflow) -> list[Asset]:
        return routes.list_assets(airflow)


@dataclass(frozen=True)
class EventsOf(Question[list[AssetEvent]]):
    is_optional = True
    asset_id: int

    def fetch(self, airflow: Airflow) -> list[AssetEvent]:
        return routes.latest_events(airflow, self.asset_id)


@dataclass(frozen=True)
class EventsFrom(AboutRun[list[AssetEvent]]):
    def fetch(self, airflow: Airflow) -> list[AssetEvent]:
        return routes.events_from(airflow, self.run)


@dataclass(frozen=True)
class QueuedFor(AboutDag[frozenset[int | str] | None]):
    may_not_exist = True

    def fetch(self, airflow: Airflow) -> frozenset[int | str]:
        return routes.queued_assets(airflow, self.dag_id)


@dataclass(frozen=True)
class Input:
    """An asset in a schedule, or an alias with the assets that it has stood for, oldest first."""

    name: str  # Redacted. It is empty if this account may not read the asset.
    assets: tuple[Asset, ...]
    is_alias: bool = False


@dataclass(frozen=True)
class Condition:
    needs: Literal["all", "any"]
    parts: tuple["Condition | Input", ...]


def inputs_in(condition: Condition | Input) -> Iterator[Input]:
    if isinstance(condition, Input):
        yield condition
    else:
        yield from chain.from_iterable(map(inputs_in, condition.parts))


def is_met(condition: Condition | Input, arrived: Collection[Input]) -> bool:
    if isinstance(condition, Input):
        return condition in arrived
    combine = all if condition.needs == "all" else any
    return combine(is_met(part, arrived) for part in condition.parts)


def may_consume(dag: Dag) -> bool:
    """Any timetable that is no cron expression or interval may hold assets."""
    return (dag.schedule or "")[:1].isalpha() and not dag.removed


def _names_assets(dag: Dag) -> bool:
    is_unresolved = dag.schedule == "Unresolved DatasetAlias"
    return (dag.asset_scheduled or is_unresolved) and not dag.removed


def is_gated(dag: Dag) -> bool:
    """Say whether it has a time schedule whose runs also wait for assets."""
    return (dag.schedule or "").startswith("Asset and ")


def needs_assets(dag: Dag) -> bool:
    """Say whether it may be unable to start without assets. "Asset or time" starts anyway."""
    return may_consume(dag) and (dag.next_due is None or is_gated(dag))


def starts(deployment: Deployment, dag_id: str) -> list[datetime]:
    """Return when the DAG's recent runs began, oldest first. Manual runs are left out."""
    runs = deployment.runs_since(dag_id, deployment.now - HISTORY_SPANS[0])
    return sorted(run.began for run in runs if run.run_type != "manual")


class AssetIndex:
    """Reads the assets in both directions. A fleet with only time schedules costs no request."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment

    @property
    def assets(self) -> list[Asset]:
        return self.deployment.ask(AllAssets())

    def condition(self, dag: Dag) -> Condition:
        """Return what the DAG needs in order to start. It has no parts if that is not assets."""
        listed = self._listed(dag)
        # With one asset there is no and or or to learn.
        if (listed or _names_assets(dag)) and (len(listed) != 1 or not self._lists_all_inputs):
            details = self.deployment.ask(DetailsOf(dag.dag_id))
            if details and details.asset_condition:
                return Condition("all", (self._resolve(details.asset_condition),))
        return Condition("all", listed)

    def inputs(self, dag: Dag) -> list[Input]:
        """Return the leaves of `condition`, which the list of assets may be able to give."""
        listed = self._listed(dag)
        return list(listed if listed and self._lists_all_inputs else inputs_in(self.condition(dag)))

    def inputs_to_watch(self, dag: Dag) -> list[Input]:
        """Do as `inputs` does, without a request for each DAG on a quiet day.

        An input that the list leaves out holds nothing back until a listed one has arrived.
        """
        listed = self._listed(dag)
        updates = [asset.last_updated for needed in listed for asset in needed.assets]
        if listed and all(updates) and not self._by_alias:
            last_update = max(filter(None, updates))
            if any(began >= last_update for began in starts(self.deployment, dag.dag_id)):
                return list(listed)
        return self.inputs(dag)

    def arrived(self, dag: Dag) -> set[Input]:
        """Return the inputs that have been updated since the DAG's last run was created."""
        queued = self.deployment.ask(QueuedFor(dag.dag_id)) or frozenset()
        return {
            needed
            for needed in inputs_in(self.condition(dag))
            if any(asset.id in queued or asset.uri in queued for asset in needed.assets)
        }

    def events(self, needed: Input) -> list[AssetEvent]:
        """Return its latest updates, newest first."""
        newest = needed.assets[-_NEWEST_OF_ALIAS:]
        found = for_each(newest, lambda asset: self.deployment.ask(EventsOf(asset.id)))
        return sorted(chain(*found), key=lambda event: event.at, reverse=True)

    def producers(self, needed: Input) -> list[TaskKey]:
        """Return the tasks that update it. One that does so by an alias shows only in events."""
        found = {task for asset in needed.assets for task in asset.producers if not needed.is_alias}
        if any(asset.aliases for asset in needed.assets):
            found |= {event.source.task for event in self.events(needed) if event.source}
        return sorted(found)

    def nearest_name(self, needed: Input) -> str | None:
        """Return the name most like its own, among the assets or aliases that something makes."""
        made = (asset for asset in self.assets if asset.producers or asset.last_updated)
        names = map(redact, self._by_alias) if needed.is_alias else (asset.title for asset in made)
        return next(iter(get_close_matches(needed.name, list(names), n=1, cutoff=0.5)), None)

    def will_start(self, tasks: Iterable[TaskKey]) -> dict[str, list[str]]:
        """Return the DAGs that start once these tasks succeed, each with the assets that do it.

        They come nearest first. Those that a started DAG starts in its turn are among them.
        """
        updated: set[Input] = set()
        started: dict[str, list[str]] = {}

        def consumers_of(task: TaskKey) -> Iterator[TaskKey]:
            made = [
                needed
                for producer, needed in self._outputs.get(task.dag_id, ())
                if task.task_id in ("", producer.task_id)
            ]
            updated.update(made)
            dags = {dag.dag_id: dag for needed in made for dag, _ in self._waiting[needed]}
            for dag, ready in zip(dags.values(), for_each(dags.values(), is_ready), strict=True):
                if ready:
                    names = {needed.name for needed in self.inputs(dag) if needed in updated}
                    started[dag.dag_id] = sorted(names)
                    yield TaskKey(dag.dag_id)

        def is_ready(dag: Dag) -> bool:
            condition = self.condition(dag)
            return is_met(condition, updated) or is_met(condition, updated | self.arrived(dag))

        walk(tasks, lambda task: list(consumers_of(task)))
        return started

    def runs_started_by(self, instances: Iterable[TaskInstance]) -> list[DagRun]:
        """Return the runs that the latest tries of these instances have started."""
        producers = {task for outputs in self._outputs.values() for task, _ in outputs}

        def started(ti: TaskInstance) -> Iterator[AssetEvent]:
            for event in self.deployment.ask(EventsFrom(ti.run)):
                is_own = event.source and event.source.task == ti.key.task
                if is_own and event.at >= (ti.queued or ti.start_date or event.at):
                    yield event

        passed = (ti for ti in instances if ti.state == "success" and ti.key.task in producers)
        keys = dict.fromkeys(key for event in all_of(passed, started) for key in event.started)
        return list(filter(None, for_each(keys, self.deployment.run)))

    def is_about_to_start(self, dag: Dag) -> bool:
        """Say whether all that it needs has arrived, and the scheduler has yet to create a run."""
        return bool(self.inputs(dag)) and is_met(self.condition(dag), self.arrived(dag))

    @property
    def _lists_all_inputs(self) -> bool:
        """An asset does not list those that need it by an alias, or on Airflow 3 by a ref."""
        return self.deployment.snapshot.links.major == 2 and not self._by_alias

    def _listed(self, dag: Dag) -> tuple[Input, ...]:
        if not may_consume(dag):
            return ()
        try:
            listed = self._by_consumer.get(dag.dag_id, ())
        except Unreadable as error:
            if not _names_assets(dag):
                return ()
            self.deployment.snapshot.give_up(Gap(str(error), dag.dag_id))
        return tuple(Input(asset.title, (asset,)) for _, asset in listed)

    def _resolve(self, part: AssetCondition | AssetRef) -> Condition | Input:
        if isinstance(part, AssetCondition):
            return Condition(part.needs, tuple(map(self._resolve, part.parts)))
        if part.is_alias:
            assets = tuple(asset for _, asset in self._by_alias.get(part.name, ()))
            return Input(redact(part.name), assets, is_alias=True)
        asset = self._by_name.get(("name", part.name)) or self._by_name.get(("uri", part.uri))
        return Input(asset.title, (asset,)) if asset else Input(redact(part.name or part.uri), ())

    @cached_property
    def _by_name(self) -> Mapping[tuple[str, str], Asset]:
        """An asset that is in use wins over one that a change of name or URI has left behind."""
        assets = sorted(self.assets, key=lambda asset: bool(asset.producers or asset.consumers))
        by_uri = {("uri", asset.uri): asset for asset in assets}
        return by_uri | {("name", asset.name): asset for asset in assets}

    @cached_property
    def _by_alias(self) -> Mapping[str, list[tuple[str, Asset]]]:
        pairs = ((alias, asset) for asset in self.assets for alias in asset.aliases)
        return grouped(pairs, lambda pair: pair[0])

    @cached_property
    def _by_consumer(self) -> Mapping[str, list[tuple[str, Asset]]]:
        pairs = ((dag_id, asset) for asset in self.assets for dag_id in asset.consumers)
        return grouped(pairs, lambda pair: pair[0])

    @cached_property
    def _waiting(self) -> Mapping[Input, list[tuple[Dag, Input]]]:
        """The DAGs that an update of each input may start. A paused one gets no updates."""
        dags = (dag for dag in self.deployment.dags.values() if not dag.paused)
        pairs = all_of(dags, lambda dag: [(dag, needed) for needed in self.inputs(dag)])
        return grouped(pairs, lambda pair: pair[1])

    @cached_property
    def _outputs(self) -> Mapping[str, list[tuple[TaskKey, Input]]]:
        """The tasks that update something that a DAG waits for, by their own DAG."""
        pairs = all_of(self._waiting, lambda needed: [(t, needed) for t in self.producers(needed)])
        return grouped(pairs, lambda pair: pair[0].dag_id)
