"""What Bugzilla demands of a new bug, as far as it tells an account that files none."""

from dataclasses import dataclass
from functools import cached_property

from triage.bugzilla.api import Json
from triage.bugzilla.bugs import BUG_FIELDS, Bug, parse_bug
from triage.bugzilla.client import Bugzilla
from triage.bugzilla.queries import Term, as_params

# The fields that have another name in a request that files a bug.
_NAMES_IN_REQUESTS = {
    "bug_file_loc": "url",
    "bug_severity": "severity",
    "bug_status": "status",
    "bug_type": "type",
    "rep_platform": "platform",
    "status_whiteboard": "whiteboard",
    "blocked": "blocks",
    "dependson": "depends_on",
}
_ASKED = ["name", "is_custom", "is_mandatory", "visibility_field", "visibility_values"]


@dataclass(frozen=True, kw_only=True)
class Field:
    name: str  # As Bugzilla lists it.
    is_mandatory: bool  # Only for a custom field: the bot fills in the others.
    shown_when: tuple[str, tuple[str, ...]] | None  # Another field, and its values that show this.


class EntryForm:
    def __init__(self, bugzilla: Bugzilla) -> None:
        self._api = bugzilla.api
        self._catalog = bugzilla.catalog
        self._choices: dict[str, list[str] | None] = {}

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Return them by their names in a request. Their values would be megabytes on BMO."""
        listed = self._api.read("Bug.fields", "/field/bug", {"include_fields": _ASKED}, "fields")
        return {_in_requests(row["name"]): _field(row) for row in listed}

    def choices(self, name: str, product: str) -> list[str] | None:
        """Return the values that a field takes, or None if it takes any text."""
        if name in ("version", "target_milestone"):
            part = "versions" if name == "version" else "milestones"
            listed = self._catalog.product(product).get(part, ())
            return [entry["name"] for entry in listed if entry.get("is_active", True)]
        if name not in self._choices:
            asked = {"names": [self.fields[name].name]}
            values = self._api.read("Bug.fields", "/field/bug", asked, "fields")[0].get("values")
            self._choices[name] = values and [row["name"] for row in values if row["name"]]
        return self._choices[name]

    def groups_offered(self, product: str) -> list[str] | None:
        """Return the groups that the bot may choose in a product, or None if it does not show.

        Stock Bugzilla tells only its web pages. BMO leaves out a group that every bug is put in.
        """
        if not self._api.is_bmo:
            return None
        about, site = self._catalog.product(product), self._configuration
        numbers = site["product"].get(about.get("name"), {}).get("group", ())
        names = [site["group"][str(number)]["name"] for number in numbers]
        return sorted({*names, about.get("default_security_group") or ""} - {""})

    def newest_bugs(self, count: int, **equal: str) -> list[Bug]:
        """Return the newest bugs whose fields have these values."""
        params: Json = as_params([Term(field, "equals", value) for field, value in equal.items()])
        params |= {"order": "bug_id DESC", "limit": count, "include_fields": BUG_FIELDS}
        return list(map(parse_bug, self._api.read("Bug.search", "/bug", params, "bugs")))

    @cached_property
    def _configuration(self) -> Json:
        return dict(self._api.read("", "/configuration", {}, None))


def _in_requests(name: str) -> str:
    return _NAMES_IN_REQUESTS.get(name, name)


def _field(row: Json) -> Field:
    control = row.get("visibility_field")
    return Field(
        name=row["name"],
        is_mandatory=bool(row.get("is_custom") and row.get("is_mandatory")),
        shown_when=(_in_requests(control), tuple(row["visibility_values"])) if control else None,
    )
