"""Makes each kind of request that the commands make of Airflow, and changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from operator import attrgetter

from triage.airflow import scheduling
from triage.airflow.assets import list_assets
from triage.airflow.bundles import count_hidden_import_errors
from triage.airflow.clearing import would_clear
from triage.airflow.client import Airflow
from triage.airflow.connect import connect
from triage.airflow.facts import ACTIVE_STATES, OPEN_RUN_STATES, Component, Dag, TaskInstance
from triage.airflow.sensors import source_has
from triage.errors import LoginError, ServerError, TriageError
from triage.grouping import grouped
from triage.logs import is_a_log
from triage.onboarding.checklist import Caution, Check, Checklist, Fault, Untestable
from triage.onboarding.routes import Route, routes_of_dags
from triage.rules import Rules
from triage.settings import Settings
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.snapshot import GONE
from triage.text import plural

OLDEST_TESTED = (2, 10)
EVERY_COMMAND = "every command"

_SAMPLE_DAGS = 20
_SAMPLE_LOGS = 3
_SEE_ITS_LOG = "Look for this request in the log of Airflow's web server."
_SEE_EVERY_IMPORT_ERROR = (
    'Give the account\'s role "can read on All Import Errors" and "can read on Dag Bundles". '
    "With the simple auth manager, only the role admin sees every import error."
)


def check_airflow(settings: Settings, *, clears: bool) -> tuple[list[Check], list[Route] | None]:
    """Return the checks, and how the DAGs' bugs would be filed if that could be read."""
    checklist = Checklist("Airflow")
    routes = None
    with ExitStack() as stack:
        fix = "Check the airflow settings. `triage init` asks for each, and tries it."
        with checklist.check("Server", EVERY_COMMAND, fix=fix) as check:
            airflow = stack.enter_context(connect(settings))
            check.detail = f"version {airflow.version} at {airflow.http.base_url}"
            if airflow.release < OLDEST_TESTED:
                oldest = ".".join(map(str, OLDEST_TESTED))
                raise Caution(check.detail, f"Upgrade: nothing before {oldest} has been tested.")
        if checklist.last_failed:
            return checklist.checks, None
        fix = "Check airflow.username and airflow.password, or the token."
        with checklist.check("Login", EVERY_COMMAND, fix=fix) as check:
            check.detail = _prove_login(airflow, settings)
        if checklist.last_failed:
            return checklist.checks, None
        _Permissions(airflow, settings, checklist).check_all(clears=clears)
        if settings.bugzilla.url:
            with suppress(TriageError):  # The checks that need them say that they are missing.
                fetcher = Fetcher(airflow, settings)
                routes = fetcher.evaluate(lambda snapshot: routes_of_dags(snapshot, settings))
    return checklist.checks, routes


def _prove_login(airflow: Airflow, settings: Settings) -> str:
    """Airflow has no request for this alone, but it checks a login before a permission."""
    try:
        airflow.import_errors()
    except ServerError as error:
        if isinstance(error, LoginError) or (error.status or 0) < 403:
            raise
    site = settings.airflow
    if site.password:
        return f"as {site.username}"
    ways = ("token", "token_file", "token_command", "headers")
    return next((f"by airflow.{way}" for way in ways if getattr(site, way)), "none is needed")


