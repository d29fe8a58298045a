"""Loads settings: flags win over the environment, then secret files, then `triage.yaml`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsError,
)

from triage.errors import UsageError
from triage.settings import Settings
from triage.settings.files import read_secret_file, read_yaml
from triage.settings.names import PREFIX, Location, key_fault, key_for, variable_fault, variable_for

CONFIG_VARIABLE = "TRIAGE_CONFIG"
SECRETS_VARIABLE = "TRIAGE_SECRETS_DIR"
DEFAULT_FILE = Path("triage.yaml")

# These errors are reworded in YAML's terms, since pydantic speaks in Python's.
_PLAIN_WORDS = {
    "model_type": "should be a section of `key: value` lines",
    "dict_type": "should be a section of `key: value` lines",
    "tuple_type": "should be a list, each item starting with `- `",
    "string_type": "should be text; put it in quotes",
    "bool_parsing": "should be true or false",
    "int_parsing": "should be a whole number",
    "date_from_datetime_parsing": "should be a date such as 2030-12-31",
    "date_from_datetime_inexact": "should be a date such as 2030-12-31",
    "missing": "must be set",
    "path_not_file": "there is no such file",
    "path_not_directory": "there is no such folder",
}


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Read and check every source. A fault is a UsageError of one line that names it."""
    named = named_file(config)
    return combine_settings(named or (DEFAULT_FILE if DEFAULT_FILE.exists() else None), flags)


def named_file(config: Path | None) -> Path | None:
    """Return the settings file that a flag or the environment names, if one does."""
    named = config or os.environ.get(CONFIG_VARIABLE, "").strip()
    return Path(named) if named else None


def combine_settings(path: Path | None, flags: Mapping[str, Any]) -> Settings:
    """Do as `load_settings` does, but read no settings file if there is no `path`."""
    from_file = read_yaml(path) if path else {}
    variables, origins = _variables()

    class Loaded(Settings):
        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            from_variables = EnvSettingsSource(settings_cls)
            from_variables.env_vars = {name.lower(): value for name, value in variables.items()}
            return init_settings, from_variables, InitSettingsSource(settings_cls, from_file)

    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Loaded(**given)
    except SettingsError as error:
        name = "".join(re.findall(r'field "(\w+)"', str(error)))
        raise UsageError(f"{name}: a variable for a list or a section must hold JSON") from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        location = tuple(part for part in first["loc"] if part != "[key]")
        if first["type"] == "extra_forbidden":
            problem = key_fault(location)
        else:
            said = re.sub(r"^Value error, |^\w+ (?=should)", "", first["msg"])
            problem = _PLAIN_WORDS.get(first["type"], said)
        origin = origins.get(variable_for(*location), _holds(from_file, location) and f"in {path}")
        where = f" ({origin})" if origin and not _holds(given, location) else ""
        raise UsageError(f"{key_for(*location)}{where}: {problem}") from None


def require(settings: Settings, section: str, *names: str) -> None:
    """Refuse to go on without settings that only some commands need."""
    missing = [name for name in names if not getattr(getattr(settings, section), name)]
    if missing:
        variables = ", ".join(variable_for(section, name) for name in missing)
        keys = ", ".join(key_for(section, name) for name in missing)
        raise UsageError(f"{keys} must be set, in triage.yaml or as {variables}")


def _variables() -> tuple[dict[str, str], dict[str, str]]:
    """Return the values from secret files and the environment, and where each came from."""
    found = [
        (PREFIX + path.name.upper().removeprefix(PREFIX), str(path), read_secret_file(path))
        for path in _secret_files()
    ] + [
        (name.upper(), name, value.strip())
        for name, value in os.environ.items()
        if name.upper().startswith(PREFIX) and name not in (CONFIG_VARIABLE, SECRETS_VARIABLE)
    ]
    values, origins = {}, {}
    for variable, origin, value in found:
        if fault := variable_fault(variable):
            raise UsageError(f"{origin}: {fault}")
        if value:
            values[variable], origins[variable] = value, origin
    return values, origins


def _secret_files() -> list[Path]:
    """Each file is named like a variable: `TRIAGE_AIRFLOW__PASSWORD` or `airflow__password`."""
    if not (folder := os.environ.get(SECRETS_VARIABLE, "").strip()):
        return []
    try:
        entries = sorted(Path(folder).iterdir())
        # Kubernetes keeps its own dotted entries beside the keys.
        return [path for path in entries if not path.name.startswith(".") and path.is_file()]
    except OSError as error:
        raise UsageError(f"{SECRETS_VARIABLE}: cannot read {folder}: {error.strerror}") from None


def _holds(source: Mapping[str, Any], location: Location) -> bool:
    section = source.get(str(location[0]))
    if isinstance(section, dict) and len(location) > 1:
        return location[1] in section
    return section is not None
