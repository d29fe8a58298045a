import json
import re
from pathlib import Path

import pytest

from triage.logs import diagnose_log, diagnose_text, is_a_log

LOGS = Path(__file__).parent / "samples"
LABELLED = {
    labels.parent / label["file"]: label
    for labels in sorted(LOGS.glob("*/labels.json"))
    for label in json.loads(labels.read_text())
}
# Its script exits after a plain sentence, which is quoted but not understood.
KIND_NOT_FOUND = {"script-exits-with-plain-words.log"}
BOILERPLATE = re.compile(r"::(end)?group::|attempt=\d+\.log|Starting attempt|Executing <Task")


@pytest.mark.parametrize("path", LABELLED, ids=lambda path: path.name)
def test_a_labelled_log_gives_its_cause(path):
    """The line holds the real error, the kind is right, and no secret is in any field."""
    label = LABELLED[path]

    cause = diagnose_log([path.read_bytes()])

    assert any(words in cause.line for words in label["cause_contains"]), cause.line
    kinds = [label["kind"], *label.get("also_kinds", [])]
    assert cause.kind in (["unknown"] if path.name in KIND_NOT_FOUND else kinds)
    assert all(words in cause.excerpt for words in label.get("excerpt_contains", []))
    for field, is_same in (("fingerprint_same_as", True), ("fingerprint_differs_from", False)):
        if field in label:
            other = diagnose_log([path.with_name(label[field]).read_bytes()])
            assert (cause.fingerprint == other.fingerprint) == is_same
    assert not [secret for secret in label["secrets"] if secret in repr(cause)]
    assert len(cause.line) <= 300
    assert 1 <= len(cause.excerpt.splitlines()) <= 12
    assert cause.kind == "unknown" or not BOILERPLATE.search(cause.excerpt)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("airflow2_failures_bash_fail.log", "data", "table not found"),
        ("airflow2_failures_bash_fail.json", "data", "table not found"),
        ("airflow2_failures_py_chained.log", "code", "KeyError"),
        ("airflow2_failures_sigkill.log", "resource", "return code -9"),
        ("airflow2_marked_failed_while_running.log", "infrastructure", "externally set to failed"),
        ("airflow2_missing_try_too_high.log", "unknown", "Could not read served logs"),
        ("airflow2_sensors_deferred.log", "unknown", "The log shows no error"),
        ("airflow2_sensors_up_failed_with_states.log", "upstream", "external tasks"),
        ("airflow3_failures_bash_fail.ndjson", "data", "table not found"),
        ("airflow3_failures_py_chained.ndjson", "code", "KeyError"),
        ("airflow3_failures_py_chained.json", "code", "KeyError"),
        ("airflow3_failures_times_out.ndjson", "timeout", "AirflowTaskTimeout"),
        ("airflow3_marked_failed_while_running.ndjson", "infrastructure", "shouldn't be running"),
        ("airflow3_missing_file.json", "unknown", "Could not read served logs"),
    ],
)
def test_a_log_from_a_real_airflow_gives_its_cause(name, kind, words):
    """Only a log that says why has a fingerprint."""
    cause = diagnose_log([(LOGS / "recorded" / name).read_bytes()])

    assert (cause.kind, words in cause.line) == (kind, True)
    assert (cause.fingerprint is None) == (kind == "unknown")


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("airflow2_failures_bash_fail.log", "2:b2f6c259a6"),
        ("airflow2_failures_sigkill.log", "2:d5405925e3"),
        ("airflow2_sensors_up_failed_with_states.log", "2:67a23982cf"),
        ("airflow3_failures_py_chained.ndjson", "2:9ce6581826"),
        ("airflow3_failures_times_out.ndjson", "2:c0c84d13ed"),
        ("airflow3_marked_failed_while_running.ndjson", "2:e4e164de65"),
    ],
)
def test_a_fingerprint_is_the_one_that_the_release_stored_in_bugs(name, stored):
    """Without it, a cause that somebody marked WONTFIX would be filed again."""
    assert diagnose_log([(LOGS / "recorded" / name).read_bytes()]).earlier_fingerprints[0] == stored


@pytest.mark.parametrize("path", sorted((LOGS / "recorded").iterdir()), ids=lambda path: path.name)
def test_airflows_notice_that_it_has_no_log_is_not_a_log(path):
    assert is_a_log([path.read_bytes()]) == ("missing" not in path.name)


def test_libraries_messages_have_their_kinds():
    """The vocabulary covers common libraries, and names in a message do not mislead it."""
    rows = [row.split("\t") for row in (LOGS / "messages.tsv").read_text().splitlines()]
    trace = 'Traceback (most recent call last):\n  File "job.py", line 1, in run\n'

    assert [text for kind, text in rows if diagnose_text(trace + text).kind != kind] == []
