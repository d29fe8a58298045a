"""What Airflow says of work that waits: its scheduler's reasons, backfills and approvals."""

from tests.fake_airflow.extension import Extension

_RUN = "/dags/([^/]+)/dagRuns/([^/]+)"


class Holds(Extension):
    def __init__(self, world):
        super().__init__(world)
        self.reasons = {}  # By `dag.task`: the scheduler's reasons, by the name of each condition.
        self.backfills = {}  # By DAG id: whether it is paused.
        self.requests = {}  # By `dag.task`: the option that a person chose, or None.

    def may_start(self, subject):
        if getattr(subject, "run_type", None) == "backfill":
            return not self.backfills.get(subject.dag.dag_id)
        return "Previous Dagrun State" not in self.reasons.get(getattr(subject, "name", ""), ())

    def routes(self, airflow):
        def hitl_details(asked, *run):
            asking = [ti for ti in airflow.run(*run).instances if ti.name in self.requests]
            return airflow.page("hitl_details", asking, asked, lambda ti: request(airflow.row(ti)))

        def request(row):
            chosen = self.requests["{dag_id}.{task_id}".format(**row)]
            return {
                "task_instance": row,
                "subject": "Approve the payouts",
                "response_received": bool(chosen),
                "chosen_options": chosen and [chosen],
                "responded_by_user": chosen and {"id": "di", "name": "di"},
            }

        return {
            rf"GET {_RUN}/taskInstances/([^/]+)(?:/\d+)?/dependencies": self._dependencies,
            f"GET {_RUN}/hitlDetails": hitl_details,
            "GET /backfills": self._backfills,
        }

    def _dependencies(self, _, dag_id, run_id, task_id):
        reasons = self.reasons.get(f"{dag_id}.{task_id}", {})
        return {"dependencies": [{"name": name, "reason": why} for name, why in reasons.items()]}

    def _backfills(self, asked):
        paused = self.backfills.get(asked["dag_id"])
        row = {"id": 1, "is_paused": paused, "max_active_runs": 1, "completed_at": None}
        return {"backfills": [] if paused is None else [row]}
