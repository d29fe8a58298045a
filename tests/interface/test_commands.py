"""The released commands and flags."""

import io
import re
import sys
from pathlib import Path

import pytest

SHARED = "--format --config"
WINDOW = "--lookback --stuck-after"
FLAGS = {
    "report": f"{SHARED} {WINDOW} --output --show-bugs --dag --owner",
    "run": f"{SHARED} {WINDOW} --output --show-bugs --dag --owner",
    "explain": f"{SHARED} {WINDOW} --run --log",
    "clear": f"{SHARED} {WINDOW} --bug --run --date --since --until --no-recursive"
    " --no-downstream --dry-run --yes --force --wait --timeout",
    "audit": SHARED,
    "doctor": SHARED,
    "init": "--force --config",
}


@pytest.mark.parametrize("command", FLAGS)
def test_each_command_offers_its_flags(triage, command):
    result = triage(command, "--help")

    assert result.status == 0
    assert set(FLAGS[command].split()) - set(re.findall(r"--[\w-]+", result.out)) == set()
    assert re.search(rf"(?m)^\W*{command}\s", triage("--help").out)


@pytest.mark.parametrize(
    ("name", "file", "opening"),
    [
        ("text", "report.txt", "Airflow"),
        ("markdown", "report.md", "# "),
        ("html", "report.html", "<!doctype html"),
        ("json", "report.json", "{"),
    ],
)
def test_a_format_is_chosen_by_name_or_by_the_output_file(triage, broken, name, file, opening):
    printed = triage("report", "--format", name).out
    triage("report", "--output", file)

    for report in (printed, Path(file).read_text(encoding="utf-8")):
        assert report.lower().startswith(opening.lower())
        assert "ingest.load" in report


@pytest.mark.parametrize(
    ("arguments", "is_listed"),
    [
        ("--dag ingest* --dag rollup", True),
        ("--dag rollup", False),
        ("--owner ada@*", True),
        ("--owner bo@example.com", False),
        ("--lookback 2w --stuck-after 1h30m", True),
    ],
)
def test_a_report_can_be_narrowed(triage, broken, arguments, is_listed):
    result = triage("report", "--format", "json", *arguments.split())

    assert ("ingest.load" in result.findings) == is_listed


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ("ingest load", 8),
        ("ingest.load --force", 8),
        ("ingest load --no-recursive", 3),
        ("ingest load --no-downstream", 1),
        ("ingest load --no-downstream --run {first_run} --run {last_run}", 2),
        ("ingest load --no-downstream --date {first_day} --date {last_day}T01:00", 2),
        ("ingest load --no-downstream --since {last_day}", 1),
        ("ingest load --no-downstream --since {first_day} --until {last_day}", 2),
        ("ingest load --wait --timeout 12h", 8),
    ],
)
def test_the_flags_of_clear_choose_task_instances(triage, broken, arguments, count):
    first, last = (instance.run.run_id for instance in broken.find("ingest.load"))
    first_day, last_day = (re.search(r"[\d-]{10}", run_id)[0] for run_id in (first, last))
    arguments = arguments.format(
        first_run=first, last_run=last, first_day=first_day, last_day=last_day
    )

    result = triage("clear", *arguments.split(), "--dry-run", "--format", "json")

    assert (result.status, len(result.json["instances"])) == (0, count)


def test_explain_takes_a_dotted_name_and_a_run(triage, broken):
    green_run = broken.find("dashboard.refresh")[0].run.run_id

    result = triage("explain", "dashboard.refresh", "--run", green_run, "--format", "json")

    assert (result.json["run_id"], result.json["state"]) == (green_run, "success")


def test_explain_reads_a_log_from_standard_input(triage, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"KeyError: 'country'\n")))

    result = triage("explain", "--log", "-")

    assert result.status == 0
    assert "KeyError: 'country'" in result.out


def test_init_writes_triage_yaml(triage, broken, standin, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))

    assert triage("init").status == 0
    assert "Data Platform and Tools" in Path("triage.yaml").read_text(encoding="utf-8")
