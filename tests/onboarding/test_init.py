import io
import os
import sys
from pathlib import Path

import pytest

from tests.conftest import BUGZILLA_URL
from tests.fake_airflow import PASSWORD, URL, USERNAME
from triage.cli import console
from triage.settings.sources import load_settings

pytestmark = pytest.mark.parametrize("major", [3])

FILE = Path("triage.yaml")
PRODUCT = "Data Platform and Tools"
AIRFLOW = [f"{URL}/dags/ingest?token=hunter2", USERNAME, PASSWORD]
BUGZILLA = [BUGZILLA_URL, "bot@example.com", "key-bot", PRODUCT, "General", "data-secure"]


@pytest.fixture
def init(triage, airflow, standin, monkeypatch):
    """Run it on some answers. Afterwards no variable is set, so the file must speak for itself."""

    def unset_variables():
        for name in [name for name in os.environ if name.startswith("TRIAGE_")]:
            monkeypatch.delenv(name)

    def run(answers, *options, terminal=False, keep_variables=False):
        if not keep_variables:
            unset_variables()
        lines = io.BytesIO("".join(f"{each}\r\n" for each in answers).encode())
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(lines))
        monkeypatch.setattr(console, "is_interactive", lambda: terminal)
        monkeypatch.setattr(console, "getpass", lambda prompt: sys.stdin.readline())
        result = triage("init", *options)
        unset_variables()
        return result

    return run


@pytest.mark.parametrize("keep_variables", [False, True], ids=["piped", "variables"])
def test_it_writes_settings_that_work_and_no_secret(init, standin, keep_variables):
    result = init([] if keep_variables else AIRFLOW + BUGZILLA, keep_variables=keep_variables)

    assert load_settings().model_dump(exclude_defaults=True) == {
        "airflow": {"url": URL, "username": USERNAME},
        "bugzilla": {
            "url": BUGZILLA_URL,
            "login": "bot@example.com",
            "product": PRODUCT,
            "component": "General",
            "confidential_group": "data-secure",
        },
    }
    everything = FILE.read_text() + result.out + result.err
    assert not any(secret in everything for secret in (PASSWORD, "key-bot", "hunter2"))
    assert "export TRIAGE_AIRFLOW__PASSWORD=...\n  export TRIAGE_BUGZILLA__API_KEY=" in result.out
    assert "publish_logs" in result.out and "# publish_logs: true" in FILE.read_text()
    assert standin.writes == []


def test_bugzilla_may_be_left_out_and_a_token_command_is_not_written(init):
    """Its arguments may hold a secret."""
    result = init([URL, "", "echo token-1"], "--config", "mine.yaml")

    written = load_settings(Path("mine.yaml")).model_dump(exclude_defaults=True)
    assert written == {"airflow": {"url": URL}}
    assert "export TRIAGE_AIRFLOW__TOKEN_COMMAND=" in result.out
    assert "triage doctor --config mine.yaml" in result.out


@pytest.mark.parametrize(
    ("answers", "status", "message"),
    [
        ([], 2, "airflow.url needs an answer, or TRIAGE_AIRFLOW__URL"),
        ([URL, USERNAME, "wrong", PASSWORD], 2, "refused the user name or password"),
        (AIRFLOW + BUGZILLA[:3] + ["Data Platform"], 2, f'Did you mean "{PRODUCT}"?'),
    ],
)
def test_a_wrong_piped_answer_stops_it_with_no_file(init, answers, status, message):
    result = init(answers)

    assert (result.status, FILE.exists()) == (status, False)
    assert message in result.err


def test_a_person_is_asked_again_and_may_keep_an_earlier_answer(init):
    answers = ["airflow", URL, USERNAME, "wrong", "", USERNAME, PASSWORD]
    answers += [*BUGZILLA[:4], "Retired", "General", "no-such-group", ""]

    result = init(answers, terminal=True)

    assert (result.status, result.err.count("That did not work")) == (0, 4)
    assert load_settings().bugzilla.confidential_group is None


def test_a_wrong_variable_is_not_tried_again(init, airflow, monkeypatch):
    monkeypatch.setenv("TRIAGE_AIRFLOW__PASSWORD", "wrong")

    result = init([], terminal=True, keep_variables=True)

    assert result.status == 2
    assert airflow.requests.count(("POST", "/auth/token")) == 1


@pytest.mark.parametrize(
    ("first", "options", "terminal", "replaced"),
    [
        (["y"], [], False, False),
        ([""], [], True, False),
        (["y"], [], True, True),
        ([], ["--force"], False, True),
    ],
    ids=["piped", "declined", "agreed", "forced"],
)
def test_a_file_is_replaced_only_with_consent(init, first, options, terminal, replaced):
    FILE.write_text("not: even valid")

    result = init([*first, *AIRFLOW, ""], *options, terminal=terminal)

    assert result.status == (0 if replaced else 2)
    assert (FILE.read_text() != "not: even valid") == replaced


@pytest.mark.parametrize("answer", ["yes", ""])
def test_it_offers_latest_only_for_dags_whose_notes_say_so(init, world, answer):
    """If the offer is declined, the rule is written turned off."""
    notes = "*Triage notes*\nOnly the latest run matters."
    world.dag("null", doc=notes)
    world.dag("tagged", doc=notes, tags=["triage/latest_only"])
    world.dag("ingest", doc="*Triage notes*\nRe-run freely.")

    result = init([*AIRFLOW, "", answer])

    assert 'null: "Only the latest run matters."' in result.err
    assert "latest_only: true" in FILE.read_text()
    rules = [(rule.dag, rule.latest_only) for rule in load_settings().rules]
    assert rules == ([(("null",), True)] if answer else [])
