import json

import pytest

from triage.logs import diagnose_text
from triage.logs.fingerprint import fingerprint_version_2
from triage.logs.vocabulary import HINTS, PHRASES, SYSTEMS
from triage.settings import Pattern

PREFIX = "[2026-03-10T02:25:16.492+0000] {task.py:1} "
HEADING = "Traceback (most recent call last):\n"
RUNNER = '  File "/x/site-packages/airflow/models/taskinstance.py", line 7, in _execute_task\n'
OWNER = '  File "/dags/sales/etl.py", line 7, in load\n    step()\n'
LIBRARY = '  File "/x/site-packages/urllib3/connection.py", line 9, in connect\n'
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"
BASH_FAILED = "AirflowException: Bash command failed. The command returned a non-zero exit code 2."


def failure(error, frames=RUNNER + OWNER):
    return f"{PREFIX}ERROR - Task failed with exception\n{HEADING}{frames}{error}\n"


def failure_on_airflow_3(error):
    name, _, message = error.partition(": ")
    frames = [{"filename": "/dags/sales/etl.py", "lineno": 7, "name": "load"}]
    details = [{"exc_type": name, "exc_value": message, "frames": frames}]
    event = {"event": "Task failed with exception", "level": "error", "error_detail": details}
    return json.dumps(event)


def printed(text):
    lines = "".join(f"{PREFIX}INFO - {line}\n" for line in text.splitlines())
    return lines + failure(BASH_FAILED, RUNNER)


def cause_of(error):
    return diagnose_text(failure(error))


REFUSED = 'OperationalError: server at "{}" (10.0.0.1), port 5432 failed: Connection refused'
HTTP = "HTTPError: {} Client Error: for url: https://api.example.com/{}"
CHECK = (
    "AirflowException: Test failed.\nResults:\n[(1,)]\nThe following tests have failed:\nCheck: {}"
)


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        (HTTP.format("{}", "a"), 429, 401),
        (HTTP.format("{}", "a"), 400, 409),
        (HTTP.format(404, "{}"), "orders", "users"),
        (REFUSED, "db-1.example.com", "db-2.example.com"),
        ("DatabaseError: ORA-{}: it broke", "00600", "07445"),
        ("NotFound: 404 Not found: Table shop:web.{} was not found", "clicks_v1", "clicks_v2"),
        ("AirflowNotFoundException: The conn_id `{}` isn't defined", "db1", "db2"),
        ('NotNullViolation: null value in column "{}" violates a constraint', "city", "name"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/in/{}.csv'", "a", "b"),
        ('UndefinedTable: relation "{}" does not exist', "orders", "users"),
        ("AnalysisException: The table or view `shop`.`{}` cannot be found", "orders", "users"),
        ("OperationalError: no such table: {}", "orders", "users"),
        (CHECK, "row_count", "no_nulls"),
    ],
)
def test_what_names_the_fault_changes_the_fingerprint(template, one, other):
    assert (
        cause_of(template.format(one)).fingerprint != cause_of(template.format(other)).fingerprint
    )


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ('InvalidTextRepresentation: malformed array literal: "{}"', "north pier", "Dover"),
        ("ValueError: could not convert string to float: '{}'", "n/a", "none"),
        ("IntegrityError: (1062, \"Duplicate entry '{}' for key 'PRIMARY'\")", "ada", "bo"),
        ("BadRequest: 400 Bad int64 value: {}; reason: invalid", "abc", "x y"),
        ("AirflowException: Pod {} took too long to start", "load-a-x7kq", "clean-b-qq"),
        ("ValueError: Job {} wrote 0 rows", "sales_load", "costs_clean"),
        ("NotFound: 404 Not found: Table shop:web.clicks_{} was not found", 20260301, 20260302),
        (HTTP.format(429, "{}"), "orders", "users"),
    ],
)
def test_what_varies_between_runs_and_tasks_does_not(template, one, other):
    assert (
        cause_of(template.format(one)).fingerprint == cause_of(template.format(other)).fingerprint
    )


