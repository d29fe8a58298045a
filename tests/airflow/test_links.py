from datetime import UTC, datetime

import pytest

from triage.airflow.facts import TaskInstanceKey
from triage.airflow.links import Links, base_url, read_link


@pytest.mark.parametrize("root", ["https://example.com", "http://example.com:8080/dags-team/flow"])
def test_any_pasted_page_gives_the_root(root):
    """With or without a sub-path, which may resemble one of Airflow's own."""
    pages = [
        *("", "/", "/home?tags=x", "/api", "/api/v1", "/api/v1/ui/#/DAG", "/api/v2/"),
        *("/login/?next=%2Fhome", "/auth/login/", "/dagrun/list/", "/log?dag_id=a", "/xcoms"),
        *("/dags", "/dags/ingest/grid?tab=logs", "/dags/dags/runs/a%3Ab/tasks/home", "/assets/1"),
    ]

    assert {page: base_url(root + page) for page in pages} == dict.fromkeys(pages, root)


@pytest.mark.parametrize(
    ("major", "path"),
    [
        (
            2,
            "/dags/a/grid?dag_run_id=at%2B00%3A00&base_date=2030-01-02T00%3A00%3A00%2B00%3A00"
            "&task_id=g.t&map_index=0&tab=logs",
        ),
        (3, "/dags/a/runs/at%2B00%3A00/tasks/g.t/mapped/0"),
    ],
)
def test_a_link_to_a_log_escapes_the_run_and_keeps_the_map_index(major, path):
    key, date = TaskInstanceKey("a", "at+00:00", "g.t", 0), datetime(2030, 1, 2, tzinfo=UTC)

    assert (
        Links("https://example.com/flow", major).log(key, date) == f"https://example.com/flow{path}"
    )


@pytest.mark.parametrize("major", [2, 3])
def test_a_link_that_was_written_is_read_back(major):
    key = TaskInstanceKey("a.b", "my run/1 at 04:00+01:00", "g.t", 7)
    link = Links("https://example.com/flow", major).log(key, datetime(2030, 1, 2, tzinfo=UTC))

    page = read_link(f"<{link}>")

    assert (page.base, page.dag_id, page.run_id, page.task_id, page.map_index) == (
        "https://example.com/flow",
        *key[:4],
    )


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("/dags/a/grid?dag_run_id=T00:00+01:00&task_id=t", ("a", "t", "T00:00+01:00")),
        ("/dags/a/runs/r/tasks/t/xcom?try_number=2", ("a", "t", "r")),
        ("/dags/a/runs/r/tasks/group/g", ("a", "", "r")),
        ("/dags/a/runs", ("a", "", "")),
        ("/api/v1/dags/a/dagRuns/r/taskInstances/t/logs/1", ("a", "t", "r")),
        ("/rendered-templates?dag_id=a&task_id=t&map_index=-1", ("a", "t", "")),
    ],
)
def test_other_pages_name_a_dag_a_task_and_a_run(path, names):
    assert read_link(f"http://example.com{path}")[1:4] == names


@pytest.mark.parametrize("text", ["ingest.load", "http", "https://[oops/dags/a"])
def test_what_is_no_address_is_no_link(text):
    assert read_link(text) is None
