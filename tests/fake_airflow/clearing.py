"""The endpoint that clears task instances, with the defaults and the traps of each version."""

from tests.fake_airflow.api import Refusal
from tests.fake_airflow.dags import RED

_COMMON = {"dry_run", "dag_run_id", "task_ids", "only_failed", "reset_dag_runs"}
_SINCE = {"run_on_latest_version": "3.1", "prevent_running_task": "3.2"}


class Clearing:
    """Adds itself to a FakeAirflow.

    `bodies` lists (DAG id, body) of every request, and `cleared` the instances that were cleared.
    The scheduler does all that it can after each request, which is the worst case for their order,
    unless `eager` is off. `setups` maps `dag.task` to its setup and teardown tasks.
    """

    def __init__(self, airflow):
        self.airflow = airflow
        self.world = airflow.world
        self.bodies = []
        self.cleared = []
        self.eager = True
        self.setups = {}
        airflow.routes["POST /dags/([^/]+)/clearTaskInstances"] = self._clear
        airflow.routes["PATCH /dags/([^/]+)/dagRuns/([^/]+)"] = self._requeue

    def _requeue(self, body, dag_id, run_id):
        assert body == {"state": "queued"}
        run = self.airflow.run(dag_id, run_id)
        run.state, run.start, run.end = "queued", None, None
        if self.eager:
            self.world.settle()
        return {}

    @property
    def writes(self):
        return [(dag_id, body) for dag_id, body in self.bodies if not body.get("dry_run", True)]

    def _clear(self, body, dag_id):
        self.bodies.append((dag_id, body))
        self._validate(body)
        self.airflow.dag(dag_id)
        runs = [run for run in self.world.runs.values() if run.dag.dag_id == dag_id]
        if "dag_run_id" in body:
            runs = [self.airflow.run(dag_id, body["dag_run_id"])]
        chosen = {}
        for run in runs:
            self._choose(run, body.get("task_ids") or list(run.by_task), body, chosen)
        if not body.get("dry_run", True):
            self._reset(list(chosen), body)
        return {"task_instances": [self.airflow.row(each) for each in chosen]}

    def _validate(self, body):
        known = {*_COMMON, "include_downstream"}
        if self.airflow.major == 2:
            known.add("include_subdags")
            if not all(isinstance(each, str) for each in body.get("task_ids", ())):
                raise Refusal(400, "task_ids: Not a valid string")
        known |= {name for name, since in _SINCE.items() if self.airflow.version >= since}
        if set(body) - known or body.get("task_ids") == []:
            raise Refusal(400 if self.airflow.major == 2 else 422, "Unknown field, or no tasks")

    def _choose(self, run, refs, body, chosen):
        refs = [tuple(each) if isinstance(each, list) else each for each in refs]
        if body.get("include_downstream"):
            for ref in refs:  # It grows as it goes.
                after = [name for name, task in run.dag.tasks.items() if ref in task.after]
                refs += [name for name in after if name not in refs]
        if body.get("include_downstream") or self.airflow.major == 2:
            refs += [
                name for ref in refs for name in self.setups.get(f"{run.dag.dag_id}.{ref}", ())
            ]
        for each in run.instances:
            named = each.task.task_id in refs or (each.task.task_id, each.map_index) in refs
            spared = body.get("only_failed", True) and each.state not in RED
            if named and not spared and each not in chosen:
                chosen[each] = None
                if body.get("include_subdags") and each.task.operator == "ExternalTaskMarker":
                    for target in self.world.awaited(each):
                        further = body | {"include_downstream": True}
                        self._choose(target.run, [target.task.task_id], further, chosen)

    def _reset(self, chosen, body):
        if body.get("prevent_running_task") and any(each.state == "running" for each in chosen):
            raise Refusal(409, "A task is running")
        self.cleared += chosen
        self.world.clear(chosen, reset_runs=body.get("reset_dag_runs", self.airflow.major == 3))
        for each in chosen:
            each.rendered &= self.airflow.major == 2
        if self.eager:
            self.world.settle()
