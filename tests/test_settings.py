"""Where settings come from, the forms in which people save them, and what a fault says."""

from datetime import date, timedelta
from pathlib import Path

import pytest

from triage.errors import UsageError
from triage.settings.sources import load_settings

SECRET = "hunter2"
CLEAN = """\
airflow:
  url: https://airflow.example.com
bugzilla:
  product: Données
  groups: [one, two]
max_new_bugs: 5
publish_logs: true
rules:
  - dag: ingest
    until: 2030-12-31
    tier: 1
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load from a triage.yaml, secret files and variables, which are named without `TRIAGE_`."""
    monkeypatch.chdir(tmp_path)

    def run(yaml=None, files=None, flags=None, **variables):
        if yaml is not None:
            Path("triage.yaml").write_bytes(yaml.encode() if isinstance(yaml, str) else yaml)
        if files:
            Path(variables.setdefault("SECRETS_DIR", "secrets")).mkdir(exist_ok=True)
            for name, content in files.items():
                Path("secrets", name).write_bytes(content)
        for name, value in variables.items():
            monkeypatch.setenv(f"TRIAGE_{name}", value)
        return load_settings(**(flags or {}))

    return run


def test_flags_win_then_variables_then_secret_files_then_the_file(load):
    settings = load(
        "{lookback: 4d, stuck_after: 4d, remind_after: 4d, deadline: 4d}",
        files=dict.fromkeys(("lookback", "stuck_after", "remind_after"), b"3d"),
        flags={"lookback": "1d", "stuck_after": None},
        LOOKBACK="2d",
        STUCK_AFTER="2d",
    )

    spans = (settings.lookback, settings.stuck_after, settings.remind_after, settings.deadline)
    assert [span.days for span in spans] == [1, 2, 3, 4]


def test_one_section_is_put_together_from_every_source(load):
    """An empty variable, as a template leaves behind, hides nothing."""
    airflow = load(
        CLEAN, {"airflow__password": b"pw"}, AIRFLOW__USERNAME="bot", AIRFLOW__URL=""
    ).airflow

    assert (airflow.url, airflow.username) == ("https://airflow.example.com", "bot")
    assert airflow.password.get_secret_value() == "pw"


def test_a_named_file_replaces_the_default_one_and_must_exist(load):
    Path("other.yaml").write_text("concurrency: 2")

    settings = load(CLEAN, CONFIG="other.yaml")

    assert (settings.concurrency, settings.airflow.url) == (2, None)
    with pytest.raises(UsageError, match=r"cannot read missing\.yaml"):
        load_settings(Path("missing.yaml"))


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.encode("utf-8-sig"), id="byte order mark"),
        pytest.param(CLEAN.encode("utf-16"), id="PowerShell"),
        pytest.param(CLEAN + "owners:\npatterns:\n  # - match: x\ntemplates: ''\n", id="empty"),
        pytest.param(CLEAN.replace(" 5", ' "5"').replace(" 1\n", " '1'\n"), id="quoted numbers"),
        pytest.param(CLEAN.replace("true", "Yes"), id="yes"),
        pytest.param(CLEAN.replace("[one, two]", "one, two"), id="commas"),
        pytest.param("---\n" + CLEAN.replace("\n", "  \n").rstrip(), id="stray space"),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(load, saved):
    clean = load(CLEAN)

    assert load(saved).model_dump() == clean.model_dump()
    assert (clean.bugzilla.product, clean.rules[0].until) == ("Données", date(2030, 12, 31))


def test_text_that_looks_like_something_else_stays_as_typed(load):
    settings = load("bugzilla: {component: No, fields: {version: 1.10}}\nairflow: {password: 007}")

    assert (settings.bugzilla.component, settings.bugzilla.fields) == ("No", {"version": "1.10"})
    assert settings.airflow.password.get_secret_value() == "007"


@pytest.mark.parametrize("saved", [b"k y", b"k y\n", b"k y\r\n\r\n", b"\xef\xbb\xbfk y\r\n"])
@pytest.mark.parametrize("name", ["bugzilla__api_key", "TRIAGE_BUGZILLA__API_KEY"])
def test_a_secret_file_as_people_save_it_gives_the_secret_alone(load, name, saved):
    assert load(files={name: saved, ".hidden": b"x"}).bugzilla.api_key.get_secret_value() == "k y"


def test_variables_from_a_file_with_crlf_read_as_clean_ones(load):
    settings = load(
        WEBHOOK_URL="https://chat.example.com/x\r", LOG_FORMAT="json\r", LOOKBACK="1h\r"
    )

    assert settings.webhook_url.get_secret_value() == "https://chat.example.com/x"
    assert (settings.log_format, settings.lookback) == ("json", timedelta(hours=1))


