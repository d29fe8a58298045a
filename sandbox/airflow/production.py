"""The servers around a production Airflow: PostgreSQL, Redis, and a place for logs."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import httpx

from sandbox.environments import SandboxError, install, isolated_env
from sandbox.faults import faulty
from sandbox.processes import free_port, is_listening, log_tail, spawn, stop_tree, wait_for

LogStore = Literal["workers", "s3", "cloudwatch"]

PACKAGES = [
    *(f"apache-airflow-providers-{name}" for name in ("amazon", "celery", "fab")),
    "authlib",  # For single sign-on.
    "celery[redis]<5.7",  # Airflow's provider imports a name that 5.7 dropped.
    "psycopg2-binary",
]
_MISSING = "The production stack needs Debian's postgresql and redis-server packages."
_REMOTE_FOLDERS = {
    "s3": "s3://airflow-logs",
    "cloudwatch": "cloudwatch://arn:aws:logs:us-east-1:123456789012:log-group:airflow",
}
_MADE_UP_KEYS = {"AWS_ACCESS_KEY_ID": "sandbox", "AWS_SECRET_ACCESS_KEY": "sandbox"}


@dataclass
class Production:
    """Asks for the production stack. `log_delay` may be changed while it runs.

    With `workers`, the web server cannot see the files in `<home>/logs`, and asks a log server.
    """

    logs: LogStore = "workers"
    log_delay: float = 0  # Seconds added to each read of a log.


@dataclass(frozen=True)
class Postgres:
    address: str

    @property
    def settings(self) -> dict[str, str]:
        return {"database.sql_alchemy_conn": f"postgresql+psycopg2://{self.address}"}

    def load(self, file: Path) -> None:
        self._client("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--file={file}")

    def dump(self, file: Path) -> None:
        self._client("pg_dump", f"--file={file}")

    def _client(self, program: str, *options: str) -> None:
        command = [_postgres_program(program), f"--dbname=postgresql://{self.address}", *options]
        subprocess.run(command, env=isolated_env({}), stdout=subprocess.DEVNULL, check=True)


@contextmanager
def postgres(home: Path) -> Iterator[Postgres]:
    """Run an empty PostgreSQL. It refuses to run as root, and its own user may not enter `home`."""
    user = "postgres" if os.geteuid() == 0 else None
    port, password = free_port(), secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="sandbox-postgres-") as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, user)
        (folder / "password").write_text(password)
        create = "--pgdata=data --username=airflow --pwfile=password --auth=scram-sha-256 --no-sync"
        subprocess.run(
            [_postgres_program("initdb"), *create.split(), "--encoding=UTF8", "--locale=C"],
            cwd=folder,
            user=user,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        command = [_postgres_program("postgres"), "-D", "data", "-h", "127.0.0.1", f"--port={port}"]
        command += ["--unix-socket-directories=", "--fsync=off", "--max-connections=300"]
        log = home / "postgres.log"
        server = spawn(command, log=log, cwd=folder, env=isolated_env({}), user=user)
        try:
            ready = [_postgres_program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(
                lambda: subprocess.call(ready) and f"PostgreSQL is not up:\n{log_tail(log)}",
                timeout=60,
                every=0.2,
            )
            yield Postgres(f"airflow:{password}@127.0.0.1:{port}/postgres")
        finally:
            stop_tree(server, grace=10)  # Killed outright, it would leave shared memory behind.


def _postgres_program(name: str) -> str:
    """Debian keeps the server's programs off the PATH."""
    found = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=shutil.which(name))
    if not found:
        raise SandboxError(_MISSING)
    return str(found)


def redis(stack: ExitStack, home: Path) -> dict[str, str]:
    """Start Redis, and return the settings that put Celery on it."""
    if not shutil.which("redis-server"):
        raise SandboxError(_MISSING)
    port, password = free_port(), secrets.token_hex(16)
    command = f"redis-server --bind 127.0.0.1 --port {port} --requirepass {password} --save"
    _serve(stack, "redis", [*command.split(), ""], port, home, isolated_env({}))
    return {
        "core.executor": "CeleryExecutor",
        "celery.broker_url": f"redis://:{password}@127.0.0.1:{port}/0",
        "celery.sync_parallelism": "1",
        "celery.worker_concurrency": "4",
    }


def log_store(
    stack: ExitStack, production: Production, major: int, home: Path, env: Mapping[str, str]
) -> dict[str, str]:
    """Start the server that has the logs, behind a proxy that delays them. Return the settings."""
    port = free_port()
    if production.logs == "workers":
        _serve(stack, "log-server", _log_server(major, port), port, home, env)
    else:
        moto = install("moto", ["moto[s3]", "flask", "flask-cors"]) / "moto_server"
        command = [str(moto), "--host", "127.0.0.1", "--port", str(port)]
        _serve(stack, "moto", command, port, home, isolated_env(_MADE_UP_KEYS))
        httpx.put(f"http://127.0.0.1:{port}/airflow-logs", trust_env=False).raise_for_status()
    transport = stack.enter_context(httpx.HTTPTransport())

    def delayed(request: httpx.Request) -> httpx.Response:
        reads_file = request.method == "GET" and request.url.path.endswith(".log")
        if reads_file or request.headers.get("X-Amz-Target", "").endswith(".GetLogEvents"):
            time.sleep(production.log_delay)
        request.url = request.url.copy_with(port=port)
        return transport.handle_request(request)

    proxy = stack.enter_context(faulty(delayed, rate=0))
    if production.logs == "workers":
        servers = ("worker", "trigger")
        return {f"logging.{name}_log_server_port": str(proxy.server_port) for name in servers}
    connection = {
        "conn_type": "aws",
        "login": _MADE_UP_KEYS["AWS_ACCESS_KEY_ID"],
        "password": "sandbox-log-store-key",
        "extra": {"endpoint_url": proxy.url, "region_name": "us-east-1"},
    }
    return {
        "logging.remote_logging": "True",
        "logging.remote_base_log_folder": _REMOTE_FOLDERS[production.logs],
        "logging.remote_log_conn_id": "log_store",
        "AIRFLOW_CONN_LOG_STORE": json.dumps(connection),
        # A client that ignores the connection must not go looking for the real AWS either.
        "AWS_ENDPOINT_URL": proxy.url,
        "AWS_DEFAULT_REGION": "us-east-1",
        **_MADE_UP_KEYS,
    }


def _log_server(major: int, port: int) -> list[str]:
    """Return the command for a worker's log server, which a worker binds to every address."""
    if major == 2:
        app = "airflow.utils.serve_logs:create_app()"
        return ["gunicorn", "--bind", f"127.0.0.1:{port}", "--threads", "8", "--preload", app]
    app = "airflow.utils.serve_logs.log_server:create_app"
    return ["uvicorn", "--host", "127.0.0.1", "--port", str(port), "--factory", app]


def _serve(
    stack: ExitStack,
    name: str,
    command: Sequence[str],
    port: int,
    home: Path,
    env: Mapping[str, str],
) -> None:
    log = home / f"{name}.log"
    server = spawn(command, log=log, cwd=home, env=env)
    stack.callback(stop_tree, server)
    wait_for(lambda: server.poll() is None and not is_listening(port), timeout=300, every=0.2)
    if server.poll() is not None:
        raise SandboxError(f"{name} exited:\n{log_tail(log)}")