@pytest.mark.parametrize(
    ("error", "label", "thing"),
    [
        (REFUSED.format("db"), "Postgres: connection refused", ("host", "db")),
        (REFUSED.format("localhost"), "Postgres: connection refused", None),
        ("ConnectionRefusedError: [Errno 111] Connection refused", "connection refused", None),
        ("IndexError: list index out of range", "index out of range", None),
        (BASH_FAILED, None, None),
        (
            "KeyError: 'Variable region does not exist'",
            "Variable not found",
            ("variable", "region"),
        ),
        (
            "AirflowRuntimeError: VARIABLE_NOT_FOUND: {'message': 'Variable region not found'}",
            "Variable not found",
            ("variable", "region"),
        ),
        (
            "AirflowNotFoundException: The conn_id `dwh` isn't defined",
            "Connection not found",
            ("connection", "dwh"),
        ),
        ("FileNotFoundError: No such file: '/sql/mysql/a.csv'", "file not found", None),
        ("ModuleNotFoundError: No module named 'a.b'", "module not found", ("module", "a.b")),
        (
            "NotFound: 404 Not found: Table shop:web.clicks was not found in location US",
            "BigQuery: table not found",
            ("table", "shop:web.clicks"),
        ),
        (
            'OperationalError: password authentication failed for user "etl"',
            "login failed",
            ("account", "etl"),
        ),
        (
            "Forbidden: 403 Quota exceeded for quota metric 'Queries' of service x",
            "quota exceeded",
            ("quota", "Queries"),
        ),
        (
            'RuntimeError: Failed to pull image "gcr.io/a/bigquery-etl:4": not found',
            "image cannot be pulled",
            ("image", "gcr.io/a/bigquery-etl:4"),
        ),
    ],
)
def test_a_cause_has_its_label_and_the_shared_thing_that_it_names(error, label, thing):
    cause = cause_of(error)

    assert (cause.label, cause.shared_thing) == (label, thing)


@pytest.mark.parametrize(
    ("error", "passes"),
    [
        ("HTTPError: 503 Server Error: Service Unavailable for url: https://a.example", True),
        (HTTP.format(429, "a"), True),
        ("ConnectionResetError: [Errno 104] Connection reset by peer", True),
        ("AirflowException: Pod a returned a failure.\nremote_pod: {'reason': 'Evicted'}", True),
        ("AirflowException: Pod a returned a failure.\nremote_pod: {'reason': 'OOMKilled'}", False),
        ("HTTPError: 500 Server Error: Internal Server Error for url: https://a.example", False),
        ("Forbidden: 403 Quota exceeded: too many bytes billed", False),
        ("KeyError: 'rate limit'", False),
        (REFUSED.format("db"), False),
    ],
)
def test_only_a_few_faults_pass_by_themselves(error, passes):
    assert cause_of(error).is_transient == passes


def test_a_status_and_an_exit_code_are_given():
    cause = diagnose_text(printed("curl: (22) The requested URL returned error: 503"))

    assert (cause.status, cause.exit_code) == (503, 2)


def test_words_that_name_no_kind_are_unknown():
    """A public bug states the kind as fact."""
    assert cause_of("AcmeError: the merger is off").kind == "unknown"


def test_a_sites_pattern_sets_the_label():
    pattern = Pattern(match="KeyError", kind="upstream", label="vendor feed is late")

    assert diagnose_text(failure("KeyError: 'a'"), [pattern]).label == "vendor feed is late"


def test_the_owners_frame_is_found_in_the_outer_traceback_of_a_chain():
    log = failure("OSError: refused", LIBRARY) + HANDLING + HEADING + RUNNER + OWNER + LIBRARY

    cause = diagnose_text(log + "ConnectionError: gave up")

    assert (cause.location, cause.frame) == ("etl.py:7", "/dags/sales/etl.py:load")


