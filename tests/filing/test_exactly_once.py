"""Races, lost replies, lagging searches, kills and refusals."""

import random
from contextlib import suppress
from datetime import timedelta

import httpx
import pytest

from tests.builders import DAY, HOUR, NOW, a_cause, a_finding
from tests.filing import faults
from tests.filing.desk import Desk, say
from triage.errors import LoginError, TransientError
from triage.model import Policy

LOAD, SUM = a_finding(), a_finding("rollup.sum")
LAG = timedelta(minutes=5)
# Runs of the bot that file, comment, resolve and reopen.
LIFE = [
    ([LOAD], []),
    ([a_finding(cause=a_cause("ValueError: no"))], []),
    ([], ["ingest.load"]),
    ([a_finding(failed=[NOW + 2.5 * DAY])], []),
]
BOTH = pytest.mark.parametrize("flavour", ["stock52", "bmo"])


def contents(desk):
    return [
        (bug.summary, bug.status, bug.aliases, bug.assigned_to, desk.said(bug.id))
        for bug in desk.bugs.values()
    ]


def live(desk, run):
    for findings, recovered in LIFE:
        run(*findings, recovered=recovered)
        desk.wait(DAY)
    return [(write.method, write.path.partition("/bug")[2]) for write in desk.site.writes]


ONCE_EACH = [("POST", ""), ("POST", "/1/comment"), ("PUT", "/1"), ("PUT", "/1")]


@pytest.mark.parametrize(
    ("flavour", "fault"),
    [("bmo", each) for each in faults.FAULTS]
    + [("stock52", faults.reset), ("stock52", faults.lost_reply)],
)
def test_an_unclear_write_is_made_once(flavour, fault):
    """The bot looks before it tries again, and reports the write as made."""
    desk = Desk(flavour)

    def run(*findings, **fields):
        desk.handle = faults.once(desk.site.handle, fault)
        done = desk.run(*findings, **fields)
        assert (len(done.writes), done.problems) == (1, ())

    assert live(desk, run) == ONCE_EACH


@pytest.mark.parametrize("kill", [faults.killed_before, faults.killed_after])
def test_the_run_after_a_kill_finishes_the_job(desk, kill):
    """Each write carries its own record, so there is no half-way state."""

    def run(*findings, **fields):
        desk.handle = faults.once(desk.site.handle, kill)
        with suppress(faults.Killed):
            desk.run(*findings, **fields)
        desk.run(*findings, **fields)

    assert live(desk, run) == ONCE_EACH


@BOTH
def test_two_runs_that_planned_the_same_write_it_once(flavour):
    """The slower one finds it done."""
    desk = Desk(flavour)

    def run(*findings, **fields):
        plans = [desk.plan(*findings, **fields) for _ in range(2)]
        assert [len(desk.apply(plan).writes) for plan in plans] == [1, 0]

    assert live(desk, run) == ONCE_EACH


@BOTH
def test_a_lagging_search_repeats_nothing(flavour):
    """The second run does not see the first one's write until it asks for that bug."""
    desk = Desk(flavour)
    desk.site.search_lag = LAG

    def run(*findings, **fields):
        for _ in range(2):
            assert not desk.run(*findings, **fields).problems
            desk.wait(LAG / 5)

    assert live(desk, run) == ONCE_EACH


def test_a_lost_reply_on_a_lagging_site_is_not_retried():
    """Stock Bugzilla cannot show yet whether the comment was made, and the run says so."""
    desk = Desk("stock52")
    desk.run(LOAD)
    desk.wait(DAY)
    desk.site.search_lag = LAG
    desk.handle = faults.once(desk.site.handle, faults.lost_reply)
    (problem,) = map(say, desk.run(a_finding(paused=True)).problems)
    assert "whether the write was made" in problem
    assert len(desk.said(1)) == 2


def test_a_lost_reply_where_aliases_are_off(desk):
    """The bug is found by its record."""

    def dropping_the_alias(request, handle):
        handle(request)
        desk.bugs[1].aliases.clear()
        raise httpx.ReadTimeout("timed out")

    desk.handle = faults.once(desk.site.handle, dropping_the_alias)
    assert desk.actions(LOAD) == ["file"]
    assert len(desk.bugs) == 1


@BOTH
def test_with_a_tenth_of_requests_failing_the_bugs_are_the_same(flavour):
    """Reads and writes alike meet every kind of fault."""

    def history(rate, seed=0):
        desk = Desk(flavour)
        desk.handle = faults.sometimes(desk.site.handle, random.Random(seed), rate)
        others = [a_finding(f"dag_{number}.task") for number in range(3)]
        for findings, recovered in LIFE:
            assert not desk.run(*findings, *others, recovered=recovered).problems
            desk.wait(DAY)
        return contents(desk)

    sound = history(0)
    assert [history(0.1, seed) for seed in range(3)] == [sound] * 3


def test_an_alias_that_a_person_took_is_counted_up(desk):
    """Their bug is not about the task."""
    plan = desk.plan(LOAD)
    desk.person_files("Mine", alias=plan.writes[0].alias.upper())
    assert desk.apply(plan).decisions[0].bug.id == 2


def test_a_hidden_holder_of_the_alias_does_not_stop_filing(any_desk):
    """It may have been closed long ago. The run warns, and later runs find the new bug."""
    any_desk.run(LOAD)
    any_desk.person_resolves(1, groups={"add": ["other-secure"]}, is_creator_accessible=False)
    done = any_desk.run(LOAD, SUM)
    assert ([each.action for each in done.decisions], done.problems) == (["file", "file"], ())
    assert "hidden from the bot" in say(done.warnings[0])
    assert any_desk.actions(LOAD, SUM) == ["none", "none"]


