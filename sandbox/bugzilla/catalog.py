"""What a Bugzilla says about itself: version, time, settings, products and legal values."""

from sandbox.bugzilla.call import Call, Json
from sandbox.bugzilla.errors import Code, Refusal
from sandbox.bugzilla.flavours import CLOSED_STATUSES
from sandbox.bugzilla.model import Product
from sandbox.bugzilla.times import stamp

_NEEDINFO = {
    "id": 1,
    "name": "needinfo",
    "is_active": True,
    "is_requestable": True,
    "is_requesteeble": True,
    "is_multiplicable": False,
}


def version(call: Call) -> Json:
    return {"version": call.site.traits.version}


def extensions(call: Call) -> Json:
    of_bmo = {"BMO": {"version": "0.1"}, "Needinfo": {"version": "0.01"}}
    return {"extensions": of_bmo if call.site.is_bmo else {}}


def time(call: Call) -> Json:
    times = dict.fromkeys(("db_time", "web_time", "web_time_utc"), stamp(call.site.now()))
    return times | {"tz_name": "UTC", "tz_short_name": "UTC", "tz_offset": "+0000"}


def parameters(call: Call) -> Json:
    shown = {"maintainer": "admin@example.com", "requirelogin": "0"}
    if call.user:
        shown |= {
            "defaultseverity": call.site.traits.default_severity,
            "defaultpriority": call.site.traits.default_priority,
            "defaultopsys": "",
            "defaultplatform": "",
            "usestatuswhiteboard": "0",
        }
    return {"parameters": shown}


def configuration(call: Call) -> Json:
    """Of all that BMO says here, only the groups that the account may choose in each product."""
    own = call.user.groups if call.user else []
    return {
        "group": {str(number): {"name": name} for number, name in enumerate(own)},
        "product": {
            product.name: {"group": [own.index(name) for name in product.groups if name in own]}
            for product in call.site.products.values()
        },
    }


def products(call: Call) -> Json:
    if not {"type", "ids"} & call.params.keys():
        call.required("names")
    wanted = {str(each).lower() for each in call.many("names") + call.many("ids")}
    return {
        "products": [
            _show_product(call, product)
            for name, product in call.site.products.items()
            if "type" in call.params or wanted & {name, str(product.id)}
        ]
    }


def _show_product(call: Call, product: Product) -> Json:
    shown = call.filtered(
        {
            "id": product.id,
            "name": product.name,
            "is_active": True,
            "has_unconfirmed": True,
            "versions": [{"name": name, "is_active": True} for name in product.versions],
            "components": [
                _show_component(call, product, name)
                for name in product.components + product.inactive_components
            ],
        }
    )
    if call.site.is_bmo:
        shown |= call.filtered(
            {
                "default_version": product.versions[0],
                "default_bug_type": "defect",
                "default_op_sys": None,
                "default_platform": None,
                "default_security_group": "insiders",
            }
        )
    return shown


def _show_component(call: Call, product: Product, name: str) -> Json:
    shown = {
        "name": name,
        "is_active": name in product.components,
        "default_assigned_to": product.default_assignee,
        "flag_types": {"bug": [_NEEDINFO] if call.site.is_bmo else [], "attachment": []},
    }
    return shown | {"triage_owner": "owner@example.com"} if call.site.is_bmo else shown


def fields(call: Call) -> Json:
    names = call.many("names") or ["bug_status", *call.site.traits.choices]
    return {"fields": [call.filtered({"name": n, "values": _values(call, n)}) for n in names]}


def legal_values(call: Call) -> Json:
    values = _values(call, call.required("field"))
    return {"values": [value["name"] for value in values if value["name"] is not None]}


def _values(call: Call, field: str) -> list[Json]:
    traits = call.site.traits
    if field == "bug_status":
        return [
            {
                "name": status,
                "is_open": status not in CLOSED_STATUSES,
                "can_change_to": [{"name": name, "comment_required": False} for name in following],
            }
            for status, following in traits.workflow.items()
            if status or not call.site.is_bmo
        ]
    if field not in traits.choices:
        raise Refusal(Code.NO_SUCH_OBJECT, f"There is no field named '{field}'.")
    return [{"name": name} for name in traits.choices[field]]
