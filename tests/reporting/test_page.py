"""The HTML report's source. tests/e2e/test_browser.py checks what a browser makes of it."""

import re
from base64 import b64encode
from hashlib import sha256
from html.parser import HTMLParser

import pytest

from tests.builders import AIRFLOW, a_finding
from tests.reporting.reports import a_hostile_report, a_report, a_story, an_outage, shown
from triage.errors import UsageError
from triage.settings import Settings


def elements_of(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_hostile_text_adds_no_element_attribute_or_link():
    """The page is safe even where its policy is stripped, as some mail readers do."""
    elements = elements_of(shown(a_hostile_report(), "html", show_bugs=True))
    names = {name for _, attributes in elements for name in attributes}

    assert not {tag for tag, _ in elements} & {"script", "img"}
    assert not [name for name in names if name.startswith(("on", "src", "style"))]
    assert all(a["href"].startswith((AIRFLOW, "#")) for tag, a in elements if tag == "a")


def test_every_blocked_task_of_an_outage_is_on_the_page():
    """The picture folds them away, but the list has them all."""
    outage = an_outage()
    named = set(re.findall("<li><code>(.*?)</code>", shown(a_report(outage), "html")))

    assert named == {each.task_id for each in outage.blocks}


def test_the_overview_links_to_every_problem():
    """It shows each one's cause, and folds none away."""
    report = a_report(*(a_finding(f"dag{number}.load") for number in range(12)))
    elements = elements_of(shown(report, "html"))

    problems = [f"#{attributes['id']}" for tag, attributes in elements if tag == "article"]
    assert [a["href"] for _, a in elements if a.get("href", "").startswith("#")] == problems
    (overview,) = re.findall("(?s)<nav.*</nav>", shown(report, "html"))
    assert (overview.count("KeyError"), "<details" in overview) == (12, False)


def test_the_policy_allows_a_sites_own_style_sheet(tmp_path):
    """However its editor saved it."""
    (tmp_path / "report.css").write_bytes(b"\xef\xbb\xbfh1 > a {\r\n  color: teal;\r\n}\r\n")
    page = shown(a_report(a_story(), settings=Settings(templates=tmp_path)), "html")

    style = "h1 > a {\n  color: teal;\n}"
    assert f"<style>{style}</style>" in page
    assert f"'sha256-{b64encode(sha256(style.encode()).digest()).decode()}'" in page


def test_a_faulty_template_is_named(tmp_path):
    """With its line, and no traceback."""
    (tmp_path / "report.html.j2").write_text("\n{% if %}")

    with pytest.raises(UsageError, match=r"report\.html\.j2, line 2"):
        shown(a_report(settings=Settings(templates=tmp_path)), "html")
