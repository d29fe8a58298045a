"""`triage audit`: what will go wrong, before it does."""

from contextlib import ExitStack

from triage import bugzilla
from triage.airflow.connect import connect
from triage.cli import console
from triage.cli.options import Config, PlainFormat, TextOrJson
from triage.diagnosis.audit import audit_airflow, unreachable_owners
from triage.filing import account_for
from triage.reporting.audit import render_audit
from triage.snapshot.fetcher import Fetcher


def audit(form: TextOrJson = PlainFormat.text, config: Config = None) -> None:
    """Show what is set up to go wrong, before it does."""
    settings = console.begin(config)
    with ExitStack() as stack, console.progress("Connecting"):
        tracker = stack.enter_context(bugzilla.connect_to_read(settings))
        fetcher = Fetcher(stack.enter_context(connect(settings)), settings)
        found = fetcher.evaluate(lambda snapshot: audit_airflow(snapshot, settings))
        working = tracker.accounts if tracker else set
        owners = unreachable_owners(found.owners, lambda o: account_for(o, settings), working)
    console.emit(render_audit([*found.risks, *owners], form, settings, complete=not found.gaps))
    console.finish(dict.fromkeys(gap.error for gap in found.gaps))
