import json
import re
import tracemalloc
from itertools import chain, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triage.logs import diagnose_log, diagnose_text
from triage.logs.window import BLOCK_BYTES, LINE_BYTES
from triage.settings import Pattern

PREFIX = "[2026-03-10T02:25:16.492+0000] {task.py:1} "
BASH_FAILED = "AirflowException: Bash command failed. The command returned a non-zero exit code 1."


def traceback(error, function="run"):
    frame = f'  File "/dags/job.py", line 3, in {function}\n    step()'
    return f"Traceback (most recent call last):\n{frame}\n{error}\n"


def output(*lines):
    return "".join(f"{PREFIX}INFO - {line}\n" for text in lines for line in text.splitlines())


def failure(error=BASH_FAILED):
    return f"{PREFIX}ERROR - Task failed with exception\n{traceback(error)}"


def test_an_empty_log_is_unknown():
    """Nothing is guessed from nothing."""
    cause = diagnose_log([])

    assert (cause.kind, cause.fingerprint, cause.exception) == ("unknown", None, None)


def test_a_silent_command_is_unknown():
    """An exit status alone is no cause, so two such failures are not known to be the same."""
    cause = diagnose_text(output("copied 3 files") + failure())

    assert (cause.kind, cause.fingerprint) == ("unknown", None)
    assert cause.line.endswith("(last output: copied 3 files)")


def test_a_log_that_just_stops_is_not_blamed_on_an_error_it_survived():
    """A worker that vanishes writes nothing."""
    log = output(traceback("KeyError: 'a'"), *(f"batch {number}" for number in range(30)))

    assert diagnose_text(log).kind == "unknown"


def test_a_killed_command_is_not_blamed_on_an_earlier_error():
    """Status 137 is the cause."""
    log = output("ERROR: relation x does not exist") + failure(BASH_FAILED.replace("1.", "137."))

    assert diagnose_text(log).kind == "resource"


def test_an_error_from_cleaning_up_does_not_hide_the_real_one():
    """That holds even when the real one is vague and the later one is clear."""
    log = (
        failure("RuntimeError: upload failed")
        + "During handling of the above exception, another exception occurred:\n"
        + traceback("PermissionError: [Errno 13] Permission denied", function="cleanup")
    )

    assert diagnose_text(log).line == "RuntimeError: upload failed"


@pytest.mark.parametrize("heading", ["", "Traceback (most recent call last):\n"])
def test_a_syntax_error_is_found_with_its_place(heading):
    """Python prints one with or without a traceback's heading."""
    trace = '  File "/dags/a.py", line 7\n    def f(:\n          ^\nSyntaxError: invalid syntax\n'

    cause = diagnose_text(heading + trace)

    assert (cause.line, cause.kind) == ("SyntaxError: invalid syntax", "code")
    assert cause.exception == "SyntaxError"
    assert '"/dags/a.py", line 7' in cause.excerpt


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("AirflowDagCycleException: Cycle detected in DAG: sales. Faulty task: load", "code"),
        ("AirflowDagDuplicatedIdException: Ignoring DAG a from b.py - also found in c.py", "code"),
        ("DagBag import timeout for /dags/a.py after 30.0s.\nPlease take a look", "timeout"),
    ],
)
def test_an_import_error_needs_no_traceback(text, kind):
    """Airflow words some import errors itself."""
    cause = diagnose_text(text)

    assert (cause.kind, cause.line.startswith(text[:40])) == (kind, True)


def test_a_chain_copied_from_airflow_3s_web_ui_is_read():
    """There the outermost exception comes first, and each stands above its frames."""
    log = (
        '[2026-03-10, 02:25:16] ERROR - Task failed with exception: source="task"\n'
        "RuntimeError: step 2 failed\n"
        'File "/dags/job.py", line 9 in run\n\n'
        "KeyError: 'country'\n"
        'File "/dags/job.py", line 4 in step\n'
    )

    assert diagnose_text(log).line == "KeyError: 'country'"