def test_an_edit_after_the_plan_is_respected(desk):
    """The bug is read again just before the write."""
    desk.run(LOAD)
    plan = desk.plan(recovered=["ingest.load"])
    desk.person_resolves(1, "WONTFIX")
    assert not desk.apply(plan).writes


@BOTH
def test_an_edit_in_the_last_moment_is_put_back(flavour):
    """Bugzilla lets the bot overwrite it, but says that it did. The repair is retried."""
    desk = Desk(flavour)
    desk.run(LOAD)
    original = desk.person_files("The warehouse")

    def person_first(request, handle):
        desk.person_resolves(1, "DUPLICATE", dupe_of=original)
        desk.handle = faults.once(handle, faults.reset)
        return handle(request)

    desk.handle = faults.once(desk.site.handle, person_first)
    done = desk.run(recovered=["ingest.load"])
    assert (desk.bugs[1].resolution, desk.bugs[1].dupe_of) == ("DUPLICATE", original)
    assert (done.decisions[0].action, done.problems) == ("none", ())


def test_a_bug_restricted_or_opened_up_after_the_plan_is_judged_again():
    """What may be quoted depends on the bug at the time of writing."""
    desk = Desk(bugzilla={"groups": "data-secure"})
    desk.run(LOAD)
    plan = desk.plan(a_finding(cause=a_cause("ValueError: row 4711")))
    desk.person_edits(1, groups={"remove": ["data-secure"]})
    desk.apply(plan)
    assert ("4711" in plan.writes[0].body, "4711" in desk.said(1)[1]) == (True, False)


def test_one_failed_write_does_not_stop_the_others(desk):
    """The run says which failed and why."""
    done = desk.run(a_finding(policy=Policy(component="Nowhere")), SUM)
    assert [(each.action, each.status) for each in done.decisions] == [
        ("none", "not_filed"),
        ("file", "new"),
    ]
    (problem,) = map(say, done.problems)
    assert "ingest.load" in problem
    assert "Nowhere" in problem


def test_a_stop_is_obeyed_between_writes(desk):
    """What was not done is said."""
    done = desk.apply(desk.plan(LOAD, SUM), should_stop=lambda: bool(desk.bugs))
    assert [each.action for each in done.decisions] == ["file", "none"]
    assert [*map(say, done.problems)] == ["the run was told to stop, with 1 of its writes not made"]


def test_a_key_revoked_mid_run_stops_it_at_once(desk):
    """BMO blocks an address that keeps sending a wrong key."""
    plan = desk.plan(LOAD, SUM)
    desk.site.add_user("bot@example.com", disabled=True)
    asked = len(desk.site.requests)
    (problem,) = map(say, desk.apply(plan).problems)
    assert "refused bugzilla.api_key" in problem
    assert len(desk.site.requests) == asked + 1


def test_a_bugzilla_that_keeps_failing_is_left_alone(desk):
    """Ten bugs are not each tried to exhaustion."""
    plan = desk.plan(*(a_finding(f"dag_{number}.task") for number in range(10)))
    sound = desk.site.handle
    desk.handle = lambda r: faults.web_page(r, sound) if faults.is_write(r) else sound(r)
    done = desk.apply(plan)
    assert say(done.problems[-1]).endswith("keeps failing, with 7 of its writes not made")
    assert {each.status for each in done.decisions} == {"not_filed"}


def test_with_no_proof_of_login_or_no_whole_search_there_is_no_plan(any_desk):
    """Either would make filed bugs look missing."""
    any_desk.configure(bugzilla={"login": "human@example.com"})
    with pytest.raises(LoginError):
        any_desk.known()
    any_desk.configure()
    sound = any_desk.site.handle

    def searches_fail(request):
        is_search = b"commenter" in request.url.query + request.read()
        return faults.reset(request, sound) if is_search else sound(request)

    any_desk.handle = searches_fail
    with pytest.raises(TransientError):
        any_desk.known()


@pytest.mark.parametrize("flavour", ["bmo", pytest.param("stock52", marks=pytest.mark.slow)])
def test_two_hundred_open_bugs_take_few_requests(flavour):
    """So do a product full of other bugs, a declined bug and one that is fixed and not cleared."""
    desk = Desk(flavour, max_new_bugs=200)
    findings = [a_finding(f"dag_{number}.task") for number in range(200)]
    for write in desk.plan(*findings).writes:
        bug = desk.bugs[desk.person_files(write.summary, write.body, whiteboard="[airflow-triage]")]
        bug.creator = bug.comments[0].creator = "bot@example.com"
        bug.cc = list(write.recipients)
    for number in range(700):
        desk.person_files(f"Chart {number} fails to load")
    desk.person_resolves(1, "WONTFIX")
    desk.person_resolves(2)
    desk.wait(HOUR)
    desk.site.requests.clear()
    assert not desk.run(*findings).writes
    assert len(desk.site.requests) == 10


def test_a_bug_that_was_just_reopened_is_not_filed_anew(desk):
    """A lagging search still shows it as closed, and now for over a week."""
    desk.run(LOAD)
    desk.person_resolves(1)
    desk.wait(7 * DAY)
    desk.site.search_lag = LAG
    for _ in range(2):
        desk.run(a_finding(failed=[NOW + DAY]))
        desk.wait(LAG / 5)
    assert [bug.is_open for bug in desk.bugs.values()] == [True]
