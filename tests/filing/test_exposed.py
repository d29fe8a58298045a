"""Bugs that were filed before their DAG became confidential."""

from dataclasses import replace

import httpx
import pytest

from tests.builders import DAY, a_cause, a_finding
from tests.filing.desk import SECURE, Desk, say
from triage.model import Policy

PUBLIC = a_finding("merger.value", owner="di@example.com")
SECRET = replace(PUBLIC, policy=Policy(confidential=True), cause=a_cause("KeyError: row 4711"))


def test_its_bug_is_restricted_and_lives_on(any_desk):
    """Somebody who only followed the bug could still read it from the CC list."""
    desk = any_desk
    desk.configure(bugzilla={"notify": "cc"})
    desk.run(PUBLIC)
    desk.person_edits(1, cc={"add": ["cy@example.com"]})
    assert not desk.run(SECRET).problems
    (bug,) = desk.bugs.values()
    assert (bug.groups, bug.cc) == ([SECURE], ["di@example.com"])
    assert not desk.plan(SECRET).writes
    desk.wait(DAY)
    desk.run(recovered=[SECRET.title], confidential_dags={"merger"})
    assert not desk.bugs[1].is_open


def test_its_wontfix_holds(desk):
    desk.run(PUBLIC)
    desk.person_resolves(1, "WONTFIX")
    desk.run(replace(PUBLIC, policy=SECRET.policy))
    assert [(bug.groups, bug.resolution) for bug in desk.bugs.values()] == [([SECURE], "WONTFIX")]


def test_it_is_restricted_although_the_dag_is_green(desk):
    desk.run(PUBLIC)
    desk.run(recovered=[PUBLIC.title])
    desk.run(confidential_dags={"merger"})
    assert (desk.bugs[1].groups, desk.bugs[1].resolution) == ([SECURE], "WORKSFORME")


@pytest.mark.parametrize(("flavour", "kept"), [("stock52", set()), ("bmo", {"other-secure"})])
def test_no_other_group_lets_more_people_in(flavour, kept):
    desk = Desk(flavour, bugzilla={"groups": "other-secure"})
    desk.site.users["bot@example.com"].groups.append("other-secure")
    desk.run(PUBLIC)
    desk.run(SECRET)
    assert set(desk.bugs[1].groups) == {SECURE, *kept}


def test_if_bugzilla_refuses_the_run_says_so_and_files_a_restricted_bug(desk):
    desk.run(PUBLIC)
    refusal = httpx.Response(401, json={"error": True, "code": 115, "message": "You may not."})
    desk.handle = lambda r: refusal if r.method == "PUT" else desk.site.handle(r)
    done = desk.run(SECRET)
    assert "could not restrict bug 1" in say(done.problems[0])
    assert (len(desk.said(1)), desk.bugs[2].groups) == (1, [SECURE])


def test_a_bug_that_public_dags_share_is_left_to_people(desk):
    others = [a_finding(f"dag_{number}.load", incident="i1") for number in range(2)]
    desk.run(replace(PUBLIC, incident="i1"), *others)
    done = desk.run(SECRET, *others)
    assert [bug.groups for bug in desk.bugs.values()] == [[], [SECURE]]
    assert say(done.warnings[0]).startswith("Bug 1 names a DAG that has become confidential")


def test_a_bug_whose_dag_only_resembles_a_confidential_one_stays_public(desk):
    desk.run(a_finding("merger_news.load"))
    desk.person_resolves(1, "INVALID")
    assert not desk.run(confidential_dags={"merger"}).writes
