"""Airflow 2, through /api/v1."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, ClassVar

from triage.airflow import paging, parsing
from triage.airflow.client import Airflow, Page
from triage.airflow.facts import TaskInstance

_BETWEEN_POKES = ("up_for_reschedule", "deferred", "scheduled", "queued")
_ALL_TIME = ("1900-01-01T00:00:00+00:00", "2200-01-01T00:00:00+00:00")
# The server does not cap a page of instances. This one takes it about fifteen seconds.
ONE_PAGE = 20_000


class Airflow2(Airflow):
    api = "/api/v1"
    health_path = "/health"
    optional_components = ("triggerer", "dag_processor")
    log_format = "text/plain"
    date_filter = "execution_date"
    with_removed_dags: ClassVar[dict[str, str]] = {"only_active": "false"}
    instance_order: ClassVar[dict[str, Any]] = {}

    def _find_instances(self, filters: dict[str, Any]) -> list[TaskInstance]:
        # With no DAG named, the batch list tests each DAG in its SQL, and SQLite allows 1,000.
        if filters.keys().isdisjoint(("dag_ids", "dag_run_ids", "task_ids")):
            return self._read_instances(self._instance_page, filters)
        return super()._find_instances(filters)

    def _read_instances(
        self, page: Callable[[dict[str, Any], int, int], Page], filters: dict[str, Any]
    ) -> list[TaskInstance]:
        """The list has no order, and PostgreSQL moves each row that changes, so pages lose rows.

        A list that is too long for one page is therefore split by logical date, which is fixed.
        """
        names = "execution_date_gte", "execution_date_lte"

        def read(part: dict[str, Any], total: int) -> list[TaskInstance]:
            first, last = map(datetime.fromisoformat, map(part.get, names, _ALL_TIME))
            if total <= ONE_PAGE or last - first < timedelta(seconds=1):
                size = max(total, ONE_PAGE) + ONE_PAGE // 2  # With room for rows that join.
                return whole(part, size, page(part, size, 0)) if total else []
            middle = first + (last - first) / 2
            spans = (first, middle), (middle + timedelta(microseconds=1), last)
            halves = [part | {names[0]: a.isoformat(), names[1]: b.isoformat()} for a, b in spans]
            return [ti for half in halves for ti in read(half, page(half, 1, 0)[1])]

        def whole(part: dict[str, Any], size: int, first_page: Page) -> list[TaskInstance]:
            """Read on only if the server has cut the page short."""
            in_hand = [first_page]
            return paging.collect(
                "task instances",
                lambda offset: in_hand.pop() if in_hand else page(part, size, offset),
                attrgetter("key"),
                ordered=False,
            )

        rows, total = page(filters, ONE_PAGE, 0)
        paging.refuse_too_many("task instances", total)
        return read(filters, total) if total > ONE_PAGE else whole(filters, ONE_PAGE, (rows, total))

    def _instance(self, row: parsing.Json) -> TaskInstance:
        instance = parsing.instance(row)
        # Before 2.10 a try is counted only while it runs, and again once it has ended.
        if self.release < (2, 10) and instance.state in _BETWEEN_POKES:
            return replace(instance, try_number=instance.try_number + 1)
        return instance
