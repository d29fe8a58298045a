"""How each major is installed, configured and started."""

import base64
import json
import os
import secrets
from pathlib import Path

from sandbox.airflow import production
from sandbox.environments import SOURCE, SandboxError, install, isolated_env

INSIDE = SOURCE / "inside"
PASSWORDS = {"admin": "sandbox-admin", "viewer": "sandbox-viewer"}  # Each is named for its role.

# An older Airflow gets the dependencies of its day, as later ones break it.
_RELEASES = {
    "2": ["--exclude-newer", "2025-02-11", "apache-airflow==2.10.5"],
    "2.11": ["--exclude-newer", "2026-03-20", "apache-airflow==2.11.2"],
    "3.1": [
        "--exclude-newer",
        "2026-03-20",
        "apache-airflow==3.1.8",
        "apache-airflow-providers-git",
    ],
    "3": ["apache-airflow>=3,<4", "apache-airflow-providers-git"],
}

_HEALTH_THRESHOLD = "20"
_COMMON = {
    "core.dag_discovery_safe_mode": "False",
    "core.dags_are_paused_at_creation": "False",
    "core.executor": "LocalExecutor",
    "core.hostname_callable": "loopback.hostname",
    "core.load_examples": "False",
    "core.parallelism": "8",
    "database.check_migrations": "False",
    "scheduler.scheduler_health_check_threshold": _HEALTH_THRESHOLD,
    "scheduler.scheduler_heartbeat_sec": "3",
    "scheduler.scheduler_idle_sleep_time": "1",
    "scheduler.max_dagruns_to_create_per_loop": "50",
    "scheduler.max_dagruns_per_loop_to_schedule": "50",
}
_BY_MAJOR = {
    2: {
        "api.auth_backends": "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session",
        "database.load_default_connections": "False",
        "fab.update_fab_perms": "False",
        "scheduler.dag_dir_list_interval": "15",
        "scheduler.min_file_process_interval": "300",
        "scheduler.schedule_after_task_execution": "False",
        "usage_data_collection.enabled": "False",
    },
    3: {
        "core.simple_auth_manager_users": ",".join(f"{name}:{name}" for name in PASSWORDS),
        "dag_processor.min_file_process_interval": "300",
        "dag_processor.refresh_interval": "15",
        "dag_processor.bundle_refresh_check_interval": "2",
        "workers.execution_api_timeout": "60",
        # A worker can take this long to notice that its task has ended.
        "workers.min_heartbeat_interval": "2",
    },
}
_FAB_ON_AIRFLOW_3 = {
    "core.auth_manager": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
    "database.external_db_managers": "airflow.providers.fab.auth_manager.models.db.FABDBManager",
    "fab.update_fab_perms": "False",
}


def installed(major: int, *, for_production: bool) -> Path:
    """Return the `bin` directory of this major, or of its release in `$SANDBOX_RELEASES`."""
    chosen = os.environ.get("SANDBOX_RELEASES", "").replace(",", " ").split()
    if unknown := set(chosen) - _RELEASES.keys():
        raise SandboxError(f"SANDBOX_RELEASES takes {', '.join(_RELEASES)}, not {min(unknown)}.")
    release = next((name for name in chosen if name.startswith(str(major))), str(major))
    if not for_production:
        return install(f"airflow{release}", _RELEASES[release])
    drivers = ["psycopg[binary]"] if major == 3 else []
    packages = [*_RELEASES[release], *production.PACKAGES, *drivers]
    return install(f"airflow{release}-production", packages)


def settings(
    major: int, *, home: Path, port: int, postgres: production.Postgres | None = None
) -> dict[str, str]:
    """Airflow's options, as `section.key`."""
    url = f"http://127.0.0.1:{port}"
    web = "webserver" if major == 2 else "api"
    own = {
        "core.fernet_key": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        # Airflow asks a worker for logs that it lacks. Keep it off the usual ports, which may
        # belong to another Airflow; no server can listen on port 0.
        "logging.worker_log_server_port": "0",
        "logging.trigger_log_server_port": "0",
        f"{web}.base_url": url,
        f"{web}.secret_key": secrets.token_hex(32),
    }
    if major == 3:
        own |= {
            "api_auth.jwt_secret": secrets.token_hex(32),
            "core.execution_api_server_url": f"{url}/execution/",
            "core.simple_auth_manager_passwords_file": str(home / "passwords.json"),
            "dag_processor.dag_bundle_storage_path": str(home / "bundles"),
        }
    if not postgres:
        own["database.sql_alchemy_connect_args"] = "loopback.SQLITE_ARGUMENTS"
    else:
        own |= postgres.settings | (_FAB_ON_AIRFLOW_3 if major == 3 else {})
    return _COMMON | _BY_MAJOR[major] | own


def git_bundle_settings(repository: Path) -> dict[str, str]:
    bundle = {
        "name": "git",
        "classpath": "airflow.providers.git.bundles.git.GitDagBundle",
        "kwargs": {"repo_url": str(repository), "tracking_ref": "main", "refresh_interval": 3},
    }
    return {
        "dag_processor.dag_bundle_config_list": json.dumps([bundle]),
        # A new commit reaches a DAG only when its file is next parsed.
        "dag_processor.min_file_process_interval": "10",
    }


def environment(options: dict[str, str], *, home: Path, bin_dir: Path) -> dict[str, str]:
    """The variables of Airflow's processes. An option with no section is a variable as it is."""
    variables = {
        **{
            f"AIRFLOW__{key.replace('.', '__').upper()}" if "." in key else key: value
            for key, value in options.items()
        },
        "AIRFLOW_HOME": str(home),
        "PATH": f"{bin_dir}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(INSIDE),
        "PYTHONWARNINGS": "ignore",
        # Airflow 2's switch for LocalExecutor on SQLite. Tasks then start by a fork, not by a
        # fresh import of Airflow, and one that hangs does not stop the scheduler.
        "_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK": "1",
    }
    return isolated_env(variables)


def commands(major: int, *, port: int) -> dict[str, list[str]]:
    """The command of each component. Log servers are skipped: they bind every interface."""
    shared = {
        "scheduler": ["airflow", "scheduler", "--skip-serve-logs"],
        "triggerer": ["airflow", "triggerer", "--skip-serve-logs"],
        "worker": ["airflow", "celery", "worker", "--skip-serve-logs", "--without-mingle"],
    }
    if major == 3:
        web = ["airflow", "api-server", "--host", "127.0.0.1", "--port", str(port)]
        return {"web": web, "dag-processor": ["airflow", "dag-processor"], **shared}
    # What `airflow webserver` runs, without the monitor that loads the application a second time.
    web = ["gunicorn", "--bind", f"127.0.0.1:{port}", "--workers", "4", "--timeout", "300"]
    web += ["--access-logfile", "-", "--config", "python:airflow.www.gunicorn_config"]
    return {"web": [*web, "--preload", "airflow.www.app:cached_app()"], **shared}
