"""Keeps confidential DAGs out of text that other people may read."""

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from triage.filing.record import Record
from triage.grouping import grouped
from triage.model import Diagnosis, Finding, Message, Subject
from triage.rules import DEFAULT_RULES, split_owners
from triage.settings import Settings

STAND_IN = "a confidential DAG"

# A whole id, path, address or URL. What is left of one could give the rest away.
_WORD = re.compile(r"[^\s`'\"(),;<>\[\]{}|*]*[^\s`'\"(),;<>\[\]{}|*.:!?]")
_ID = re.compile(r"\w(?:[\w.-]*\w)?")
_POINTS_AT_A_DAG = re.compile(r"wait|sensor|trigger", re.IGNORECASE)
# Where a part of an id begins and ends, in `a_part_of`, `a%2Fpart` and `APartOf`.
_HUMP = r"(?-i:(?<=[^\W_])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z]))"
_START = rf"(?:(?<![^\W_])|(?<=%[0-9a-f]{{2}})|{_HUMP})"
_END = rf"(?:(?![^\W_])|{_HUMP})"
_NEVER = "(?!)"


class Confidentiality:
    """Knows what would give a confidential DAG away. With no arguments it hides nothing.

    That is its id, wherever it appears: in `wait_for_private_payroll` too. It is the `tasks` of
    public DAGs that await or trigger it. It is also its `details`, the ids of its tasks and its
    owners, unless they belong to something public as well.
    """

    def __init__(
        self,
        dags: Iterable[str] = (),
        details: Iterable[str] = (),
        public: Iterable[str] = (),
        *,
        tasks: Iterable[tuple[str, str]] = (),
        settings: Settings | None = None,
    ) -> None:
        self.dags = frozenset(filter(None, dags))
        self.tasks = frozenset(tasks)
        self._tasks_by_id = grouped(self.tasks, lambda task: task[1])
        self._titles = {f"{dag_id}.{task_id}".lower() for dag_id, task_id in self.tasks}
        self._dags = re.compile(_any_of(map(_spellings, self.dags)), re.IGNORECASE)
        # A DAG that the bot's account cannot see is known only by the rule that it matches.
        self._globs = list(_confidential_globs(settings)) if settings else []
        self._by_rule = re.compile(_any_of(map(_glob_pattern, self._globs)))
        # A file's name may span several words.
        self._spaced = re.compile(
            _any_of(re.escape(n) for n in self.dags if not _WORD.fullmatch(n))
        )
        public = {*public, *(_own_hosts(settings) if settings else ())} - self.dags
        # A public DAG's id is no secret, even if a confidential one's is a part of it.
        longer = (n for n in public if self._dags.search(n) or self._by_rule.search(n))
        self._lookalikes = re.compile(rf"(?<![\w-])(?:{_any_of(map(re.escape, longer))})(?![\w-])")
        # A task called `load` or `run` cannot be told from the plain word.
        telling = {detail.lower() for detail in details if not detail.isalpha()}
        self._details = telling - {name.lower() for name in public}
        self.names_a_dag = cache(self._names_a_dag)  # An outage asks for each of its tasks.

    @classmethod
    def of(cls, diagnosis: Diagnosis, settings: Settings | None = None) -> "Confidentiality":
        findings, hidden_tasks = diagnosis.findings, diagnosis.confidential_tasks
        blocks = [blocked for finding in findings for blocked in finding.blocks]
        dags = set(diagnosis.confidential_dags)
        for finding in findings:
            if finding.policy.confidential and finding.subject[1:] not in hidden_tasks:
                dags.update(_names(finding))
        tasks = {(f.dag_id or f.subject.name, f.task_id, f.owner) for f in findings}
        tasks |= {(blocked.dag_id, blocked.task_id, blocked.owner) for blocked in blocks}
        tasks |= {(aside.dag_id or "", aside.task_id, "") for aside in diagnosis.set_aside}
        secret = {task_id for _, task_id in hidden_tasks}
        shared = {""}
        for dag_id, task_id, owner in tasks:
            names = [] if (dag_id, task_id) in hidden_tasks else [task_id or ""]
            (secret if dag_id in dags else shared).update([*names, *split_owners(owner)])
        # Only DAG ids count as public: a task's id or a file's path may name the very DAG.
        public = {finding.dag_id or "" for finding in findings}
        public |= {blocked.dag_id for blocked in blocks}
        public |= {dag_id for finding in findings for dag_id in finding.awaits}
        public |= {subject.name for subject in diagnosis.recoveries if subject.scope == "task"}
        settings = settings or Settings.model_construct()
        return cls(dags, secret - shared, public, tasks=hidden_tasks, settings=settings)

    def _names_a_dag(self, text: str) -> bool:
        return bool(self.dags and self._dags.search(self._lookalikes.sub(" ", text)))

    def may_name_a_dag(self, text: str) -> bool:
        """Say whether it names a confidential DAG, or has a word that a rule would make one."""
        return self.names_a_dag(text) or bool(self._by_rule.search(self._lookalikes.sub(" ", text)))

    def covers(self, finding: Finding) -> bool:
        """Say whether its bug must be confidential, since the bug and its record name it."""
        return finding.policy.confidential or self.covers_subject(finding.subject, finding.dag_id)

    def covers_subject(self, subject: Subject, dag_id: str | None = None) -> bool:
        scope, name, task_id = subject
        if (name, task_id) in self.tasks or any(
            map(self.names_a_dag, (name, task_id, dag_id or ""))
        ):
            return True
        if scope == "file":
            path = PurePosixPath(name)
            parts = (*path.parent.parts, path.stem)
            # Once Airflow knows a file's DAG, the rules have spoken for that DAG's id.
            return any(fnmatchcase(p, glob) for p in parts if p != dag_id for glob in self._globs)
        return bool(_POINTS_AT_A_DAG.search(task_id)) and self.may_name_a_dag(task_id)

    def hides_task(self, dag_id: str, task_id: str) -> bool:
        """Say whether a list of tasks may only count this one."""
        is_hidden = (dag_id, task_id) in self.tasks or self.names_a_dag(dag_id)
        return is_hidden or self.may_name_a_dag(task_id)

    def hides_message(self, message: Message | None, dag_id: str | None = None) -> bool:
        """Say whether its fields name anything confidential. A bare task id is one of `dag_id`."""
        texts = set(_field_texts(message))
        ids = {word for text in texts for word in _ID.findall(text)}
        return (
            any(map(self.may_name_a_dag, texts))
            or any(word.lower() in self._titles for word in ids)
            or any(
                its_dag == dag_id or its_dag in ids
                for word in ids
                for its_dag, _ in self._tasks_by_id.get(word, ())
            )
        )

    def hides_owner(self, owner: str) -> bool:
        """The domain of an address is everybody's, whatever it is called."""
        is_detail = any(word.lower() in self._details for word in words_of(owner))
        return is_detail or self.names_a_dag(re.sub(r"(?<=\w)@[\w.-]+", "", owner))

    def link_to(self, finding: Finding) -> str:
        """Return its page in Airflow, or "" if that is in a run whose id gives a DAG away."""
        in_runs = (red.run_id for red in finding.occurrences if red.url == finding.url)
        return "" if any(map(self.may_name_a_dag, in_runs)) else finding.url

    def hides_link(self, url: str) -> bool:
        """A host is everybody's, whatever it is called."""
        return self.may_name_a_dag(re.sub(r"^\w+://[^/?#]*", "", url))

    def scrub_record(self, record: Record) -> Record:
        """Drop confidential owners. Matching has already kept confidential subjects away."""
        entries = []
        for entry in record.entries:
            if any(map(self.names_a_dag, (*entry.subject[1:], entry.dag_id or ""))):
                raise AssertionError("a confidential subject was planned for a public bug")
            entries.append(replace(entry, owner="") if self.hides_owner(entry.owner) else entry)
        return replace(record, entries=tuple(entries))

    def scrub(self, text: str, keep: Set[str] = frozenset()) -> str:
        """Replace each word that gives a confidential DAG away, unless it is one to `keep`."""
        if not (self.dags or self.tasks or self._globs):
            return text

        def replacement(word: re.Match[str]) -> str:
            if word[0] in keep:
                return word[0]
            lowered = word[0].lower()
            parts = {lowered, *re.split(r"[/:=&?]", lowered), *re.split(r"\W", lowered)}
            is_detail = not (self._details.isdisjoint(parts) and self._titles.isdisjoint(parts))
            return STAND_IN if is_detail or self.may_name_a_dag(word[0]) else word[0]

        return _WORD.sub(replacement, self._spaced.sub(STAND_IN, text))


