"""Holds the fields that the bot would send with a new bug against those that Bugzilla has."""

from dataclasses import replace

from triage.bugzilla import Bugzilla, NewBug
from triage.bugzilla.api import Json
from triage.bugzilla.entry_form import EntryForm, Field
from triage.onboarding.checklist import Caution, Fault, confirm_choice
from triage.onboarding.routes import Place
from triage.settings import BugzillaSettings

_SET_BY_THE_BOT = ("product", "component", "summary", "description", "alias", "groups", "cc")
_ACCOUNTS = ("assigned_to", "qa_contact")
_TEXTS = ("url", "whiteboard", "deadline", "estimated_time", "see_also", "comment_is_private")
_USUAL = ("priority", "severity", "version", "target_milestone", "keywords", "op_sys", "platform")
_NO_VALUE = "---"


def confirm_fields(
    bugzilla: Bugzilla, form: EntryForm, site: BugzillaSettings, place: Place
) -> None:
    """Raise a Fault for the first thing that would make Bugzilla refuse a bug."""
    known = {*form.fields, *(field.name for field in form.fields.values())}
    # The list of fields also has those that only a search takes.
    offered = [*_USUAL, *(name for name in form.fields if name.startswith("cf_"))]
    for name in site.fields:
        if name not in (*known, *_SET_BY_THE_BOT, *_ACCOUNTS, *_TEXTS, "version"):
            confirm_choice(name, offered, "in bugzilla.fields, Bugzilla has no field", exact=True)
    bug = NewBug(**place._asdict(), summary="", description="", alias="")
    for tier in (1, 2, 3, None):
        sent = bugzilla.catalog.fields_of(replace(bug, tier=tier))
        for name, value in sent.items():
            _confirm_value(bugzilla, form, place, name, value)
    mandatory = {name: field for name, field in form.fields.items() if field.is_mandatory}
    unsure = []
    for name, field in mandatory.items():
        choices = form.choices(name, place.product)
        # Bugzilla does not insist on a list that has nothing to choose.
        if sent.get(name, _NO_VALUE).strip() not in ("", _NO_VALUE) or choices in ([], [_NO_VALUE]):
            continue
        is_shown = _is_shown(field, sent, bugzilla.catalog.product(place.product))
        if is_shown:
            example = next((choice for choice in choices or () if choice != _NO_VALUE), "...")
            raise Fault(
                f"Bugzilla would refuse every bug in {place}, since the field {name} is mandatory",
                f"Give it a value in bugzilla.fields, such as `{name}: {example}`.",
            )
        unsure += [name] * (is_shown is None)
    if unsure:
        raise Caution(
            f"could not check whether {place} needs {', '.join(unsure)}, which is mandatory for "
            "some values of a field that the bot leaves to Bugzilla",
            "Give it a value in bugzilla.fields.",
        )
    if ignored := [name for name in site.fields if name in _SET_BY_THE_BOT]:
        raise Caution(
            f"the bot sets {', '.join(ignored)} itself, whatever bugzilla.fields says",
            "Take it out of bugzilla.fields.",
        )


def _confirm_value(
    bugzilla: Bugzilla, form: EntryForm, place: Place, name: str, value: str
) -> None:
    if name in _ACCOUNTS:
        if not bugzilla.accounts([value]):
            raise Fault(
                f'Bugzilla has no active account "{value}"', f"Correct {name} in bugzilla.fields."
            )
        return
    name = next((own for own, field in form.fields.items() if field.name == name), name)
    if name in _SET_BY_THE_BOT or name not in (*form.fields, "version"):
        return
    if (choices := form.choices(name, place.product)) is not None:
        holder = f'"{place.product}"' if name in ("version", "target_milestone") else "Bugzilla"
        setting = (
            "bugzilla.severities or bugzilla.fields" if name == "severity" else "bugzilla.fields"
        )
        for word in value.replace(",", " ").split() if name == "keywords" else [value]:
            confirm_choice(word, choices, f"{holder} has no {name}", f" Correct {setting}.")


def _is_shown(field: Field, sent: Json, product: Json) -> bool | None:
    """Say whether a new bug has the field, or None if that depends on a default of Bugzilla's."""
    if not field.shown_when:
        return True
    control, values = field.shown_when
    value = product.get(control) if control == "classification" else sent.get(control)
    return None if value is None else value.lower() in map(str.lower, values)
