"""Whole lives of bugs on a real server, which these tests write to.

Name a throwaway Bugzilla that has the stand-in's accounts and products with BUGZILLA_TEST_URL,
BUGZILLA_TEST_KEY_BOT and BUGZILLA_TEST_KEY_HUMAN, and run them with `-m e2e`.
"""

import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.builders import DAY, HOUR, a_blocked, a_cause, a_finding, a_subject
from tests.filing.desk import SECURE, Desk, settings_with
from triage.bugzilla import connect, connect_to_read
from triage.errors import LoginError
from triage.filing import comment_cleared, recorded_in
from triage.filing.cleared import Cleared
from triage.filing.confidentiality import Confidentiality
from triage.model import Policy, Recovery

URL = os.environ.get("BUGZILLA_TEST_URL", "")
pytestmark = [pytest.mark.e2e, pytest.mark.skipif(not URL, reason="BUGZILLA_TEST_URL is not set")]


class RealDesk(Desk):
    def __init__(self):
        self.dag = f"dag_{secrets.token_hex(4)}"  # The server keeps its bugs between tests.
        self.start = datetime.now(UTC)
        self.skipped = timedelta()
        self.configure()
        with self.connect() as bugzilla:
            self.is_bmo = bugzilla.api.is_bmo

    @property
    def now(self):
        return datetime.now(UTC) + self.skipped

    def wait(self, span):
        """Only the bot's clock moves, so each of its comments is at once that old."""
        self.skipped += span

    def configure(self, bugzilla=None, **settings):
        reach = {"url": URL, "api_key": os.environ["BUGZILLA_TEST_KEY_BOT"]}
        self.settings = settings_with(
            reach | (bugzilla or {}), airflow={"name": self.dag}, **settings
        )

    def connect(self):
        return (connect_to_read if self.only_reads else connect)(self.settings)

    def finding(self, task="load", hours=-1, **fields):
        return a_finding(f"{self.dag}.{task}", failed=[self.start + hours * HOUR], **fields)

    def member(self, number, owner, **fields):
        title, failed = f"{self.dag}_{number}.load", [self.start - HOUR]
        usual = {"owner": f"{owner}@example.com", "incident": "i1", "failed": failed}
        return a_finding(title, **usual | fields)

    def get(self, bug_id):
        return self._as_person("GET", f"/rest/bug/{bug_id}", None)["bugs"][0]

    def _as_person(self, method, path, body):
        key = {"api_key": os.environ["BUGZILLA_TEST_KEY_HUMAN"]}
        accept = {"Accept": "application/json"}
        answer = httpx.request(
            method, URL + path, params=key, json=body, headers=accept, timeout=60
        ).json()
        assert not answer.get("error"), answer
        return answer


@pytest.fixture
def real():
    return RealDesk()


def test_a_whole_life(real):
    """A bug is filed, hears news, is cleared, resolved and reopened, and no rerun writes."""
    title = f"{real.dag}.load"
    blocks = (a_blocked(), a_blocked("private_payroll.wait"))
    first = real.finding(blocks=blocks, policy=Policy(tier=1))
    bug_id = real.run(first, confidential_dags={"private_payroll"}).decisions[0].bug.id
    filed = real.get(bug_id)
    assert filed["assigned_to"] == "ada@example.com"
    assert filed["severity"] in ("S2", "major")
    assert filed["url"] == first.url

    assert real.actions(real.finding(cause=a_cause("ValueError: 🔥"))) == ["comment"]
    with real.connect() as bugzilla:
        assert recorded_in(bugzilla, bug_id, real.settings)[0].subject == a_subject(title)
        cleared, hiding = Cleared(instances=[(real.dag, "load", "manual__1")]), Confidentiality()
        said = [
            comment_cleared(bugzilla, bug_id, cleared, hiding, real.settings, real.wording)
            for _ in range(2)
        ]
    assert said == [True, False]
    assert real.actions(recovered=[title]) == ["resolve"]
    assert real.actions(real.finding(hours=2)) == ["reopen"]
    assert real.get(bug_id)["is_open"]


def test_peoples_bugs_and_edits(real):
    """A link in a description matches, a duplicate is followed, and WONTFIX is respected."""
    load, sort = real.finding(), real.finding("sort", owner="bo@example.com")
    theirs = real.person_files("Dashboards are broken", f"See {load.url}")
    done = real.run(load, sort)
    assert [(each.action, each.bug.id == theirs) for each in done.decisions] == [
        ("comment", True),
        ("file", False),
    ]
    real.person_resolves(done.decisions[1].bug.id, "DUPLICATE", dupe_of=theirs)
    assert real.actions(load, sort) == ["none", "comment"]
    real.person_resolves(theirs, "WONTFIX")
    other = real.finding(hours=2, cause=a_cause("OSError: full"))
    assert real.actions(other, sort) == ["file", "none"]


def test_restricted_bugs_and_awkward_owners(real):
    """Hostile log text is stored, and a needinfo that cannot be set does not lose the bug."""
    real.configure({"notify": "needinfo", "login": "Bot@example.com"})
    cause = a_cause("KeyError: `x` **b** 🔥", excerpt="```\r# big\n``\ufffd``\n@ada bug 1\ud800")
    secret = real.finding(cause=cause, policy=Policy(confidential=True), notes="Run <b>once</b>")
    done = real.run(secret, real.finding("sort", owner="ghost@example.com, disabled@example.com"))
    assert not done.problems
    filed = real.get(done.decisions[0].bug.id)
    assert (filed["groups"], filed["cc"]) == ([SECURE], ["ada@example.com"])
    assert not real.plan(secret).writes


