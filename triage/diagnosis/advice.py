"""The next step for a finding whose root has no advice of its own."""

from dataclasses import replace

from triage.diagnosis.steps import Root
from triage.model import Finding, Message
from triage.snapshot.deployment import Deployment


def with_advice(deployment: Deployment, finding: Finding, lead: Root) -> Finding:
    """Also say whether a clear helps, so that no command is given that would fail or do nothing."""
    if finding.task_id and (what := deployment.what_is_gone(finding.subject.name, finding.task_id)):
        return replace(
            finding,
            reason=finding.reason or "no_longer_exists",
            verdict=finding.verdict or Message("next_step.no_longer_exists", what=what),
            advice=Message("next_step.gone", what=what, blocks=bool(finding.blocks)),
            clear_helps=False,
        )
    if lead.advice:
        return replace(finding, advice=lead.advice, clear_helps=lead.clear_helps)
    clear_helps = lead.clear_helps and finding.kind != "stuck"
    return replace(finding, advice=_usual_advice(finding), clear_helps=clear_helps)


def _usual_advice(finding: Finding) -> Message:
    cause = finding.cause
    if finding.kind != "failed":
        return Message(f"next_step.{finding.kind}", passing_again=finding.passing_again)
    if finding.passing_again:
        return Message("next_step.passing_again", paused=finding.paused)
    return Message(
        "next_step.failed",
        kind=cause.kind if cause and cause.fingerprint else "unknown",
        is_transient=bool(cause and cause.is_transient),
        was_cleared=any(occurrence.was_cleared for occurrence in finding.occurrences),
        paused=finding.paused,
    )
