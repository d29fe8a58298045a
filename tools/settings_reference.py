"""Writes the settings reference and the JSON Schema: `make docs`."""

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from triage.durations import format_duration
from triage.settings import AirflowSettings, BugzillaSettings, Pattern, Rule, Settings
from triage.settings.names import is_secret
from triage.templating import Templates

_TABLES: dict[str, type[BaseModel]] = {
    "general": Settings,
    "airflow": AirflowSettings,
    "bugzilla": BugzillaSettings,
    "rules": Rule,
    "patterns": Pattern,
}
_KINDS = {
    "array": "list",
    "boolean": "`true`, `false`",
    "date": "date",
    "directory-path": "folder",
    "file-path": "file",
    "integer": "number",
    "object": "mapping",
    "password": "text",
    "string": "text",
}


class Row(NamedTuple):
    name: str
    kind: str
    default: str
    meaning: str


class _ForEditors(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        if isinstance(dft, timedelta):
            return format_duration(dft)
        return {} if isinstance(dft, BaseModel) else super().encode_default(dft)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def generated_files() -> dict[Path, str]:
    """Return the text of each file, by its path in a checkout."""
    tables = {name: list(_rows(model)) for name, model in _TABLES.items()}
    return {
        Path("docs/reference/settings.md"): Templates(Path(__file__).parent).render(
            "settings.md.j2", **tables
        ),
        Path("docs/reference/triage.schema.json"): json.dumps(_schema(), indent=2) + "\n",
    }


def _schema() -> dict[str, Any]:
    schema = Settings.model_json_schema(schema_generator=_ForEditors)
    # An empty section is the same as none, and so is an empty file.
    for name, field in schema["properties"].items():
        if "$ref" in field or field.get("type") in ("object", "array"):
            notes = {key: field.pop(key) for key in ("description", "default") if key in field}
            schema["properties"][name] = {"anyOf": [field, {"type": "null"}], **notes}
    return {"$schema": _ForEditors.schema_dialect, **schema, "type": ["object", "null"]}


def _rows(model: type[BaseModel]) -> Iterator[Row]:
    properties = model.model_json_schema(schema_generator=_ForEditors)["properties"]
    for name, field in model.model_fields.items():
        if not isinstance(field.default, BaseModel):
            described = properties[name]
            kind = _kind(described.get("anyOf", [described])[0])
            default = described.get("default")
            shown = default if isinstance(default, str) else json.dumps(default)
            yield Row(
                name,
                f"{kind}, secret" if is_secret(field) else kind,
                "" if default in (None, [], {}) else f"`{shown}`",
                described["description"],
            )


def _kind(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"])
    if "maximum" in schema:
        return f"{schema['minimum']} to {schema['maximum']}"
    return str(schema.get("title") or _KINDS[schema.get("format") or schema["type"]])


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path}")
