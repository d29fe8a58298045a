"""The world as the JSON of each version. `test_twin.py` holds these rows to real ones."""

from datetime import timedelta
from uuid import UUID
from zlib import crc32

from pydantic import TypeAdapter

from tests.fake_airflow.dags import DAY
from tests.fake_airflow.scheduler import slots_taken

# The template fields of the usual operators, as they render when a task sets none of them.
_TEMPLATED = {
    "PythonOperator": {"templates_dict": None, "op_args": [], "op_kwargs": {}},
    "PythonSensor": {"templates_dict": None, "op_args": [], "op_kwargs": {}},
    "BashOperator": {"bash_command": "true", "env": None, "cwd": None},
}
_DURATION = TypeAdapter(timedelta | None)  # Airflow 3 writes them as pydantic does.
_NOT_STARTED = (None, "scheduled", "queued")
_WITHOUT_A_WORKER = (None, "up_for_retry", "upstream_failed", "skipped")


class Rows:
    def __init__(self, world, major):
        self.world = world
        self.major = major

    def time(self, moment):
        text = moment and moment.isoformat()
        return text.replace("+00:00", "Z") if text and self.major == 3 else text

    def health(self):
        def part(name):
            stopped = name in self.world.stopped
            status = "unhealthy" if stopped else "healthy"
            moment = self.world.clock if stopped else self.world.now
            heartbeat = {f"latest_{name}_heartbeat": moment.isoformat()}
            if self.major == 2:
                # Its DAG processor is a part of the scheduler, unless it is set up to stand alone.
                absent = name == "dag_processor" and not stopped
                row = {"status": status} | heartbeat
                return dict.fromkeys(row) if absent else row
            instances = [{"hostname": "scheduler"} | heartbeat]
            return {"status": status, "detailed_status": status, "instances": instances} | heartbeat

        names = ("scheduler", "triggerer", "dag_processor")
        return {"metadatabase": {"status": "healthy"}} | {name: part(name) for name in names}

    def pools(self):
        states, instances = ("running", "queued", "scheduled", "deferred"), self.world.instances
        taken = {state: slots_taken(instances, [state]) for state in states}
        occupied = taken["running"] + taken["queued"]
        return [
            {
                "name": name,
                "slots": slots,
                "description": "Default pool" if name == "default_pool" else None,
                "include_deferred": False,
                "occupied_slots": occupied[name],
                "open_slots": slots - occupied[name],
                **{f"{state}_slots": taken[state][name] for state in states},
                **({"team_name": None} if self.major == 3 else {}),
            }
            for name, slots in self.world.pools.items()
        ]

    def dags(self, dags):
        active = self.world.count_runs("queued", "running")
        return [self._finish("dag", dag, self._dag(dag, active[dag.dag_id])) for dag in dags]

    def details(self, dag):
        row = self.dags([dag])[0] | {
            "doc_md": dag.doc,
            "catchup": dag.catchup,
            "concurrency": 16,
            "start_date": self.time(self._start_date(dag)),
            "end_date": self.time(dag.end_date),
            "timezone": dag.timezone,
            "params": {},
            "is_paused_upon_creation": None,
            "last_parsed": self.time(self.world.now),
            "render_template_as_native_obj": False,
        }
        if self.major == 2:
            row |= {
                "owners": [],  # Only the list of DAGs has them.
                "dag_run_timeout": _duration(dag.run_timeout),
                "orientation": "LR",
                "timezone": "UTC",  # The server's, whatever the DAG's is.
                **_nulls("dataset_expression template_searchpath"),
            }
        else:
            named_owner = {} if dag.owner == "airflow" else {"owner": dag.owner}
            row |= {
                "dag_run_timeout": _DURATION.dump_python(dag.run_timeout, mode="json"),
                "default_args": named_owner | dag.default_args,
                "owner_links": dag.owner_links,
                "latest_dag_version": self._version(dag, dag.version),
                "active_runs_count": self.world.count_runs("running")[dag.dag_id],
                "is_favorite": False,
                **_nulls("asset_expression template_search_path rerun_with_latest_version"),
                "team_name": None,
            }
        return self._finish("details", dag, row)

    def tasks(self, dag):
        downstream = {task_id: [] for task_id in dag.tasks}
        for task in dag.tasks.values():
            for name in task.after:
                downstream[name].append(task.task_id)
        rows = [self._task(dag, task, downstream[name]) for name, task in dag.tasks.items()]
        return {"tasks": rows, "total_entries": len(rows)}

    def run(self, run):
        dag, date, started = run.dag, run.logical_date, run.state != "queued"
        row = {
            "dag_id": dag.dag_id,
            "dag_run_id": run.run_id,
            "state": run.state,
            "run_type": "backfill" if run.run_id.startswith("backfill__") else run.run_type,
            "logical_date": self.time(date),
            "data_interval_start": self.time(date),
            "start_date": self.time(run.start) if started else None,
            "end_date": self.time(run.end),
            "last_scheduling_decision": self.time(run.end or run.start) if started else None,
            "conf": run.conf,
            "note": run.note,
        }
        if self.major == 2:
            scheduled = run.run_type == "scheduled" and dag.schedule
            # `World.play` starts a day's runs together, some of them before their interval ends.
            end = min(dag.date_after(date), run.queued) if scheduled else date
            row |= {
                "execution_date": self.time(date),
                "data_interval_end": self.time(end),
                "external_trigger": run.run_type == "manual",
            }
        else:
            versions = dict.fromkeys([run.version, *(each.version for each in run.instances)])
            row |= {
                "data_interval_end": self.time(date),
                "run_after": self.time(run.run_after),
                "queued_at": self.time(run.queued),
                "duration": _seconds(run.start, run.end),
                "triggered_by": run.triggered_by,
                "triggering_user_name": run.triggering_user_name,
                "dag_versions": [self._version(dag, version) for version in versions],
                "bundle_version": run.version.bundle_version,
                "dag_display_name": dag.dag_id,
                **_nulls("partition_key partition_date team_name"),
            }
        return self._finish("run", run, row)

    def try_number(self, instance):
        """Airflow 3.4 numbers the next try as soon as one is cleared or is to be retried."""
        pending = self.major == 3 and instance.was_reset and instance.state in _WITHOUT_A_WORKER
        return instance.try_number + pending

    def instance(self, instance):
        task, run, state = instance.task, instance.run, instance.state
        start, end, queued = instance.start, instance.end, instance.queued
        scheduled, rendered = instance.scheduled, instance.rendered
        ran = bool(instance.logs or rendered)
        # On Airflow 3.4 a next try is a new row. Airflow 2 keeps what the last one left.
        fresh = self.major == 3 and instance.was_reset
        if fresh:
            ran = rendered = False
            start = end = None if state in (*_NOT_STARTED, "up_for_retry") else instance.updated
            queued = queued if state == "queued" else None
            scheduled = scheduled if state in ("scheduled", "queued") else None
        row = {
            "dag_id": run.dag.dag_id,
            "dag_run_id": run.run_id,
            "task_id": task.task_id,
            "task_display_name": task.task_id,
            "map_index": instance.map_index,
            "rendered_map_index": task.map_names[instance.map_index]
            if task.map_names and ran
            else None,
            "state": state,
            "operator": task.operator,
            "try_number": self.try_number(instance),
            "max_tries": instance.max_tries,
            "queued_when": self.time(queued),
            "start_date": self.time(start),
            "end_date": self.time(end),
            "duration": _seconds(start, end),
            "hostname": "worker" if ran else None if fresh else "",
            "unixname": None if fresh else "airflow",
            "pid": 4242 if ran else None,
            "pool": instance.pool,
            "pool_slots": task.pool_slots,
            "queue": "default",
            "priority_weight": 1,
            "executor": None,
            "executor_config": "{}",
            "note": instance.note,
            "rendered_fields": _templated(task) | instance.templated if rendered else {},
            "trigger": self._trigger(instance) if state == "deferred" else None,
            "triggerer_job": None,
        }
        if self.major == 2:
            row |= {"execution_date": self.time(run.logical_date), "sla_miss": None}
        else:
            retry_at = instance.end + task.retry_delay if state == "up_for_retry" else None
            row |= {
                "id": _uuid(instance.name, run.run_id, instance.map_index, row["try_number"]),
                "logical_date": self.time(run.logical_date),
                "run_after": self.time(run.run_after),
                "scheduled_when": self.time(scheduled),
                "retry_at": self.time(retry_at),
                "dag_display_name": run.dag.dag_id,
                "operator_name": task.operator,
                "dag_version": self._version(run.dag, instance.version),
                "in_loop": False,
                "loop_iteration": None,
                "team_name": None,
                "state_reason": None,
            }
            if task.mapped:
                region = _uuid(instance.name, run.run_id)
                row |= {"region_id": region, "region_index": instance.map_index}
        return self._finish("instance", instance, row)

    def xcoms(self, instance):
        """Return the entries by key. Airflow 2's sensors do not push `external_run_ids`."""
        run, task_id = instance.run, instance.task.task_id
        row = {
            "dag_id": run.dag.dag_id,
            "task_id": task_id,
            "map_index": instance.map_index,
            "timestamp": self.time(instance.updated),
            "execution_date" if self.major == 2 else "logical_date": self.time(run.logical_date),
        }
        if self.major == 3:
            row |= {
                "run_id": run.run_id,
                "run_after": self.time(run.run_after),
                "dag_display_name": run.dag.dag_id,
                "task_display_name": task_id,
                "team_name": None,
            }
        return {
            key: row | {"key": key, "value": value}
            for key, value in instance.xcoms.items()
            if self.major == 3 or key != "external_run_ids"
        }

    def _finish(self, kind, subject, row):
        for extension in self.world.extensions:
            row |= extension.fields(kind, subject, self.major)
        return row | subject.extra

    def _start_date(self, dag):
        return dag.start_date or self.world.now.replace(month=1, day=1) - 2000 * DAY

    def _dag(self, dag, active_runs):
        owners = {name for task in dag.tasks.values() for name in task.owner.split(",")}
        row = {
            "dag_id": dag.dag_id,
            "dag_display_name": dag.dag_id,
            "owners": sorted(owners),
            "is_paused": dag.paused,
            "max_active_runs": dag.max_active_runs,
            "max_active_tasks": 16,
            "max_consecutive_failed_dag_runs": 0,
            "has_task_concurrency_limits": False,
            "has_import_errors": f"{dag.dag_id}.py" in self.world.import_errors,
            "fileloc": f"/opt/airflow/dags/{dag.dag_id}.py",
            "file_token": "token",
            "timetable_description": dag.cron or "Never, external triggers only",
            "last_parsed_time": self.time(self.world.now),
            "next_dagrun_data_interval_start": self.time(dag.next_date),
            "next_dagrun_data_interval_end": self.time(dag.next_due),
            **_nulls("description last_expired"),
        }
        if self.major == 2:
            full = active_runs >= dag.max_active_runs
            return row | {
                "tags": [{"name": tag} for tag in dag.tags],
                "owners": ", ".join(row["owners"]).split(",") if owners else [],  # With the spaces.
                "is_active": not dag.removed,
                "is_subdag": False,
                "default_view": "grid",
                "schedule_interval": dag.cron and {"__type": "CronExpression", "value": dag.cron},
                "next_dagrun": self.time(dag.next_date),
                "next_dagrun_create_after": None if full else self.time(dag.next_due),
                **_nulls("last_pickled pickle_id root_dag_id scheduler_lock"),
            }
        names = {"dag_id": dag.dag_id, "dag_display_name": dag.dag_id}
        return row | {
            "tags": [{"name": tag} | names for tag in dag.tags],
            "is_stale": dag.removed,
            "scheduling_state": "paused" if dag.paused else "active",
            "relative_fileloc": f"{dag.dag_id}.py",
            "bundle_name": "dags-folder",
            "bundle_version": dag.version.bundle_version,
            "last_parse_duration": 0.5,
            "timetable_summary": dag.cron,
            "timetable_partitioned": False,
            "timetable_periodic": bool(dag.cron),
            "is_backfillable": bool(dag.cron),
            "allowed_run_types": None,
            "next_dagrun_logical_date": self.time(dag.next_date),
            "next_dagrun_run_after": self.time(dag.next_due),
        }

    def _task(self, dag, task, downstream):
        fields = list(_templated(task) | task.templated)
        if task.operator == "ExternalTaskMarker":
            fields = [*fields[:2], "execution_date" if self.major == 2 else "logical_date"]
        row = {
            "task_id": task.task_id,
            "task_display_name": task.task_id,
            "owner": task.owner,
            "operator_name": task.operator,
            "class_ref": {"class_name": task.operator, "module_path": "airflow.operators"},
            "trigger_rule": task.rule,
            "depends_on_past": task.depends_on_past,
            "wait_for_downstream": False,
            "is_mapped": bool(task.mapped),
            "downstream_task_ids": downstream,
            "start_date": self.time(task.start_date or self._start_date(dag)),
            "end_date": self.time(dag.end_date),
            "pool": task.pool,
            "pool_slots": float(task.pool_slots),
            "retries": float(task.retries),
            "retry_delay": _duration(task.retry_delay),
            "retry_exponential_backoff": False if self.major == 2 else 0.0,
            "execution_timeout": None,
            "queue": "default",
            "priority_weight": 1.0,
            "weight_rule": "downstream",
            "template_fields": fields,
            "doc_md": task.doc,
            "params": {},
            "extra_links": [],
            "ui_color": "#fff",
            "ui_fgcolor": "#000",
        }
        return self._finish("task", task, row)

    def _version(self, dag, version):
        return {
            "id": _uuid(dag.dag_id, version.number),
            "version_number": version.number,
            "dag_id": dag.dag_id,
            "dag_display_name": dag.dag_id,
            "bundle_name": "dags-folder",
            "bundle_version": version.bundle_version,
            "bundle_url": version.bundle_url,
            "created_at": "2020-01-01T00:00:00Z",
        }

    def _trigger(self, instance):
        """Airflow 3.3 and later hide a trigger's arguments."""
        kwargs = "{}"
        if self.major == 2 and instance.task.target:
            parts = ", ".join(map(str, self.world.awaited_date(instance).timetuple()[:6]))
            kwargs = f"{{'execution_dates': [DateTime({parts}, tzinfo=Timezone('UTC'))]}}"
        package = "airflow" if self.major == 2 else "airflow.providers.standard"
        return {
            "id": 1,
            "classpath": f"{package}.triggers.external_task.WorkflowTrigger",
            "kwargs": kwargs,
            "created_date": self.time(instance.start),
            "triggerer_id": 1,
            **({"queue": None} if self.major == 3 else {}),
        }


def _templated(task):
    if not task.target:
        return _TEMPLATED.get(task.operator, {})
    dag_id, name = task.target
    task_id = name if name and not name.endswith(".") else None
    return {
        "external_dag_id": dag_id,
        "external_task_id": task_id,
        "external_task_ids": task_id and [task_id],
        "external_task_group_id": name[:-1] if name.endswith(".") else None,
    }


def _duration(duration):
    parts = ("days", "seconds", "microseconds")
    return duration and {"__type": "TimeDelta"} | {name: getattr(duration, name) for name in parts}


def _seconds(start, end):
    return (end - start).total_seconds() if start and end else None


def _nulls(names):
    return dict.fromkeys(names.split())


def _uuid(*parts):
    text = repr(parts).encode()
    return str(UUID(int=crc32(text) << 64 | crc32(text[::-1])))
