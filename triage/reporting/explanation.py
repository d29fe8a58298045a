"""The forms of `triage explain`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from triage.diagnosis.explain import Explanation
from triage.filing import BugSummary
from triage.model import Cause, Subject
from triage.reporting.as_json import cause_json, finding_json
from triage.reporting.text import FILTERS
from triage.settings import Settings
from triage.templating import Templates, wording_in


def render_cause(cause: Cause, form: str, settings: Settings) -> str | dict[str, Any]:
    if form == "json":
        return {"cause": cause_json(cause), "excerpt": cause.excerpt}
    return Templates(settings.templates, FILTERS).render("cause.txt.j2", cause=cause)


def render_explanation(
    explanation: Explanation,
    bugs: Mapping[Subject, BugSummary],
    form: str,
    settings: Settings,
) -> str | dict[str, Any]:
    if form == "json":
        return _as_json(explanation, bugs, settings)
    templates = Templates(settings.templates, FILTERS)
    return templates.render("explain.txt.j2", explanation=explanation, bugs=bugs)


def _as_json(
    explanation: Explanation, bugs: Mapping[Subject, BugSummary], settings: Settings
) -> dict[str, Any]:
    def bug_id(subject: Subject) -> int | None:
        return bugs[subject].id if subject in bugs else None

    instance, say = explanation.instance, wording_in(settings.templates)
    return {
        "complete": not explanation.gaps,
        "dag_id": explanation.dag_id,
        "task_id": explanation.task_id,
        "owner": explanation.owner,
        "run_id": instance.key.run_id if instance else None,
        "state": instance.state if instance else None,
        "lacks": explanation.lacks,
        "obstacle": " ".join(map(say, explanation.obstacle or ())) or None,
        "bug": bug_id(explanation.subject),
        "roots": [
            finding_json(root.finding, say)
            | {
                "dag_id": root.finding.dag_id,
                "owner": root.finding.owner,
                "chain": [asdict(link) for link in root.chain],
                "unconfirmed": root.unconfirmed,
                "map_index": root.instance.key.map_index if root.instance else None,
                "rendered_fields": dict(root.fields),
                "xcom_keys": root.xcom_keys,
                "bug": bug_id(root.finding.subject),
            }
            for root in explanation.roots
        ],
        "history": [
            {"run_id": ti.key.run_id, "state": ti.state, "tries": ti.try_number}
            | {"start": ti.start_date, "end": ti.end_date}
            for ti in explanation.history
        ],
    }
