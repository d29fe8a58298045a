"""The launcher: one Airflow, from a fresh home to the end of its last process."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

import httpx

from sandbox.airflow import configuration, home, production, settling
from sandbox.airflow.production import Production
from sandbox.environments import SandboxError, isolated_env, own_command, sandbox_dir
from sandbox.processes import exit_on_termination, free_port, log_tail, spawn, stop_tree, wait_for
from sandbox.stories import STORIES

START_TIMEOUT = 300
PATIENCE = 600


class Airflow:
    """A real Airflow that runs for the length of a `with` block.

    `stories` are folders or files under `sandbox/dags`. `components` are those to start, out of
    web, scheduler, triggerer and (on Airflow 3) dag-processor; by default all, but the triggerer
    only if a file says "defer". `settings` are Airflow's own options, as `section.key`.
    `database` is a SQLite file to start from a copy of. With `stack=Production()` it runs on
    PostgreSQL and Celery, with one more component, worker; `database` is then a file that
    `postgres.dump` wrote.
    """

    username = "admin"
    password = configuration.PASSWORDS["admin"]
    viewer_username = "viewer"
    viewer_password = configuration.PASSWORDS["viewer"]
    home: Path
    postgres: production.Postgres  # Only on the production stack.

    def __init__(
        self,
        major: int = 3,
        stories: Sequence[str] = ("story",),
        *,
        git_bundle: bool = False,
        components: Sequence[str] | None = None,
        settings: Mapping[str, str] | None = None,
        database: Path | None = None,
        stack: Production | None = None,
    ) -> None:
        if major not in (2, 3):
            raise SandboxError(f"The sandbox has Airflow 2 and 3, not {major}.")
        if git_bundle and major == 2:
            raise SandboxError("Only Airflow 3 has DAG bundles.")
        self._files = home.dag_files(stories)
        self.major = major
        self.stories = tuple(stories)
        self.git_bundle = git_bundle
        self.stack = stack
        # Two days back, a daily run is due on both majors at any time of day.
        self.day = datetime.now(UTC).date() - timedelta(days=2)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._commands = configuration.commands(major, port=self.port)
        self._components = self._needed_components() if components is None else components
        self._settings = dict(settings or {})
        self._database = database
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(exit_on_termination())
            homes = sandbox_dir() / "homes"
            homes.mkdir(parents=True, exist_ok=True)
            self.home = Path(tempfile.mkdtemp(prefix=f"airflow{self.major}-", dir=homes))
            stack.callback(shutil.rmtree, self.home, ignore_errors=True)
            self._client = stack.enter_context(
                httpx.Client(base_url=self.url, timeout=120, trust_env=False)
            )
            self._prepare(stack)
            stack.callback(self._kill_all)
            self.start(*self._components)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def env(self) -> dict[str, str]:
        """The variables that point `triage` at this Airflow."""
        return {
            "TRIAGE_AIRFLOW__URL": self.url,
            "TRIAGE_AIRFLOW__USERNAME": self.username,
            "TRIAGE_AIRFLOW__PASSWORD": self.password,
        }

    @property
    def switch(self) -> Path:
        """The file whose presence fixes `ingest.load`."""
        return self.home / "dags" / "fixed"

    def run_id(self, hour: int, *, days_before: int = 0) -> str:
        """The id of a sample DAG's scheduled run, which is the same on both majors."""
        return f"scheduled__{self.day - timedelta(days=days_before)}T{hour:02}:00:00+00:00"

    def log(self, component: str) -> Path:
        return self.home / f"{component}.log"

    def request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        """Call the REST API as the administrator. `path` follows `/api/v1` or `/api/v2`."""
        if self.major == 2:
            arguments.setdefault("auth", (self.username, self.password))
        elif "Authorization" not in self._client.headers:
            login = {"username": self.username, "password": self.password}
            token = self._client.post("/auth/token", json=login).raise_for_status().json()
            self._client.headers["Authorization"] = f"Bearer {token['access_token']}"
        return self._client.request(method, f"/api/v{self.major - 1}{path}", **arguments)

    def api(self, method: str, path: str, **arguments: Any) -> Any:
        """Make a request that must succeed, and return its JSON."""
        response = self.request(method, path, **arguments)
        if response.is_error:
            raise SandboxError(f"{method} {path}: {response.status_code} {response.text[:500]}")
        return response.json() if response.content else None

    def run(self, *command: str | Path) -> str:
        """Run `airflow` or `python` in this Airflow's environment and return the output."""
        return home.run_to_end(command, env=self._environment)

    def states(self) -> dict[tuple[str, str], list[str | None]]:
        """The states of each (DAG, task), oldest run and lowest map index first."""
        return settling.task_states(self.api, self.major)

    def wait_until_settled(self, timeout: float = PATIENCE) -> None:
        """Wait until every file is parsed, and those in `sandbox.stories` have played out."""
        stories = [STORIES[name] for name in self.stories if name in STORIES]
        self._wait(lambda: settling.unparsed(self.api, self._files), timeout)
        self._wait(lambda: settling.differences(self.api, self.major, stories), timeout)

    def wait_for_states(
        self, expected: Mapping[str, str | list[str | None] | None], timeout: float = PATIENCE
    ) -> None:
        """Wait until each `dag.task`, or the runs of each `dag`, are in these states.

        A list gives every state, oldest run and lowest map index first. One state is the last's.
        """

        def differences() -> Iterator[str]:
            found: dict[str, Sequence[str | None]] = {
                **settling.run_states(self.api, self.major),
                **{".".join(key): states for key, states in self.states().items()},
            }
            for name, wanted in expected.items():
                states = list(found.get(name, ()))
                if states != wanted and states[-1:] != [wanted]:
                    yield f"{name} is {states}, not {wanted}"

        self._wait(differences, timeout)

    def trigger(self, dag_id: str, **fields: Any) -> str:
        """Start a run by hand, perhaps with a `logical_date`, `conf` or `note`. Return its id."""
        required = {"logical_date": None} if self.major == 3 else {}
        run = self.api("POST", f"/dags/{dag_id}/dagRuns", json=required | fields)
        return str(run["dag_run_id"])

    def pause(self, dag_id: str, *, paused: bool = True) -> None:
        self.api("PATCH", f"/dags/{dag_id}", json={"is_paused": paused})

    def triage(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run `triage` against this Airflow, in its home, with these environment variables."""
        return subprocess.run(
            [own_command("triage"), *arguments],
            env=isolated_env(self.env | variables),
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def fix(self) -> None:
        """Deploy the fix for `ingest.load`. With a git bundle, that is a new commit."""
        self.switch.touch()
        if self.git_bundle:
            commit = home.commit_all(self.home / "dags", "Read the renamed column")
            wait_for(
                lambda: (
                    self.api("GET", "/dags/ingest")["bundle_version"] != commit
                    and "Airflow has not parsed the fixed commit"
                ),
                timeout=START_TIMEOUT,
            )

    def start(self, *components: str) -> None:
        """Start components, and wait until Airflow calls them healthy."""
        for name in components:
            if name not in self._running:
                env = self._environment
                if self.stack and name == "web":  # It shares no disk with the workers.
                    env = env | {"AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(self.home / "web-logs")}
                self._running[name] = spawn(
                    self._commands[name], log=self.log(name), cwd=self.home, env=env
                )
        wait_for(
            lambda: [f"{name} is not up" for name in components if not self._is_healthy(name)],
            timeout=START_TIMEOUT,
        )

    def restart_web(self, webserver_config: str) -> None:
        """Restart the web server with this Python as the FAB auth manager's configuration."""
        self.stop("web")
        (self.home / "webserver_config.py").write_text(webserver_config)
        self.start("web")

    def stop(self, component: str) -> None:
        """Stop a component, and wait until Airflow no longer calls it healthy."""
        stop_tree(self._running[component], grace=5)
        del self._running[component]
        wait_for(
            lambda: self._is_healthy(component) and f"{component} still looks healthy",
            timeout=START_TIMEOUT,
        )

    def _wait(self, differences: Callable[[], Iterator[str]], timeout: float) -> None:
        def obstacle() -> str:
            self._check_alive()
            return "; ".join(differences())

        wait_for(obstacle, timeout=timeout, every=2)

    def _needed_components(self) -> list[str]:
        defers = any("defer" in file.read_text() for file in self._files)
        needed = {"triggerer": defers, "worker": self.stack is not None}
        return [name for name in self._commands if needed.get(name, True)]

    def _prepare(self, cleanup: ExitStack) -> None:
        major, stack = self.major, self.stack
        bin_dir = configuration.installed(major, for_production=bool(stack))
        self.version = home.installed_version(bin_dir)
        database = self._database or home.migrated_database(major, bin_dir, on_postgres=bool(stack))
        home.furnish(self.home, files=self._files)
        if stack:
            self.postgres = cleanup.enter_context(production.postgres(self.home))
            self.postgres.load(database)
            options = configuration.settings(
                major, home=self.home, port=self.port, postgres=self.postgres
            )
            options |= production.redis(cleanup, self.home)
            env = configuration.environment(options, home=self.home, bin_dir=bin_dir)
            options |= production.log_store(cleanup, stack, major, self.home, env)
        else:
            shutil.copyfile(database, self.home / "airflow.db")
            options = configuration.settings(major, home=self.home, port=self.port)
        if self.git_bundle:
            home.commit_all(self.home / "dags", "Add the sample DAGs")
            options |= configuration.git_bundle_settings(self.home / "dags")
        self._environment = {
            **configuration.environment(options | self._settings, home=self.home, bin_dir=bin_dir),
            "SANDBOX_DAY": self.day.isoformat(),
        }

    def _is_healthy(self, component: str) -> bool:
        self._check_alive()
        if component == "worker":  # Airflow does not watch workers. Tasks wait in Redis for one.
            return component in self._running
        try:
            path = "/api/v1/health" if self.major == 2 else "/api/v2/monitor/health"
            health = self._client.get(path).raise_for_status().json()
        except httpx.HTTPError:
            return False
        key = "metadatabase" if component == "web" else component.replace("-", "_")
        return bool(health[key]["status"] == "healthy")

    def _check_alive(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                raise SandboxError(f"Airflow's {name} exited:\n{log_tail(self.log(name))}")

    def _kill_all(self) -> None:
        # The home is thrown away, so nothing is gained by letting tasks finish.
        with ExitStack() as stack:
            while self._running:
                stack.callback(stop_tree, self._running.popitem()[1])
