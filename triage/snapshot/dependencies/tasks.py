"""Dependencies inside one DAG: its edges, by map index where that holds, and `depends_on_past`."""

from triage.airflow.facts import TaskInstance
from triage.snapshot.deployment import LONGEST_INTERVAL, Deployment
from triage.snapshot.questions import RunsBetween
from triage.snapshot.snapshot import for_each


def parents(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return the instances directly upstream of this one."""
    task = deployment.task(*instance.key.task)
    upstream = deployment.in_run(instance.run, task.upstream if task else ())
    index = instance.key.map_index
    if index < 0:
        return upstream
    # In a mapped task group each index follows only the same index of the task before.
    in_step = {ti.key.task_id for ti in upstream if ti.key.map_index == index}
    own = [ti for ti in upstream if ti.key.map_index == index or ti.key.task_id not in in_step]
    # The API does not say which groups are mapped. Outside one, any index holds up every index.
    if instance.state == "upstream_failed" and not any(ti.is_red for ti in own):
        return upstream
    if instance.state is None and not any(ti.is_red or ti.is_unfinished for ti in own):
        return upstream
    return own


def red_parents(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return the red ones of `parents`, which takes less fetching."""
    task = deployment.task(*instance.key.task)
    if task and instance.key.map_index < 0:
        return deployment.red_in_run(instance.run, task.upstream)
    return [ti for ti in parents(deployment, instance) if ti.is_red]


def children(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return the instances that have this one among their `parents`."""
    task = deployment.task(*instance.key.task)
    downstream = deployment.in_run(instance.run, task.downstream if task else ())
    index = instance.key.map_index
    if index < 0:
        return downstream
    return [
        child
        for child in downstream
        if child.key.map_index in (-1, index)
        or any(ti.key == instance.key for ti in parents(deployment, child))
    ]


def unmet_past(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return what `depends_on_past` and `wait_for_downstream` still want of the run before."""
    task, date = deployment.task(*instance.key.task), instance.logical_date
    if not task or not task.depends_on_past:
        return []
    runs = deployment.ask(RunsBetween(instance.key.dag_id, date - LONGEST_INTERVAL, date))
    earlier = [run for run in runs if run.logical_date < date]
    if not earlier:
        return []
    previous = max(earlier, key=lambda run: run.logical_date)
    wanted = (task.task_id, *(task.downstream if task.wait_for_downstream else ()))
    return [ti for ti in deployment.in_run(previous.key, wanted) if ti.is_red or ti.is_unfinished]


def held_next(deployment: Deployment, instance: TaskInstance) -> list[TaskInstance]:
    """Return the instances that have not started, and have this one in their `unmet_past`."""
    dag_id = instance.key.dag_id
    runs = deployment.open_runs.get(dag_id, ())
    later = [run for run in runs if run.logical_date > instance.logical_date]
    if not later or not (task := deployment.task(*instance.key.task)):
        return []
    task_ids = [
        task_id
        for task_id in (task.task_id, *task.upstream)
        if (waiter := deployment.task(dag_id, task_id)) and waiter.depends_on_past
    ]
    following = min(later, key=lambda run: run.logical_date)
    waiting = [ti for ti in deployment.in_run(following.key, task_ids) if ti.state is None]
    pasts = for_each(waiting, lambda ti: {past.key for past in unmet_past(deployment, ti)})
    return [ti for ti, past in zip(waiting, pasts, strict=True) if instance.key in past]
