"""Wires `triage explain DAG TASK`."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from triage.airflow.connect import connect
from triage.cli import console
from triage.cli.start_up import warming_up
from triage.cli.status import finish
from triage.diagnosis.explain import Explanation, explain
from triage.errors import ServerError
from triage.model import Subject
from triage.settings import Settings
from triage.snapshot.survey import Survey

if TYPE_CHECKING:
    from triage.filing import BugSummary


def explain_task(
    settings: Settings, dag: str, task: str | None, run_id: str | None, form: str
) -> None:
    with console.progress("Connecting"), connect(settings) as airflow:
        survey = Survey(airflow, settings)
        with warming_up(lambda: _load_templates(settings)):
            found = survey.settle(lambda snapshot: explain(snapshot, settings, dag, task, run_id))
        bugs, problems = {}, list(found.gaps)
        try:
            bugs = _bugs(found, settings) if settings.bugzilla.url else {}
        except ServerError as error:
            problems.append(str(error))
    from triage.reporting.explanation import render_explanation

    console.emit(render_explanation(found, bugs, form, settings))
    finish(problems)


def _load_templates(settings: Settings) -> None:
    from triage.reporting.explanation import templates_in

    templates_in(settings.templates).compile("explain.txt.j2", "finding.txt.j2")


def _bugs(explanation: Explanation, settings: Settings) -> "dict[Subject, BugSummary]":
    from triage.cli.job import open_bugzilla
    from triage.filing import read_known_bugs

    with ExitStack() as stack:
        known = read_known_bugs(open_bugzilla(settings, stack), settings, explanation.now)
    subjects = [explanation.subject, *(trail.finding.subject for trail in explanation.trails)]
    return {subject: bug for subject in subjects if (bug := known.bug_for(subject))}
