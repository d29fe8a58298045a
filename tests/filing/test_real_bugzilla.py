"""Whole lives of bugs on a real server, which these tests write to.

Name a throwaway Bugzilla that has the stand-in's accounts and products with BUGZILLA_TEST_URL,
BUGZILLA_TEST_KEY_BOT and BUGZILLA_TEST_KEY_HUMAN, and run them with `-m e2e`.
"""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import pytest

from tests.builders import HOUR, a_blocked, a_cause, a_finding, a_subject
from tests.filing.desk import SECURE, Desk, settings_with
from triage.bugzilla import connect
from triage.errors import LoginError
from triage.filing import comment_cleared, recorded_in
from triage.model import Policy

URL = os.environ.get("BUGZILLA_TEST_URL", "")
pytestmark = [pytest.mark.e2e, pytest.mark.skipif(not URL, reason="BUGZILLA_TEST_URL is not set")]


class RealDesk(Desk):
    def __init__(self):
        self.dag = f"dag_{secrets.token_hex(4)}"  # The server keeps its bugs between tests.
        self.now = datetime.now(UTC)
        self.configure()
        with self.connect() as bugzilla:
            self.is_bmo = bugzilla.api.is_bmo

    def configure(self, bugzilla=None, **settings):
        reach = {"url": URL, "api_key": os.environ["BUGZILLA_TEST_KEY_BOT"]}
        self.settings = settings_with(
            reach | (bugzilla or {}), airflow={"name": self.dag}, **settings
        )

    def connect(self):
        return connect(self.settings)

    def finding(self, task="load", hours=-1, **fields):
        return a_finding(f"{self.dag}.{task}", failed=[self.now + hours * HOUR], **fields)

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

    assert real.actions(real.finding(cause=a_cause("ValueError: 🔥"))) == ["comment"]
    with real.connect() as bugzilla:
        assert recorded_in(bugzilla, bug_id, real.settings)[0].subject == a_subject(title)
        cleared = [(real.dag, "load", "manual__1")]
        said = [
            comment_cleared(bugzilla, bug_id, cleared, (), real.settings, real.wording)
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
