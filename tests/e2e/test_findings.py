"""Incidents, test runs, owners and changes on real servers. Airflow 3 has a git bundle."""

import json
import subprocess

import pytest

from sandbox.airflow import Airflow, configuration, home
from sandbox.processes import wait_for

pytestmark = pytest.mark.e2e

PATIENCE = 600
MARTS = [f"mart_{number}.load" for number in range(6)]
REPOSITORY = "https://git.example.com/data/dags"


@pytest.fixture(scope="module", params=[3, 2], ids=["airflow3", "airflow2"])
def real(request):
    is_git = request.param == 3
    reparse = {} if is_git else {"scheduler.min_file_process_interval": "10"}
    settings_for = configuration.git_bundle_settings

    def with_web_pages(repository):
        """A repository in a folder has no pages, unless the bundle says where they are."""
        settings, key = settings_for(repository), "dag_processor.dag_bundle_config_list"
        (bundle,) = json.loads(settings[key])
        bundle["kwargs"]["view_url_template"] = REPOSITORY + "/tree/{version}"
        return settings | {key: json.dumps([bundle])}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(configuration, "git_bundle_settings", with_web_pages)
        with Airflow(request.param, ["findings"], git_bundle=is_git, settings=reparse) as airflow:
            failed = [*MARTS, "by_email.sync", "by_link.sync", "newsletter.send"]
            passed = {"preview": "success", "shipping": "success", "bad_day": ["failed", "success"]}
            airflow.wait_for_states(dict.fromkeys(failed, "failed") | passed)
            yield airflow


def report(real, *arguments):
    result = real.triage("report", "--format", "json", *arguments)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    owned = (f | {"owner": group["owner"]} for group in found["groups"] for f in group["findings"])
    return found | {"findings": {finding["name"]: finding for finding in owned}}


def deploy(real, file):
    """Add a file beside the DAGs. With a git bundle, return the commit once Airflow has it."""
    (real.home / "dags" / file).touch()
    if not real.git_bundle:
        return None
    commit = home.commit_all(real.home / "dags", f"Add {file}")
    wait_for(
        lambda: real.api("GET", "/dags/shipping")["bundle_version"] != commit, timeout=PATIENCE
    )
    return commit


def test_the_default_owner_is_reached_by_the_address_that_airflow_gives(real):
    findings = report(real, "--dag", "by_*")["findings"]

    assert findings["by_email.sync"]["owner"] == "ada@example.com"
    # Airflow 2's API does not give owner_links.
    assert findings["by_link.sync"]["owner"] == ("bo@example.com" if real.major == 3 else "airflow")


def test_a_run_from_the_web_pages_is_a_test_run_and_any_other_is_filed_with_its_note(real):
    trial = {"conf": {"limit": 0}, "note": "Trying an empty limit"}
    if real.major == 3:
        from_a_page = {"json": trial | {"logical_date": None}, "headers": {"Referer": real.url}}
        real.api("POST", "/dags/preview/dagRuns", **from_a_page)
        real.wait_for_states({"preview": ["success", "failed"]})
        found = report(real, "--dag", "preview")
        assert not found["findings"]
        assert "a test run by admin" in json.dumps(found["set_aside"])
    real.trigger("preview", **trial)
    real.wait_for_states({"preview": ["success", *["failed"] * (real.major - 1)]})

    finding = report(real, "--dag", "preview")["findings"]["preview.build"]

    assert "Trying an empty limit" in json.dumps(finding)
    assert ('"admin"' in json.dumps(finding)) == (real.major == 3)


def test_a_clear_that_fails_again_is_not_fixed_and_keeps_its_age(real):
    before = report(real, "--dag", "bad_day")["findings"]["bad_day.load"]
    real.triage("clear", "bad_day", "load", "--yes", "--wait")
    real.wait_for_states({"bad_day": ["failed", "success"]})

    after = report(real, "--dag", "bad_day")["findings"]["bad_day.load"]

    assert "Later runs have passed" in before["advice"]
    assert "cleared and failed again" in after["advice"]
    assert after["since"] == before["since"]


def test_what_changed_is_the_commit_and_the_fields_that_differ_by_more_than_dates(real):
    bad = deploy(real, "broken")
    real.trigger("shipping", conf={"table": "returns"}, logical_date=f"{real.day}T12:00:00+00:00")
    real.wait_for_states({"shipping": ["success", "failed"]})

    changed = report(real, "--dag", "shipping")["findings"]["shipping.ship"]["changed"]

    assert changed["fields"] == ["op_args"]
    if real.git_bundle:
        git = ["git", "-C", real.home / "dags", "rev-parse", "HEAD~1"]
        good = subprocess.check_output(git, text=True).strip()
        assert (changed["last_good"]["commit"], changed["first_bad"]["commit"]) == (good, bad)
        assert changed["first_bad"]["url"] == f"{REPOSITORY}/tree/{bad}"
        bug = real.triage("report", "--dag", "shipping", "--show-bugs").stdout
        assert f"{REPOSITORY}/compare/{good}...{bad}" in bug


def test_a_renamed_task_is_said_to_be_gone_and_has_no_command(real):
    deploy(real, "renamed")
    tasks = "/dags/newsletter/tasks"
    wait_for(lambda: real.api("GET", tasks)["tasks"][0]["task_id"] == "send", timeout=PATIENCE)

    finding = report(real, "--dag", "newsletter")["findings"]["newsletter.send"]

    assert "task no longer exists" in finding["verdict"]
    assert finding["command"] is None


def test_one_missing_variable_is_one_incident_which_one_command_clears(real):
    findings = report(real)["findings"]
    (incident,) = {findings[name]["incident"] for name in MARTS}
    assert {name for name, finding in findings.items() if finding["incident"]} == set(MARTS)
    real.api("POST", "/variables", json={"key": "warehouse_schema", "value": "marts"})

    cleared = real.triage("clear", "--incident", incident, "--yes", "--wait")

    assert cleared.returncode == 0, cleared.stdout + cleared.stderr
    real.wait_for_states(dict.fromkeys(MARTS, "success"))
    assert real.states()["by_email", "sync"] == ["failed"]
