"""The benchmark's DAGs, built from the `fleet.json` beside this file. They are never run."""

import json
from datetime import timedelta
from pathlib import Path

from operators import DAG, ExternalTaskMarker, ExternalTaskSensor
from samples import DAY, FAIL_WITH_TARGET, MARKER_DATE, file_sensor, work


def operator(task_id, task):
    common = {"owner": task["owner"], "depends_on_past": task["depends_on_past"]}
    if task["kind"] == "work":
        return work(task_id, **common)
    if task["kind"] == "sensor":
        return file_sensor(task_id, **common)
    common["external_dag_id"], common["external_task_id"] = task["external"]
    if task["kind"] == "marker":
        date = f"{{{{ (logical_date - macros.timedelta(seconds={task['delta']})).isoformat() }}}}"
        return ExternalTaskMarker(task_id=task_id, **{MARKER_DATE: date}, **common)
    delta = timedelta(seconds=task["delta"])
    return ExternalTaskSensor(
        task_id=task_id, execution_delta=delta, mode="reschedule", **FAIL_WITH_TARGET, **common
    )


def cron(spec):
    hour, minute = divmod(int(spec["time"]) // 60, 60)
    every = int(spec["every"]) // 60
    if every < 60:
        return f"*/{every} * * * *"
    return f"{minute} {'*' if every == 60 else hour} * * *"


for dag_id, spec in json.loads(Path(__file__).with_suffix(".json").read_text()).items():
    with DAG(
        dag_id,
        schedule=cron(spec),
        start_date=DAY - timedelta(days=365),
        catchup=False,
        tags=spec["tags"],
        doc_md=f"Builds the tables of {dag_id}.\n\n## Triage notes\n\nRe-running is safe.",
    ):
        tasks = {task_id: operator(task_id, task) for task_id, task in spec["tasks"].items()}
        for task_id, task in spec["tasks"].items():
            tasks[task_id].set_upstream([tasks[parent] for parent in task["upstream"]])
