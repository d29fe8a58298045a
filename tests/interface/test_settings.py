"""The released settings, in each place where they can be given."""

import json
from pathlib import Path

import pytest

URL = "https://example.com/page"
RULE = {
    "dag": ["ingest", "vendor_*"],
    "tag": "finance",
    "owner": "ada@example.com",
    "until": "2030-12-31",
    "mute": True,
    "needs_force": True,
    "confidential": True,
    "latest_only": True,
    "tier": 1,
    "stuck_after": "12h",
    "product": "Data",
    "component": "Finance",
    "groups": "finance-team",
}
KINDS = "code data permission resource infrastructure timeout upstream unknown"
SETTINGS = {
    "airflow.url": URL,
    "airflow.public_url": URL,
    "airflow.name": "prod",
    "airflow.username": "me",
    "airflow.password": "secret",
    "airflow.headers": {"CF-Access-Client-Id": "id"},
    "airflow.ca_file": "file",
    "bugzilla.url": URL,
    "bugzilla.login": "bot@example.com",
    "bugzilla.api_key": "secret",
    "bugzilla.product": "Data",
    "bugzilla.component": "General",
    "bugzilla.whiteboard": "[airflow-triage]",
    "bugzilla.groups": "data-team, finance-team",
    "bugzilla.confidential_group": "data-secure",
    "bugzilla.notify": "assign",
    "bugzilla.severities": {"1": "S1"},
    "bugzilla.fields": {"priority": "P1"},
    "bugzilla.ca_file": "file",
    "lookback": "2w",
    "stuck_after": "1h30m",
    "remind_after": "7d",
    "max_new_bugs": 5,
    "publish_logs": True,
    "owners": {"airflow": "oncall@example.com", "ads": "ada@example.com, bo@example.com"},
    "rules": [RULE, {"task": "wait_for_*", "mute": False}],
    "patterns": [{"match": f"a {kind} fault", "kind": kind} for kind in KINDS.split()],
    "templates": ".",
    "webhook_url": URL,
    "heartbeat_url": URL,
    "log_format": "text",
    "concurrency": 32,
    "deadline": "45s",
}
# Each of these excludes one of the above.
ALTERNATIVES = {
    "airflow.token": "secret",
    "airflow.token_file": "file",
    "airflow.token_command": "gcloud auth print-access-token",
    "bugzilla.notify": "needinfo",
    "log_format": "json",
}
SITE_PATTERN = r"""
patterns:
  - match: 'vendor feed \w+ is late'
    kind: upstream
    runbook: https://wiki.example.com/runbooks/vendor-feeds
"""
ROLL_OUT = """
max_new_bugs: 5   # The rest are listed in one overflow bug.
lookback: 1d      # Leave older failures alone. Return to 7d, so that a missed day loses nothing.
bugzilla:
  notify: cc      # Copy owners in, and assign nothing.
"""


def as_variable(name, value):
    text = value if isinstance(value, str) else json.dumps(value)
    return name.replace(".", "__"), text


def in_the_file(settings, monkeypatch):
    document = {}
    for name, value in settings.items():
        section, _, key = name.rpartition(".")
        (document.setdefault(section, {}) if section else document)[key] = value
    Path("triage.yaml").write_text(json.dumps(document))


def in_variables(settings, monkeypatch):
    for name, text in map(as_variable, settings, settings.values()):
        monkeypatch.setenv(f"TRIAGE_{name.upper()}", text)


def in_secret_files(settings, monkeypatch):
    Path("secrets").mkdir()
    monkeypatch.setenv("TRIAGE_SECRETS_DIR", "secrets")
    for name, text in map(as_variable, settings, settings.values()):
        Path("secrets", name).write_text(f"{text}\n")


everywhere = pytest.mark.parametrize("give", [in_the_file, in_variables, in_secret_files])


@pytest.fixture
def explain(triage):
    """Diagnose a saved log, which loads every setting and needs no server."""
    Path("file").write_text("vendor feed acme is late\na timeout fault\n")
    return lambda *more, **yaml: triage("explain", "--log", "file", "--format=json", *more, **yaml)


@everywhere
def test_every_setting_is_accepted(explain, monkeypatch, give):
    give(SETTINGS, monkeypatch)

    result = explain()

    assert (result.status, result.err) == (0, "")
    assert result.json["cause"]["kind"] == "timeout"


@everywhere
@pytest.mark.parametrize("name", ALTERNATIVES)
def test_every_alternative_is_accepted(explain, monkeypatch, give, name):
    give({name: ALTERNATIVES[name]}, monkeypatch)

    assert explain().status == 0


@everywhere
@pytest.mark.parametrize("name", ["look_back", "airflow.pass_word"])
def test_an_unknown_setting_is_refused(explain, monkeypatch, give, name):
    """So a setting that is accepted has not merely been ignored."""
    give({name: "7d"}, monkeypatch)

    assert explain().status == 2


@pytest.mark.parametrize(
    "name", ["TRIAGE_AIRFLOW__PASSWORD", "airflow__headers__cf-access-client-id"]
)
def test_the_other_names_of_secret_files_are_accepted(explain, monkeypatch, name):
    in_secret_files({name: "secret"}, monkeypatch)

    assert explain().status == 0


def test_a_flag_or_a_variable_names_the_settings_file(explain, monkeypatch):
    Path("site.yaml").write_text(SITE_PATTERN)
    by_flag = explain("--config", "site.yaml")
    monkeypatch.setenv("TRIAGE_CONFIG", "site.yaml")

    for cause in (by_flag.json["cause"], explain().json["cause"]):
        assert cause["kind"] == "upstream"
        assert cause["runbook"] == "https://wiki.example.com/runbooks/vendor-feeds"


def test_the_settings_for_a_quiet_roll_out_are_accepted(explain):
    assert explain(yaml=ROLL_OUT).status == 0


def test_the_default_rules_read_tags_and_names(triage, airflow, world):
    tags = "no_triage record_only confidential latest_only"
    for tag in tags.split():
        world.dag(tag, tags=[f"triage/{tag}"]).task("work")
    for tier in (1, 2, 3):
        world.dag(f"tier_{tier}", tags=[f"impact/tier_{tier}"]).task("work")
    world.dag("private_pay").task("work")
    for dag_id in world.dags:
        world.breaks(f"{dag_id}.work")
    world.play(days_ago=2)
    world.mend()
    world.play(days_ago=1)

    findings = triage("report", "--format", "json").findings

    assert {"no_triage.work", "latest_only.work"} & set(findings) == set()
    assert "--force" in findings["record_only.work"]["command"]
    assert findings["confidential.work"]["confidential"]
    assert findings["private_pay.work"]["confidential"]
    assert [findings[f"tier_{tier}.work"]["tier"] for tier in (1, 2, 3)] == [1, 2, 3]
