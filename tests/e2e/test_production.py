"""The main story on PostgreSQL and Celery, with FAB's accounts and logs that are not on disk."""

import json
from dataclasses import replace

import pytest

from sandbox.airflow import Airflow, Production
from sandbox.bugzilla import StandIn, serve
from sandbox.filing import bugzilla_env
from sandbox.processes import wait_for
from sandbox.stories import FAKE_SECRET, STORY

pytestmark = pytest.mark.e2e

IN_CI = [(2, "s3"), (3, "workers")]
STACKS = [
    pytest.param((major, logs), id=f"airflow{major}-{logs}", marks=marks)
    for major in (2, 3)
    for logs in ("workers", "s3", "cloudwatch")
    for marks in [() if (major, logs) in IN_CI else pytest.mark.matrix]
]
# Nothing listens at these addresses: no test follows the button on the login page.
SINGLE_SIGN_ON = """
from flask_appbuilder.const import AUTH_OAUTH
AUTH_TYPE = AUTH_OAUTH
app = {"client_id": "made-up", "client_secret": "made-up", "authorize_url": "http://127.0.0.1:0/"}
OAUTH_PROVIDERS = [{"name": "google", "icon": "fa-google", "remote_app": app}]
"""


@pytest.fixture(scope="module", params=STACKS)
def real(request):
    major, logs = request.param
    extra = "production/unlistable.py" if major == 2 else "production/loops.py"
    # The server is reached by HTTP, as it is from inside a cluster.
    settings = {"webserver.cookie_secure": "True"} if major == 2 else {}
    stack = Production(logs, log_delay=0.3)
    with Airflow(major, ["story", extra], stack=stack, settings=settings) as airflow:
        airflow.wait_until_settled()
        ends = ["colours"] if major == 2 else ["pages", "batches"]
        airflow.wait_for_states(dict.fromkeys(ends, "failed"))
        yield airflow


def findings(result):
    assert result.returncode == 0, result.stderr
    groups = json.loads(result.stdout)["groups"]
    return {f["name"]: f | {"owner": g["owner"]} for g in groups for f in g["findings"]}


def blocked_by(finding):
    return {".".join(filter(None, (b["dag_id"], b["task_id"]))) for b in finding["blocks"]}


def report(real, **variables):
    return real.triage("report", "--format", "json", TRIAGE_STUCK_AFTER="20s", **variables)


def test_the_viewer_role_finds_each_root_with_its_cause(real):
    roots = {f"{root.dag_id}.{root.task_id}": root for root in STORY.roots}
    if (real.major, real.stack.logs) == (2, "workers"):
        # It serves no log of a waiting sensor, so one with a wrong date looks like any other.
        sensor, load = roots.pop("forecast.wait_for_load"), roots["ingest.load"]
        blocks = load.blocks | sensor.blocks | {"forecast.wait_for_load"}
        roots["ingest.load"] = replace(load, blocks=blocks)
    viewer = {
        "TRIAGE_AIRFLOW__USERNAME": real.viewer_username,
        "TRIAGE_AIRFLOW__PASSWORD": real.viewer_password,
    }
    wait_for(lambda: roots.keys() - findings(report(real, **viewer)).keys(), timeout=300, every=5)

    found = findings(report(real, **viewer))

    for name, root in roots.items():
        assert (found[name]["owner"], blocked_by(found[name])) == (root.owner, root.blocks)
        assert not root.cause or root.cause in found[name]["cause"]["line"]
    others = {"colours.paint"} if real.major == 2 else {"pages.crawl.fetch", "batches.send.upload"}
    assert found.keys() - roots.keys() == others


def test_what_only_this_major_has(real):
    """Airflow 2 cannot list one DAG's tasks. On Airflow 3 each pass of a loop has its own log."""
    found = findings(report(real))

    if real.major == 2:
        paint = found["colours.paint"]
        assert real.request("GET", "/dags/colours/tasks").status_code == 500
        assert (paint["owner"], blocked_by(paint)) == ("di@example.com", {"colours.dry"})
    else:
        assert "page 3 has no rows" in found["pages.crawl.fetch"]["cause"]["line"]
        assert "batch 2 was refused in us" in found["batches.send.upload"]["cause"]["line"]
        explained = real.triage("explain", "pages", "crawl.fetch").stdout
        assert "page_3" in explained and "page_2" not in explained


def test_the_bug_is_filed_once_and_resolved_after_one_clear(real):
    site = StandIn("bmo")
    with serve(site) as url:

        def triage(*arguments):
            return real.triage(*arguments, TRIAGE_STUCK_AFTER="20s", **bugzilla_env(url))

        bug = site.bugs[findings(triage("run", "--format", "json"))["ingest.load"]["bug"]]
        writes = list(site.writes)
        assert (triage("run").returncode, site.writes) == (0, writes)
        assert FAKE_SECRET not in repr(site.bugs)

        real.fix()
        cleared = triage("clear", "--bug", str(bug.id), "--yes", "--wait")
        assert cleared.returncode == 0, cleared.stdout + cleared.stderr
        real.wait_for_states(dict.fromkeys(["ingest", "rollup", "dashboard", "export"], "success"))

        assert triage("run").returncode == 0
        assert site.bugs[bug.id].resolution == "WORKSFORME"


def test_logins_work_or_name_their_fault(real):
    """This is last, since it changes how the server logs people in."""
    wrong = {"TRIAGE_AIRFLOW__PASSWORD": "not-the-password"}
    anonymous = {"TRIAGE_AIRFLOW__USERNAME": "", "TRIAGE_AIRFLOW__PASSWORD": ""}
    if real.major == 2:
        real.restart_web("AUTH_ROLE_PUBLIC = 'Public'")
        assert findings(report(real))
        assert '"POST /login/' in real.log("web").read_text()
        assert "needs a login" in report(real, **anonymous).stderr
    refused = report(real, **wrong)
    assert refused.returncode == 2
    assert "refused the user name or password\n" in refused.stderr

    real.restart_web(SINGLE_SIGN_ON)

    if real.major == 2:
        assert findings(report(real))
    assert "single sign-on" in report(real, **wrong if real.major == 2 else {}).stderr
