"""Puts a report into the form that was asked for."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

from triage.grouping import grouped
from triage.model import Blocked
from triage.reporting import text
from triage.reporting.as_json import report_json
from triage.reporting.facts import FACTS
from triage.reporting.markup import MARKDOWN_FILTERS, web_link
from triage.reporting.overview import Row, public_rows_of, rows_of
from triage.reporting.phrases import PHRASES, breakdown, caveat, closing, headline
from triage.reporting.picture import pictures
from triage.reporting.report import Report
from triage.settings import Settings
from triage.templating import Templates


def render(
    report: Report, form: str, settings: Settings, *, show_bugs: bool = False, brief: bool = False
) -> str | dict[str, Any]:
    if form == "json":
        return report_json(report, show_bugs=show_bugs, brief=brief)
    name, filters = _FORMS[form]
    templates = Templates(settings.templates, PHRASES | FACTS | filters)
    if brief and form == "text":
        return _brief(report, templates, rows_of(report))
    return templates.render(
        name,
        report=report,
        rows=rows_of(report),
        now=report.diagnosis.now,
        show_bugs=show_bugs,
        brief=brief,
    )


def render_public(report: Report, settings: Settings) -> str:
    """Return the brief report with no log text and nothing confidential, for a job's log."""
    rows = public_rows_of(report)
    templates = Templates(settings.templates, text.FILTERS)
    return _brief(report, templates, [*filter(None, rows)], rows.count(None), is_public=True)


def _brief(
    report: Report, templates: Templates, rows: list[Row], hidden: int = 0, is_public: bool = False
) -> str:
    return templates.render(
        "report.brief.txt.j2",
        now=report.diagnosis.now,
        **{phrase.__name__: phrase(report) for phrase in (headline, breakdown, caveat, closing)},
        warnings=report.warnings,
        rows=rows,
        confidential=hidden,
        held_up=len(report.held_up),
        is_public=is_public,
    )


def policy_hash(style: str) -> str:
    """Return what a Content-Security-Policy needs to allow this style sheet and no other."""
    return "sha256-" + b64encode(sha256(style.encode()).digest()).decode()


def anchor(thing: object) -> str:
    """Return an element id that is the same in each day's report."""
    return "at-" + sha256(ascii(thing).encode()).hexdigest()[:10]


def worst_hit_dags(blocks: Sequence[Blocked]) -> list[list[Blocked]]:
    return sorted(grouped(blocks, lambda blocked: blocked.dag_id).values(), key=len, reverse=True)


_HTML_FILTERS: dict[str, Callable[..., Any]] = {
    f.__name__: f for f in (policy_hash, anchor, worst_hit_dags, web_link, pictures)
}
_FORMS = {
    "text": ("report.txt.j2", text.FILTERS),
    "markdown": ("report.md.j2", MARKDOWN_FILTERS),
    "html": ("report.html.j2", _HTML_FILTERS),
}
