"""Reads `triage.yaml` and secret files. No error quotes them, since they may hold secrets.

pydantic-settings has sources for both, but they pass over a missing file, a misspelt secret and a
key that is set twice, and they read the version `1.10` as 1.1 and the password `007` as 7.
"""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from triage.errors import UsageError

MAX_FILE_BYTES = 1024 * 1024

# How the library quotes a tag or an alias, which is what it takes `!pass` or `*pass` for.
_QUOTED_NAME = re.compile(r"""(tag|alias|anchor|handle) ['"].*""")


def read_secret_file(path: Path) -> str:
    try:
        return _read(path).decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(_read(path), _TextLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        problem = _QUOTED_NAME.sub(r"\1", problem)
        if re.search("tag|alias|anchor", problem):
            problem += "; a value that starts with *, ! or & needs quotes"
        raise UsageError(f"{path}{line}: {problem}") from None
    except yaml.YAMLError:
        raise UsageError(f"{path} is not UTF-8 text") from None
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError):
        # What the library raises for `!!int x` and the like.
        raise UsageError(f"{path} is not valid YAML") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold settings in the form `key: value`")
    return content


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than the limit of 1 MiB")
    return content


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to read, so `1.10`, `no` and `1:30` stay as typed."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        # An empty section or value is the same as none.
        mapping = super().construct_mapping(node, deep)
        return {str(key): value for key, value in mapping.items() if value not in (None, "")}
