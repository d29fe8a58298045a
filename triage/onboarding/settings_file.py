"""What `triage init` leaves behind: a settings file with no secret in it, and the next steps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

import yaml

from triage.airflow.links import base_url
from triage.settings import Settings
from triage.settings.names import all_fields, is_secret, variable_for
from triage.settings.sources import DEFAULT_FILE
from triage.templating import Templates


@dataclass(frozen=True, kw_only=True)
class Answers:
    settings: Settings
    addresses: Mapping[str, str]  # Each section's URL, without the page that was pasted.
    latest_only: Mapping[str, str]  # DAG ids, with what their notes say.
    wants_latest_only: bool


class Entry(NamedTuple):
    name: str
    variable: str
    meaning: str
    value: Any  # None if it must stay out of the file.


def render_settings(answers: Answers) -> str:
    sections = {name: list(_entries(answers, name)) for name in answers.addresses}
    return _render("triage.yaml.j2", answers=answers, sections=sections)


def render_next_steps(answers: Answers, path: Path) -> str:
    settings = answers.settings
    entries = (entry for name in answers.addresses for entry in _entries(answers, name))
    return _render(
        "next-steps.txt.j2",
        path=path,
        quotes_no_logs="bugzilla" in answers.addresses
        and not (settings.publish_logs or settings.bugzilla.groups),
        secrets=[entry.variable for entry in entries if entry.value is None],
        option="" if path == DEFAULT_FILE else f" --config {quote(str(path))}",
    )


def _entries(answers: Answers, section: str) -> Iterator[Entry]:
    model = getattr(answers.settings, section)
    values = model.model_dump(mode="json", exclude_defaults=True)
    # The query of a pasted URL may hold a secret too.
    values["url"] = answers.addresses[section]
    if "public_url" in values:
        values["public_url"] = base_url(values["public_url"])
    for (name,), field in all_fields(type(model)):
        if name in values:
            value = values[name]
            hidden = is_secret(field) or name == "token_command"  # Its arguments may hold one.
            variable = variable_for(section, name)
            yield Entry(name, variable, field.description or "", None if hidden else value)


def _as_yaml(value: Any) -> str:
    """Return the value on one line, with quotes only where it needs them."""
    flow = isinstance(value, list | dict)
    text = yaml.safe_dump(value, default_flow_style=flow, allow_unicode=True, width=2**31)
    return text.removesuffix("...\n").strip()


def _render(name: str, **variables: Any) -> str:
    return Templates(filters={"yaml": _as_yaml}).render(f"onboarding/{name}", **variables)
