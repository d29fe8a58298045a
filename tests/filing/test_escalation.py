"""An urgent bug that nobody answers. The first day of these tests is a Wednesday."""

from datetime import timedelta

import pytest

from tests.builders import DAY, HOUR, a_finding
from triage.model import Policy

ADA, DI = "ada@example.com", "di@example.com"
URGENT = a_finding(policy=Policy(tier=1, escalate_to=(DI,)))


def days_with_a_comment(desk, finding, days=9):
    desk.run(finding)
    found = []
    for day in range(1, days):
        desk.wait(DAY)
        found += [day] * len(desk.run(finding).writes)
    return found


@pytest.mark.parametrize(
    ("policy", "days"),
    [
        (Policy(tier=1), [1]),
        (Policy(tier=2), [5]),  # The weekend does not count.
        (Policy(tier=3), []),
        (Policy(tier=3, escalate_after=2 * DAY), [2]),
    ],
)
def test_it_is_escalated_once_after_its_working_days(desk, policy, days):
    assert days_with_a_comment(desk, a_finding(policy=policy)) == days


def test_it_is_a_needinfo_on_bmo_and_a_comment_elsewhere(any_desk):
    """`escalate_to` is added. The job starts a few minutes before the time that it filed at."""
    any_desk.run(URGENT)
    assert any_desk.bugs[1].cc == [ADA]
    any_desk.wait(DAY - timedelta(minutes=5))
    assert any_desk.actions(URGENT) == ["comment"]
    bug = any_desk.bugs[1]
    assert [flag.requestee for flag in bug.flags] == ([ADA] if any_desk.is_bmo else [])
    assert sorted(bug.cc) == [ADA, DI]
    assert any_desk.actions(recovered=[URGENT.title]) == ["resolve"]
    assert not bug.flags


@pytest.mark.parametrize(
    ("edit", "action"),
    [
        ({"comment": {"body": "On it."}}, "none"),
        ({"assigned_to": "bo@example.com"}, "none"),
        ({"priority": "High"}, "comment"),
    ],
)
def test_an_answer_prevents_it(desk, edit, action):
    desk.run(URGENT)
    desk.wait(HOUR)
    desk.person_edits(1, **edit)
    desk.wait(DAY)
    assert desk.actions(URGENT) == [action]


def test_a_refused_needinfo_leaves_the_comment_and_the_cc(desk):
    finding = a_finding(owner="noneedinfo@example.com", policy=URGENT.policy)
    assert days_with_a_comment(desk, finding, days=3) == [1]
    assert (desk.bugs[1].flags, DI in desk.bugs[1].cc) == ([], True)


def test_the_last_reply_is_handed_to_the_report(desk):
    desk.run(URGENT)
    desk.person_comments(1, "Waiting for the vendor.")
    assert desk.plan(URGENT).decisions[0].bug.last_reply == "Waiting for the vendor."
