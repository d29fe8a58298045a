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
    # The server cuts the page down to its own maximum, 100 unless the site has raised it.
    instance_paging: ClassVar[dict[str, Any]] = {"limit": BATCH_PAGE, "order_by": "id"}

    def red_instances(self, changed_after: datetime) -> list[TaskInstance]:
        """One batch takes half the time of twenty pages, but it can filter only by end date.

        Whatever ended since then has also changed since then, so equal counts mean equal lists.
        """
        first, total = self._instance_page(self._red_query(changed_after), 0)
        if len(first) >= total:
            return first
        if total <= paging.MAX_ROWS:
            ended = self.instances(states=RED_STATES, ended_after=changed_after)
            if len(ended) == total and set(first) <= set(ended):
                return ended
        return super().red_instances(changed_after)

    def _find_instances(self, filters: dict[str, Any]) -> list[TaskInstance]:
        return super()._find_instances(filters | {"order_by": "id"})

    def _instance(self, row: parsing.Json) -> TaskInstance:
        instance = parsing.instance(row)
        # Since 3.4 a retry or a clear numbers the next try at once, before it has a log.
        if self.release >= (3, 4) and instance.state in (None, "up_for_retry"):
            return replace(instance, try_number=max(0, instance.try_number - 1))
        return instance
