"""`triage clear`: re-run a task, and everything in any DAG that depends on it."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from triage import bugzilla, filing
from triage.airflow.clearing import abilities_of
from triage.airflow.client import Airflow
from triage.airflow.connect import connect
from triage.bugzilla import Bugzilla
from triage.clearing.plan import ClearPlan, make_plan
from triage.clearing.request import ClearRequest, choose_runs
from triage.clearing.result import ClearResult, carry_out
from triage.clearing.starts import find_all_roots
from triage.cli import console
from triage.cli.options import Config, Lookback, PlainFormat, StuckAfter, TextOrJson
from triage.durations import parse_duration
from triage.errors import LimitError, ServerError, TriageError, UsageError
from triage.model import Message, RecordedRuns, Subject
from triage.reporting.bugs import BugWording
from triage.reporting.clearing import extent, render_preview, render_result, result_json
from triage.settings import Settings
from triage.settings.sources import require
from triage.snapshot.deployment import Deployment
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.names import find_task
from triage.templating import wording_in

_WAIT_LIMIT = "2h"


def _flag(name: str, summary: str) -> Any:
    return typer.Option(name, help=summary)


def clear(
    dag: Annotated[str | None, typer.Argument(help="The DAG, or `dag.task`.")] = None,
    task: Annotated[str | None, typer.Argument(help="The task.")] = None,
    bug: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Clear what this bug records, and comment on it."),
    ] = None,
    run: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN_ID", help="This run, even if it succeeded. May be repeated."),
    ] = None,
    date: Annotated[
        list[str] | None,
        typer.Option("--date", metavar="DATE", help="The runs of this day or time, in UTC."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Every run from this logical date on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Every run up to this logical date.")
    ] = None,
    no_recursive: Annotated[bool, _flag("--no-recursive", "Stay in the task's DAG.")] = False,
    no_downstream: Annotated[bool, _flag("--no-downstream", "Only the task itself.")] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Stop at the preview.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    force: Annotated[bool, _flag("--force", "Also record_only and no_triage DAGs.")] = False,
    wait: Annotated[
        bool, _flag("--wait", "Try the root before other DAGs, then wait until all is green.")
    ] = False,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help=f"The limit of --wait. [default: {_WAIT_LIMIT}]"),
    ] = None,
    form: TextOrJson = PlainFormat.text,
    lookback: Lookback = None,
    stuck_after: StuckAfter = None,
    config: Config = None,
) -> None:
    """Re-run a fixed task, and all that depends on it in any DAG."""
    chosen = choose_runs(run or [], date or [], since, until)
    if (bug is None) == (dag is None):
        raise UsageError("give either a DAG and a task, or --bug N")
    if bug and chosen:
        raise UsageError("--bug clears the runs that the bug records; to choose, name the task")
    wait_for = _wait_limit(timeout, wait=wait)
    settings = console.begin(config, lookback=lookback, stuck_after=stuck_after)
    require(settings, "airflow", "url")
    request = ClearRequest(
        chosen=chosen,
        downstream=not no_downstream,
        recursive=not no_recursive,
        force=force,
        wait=wait,
    )
    # People share the site's settings, but not the bot's key.
    uses_bugzilla = bug or (settings.bugzilla.url and settings.bugzilla.api_key)
    # Stopping on SIGTERM as on Ctrl-C still reports what was cleared.
    with ExitStack() as stack, console.on_sigterm():
        try:
            with console.progress("Connecting"):
                tracker = stack.enter_context(bugzilla.connect(settings)) if uses_bugzilla else None
                airflow = stack.enter_context(connect(settings))
                result, title = _plan(airflow, tracker, settings, request, bug, dag or "", task)
        except KeyboardInterrupt:
            raise TriageError("interrupted before anything was cleared") from None
        plan, is_json = result.plan, form is PlainFormat.json
        preview = render_preview(plan, title, settings)
        if not is_json:
            console.emit(preview)
        must_ask = bool(plan.to_clear) and not yes and not dry_run
        cannot_ask = must_ask and not console.is_interactive()
        if must_ask and not cannot_ask and not _agrees(plan, preview if is_json else ""):
            result = result.with_error(Message("clear.refused"))
        elif not dry_run and not cannot_ask:
            with console.progress("Clearing") if wait_for is None else ExitStack():
                result = carry_out(airflow, settings, result, wait_for)
        if tracker and bug:
            result = _tell_bug(tracker, bug, result, settings)
    if is_json:
        console.emit(result_json(result, settings))
    elif plan.to_clear or (result.wait and plan.left_alone):
        console.emit(render_result(result, airflow.links, settings))
    if cannot_ask:
        raise UsageError("there is no terminal to ask on; give --yes to clear, or --dry-run")
    console.finish(list(map(wording_in(settings.templates), result.problems)))


def _wait_limit(timeout: str | None, *, wait: bool) -> timedelta | None:
    if timeout is not None and not wait:
        raise UsageError("--timeout is the limit of --wait, so it needs that too")
    try:
        return parse_duration(_WAIT_LIMIT if timeout is None else timeout) if wait else None
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None


def _plan(
    airflow: Airflow,
    tracker: Bugzilla | None,
    settings: Settings,
    request: ClearRequest,
    bug: int | None,
    dag: str,
    task: str | None,
) -> tuple[ClearResult, str]:
    """Return the plan, as a result in which nothing is done yet, and the preview's title."""
    fetcher = Fetcher(airflow, settings)
    recorded: tuple[RecordedRuns, ...] = ()
    errors = []
    if tracker and bug:
        recorded, title = filing.recorded_in(tracker, bug, settings), f"Bug {bug}"
        request = replace(request, subjects=tuple(r.subject for r in recorded), recorded=recorded)
    else:
        subject = Subject("task", *fetcher.evaluate(lambda seen: find_task(seen, dag, task)))
        request, title = replace(request, subjects=(subject,)), subject.title
        try:
            if tracker and not request.chosen:
                recorded = filing.read_known_bugs(
                    tracker, settings, datetime.now(UTC)
                ).recorded_runs
        except (ServerError, LimitError) as error:  # The recent runs can do without it.
            errors.append(Message("clear.records_unreadable", error=str(error)))
    airflow.http.restart_deadline()
    diagnosed = fetcher.evaluate(lambda seen: find_all_roots(Deployment(seen, settings, recorded)))
    plan = fetcher.evaluate(lambda _: make_plan(diagnosed, request, abilities_of(airflow)))
    where = f"Airflow {airflow.version} at {airflow.links.base}"
    return ClearResult(plan=plan, errors=tuple(errors)), f"{title}, on {where}"


def _agrees(plan: ClearPlan, preview: str) -> bool:
    console.say(preview)
    try:
        return console.confirm(f"Clear {extent(plan.to_clear)}?")
    except KeyboardInterrupt:
        return False


def _tell_bug(tracker: Bugzilla, bug: int, result: ClearResult, settings: Settings) -> ClearResult:
    cleared = [(*ti.key.task, ti.key.run_id) for ti in result.cleared]
    confidential, wording = result.plan.confidential_dags, BugWording(settings)
    try:
        told = filing.comment_cleared(tracker, bug, cleared, confidential, settings, wording)
    except TriageError as error:
        return result.with_error(Message("clear.no_comment", bug=bug, error=str(error)))
    return replace(result, commented_on=bug if told else None)
