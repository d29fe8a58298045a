"""What templates get to see of a finding. Text that the bug may not hold is not in it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from triage.filing.confidentiality import STAND_IN, Confidentiality
from triage.filing.markup import clean, shorten
from triage.filing.situation import News, Step
from triage.grouping import grouped
from triage.model import Blocked, Finding
from triage.templating import wording_in

MOST_RUNS = 5
MOST_DAGS = 8
MOST_TASKS_PER_DAG = 3
MOST_LOG_LINES = 40
LONGEST_LOG_LINE = 400


@dataclass(frozen=True, kw_only=True)
class RunView:
    id: str
    instances: int  # Above 1 for a mapped task.
    url: str


@dataclass(frozen=True, kw_only=True)
class BlockedDagView:
    id: str
    tasks: tuple[str, ...]  # The first few. Empty if the whole DAG is held up.
    more: int
    owners: tuple[str, ...]
    unconfirmed: bool


@dataclass(frozen=True, kw_only=True)
class BlocksView:
    task_count: int
    dag_count: int
    dags: tuple[BlockedDagView, ...]  # The worst hit, without confidential ones.
    more: int
    confidential: int


@dataclass(frozen=True, kw_only=True)
class FindingView:
    title: str
    scope: str
    kind: str
    owner: str
    since: datetime
    latest: datetime
    first_date: datetime  # Of its oldest run.
    last_success: datetime | None
    reason: str | None
    verdict: str
    paused: bool
    passing_again: bool
    tier: int | None
    url: str
    runs: tuple[RunView, ...]  # The newest few, oldest first.
    run_count: int
    cause_kind: str | None
    exception: str | None
    runbook: str | None
    log_is_withheld: bool
    cause_line: str
    excerpt: str
    notes: str
    blocks: BlocksView
    command: str | None
    needs_force: bool
    news: News | None
    new_runs: int
    earlier: int | None
    related: tuple[int, ...]


def view_of(step: Step, confidentiality: Confidentiality, *, may_quote: bool) -> FindingView:
    finding, cause = step.finding, step.finding.cause
    runs = _runs(finding)
    # A sensor's log is all about what it awaits.
    may_quote = may_quote and not any(map(confidentiality.names_a_dag, finding.awaits))

    def quoted(text: str) -> str:
        # Scrubbed before it is shortened, since half a name would not be recognised.
        return _abridge(confidentiality.quote(clean(text))) if may_quote else ""

    return FindingView(
        title=finding.title,
        scope=finding.subject.scope,
        kind=finding.kind,
        owner=finding.owner,
        since=finding.since,
        latest=finding.latest,
        first_date=min((each.logical_date for each in finding.occurrences), default=finding.since),
        last_success=finding.last_success,
        reason=finding.reason,
        verdict=_verdict(finding, confidentiality),
        paused=finding.paused,
        passing_again=finding.passing_again,
        tier=finding.policy.tier,
        url=finding.url,
        runs=tuple(runs[-MOST_RUNS:]),
        run_count=len(runs),
        cause_kind=cause.kind if cause else None,
        exception=cause.exception if cause else None,
        runbook=cause.runbook if cause else None,
        log_is_withheld=bool(cause and cause.line and not may_quote),
        cause_line=quoted(cause.line) if cause else "",
        excerpt=quoted(cause.excerpt) if cause else "",
        notes=quoted(finding.notes),
        blocks=blocks_view(finding.blocks, confidentiality),
        command=finding.command,
        needs_force=finding.policy.needs_force,
        news=step.news,
        new_runs=step.new_runs,
        earlier=step.earlier,
        related=step.related,
    )


def blocks_view(blocks: Iterable[Blocked], confidentiality: Confidentiality) -> BlocksView:
    by_dag: dict[str, dict[str | None, Blocked]] = defaultdict(dict)
    for blocked in blocks:
        by_dag[blocked.dag_id][blocked.task_id] = blocked
    public = [dag_id for dag_id in by_dag if not confidentiality.names_a_dag(dag_id)]
    public.sort(key=lambda dag_id: -len(by_dag[dag_id]))
    return BlocksView(
        task_count=sum(task_id is not None for tasks in by_dag.values() for task_id in tasks),
        dag_count=len(by_dag),
        dags=tuple(
            _dag_view(list(by_dag[d].values()), confidentiality) for d in public[:MOST_DAGS]
        ),
        more=len(public[MOST_DAGS:]),
        confidential=len(by_dag) - len(public),
    )


def _dag_view(blocks: list[Blocked], confidentiality: Confidentiality) -> BlockedDagView:
    tasks = [each.task_id for each in blocks if each.task_id]
    # A sensor is often named after the task that it awaits.
    telling = {
        b.task_id for b in blocks if any(confidentiality.names_a_dag(dag) for dag, _ in b.via)
    }
    shown = [t for t in tasks if t not in telling and confidentiality.scrub(t) == t][
        :MOST_TASKS_PER_DAG
    ]
    return BlockedDagView(
        id=blocks[0].dag_id,
        tasks=tuple(shown),
        more=len(tasks) - len(shown),
        owners=tuple(dict.fromkeys(each.owner for each in blocks if each.owner))[:3],
        unconfirmed=all(each.unconfirmed for each in blocks),
    )


def _runs(finding: Finding) -> list[RunView]:
    by_run = grouped(finding.occurrences, lambda each: each.run_id)
    return [RunView(id=run, instances=len(each), url=each[0].url) for run, each in by_run.items()]


def _verdict(finding: Finding, confidentiality: Confidentiality) -> str:
    """A verdict on a confidential DAG names tasks that nothing else could recognise."""
    if any(map(confidentiality.names_a_dag, (wording_in(None)(finding.verdict), *finding.awaits))):
        reason = f" ({finding.reason.replace('_', ' ')})" if finding.reason else ""
        return f"It involves {STAND_IN}{reason}, so the details are only in Airflow."
    return wording_in(None)(finding.verdict)


def _abridge(text: str) -> str:
    lines = [shorten(line, LONGEST_LOG_LINE) for line in text.strip("\n").split("\n")]
    if len(lines) > MOST_LOG_LINES:  # The error is usually at the end.
        head = MOST_LOG_LINES // 4
        lines[head : head - MOST_LOG_LINES + 1] = ["[...]"]
    return "\n".join(lines)
