"""Makes each kind of request that the commands make of Airflow, and changes nothing."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from datetime import UTC, datetime
from operator import attrgetter

from triage.airflow.clearing import would_clear
from triage.airflow.client import Airflow
from triage.airflow.connect import connect
from triage.airflow.facts import ACTIVE_STATES, OPEN_RUN_STATES, Dag, TaskInstance
from triage.errors import LoginError, ServerError
from triage.logs import is_a_log
from triage.onboarding.checklist import Caution, Check, Checklist, Fault, Untestable
from triage.settings import Settings
from triage.text import plural

OLDEST_TESTED = (2, 10)
EVERY_COMMAND = "every command"

_SAMPLE_DAGS = 20
_SAMPLE_LOGS = 3
_SEE_ITS_LOG = "Look for this request in the log of Airflow's web server."


def check_airflow(settings: Settings) -> tuple[list[Check], list[Dag]]:
    """Return the checks, and the DAGs if they could be listed."""
    checklist = Checklist("Airflow")
    dags: list[Dag] = []
    with ExitStack() as stack:
        fix = "Check the airflow settings. `triage init` asks for each, and tries it."
        with checklist.check("Server", EVERY_COMMAND, fix=fix) as check:
            airflow = stack.enter_context(connect(settings))
            check.detail = f"version {airflow.version} at {airflow.http.base_url}"
            if airflow.release < OLDEST_TESTED:
                oldest = ".".join(map(str, OLDEST_TESTED))
                raise Caution(check.detail, f"Upgrade: nothing before {oldest} has been tested.")
        if checklist.last_failed:
            return checklist.checks, dags
        fix = "Check airflow.username and airflow.password, or the token."
        with checklist.check("Login", EVERY_COMMAND, fix=fix) as check:
            check.detail = _prove_login(airflow, settings)
        if not checklist.last_failed:
            dags = _Permissions(airflow, settings, checklist).check_all()
    return checklist.checks, dags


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
    def __init__(self, airflow: Airflow, settings: Settings, checklist: Checklist) -> None:
        self._airflow = airflow
        self._checklist = checklist
        self._since = datetime.now(UTC) - settings.lookback
        self._dags: list[Dag] = []
        self._samples: list[TaskInstance] = []

    def check_all(self) -> list[Dag]:
        airflow = self._airflow
        with self._reading("DAGs", "DAGs") as check:
            self._dags = airflow.dags()
            check.detail = plural(len(self._dags), "DAG")
            if not self._dags:
                raise Caution("none is visible", _grant("can read on DAGs"))
        with self._reading("DAG runs", "DAG Runs") as check:
            check.detail = f"{len(airflow.runs(states=OPEN_RUN_STATES)):,} unfinished"
        with self._reading("Task instances", "DAG Runs", "Task Instances") as check:
            red = airflow.red_instances(self._since)
            active = airflow.instances(states=ACTIVE_STATES)
            check.detail = f"{len(red):,} red, {len(active):,} active"
            self._samples = self._that_ran(red) or self._that_ran(self._successes())
        with self._reading("Tasks", "Task Instances") as check:
            dag_id = self._live_dags()[0]
            airflow.details(dag_id)
            check.detail = f"{len(airflow.tasks(dag_id)):,} in {dag_id}"
        with self._reading("Logs", "Task Logs") as check:
            check.detail = self._read_a_log()
        with self._reading("Import errors", "ImportError") as check:
            check.detail = plural(count := len(airflow.import_errors()), "file")
            if not count and airflow.release >= (3, 4):  # No request can tell whether it has it.
                check.detail += (
                    '; one that never imported is hidden without "can read on All Import Errors"'
                )
        with self._checklist.check("Health", EVERY_COMMAND, fix=_SEE_ITS_LOG) as check:
            components = airflow.components()
            check.detail = ", ".join(component.name for component in components)
            if down := [component.name for component in components if not component.healthy]:
                raise Caution(f"not healthy: {', '.join(down)}", "Start or repair it.")
        with self._reading("XComs", "XComs", only_for="following TriggerDagRunOperators"):
            airflow.xcom_keys(self._sample().key)
        with self._reading("Pools", "Pools", only_for="naming a full pool"):
            airflow.pools()
        edit = _grant("can edit on DAGs", "can edit on DAG Runs", "can edit on Task Instances")
        grant = f"Nothing, for the daily job. {edit.replace('Give', 'To clear, give')}"
        with self._checklist.check(
            "Clearing", "triage clear", fix=_SEE_ITS_LOG, grant=grant, optional=True
        ) as check:
            sample = self._sample()
            tasks = [sample.key.task_id]
            would_clear(airflow, sample.run, tasks, downstream=False, through_markers=False)
            check.detail = "a dry run was accepted"
        return self._dags

    def _reading(
        self, name: str, *resources: str, only_for: str = ""
    ) -> AbstractContextManager[Check]:
        grant = _grant(*(f"can read on {resource}" for resource in resources))
        needed_for = only_for or EVERY_COMMAND
        return self._checklist.check(
            name, needed_for, fix=_SEE_ITS_LOG, grant=grant, optional=bool(only_for)
        )

    def _live_dags(self) -> list[str]:
        present = sorted((dag for dag in self._dags if not dag.removed), key=attrgetter("paused"))
        if not present:
            raise Untestable("there is no DAG to try it on")
        return [dag.dag_id for dag in present]

    def _successes(self) -> list[TaskInstance]:
        dag_ids = [dag.dag_id for dag in self._dags if not (dag.removed or dag.paused)]
        return self._airflow.instances(
            dag_ids=dag_ids[:_SAMPLE_DAGS], states=["success"], ended_after=self._since
        )

    def _that_ran(self, instances: Sequence[TaskInstance]) -> list[TaskInstance]:
        """Return those that reached a worker, and so have a log, newest first."""
        removed = {dag.dag_id for dag in self._dags if dag.removed}
        ran = (
            instance
            for instance in instances
            if instance.state in ("failed", "success") and instance.try_number
            if not (instance.is_marker or instance.operator == "EmptyOperator")
            if instance.key.dag_id not in removed
        )
        return sorted(ran, key=attrgetter("changed"), reverse=True)

    def _sample(self) -> TaskInstance:
        if not self._samples:
            raise Untestable("there is no recent task to try it on")
        return self._samples[0]

    def _read_a_log(self) -> str:
        self._sample()
        tried = []
        # One lost log is a lost worker. Several are a fault in the set-up.
        for instance in self._samples[:_SAMPLE_LOGS]:
            tried.append(f"{instance.key.dag_id}.{instance.key.task_id}")
            if self._airflow.read_log(instance.key, instance.try_number, is_a_log):
                return f"read that of {tried[-1]}"
        raise Fault(
            f"Airflow cannot find the log of {' or '.join(dict.fromkeys(tried))}",
            "Set up remote logging or a shared log volume, so that logs outlive their workers.",
        )


def _grant(*permissions: str) -> str:
    quoted = ", ".join(f'"{permission}"' for permission in permissions)
    return f"Give the account's role {quoted}."
