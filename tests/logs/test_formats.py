import gzip
import io
import json
import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import pytest

from triage.logs import diagnose_log, diagnose_text, is_a_log
from triage.logs.saved import read_saved_log
from triage.logs.times import time_of

DEFAULT_PREFIX = re.compile(r"(?m)^\[20[^\]]+\] \{[^}]*\} ([A-Z]+) - ?")
TIME = "2026-03-10T02:25:16.492+0000"
FORMATS = {
    "dashes": "2026-03-10 02:25:16,492 - {logger} - {level} - {message}",
    "level first": "{level} [2026-03-10 02:25:16,492] {logger}:12 {message}",
    "padded": "2026-03-10 02:25:16 {level:<8} {message}",
    "bars": TIME + " | {level:<8} | pid=71 | {logger} | {message}",
    "extra field": "[" + TIME + "] [71] {{task.py:1}} {level} - {message}",
    "basic": "{level}:{logger}:{message}",
    "suffix": "Mar 10 02:25:16 [{level}] {message} ({logger}:12)",
    "CloudWatch": "[2026-03-10 02:25:16,492] {message}",
    "bare": "{message}",
}
JSON_FORMATS = {
    "Elasticsearch": lambda level, text: {"asctime": TIME, "levelname": level, "message": text},
    "severity": lambda level, text: {"time": TIME, "severity": level, "msg": text},
    "no level": lambda level, text: {"asctime": TIME, "message": text},
    "Cloud Logging": lambda level, text: {"timestamp": None, "event": text},
}


@cache
def labelled_logs():
    """Return each labelled log in Airflow 2's default format as its label and its messages."""
    logs = []
    for labels in sorted(Path(__file__).parent.glob("samples/*/labels.json")):
        for label in json.loads(labels.read_text()):
            head, *parts = DEFAULT_PREFIX.split((labels.parent / label["file"]).read_text())
            if parts and not head.startswith("{"):
                logs.append((label, head, list(zip(parts[::2], parts[1::2], strict=True))))
    return logs


def written_as(name, messages):
    for number, (level, text) in enumerate(messages):
        if name in JSON_FORMATS:
            yield json.dumps(JSON_FORMATS[name](level, text.rstrip("\n"))) + "\n"
        else:
            first, _, rest = text.partition("\n")
            logger = ("airflow.task", "root", "airflow.models.taskinstance")[number % 3]
            yield FORMATS[name].format(level=level, logger=logger, message=first) + "\n" + rest


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("bars", "CloudWatch") else pytest.param(name, marks=pytest.mark.slow)
        for name in (*FORMATS, *JSON_FORMATS)
    ],
)
def test_another_format_finds_within_two_percent_as_many_causes(name):
    missed = []
    for label, head, messages in labelled_logs():
        cause = diagnose_text(head + "".join(written_as(name, messages)))
        if not any(words in cause.line for words in label["cause_contains"]):
            missed.append(label["file"])

    assert len(missed) <= 0.02 * len(labelled_logs()), missed


@pytest.mark.parametrize("name", [*FORMATS, *JSON_FORMATS])
def test_a_failure_is_the_same_cause_in_every_format(name):
    trace = 'Traceback (most recent call last):\n  File "/dags/etl.py", line 7, in run\n'
    messages = [
        ("INFO", "Starting attempt 1 of 1\n"),
        ("ERROR", f"Task failed with exception\n{trace}KeyError: 'city'\n"),
        ("INFO", "Marking task as FAILED. dag_id=a\n"),
    ]

    cause = diagnose_text("".join(written_as(name, messages)))

    assert (cause.line, cause.location) == ("KeyError: 'city'", "etl.py:7")


@pytest.mark.parametrize("name", [*FORMATS, *JSON_FORMATS])
def test_a_sensors_log_after_a_notice_is_a_log(name):
    """Airflow reports each place where it looked in vain, even when another had the log."""
    pokes = "".join(written_as(name, [("INFO", "Poking for tasks ['a'] in dag b\n")]))

    assert is_a_log([f"*** Could not read served logs: 404\n{pokes}".encode()])


@pytest.mark.parametrize(
    "notice",
    [
        "*** Log sales-load-scheduled-1 not found in Elasticsearch. If your task started recently, "
        "please wait a moment and reload this page. Otherwise, the logs may have been removed.",
        "*** Log sales-load-scheduled-1 not found in Opensearch.",
        "No log stream found in CloudWatch (log_group=airflow, log_stream=sales/load/1.log).",
        "*** Unable to read remote logs from Cloudwatch (log_group: airflow, log_stream: a)\n"
        "*** An error occurred (ResourceNotFoundException): The log stream does not exist.",
    ],
)
@pytest.mark.parametrize(
    "wrap",
    [
        str,
        lambda text: json.dumps({"timestamp": TIME, "event": text}),
        lambda text: json.dumps({"timestamp": TIME, "event": text, "level": "info"}),
        lambda text: f"[2026-03-10 02:25:16,492] {text}",
    ],
)
def test_a_stores_not_found_reply_is_no_log_and_no_cause(notice, wrap):
    cause = diagnose_text(wrap(notice))

    assert not is_a_log([wrap(notice).encode()])
    assert (cause.kind, cause.fingerprint, cause.label) == ("unknown", None, None)


@pytest.mark.parametrize("name", ["dashes", "level first", "bars", "CloudWatch", "Elasticsearch"])
def test_a_lines_time_is_read(name):
    line = next(written_as(name, [("INFO", "Poking for DAG a on 2020-01-01T00:00:00+00:00")]))

    assert time_of(line) == datetime(2026, 3, 10, 2, 25, 16, 492000, UTC)


@pytest.mark.parametrize("line", ["[2026-13-45T02:25:16] a", "Poking for a on 2026-03-10 02:25:16"])
def test_an_invalid_time_or_one_in_the_message_is_not_the_lines(line):
    assert time_of(line) is None


def saved(content):
    return read_saved_log(io.BufferedReader(io.BytesIO(content)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_saved_log_may_be_compressed_or_in_utf_16(encoding, pack):
    details = [{"exc_type": "KeyError", "exc_value": "'größe'"}]
    event = {"event": "Task failed with exception", "level": "error", "error_detail": details}
    content = pack(json.dumps(event, ensure_ascii=False).encode(encoding))

    assert diagnose_log(saved(content)).line == "KeyError: 'größe'"


@pytest.mark.parametrize(
    ("content", "reason"),
    [(gzip.compress(b"a log" * 99)[:-12], "damaged"), (b"PK\x03\x04\x14\0\0\0", "not text")],
)
def test_a_saved_file_that_cannot_be_read_says_why(content, reason):
    with pytest.raises(OSError, match=reason):
        diagnose_log(saved(content))
