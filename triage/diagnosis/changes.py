"""Finds what differs between a task's last success and its first failure."""

import json
import re
from dataclasses import replace

from triage.airflow.facts import DagRun, TaskInstance
from triage.model import Changes, DagVersion
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import RunsBetween
from triage.snapshot.snapshot import Unreadable, for_each

_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:[0-2]\d|3[01])"
_DATE = re.compile(
    rf"(?:19|20)\d\d(?:[-/_.]?{_MONTH}[-/_.]?{_DAY}|[-/]{_MONTH}(?!\d))"
    r"(?:[T _/-]?[0-2]\d(?:[:_-]?[0-5]\d){0,2}(?!\d)(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?)?"
    r"(?:_[A-Za-z0-9]{8}\b)?"  # Airflow 3 ends some run ids with random letters.
    r"|(?i:datetime|date)\((?:19|20)\d\d(?:, \d{1,6}){2,6}"
    r"|(?i:year|month|day|hour)=\d{1,4}"
    r"|\b1[5-9]\d{8}(?:\d{3})?\b"  # Seconds or milliseconds since 1970.
    r"| at 0x[0-9a-f]{6,16}"  # An object's address, which differs in every process.
)
_RUN_TYPE = re.compile(r"(?:scheduled|manual|backfill|(?:asset|dataset)_triggered)__")
_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,59}")
# Where a commit's page begins on GitHub, GitLab and Bitbucket, and how each compares two.
_COMPARISONS = {"/tree/": "/compare/{good}...{bad}", "/src/": "/branches/compare/{bad}%0D{good}"}


def changes_between(
    deployment: Deployment, good: TaskInstance | DagRun, bad: TaskInstance | DagRun
) -> Changes | None:
    """Return None if Airflow keeps nothing to compare."""
    last_good, first_bad = for_each([good, bad], lambda fact: _version(deployment, fact))
    fields = _differing_fields(deployment, good, bad)
    if not (last_good and first_bad):
        return None if fields is None else Changes(fields=fields)
    return Changes(
        last_good=last_good,
        first_bad=first_bad,
        compare_url=_compare_url(last_good, first_bad),
        fields=fields or (),
    )


def _version(deployment: Deployment, fact: TaskInstance | DagRun) -> DagVersion | None:
    """Only the run knows its commit. A version's commit moves on while its DAG keeps its shape."""
    version = fact.version
    if version is None or version.commit is None:
        return version
    if isinstance(fact, DagRun):
        run: DagRun | None = fact
    else:
        date = fact.logical_date
        try:
            deployment.ask(RunsBetween(fact.key.dag_id, date, date))  # One request for all roots.
            run = deployment.run(fact.run)
        except Unreadable:
            return None
    commit = (run and run.commit) or version.commit
    url = version.url if version.url and version.url.startswith(("https://", "http://")) else None
    return replace(version, commit=commit, url=url and url.replace(version.commit, commit))


def _compare_url(good: DagVersion, bad: DagVersion) -> str | None:
    if not (good.commit and bad.commit and bad.url) or good.commit == bad.commit:
        return None
    for page, comparison in _COMPARISONS.items():
        repository, found, _ = bad.url.partition(page + bad.commit)
        if found:
            return repository + comparison.format(good=good.commit, bad=bad.commit)
    return None


def _differing_fields(
    deployment: Deployment, good: TaskInstance | DagRun, bad: TaskInstance | DagRun
) -> tuple[str, ...] | None:
    if isinstance(good, DagRun) or isinstance(bad, DagRun) or not (good.rendered and bad.rendered):
        return None
    # The names go into public bugs, so they must be ones that the operator's class declares.
    task = deployment.tasks(bad.key.dag_id).get(bad.key.task_id)
    names = filter(_FIELD_NAME.fullmatch, task.template_fields if task else ())
    return tuple(
        name
        for name in sorted(names)
        if _without_dates(good.rendered.get(name)) != _without_dates(bad.rendered.get(name))
    )


def _without_dates(value: object) -> str:
    return _RUN_TYPE.sub("", _DATE.sub("", json.dumps(value, sort_keys=True)))
