from datetime import UTC, datetime

import pytest

from triage.airflow.facts import TaskInstanceKey
from triage.airflow.links import Links, base_url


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
