"""Renders bugs and comments. Whatever a template makes is scrubbed and cut to fit here."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from triage.bugzilla import LONGEST_COMMENT, LONGEST_SUMMARY
from triage.filing.confidentiality import Confidentiality, words_of
from triage.filing.decisions import Context, Write
from triage.filing.record import Record, format_record
from triage.model import Message
from triage.reporting.bugs.views import cleared_variables, may_quote, write_variables
from triage.reporting.markup import BUG_FILTERS, clean, one_line, without_markdown
from triage.reporting.public import Vetter
from triage.settings import Settings
from triage.templating import Templates, built_in_sources
from triage.text import shorten


class BugWording:
    """The site's bug templates, as filing's `Wording`."""

    def __init__(self, settings: Settings) -> None:
        self._templates = Templates(settings.templates, BUG_FILTERS)
        self._templates.check_messages()

    def compile_ahead(self) -> None:
        """Compile the templates that every new bug needs, which takes a tenth of a second."""
        for name in ("summary.txt", "description.md", "parts.md", "sections.md"):
            self._templates.compile(f"bugs/{name}.j2")

    def summary(self, write: Write, context: Context) -> str:
        vet = self._vetter(write, context)
        rendered = self._render("summary.txt", write_variables(write, context, vet), vet)
        words = one_line(rendered).split()
        if excess := max(0, len(" ".join(words)) - LONGEST_SUMMARY):
            # Usually one long id is to blame, and the words around it should survive.
            longest = max(words, key=len)
            words[words.index(longest)] = shorten(longest, max(len(longest) - excess, 40))
        return shorten(" ".join(words), LONGEST_SUMMARY)

    def body(self, write: Write, context: Context) -> str:
        vet = self._vetter(write, context)
        text = self._render(f"{_template(write)}.md", write_variables(write, context, vet), vet)
        # With no Bugzilla set there is no account, and a preview shows the Markdown.
        is_bmo = context.known.is_bmo or not context.known.account
        return self._comment(text, write.record, is_bmo=is_bmo)

    def cleared(
        self,
        task_instances: list[tuple[str, str, str]],
        record: Record,
        confidentiality: Confidentiality,
        *,
        by: str | None = None,
        notes: Sequence[Message] = (),
        is_bmo: bool = True,
    ) -> str:
        vet = Vetter(confidentiality, self._templates.say, may_quote=False)
        text = self._render("cleared.md", cleared_variables(task_instances, by, notes, vet), vet)
        return self._comment(text, record, is_bmo=is_bmo)

    def _vetter(self, write: Write, context: Context) -> Vetter:
        confidentiality = context.confidentiality_in(write.groups)
        return Vetter(confidentiality, self._templates.say, may_quote=may_quote(write, context))

    def _render(self, name: str, variables: dict[str, Any], vet: Vetter) -> str:
        text = clean(self._templates.render(f"bugs/{name}.j2", **variables))
        return vet.confidentiality.scrub(text, vet.passed | _own_words())

    def _comment(self, text: str, record: Record, *, is_bmo: bool) -> str:
        text = re.sub(r"\n{3,}", "\n\n", text).strip("\n")
        ending = "\n\n" + format_record(record)
        if not is_bmo:
            text = without_markdown(text)
            explanation = one_line(self._templates.say(Message("bug.about_the_record")))
            ending = f"\n\n{explanation}\n{format_record(record)}"
        room = LONGEST_COMMENT - len(ending)
        if len(text) > room:
            notice = "\n\n" + self._templates.say(Message("bug.too_long"))
            text = text[: room - len(notice)].rsplit("\n", 1)[0] + notice
        return text + ending


@cache
def _own_words() -> frozenset[str]:
    """Hiding the bot's own word `report` would tell everybody that a DAG has that name."""
    return frozenset(word for text in built_in_sources("bugs") for word in words_of(text))


def _template(write: Write) -> str:
    if write.restricts:
        return "restricted"
    if write.is_overflow:
        return "overflow"
    if write.gone:
        return "gone"
    if write.recovered or (write.moved and not write.broken):
        return "recovered"
    if write.action == "file":
        return "outage" if write.is_incident else "description"
    return "comment"
