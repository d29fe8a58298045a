"""The forms of `triage explain`."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triage.model import Cause, Subject
from triage.reporting.as_json import cause_json, finding_json
from triage.reporting.text import FILTERS
from triage.settings import Settings
from triage.templating import Templates

if TYPE_CHECKING:
    from triage.diagnosis.explain import Explanation
    from triage.filing import BugSummary


@lru_cache(maxsize=1)
def templates_in(site_folder: Path | None) -> Templates:
    return Templates(site_folder, FILTERS)


def render_cause(cause: Cause, form: str, settings: Settings) -> str | dict[str, Any]:
    if form == "json":
        return {"cause": cause_json(cause), "excerpt": cause.excerpt}
    return templates_in(settings.templates).render("cause.txt.j2", cause=cause)


def render_explanation(
    explanation: "Explanation",
    bugs: "Mapping[Subject, BugSummary]",
    form: str,
    settings: Settings,
) -> str | dict[str, Any]:
    if form == "json":
        return _as_json(explanation, bugs)
    templates = templates_in(settings.templates)
    return templates.render("explain.txt.j2", explanation=explanation, bugs=bugs)


def _as_json(explanation: "Explanation", bugs: "Mapping[Subject, BugSummary]") -> dict[str, Any]:
    def bug_id(subject: Subject) -> int | None:
        return bugs[subject].id if subject in bugs else None

    instance = explanation.instance
    return {
        "complete": not explanation.gaps,
        "dag_id": explanation.dag_id,
        "task_id": explanation.task_id,
        "owner": explanation.owner,
        "run_id": instance.key.run_id if instance else None,
        "state": instance.state if instance else None,
        "bug": bug_id(explanation.subject),
        "roots": [
            finding_json(trail.finding)
            | {
                "dag_id": trail.finding.dag_id,
                "owner": trail.finding.owner,
                "chain": [asdict(link) for link in trail.chain],
                "rendered_fields": dict(trail.fields),
                "xcom_keys": trail.xcom_keys,
                "bug": bug_id(trail.finding.subject),
            }
            for trail in explanation.trails
        ],
        "history": [
            {"run_id": each.key.run_id, "state": each.state, "tries": each.try_number}
            | {"start": each.start, "end": each.end}
            for each in explanation.history
        ],
    }
