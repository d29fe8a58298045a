"""Which Airflow a bug belongs to, whose records are trusted, and who may read them."""

import pytest

from tests.builders import AIRFLOW, DAY, a_cause, a_finding
from tests.filing.desk import SECURE, Desk, say
from triage.errors import LoginError
from triage.model import Policy

LOAD, SUM = a_finding(), a_finding("rollup.sum")
SECRET = a_finding("private_pay.calc", policy=Policy(confidential=True))
INSIDE, STAGING = "http://airflow-webserver:8080", "https://staging.example.com"


def production(**airflow):
    desk = Desk(airflow=airflow or {"url": AIRFLOW})
    desk.run(LOAD)
    desk.wait(DAY)
    return desk


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"url": AIRFLOW}, {"url": STAGING}),
        ({"url": AIRFLOW}, {"url": f"{AIRFLOW}/staging"}),
        ({"url": INSIDE, "public_url": AIRFLOW}, {"url": INSIDE, "public_url": STAGING}),
        ({"url": INSIDE, "public_url": AIRFLOW}, {"url": STAGING, "public_url": AIRFLOW}),
        ({"url": INSIDE, "public_url": AIRFLOW}, {"url": INSIDE}),
    ],
)
def test_staging_with_the_default_name_writes_nothing_and_names_the_setting(ours, theirs):
    desk = production(**ours)
    desk.configure(airflow=theirs)
    for findings in ([SUM], [a_finding(cause=a_cause("OSError: full"))], []):
        done = desk.run(*findings, recovered=["ingest.load"])
        assert "airflow.name: staging" in say(done.problems[0])
    assert len(desk.site.writes) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"url": AIRFLOW}, {"url": "http://Airflow.example.com/dags/ingest/grid"}),
        ({"url": INSIDE}, {"url": INSIDE, "public_url": AIRFLOW}),
        ({"url": INSIDE, "public_url": AIRFLOW}, {"url": AIRFLOW}),
        ({"url": AIRFLOW}, {"url": "https://new.example.com", "name": "airflow"}),
        ({"url": AIRFLOW, "name": "prod"}, {"url": "https://new.example.com", "name": "prod"}),
    ],
)
def test_the_same_airflow_keeps_its_bugs(before, after):
    """A name that is set follows it to any address."""
    desk = production(**before)
    desk.configure(airflow=after)
    assert desk.actions(recovered=["ingest.load"]) == ["resolve"]


def test_staging_with_its_own_name_files_its_own_bugs():
    desk = production()
    desk.configure(airflow={"url": STAGING, "name": "staging"})
    done = desk.run(LOAD)
    assert (done.decisions[0].bug.id, done.problems, done.warnings) == (2, (), ())


def test_a_new_name_does_not_orphan_bugs_in_silence():
    desk = production()
    desk.configure(airflow={"url": AIRFLOW, "name": "prod"})
    assert 'airflow.name was "airflow"' in say(desk.plan().warnings[0])


@pytest.mark.parametrize(("key", "sees_restricted"), [(None, False), ("key-human", True)])
def test_a_reader_needs_no_key_of_the_bots(any_desk, key, sees_restricted):
    """A restricted bug that they cannot see is not said to be missing. They can write nothing."""
    any_desk.run(LOAD, SECRET)
    any_desk.configure(bugzilla={"api_key": key})
    any_desk.only_reads = True
    plan = any_desk.plan(LOAD, SECRET, SUM)
    public, secret, _ = plan.decisions
    assert (public.bug.id, public.action, plan.problems) == (1, "none", ())
    assert secret.why.name == ("no_news" if sees_restricted else "may_be_hidden")
    with pytest.raises(LoginError):
        any_desk.apply(plan)


def test_a_reader_who_gives_their_own_login_is_told_whose_it_should_be(desk):
    desk.run(LOAD)
    desk.configure(bugzilla={"login": "human@example.com", "api_key": "key-human"})
    assert "filed by bot@example.com" in say(desk.plan(LOAD).warnings[0])


def test_a_lifted_restriction_is_warned_of(any_desk):
    """The warning does not name the DAG, and the bug hears no more of it."""
    any_desk.run(SECRET)
    assert not any_desk.plan(SECRET).warnings
    any_desk.person_edits(1, groups={"remove": [SECURE]})
    (warning,) = map(say, any_desk.run(SECRET).warnings)
    assert f"taken the group {SECURE} off bug 1" in warning
    assert ("private" in warning, len(any_desk.said(1))) == (False, 1)


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize("key", ["", "key-human"])
def test_commands_that_read_work_with_the_readers_own_key_or_none(
    world, airflow, standin, triage, monkeypatch, key
):
    world.dag("ingest", owner="ada@example.com").task("load")
    world.breaks("ingest.load")
    world.play()
    assert triage("run").status == 0
    monkeypatch.setenv("TRIAGE_BUGZILLA__API_KEY", key)
    for command in (["report"], ["explain", "ingest", "load"]):
        result = triage(*command)
        assert (result.status, "show_bug.cgi?id=1" in result.out) == (0, True)
    assert triage("audit").status == 0
    assert triage("run").status != 0


@pytest.mark.parametrize("major", [3])
def test_the_command_tells_a_name_that_is_set_from_the_default(world, airflow, standin, triage):
    world.dag("ingest", owner="ada@example.com").task("load")
    world.breaks("ingest.load")
    world.play()
    triage("run", yaml="airflow: {public_url: 'https://old.example.com'}")
    moved = triage("run", yaml="airflow: {public_url: 'https://new.example.com'}")
    assert (moved.status, "airflow.name" in moved.err) == (1, True)
    named = triage("run", yaml="airflow: {public_url: 'https://new.example.com', name: airflow}")
    assert (named.status, len(standin.writes)) == (0, 1)
