"""The record's format. Bugs outlive releases, so records/v1.txt may grow but never change."""

from datetime import UTC, datetime
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import DAY, a_finding
from triage.filing.record import Entry, Record, entry_for, format_record, parse_record
from triage.model import Subject

V1 = (Path(__file__).parent / "records/v1.txt").read_text().splitlines()
NAMES = st.text("aZ9_.-/;=%() \n`é🔥", min_size=1)
EIGHT = datetime(2026, 12, 30, 8, tzinfo=UTC)


def entry(*subject, **fields):
    usual = {"owner": "", "dag_id": subject[1], "first": EIGHT, "last": EIGHT, "at": EIGHT}
    return Entry(subject=Subject(*subject), **usual | fields)


def test_version_1_records_keep_their_meaning():
    """Each line of the fixture is read as it was when it was written."""
    by_hand = EIGHT.replace(microsecond=250)
    ada = {"owner": "ada@example.com"}
    load = {"first": EIGHT - DAY, "at": EIGHT.replace(minute=15), "cause": "1:7a8f78f272"}
    wait = {"first": by_hand, "last": by_hand, "reason": "no_such_run", "paused": True}
    assert list(map(parse_record, V1)) == [
        Record(
            airflow="airflow",
            key="f2f07762689ef2e1",
            entries=(
                entry("task", "ingest", "load", try_number=2, **ada, **load),
                entry("task", "ingest", "daily.wait", **ada, **wait),
            ),
        ),
        Record(
            airflow="prod-2",
            entries=(
                entry("runs", "rollup", owner="mozilla/data, bo", uncleared=True, flaky=True),
                entry("file", "dags/a (b).py", dag_id="a"),
                entry("schedule", "hourly"),
                entry("platform", "scheduler", dag_id=None),
            ),
        ),
        Record(airflow="airflow", recovered=True),
        Record(airflow="airflow", key="overflow-0123456789abcdef", waiting=("f2f077", "c")),
        Record(airflow="airflow", cleared="0123456789abcdef"),
    ]


def test_a_groups_key_never_changes(desk):
    """Another key would orphan every open bug's alias."""
    assert desk.plan(a_finding()).writes[0].alias == "triage-f2f07762689ef2e1-1"


@settings(max_examples=40, deadline=None)
@given(name=NAMES, task_id=NAMES, owner=NAMES)
def test_any_name_survives(name, task_id, owner):
    """On one line of ASCII."""
    finding = a_finding(subject=Subject("task", name, task_id), owner=owner)
    record = Record(airflow="airflow", entries=(entry_for(finding),))
    line = format_record(record)
    assert line.isascii()
    assert parse_record(f"Text.\n\n{line}\n") == record


def test_only_a_whole_last_line_is_a_record():
    """Quoted text is indented, and never comes last."""
    assert [parse_record(text) for text in (f"{V1[2]}\nMore.", f"Log:\n    {V1[2]}", "")] == [
        None
    ] * 3


def test_what_cannot_be_understood_is_skipped():
    """Keys and scopes of a later release, and an entry that somebody has mangled."""
    line = V1[0].replace(" owner=", " mood=calm asset/x;runs=1 task/a/b;runs=soon owner=")
    line = line.replace(";tries=", ";colour=red;tries=")
    assert parse_record(line) == parse_record(V1[0])
