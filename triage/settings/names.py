"""What each setting is called in `triage.yaml` and as a variable, and what a typo meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from triage.settings import Settings

PREFIX = "TRIAGE_"

Location = tuple[str | int, ...]


def variable_for(*location: str | int) -> str:
    return PREFIX + "__".join(map(str, location)).upper()


def key_for(*location: str | int) -> str:
    """Return a name such as `rules[0].until`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)[1:]


def all_fields(model: type[BaseModel] = Settings) -> Iterator[tuple[tuple[str, ...], FieldInfo]]:
    """Yield each setting and section that a variable can set."""
    for name, field in model.model_fields.items():
        yield (name,), field
        if isinstance(field.default, BaseModel):
            for location, inner in all_fields(type(field.default)):
                yield (name, *location), inner


def is_secret(field: FieldInfo) -> bool:
    def holds_secret(annotation: Any) -> bool:
        return annotation is SecretStr or any(map(holds_secret, get_args(annotation)))

    return holds_secret(field.annotation)


def variable_fault(variable: str) -> str | None:
    """pydantic-settings passes over most unknown variables, so a typo would do nothing."""
    known = {variable_for(*location): field for location, field in all_fields()}
    tables = tuple(f"{name}__" for name, f in known.items() if get_origin(f.annotation) is dict)
    if variable in known or variable.startswith(tables):
        return None
    # Without the prefix that they share, only real likeness counts.
    near = _nearest(variable.removeprefix(PREFIX), (each.removeprefix(PREFIX) for each in known))
    return _unknown([PREFIX + each for each in near])


def key_fault(location: Location) -> str:
    """A key may be misspelt, or be right but in the wrong section."""
    model: type[BaseModel] = Settings
    *sections, name = location
    for section in sections:
        if isinstance(section, str):
            annotation: Any = model.model_fields[section].annotation
            model = (get_args(annotation) or (annotation,))[0]
    typed = str(name).lower()
    elsewhere = [
        f"{place[-1]} {f'under {place[0]}' if len(place) > 1 else 'at the top level'}"
        for place, _ in all_fields()
        if typed in (place[-1], key_for(*place)) and typed not in model.model_fields
    ]
    return _unknown(elsewhere or _nearest(typed, model.model_fields))


def _nearest(name: str, known: Iterable[str]) -> list[str]:
    return get_close_matches(name, list(known), n=1)


def _unknown(meant: list[str]) -> str:
    return "unknown setting" + (f"; did you mean {' or '.join(meant)}?" if meant else "")
