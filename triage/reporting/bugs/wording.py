"""Renders bugs and comments. Whatever a template makes is scrubbed and cut to fit here."""

import re
from typing import Any

from triage.bugzilla import LONGEST_COMMENT, LONGEST_SUMMARY
from triage.filing.confidentiality import Confidentiality
from triage.filing.decisions import Context, Write
from triage.filing.record import Record, format_record
from triage.model import Message
from triage.reporting.bugs.views import cleared_variables, write_variables
from triage.reporting.markup import BUG_FILTERS, clean, one_line
from triage.settings import Settings
from triage.templating import Templates
from triage.text import shorten


class BugWording:
    """The site's bug templates, as filing's `Wording`."""

    def __init__(self, settings: Settings) -> None:
        self._templates = Templates(settings.templates, BUG_FILTERS)

    def summary(self, write: Write, context: Context) -> str:
        variables = write_variables(write, context, self._templates.say)
        rendered = one_line(self._templates.render("bugs/summary.txt.j2", **variables))
        words = context.confidentiality_in(write.groups).scrub(rendered).split()
        if excess := max(0, len(" ".join(words)) - LONGEST_SUMMARY):
            # Usually one long id is to blame, and the words around it should survive.
            longest = max(words, key=len)
            words[words.index(longest)] = shorten(longest, max(len(longest) - excess, 40))
        return shorten(" ".join(words), LONGEST_SUMMARY)

    def body(self, write: Write, context: Context) -> str:
        variables = write_variables(write, context, self._templates.say)
        confidentiality = context.confidentiality_in(write.groups)
        return self._comment(_template(write), variables, write.record, confidentiality)

    def cleared(
        self,
        task_instances: list[tuple[str, str, str]],
        record: Record,
        confidentiality: Confidentiality,
    ) -> str:
        variables = cleared_variables(task_instances, confidentiality)
        return self._comment("cleared", variables, record, confidentiality)

    def _comment(
        self, name: str, variables: dict[str, Any], record: Record, confidentiality: Confidentiality
    ) -> str:
        rendered = clean(self._templates.render(f"bugs/{name}.md.j2", **variables))
        text = re.sub(r"\n{3,}", "\n\n", confidentiality.scrub(rendered)).strip("\n")
        last_line = "\n\n" + format_record(record)
        room = LONGEST_COMMENT - len(last_line)
        if len(text) > room:
            notice = "\n\n" + self._templates.say(Message("bug.too_long"))
            text = text[: room - len(notice)].rsplit("\n", 1)[0] + notice
        return text + last_line


def _template(write: Write) -> str:
    if write.is_overflow:
        return "overflow"
    if write.recovered:
        return "recovered"
    if write.action == "file":
        return "outage" if write.is_outage else "description"
    return "comment"
