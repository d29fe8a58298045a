"""Write finished runs straight into Airflow's tables, in place of any on those days or later.

The argument is a JSON file of `sandbox.bench.loading`. Rows go through the tables of Airflow's own
models, in bulk, which fills in each major's defaults.
"""

import json
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow import settings
from airflow.jobs.job import Job
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.renderedtifields import RenderedTaskInstanceFields
from airflow.models.taskinstance import TaskInstance
from airflow.models.tasklog import LogTemplate
from airflow.utils.session import create_session
from operators import MAJOR
from sqlalchemy import func, select, text

if MAJOR == 3:
    from airflow.models.dag_version import DagVersion
    from airflow.models.xcom import XComModelV2
    from airflow.utils.types import DagRunTriggeredByType

LOGICAL_DATE = "execution_date" if MAJOR == 2 else "logical_date"
RUNS_WITH_FIELDS = 30  # Airflow drops the rendered fields of older runs.
OPERATORS = {
    "work": "PythonOperator",
    "sensor": "PythonSensor",
    "external_sensor": "ExternalTaskSensor",
    "marker": "ExternalTaskMarker",
}


def insert(session, model, rows):
    """Insert rows in bulk, leaving out the values that only the other major has a column for."""
    columns = set(model.__table__.columns.keys())
    if rows:
        known = [name for name in rows[0] if name in columns]
        session.execute(
            model.__table__.insert(), [{name: row[name] for name in known} for row in rows]
        )


def run_id(logical_date):
    return f"scheduled__{logical_date.isoformat()}"


def rendered_fields(task):
    if task["kind"] != "external_sensor":
        return {"templates_dict": None, "op_args": [], "op_kwargs": {}}
    dag_id, task_id = task["external"]
    return {
        "external_dag_id": dag_id,
        "external_task_id": task_id,
        "external_task_ids": [task_id],
        "external_task_group_id": None,
    }


def instance_row(task, *, due, **identity):
    ran = task["state"] != "upstream_failed"
    start, end = (due + timedelta(seconds=task[edge]) for edge in ("start", "end"))
    return {
        **identity,
        "id": uuid.uuid4(),
        "map_index": -1,
        "state": task["state"],
        "try_number": int(ran),
        "max_tries": 0,
        "queued_dttm": start if ran else None,
        "start_date": start,
        "end_date": end,
        "updated_at": end,
        "duration": (end - start).total_seconds(),
        "operator": OPERATORS[task["kind"]],
        "custom_operator_name": OPERATORS[task["kind"]] if MAJOR == 3 else None,
        "task_display_name": identity["task_id"],
        "hostname": "127.0.0.1" if ran else "",
        "unixname": "airflow",
        "pool": "default_pool",
        "pool_slots": 1,
        "queue": "default",
        "priority_weight": 1,
        "executor_config": {},
    }


def turns(day):
    """Yield each DAG with each moment from which the times of one of its runs are counted."""
    midnight = datetime.fromisoformat(day["midnight"])
    for dag_id, dag in day["dags"].items():
        for seconds in range(0, 24 * 3600, int(dag["every"])):
            yield dag_id, dag, midnight + timedelta(seconds=seconds)


def write_day(session, plan, day, versions, log_template):
    runs, instances, fields, xcoms = [], [], [], []
    for dag_id, dag, turn in turns(day):
        every = timedelta(seconds=dag["every"])
        # Airflow 2 starts a run when its interval has ended, and Airflow 3 at its logical date.
        lag = every if MAJOR == 2 else timedelta()
        logical_date = turn + timedelta(seconds=dag["time"]) - lag
        is_recent = datetime.fromisoformat(plan["end"]) - turn <= RUNS_WITH_FIELDS * every
        run = {"dag_id": dag_id, "run_id": run_id(logical_date)}
        first = len(instances)
        for task_id, task in dag["tasks"].items():
            identity = {**run, "task_id": task_id, "dag_version_id": versions.get(dag_id)}
            row = instance_row(task, due=turn, **identity)
            instances.append(row)
            # Only a worker renders fields, and markers never reach one.
            if not row["try_number"] or task["kind"] == "marker":
                continue
            owned = {**identity, "map_index": -1, "task_instance_id": row["id"]}
            if is_recent:
                rendered = rendered_fields(task)
                fields.append({**owned, "id": uuid.uuid4(), "rendered_fields": rendered})
            # Airflow 3's sensor keeps this whether its target succeeded or failed.
            if task["kind"] == "external_sensor":
                value = [run_id(logical_date - timedelta(seconds=task["delta"]))]
                xcom = {"key": "external_run_ids", "value": value, "timestamp": row["end_date"]}
                xcoms.append({**owned, "id": uuid.uuid4(), **xcom})
        own = instances[first:]
        end = max(row["end_date"] for row in own)
        runs.append(
            {
                **run,
                **dict.fromkeys([LOGICAL_DATE, "data_interval_start"], logical_date),
                **dict.fromkeys(
                    ["data_interval_end", "run_after", "queued_at", "start_date"],
                    logical_date + lag,
                ),
                **dict.fromkeys(["end_date", "updated_at", "last_scheduling_decision"], end),
                "state": "success" if all(row["state"] == "success" for row in own) else "failed",
                "run_type": "scheduled",
                "external_trigger": False,
                "triggered_by": DagRunTriggeredByType.TIMETABLE if MAJOR == 3 else None,
                "conf": {},
                "log_template_id": log_template,
                "created_dag_version_id": versions.get(dag_id),
            }
        )
    insert(session, DagRun, runs)
    insert(session, TaskInstance, instances)
    insert(session, RenderedTaskInstanceFields, fields)
    if MAJOR == 3:
        insert(session, XComModelV2, xcoms)


def look_healthy(session):
    """No scheduler runs during a benchmark, so leave the traces of one that keeps up."""
    now = datetime.now(UTC)
    jobs = ["SchedulerJob", "TriggererJob", *(["DagProcessorJob"] if MAJOR == 3 else [])]
    alive = {"state": "running", "start_date": now, "latest_heartbeat": now, "hostname": "sandbox"}
    session.execute(Job.__table__.delete())
    insert(session, Job, [{"job_type": job, **alive} for job in jobs])
    tomorrow = now + timedelta(days=1)
    session.execute(
        DagModel.__table__.update().values(
            last_parsed_time=now, next_dagrun=tomorrow, next_dagrun_create_after=tomorrow
        )
    )


def main():
    plan = json.loads(Path(sys.argv[1]).read_text())
    with create_session() as session:
        if missing := set(plan["days"][0]["dags"]) - set(session.scalars(select(DagModel.dag_id))):
            sys.exit(f"Airflow did not parse {len(missing)} DAGs, such as {min(missing)}.")
        versions = {}
        if MAJOR == 3:
            versions = dict(session.execute(select(DagVersion.dag_id, DagVersion.id)).all())
        log_template = session.scalar(select(func.max(LogTemplate.id)))
        first = datetime.fromisoformat(plan["days"][0]["midnight"])
        session.execute(DagRun.__table__.delete().where(DagRun.queued_at >= first))  # It cascades.
        for day in plan["days"]:
            write_day(session, plan, day, versions, log_template)
        look_healthy(session)
    # PostgreSQL would do this by itself, in the middle of a measurement.
    with settings.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text("VACUUM ANALYZE"))


main()
