"""The world as the JSON and logs of each version."""

import json


def iso(moment):
    return moment and moment.isoformat()


def dag_row(dag, major):
    row = {
        "dag_id": dag.dag_id,
        "owners": sorted({name for task in dag.tasks.values() for name in task.owner.split(",")}),
        "tags": [{"name": tag} for tag in dag.tags],
        "is_paused": dag.paused,
        "max_active_runs": dag.max_active_runs,
        "fileloc": file_name(f"{dag.dag_id}.py", 2),
    }
    schedule = f"0 {dag.hour} * * *"
    if major == 2:
        return row | {
            "is_active": not dag.removed,
            "schedule_interval": {"__type": "CronExpression", "value": schedule},
            "next_dagrun": iso(dag.next_date),
            "next_dagrun_create_after": iso(dag.next_due),
        }
    return row | {
        "is_stale": dag.removed,
        "relative_fileloc": f"{dag.dag_id}.py",
        "timetable_summary": schedule,
        "next_dagrun_logical_date": iso(dag.next_date),
        "next_dagrun_run_after": iso(dag.next_due),
    }


def details_row(dag, major):
    seconds = dag.run_timeout and int(dag.run_timeout.total_seconds())
    timeout = seconds and ({"days": 0, "seconds": seconds} if major == 2 else f"PT{seconds}S")
    return dag_row(dag, major) | {
        "doc_md": dag.doc,
        "dag_run_timeout": timeout,
        "catchup": dag.catchup,
    }


def file_name(name, major):
    return f"/opt/airflow/dags/{name}" if major == 2 else name


def task_rows(dag):
    downstream = {task_id: [] for task_id in dag.tasks}
    for task in dag.tasks.values():
        for name in task.after:
            downstream[name].append(task.task_id)
    return [
        {
            "task_id": task.task_id,
            "owner": task.owner,
            "class_ref": {"class_name": task.operator},
            "trigger_rule": task.rule,
            "depends_on_past": task.depends_on_past,
            "is_mapped": bool(task.mapped),
            "downstream_task_ids": downstream[task.task_id],
        }
        for task in dag.tasks.values()
    ]


def run_row(run, major):
    return {
        "dag_id": run.dag.dag_id,
        "dag_run_id": run.run_id,
        "state": run.state,
        "run_type": run.run_id.partition("__")[0],
        "logical_date": iso(run.logical_date),
        "data_interval_end" if major == 2 else "queued_at": iso(run.start),
        "start_date": iso(run.start) if run.state != "queued" else None,
        "end_date": iso(run.end),
    }


def instance_row(world, instance, major):
    task, rendered, trigger = instance.task, {}, None
    if task.target and instance.rendered:
        dag_id, name = task.target
        group = name[:-1] if name.endswith(".") else None
        rendered = {
            "external_dag_id": dag_id,
            "external_task_ids": [name] if name and not group else None,
            "external_task_group_id": group,
        }
    if task.target and instance.state == "deferred":
        parts = ", ".join(map(str, world.awaited_date(instance).timetuple()[:6]))
        dates = f"{{'execution_dates': [DateTime({parts}, tzinfo=Timezone('UTC'))]}}"
        trigger = {"kwargs": dates if major == 2 else "{}"}
    # Airflow 3.4 numbers the next try as soon as one is cleared or has failed.
    pending = major == 3 and instance.state in (None, "up_for_retry") and instance.updated
    return {
        "dag_id": instance.run.dag.dag_id,
        "dag_run_id": instance.run.run_id,
        "task_id": task.task_id,
        "map_index": instance.map_index,
        "execution_date" if major == 2 else "logical_date": iso(instance.run.logical_date),
        "state": instance.state,
        "operator": task.operator,
        "try_number": instance.try_number + bool(pending),
        "start_date": iso(instance.start),
        "end_date": iso(instance.end),
        "hostname": "worker" if instance.logs or instance.rendered else "",
        "pool": instance.pool,
        "rendered_fields": rendered,
        "trigger": trigger,
    }


def log_text(entries, major):
    if entries is None:
        missing = "Could not read served logs: connection refused"
        return (
            f"*** {missing}\n" if major == 2 else json.dumps({"timestamp": None, "event": missing})
        )
    return "".join((_text_line if major == 2 else _json_line)(*entry) for entry in entries)


def _text_line(time, entry):
    start = f"[{time:%Y-%m-%dT%H:%M:%S}.{time.microsecond // 1000:03}+0000] {{taskinstance.py:1}}"
    if isinstance(entry, str):
        return f"{start} INFO - {entry}\n"
    return (
        f"{start} ERROR - Task failed with exception\nTraceback (most recent call last):\n"
        f'  File "/opt/airflow/dags/etl.py", line 7, in execute\n    work()\n{entry}\n'
        f"{start} INFO - Marking task as FAILED.\n"
    )


def _json_line(time, entry):
    record = {"timestamp": iso(time), "level": "info", "event": entry}
    if not isinstance(entry, str):
        kind, _, value = str(entry).partition(": ")
        detail = [{"exc_type": kind, "exc_value": value, "is_cause": False, "frames": []}]
        record |= {"level": "error", "event": "Task failed with exception", "error_detail": detail}
    return json.dumps(record) + "\n"