def test_headers_may_be_json_or_a_file_each(load):
    files = {"airflow__headers": b'{"X-One": "1"}', "airflow__headers__x-two": b"2\n"}

    headers = load(files=files).airflow.headers

    assert {n: value.get_secret_value() for n, value in headers.items()} == {
        "X-One": "1",
        "x-two": "2",
    }


def test_a_path_may_start_from_home(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    assert load("templates: ~/").templates == tmp_path


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ("stuck-after: 1h", "stuck-after (in triage.yaml): unknown setting; did you mean stuck_af"),
        ("product: x", "did you mean product under bugzilla?"),
        ("bugzilla: {lookback: 1d}", "did you mean lookback at the top level?"),
        ("rules: [{dag: a, muted: true}]", "rules[0].muted (in triage.yaml): unknown setting; did"),
        ("rules: [{run_type: manuel, mute: true}]", "run_type 'manuel' is none of scheduled"),
        ("rules: [{operator: Bash*, confidential: true}]", "cannot go with operator"),
        ("rules: [{run_type: manual, needs_force: true}]", "cannot go with run_type"),
        ("rules: [{mute: true}]", "needs one of dag, task, tag, owner, operator or run_type"),
        ("rules: [{task: a, confidential: true}]", "applies to whole DAGs"),
        ("rules: [{dag: a, until: 1/2/2030}]", "should be a date such as"),
        ("rules: {dag: a}", "should be a list"),
        ("rules:\n- dag: *_test", "line 2: found undefined alias; a value that starts with *"),
        ("lookback: 7", "write it like 90m"),
        ("lookback: 1d\nlookback: 2d", "line 2: lookback is set twice"),
        ("lookback: !!int x", "is not valid YAML"),
        ("bugzilla: {whiteboard: [tag]}", "put it in quotes"),
        ("patterns: [{match: (, kind: code}]", "patterns[0].match"),
        ("airflow: {url: airflow.example.com}", "starts with http:// or https://"),
        ("airflow: {ca_file: nowhere.pem}", "there is no such file"),
        ("- a list", "must hold settings in the form"),
        (b"product: \xe9", "is not UTF-8 text"),
        (f"airflow: {{password: !{SECRET} }}", "needs quotes"),
        (f"airflow: {{password: *{SECRET} }}", "needs quotes"),
        (f"airflow: {{password: '{SECRET}}}", "line 1"),
        (f"airflow: {{password: {SECRET}, token: {SECRET}}}", "set only one of password and token"),
        (f"airflow: {{headers: {{X-Key: {SECRET}é}}}}", "one line of plain ASCII"),
        ({"AIRFLOW__URL": f"https://me:{SECRET}@example.com"}, "must not hold a user name"),
        ({"AIRFLOW__URL": f"https://me:{SECRET}/@example.com"}, "a port that is not valid"),
        ({"WEBHOOK_URL": SECRET}, "webhook_url (TRIAGE_WEBHOOK_URL): must be a URL"),
        (
            {"AIRFLOW_URL": "x"},
            "TRIAGE_AIRFLOW_URL: unknown setting; did you mean TRIAGE_AIRFLOW__U",
        ),
        ({"LOOKBACK__DAYS": "1"}, "TRIAGE_LOOKBACK__DAYS: unknown setting"),
        ({"CONCURRENCY": "0"}, "concurrency (TRIAGE_CONCURRENCY): should be greater"),
        ({"AIRFLOW__HEADERS": f"X-Key: {SECRET}"}, "must hold JSON"),
        ({"SECRETS_DIR": "nowhere"}, "TRIAGE_SECRETS_DIR: cannot read nowhere"),
        ({"files": {"airflow__password.txt": b"x"}}, "secrets/airflow__password.txt: unknown"),
        (
            {"files": {"bugzilla__api_key": b"a\nb"}},
            "(secrets/bugzilla__api_key): must be one line",
        ),
        ({"files": {"airflow__password": "x".encode("utf-16")}}, "is not UTF-8 text"),
        ({"yaml": "lookback: 1d", "flags": {"lookback": "1"}}, "lookback: '1' is not a duration"),
    ],
)
def test_a_fault_is_one_line_that_names_it_and_quotes_no_secret(load, sources, message):
    with pytest.raises(UsageError) as fault:
        load(**sources) if isinstance(sources, dict) else load(sources)

    assert message in str(fault.value)
    assert "\n" not in str(fault.value)
    assert SECRET not in str(fault.value)


@pytest.mark.parametrize("major", [3])
def test_a_fault_exits_2_before_any_request(triage, airflow):
    result = triage("report", yaml="lookbak: 1d")

    assert (result.status, result.out, airflow.requests) == (2, "", [])
    assert (
        result.err == "error: lookbak (in triage.yaml): unknown setting; did you mean lookback?\n"
    )
