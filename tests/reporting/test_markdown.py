"""The Markdown report, as a CommonMark parser reads it."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.builders import AIRFLOW
from tests.reporting.reports import a_hand_over, a_hostile_report, shown
from triage.reporting.markup import named_link, words


def parts_of(markdown):
    blocks = MarkdownIt().parse(markdown)
    return [*blocks, *(child for block in blocks for child in block.children or ())]


def targets(parts):
    return [each.attrs["href"] for each in parts if each.type == "link_open"]


def test_it_has_a_heading_for_each_owner_and_problem_and_links_to_both_servers():
    """It can be pasted into a ticket as it is."""
    markdown = shown(a_hand_over(), "markdown")

    assert re.findall("(?m)^#.*", markdown)[:4] == [
        "# 3 problems, blocking 7 tasks",
        "## `ada@example.com`",
        "### `ingest.load` (failed, tier 1, new)",
        "## `bo@example.com`",
    ]
    assert f"{AIRFLOW}/dags/ingest/grid?task_id=load" in targets(parts_of(markdown))
    assert "http://bugzilla.example.com/show_bug.cgi?id=1" in targets(parts_of(markdown))


def test_hostile_text_stays_text():
    """It makes no markup, and what a renderer might link or notify is in a code span."""
    parts = parts_of(shown(a_hostile_report(), "markdown", show_bugs=True))

    assert not {each.type for each in parts} & {"html_inline", "html_block", "image", "em_open"}
    assert all(url.startswith(AIRFLOW) for url in targets(parts))
    assert sum(each.tag == "h1" for each in parts) == 2  # It opens and closes once.
    plain = " ".join(each.content for each in parts if each.type == "text")
    assert not re.search("evil|@|bold", plain)


@pytest.mark.parametrize("text", ["1. one", "2) two", "- three", "---", "> four", "# five"])
def test_words_never_begin_a_block(text):
    """They may stand at the start of a list item."""
    assert parts_of(words(text))[0].type == "paragraph_open"


@pytest.mark.parametrize("url", ["http://[::1]:8080/dags?a=1&copy;=2", f"{AIRFLOW}/a%20b#c"])
def test_a_link_keeps_its_address(url):
    """Escaping does not change where it leads."""
    parser = MarkdownIt()
    parser.normalizeLink = str

    assert targets(parser.parseInline(named_link(url, "here"))[0].children) == [url]