def test_a_log_downloaded_from_airflow_3s_web_ui_is_read():
    """There the exception follows the message with no break, and paths have no quotes."""
    log = (
        "[2026-03-10T02:25:16.678775Z] ERROR - Task failed with exceptionKeyError: 'country'\n"
        "    File /dags/job.py, line 4 in step\n"
    )

    assert diagnose_text(log).line == "KeyError: 'country'"


def test_an_error_is_not_put_down_to_one_that_the_task_got_past():
    """A refusal just above explains a missing key; one that was retried does not."""
    refused, retried = (output(f"HTTP 503{end}") for end in ("", ", retrying"))

    assert diagnose_text(refused + failure("KeyError: 'rows'")).kind == "infrastructure"
    assert diagnose_text(retried + failure("KeyError: 'rows'")).kind == "code"


def test_a_pods_message_is_read_across_the_lines_that_pprint_gave_it():
    """Deep in a pod's description, a sentence is wrapped at every word."""
    words = "'\n      '".join(f"{word} " for word in ["The", "node", "was", "low", "on"])
    pod = f"Pod a returned a failure.\nremote_pod: {{\n 'message': '{words}'\n      'resource',"

    cause = diagnose_text(failure(f"AirflowException: {pod}"))

    assert cause.kind == "resource"
    assert "The node was low on resource" in cause.line


@pytest.mark.parametrize("line", ["AcmeMergerError: the deal is off", "ERROR: Project.Zeus failed"])
def test_only_a_stack_trace_names_an_exception(line):
    """The name goes into public bugs, so words that merely look like one do not count."""
    assert diagnose_text(output(line) + failure()).exception is None


def test_a_long_line_keeps_its_telling_part():
    """Both ends of a message may be padding."""
    cause = diagnose_text(failure(f"ApiError: {'pad ' * 500}quota exceeded{' pad' * 500}"))

    assert len(cause.line) <= 300
    assert cause.line.startswith("ApiError")
    assert "quota exceeded" in cause.line


@pytest.mark.parametrize("limit", [100, 300, LINE_BYTES + BLOCK_BYTES])
def test_no_cut_shows_part_of_a_secret(limit):
    """Wherever a line is cut, what is left of a password is not shown."""
    for shift in (0, 9, 18):
        words = "," * (limit - 90 + shift) + " postgres://etl:ZQZQZQZQZQZQ@db" * 9 + " x" * 99

        assert "ZQ" not in repr(diagnose_text(f"ValueError: {words}"))


@pytest.mark.parametrize(
    "template",
    [
        "NotFound: Table shop.events_{} was not found at 2026-03-{}T02:00:00+00:00",
        "OperationalError: could not connect to host db.prod.example (10.0.0.{}) after {} tries",
        "ValueError: {} bad rows in s3://lake/dt=2026-03-{}/part.csv",
        "OSError: cannot write /tmp/tmpab{}cdef/out, request 0a1b2c{}-aaaa-bbbb-cccc-ddddeeeeffff",
    ],
)
def test_the_fingerprint_ignores_dates_ids_and_counts(template):
    """Tomorrow's repeat is the same cause."""
    today, tomorrow = (diagnose_text(failure(template.format(n, n))) for n in (10, 27))

    assert re.fullmatch(r"\d+:[0-9a-f]{10}", today.fingerprint)
    assert today.fingerprint == tomorrow.fingerprint


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("KeyError: 'country'", "KeyError: 'city'", False),
        ("NotFound: Table shop.orders_v1", "NotFound: Table shop.refunds_v1", False),
        ("KeyError: 'a'", "NameError: 'a'", False),
        ("TaskError: lost on node alpha", "TaskError: lost on node beta", True),
        ("OSError: no file for Mon, 30 Mar", "OSError: no file for Wed, 1 Apr", True),
        ("psycopg2.errors.DiskFull: no room", "DiskFull: no room", True),
    ],
)
def test_the_fingerprint_follows_the_error(one, other, same):
    """Another key or table is news. Airflow 3 leaving out a class's module is not."""
    fingerprints = {diagnose_text(failure(error)).fingerprint for error in (one, other)}

    assert (len(fingerprints) == 1) == same


