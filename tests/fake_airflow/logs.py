"""Task logs, as each version words and formats them."""

import json


class SensorError(Exception):
    """Its arguments are the last line of the traceback on Airflow 2 and on Airflow 3."""

    @classmethod
    def target_failed(cls, sensor):
        dag_id, name = sensor.target
        if sensor.deferred:
            kind, message = "Dag", "External job has failed."
        elif not name:
            kind, message = "Dag", f"The external DAG {dag_id} failed."
        elif name.endswith("."):
            kind = "TaskGroup"
            message = f"The external task_group '{name[:-1]}' in DAG '{dag_id}' failed."
        else:
            kind, message = "Task", f"Some of the external tasks ['{name}'] in DAG {dag_id} failed."
        return cls(
            f"airflow.exceptions.AirflowException: {message}",
            f"External{kind}FailedError: {message}",
        )

    @classmethod
    def timed_out(cls, sensor):
        seconds = sensor.timeout.total_seconds()
        line = (
            f"AirflowSensorTimeout: Sensor has timed out; run duration of {seconds + 1} seconds "
            f"exceeds the specified timeout of {seconds}."
        )
        return cls(f"airflow.exceptions.{line}", line)


def poke_line(sensor, date):
    dag_id, name = sensor.target
    if not name:
        what = f"DAG '{dag_id}'"
    elif name.endswith("."):
        what = f"task_group '{name[:-1]}' in dag '{dag_id}'"
    else:
        what = f"tasks ['{name}'] in dag {dag_id}"
    return f"Poking for {what} on {date.isoformat()} ... "


def log_text(entries, major):
    """Return a try's log. With no entries it is what Airflow says of a log that it cannot find."""
    if entries is None:
        missing = "Could not read served logs: connection refused"
        return (
            f"*** {missing}\n" if major == 2 else json.dumps({"timestamp": None, "event": missing})
        )
    return "".join((_text_line if major == 2 else _json_line)(*entry) for entry in entries)


def _worded(error, major):
    return error.args[major - 2] if isinstance(error, SensorError) else str(error)


def _text_line(time, entry):
    start = f"[{time:%Y-%m-%dT%H:%M:%S}.{time.microsecond // 1000:03}+0000] {{taskinstance.py:1}}"
    if isinstance(entry, str):
        return f"{start} INFO - {entry}\n"
    return (
        f"{start} ERROR - Task failed with exception\nTraceback (most recent call last):\n"
        f'  File "/opt/airflow/dags/etl.py", line 7, in execute\n    work()\n{_worded(entry, 2)}\n'
        f"{start} INFO - Marking task as FAILED.\n"
    )


def _json_line(time, entry):
    record = {"timestamp": time.isoformat(), "level": "info", "event": entry}
    if not isinstance(entry, str):
        kind, _, value = _worded(entry, 3).partition(": ")
        detail = [{"exc_type": kind, "exc_value": value, "is_cause": False, "frames": []}]
        record |= {"level": "error", "event": "Task failed with exception", "error_detail": detail}
    return json.dumps(record) + "\n"
