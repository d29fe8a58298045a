"""The cap on new bugs, the overflow bug and outages."""

from dataclasses import replace

from tests.builders import DAY, a_cause, a_finding
from tests.filing.desk import SECURE, Desk
from triage.bugzilla import LONGEST_COMMENT
from triage.model import Policy

DOWN = a_cause("ConnectionError: the warehouse is down", kind="infrastructure")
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


def test_the_overflow_bug_only_counts_confidential_dags():
    """Its record has no trace of them either."""
    desk = Desk(max_new_bugs=1)
    desk.run(*many(1), SECRET)
    assert "1 in confidential DAGs" in desk.said(2)[0]
    assert desk.said(2)[0].endswith(" waiting=c)")


def test_five_dags_with_one_infrastructure_cause_are_an_outage(desk):
    """Four are not, and neither are five with the same error in their code."""
    assert len(desk.plan(*many(4, cause=DOWN)).writes) == 4
    assert len(desk.plan(*many(5)).writes) == 5
    assert desk.actions(*many(5, cause=DOWN)) == ["file"] * 5
    (bug,) = desk.bugs.values()
    assert bug.summary.startswith("Airflow outage: 5 DAGs")
    assert (bug.assigned_to, bug.cc) == ("nobody@example.com", ["ada@example.com"])


def test_a_latecomer_joins_the_outage(desk):
    """Its owner is added, but not one who has left the bug."""
    desk.run(*many(5, cause=DOWN))
    desk.person_edits(1, cc={"remove": ["ada@example.com"]})
    late = [
        a_finding(f"late.{name}", cause=DOWN, owner=f"{name}@example.com") for name in ["ada", "bo"]
    ]
    assert desk.actions(*late) == ["comment"] * 2
    assert desk.bugs[1].cc == ["bo@example.com"]


def test_a_tasks_next_problem_is_not_the_outages(desk):
    """Another cause during the outage, or the same one alone after it, goes to the owner."""
    hit = many(5, cause=DOWN)
    desk.run(*hit)
    assert desk.actions(replace(hit[0], cause=a_cause()), *hit[1:])[0] == "file"
    desk.person_resolves(1)
    desk.wait(DAY)
    assert desk.actions(a_finding("dag_1.task", cause=DOWN, failed=[desk.now])) == ["file"]


def test_an_outage_that_returns_is_reopened(desk):
    """It was resolved when all its tasks had recovered."""
    desk.run(*many(5, cause=DOWN))
    assert desk.actions(recovered=[each.title for each in many(5)]) == ["resolve"] * 5
    desk.wait(DAY)
    assert desk.actions(*many(5, cause=DOWN, failed=[desk.now])) == ["reopen"] * 5
    assert len(desk.bugs) == 1


def test_a_confidential_dag_in_an_outage_gets_a_restricted_bug(desk):
    """It counts towards the five, and the public bug has only that count."""
    desk.run(*many(4, cause=DOWN), replace(SECRET, cause=DOWN))
    assert [bug.groups for bug in desk.bugs.values()] == [[], [SECURE]]
    assert "private_pay" not in desk.said(1)[0]
    assert "1 DAG of them cannot be listed here" in desk.said(1)[0]


def test_more_tasks_than_one_record_holds(desk):
    """The rest follow in comments in the same run, as the plan showed."""
    findings = [a_finding(f"ingest.{'x' * 240}_{number}") for number in range(130)]
    plan = desk.plan(*findings)
    done = desk.apply(plan)
    assert [w.action for w in done.writes] == [w.action for w in plan.writes]
    assert len(desk.bugs) == 1 < len(desk.said(1))
    assert max(map(len, desk.said(1))) <= LONGEST_COMMENT
    assert len(desk.known().recorded_runs) == len(findings)


def test_the_overflow_bug_stays_open_if_a_bug_that_it_promised_fails():
    """That problem still has no other place."""
    desk = Desk(max_new_bugs=1)
    findings = [*many(1), a_finding(policy=Policy(component="Nowhere"))]
    desk.run(*findings)
    assert desk.run(*findings).problems
    assert desk.bugs[2].is_open
