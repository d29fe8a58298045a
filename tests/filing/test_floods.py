"""The cap on new bugs, and the overflow bug."""

import random

from tests.builders import DAY, a_finding
from tests.filing.desk import SECURE, Desk
from triage.bugzilla import LONGEST_COMMENT
from triage.filing import apply
from triage.filing.plan import draft
from triage.model import Policy

SECRET = a_finding("private_pay.calc", policy=Policy(confidential=True))


def many(count, **fields):
    return [a_finding(f"dag_{number}.task", **fields) for number in range(count)]


def test_the_rest_wait_in_one_overflow_bug():
    """Later runs file them, worst first, and then resolve it."""
    desk = Desk(max_new_bugs=2)
    done = desk.run(*many(5))
    assert [each.status for each in done.decisions] == ["new"] * 2 + ["not_filed"] * 3
    assert not done.problems
    assert all(f"dag_{number}.task" in desk.said(3)[0] for number in (2, 3, 4))
    assert [write.action for write in desk.run(*many(5)).writes] == ["file", "file"]
    assert [write.action for write in desk.run(*many(5)).writes] == ["file", "resolve"]
    assert len(desk.bugs) == 6


def test_the_overflow_bug_hears_of_newcomers():
    """There is still only one."""
    desk = Desk(max_new_bugs=1)
    desk.run(*many(3))
    assert [(w.action, w.bug_id) for w in desk.run(*many(4)).writes][1:] == [("comment", 2)]


def test_a_narrowed_run_leaves_the_overflow_bug_open():
    """It cannot tell that the others have their bugs."""
    desk = Desk(max_new_bugs=1)
    desk.run(*many(3))
    desk.run(*many(3), selected=lambda dag_id, owner: dag_id == "dag_1")
    assert desk.bugs[2].is_open


def test_two_runs_at_once_keep_to_one_cap():
    """The loser of each race does not go on to the next groups."""
    desk = Desk(max_new_bugs=2)
    for plan in [desk.plan(*many(5)) for _ in range(2)]:
        assert not desk.apply(plan).problems
    assert len(desk.site.writes) == 3


def test_confidential_findings_wait_in_an_overflow_bug_of_their_own():
    desk = Desk(max_new_bugs=1)
    desk.run(*many(2), SECRET)
    assert [bug.groups for bug in desk.bugs.values()] == [[], [], [SECURE]]
    assert ["private_pay" in desk.said(number)[0] for number in (2, 3)] == [False, True]


def test_three_hundred_one_off_failures_are_all_filed():
    """Those that wait are looked up after they have left the window, and their owner is told."""
    desk, findings = Desk(max_new_bugs=100), many(300)
    desk.run(*findings)
    overflow = desk.bugs[101]
    assert overflow.cc == ["ada@example.com"]
    for _ in range(2):
        assert overflow.is_open
        desk.wait(10 * DAY)
        looked_up = {runs.subject for runs in desk.known().recorded_runs}
        desk.run(*(finding for finding in findings if finding.subject in looked_up))
    assert (len(desk.bugs), overflow.is_open) == (301, False)


def test_closing_the_overflow_bug_loses_nothing():
    desk = Desk(max_new_bugs=1)
    desk.run(*many(3))
    desk.person_resolves(2, "WONTFIX")
    desk.wait(60 * DAY)
    assert len(desk.known().recorded_runs) == 3
    assert [write.action for write in desk.run(*many(3)).writes] == ["file"]
    desk.wait(DAY)
    assert len(desk.known().recorded_runs) == 3


def test_a_closed_overflow_bug_does_not_stand_for_the_next_flood():
    """The task that waited in it had turned green before its turn came."""
    desk = Desk(max_new_bugs=1)
    desk.run(*many(2))
    desk.person_resolves(1)
    desk.person_resolves(2)
    desk.wait(60 * DAY)
    desk.run(*many(2, failed=[desk.now]))
    assert "dag_1.task" in desk.said(4)[0]
    assert desk.bugs[4].summary == desk.bugs[2].summary


def test_more_tasks_than_one_record_holds(desk):
    """The rest follow in comments in the same run, as the plan showed."""
    rng = random.Random(0)
    findings = [a_finding(f"ingest.{rng.randbytes(120).hex()}") for _ in range(300)]
    plan = desk.plan(*findings)
    done = desk.apply(plan)
    assert [w.action for w in done.writes] == [w.action for w in plan.writes]
    assert len(desk.bugs) == 1 < len(desk.said(1))
    assert max(map(len, desk.said(1))) <= LONGEST_COMMENT
    assert len(desk.known().recorded_runs) == len(findings)


def test_the_plan_is_drafted_a_few_times_however_many_bugs_are_written(monkeypatch):
    desk, drafts = Desk(max_new_bugs=30), []
    desk.run(*many(30))
    monkeypatch.setattr(apply, "draft", lambda context: drafts.append(1) or draft(context))
    assert len(desk.run(recovered=[each.title for each in many(30)]).writes) == 30
    assert len(drafts) == 2


def test_the_overflow_bug_stays_open_if_a_bug_that_it_promised_fails():
    """That problem still has no other place."""
    desk = Desk(max_new_bugs=1)
    findings = [*many(1), a_finding(policy=Policy(component="Nowhere"))]
    desk.run(*findings)
    assert desk.run(*findings).problems
    assert desk.bugs[2].is_open
