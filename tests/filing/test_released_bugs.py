"""Bugs that the first release filed live on, with nothing filed twice and no WONTFIX forgotten."""

import pytest

from tests.filing import released
from tests.filing.desk import say
from tests.filing.released import bug_of
from tests.filing.with_airflow import pass_days, run


def written(done):
    """Return each write's action, and the first DAG that it is about."""
    return {(w.action, w.subjects[0].name if w.subjects else w.summary) for w in done.writes}


def test_the_upgrade_files_only_what_was_waiting():
    """The duplicate's owner is added to its target, and the WONTFIX gets its exact cause."""
    desk, world = released.load()
    overflow = bug_of(desk, "more problems")
    done = run(desk, world)
    assert (done.problems, done.warnings) == ((), ())
    assert written(done) == {
        ("file", "flood_1"),
        ("comment", "duplicate"),
        ("comment", "wontfix"),
        ("resolve", overflow.summary),
    }
    assert "ada@example.com" in bug_of(desk, "export share").cc
    assert not run(desk, world).writes


def test_their_lives_go_on():
    """A latecomer joins the outage, decisions hold, and all are resolved when Airflow is green."""
    desk, world = released.load()
    run(desk, world)
    count, outage = len(desk.bugs), bug_of(desk, "outage")
    world.dag("late", owner="bo@example.com").task("load")
    world.breaks("late.load", released.REFUSED)
    pass_days(desk, world, 2)
    done = run(desk, world)
    bugs = {decision.subject.name: decision.bug for decision in done.decisions}
    assert (len(desk.bugs), bugs["late"].id) == (count, outage.id)
    resolutions = [bugs[name].resolution for name in ("wontfix", "invalid", "fixed")]
    assert resolutions == ["WONTFIX", "INVALID", ""]

    world.mend()
    world.import_errors.clear()
    world.clear([each for each in world.instances if each.state == "failed"])
    for _ in range(2):
        pass_days(desk, world, 8)
        run(desk, world)
    still_open = {bug.id for bug in desk.bugs.values() if bug.is_open}
    assert still_open == {bug_of(desk, "export share").id, bug_of(desk, " fixed.").id}

    world.breaks("wontfix.load", released.ERRORS["wontfix"])
    world.breaks("invalid.load", released.ERRORS["invalid"])
    pass_days(desk, world, 1)
    assert written(run(desk, world)) == {("file", "invalid")}


@pytest.mark.parametrize("has_upgraded", [True, False])
def test_a_wontfix_on_429_does_not_cover_401(has_upgraded):
    """The first release gave both one fingerprint. The 401 may come before the first new run."""
    desk, world = released.load()
    if has_upgraded:
        run(desk, world)
    world.breaks("wontfix.load", released.ERRORS["wontfix"].replace("429", "401"))
    pass_days(desk, world, 1)
    assert ("file", "wontfix") in written(run(desk, world))


def test_a_wontfix_whose_own_runs_are_gone_tells_its_owner_what_it_now_covers():
    desk, world = released.load()
    world.runs.clear()
    world.breaks("wontfix.load", released.ERRORS["wontfix"].replace("429", "401"))
    pass_days(desk, world, 1)
    run(desk, world)
    bug = bug_of(desk, " wontfix.")
    assert (bug.resolution, "ada@example.com" in (bug.assigned_to, *bug.cc)) == ("WONTFIX", True)
    assert "status 401" in desk.said(bug.id)[-1] and "reopen" in desk.said(bug.id)[-1]


def test_a_wontfix_whose_fingerprint_says_it_all_gets_no_comment():
    desk, world = released.load()
    desk.person_resolves((bug := bug_of(desk, " still_open.")).id, "WONTFIX")
    pass_days(desk, world, 1)
    said = desk.said(bug.id)
    assert "still_open" not in {dag_id for _, dag_id in written(run(desk, world))}
    assert desk.said(bug.id) == said


def test_staging_is_told_from_production_by_the_links_in_them():
    desk, world = released.load()
    desk.configure(airflow={"url": "https://staging.example.com"})
    done = run(desk, world)
    assert (done.writes, "airflow.name" in say(done.problems[0])) == ((), True)
