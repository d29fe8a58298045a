"""Bugzilla's part in `triage clear --bug`."""

import pytest

from tests.builders import a_cause, a_finding
from tests.filing import faults
from triage.errors import UsageError
from triage.filing import comment_cleared, recorded_in
from triage.filing.cleared import Cleared
from triage.filing.confidentiality import Confidentiality
from triage.model import Policy

LOAD = a_finding()
CLEARED = [
    ("ingest", "load", "manual__1"),
    ("private_pay", "net_salaries", "manual__1"),
    ("rollup", "wait_for_private_pay", "manual__1"),
]


def tell(desk):
    with desk.connect() as bugzilla:
        cleared, hiding = Cleared(instances=CLEARED), Confidentiality({"private_pay"})
        return comment_cleared(bugzilla, 1, cleared, hiding, desk.settings, desk.wording)


def test_a_closed_bug_still_says_what_to_clear(any_desk):
    """People mark it FIXED first."""
    any_desk.run(LOAD)
    recorded_runs = any_desk.known().recorded_runs
    any_desk.person_resolves(1)
    with any_desk.connect() as bugzilla:
        assert recorded_in(bugzilla, 1, any_desk.settings) == recorded_runs != ()


@pytest.mark.parametrize(("bug_id", "words"), [(1, "has no record"), (2, "has no bug 2")])
def test_a_bug_with_nothing_to_clear(desk, bug_id, words):
    """It is a usage error that says why."""
    desk.person_files("Airflow task ingest.load failed")
    with desk.connect() as bugzilla, pytest.raises(UsageError, match=words):
        recorded_in(bugzilla, bug_id, desk.settings)


def test_a_clear_is_told_once_for_each_failure(any_desk):
    """Through a lost reply too. The bug is still the bot's to resolve."""
    any_desk.run(LOAD)
    any_desk.handle = faults.once(any_desk.site.handle, faults.lost_reply)
    assert [tell(any_desk), tell(any_desk), len(any_desk.said(1))] == [True, False, 2]
    any_desk.run(a_finding(cause=a_cause("OSError: full")))
    assert tell(any_desk)
    assert any_desk.actions(recovered=["ingest.load"]) == ["resolve"]


@pytest.mark.parametrize("is_confidential", [False, True])
def test_confidential_dags_are_named_only_in_confidential_bugs(desk, is_confidential):
    """Elsewhere they are counted."""
    desk.run(a_finding(policy=Policy(confidential=is_confidential)))
    tell(desk)
    text = desk.said(1)[1]
    assert "3 task instances" in text
    assert ("private_pay" in text, "salaries" in text) == (is_confidential, is_confidential)
