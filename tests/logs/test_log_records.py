import json

import pytest

from triage.logs.records import Record, read_records
from triage.logs.window import CUT, LINE_BYTES, TAIL_BYTES

TEXT = '[2026-03-10T02:25:16.492+0000] {task.py:1} ERROR - it\'s "größer"\n  second\\line\n'
RECORDS = [Record('it\'s "größer"', "error"), Record("  second\\line", "error", continues=True)]
EVENT = {"timestamp": None, "event": 'it\'s "größer"\n  second\\line', "level": "error"}


@pytest.mark.parametrize(
    "log",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("2026-03-10T02:25:16.492+0000", "2026-03-10, 02:25:16 UTC"),
        TEXT.replace("{task.py:1}", "{{task.py:1}}"),
        TEXT.replace("{task.py:1} ", "").replace('"\n', '" source=task loc=job.py:3\n'),
        json.dumps({"content": repr([("worker-1", TEXT)]), "continuation_token": "abc"}),
        json.dumps({"continuation_token": None, "content": repr([("", TEXT)])}),
        json.dumps(EVENT) + "\n",
        "\ufeff" + json.dumps(EVENT, ensure_ascii=False) + "\r\n",
        json.dumps({"content": [EVENT], "continuation_token": None}),
        json.dumps({"content": [EVENT | {"dag_id": "a"}]}, indent=2, sort_keys=True),
        json.dumps([EVENT], indent=2),
    ],
)
@pytest.mark.parametrize("size", [1, 10_000])
def test_every_form_gives_the_same_records(log, size):
    """The form is told from the content, and chunks may end anywhere, even inside a character."""
    raw = log.encode()

    assert read_records(raw[at : at + size] for at in range(0, len(raw), size)) == RECORDS


def test_airflow_3s_exceptions_become_a_traceback():
    """The cause comes first, as Python prints it."""
    frame = {"filename": "job.py", "lineno": 3, "name": "run"}
    details = [
        {"exc_type": "RuntimeError", "exc_value": "outer"},
        {"exc_type": "KeyError", "exc_value": "'a'", "is_cause": True, "frames": [frame]},
    ]

    records = read_records([json.dumps({"event": "Failed", "error_detail": details}).encode()])

    assert [record.text for record in records] == [
        "Failed",
        "Traceback (most recent call last):",
        '  File "job.py", line 3, in run',
        "KeyError: 'a'",
        "The above exception was the direct cause of the following exception:",
        "Traceback (most recent call last):",
        "RuntimeError: outer",
    ]


def test_an_overlong_line_is_cut_between_words():
    """The lines around it are whole."""
    before, long, after = read_records([b"before\n", b"word " * LINE_BYTES, b"\nafter\n"])

    assert (before.text, after.text) == ("before", "after")
    assert long.text.endswith("word word" + CUT)


def test_an_overlong_event_keeps_its_exception():
    """Cut JSON does not parse, but its first fields are still there."""
    details = [{"exc_type": "ValueError", "exc_value": "bad row " * LINE_BYTES}]

    records = read_records([json.dumps({"event": "Failed", "error_detail": details}).encode()])

    assert records[-1].text.startswith("ValueError: bad row")


@pytest.mark.parametrize(
    "content",
    [[{"event": "x" * 999}] * 1000 + [EVENT], repr([("w", ("x" * 999 + "\n") * 1000 + TEXT)])],
)
def test_a_large_json_reply_is_read_from_its_tail(content):
    """It is never parsed whole."""
    records = read_records([json.dumps({"content": content}).encode()])

    assert records[-2:] == RECORDS
    assert sum(len(record.text) for record in records) <= TAIL_BYTES


def test_only_landmarks_outlive_the_tail():
    """Early lines are dropped unless the caller knows them to matter."""
    log = [b"needle\n", *[b"hay " * 250 + b"\n"] * 2000]

    assert read_records(log)[0].text != "needle"
    assert read_records(log, [lambda block: b"needle" in block])[0].text == "needle"
