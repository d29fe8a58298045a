"""The stories on real Airflow 2 and real Airflow 3, through the installed command."""

import json
import subprocess
from pathlib import Path

import pytest

from sandbox.airflow import Airflow
from sandbox.bugzilla import StandIn, serve
from sandbox.environments import isolated_env, own_command
from sandbox.faults import FAULTS, faulty
from sandbox.filing import bugzilla_env
from sandbox.processes import free_port, wait_for
from sandbox.stories import FAKE_SECRET, STORY, TROUBLE

pytestmark = pytest.mark.e2e

CHECKOUT = Path(__file__).parents[2]
ROOTS = [*STORY.roots, *TROUBLE.roots]
# Long enough for a task's turn to come, on a busy machine too.
STUCK_AFTER = {"TRIAGE_STUCK_AFTER": "20s"}
GROUPS = {(root.owner, root.dag_id) for root in ROOTS}


@pytest.fixture(scope="module", params=[2, 3], ids=["airflow2", "airflow3"])
def real(request):
    with Airflow(request.param, ("story", "trouble")) as airflow:
        airflow.wait_until_settled()
        yield airflow


@pytest.fixture
def site(real):
    """Each Airflow is paired with another kind of Bugzilla."""
    site = StandIn("stock52" if real.major == 2 else "bmo")
    with serve(site) as site.url:
        yield site


