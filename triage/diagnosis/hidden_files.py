"""Marks a diagnosis as partial when Airflow hides some import errors from the account."""

from dataclasses import replace

from triage.model import Diagnosis, Gap
from triage.text import plural


def with_hidden_files(diagnosis: Diagnosis, count: int) -> Diagnosis:
    """A broken file that is no longer listed may be a hidden one, so it does not count as gone."""
    if not count:
        return diagnosis
    gap = Gap(
        f"Airflow hides {plural(count, 'import error')} from this account: "
        "`triage doctor` names the permission that it lacks"
    )
    recoveries = diagnosis.recoveries
    unsure = {s for s, found in recoveries.items() if s.scope == "file" and found.seen != "imports"}
    return replace(
        diagnosis,
        gaps=(*diagnosis.gaps, gap),
        uncertain=diagnosis.uncertain | unsure,
        recoveries={
            subject: found for subject, found in recoveries.items() if subject not in unsure
        },
    )
