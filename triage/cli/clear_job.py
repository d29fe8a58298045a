"""The steps of `triage clear`: plan, show, ask, clear, and tell the bug."""

import signal
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from triage import filing
from triage.airflow.clearing import abilities_of
from triage.airflow.client import Airflow
from triage.airflow.connect import connect
from triage.bugzilla import Bugzilla
from triage.clearing.apply import Clearer
from triage.clearing.outcome import Outcome
from triage.clearing.plan import Plan, make_plan
from triage.clearing.request import Request
from triage.clearing.starts import Trouble
from triage.clearing.waiting import clear_and_wait
from triage.cli import console
from triage.cli.job import open_bugzilla
from triage.cli.status import finish
from triage.errors import LimitError, ServerError, TriageError, UsageError
from triage.model import RecordedRuns, Subject
from triage.reporting.clearing import extent, outcome_json, render_preview, render_result
from triage.settings import Settings
from triage.settings.sources import require
from triage.snapshot.deployment import Deployment
from triage.snapshot.names import find_task
from triage.snapshot.survey import Survey

Named = int | tuple[str, str | None]  # A bug, or a DAG and a task as they were typed.


@dataclass(frozen=True, kw_only=True)
class Manner:
    dry_run: bool
    yes: bool
    limit: timedelta
    as_json: bool


def do_clear(settings: Settings, named: Named, request: Request, manner: Manner) -> NoReturn:
    require(settings, "airflow", "url")
    bug = named if isinstance(named, int) else None
    # People share the site's settings, but not the bot's key.
    has_bugzilla = settings.bugzilla.url and settings.bugzilla.api_key
    with ExitStack() as stack:
        # Stopping on SIGTERM as on Ctrl-C still reports what was cleared.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)
        try:
            with console.progress("Connecting"):
                tracker = open_bugzilla(settings, stack) if bug or has_bugzilla else None
                airflow = stack.enter_context(connect(settings))
                plan, title = _plan(airflow, tracker, settings, named, request)
        except KeyboardInterrupt:
            raise TriageError("interrupted before anything was cleared") from None
        preview = render_preview(plan, title, settings)
        if not manner.as_json:
            console.emit(preview)
        outcome = Outcome(plan=plan)
        must_ask = bool(plan.to_clear) and not manner.yes and not manner.dry_run
        cannot_ask = must_ask and not (sys.stdin and sys.stdin.isatty())
        if not manner.dry_run and not cannot_ask:
            if must_ask and not _agrees(plan, preview if manner.as_json else ""):
                outcome = replace(outcome, errors=("the answer was not yes",))
            else:
                outcome = _carry_out(
                    airflow, settings, plan, manner.limit if request.wait else None
                )
        if tracker and bug:
            outcome = _tell_bug(tracker, bug, outcome, settings)
    if manner.as_json:
        console.emit(outcome_json(outcome))
    elif plan.to_clear or (outcome.ending and outcome.plan.left_alone):
        console.emit(render_result(outcome, airflow.links, settings))
    if cannot_ask:
        raise UsageError("there is no terminal to ask on; give --yes to clear, or --dry-run")
    finish(outcome.problems)


def _plan(
    airflow: Airflow, tracker: Bugzilla | None, settings: Settings, named: Named, request: Request
) -> tuple[Plan, str]:
    survey = Survey(airflow, settings)
    gaps: tuple[str, ...] = ()
    if isinstance(named, int):
        assert tracker
        recorded_runs = filing.recorded_in(tracker, named, settings)
        subjects = tuple(watch.subject for watch in recorded_runs)
        request, title = replace(request, subjects=subjects, recorded=recorded_runs), f"Bug {named}"
    else:
        subject = Subject("task", *survey.settle(lambda seen: find_task(seen, *named)))
        recorded_runs, gaps = _open_records(None if request.choice else tracker, settings)
        request, title = replace(request, subjects=(subject,)), subject.title
    airflow.http.restart_deadline()
    trouble = survey.settle(lambda seen: Trouble.of(Deployment(seen, settings, recorded_runs)))
    plan = survey.settle(lambda _: make_plan(trouble, request, abilities_of(airflow)))
    where = f"Airflow {airflow.version} at {airflow.links.base}"
    return replace(plan, gaps=gaps + plan.gaps), f"{title}, on {where}"


def _open_records(
    tracker: Bugzilla | None, settings: Settings
) -> tuple[tuple[RecordedRuns, ...], tuple[str, ...]]:
    """What open bugs record, or why that is not known. The recent runs can do without it."""
    try:
        now = datetime.now(UTC)
        return filing.read_known_bugs(tracker, settings, now).recorded_runs if tracker else (), ()
    except (ServerError, LimitError) as error:
        return (), (f"older runs that only a bug records were not looked for: {error}",)


def _agrees(plan: Plan, preview: str) -> bool:
    question = f"{preview}\nClear {extent(plan.to_clear)}? [y/N] "
    print(console.inert(question), end="", file=sys.stderr, flush=True)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except KeyboardInterrupt:
        return False


def _carry_out(
    airflow: Airflow, settings: Settings, plan: Plan, limit: timedelta | None
) -> Outcome:
    clearer = Clearer(airflow, settings, plan)
    outcome = Outcome(plan=plan, went_ahead=True)
    try:
        if limit is None:
            with console.progress("Clearing"):
                clearer.clear(plan.to_clear)
        elif plan.fates:
            ending = clear_and_wait(airflow, settings, plan, clearer, limit)
            outcome = replace(outcome, ending=ending)
    except (TriageError, KeyboardInterrupt) as error:
        why = str(error) or "interrupted"
        outcome = replace(outcome, errors=(f"{why}; the same command finishes the job",))
    return replace(outcome, cleared=tuple(clearer.cleared))


def _tell_bug(tracker: Bugzilla, bug: int, outcome: Outcome, settings: Settings) -> Outcome:
    cleared = [(each.key.dag_id, each.key.task_id, each.key.run_id) for each in outcome.cleared]
    try:
        told = filing.comment_cleared(
            tracker, bug, cleared, outcome.plan.confidential_dags, settings
        )
    except TriageError as error:
        return replace(outcome, errors=(*outcome.errors, f"bug {bug} got no comment: {error}"))
    return replace(outcome, commented_on=bug if told else None)
