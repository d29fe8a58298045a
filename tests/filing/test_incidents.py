"""Findings in several DAGs that have one cause."""

import random
from dataclasses import replace

import pytest

from tests.builders import DAY, HOUR, NOW, a_cause, a_finding
from tests.filing.desk import SECURE, Desk
from triage.model import Policy

ADA, BO, CY, DI = (f"{name}@example.com" for name in ("ada", "bo", "cy", "di"))
PASSWORD = a_cause("OperationalError: password authentication failed", kind="permission")


def members(*owners, failed=(NOW - HOUR,)):
    return [
        a_finding(f"dag_{n}.load", owner=owner, cause=PASSWORD, incident="i1", failed=failed)
        for n, owner in enumerate(owners or (ADA, BO, CY))
    ]


def titles(findings):
    return [finding.title for finding in findings]


@pytest.mark.parametrize(("owners", "assignee"), [({}, ADA), ({"airflow": DI}, DI)])
def test_an_incident_is_one_bug_with_every_owner_on_cc(any_desk, owners, assignee):
    """It goes to whoever runs Airflow, or else to the owner of its worst finding."""
    any_desk.configure(owners=owners)
    assert any_desk.actions(*members()) == ["file"] * 3
    (bug,) = any_desk.bugs.values()
    assert (bug.assigned_to, set(bug.cc)) == (assignee, {ADA, BO, CY, assignee})
    assert [runs.incident for runs in any_desk.known().recorded_runs] == ["i1"] * 3


def test_a_latecomer_joins(desk):
    """Its owner is added, but not one who has left the bug."""
    desk.run(*members())
    desk.person_edits(1, cc={"remove": [BO]})
    assert desk.actions(*members(ADA, BO, CY, DI, BO))[3:] == ["comment"] * 2
    assert (len(desk.bugs), sorted(desk.bugs[1].cc)) == (1, [ADA, CY, DI])


def test_members_that_have_their_own_bugs_are_linked(desk):
    early = [replace(each, incident=None) for each in members(ADA, BO)]
    desk.run(*early)
    assert desk.actions(*members()) == ["comment", "comment", "file"]
    assert all("bug 3" in desk.said(number)[-1] for number in (1, 2))
    assert all(f"bug {number}" in desk.said(3)[0] for number in (1, 2))
    assert sorted(desk.bugs[3].cc) == [ADA, BO, CY]


def test_nothing_more_is_filed_if_every_member_has_a_bug(desk):
    desk.run(*(replace(each, incident=None) for each in members()))
    assert desk.actions(*members()) == ["none", "comment", "comment"]
    assert "bug 1" in desk.said(3)[-1]


def test_two_dags_with_one_cause_point_to_each_other(any_desk):
    one, other = (replace(each, incident=None) for each in members(ADA, BO))
    pair = (
        replace(one, same_cause_as=(other.subject,)),
        replace(other, same_cause_as=(one.subject,)),
    )
    assert any_desk.actions(*pair) == ["file", "file"]
    assert ("bug 2" in any_desk.said(1)[1], "bug 1" in any_desk.said(2)[0]) == (True, True)
    assert len(any_desk.site.writes) == 3


@pytest.mark.parametrize("change", [{"failed": [NOW - HOUR, NOW + DAY]}, {"cause": a_cause()}])
def test_a_member_that_leaves_gets_its_own_bug(desk, change):
    """The incident's bug is resolved without it."""
    *others, _ = members()
    desk.run(*members())
    desk.wait(DAY)
    left = a_finding("dag_2.load", owner=CY, **{"cause": PASSWORD} | change)
    done = desk.run(left, recovered=titles(others))
    assert [(write.action, write.bug_id) for write in done.writes] == [("file", 2), ("resolve", 1)]
    assert (desk.bugs[2].assigned_to, "bug 2" in desk.said(1)[-1]) == (CY, True)
    assert desk.actions(left) == ["none"]


def test_the_last_member_to_be_cleared_stays(desk):
    """It has not failed again, so it is no new problem."""
    *others, last = members()
    desk.run(*members())
    desk.wait(DAY)
    assert not desk.run(replace(last, incident=None), recovered=titles(others)).writes


def test_an_incident_that_returns_is_reopened(desk):
    """One task that fails alone after it gets its own bug."""
    desk.run(*members())
    assert desk.actions(recovered=titles(members())) == ["resolve"] * 3
    desk.wait(DAY)
    again = members(ADA, BO, CY, DI, failed=[desk.now])
    assert desk.plan(replace(again[0], incident=None)).writes[0].action == "file"
    assert desk.actions(*again) == ["reopen"] * 4
    assert len(desk.bugs) == 1


def test_what_people_decided_of_an_incident_holds_for_latecomers(desk):
    desk.run(*members())
    target = desk.person_files("Rotate the password")
    desk.person_resolves(1, "DUPLICATE", dupe_of=target)
    assert {d.bug.id for d in desk.run(*members(ADA, BO, CY, DI)).decisions} == {target}
    desk.person_resolves(target, "WONTFIX")
    desk.wait(DAY)
    assert desk.actions(*members(ADA, BO, CY, DI, DI, failed=[desk.now])) == ["none"] * 5


def test_a_confidential_member_gets_a_restricted_bug_that_stays_with_its_owner():
    desk = Desk(owners={"airflow": DI})
    secret = a_finding("private_pay.calc", incident="i1", policy=Policy(confidential=True))
    desk.run(*members(BO, CY), secret)
    public, restricted = desk.bugs.values()
    assert (public.groups, sorted(public.cc)) == ([], [BO, CY, DI])
    assert (restricted.groups, restricted.cc) == ([SECURE], [ADA])
    assert "private_pay" not in desk.said(1)[0]


def test_an_incident_of_fourteen_hundred_tasks_is_one_write(desk):
    rng = random.Random(0)
    words = [rng.randbytes(4).hex() for _ in range(200)]
    findings = [
        a_finding(
            f"bqetl_{words[n // 10]}.{'_'.join(rng.sample(words, 4))}__v1",
            owner=f"{words[n // 20]}@example.com",
            failed=[NOW - rng.random() * DAY],
            cause=PASSWORD,
            incident="i1",
        )
        for n in range(1400)
    ]
    assert [write.action for write in desk.run(*findings).writes] == ["file"]
    assert len(desk.known().recorded_runs) == 1400
