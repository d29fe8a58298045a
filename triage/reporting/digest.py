"""A run in a few lines for a chat room, which more people read than Airflow or Bugzilla."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from triage.filing import Decision
from triage.grouping import grouped
from triage.reporting.markup import code, one_line, web_link
from triage.reporting.overview import Row, public_rows_of
from triage.reporting.phrases import blocked_total, caveat, headline, labels, status_words
from triage.reporting.problems import Problem
from triage.reporting.report import Report
from triage.settings import Settings
from triage.templating import Templates
from triage.text import shorten

LONGEST_MESSAGE = 4000  # Slack splits a longer one.
MOST_PER_SECTION = 10
_LONGEST_NAME = 100
_SECTIONS = (
    "new",
    "not filed",
    "ongoing",
    "fixed but not cleared",
    "resolved",
    "recovered",
    "gone",
)


@dataclass(frozen=True, kw_only=True)
class Item:
    """All that a template gets to see of a problem, so that it cannot leak the rest."""

    name: str
    owner: str
    cause: str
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
    templates = Templates(settings.templates, {"name": _name, "text": _escaped})
    variables = {
        "headline": headline(report) if report else "",
        "caveat": caveat(report) if report else "",
        "airflow": settings.airflow.name,
        "warnings": report.warnings if report else [],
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
    """None stands for what may only be counted."""
    by_title: dict[str, list[Item | None]] = defaultdict(list)
    for problem, row in zip(report.overview, public_rows_of(report), strict=True):
        by_title[status_words(problem.status)].append(_problem_item(problem, row) if row else None)
    # An incident's members recover together, and are one line as they were while broken.
    for decisions in grouped([*report.recovered, *report.gone], _bug_or_subject).values():
        title = "resolved" if decisions[0].action == "resolve" else decisions[0].status
        by_title[title].append(_recovery_item(decisions, report))
    return [(title, by_title[title]) for title in _SECTIONS if by_title[title]]


def _bug_or_subject(decision: Decision) -> object:
    return decision.known.id if decision.known and decision.known.is_incident else decision.subject


def _section(title: str, items: list[Item | None], most: int) -> Section:
    public = [item for item in items if item]
    return Section(
        title=title,
        count=len(items),
        items=public[:most],
        more=len(public[most:]),
        confidential=len(items) - len(public),
    )


def _problem_item(problem: Problem, row: Row) -> Item:
    tier = [f"tier {row.tier}"] if row.tier else []
    return Item(
        name=row.name,
        owner=row.owner,
        cause=row.cause if problem.cause else "",
        labels=tier if problem.incident else labels(problem.findings[0]),
        blocks=blocked_total(problem.blocks) if problem.blocks else "",
        bug=row.bug,
        bug_url=_escaped(web_link(row.bug_url)),
    )


def _recovery_item(decisions: list[Decision], report: Report) -> Item | None:
    secrets, first = report.plan.confidentiality, decisions[0]
    if report.plan.is_confidential(first) or secrets.covers_subject(first.subject, first.dag_id):
        return None
    return Item(
        name=first.subject.title + (f" and {len(decisions) - 1:,} more" if decisions[1:] else ""),
        owner=secrets.scrub(first.owner) if secrets.hides_owner(first.owner) else first.owner,
        cause="",
        labels=[],
        blocks="",
        bug=first.bug.id if first.bug else None,
        bug_url=_escaped(web_link(first.bug.url)) if first.bug else "",
    )


def _name(text: str) -> str:
    """Make a code span. Slack links a URL even there, so URLs are broken up."""
    return _escaped(code(shorten(one_line(text), _LONGEST_NAME).replace("://", "[:]//")))


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
