"""`triage audit`: what will go wrong, before it does."""

from contextlib import ExitStack

from triage.cli import console
from triage.cli.options import Config, PlainFormat, TextOrJson
from triage.cli.status import finish


def audit(form: TextOrJson = PlainFormat.text, config: Config = None) -> None:
    """Show what is set up to go wrong, before it does."""
    from triage.airflow.connect import connect
    from triage.cli.job import open_bugzilla
    from triage.diagnosis.audit import audit_airflow, unreachable_owners
    from triage.filing import account_for
    from triage.reporting.audit import render_audit
    from triage.snapshot.survey import Survey

    settings = console.begin(config)
    with ExitStack() as stack, console.progress("Connecting"):
        tracker = open_bugzilla(settings, stack) if settings.bugzilla.url else None
        survey = Survey(stack.enter_context(connect(settings)), settings)
        found = survey.settle(lambda snapshot: audit_airflow(snapshot, settings))
        working = tracker.accounts if tracker else set
        owners = unreachable_owners(found.owners, lambda o: account_for(o, settings), working)
    risks = [*found.risks, *owners]
    console.emit(render_audit(risks, form, settings, complete=not found.gaps))
    finish(found.gaps)
