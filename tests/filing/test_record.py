"""The record's format. Bugs outlive releases, so records/v1.txt may grow but never change."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import DAY, a_finding
from triage.filing.record import Checkpoint, Entry, Record, entry_for, format_record, parse_record
from triage.model import Subject

V1 = (Path(__file__).parent / "records/v1.txt").read_text().splitlines()
V1_MORE = (Path(__file__).parent / "records/v1-more-words.txt").read_text().splitlines()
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


def test_the_words_that_were_added_to_version_1_keep_their_meaning():
    causes = {"cause": "3:7a8f78f272", "other_causes": ("3:0b", "3:0c"), "incident": "a1-b2"}
    assert list(map(parse_record, V1_MORE)) == [
        Record(
            airflow="airflow",
            address=("0a1b2c3d", "4e5f6a7b"),
            checkpoint=Checkpoint(EIGHT, (12, 15)),
            told=("9f2c",),
            key="incident-0123456789abcdef",
            entries=(entry("task", "ingest", "load", see=(7, 8), reminded=True, **causes),),
            escalated=True,
        ),
        Record(airflow="airflow", checkpoint=Checkpoint(EIGHT), gone=True),
        Record(airflow="airflow", tried=EIGHT, retried="0123456789abcdef"),
        Record(airflow="airflow", entries=(entry("task", "ingest", "load", owner="ada"),)),
        Record(
            airflow="airflow",
            entries=(entry("task", "ingest", "load", cause="3:0b", replaces=("2:0a", "2:0c")),),
        ),
        Record(airflow="airflow", mended=("0a1b2c3d", "4e5f6a7b")),
    ]


def test_a_long_record_is_packed_and_read_whole():
    entries = tuple(entry("task", "ingest", f"load_{n}", owner="ada") for n in range(500))
    line = format_record(Record(airflow="airflow", entries=entries))
    assert len(line) < 4000
    assert parse_record(line).entries == entries


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("airflow=airflow", "airflow=prod/eu"),
        ("airflow=airflow", "airflow=airflow packed=zz packed=é checked=soon unsettled=x.²"),
        ("checked=20261230T080000Z", "checked=99991231T235959Z"),
        ("task/ingest/load", "task/ingest"),
        ("runs=20261230T080000Z", "runs=00010101T000000Z..99991231T235959Z"),
        (";tries=1", ";tries=many;see=all"),
    ],
)
def test_an_edited_record_crashes_nothing(desk, old, new):
    """The failure is still in an open bug."""
    desk.run(a_finding())
    description = desk.bugs[1].comments[0]
    assert old in description.text
    description.text = description.text.replace(old, new)
    done = desk.run(a_finding())
    assert (done.problems, done.decisions[0].bug.resolution) == ((), "")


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