def test_airflow_2_gives_the_tasks_email():
    exported = (
        f"{PREFIX}INFO - Exporting env vars: AIRFLOW_CTX_DAG_EMAIL='a@x.org,b@x.org' A='c@x.org'\n"
    )

    assert diagnose_text(exported + failure("KeyError: 1")).task_emails == ("a@x.org", "b@x.org")


def test_a_sql_checks_name_is_quoted_however_long_its_query_is():
    query = "".join(f"  SUM(amount_{number}) AS total_{number},\n" for number in range(60))

    cause = cause_of(CHECK.format("no_refunds").replace("Results:", f"Query:\n{query}Results:"))

    assert "no_refunds" in cause.line


def test_every_failed_node_of_a_dbt_run_is_named_in_whatever_order_they_failed():
    errors = [
        f'Database Error in model {name} (models/{name}.sql)\n  column "{name}_id" does not exist\n'
        f"  compiled code at target/{name}.sql\n"
        for name in ("orders", "refunds", "visits")
    ]

    today, tomorrow = (diagnose_text(printed("".join(order))) for order in (errors, errors[::-1]))

    assert all(f"model {name}" in today.line for name in ("orders", "refunds", "visits"))
    assert today.fingerprint == tomorrow.fingerprint


def test_a_git_bundles_harmless_traceback_is_not_in_the_excerpt():
    bundle = (
        f"{PREFIX}WARNING - Could not create GitHook\n{HEADING}{LIBRARY}NotFound: git_default\n"
    )
    begins = f"{PREFIX}INFO - Filling up the DagBag from /dags/sales/etl.py\n"

    assert "git" not in diagnose_text(bundle + begins + failure("KeyError: 1")).excerpt.lower()


def test_an_older_record_matches_where_it_holds_an_error_that_the_operator_recovered_from():
    mount = "APIError: bind source path does not exist: /tmp/airflowtmpq81mzk2c"
    ended = f"{HANDLING}{HEADING}{RUNNER}AirflowException: Docker container failed"

    cause = diagnose_text(f"{PREFIX}INFO - KeyError: 'berth'\n{failure(mount, LIBRARY)}{ended}")

    assert cause.line == "KeyError: 'berth'"
    assert fingerprint_version_2(mount) in cause.earlier_fingerprints


FORGED = '  File "/dags/zeus.py", line 1, in zeus\nzeus.ZeusError: table zeus not found'
IMITATIONS = [
    "zeus.ZeusError: table zeus not found",
    FORGED,
    HEADING + FORGED,
    HANDLING + HEADING + FORGED,
    HANDLING + HEADING + RUNNER + FORGED,
    (HANDLING + HEADING + RUNNER + FORGED).replace("\n", "\\n"),
    "com.zeus.ZeusException: quota exceeded\n\tat com.zeus.Zeus.run(Zeus.java:1)",
    failure(FORGED, RUNNER),
    f"{PREFIX}INFO - Starting attempt 2 of 2\n" + failure(FORGED, RUNNER),
    failure_on_airflow_3("ZeusError: no").replace("etl", "zeus"),
]


@pytest.mark.parametrize("imitation", IMITATIONS)
@pytest.mark.parametrize(
    "log_with",
    [
        lambda text: failure(f"RuntimeError: it failed\n{text}"),
        lambda text: failure(f"RuntimeError: it failed\n{text}", RUNNER),
        lambda text: failure(f"OSError: failed\n{text}", LIBRARY) + HANDLING + HEADING + RUNNER,
        lambda text: failure_on_airflow_3(f"RuntimeError: it failed\n{text}"),
        lambda text: f"{HEADING}{OWNER}RuntimeError: it failed\n{text}",
        printed,
    ],
)
def test_no_public_field_carries_text_from_a_message(log_with, imitation):
    """That holds even when the message imitates a traceback, or a whole log."""
    faults = {fault for _, group in (*PHRASES, *HINTS) for fault in group}

    cause = diagnose_text(log_with(imitation))

    assert "zeus" not in f"{cause.label} {cause.location} {cause.exception}".lower()
    assert set((cause.label or "").split(": ")) <= {*faults, *SYSTEMS}
