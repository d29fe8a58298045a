"""Keeps confidential DAGs out of text that other people may read."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from triage.filing.record import Record
from triage.model import Diagnosis, Finding, Message
from triage.rules import split_owners

STAND_IN = "a confidential DAG"

# A whole id, path, address or URL. What is left of one could give the rest away.
_WORD = re.compile(r"[^\s`'\"(),;<>\[\]{}|*]*[^\s`'\"(),;<>\[\]{}|*.:!?]")
_NEVER = "(?!)"


class Confidentiality:
    """Knows what would give a confidential DAG away.

    That is its id, wherever it appears: in `wait_for_private_payroll` too. It is also the ids of
    its tasks and its owners, unless they belong to something public as well.
    """

    def __init__(
        self, dags: Iterable[str] = (), details: Iterable[str] = (), public: Iterable[str] = ()
    ) -> None:
        self.dags = frozenset(filter(None, dags))
        self._dags = re.compile(_any_of(map(_spellings, self.dags)), re.IGNORECASE)
        # A file's name may span several words.
        self._spaced = re.compile(
            _any_of(re.escape(n) for n in self.dags if not _WORD.fullmatch(n))
        )
        public = set(public) - self.dags
        # A public DAG's id is no secret, even if a confidential one's is a part of it.
        longer = (re.escape(name) for name in public if self._dags.search(name))
        self._lookalikes = re.compile(rf"(?<![\w-])(?:{_any_of(longer)})(?![\w-])")
        # A task called `load` or `run` cannot be told from the plain word.
        telling = {detail.lower() for detail in details if not detail.isalpha()}
        self._details = telling - {name.lower() for name in public}

    @classmethod
    def of(cls, diagnosis: Diagnosis) -> "Confidentiality":
        findings = diagnosis.findings
        blocks = [blocked for finding in findings for blocked in finding.blocks]
        dags = set(diagnosis.confidential_dags)
        dags.update(name for f in findings if f.policy.confidential for name in _names(f))
        if not dags:
            return cls()
        tasks = {(f.dag_id or f.subject.name, f.task_id, f.owner) for f in findings}
        tasks |= {(blocked.dag_id, blocked.task_id, blocked.owner) for blocked in blocks}
        tasks |= {(aside.dag_id or "", aside.task_id, "") for aside in diagnosis.set_aside}
        secret: set[str] = set()
        shared = {""}
        for dag_id, task_id, owner in tasks:
            (secret if dag_id in dags else shared).update([task_id or "", *split_owners(owner)])
        # Only DAG ids count as public: a task's id or a file's path may name the very DAG.
        public = {finding.dag_id or "" for finding in findings}
        public |= {blocked.dag_id for blocked in blocks}
        public |= {dag_id for finding in findings for dag_id in finding.awaits}
        public |= {subject.name for subject in diagnosis.recoveries if subject.scope == "task"}
        return cls(dags, secret - shared, public)

    def names_a_dag(self, text: str) -> bool:
        return bool(self.dags and self._dags.search(self._lookalikes.sub(" ", text)))

    def covers(self, finding: Finding) -> bool:
        """Say whether its bug must be confidential, since the bug and its record name it."""
        names = (finding.subject.name, finding.subject.task_id, finding.dag_id or "")
        return finding.policy.confidential or any(map(self.names_a_dag, names))

    def hides_verdict(self, finding: Finding) -> bool:
        """A verdict on a confidential DAG names tasks that scrubbing would not recognise."""
        return any(map(self.names_a_dag, (*finding.awaits, *_field_texts(finding.verdict))))

    def scrub_record(self, record: Record) -> Record:
        """Drop confidential owners. Matching has already kept confidential subjects away."""
        entries = []
        for entry in record.entries:
            if any(map(self.names_a_dag, (*entry.subject[1:], entry.dag_id or ""))):
                raise AssertionError("a confidential subject was planned for a public bug")
            is_public = self.scrub(entry.owner) == entry.owner
            entries.append(entry if is_public else replace(entry, owner=""))
        return replace(record, entries=tuple(entries))

    def scrub(self, text: str) -> str:
        """Replace each word that gives a confidential DAG away."""
        if not self.dags:
            return text

        def replacement(word: re.Match[str]) -> str:
            lowered = word[0].lower()
            parts = {lowered, *re.split(r"[/:=&?]", lowered), *re.split(r"\W", lowered)}
            is_detail = not self._details.isdisjoint(parts)
            return STAND_IN if is_detail or self.names_a_dag(word[0]) else word[0]

        scrubbed = _WORD.sub(replacement, text)
        return self._spaced.sub(STAND_IN, scrubbed)


def _field_texts(value: object) -> Iterator[str]:
    """Yield the text of each field of a message, however deeply it is nested."""
    if isinstance(value, Message):
        value = list(value.fields.values())
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _field_texts(item)
    elif value is not None:
        yield str(value)


def _names(finding: Finding) -> Iterator[str]:
    """Yield the names that a confidential finding's DAG or file goes by."""
    scope, name, _ = finding.subject
    if scope != "platform":
        yield from (name, finding.dag_id or "")
    if scope == "file" and "_" in (stem := PurePosixPath(name).stem).strip("_"):
        yield stem  # Unless it is one that any folder may have, such as `dag` or `__init__`.


def _spellings(name: str) -> str:
    """Pods, tables and URLs spell an id with other separators."""
    if name.isalnum():  # A short plain name is a part of many innocent words.
        return rf"(?:(?<![^\W_])|(?<=%[0-9a-f]{{2}})){re.escape(name)}(?![^\W_])"
    return r"(?:[-_./]|%2f)".join(map(re.escape, re.split(r"[-_./]", name)))


def _any_of(patterns: Iterable[str]) -> str:
    return "|".join(sorted(patterns, key=lambda pattern: (-len(pattern), pattern))) or _NEVER
