"""What this Bugzilla accepts in a bug's fields. Each fact is asked for once, when first needed."""

from functools import cached_property
from typing import Literal

from triage.bugzilla.api import Api, Json
from triage.bugzilla.bugs import NewBug
from triage.settings import BugzillaSettings

_SEVERITY_SCALES: tuple[dict[int | None, str], ...] = (
    {1: "S2", 2: "S3", 3: "S4"},
    # Left to itself, stock Bugzilla would call a failure an enhancement.
    {1: "major", 2: "normal", 3: "minor", None: "normal"},
)


class Catalog:
    def __init__(self, api: Api, settings: BugzillaSettings) -> None:
        self._api = api
        self._settings = settings
        self._products: dict[str, Json] = {}

    def fields_of(self, bug: NewBug) -> Json:
        """Return the body of the request that files it."""
        product = self.product(bug.product)
        fields: Json = {
            "op_sys": product.get("default_op_sys") or "All",
            "platform": product.get("default_platform") or "All",
            "version": self._version(bug.product),
            "type": "defect" if self._api.is_bmo else None,
            "severity": self._severity(None),
            "url": bug.url,
            **self._settings.fields,
            "product": bug.product,
            "component": bug.component,
            "summary": bug.summary,
            "description": bug.description,
            "alias": bug.alias,
            "groups": list(bug.groups),
            # The assignee is on CC too, since without editbugs Bugzilla ignores the assignment.
            "cc": list(bug.recipients),
        }
        fields["whiteboard"] = self._settings.whiteboard + fields.get("whiteboard", "")
        if bug.tier:
            fields["severity"] = self._severity(bug.tier) or fields["severity"]
        if bug.recipients and bug.notify == "assign":
            fields["assigned_to"] = bug.recipients[0]
        if bug.recipients and bug.notify == "needinfo" and self._api.is_bmo:
            fields["flags"] = [{"name": "needinfo", "status": "?", "requestee": bug.recipients[0]}]
        # An empty list of groups would remove the product's default ones.
        return {name: value for name, value in fields.items() if value}

    def product(self, name: str) -> Json:
        """Return the product as Bugzilla describes it. It is empty if the bot cannot see it."""
        if name not in self._products:
            found = self._api.read("Product.get", "/product", {"names": [name]}, "products")
            self._products[name] = next(iter(found), {})
        return self._products[name]

    def enterable_products(self) -> list[str]:
        asked = {"type": "enterable", "include_fields": ["name"]}
        products = self._api.read("Product.get", "/product", asked, "products")
        return [product["name"] for product in products]

    def active(self, product: str, part: Literal["components", "versions"]) -> list[str]:
        """Return the names of a product's components or versions that take new bugs."""
        listed = self.product(product).get(part, ())
        return [entry["name"] for entry in listed if entry.get("is_active", True)]

    def status_to_reopen(self, status: str) -> str:
        is_open = {value["name"] for value in self._statuses if value["is_open"]}
        allowed = [
            target["name"]
            for value in self._statuses
            if value["name"] == status
            for target in value["can_change_to"]
            if target["name"] in is_open
        ]
        usual = [name for name in ("REOPENED", "CONFIRMED", "NEW") if name in allowed]
        return str(next(iter(usual or allowed), "REOPENED"))

    @cached_property
    def severities(self) -> list[str]:
        return [value["name"] for value in self._values("bug_severity")]

    @cached_property
    def _statuses(self) -> list[Json]:
        return self._values("bug_status")

    def _values(self, field: str) -> list[Json]:
        fields = self._api.read("Bug.fields", "/field/bug", {"names": [field]}, "fields")
        return list(fields[0]["values"])

    def _severity(self, tier: int | None) -> str | None:
        if tier is not None and tier in self._settings.severities:
            return self._settings.severities[tier]
        for scale in _SEVERITY_SCALES:
            if set(scale.values()) <= set(self.severities):
                return scale.get(tier)
        return None

    def _version(self, product: str) -> str:
        active = self.active(product, "versions")
        fallback = active[-1] if active and "unspecified" not in active else "unspecified"
        return str(self.product(product).get("default_version") or fallback)
