"""Virtual environments for the programs that the sandbox runs, each installed once."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
# Cloud libraries would read the user's credentials, or ask a metadata address for some.
_NO_CLOUD = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
}


class SandboxError(Exception):
    """Something in the sandbox did not install, start or settle."""


def sandbox_dir() -> Path:
    """Where everything that the sandbox downloads or makes is kept."""
    return Path(os.environ.get("SANDBOX_DIR") or SOURCE.parent / ".sandbox").resolve()


def own_command(name: str) -> Path:
    """A command of the project's own environment, such as `triage` or `uv`."""
    return Path(sys.executable).with_name(name)


def isolated_env(variables: Mapping[str, str]) -> dict[str, str]:
    """A child's variables. None of the user's own settings gets in, to point it elsewhere."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AIRFLOW", "TRIAGE_", "PYTHON", "AWS_", "PG"))
    }
    return {**inherited, "no_proxy": "*", **_NO_CLOUD, **variables}


def export_lines(variables: Mapping[str, str]) -> str:
    return "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())


@contextmanager
def built_once(directory: Path, recipe: str) -> Iterator[bool]:
    """Yield whether `directory`, then empty, must be built because it was not from this recipe.

    The lock lets several processes share one sandbox directory.
    """
    directory.parent.mkdir(parents=True, exist_ok=True)
    stamp = directory / ".recipe"
    with directory.with_name(f"{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == recipe:
            yield False
            return
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        yield True
        stamp.write_text(recipe)


def install(name: str, requirements: Sequence[str]) -> Path:
    """Return the `bin` directory of an environment made by `uv pip install <requirements>`."""
    venv = sandbox_dir() / "venvs" / name
    with built_once(venv, " ".join(requirements)) as missing:
        if missing:
            print(f"Installing {name}, once ...", file=sys.stderr)
            _uv("venv", "--python", "3.11", str(venv))
            _uv("pip", "install", "--python", str(venv), "--compile-bytecode", *requirements)
    return venv / "bin"


def _uv(*arguments: str) -> None:
    command = [str(own_command("uv")), "--quiet", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SandboxError(f"uv {' '.join(arguments)} failed:\n{result.stderr}")