@pytest.mark.parametrize(
    ("airflow_2", "airflow_3"),
    [
        ("Task exited with return code -9", "Process terminated by signal signal_name=SIGKILL"),
        ("Detected zombie job: {}", "Detected a task instance without a heartbeat: {}"),
        ("State of this instance has been externally set", "Server indicated the task shouldn't"),
    ],
)
def test_an_ending_has_one_fingerprint_on_both_airflows(airflow_2, airflow_3):
    """An upgrade changes the wording, not the failure."""
    old, new = (diagnose_text(f"{PREFIX}ERROR - {text}") for text in (airflow_2, airflow_3))

    assert old.fingerprint == new.fingerprint is not None


def test_a_sites_pattern_wins():
    """Its line becomes the cause, redacted, with its kind and runbook."""
    pattern = Pattern(match=r"^vendor \w+ is down", kind="upstream", runbook="https://wiki.example")
    log = output("vendor acme is down, token=abc123") + failure("KeyError: 'rows'")

    cause = diagnose_text(log, [pattern])

    assert (cause.line, cause.kind) == ("vendor acme is down, token=***", "upstream")
    assert cause.runbook == pattern.runbook


def test_a_sites_pattern_can_relabel_the_built_in_cause():
    """The exception and the fingerprint stay, so adding a pattern is not news."""
    log = failure("KeyError: 'rows'")

    cause = diagnose_text(log, [Pattern(match="KeyError: 'rows'", kind="data")])

    assert (cause.kind, cause.exception) == ("data", "KeyError")
    assert cause.fingerprint == diagnose_text(log).fingerprint


@pytest.mark.parametrize("regex", ["(", r"(a)\1", "(?=a)", "", "a*"])
def test_an_unusable_pattern_is_refused(regex):
    """Broken, backtracking and match-everything patterns fail when settings are read."""
    with pytest.raises(ValueError, match=r"RE2|every failure"):
        Pattern(match=regex, kind="data")


def test_a_pattern_that_would_backtrack_is_harmless():
    """With Python's own engine this would never end."""
    pattern = Pattern(match="(a+)+$", kind="data")

    assert diagnose_text(output("a" * 5000 + "!"), [pattern]).kind == "unknown"


def test_an_error_far_above_the_end_is_found():
    """Stack traces and a site's patterns are kept however much output follows them."""
    noise = repeat(output("flushed " + "x" * 2000).encode() * 50, 30)
    log = [output("vendor down", traceback("KeyError: 'a'")).encode(), *noise, failure().encode()]

    assert diagnose_log(log).line == "KeyError: 'a'"
    assert diagnose_log(log, [Pattern(match="^vendor", kind="data")]).kind == "data"


@pytest.mark.parametrize("filler", [output("x " * 500), "one endless line "])
def test_memory_does_not_grow_with_the_log(filler):
    """Neither many lines nor one long one are held whole."""
    megabyte = filler.encode() * (2**20 // len(filler))
    tracemalloc.start()

    cause = diagnose_log(chain(repeat(megabyte, 16), [b"\n", failure("KeyError: 'a'").encode()]))

    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cause.line == "KeyError: 'a'"
    assert peak < 8 * 2**20


PIECES = [
    *traceback("a.BError: c").splitlines(keepends=True),
    *[PREFIX + "ERROR - ", "Task failed with exception\n", "Caused by: ", "\tat a.B(c)\n", "\\n"],
    *['{"content":', json.dumps({"event": 1, "error_detail": [1, {"exc_notes": 2}]}), '{"event":"'],
    *["During handling of the above\n", "\n", "\r", "\x1b[", "\\ud800", "Pod ", "OOMKilled", '"'],
]


@settings(max_examples=100, deadline=None)
@given(st.lists(st.sampled_from([piece.encode() for piece in PIECES]) | st.binary(max_size=4)))
def test_any_bytes_give_a_cause(chunks):
    """A damaged log never stops a run."""
    assert diagnose_log(chunks).line