def words_of(text: str) -> list[str]:
    """Split a text as `scrub` does."""
    return _WORD.findall(text)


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


def _confidential_globs(settings: Settings) -> Iterator[str]:
    """Yield the globs that tell a confidential DAG by its id alone. `*` would match any word."""
    for rule in (*DEFAULT_RULES, *settings.rules):
        if rule.confidential and not (rule.tag or rule.owner):
            yield from (glob for glob in rule.dag if re.search(r"[\w-]{3}", glob))


def _glob_pattern(glob: str) -> str:
    """Match the glob at the start of an id, or of any part of one."""
    wildcards = {"*": r"[\w.-]{0,250}", "?": r"[\w.-]", "[": r"[\w.-]"}
    pieces = re.findall(r"\[[^]]+\]|.", glob.lstrip("*"))
    pattern = "".join(wildcards.get(piece[0]) or re.escape(piece) for piece in pieces)
    return ("" if glob.startswith("*") else f"(?i:{_START})") + pattern + _END


def _own_hosts(settings: Settings) -> Iterator[str]:
    airflow = settings.airflow
    for url in (airflow.url, airflow.public_url, settings.bugzilla.url, settings.help_url):
        if host := urlsplit(url or "").hostname:
            yield host


def _spellings(name: str) -> str:
    """Pods, tables and URLs spell an id with other separators, and classes with none."""
    parts = [re.escape(part) for part in re.split(r"[-_./]", name)]
    # With nothing between its parts, a short name is a part of many innocent words.
    joined = _START + "".join(parts) + _END if any(parts) else _NEVER
    return "(?:[-_./]|%2f)".join(parts) + "|" + joined if parts[1:] else joined


def _any_of(patterns: Iterable[str]) -> str:
    return "|".join(sorted(patterns, key=lambda pattern: (-len(pattern), pattern))) or _NEVER
