"""Findings and diagnoses for tests. Each builder takes any field of what it builds."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from urllib.parse import quote

from triage.model import (
    Blocked,
    Cause,
    Diagnosis,
    Finding,
    Gap,
    Incident,
    Message,
    Occurrence,
    Subject,
)

NOW = datetime(2026, 12, 30, 9, tzinfo=UTC)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
AIRFLOW = "https://airflow.example.com"


def a_message(text):
    """A message that says exactly this."""
    return Message("filing.error", error=text)


def a_cause(line="KeyError: 'country'", **fields):
    """Its fingerprint and exception follow from the line."""
    defaults = {
        "kind": "code",
        "excerpt": f'Traceback (most recent call last):\n  File "etl.py", line 7, in load\n{line}',
        "exception": line.partition(":")[0] if ":" in line else None,
        "fingerprint": "1:" + sha256(line.encode(errors="replace")).hexdigest()[:12],
    }
    return Cause(line=line, **defaults | fields)


def an_occurrence(at=NOW - HOUR, **fields):
    """A scheduled run that is dated on the hour in which it failed."""
    date = fields.get("logical_date", at.replace(minute=0, second=0, microsecond=0))
    run_id = fields.get("run_id", f"scheduled__{date.isoformat()}")
    url = f"{AIRFLOW}/log?dag_run_id={quote(run_id, errors='replace')}"
    defaults = {
        "run_id": run_id,
        "logical_date": date,
        "state": "failed",
        "try_number": 1,
        "url": url,
    }
    return Occurrence(at=at, **defaults | fields)


def a_blocked(title="rollup.wait_for_load", owner="bo@example.com", **fields):
    dag_id, _, task_id = title.partition(".")
    return Blocked(dag_id=dag_id, task_id=task_id or None, owner=owner, **fields)


def a_subject(title="ingest.load"):
    return Subject("task", *title.split(".", 1))


def a_finding(title="ingest.load", *, failed=(NOW - HOUR,), **fields):
    """A task that failed once at each of the `failed` times. Pass `subject` for other scopes."""
    for name in ("verdict", "withheld", "advice"):
        if isinstance(fields.get(name), str):
            fields[name] = a_message(fields[name])
    subject = fields.pop("subject", None) or a_subject(title)
    occurrences = fields.pop("occurrences", tuple(map(an_occurrence, failed)))
    defaults = {
        "kind": "failed",
        "owner": "ada@example.com",
        "dag_id": None if subject.scope in ("file", "platform") else subject.name,
        "since": min((each.at for each in occurrences), default=NOW - HOUR),
        "cause": a_cause(),
        "url": f"{AIRFLOW}/dags/{quote(subject.name)}/grid?task_id={quote(subject.task_id)}",
    }
    return Finding(subject=subject, occurrences=occurrences, **defaults | fields)


def an_incident(*findings, **fields):
    """Give its `members`, and not these findings, to the diagnosis."""
    defaults = {
        "id": "1a2b3c4d",
        "cause": findings[0].cause,
        "evidence": Message("incident.together"),
        "command": "triage clear --incident 1a2b3c4d",
    }
    fields = defaults | fields
    return Incident(members=tuple(replace(f, incident=fields["id"]) for f in findings), **fields)


def a_diagnosis(*findings, now=NOW, **fields):
    confidential = {each.dag_id for each in findings if each.policy.confidential and each.dag_id}
    fields["confidential_dags"] = frozenset({*confidential, *fields.get("confidential_dags", ())})
    fields["gaps"] = tuple(Gap(g) if isinstance(g, str) else g for g in fields.get("gaps", ()))
    return Diagnosis(now=now, findings=findings, **fields)