def test_the_life_of_an_incident(real):
    """One member has a bug already, one comes late and one leaves, and then it is resolved."""
    real.configure(owners={"airflow": "di@example.com"})
    own = real.run(real.member(0, "ada", incident=None)).decisions[0].bug.id
    members = [real.member(number, owner) for number, owner in enumerate(["ada", "bo", "cy"])]
    assert real.actions(*members) == ["comment", "file", "file"]
    bug_id = real.plan(*members).decisions[1].bug.id
    members.append(real.member(3, "owner"))
    assert real.actions(*members) == ["none", "none", "none", "comment"]
    incident = real.get(bug_id)
    assert incident["assigned_to"] == "di@example.com"
    assert {cc.partition("@")[0] for cc in incident["cc"]} == {"ada", "bo", "cy", "di", "owner"}

    left = real.member(3, "owner", incident=None, cause=a_cause("OSError: full"))
    done = real.run(left, recovered=[each.title for each in members[:3]])
    assert [write.action for write in done.writes] == ["file", "resolve", "resolve"]
    assert {write.bug_id for write in done.writes[1:]} == {own, bug_id}


def test_a_packed_record_is_stored_whole(real):
    members = [real.member(number, "ada") for number in range(1400)]
    assert [write.action for write in real.run(*members).writes] == ["file"]
    assert not real.plan(*members).writes
    assert len(real.run(recovered=[each.title for each in members]).writes) == 1


def test_an_unanswered_bug_is_escalated_and_the_question_withdrawn(real):
    """A priority is no answer, and does not stop the bot from resolving."""
    urgent = real.finding(policy=Policy(tier=1, escalate_to=("di@example.com",)))
    bug_id = real.run(urgent).decisions[0].bug.id
    real.person_edits(bug_id, priority="P1" if real.is_bmo else "High")
    real.wait(4 * DAY)
    assert real.actions(urgent) == ["comment"]
    bug = real.get(bug_id)
    assert sorted(bug["cc"]) == ["ada@example.com", "di@example.com"]
    assert [flag["requestee"] for flag in bug["flags"]] == ["ada@example.com"] * real.is_bmo
    assert real.actions(recovered=[urgent.title]) == ["resolve"]
    assert real.get(bug_id)["flags"] == []


def test_a_fix_that_is_never_cleared_and_a_dag_that_goes(real):
    """Each gets one comment. The fixed bug is found again by the checkpoint's list."""
    load, sort = real.finding(), real.finding("sort", owner="bo@example.com")
    fixed, other = (each.bug.id for each in real.run(load, sort).decisions)
    real.person_resolves(fixed)
    time.sleep(1)  # Bugzilla's times are in whole seconds.
    real.wait(DAY)
    gone = {sort.subject: Recovery(seen="no longer exists")}
    assert real.actions(load, recovered=gone) == ["comment", "comment"]
    real.wait(8 * DAY)
    assert real.actions(load, recovered=gone) == ["none", "resolve"]
    real.wait(60 * DAY)
    assert [known.id for known in real.known().fixed] == [fixed]
    assert (real.get(fixed)["resolution"], real.get(other)["is_open"]) == ("FIXED", False)


@pytest.mark.parametrize("name", ["HUMAN", None])
def test_a_reader_with_their_own_key_or_none(real, name):
    bug_id = real.run(real.finding()).decisions[0].bug.id
    real.configure({"api_key": name and os.environ[f"BUGZILLA_TEST_KEY_{name}"]})
    real.only_reads = True
    plan = real.plan(real.finding(), real.finding("sort", owner="bo@example.com"))
    assert [(each.action, each.bug and each.bug.id) for each in plan.decisions] == [
        ("none", bug_id),
        ("file", None),
    ]


def test_a_lifted_restriction_is_warned_of(real):
    """Another group takes its place, since BMO without SecureMail cannot make a bug public."""
    secret = real.finding(policy=Policy(confidential=True))
    bug_id = real.run(secret).decisions[0].bug.id
    real.person_edits(bug_id, groups={"remove": [SECURE], "add": ["other-secure"]})
    assert [warning.name for warning in real.plan(secret).warnings] == ["restriction_lifted"]


def test_the_bug_of_a_dag_that_becomes_confidential_is_restricted(real):
    bug_id = real.run(real.finding()).decisions[0].bug.id
    real.person_edits(bug_id, cc={"add": ["cy@example.com"]})
    secret = real.finding(policy=Policy(confidential=True))
    done = real.run(secret)
    assert (done.problems, done.decisions[0].bug.id) == ((), bug_id)
    bug = real.get(bug_id)
    assert (bug["groups"], "cy@example.com" in bug["cc"]) == ([SECURE], False)
    assert not real.plan(secret).writes


def test_two_runs_at_once_file_one_bug(real):
    """Both plan to file, and the alias lets one through."""
    plans = [real.plan(real.finding()) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(real.apply, plans))
    assert [each.problems for each in done] == [(), ()]
    assert len({each.decisions[0].bug.id for each in done}) == 1


def test_a_wrong_login_is_refused(real):
    """A key that belongs to another account stops the run."""
    real.configure({"login": "human@example.com"})
    with pytest.raises(LoginError):
        real.known()
