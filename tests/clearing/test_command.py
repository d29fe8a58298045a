"""The preview, the question, and what is said of bad input."""

import io
import subprocess
import sys

import pytest

from tests.clearing.looks import CHAIN, listed, names, not_green, only_on_3, words
from tests.fake_airflow import story

pytestmark = only_on_3


class Keyboard(io.StringIO):
    """A terminal on which the answer is typed after `meanwhile` has happened."""

    meanwhile = staticmethod(lambda: None)

    def isatty(self):
        return True

    def readline(self):
        self.meanwhile()
        return super().readline()


def test_the_preview_is_a_tree_with_counts_and_notes(broken, clear, clearing):
    """A dry run stops there. Text from Airflow cannot steer the terminal."""
    broken.dags["rollup"].doc = "## Triage notes\n\x1b[2JAsk [bold]Bo[/bold] first."
    runs = [broken.find(dag_id)[-1].run.run_id for dag_id in ("ingest", "rollup")]

    result = clear("ingest load --dry-run")

    assert (result.status, clearing.writes) == (0, [])
    assert (
        "  ingest (1 failed, 2 upstream_failed)\n"
        f"  - {runs[0]}: load, publish, rollup__wait_for_load\n"
        "    rollup (1 failed, 2 upstream_failed)\n"
        f"    - {runs[1]}: wait_for_load, aggregate,\n"
    ) in result.out
    assert "To clear: 8 task instances in 3 DAGs" in result.out
    assert "  ingest: Re-run freely.\n  rollup: Ask [bold]Bo[/bold] first." in result.out
    assert "wait_for_publish, upload" in result.out.partition("Left alone")[2]


def test_it_warns_where_clearing_will_not_help(world, clear, airflow):
    """A paused DAG, an import error, a stopped scheduler, depends_on_past, and Airflow 3.0."""
    story(world).dags["ingest"].tasks["load"].depends_on_past = True
    world.breaks("ingest.load")
    _, second = world.play(2).play(1).find("ingest.load")
    second.state = "failed"
    world.dags["ingest"].paused = True
    world.import_errors["ingest.py"] = "SyntaxError: invalid syntax"
    world.stopped.add("scheduler")
    airflow.version = "3.0.6"

    said = words(clear(f"ingest load --yes --run {second.run.run_id}").out)

    assert "until it is unpaused: ingest." in said
    assert "with an import error: ingest." in said
    assert "The scheduler has stopped" in said
    assert "ingest.load has depends_on_past" in said
    assert "the code that failed runs again" in said
    assert "Cleared 1 task instance" in said


def test_a_person_needs_no_bugzilla_key(broken, clear):
    """The site's settings may name a Bugzilla to which only the daily job can log in."""
    result = clear("ingest load --yes", yaml="bugzilla: {url: 'https://bugzilla.example.com'}")

    assert (result.status, not_green(broken)) == (0, set())


def test_with_no_terminal_and_no_flag_nothing_changes(broken, clear, clearing):
    """The preview is still given."""
    result = clear("ingest load --format json")

    assert (result.status, result.json["cleared"], clearing.writes) == (2, False, [])
    assert listed(result) == CHAIN


@pytest.mark.parametrize(("typed", "status"), [("y\n", 0), ("\n", 1), ("", 1)])
def test_only_yes_is_yes(broken, clear, clearing, monkeypatch, typed, status):
    """Neither Enter nor the end of input clears anything."""
    monkeypatch.setattr(sys, "stdin", Keyboard(typed))

    result = clear("ingest load")

    assert "Clear 8 task instances in 3 DAGs? [y/N]" in result.err
    assert (result.status, bool(clearing.writes)) == (status, status == 0)


def test_a_slow_answer_clears_only_what_is_still_due(broken, clear, clearing, monkeypatch):
    """The deadline has passed by then, and someone else has re-run the root's DAG."""
    clock = [0.0]

    def hours_pass():
        clock[0] += 10_000
        broken.clear([each for each in broken.find("ingest") if each.state != "success"])
        broken.settle()

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr(sys, "stdin", Keyboard("yes\n"))
    sys.stdin.meanwhile = hours_pass

    assert (clear("ingest load").status, not_green(broken)) == (0, set())

    assert names(clearing.cleared) == {name for name in CHAIN if not name.startswith("ingest")}


def test_a_name_pasted_from_a_bug_works(broken, clear):
    """Backticks and all."""
    assert listed(clear("`ingest.load` --dry-run --format json")) == CHAIN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ingets load", "did you mean ingest?"),
        ("ingest laod", "did you mean load?"),
        ("dashboard refresh", "only blocked, by ingest.load; run: triage clear ingest load"),
        ("export wait_for_publish", "only blocked, by ingest.load"),
        ("rollup aggregate --run {run}", "only blocked, by ingest.load"),
        ("ingest load --run {run}", "has no run {run}; did you mean scheduled__"),
        ("ingest load --date 2001-01-01", "no run with a logical date at that time"),
        ("ingest load --date monday", "like 2026-12-30"),
        ("ingest load --since 2026-02-01 --until 2026-01-01", "later than --until"),
        ("ingest load --timeout 5m", "the limit of --wait"),
        ("ingest load --wait --timeout 5", "not a duration"),
        ("ingest load --bug 1", "either a DAG and a task, or --bug"),
        ("--bug 1 --date 2026-01-01", "to choose, name the task"),
        ("--bug 1", "bugzilla.url"),
    ],
)
def test_bad_input_changes_nothing(broken, clear, clearing, arguments, message):
    """It exits 2 and says what would work."""
    run = broken.find("rollup")[-1].run.run_id

    result = clear(f"{arguments.format(run=run)} --yes")

    assert (result.status, clearing.writes) == (2, [])
    assert message.format(run=run) in result.err


def test_airflows_client_is_imported_only_for_a_write(major):
    """It takes over a second."""
    code = "import sys, triage.cli.clear; sys.exit('airflow_client' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
