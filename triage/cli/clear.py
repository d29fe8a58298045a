"""`triage clear`: re-run a task, and everything in any DAG that depends on it."""

import logging
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any

import typer

from triage import bugzilla
from triage.airflow.connect import connect
from triage.bugzilla import Bugzilla
from triage.clearing.plan import ClearPlan
from triage.clearing.request import ClearRequest, choose_runs
from triage.clearing.result import ClearResult, carry_out
from triage.cli import console
from triage.cli.clear_job import BugJob, ClearJob, IncidentJob, TaskJob
from triage.cli.clear_unattended import UnattendedJob
from triage.cli.options import Config, Lookback, PlainFormat, StuckAfter, TextOrJson
from triage.durations import parse_duration
from triage.errors import LimitError, ServerError, TriageError, UsageError
from triage.filing.watching import TIME_TO_DEPLOY
from triage.model import Message
from triage.reporting.clearing import (
    extent,
    render_preview,
    render_result,
    result_json,
    without_secrets,
)
from triage.reporting.selection import Selection
from triage.settings import Settings
from triage.settings.sources import require
from triage.templating import wording_in

log = logging.getLogger(__name__)

# With --wait, --fixed tries the root, clears the rest, and then tells the bug that all is green.
_ROUNDS = 3
_WAIT_LIMIT = "2h"


def _flag(name: str, summary: str) -> Any:
    return typer.Option(name, help=summary)


def clear(
    dag: Annotated[
        str | None, typer.Argument(help="The DAG, `dag.task`, or a link to it in Airflow.")
    ] = None,
    task: Annotated[str | None, typer.Argument(help="The task.")] = None,
    bug: Annotated[
        list[int] | None,
        typer.Option(metavar="N", min=1, help="This bug's red runs. May be repeated."),
    ] = None,
    incident: Annotated[
        str | None, typer.Option(metavar="ID", help="All that this incident left red.")
    ] = None,
    fixed: Annotated[
        bool, _flag("--fixed", "What FIXED bugs, and roots that are green again, left red.")
    ] = False,
    transient: Annotated[
        bool, _flag("--transient", "Tasks with retries that failed on a passing fault, once.")
    ] = False,
    only_dags: Annotated[
        list[str] | None,
        typer.Option("--dag", metavar="GLOB", help="Narrow --fixed and --transient to this DAG."),
    ] = None,
    owner: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Narrow them to this owner.")
    ] = None,
    deploy_time: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="How long --fixed gives a fix to arrive. [default: 1h]"
        ),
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
    resume: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Of the chosen runs, skip what has re-run since then."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Leave out this DAG or task. May be repeated."),
    ] = None,
    max_runs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Keep at most N of the root's runs in flight."),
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
    chosen = choose_runs(run or [], date or [], since, until, resume)
    unattended, is_json = fixed or transient, form is PlainFormat.json
    wait = wait or bool(max_runs and not unattended)  # Somebody has to start the next run.
    mistakes = {
        "give either a DAG and a task, or --bug N, --incident ID, --fixed or --transient": (
            [dag is not None, bool(bug), incident is not None, unattended].count(True) != 1
        ),
        "only a task's runs can be chosen by id or date; to choose, name the task": (
            chosen and dag is None
        ),
        "--dag and --owner narrow --fixed and --transient": (only_dags or owner) and not unattended,
        "--deploy-time goes with --fixed": deploy_time is not None and not fixed,
        "--fixed and --transient never use --force; name the task or the bug": unattended and force,
        "--fixed and --transient take several steps, so --wait has no JSON; call them again": (
            unattended and wait and is_json
        ),
        "--timeout is the limit of --wait, so it needs that too": timeout is not None and not wait,
    }
    if mistake := next((text for text, is_made in mistakes.items() if is_made), None):
        raise UsageError(mistake)
    wait_for = _duration("--timeout", _WAIT_LIMIT if timeout is None else timeout) if wait else None
    to_deploy = TIME_TO_DEPLOY if deploy_time is None else _duration("--deploy-time", deploy_time)
    settings = console.begin(config, lookback=lookback, stuck_after=stuck_after)
    require(settings, "airflow", "url")
    request = ClearRequest(
        chosen=chosen,
        downstream=not no_downstream,
        recursive=not no_recursive,
        force=force,
        wait=wait,
        exclude=tuple(exclude or ()),
        max_runs=max_runs,
        unattended=unattended,
    )
    # An unattended job's output goes to logs, which more people read than Airflow.
    is_public = unattended and yes and not (is_json or console.is_terminal())
    dialogue = _Dialogue(dry_run, yes, is_json, is_public, wait_for)
    # Stopping on SIGTERM as on Ctrl-C still reports what was cleared.
    with ExitStack() as stack, console.on_sigterm():
        try:
            with console.progress("Connecting"):
                tracker = _tracker(
                    settings, by_bug=bool(bug), fixed=fixed, writes=unattended and not dry_run
                )
                shared: dict[str, Any] = {
                    "tracker": stack.enter_context(tracker),
                    "airflow": stack.enter_context(connect(settings)),
                    "settings": settings,
                    "request": request,
                }
            job: ClearJob
            if unattended:
                job = UnattendedJob(
                    **shared,
                    fixed=fixed,
                    transient=transient,
                    time_to_deploy=to_deploy,
                    selection=Selection(settings, tuple(only_dags or ()), tuple(owner or ())),
                    is_public=is_public,
                )
            elif bug:
                job = BugJob(**shared, bugs=bug)
            elif incident is not None:
                job = IncidentJob(**shared, incident=incident)
            else:
                job = TaskJob(**shared, dag=dag or "", task=task, asks_first=dry_run or not yes)
            problems = dialogue.run(job)
        except KeyboardInterrupt:
            raise TriageError("interrupted; the same command finishes the job") from None
    console.finish(list(map(wording_in(settings.templates), problems)))


