"""Puts intents into words. Every text leaves through `Writer.text`, which enforces secrecy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from triage.bugzilla import LONGEST_COMMENT, LONGEST_SUMMARY
from triage.filing.confidentiality import Confidentiality
from triage.filing.groups import next_alias
from triage.filing.markup import FILTERS, clean, one_line, shorten
from triage.filing.outcome import Write
from triage.filing.overflow import listing
from triage.filing.owners import reachable
from triage.filing.record import Entry, Record, entry_for, format_entry, format_record
from triage.filing.situation import Intent, Situation, Step
from triage.filing.views import blocks_view, view_of
from triage.settings import Settings
from triage.templating import Templates

LONGEST_RECORD = 20_000  # More findings than fit go into a further comment.
_CUT = "\n\n(The rest was too long for Bugzilla.)"


class Writer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._templates = _templates(settings.templates)
        own = settings.bugzilla
        ruled = (group for rule in settings.rules for group in rule.groups or ())
        self._named_groups = {*own.groups, own.confidential_group, *ruled}

    def text(
        self, template: str, record: Record, confidentiality: Confidentiality, **variables: Any
    ) -> str:
        """A comment: scrubbed, within Bugzilla's limit, and with its record as the last line."""
        rendered = clean(self._templates.render(f"bugs/{template}.md.j2", **variables))
        text = re.sub(r"\n{3,}", "\n\n", confidentiality.scrub(rendered)).strip("\n")
        entries = tuple(_without_secrets(entry, confidentiality) for entry in record.entries)
        last_line = "\n\n" + format_record(replace(record, entries=entries))
        room = LONGEST_COMMENT - len(last_line)
        if len(text) > room:
            text = text[: room - len(_CUT)].rsplit("\n", 1)[0] + _CUT
        return text + last_line

    def writes(self, intent: Intent, situation: Situation) -> Iterator[Write]:
        """One write, and further comments if its record is too long for one."""
        first, *others = _parts(intent.steps)
        write = self._write(intent, first, situation)
        yield write
        for steps in others:
            rest = replace(intent, action="comment", steps=tuple(steps))
            yield replace(self._write(rest, steps, situation), summary=write.summary)

    def _write(self, intent: Intent, recorded: Sequence[Step], situation: Situation) -> Write:
        place = intent.bug.bug if intent.bug else intent.group
        assert place, "an intent has a bug, or a group to file one for"
        confidentiality = (
            Confidentiality()
            if situation.is_confidential(place.groups)
            else situation.confidentiality
        )
        key = intent.group.key if intent.group and intent.action == "file" else None
        record = Record(
            airflow=situation.known.airflow,
            group=key,
            entries=tuple(replace(entry_for(s.finding), flaky=s.is_flaky) for s in recorded),
            well=not (intent.steps or intent.waiting),
            waiting=listing(intent.waiting, situation),
        )
        variables = self._variables(intent, place.groups, confidentiality, situation)
        tiers = [tier for step in intent.steps if (tier := step.finding.policy.tier)]
        is_one_owners = key is not None and not variables["is_outage"]
        return Write(
            action=intent.action,
            bug_id=intent.bug.bug.id if intent.bug else None,
            summary=intent.bug.bug.summary
            if intent.bug
            else self._summary(confidentiality, variables),
            body=self.text(_template(intent), record, confidentiality, **variables),
            product=place.product,
            component=place.component,
            groups=place.groups,
            recipients=self._recipients(intent, recorded, situation),
            notify=self._settings.bugzilla.notify if is_one_owners else "cc",
            tier=min(tiers, default=None),
            alias=next_alias(key, situation.known) if key else "",
            subjects=tuple(step.finding.subject for step in recorded) or intent.subjects,
        )

    def _variables(
        self,
        intent: Intent,
        groups: tuple[str, ...],
        confidentiality: Confidentiality,
        situation: Situation,
    ) -> dict[str, Any]:
        trusted = self._named_groups | {situation.confidential_group}
        may_quote = self._settings.publish_logs or not trusted.isdisjoint(groups)
        findings = [step.finding for step in intent.steps]
        # Anybody may join the overflow bug, so it holds confidential DAGs only as a count.
        waiting = [
            group for group in intent.waiting if not situation.confidentiality.covers(group[0])
        ]
        place = intent.bug or intent.group
        return {
            "action": intent.action,
            "airflow": situation.known.airflow,
            "is_outage": bool(place and place.is_outage),
            "is_overflow": intent.is_overflow,
            "is_own": not intent.bug or bool(intent.bug.group),
            "findings": [
                view_of(step, confidentiality, may_quote=may_quote) for step in intent.steps
            ],
            "dag_count": len({each.subject.name for each in findings}) + intent.elsewhere,
            "elsewhere": intent.elsewhere,
            "blocks": blocks_view((b for each in findings for b in each.blocks), confidentiality),
            "owner_is_reached": bool(self._recipients(intent, intent.steps, situation)),
            "remind_after": self._settings.remind_after,
            "recovered": [
                {"title": entry.subject.title, "seen": recovery.seen, "at": recovery.at}
                for entry, recovery in intent.recovered
            ],
            "waiting": [
                {"title": group[0].title, "more": len(group) - 1, "owner": group[0].owner}
                for group in waiting
            ],
            "confidential_waiting": len(intent.waiting) - len(waiting),
            "max_new_bugs": self._settings.max_new_bugs,
        }

    def _summary(self, confidentiality: Confidentiality, variables: dict[str, Any]) -> str:
        rendered = one_line(self._templates.render("bugs/summary.txt.j2", **variables))
        words = confidentiality.scrub(rendered).split()
        if excess := max(0, len(" ".join(words)) - LONGEST_SUMMARY):
            # Usually one long id is to blame, and the words around it should survive.
            longest = max(words, key=len)
            words[words.index(longest)] = shorten(longest, max(len(longest) - excess, 40))
        return shorten(" ".join(words), LONGEST_SUMMARY)

    def _recipients(
        self, intent: Intent, steps: Sequence[Step], situation: Situation
    ) -> tuple[str, ...]:
        """Only an outage bug gains owners after it is filed, and never one who has left it."""
        owners = {step.finding.owner: None for step in steps}
        accounts = reachable(owners, situation.known.accounts, self._settings)
        if intent.bug is None:
            return tuple(accounts)
        if not intent.bug.is_outage or intent.action != "comment":
            return ()
        earlier = [story.latest.owner for story in intent.bug.stories.values()]
        told = set(reachable(earlier, {}, self._settings))
        for change in intent.bug.bug.history:
            if change.field == "cc":
                told.update(change.removed.lower().split(", "))
        return tuple(account for account in accounts if account not in told)


@cache
def _templates(site_folder: Path | None) -> Templates:
    return Templates(site_folder, FILTERS)


def _template(intent: Intent) -> str:
    if intent.is_overflow:
        return "overflow"
    if intent.recovered:
        return "recovered"
    if intent.action == "file" and intent.group:
        return "outage" if intent.group.is_outage else "description"
    return "comment"


def _parts(steps: Sequence[Step]) -> list[list[Step]]:
    parts: list[list[Step]] = [[]]
    length = 0
    for step in steps:
        needed = len(format_entry(entry_for(step.finding))) + 3 * len(step.finding.owner)
        if parts[-1] and length + needed > LONGEST_RECORD:
            parts.append([])
            length = 0
        parts[-1].append(step)
        length += needed
    return parts


def _without_secrets(entry: Entry, confidentiality: Confidentiality) -> Entry:
    """Matching keeps a confidential subject from such a bug. This is the last line of defence."""
    if any(map(confidentiality.names_a_dag, (*entry.subject[1:], entry.dag_id or ""))):
        raise AssertionError("a confidential subject was planned for a bug that may not name it")
    return entry if confidentiality.scrub(entry.owner) == entry.owner else replace(entry, owner="")
