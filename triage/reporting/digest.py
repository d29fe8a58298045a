"""A run in a few lines for a chat room, which more people read than Airflow or Bugzilla."""

from dataclasses import dataclass
from typing import Any

from triage.filing import Decision
from triage.grouping import grouped
from triage.reporting.markup import code, one_line, web_link
from triage.reporting.phrases import blocked_total, caveat, headline, labels, status_words
from triage.reporting.report import Report
from triage.settings import Settings
from triage.templating import Templates
from triage.text import shorten

LONGEST_MESSAGE = 4000  # Slack splits a longer one.
MOST_PER_SECTION = 10
_LONGEST_NAME = 100
_SECTIONS = ("new", "not filed", "ongoing", "fixed but not cleared", "resolved", "recovered")


@dataclass(frozen=True, kw_only=True)
class Item:
    """All that a template gets to see of a decision, so that it cannot leak the rest."""

    name: str
    owner: str
    labels: list[str]
    blocks: str
    bug: int | None
    bug_url: str


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    count: int
    items: list[Item]
    more: int  # Left out for length.
    confidential: int


def digest(report: Report | None, settings: Settings, *, failed: bool) -> dict[str, Any]:
    """Return the webhook's body. With no report, the run failed before it had one.

    It never says why a run failed, since an error may quote a log or name any DAG.
    """
    templates = Templates(settings.templates, {"name": _name})
    variables = {
        "headline": headline(report) if report else "",
        "caveat": caveat(report) if report else "",
        "airflow": settings.airflow.name,
        "failed": failed,
        "narrowed": bool(report and report.selection.is_narrowed),
    }
    sections = _sorted_into_sections(report) if report else []
    for most in range(MOST_PER_SECTION, -1, -1):
        shown = [_section(title, items, most) for title, items in sections]
        text = templates.render("digest.slack.j2", sections=shown, **variables).strip()
        if len(text) <= LONGEST_MESSAGE:
            break
    return {"text": text[:LONGEST_MESSAGE], "parse": "none", "unfurl_links": False}


def _sorted_into_sections(report: Report) -> list[tuple[str, list[Item | None]]]:
    by_title = grouped(
        report.plan.decisions,
        lambda d: "resolved" if d.action == "resolve" else status_words(d.status),
    )
    return [
        (title, [_item(decision, report) for decision in by_title[title]])
        for title in _SECTIONS
        if by_title[title]
    ]


def _section(title: str, items: list[Item | None], most: int) -> Section:
    public = [item for item in items if item]
    return Section(
        title=title,
        count=len(items),
        items=public[:most],
        more=len(public[most:]),
        confidential=len(items) - len(public),
    )


def _item(decision: Decision, report: Report) -> Item | None:
    """Return None for a decision that may only be counted."""
    finding, bug = decision.finding, decision.bug
    if report.plan.is_confidential(decision):
        return None
    return Item(
        name=decision.subject.title,
        owner=report.plan.confidentiality.scrub(decision.owner),
        labels=labels(finding),
        blocks=blocked_total(finding.blocks) if finding and finding.blocks else "",
        bug=bug.id if bug else None,
        bug_url=_escaped(web_link(bug.url)) if bug else "",
    )


def _name(text: str) -> str:
    """Make a code span. Slack links a URL even there, so URLs are broken up."""
    return _escaped(code(shorten(one_line(text), _LONGEST_NAME).replace("://", "[:]//")))


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
