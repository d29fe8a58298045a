"""The forms of `triage audit`."""

from collections.abc import Sequence
from typing import Any

from triage.diagnosis.audit import Risk
from triage.grouping import grouped
from triage.reporting.text import FILTERS
from triage.settings import Settings
from triage.templating import Templates


def render_audit(
    risks: Sequence[Risk], form: str, settings: Settings, *, complete: bool
) -> str | dict[str, Any]:
    templates = Templates(settings.templates, FILTERS)
    if form == "json":
        listed = [
            {
                "check": risk.message.name,
                "dag_id": risk.dag_id,
                "owner": risk.owner,
                "text": templates.say(risk.message),
                **risk.facts,
            }
            for risk in risks
        ]
        return {"complete": complete, "risks": listed}
    return templates.render(
        "audit.txt.j2",
        risks=grouped(risks, lambda risk: risk.message.name),
        complete=complete,
        has_bugzilla=bool(settings.bugzilla.url),
    )