def _duration(flag: str, text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def _tracker(
    settings: Settings, *, by_bug: bool, fixed: bool, writes: bool
) -> AbstractContextManager[Bugzilla | None]:
    """People share the site's settings, but not the bot's key."""
    site = settings.bugzilla
    if writes and (fixed or (site.url and site.api_key)):
        return bugzilla.connect(settings)
    if by_bug or fixed:
        require(settings, "bugzilla", "url", "login")
    elif not (site.url and site.api_key):
        return nullcontext()
    return bugzilla.connect_to_read(settings)


@dataclass(frozen=True)
class _Dialogue:
    """Shows the preview, asks, clears, and says how it ended."""

    dry_run: bool
    yes: bool
    is_json: bool
    is_public: bool
    wait_for: timedelta | None

    def run(self, job: ClearJob) -> list[Message]:
        """Return why the job was not done whole."""
        problems: list[Message] = []
        for _ in range(_ROUNDS if job.request.unattended else 1):
            result = self._round(job)
            problems += result.problems
            wait = result.wait
            if not wait or wait.how == "timed_out" or not (wait.progress.green or wait.causes):
                break
        return list(dict.fromkeys(problems))

    def _round(self, job: ClearJob) -> ClearResult:
        settings, say = job.settings, wording_in(job.settings.templates)
        with console.progress("Reading Airflow"):
            result = job.plan()
        plan, airflow = result.plan, job.airflow
        title = f"{job.title}, on Airflow {airflow.version} at {airflow.links.base}"
        shown = self._shown(result, job).plan
        preview = render_preview(shown, title, settings, is_by_name=isinstance(job, TaskJob))
        self._emit(preview, job)
        if plan.refusals:
            raise UsageError("; ".join(map(say, plan.refusals)))
        must_ask = plan.writes and not self.yes and not self.dry_run
        cannot_ask = must_ask and not console.is_interactive()
        if must_ask and not cannot_ask and not _agrees(plan, preview if self.is_json else ""):
            result = result.with_error(Message("clear.refused"))
        elif not self.dry_run and not cannot_ask:
            if plan.resume and plan.to_clear:
                log.info("%s", say(Message("clear.how_to_resume", resume=plan.resume)))
            with console.progress("Clearing") if self.wait_for is None else nullcontext():
                result = carry_out(airflow, settings, result, self.wait_for)
        try:
            result = job.tell_bugs(result)
        except (ServerError, LimitError) as error:
            result = result.with_error(Message("clear.unreadable", error=str(error)))
        if self.is_json:
            console.emit(result_json(result, settings))
        elif plan.writes or result.news or result.commented_on or (result.wait and plan.left_alone):
            shown_result, is_green = self._shown(result, job), result.is_all_green
            self._emit(
                render_result(shown_result, airflow.links, settings, is_all_green=is_green), job
            )
        if cannot_ask:
            raise UsageError("there is no terminal to ask on; give --yes to clear, or --dry-run")
        return result

    def _shown(self, result: ClearResult, job: ClearJob) -> ClearResult:
        return without_secrets(result, job.confidentiality) if self.is_public else result

    def _emit(self, text: str, job: ClearJob) -> None:
        if not self.is_json:
            console.emit(job.confidentiality.scrub(text) if self.is_public else text)


def _agrees(plan: ClearPlan, preview: str) -> bool:
    console.say(preview)
    try:
        return console.confirm(f"Clear {extent(plan.to_clear)}?" if plan.to_clear else "Go ahead?")
    except KeyboardInterrupt:
        return False
