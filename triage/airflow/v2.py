"""Airflow 2, through /api/v1."""

from dataclasses import replace
from typing import Any, ClassVar

from triage.airflow import parsing
from triage.airflow.client import BATCH_PAGE, Airflow
from triage.airflow.facts import TaskInstance

_BETWEEN_POKES = ("up_for_reschedule", "deferred", "scheduled", "queued")


class Airflow2(Airflow):
    api = "/api/v1"
    health_path = "/health"
    optional_components = ("triggerer", "dag_processor")
    log_format = "text/plain"
    date_filter = "execution_date"
    with_removed_dags: ClassVar[dict[str, str]] = {"only_active": "false"}
    # It cannot order instances, but it does not cap their pages either.
    instance_paging: ClassVar[dict[str, Any]] = {"limit": BATCH_PAGE}

    def _find_instances(self, filters: dict[str, Any]) -> list[TaskInstance]:
        # With no DAG named, the batch list tests each DAG in its SQL, and SQLite allows 1,000.
        if filters.keys().isdisjoint(("dag_ids", "dag_run_ids", "task_ids")):
            return self._list_instances(filters)
        return super()._find_instances(filters)

    def _instance(self, row: parsing.Json) -> TaskInstance:
        instance = parsing.instance(row)
        # Before 2.10 a try is counted only while it runs, and again once it has ended.
        if self.release < (2, 10) and instance.state in _BETWEEN_POKES:
            return replace(instance, try_number=instance.try_number + 1)
        return instance