class _Permissions:
    """It tries nothing on a confidential DAG, since what it prints may go to a cluster's logs."""

    def __init__(self, airflow: Airflow, settings: Settings, checklist: Checklist) -> None:
        self._airflow = airflow
        self._checklist = checklist
        now = datetime.now(UTC)
        self._since = now - settings.lookback
        self._rules = Rules(settings, now.date())
        self._dags: dict[str, Dag] = {}  # Those that may be tried and named.
        self._samples: list[TaskInstance] = []
        self._active: list[TaskInstance] = []

    def check_all(self, *, clears: bool) -> None:
        self._check_essentials()
        self._check_extras()
        edit = _grant("can edit on DAGs", "can edit on DAG Runs", "can edit on Task Instances")
        grant = f"Nothing, for the daily job. {edit.replace('Give', 'To clear, give')}"
        with self._checklist.check(
            "Clearing",
            "triage clear",
            fix=_SEE_ITS_LOG,
            grant=edit if clears else grant,
            optional=not clears,
        ) as check:
            sample = self._sample()
            tasks = [sample.key.task_id]
            would_clear(self._airflow, sample.run, tasks, downstream=False, through_markers=False)
            check.detail = f"a dry run on {sample.key.dag_id} was accepted"

    def _check_essentials(self) -> None:
        airflow = self._airflow
        with self._reading("DAGs", "DAGs") as check:
            dags = airflow.dags()
            self._dags = {
                dag.dag_id: dag
                for dag in dags
                if not dag.removed
                if not self._rules.policy(dag.dag_id, dag.tags, ",".join(dag.owners)).confidential
            }
            check.detail = plural(len(dags), "DAG")
            if not dags:
                raise Caution("none is visible", _grant("can read on DAGs"))
        with self._reading("DAG runs", "DAG Runs") as check:
            check.detail = f"{len(airflow.runs(states=OPEN_RUN_STATES)):,} unfinished"
        with self._reading("Task instances", "DAG Runs", "Task Instances") as check:
            red = airflow.red_instances(self._since)
            self._active = airflow.instances(states=ACTIVE_STATES, newest_will_do=True)
            check.detail = f"{len(red):,} red, {len(self._active):,} active"
            self._samples = self._that_ran(red) or self._that_ran(self._successes())
        with self._reading("Tasks", "Task Instances") as check:
            dag_id = self._a_dag()
            airflow.details(dag_id)
            check.detail = f"{len(airflow.tasks(dag_id)):,} in {dag_id}"
        with self._reading("Logs", "Task Logs") as check:
            self._sample()
            fix = (
                "Set up remote logging or a shared log volume, so that logs outlive their workers."
            )
            check.detail = self._read_a_log(self._samples, Fault, fix)
        if not self._checklist.last_failed:
            with self._reading("Waiting sensors' logs", "Task Logs") as check:
                check.detail = self._read_sensors_logs()
        with self._reading("Import errors", "ImportError") as check:
            check.detail = self._count_import_errors()
        with self._checklist.check("Health", EVERY_COMMAND, fix=_SEE_ITS_LOG) as check:
            components = airflow.components()
            check.detail = ", ".join(c.name for c in components if c.healthy)
            if down := [c.name for c in components if not c.healthy and self._is_in_use(c)]:
                raise Caution(f"not healthy: {', '.join(down)}", "Start or repair it.")

    def _check_extras(self) -> None:
        airflow, release = self._airflow, self._airflow.release
        assets = ("Assets", "Asset Aliases") if release >= (3,) else ("Datasets",)
        with self._reading(assets[0], *assets, only_for=f"DAGs that {assets[0].lower()} schedule"):
            list_assets(airflow)
        with self._reading("XComs", "XComs", only_for="following TriggerDagRunOperators"):
            airflow.xcom_keys(self._sample().key)
        with self._reading("Pools", "Pools", only_for="naming a full pool"):
            airflow.pools()
        with self._reading("DAG code", "DAG Code", only_for="advice on a sensor's wrong date"):
            source_has(airflow, self._a_dag(), "")
        if release >= (3,):
            with self._reading("Backfills", "Backfills", only_for="knowing a paused backfill"):
                scheduling.open_backfill(airflow, self._a_dag())
            purpose = "naming a DAG that was never triggered"
            with self._reading("Dependencies", "DAG Dependencies", only_for=purpose):
                scheduling.declared_trigger(airflow, self._sample().key)
        if release >= (3, 1):
            with self._reading("Approvals", "HITL Detail", only_for="tasks that await a person"):
                scheduling.input_requests(airflow, self._sample().run)

    @contextmanager
    def _reading(self, name: str, *resources: str, only_for: str = "") -> Iterator[Check]:
        grant = _grant(*(f"can read on {resource}" for resource in resources))
        with self._checklist.check(
            name, only_for or EVERY_COMMAND, fix=_SEE_ITS_LOG, grant=grant, optional=bool(only_for)
        ) as check:
            try:
                yield check
            except ServerError as error:
                # Airflow checks the permission before it looks for the thing.
                if not (only_for and error.status in GONE):
                    raise

    def _is_in_use(self, component: Component) -> bool:
        """A site with no deferred tasks need not run a triggerer."""
        has_run = component.heartbeat and component.heartbeat > self._since
        return bool(has_run or not component.optional) or any(
            instance.state == "deferred" for instance in self._active
        )

    def _a_dag(self) -> str:
        if not self._dags:
            raise Untestable("there is no DAG to try it on")
        return min(self._dags.values(), key=attrgetter("paused")).dag_id

    def _successes(self) -> list[TaskInstance]:
        dag_ids = [dag.dag_id for dag in self._dags.values() if not dag.paused]
        return self._airflow.instances(
            dag_ids=dag_ids[:_SAMPLE_DAGS],
            states=["success"],
            ended_after=self._since,
            newest_will_do=True,
        )

    def _that_ran(self, instances: Sequence[TaskInstance]) -> list[TaskInstance]:
        """Return those that reached a worker, and so have a log, newest first."""
        ran = (
            instance
            for instance in instances
            if instance.state in ("failed", "success") and instance.try_number
            if not (instance.is_marker or instance.operator == "EmptyOperator")
            if instance.key.dag_id in self._dags
        )
        return sorted(ran, key=attrgetter("changed"), reverse=True)

    def _sample(self) -> TaskInstance:
        if not self._samples:
            raise Untestable("there is no recent task to try it on")
        return self._samples[0]

    def _read_a_log(self, instances: Sequence[TaskInstance], fault: type[Fault], fix: str) -> str:
        tried = []
        # One lost log is a lost worker. Several are a fault in the set-up.
        for instance in instances[:_SAMPLE_LOGS]:
            tried.append(f"{instance.key.dag_id}.{instance.key.task_id}")
            try:
                if self._airflow.read_log(instance.key, instance.try_number, is_a_log):
                    return f"read that of {tried[-1]}"
            except ServerError as error:
                if error.status not in GONE:
                    raise
        raise fault(f"Airflow cannot find the log of {' or '.join(dict.fromkeys(tried))}", fix)

    def _read_sensors_logs(self) -> str:
        """A store may get a log only when its task ends, so a finished task's proves nothing."""
        waiting = (
            instance
            for instance in sorted(self._active, key=attrgetter("changed"), reverse=True)
            if instance.is_external_sensor and instance.key.dag_id in self._dags
            if instance.state in ("running", "up_for_reschedule") and instance.try_number
        )
        if not (by_state := grouped(waiting, attrgetter("state"))):
            raise Untestable("no ExternalTaskSensor is running or rescheduled just now")
        fix = (
            "Let Airflow's web server reach the workers' log servers, or use a log store that "
            "streams. Until then, what such a sensor awaits is inferred, and may be unconfirmed."
        )
        return ", and ".join(self._read_a_log(some, Caution, fix) for some in by_state.values())

    def _count_import_errors(self) -> str:
        shown = plural(len(self._airflow.import_errors()), "file")
        hidden = count_hidden_import_errors(self._airflow)
        if hidden:
            raise Fault(f"{shown}, and {hidden:,} more that Airflow hides", _SEE_EVERY_IMPORT_ERROR)
        if hidden is None:
            raise Caution(
                f"{shown}, but could not check for hidden ones: since 3.4, Airflow shows few roles "
                "a file that has never imported",
                _SEE_EVERY_IMPORT_ERROR,
            )
        return shown + (", and none is hidden now" if self._airflow.release >= (3, 4) else "")


def _grant(*permissions: str) -> str:
    quoted = ", ".join(f'"{permission}"' for permission in permissions)
    return f"Give the account's role {quoted}."