@pytest.fixture
def command(real, site, tmp_path):
    def run(*arguments, program=None, **variables):
        own = {**STUCK_AFTER, **real.env, **bugzilla_env(site.url)}
        return subprocess.run(
            [program or own_command("triage"), *arguments],
            env=isolated_env(own | variables),
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    return run


def findings(result):
    assert result.stdout, result.stderr
    groups = json.loads(result.stdout)["groups"]
    return {
        (g["dag_id"], f["task_id"]): f | {"owner": g["owner"]}
        for g in groups
        for f in g["findings"]
    }


def differences(found):
    def blocks(finding):
        return {".".join(filter(None, (b["dag_id"], b["task_id"]))) for b in finding["blocks"]}

    seen = {key: (f["owner"], f["kind"], f["reason"], blocks(f)) for key, f in found.items()}
    wanted = {(r.dag_id, r.task_id): (r.owner, r.kind, r.reason, r.blocks) for r in ROOTS}
    return {
        key: (seen.get(key), wanted.get(key))
        for key in seen | wanted
        if seen.get(key) != wanted.get(key)
    }


@pytest.fixture(scope="module")
def stuck(real):
    """The report, once every wait in the stories has lasted long enough to count.

    If it never comes right, the other tests fail with it and do not wait again.
    """

    def report():
        return findings(real.triage("report", "--format", "json", **STUCK_AFTER))

    wait_for(lambda: differences(report()), timeout=120, every=5)
    return report()


def test_the_stories_give_exactly_their_roots_and_report_writes_nothing(stuck, command, site):
    assert differences(findings(command("report", "--format", "json"))) == {}
    for root in ROOTS:
        assert not root.cause or root.cause in stuck[root.dag_id, root.task_id]["cause"]["line"]
    assert (
        "execution_delta=timedelta(hours=4) would" in stuck["forecast", "wait_for_load"]["verdict"]
    )
    assert site.writes == []


def test_run_files_one_bug_for_each_group_and_then_nothing(stuck, command, site):
    first = command("run", "--format", "json")
    writes = list(site.writes)
    second = command("run", "--format", "json")

    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    bugs = {(each["owner"], key[0], each["bug"]) for key, each in findings(first).items()}
    assert len(bugs) == len({bug for *_, bug in bugs}) == len(site.bugs) == len(GROUPS)
    assert site.writes == writes
    assert {each["action"] for each in findings(second).values()} == {"none"}

    public = repr([bug for bug in site.bugs.values() if not bug.groups])
    for private in ("payroll", "'country'", "permission denied for", "vendor renames"):
        assert private not in public
    assert FAKE_SECRET not in repr(site.bugs) + first.stdout


def test_the_viewer_role_is_enough(stuck, command, real):
    """Except that Airflow 3.4 hides from it the errors of files that have never imported."""
    login = {
        "TRIAGE_AIRFLOW__USERNAME": real.viewer_username,
        "TRIAGE_AIRFLOW__PASSWORD": real.viewer_password,
    }

    result = command("report", "--format", "json", **login)

    assert result.returncode == 0
    is_hidden = tuple(map(int, real.version.split(".")[:2])) >= (3, 4)
    assert set(differences(findings(result))) == ({(None, None)} if is_hidden else set())


def test_one_request_in_ten_failing_changes_no_finding_and_no_bug(stuck, command, real, site):
    """Stalls and trickles, which take a minute each to give up on, are in the quick tests."""
    faults = [each for each in FAULTS if each not in ("stall", "trickle")]
    with faulty(real.url, 0.1, faults) as airflow, faulty(site.url, 0.1, faults) as bugzilla:
        result = command(
            "run",
            "--format",
            "json",
            TRIAGE_AIRFLOW__URL=airflow.url,
            TRIAGE_BUGZILLA__URL=bugzilla.url,
        )

    assert (result.returncode, differences(findings(result))) == (0, {}), result.stderr
    assert [len(bug.comments) for bug in site.bugs.values()] == [1] * len(GROUPS)
    assert airflow.injected and bugzilla.injected


def test_explain_and_audit(stuck, command):
    explained = json.loads(command("explain", "dashboard.refresh", "--format", "json").stdout)
    audited = json.loads(command("audit", "--format", "json").stdout)

    assert [root["name"] for root in explained["roots"]] == ["ingest.load"]
    assert {(risk["check"], risk["dag_id"] or risk["owner"]) for risk in audited["risks"]} >= {
        ("never_unpaused", "ledger"),
        ("not_due_yet", "next_month"),
        ("unreachable_owner", "mozilla/data-eng"),
    }


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_installed_outside_the_checkout(stuck, command, site, tmp_path, source):
    uv, venv = own_command("uv"), tmp_path / "venv"
    package = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        subprocess.run([uv, "build", "-q", "--out-dir", tmp_path / "dist", CHECKOUT], check=True)
        (package,) = (tmp_path / "dist").glob("*.whl")
    subprocess.run([uv, "venv", "-q", "--python", own_command("python"), venv], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", venv, package], check=True)

    result = command("run", program=venv / "bin" / "triage")

    assert (result.returncode, len(site.bugs)) == (0, len(GROUPS)), result.stderr
    assert not list(venv.glob("lib/*/site-packages/sandbox"))


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("TRIAGE_AIRFLOW__URL", "{bugzilla}/nowhere", "no Airflow API at"),
        ("TRIAGE_AIRFLOW__URL", "{stopped}", "cannot reach Airflow"),
        ("TRIAGE_AIRFLOW__PASSWORD", "not-the-password", "refused the user name or password"),
        ("TRIAGE_BUGZILLA__URL", "{stopped}", "cannot reach Bugzilla"),
        ("TRIAGE_BUGZILLA__API_KEY", "not-the-key", "API key"),
    ],
)
def test_a_wrong_address_or_login_is_one_line_and_writes_nothing(
    command, site, variable, value, message
):
    value = value.format(bugzilla=site.url, stopped=f"http://127.0.0.1:{free_port()}")

    result = command("run", **{variable: value})

    # Trying again does not mend a refused login.
    status = 2 if value.startswith("not-the-") else 1
    assert (result.returncode, result.stdout, site.writes) == (status, "", [])
    (line,) = result.stderr.splitlines()
    assert message in line
    assert "not-the-" not in line


def test_a_stopped_scheduler_is_one_finding(command, real):
    """Last, since the stories do not survive it."""
    real.stop("scheduler")

    groups = json.loads(command("report", "--format", "json").stdout)["groups"]

    found = [each for group in groups for each in group["findings"]]
    assert [each["reason"] for each in found if each["kind"] == "platform"] == ["scheduler_stopped"]
    assert not [each for each in found if each["kind"] == "overdue"]
