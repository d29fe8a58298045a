"""What a person's bug is about, by its summary and the links in its description."""

import re
from functools import cached_property
from urllib.parse import parse_qs, unquote

from triage.model import Subject

# Bugzilla is searched for these stems; `_FAILURE` then decides by whole words.
FAILURE_STEMS = (
    *("fail", "error", "exception", "broke", "break", "crash", "stuck", "hang", "hung"),
    *("timeout", "timed", "times", "timing", "oom", "killed", "overdue", "running"),
)
LINK_FRAGMENTS = ("/dags/", "dag_id=")

_FAILURE = re.compile(
    r"(?<![\w.])(fail(s|ed|ing|ures?)?|upstream_failed|[a-z]*errors?|error(ed|ing)|[a-z]*exception"
    r"|broken?|break(s|ing)|crash(es|ed|ing)?|stuck|hang(s|ing)|hung|timeouts?|tim(ed|es|ing) out"
    r"|oom(s|ed|ing|killed)?|killed|overdue|(not|stopped) running)(?!\.?\w)",
    re.IGNORECASE,
)
# "Add error handling to ingest.load" speaks of errors, and reports none.
_REQUEST = re.compile(
    r"\W*(\[[^]]*\]\W*)*(please |we should )?(add|alert|allow|consider|create|document|enable"
    r"|enhancement|feature|implement|improve|make|migrate|notify|proposal|refactor|rename|rfe"
    r"|support)(?![\w.-])(?! (fail|is\b|has\b|task\b))",
    re.IGNORECASE,
)
_ID = re.compile(r"\w(?:[\w.-]*\w)?")
LINK = re.compile(r"https?://[^\s<>()\[\]`\"']+")
_DAG_PAGE = re.compile(r"/dags/([^/]+)(?:(?:/runs/[^/]+)?/tasks/(?:group/)?([^/]+))?")


class Mentions:
    def __init__(self, summary: str, description: str) -> None:
        self._summary = summary
        self._description = description

    @cached_property
    def speaks_of_failure(self) -> bool:
        return bool(_FAILURE.search(self._summary)) and not _REQUEST.match(self._summary)

    @cached_property
    def names(self) -> set[str]:
        """Return everything that could be the id of a DAG that it is about."""
        before_a_dot = {w[: dot.start()] for w in self._words for dot in re.finditer(r"\.", w)}
        return self._words | before_a_dot | {dag_id for dag_id, _ in self._linked_tasks}

    def is_about(self, subject: Subject) -> bool:
        """Only whole ids count, because many task ids are a substring of another."""
        scope, dag_id, task_id = subject
        if scope != "task":
            return False
        spellings = {task_id, task_id.rpartition(".")[2]}  # People drop the task group.
        return (
            any(f"{dag_id}.{spelling}" in self._words for spelling in spellings)
            or (dag_id in self._words and bool(spellings & self._words - {dag_id}))
            or (dag_id, task_id) in self._linked_tasks
        )

    def names_dag(self, dag_id: str) -> bool:
        return dag_id in self._words

    @cached_property
    def _words(self) -> set[str]:
        return set(_ID.findall(self._summary))

    @cached_property
    def _linked_tasks(self) -> set[tuple[str, str]]:
        return {task for link in LINK.findall(self._description) if (task := _task_at(link))}


def _task_at(link: str) -> tuple[str, str] | None:
    """Return the DAG and task that a link leads to, in Airflow 2 or Airflow 3."""
    path, _, query = link.rstrip(".,;:!?").partition("#")[0].partition("?")
    params = {name: values[0] for name, values in parse_qs(query).items()}
    page = _DAG_PAGE.search(path)
    dag_id = unquote(page[1]) if page else params.get("dag_id")
    task_id = unquote(page[2]) if page and page[2] else params.get("task_id")
    return (dag_id, task_id) if dag_id and task_id else None
