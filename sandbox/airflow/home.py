"""Fill an Airflow home: a migrated database, the accounts and the sample DAGs."""

import json
import shutil
import sqlite3
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from sandbox.airflow import configuration, production
from sandbox.environments import SOURCE, SandboxError, built_once, sandbox_dir


def run_to_end(command: Sequence[str | Path], *, env: Mapping[str, str]) -> str:
    """Run a command in Airflow's environment and return its output."""
    result = subprocess.run(
        command, env=env, cwd=env["AIRFLOW_HOME"], capture_output=True, text=True
    )
    if result.returncode:
        output = (result.stdout + result.stderr)[-4000:]
        raise SandboxError(f"{' '.join(map(str, command))} failed:\n{output}")
    return result.stdout


def installed_version(bin_dir: Path) -> str:
    metadata = next(bin_dir.parent.glob("lib/*/site-packages/apache_airflow-*.dist-info"))
    return metadata.stem.partition("-")[2]


def migrated_database(major: int, bin_dir: Path, *, on_postgres: bool = False) -> Path:
    """An empty SQLite file or PostgreSQL dump, which saves each start the migration."""
    home = sandbox_dir() / "templates" / bin_dir.parent.name
    script = configuration.INSIDE / "create_database.py"
    accounts = json.dumps(configuration.PASSWORDS)
    recipe = installed_version(bin_dir) + accounts + script.read_text()
    with built_once(home, recipe) as missing:
        if missing and on_postgres:
            with production.postgres(home) as postgres:
                options = configuration.settings(major, home=home, port=0, postgres=postgres)
                env = configuration.environment(options, home=home, bin_dir=bin_dir)
                run_to_end(["python", script, accounts], env=env)
                if major == 3:
                    _add_fab_accounts(env)
                postgres.dump(home / "airflow.sql")
        elif missing:
            options = configuration.settings(major, home=home, port=0)
            env = configuration.environment(options, home=home, bin_dir=bin_dir)
            run_to_end(["python", script, accounts], env=env)
            with closing(sqlite3.connect(home / "airflow.db")) as database:
                database.execute("PRAGMA journal_mode=WAL")  # Readers never wait for a writer.
    return home / ("airflow.sql" if on_postgres else "airflow.db")


def _add_fab_accounts(env: Mapping[str, str]) -> None:
    run_to_end(["airflow", "sync-perm"], env=env)
    for name, password in configuration.PASSWORDS.items():
        account = f"-u {name} -p {password} -r {name.title()} -e {name}@example.com -f {name} -l S"
        run_to_end(["airflow", "users", "create", *account.split()], env=env)


def dag_files(names: Sequence[str]) -> list[Path]:
    """Return the Python files that these folders and files under `sandbox/dags` stand for."""
    files: list[Path] = []
    for name in names:
        path = SOURCE / "dags" / name
        found = sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
        if not found or not found[0].is_file():
            raise SandboxError(f"{name!r} is no DAG file or folder of them in {SOURCE / 'dags'}.")
        files += found
    return files


def furnish(home: Path, *, files: Sequence[Path]) -> None:
    (home / "dags").mkdir(parents=True, exist_ok=True)
    # Without a file, each component would race to write Airflow's default one.
    (home / "airflow.cfg").touch()
    (home / "passwords.json").write_text(json.dumps(configuration.PASSWORDS))
    for source in files:
        shutil.copy(source, home / "dags")


def commit_all(repository: Path, message: str) -> str:
    """Commit a folder of DAGs, as a repository of its own, and return the commit's id."""
    git = ["git", "-C", str(repository), "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    if not (repository / ".git").exists():
        subprocess.run([*git, "init", "--quiet", "--initial-branch=main"], check=True)
    subprocess.run([*git, "add", "--all"], check=True)
    commit = ["commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message", message]
    subprocess.run([*git, *commit], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
