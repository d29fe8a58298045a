"""A small Airflow in which things break, get fixed and are cleared at random."""

from dataclasses import dataclass, field, replace

from tests.builders import DAY, a_blocked, a_cause, a_diagnosis, a_finding, an_occurrence
from tests.filing.desk import incidents_of
from triage.grouping import grouped
from triage.model import Cause, Policy, Recovery

SECRET_DAG = "private_payroll"
SECRETS = (SECRET_DAG, "pay_salaries", "treasurer@example.com")
LOG_TEXT = "row 4711"
CAUSES = [
    a_cause(f"KeyError: {LOG_TEXT}"),
    a_cause(f"ValueError: {LOG_TEXT} of {SECRET_DAG}.pay_salaries", kind="data"),
    a_cause(f"Forbidden: {LOG_TEXT}", kind="permission"),
    None,
]
OUTAGE = a_cause(f"ConnectionError: {LOG_TEXT}", kind="infrastructure")
OWNERS = {
    "ingest.load": "ada@example.com",
    "ingest.load_more": "ada@example.com",
    "ingest.check": "bo@example.com",
    "rollup.load": "bo@example.com",
    f"rollup.wait_for_{SECRET_DAG}": "bo@example.com",
    "export.send": "ghost@example.com",
    "search.index": "cy@example.com",
    "mail.digest": "airflow",
    f"{SECRET_DAG}.pay_salaries": "treasurer@example.com",
}
TIERS = {"ingest.load": 1, "search.index": 2}


@dataclass
class Task:
    title: str
    is_broken: bool = False
    is_paused: bool = False
    flakiness: float = 0
    cause: Cause | None = None  # Of its latest failure.
    red: list = field(default_factory=list)
    left_behind: list = field(default_factory=list)
    successes: list = field(default_factory=list)
    cleared: dict = field(default_factory=dict)  # When each run, by its date, turned green.

    @property
    def last_success(self):
        return max(self.successes, default=None)

    def failure(self, now):
        return {"began": now, "cause": self.cause, "previous_success": self.last_success}


class Fleet:
    def __init__(self, rng):
        self.rng = rng
        self.tasks = {title: Task(title) for title in OWNERS}
        rng.choice(list(self.tasks.values())).flakiness = 0.4

    def run_schedule(self, now):
        outage = self.rng.random() < 0.04
        for task in self.tasks.values():
            if self.rng.random() < 0.05:
                task.is_broken, task.cause = True, self.rng.choice(CAUSES)
            if task.is_paused:
                continue
            if outage:
                task.cause = OUTAGE
            if outage or task.is_broken or self.rng.random() < task.flakiness:
                task.red.append(an_occurrence(now, **task.failure(now)))
            else:
                task.successes.append(now)

    def owners_work(self, now):
        for task in self.tasks.values():
            if self.rng.random() < 0.25:
                task.is_broken = False
            if self.rng.random() < (0.3 if task.is_paused else 0.01):
                task.is_paused = not task.is_paused
            if self.rng.random() < (0.1 if task.is_broken else 0.4):
                self.clear(task, now, whole=self.rng.random() < 0.8)

    def clear(self, task, now, *, whole=True):
        if task.is_broken:
            again = {"at": now, "was_cleared": True, **task.failure(now)}
            task.red = [replace(each, try_number=each.try_number + 1, **again) for each in task.red]
        elif task.red or task.left_behind:
            task.left_behind = [] if whole else task.left_behind + task.red
            task.cleared |= {each.logical_date: now for each in task.red}
            task.red = []
            task.successes.append(now)

    def mend_everything(self, now):
        for task in self.tasks.values():
            task.is_broken = False
            self.clear(task, now)

    def diagnose(self, now, recorded_runs, *, complete=True):
        by_title = grouped(recorded_runs, lambda recorded: recorded.subject.title)
        findings, recoveries = [], {}
        for title, task in self.tasks.items():
            recorded = by_title[title]
            if finding := _finding(task, recorded, now):
                findings.append(finding)
            elif recorded:
                at = max(when for date, when in task.cleared.items() if _covers(recorded, date))
                recoveries[recorded[0].subject] = Recovery(seen="succeeded", at=at)
        findings = _with_incidents(findings, by_title)
        unread = [] if complete else [r.subject for r in recorded_runs if self.rng.random() < 0.5]
        return a_diagnosis(
            *findings,
            now=now,
            incidents=incidents_of(findings),
            recoveries=recoveries,
            confidential_dags={SECRET_DAG},
            uncertain=frozenset(unread),
        )


def _covers(recorded, date):
    return any(runs.covers(date) for runs in recorded)


def _with_incidents(findings, recorded):
    """Three public DAGs with the outage's cause are an incident, until it has only one left."""
    hit = [each for each in findings if each.cause == OUTAGE and not each.policy.confidential]
    is_open = any(runs.incident for each in hit for runs in recorded[each.title])
    if len({each.dag_id for each in hit}) < (2 if is_open else 3):
        return findings
    return [replace(each, incident="outage") if each in hit else each for each in findings]


def _finding(task, recorded, now):
    def in_view(occurrences):
        return tuple(
            each
            for each in occurrences
            if now - each.at <= 7 * DAY or _covers(recorded, each.logical_date)
        )

    red, left_behind = in_view(task.red), in_view(task.left_behind)
    if not red and not left_behind:
        return None
    return a_finding(
        task.title,
        owner=OWNERS[task.title],
        kind="failed" if red else "needs_clearing",
        occurrences=red or left_behind,
        cause=red[-1].cause if red else None,
        blocks=(a_blocked(f"{SECRET_DAG}.pay_salaries", SECRETS[2]), a_blocked("report.wait")),
        policy=Policy(confidential=task.title.startswith(SECRET_DAG), tier=TIERS.get(task.title)),
        last_success=task.last_success,
        passing_again=bool(red and task.last_success and task.last_success > red[-1].at),
        paused=task.is_paused,
        notes=f"Ask {SECRETS[2]} about {LOG_TEXT}.",
    )
