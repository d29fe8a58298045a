"""Keeps confidential DAGs out of text that other people may read."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from triage.model import Diagnosis, Finding
from triage.rules import split_owners

STAND_IN = "a confidential DAG"
_LINE_LEFT_OUT = f"[a line that names {STAND_IN}]"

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
        dags = set(diagnosis.confidential_dags)
        dags.update(name for each in findings if each.policy.confidential for name in _names(each))
        if not dags:
            return cls()
        tasks = {(each.dag_id or each.subject.name, each.task_id, each.owner) for each in findings}
        tasks |= {(b.dag_id, b.task_id, b.owner) for each in findings for b in each.blocks}
        tasks |= {(each.dag_id or "", each.task_id, "") for each in diagnosis.set_aside}
        secret: set[str] = set()
        shared = {""}
        for dag_id, task_id, owner in tasks:
            (secret if dag_id in dags else shared).update([task_id or "", *split_owners(owner)])
        # DAG ids only: a task's id or a file's path may well name the very DAG.
        public = {each.dag_id or "" for each in findings}
        public |= {b.dag_id for each in findings for b in each.blocks}
        public |= {dag_id for each in findings for dag_id in each.awaits}
        public |= {each.name for each in diagnosis.recoveries if each.scope == "task"}
        return cls(dags, secret - shared, public)

    def names_a_dag(self, text: str) -> bool:
        return bool(self.dags and self._dags.search(self._lookalikes.sub(" ", text)))

    def covers(self, finding: Finding) -> bool:
        """Its bug must be confidential, since that bug and its record have to name it."""
        names = (finding.subject.name, finding.subject.task_id, finding.dag_id or "")
        return finding.policy.confidential or any(map(self.names_a_dag, names))

    def quote(self, text: str) -> str:
        """Text from Airflow. A line that names such a DAG may name tasks that are not known."""
        lines = text.split("\n")
        return "\n".join(_LINE_LEFT_OUT if self.names_a_dag(x) else self.scrub(x) for x in lines)

    def scrub(self, text: str) -> str:
        """Replace each word that gives one away."""
        if not self.dags:
            return text

        def replacement(word: re.Match[str]) -> str:
            lowered = word[0].lower()
            parts = {lowered, *re.split(r"[/:=&?]", lowered), *re.split(r"\W", lowered)}
            is_detail = not self._details.isdisjoint(parts)
            return STAND_IN if is_detail or self.names_a_dag(word[0]) else word[0]

        scrubbed = _WORD.sub(replacement, text)
        return self._spaced.sub(STAND_IN, scrubbed)


def scrub(text: str, confidential: Diagnosis | Iterable[str]) -> str:
    """Text with no trace of these DAGs. A diagnosis also hides their tasks and owners."""
    if isinstance(confidential, Diagnosis):
        return Confidentiality.of(confidential).scrub(text)
    return Confidentiality(confidential).scrub(text)


def _names(finding: Finding) -> Iterator[str]:
    """What a confidential finding's DAG or file goes by."""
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
