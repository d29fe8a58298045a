"""Airflow 3, through /api/v2."""

from dataclasses import replace
from datetime import datetime
from typing import Any, ClassVar

from triage.airflow import paging, parsing
from triage.airflow.client import BATCH_PAGE, Airflow
from triage.airflow.facts import RED_STATES, TaskInstance


class Airflow3(Airflow):
    api = "/api/v2"
    health_path = "/monitor/health"
    optional_components = ("triggerer",)
    log_format = "application/x-ndjson"
    date_filter = "logical_date"
    with_removed_dags: ClassVar[dict[str, str]] = {"exclude_stale": "false"}
    instance_order: ClassVar[dict[str, Any]] = {"order_by": "id"}
    # It looks up a page's versions in one query over the runs' instances. With 2,000 runs of 100
    # instances, PostgreSQL takes many minutes over that; with this many, a second.
    runs_per_page = 250

    def _list_red(self, query: dict[str, Any], changed_after: datetime) -> list[TaskInstance]:
        """One batch takes half the time of twenty pages, but it can filter only by end date.

        Whatever ended since then has also changed since then, so equal counts mean equal lists.
        """
        first, total = self._instance_page(query, BATCH_PAGE)
        if len(first) >= total:
            return first
        paging.refuse_too_many("task instances", total)
        ended = self.instances(states=RED_STATES, ended_after=changed_after)
        if len(ended) == total and set(first) <= set(ended):
            return ended
        return super()._list_red(query, changed_after)

    def _instance(self, row: parsing.Json) -> TaskInstance:
        instance = parsing.instance(row)
        # Since 3.4 a retry or a clear numbers the next try at once, before it has a log.
        if self.release >= (3, 4) and instance.state in (None, "up_for_retry"):
            return replace(instance, try_number=max(0, instance.try_number - 1))
        return instance
