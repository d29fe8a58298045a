"""The REST API of Airflow 2.10 or 3.4 over a World."""

import json
import re
from base64 import b64encode
from datetime import datetime
from itertools import chain
from threading import Lock
from urllib.parse import parse_qs, unquote

import httpx

from tests.fake_airflow.logs import log_text
from tests.fake_airflow.rows import Rows

URL, USERNAME, PASSWORD = "https://airflow.example.com", "bot", "airflow-secret-pw"
_BASIC = "Basic " + b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
_FORM = '<input name="csrf_token" type="hidden" value="csrf"><input name="password">'
_TASK = r"/dags/([^/]+)/dagRuns/([^/]+)/taskInstances/([^/]+)"


class Refusal(Exception):
    """Raised with a status, and perhaps a detail."""


class FakeAirflow:
    """`requests` lists (method, path). Changing `token` expires it.

    `routes` maps a method and a path's pattern to a function of the query or body, and the
    pattern's groups. It returns JSON or an httpx.Response, or raises Refusal.
    """

    def __init__(self, world, major=3):
        self.world = world
        self.major = major
        self.version = "2.10.5" if major == 2 else "3.4.1"
        self.token = "token-1"
        self.forbidden = set()  # DAG ids that the account may not read.
        self.requests = []
        self.rows = Rows(world, major)
        self._lock = Lock()
        assets = "datasets" if major == 2 else "assets"
        self.routes = {
            "GET /health" if major == 2 else "GET /monitor/health": self._health,
            "GET /dags": self._dags,
            "GET /importErrors": self._import_errors,
            "GET /pools": lambda asked: self.page("pools", self.rows.pools(), asked, dict),
            "POST /pools": self._add_pool,
            f"GET /{assets}": lambda asked: self.page(assets, [], asked, dict),
            "GET /dags/([^/]+)": lambda _, d: self.rows.dags([self.dag(d)])[0],
            "PATCH /dags/([^/]+)": self._pause,
            "POST /dags/([^/]+)/dagRuns": self._trigger,
            "GET /dags/~/dagRuns/~/taskInstances": self._instances,
            "GET /dags/([^/]+)/dagRuns/~/taskInstances": self._instances_of_dag,
            "POST /dags/~/dagRuns/~/taskInstances/list": self._instances,
            "POST /dags/~/dagRuns/list": self._runs,
            "GET /dags/([^/]+)/dagRuns": self._runs_of_dag,
            "GET /dags/([^/]+)/details": lambda _, d: self.rows.details(self.dag(d)),
            "GET /dags/([^/]+)/tasks": lambda _, d: self.rows.tasks(self.dag(d)),
            "GET /dags/([^/]+)/tasks/([^/]+)": self._task,
            "GET /dags/([^/]+)/dagRuns/([^/]+)": lambda _, *run: self.rows.run(self.run(*run)),
            rf"GET {_TASK}/logs/(\d+)": self._log,
            f"GET {_TASK}/xcomEntries": self._xcom_keys,
            f"GET {_TASK}/xcomEntries/([^/]+)": self._xcom,
            rf"GET {_TASK}(?:/(\d+))?": self._one_instance,
        }

    def handle(self, request):
        path = request.url.raw_path.decode().partition("?")[0]
        with self._lock:
            self.requests.append((request.method, unquote(path)))
            try:
                answer = self._answer(request, path)
            except Refusal as refusal:
                status, detail, *_ = *refusal.args, None
                return httpx.Response(status, json={"detail": detail})
        return answer if isinstance(answer, httpx.Response) else httpx.Response(200, json=answer)

    def dag(self, dag_id):
        if dag_id in self.forbidden:
            raise Refusal(403)
        if dag_id not in self.world.dags or self.world.dags[dag_id].removed:
            raise Refusal(404, "DAG not found")
        return self.world.dags[dag_id]

    def run(self, dag_id, run_id):
        if dag_id in self.forbidden:
            raise Refusal(403)
        for run in self.world.runs.values():
            if (run.dag.dag_id, run.run_id) == (dag_id, run_id):
                return run
        raise Refusal(404, "DAG run not found")

    def instance(self, asked, dag_id, run_id, task_id):
        for each in self.run(dag_id, run_id).by_task.get(task_id, []):
            if each.map_index == int(asked.get("map_index", -1)):
                return each
        raise Refusal(404, "Task instance not found")

    def _answer(self, request, path):
        api = f"/api/v{self.major - 1}"
        if path == f"{api}/version":
            return {"version": self.version}
        if path == ("/login/" if self.major == 2 else "/auth/token"):
            return self._log_in(request)
        added = [extension.routes(self) for extension in self.world.extensions]
        for route, answer in chain.from_iterable(each.items() for each in [*added, self.routes]):
            if match := re.fullmatch(route.replace(" ", f" {api}"), f"{request.method} {path}"):
                self._check_login(request)
                return answer(
                    arguments(request), *(each and unquote(each) for each in match.groups())
                )
        raise Refusal(404)

    def _log_in(self, request):
        if self.major == 3:
            if json.loads(request.content) != {"username": USERNAME, "password": PASSWORD}:
                raise Refusal(401, "Invalid credentials")
            return httpx.Response(201, json={"access_token": self.token})
        if request.method == "GET":
            return httpx.Response(200, html=_FORM)
        right = parse_qs(request.content.decode()).get("password") == [PASSWORD]
        cookie = {"Set-Cookie": f"session={self.token}; Path=/"} if right else {}
        return httpx.Response(302, headers={"Location": "/home" if right else "/login/"} | cookie)

    def _check_login(self, request):
        sent = {request.headers.get("Authorization"), request.headers.get("Cookie")}
        accepted = {
            f"Bearer {self.token}",
            *([_BASIC, f"session={self.token}"] * (self.major == 2)),
        }
        if not sent & accepted:
            raise Refusal(401, "Not authenticated")

    def page(self, name, items, asked, row, capped=True):
        offset = int(asked.get("offset", asked.get("page_offset", 0)))
        limit = int(asked.get("limit", asked.get("page_limit", 100)))
        limit = min(limit, 100) if capped and "page_limit" not in asked else limit
        return {name: list(map(row, items[offset : offset + limit])), "total_entries": len(items)}

    def _health(self, _):
        return self.rows.health()

    def _dags(self, asked):
        dags = [dag for name, dag in sorted(self.world.dags.items()) if name not in self.forbidden]
        page = self.page("dags", dags, asked, lambda dag: dag)
        return page | {"dags": self.rows.dags(page["dags"])}

    def _pause(self, body, dag_id):
        self.dag(dag_id).paused = body["is_paused"]
        return self.rows.dags([self.dag(dag_id)])[0]

    def _trigger(self, body, dag_id):
        date = body.get("logical_date")
        undated = self.world.now if self.major == 2 else None
        run = self.world.trigger(
            self.dag(dag_id).dag_id,
            datetime.fromisoformat(date) if date else undated,
            run_id=body.get("dag_run_id"),
            conf=body.get("conf", {}),
            note=body.get("note"),
            triggered_by="rest_api",
            triggering_user_name=USERNAME,
        )
        return self.rows.run(run)

    def _import_errors(self, asked):
        errors = [
            {
                "filename": f"/opt/airflow/dags/{name}" if self.major == 2 else name,
                "stack_trace": trace,
                "timestamp": self.rows.time(self.world.now),
            }
            for name, trace in self.world.import_errors.items()
        ]
        return self.page("import_errors", errors, asked, dict)

    def _add_pool(self, body):
        self.world.pools[body["name"]] = body["slots"]
        return self.rows.pools()[-1]

    def _visible_runs(self, asked):
        if self.forbidden & set(asked.get("dag_ids", ())):
            raise Refusal(403)
        dated = within(asked, "execution_date" if self.major == 2 else "logical_date")
        due = within(asked, "run_after")
        in_dags, in_runs = among(asked, "dag_ids"), among(asked, "dag_run_ids")
        return [
            run
            for (dag_id, _), run in self.world.runs.items()
            if dag_id not in self.forbidden
            and in_dags(dag_id)
            and in_runs(run.run_id)
            and dated(run.logical_date)
            and due(run.run_after)
        ]

    def _runs(self, asked):
        in_states, ended = among(asked, "states"), within(asked, "end_date")
        runs = [run for run in self._visible_runs(asked) if in_states(run.state) and ended(run.end)]
        runs = runs[::-1] if asked.get("order_by", "").startswith("-") else runs
        return self.page("dag_runs", runs, asked, self.rows.run) | self._no_cursors()

    def _runs_of_dag(self, asked, dag_id):
        return self._runs(asked | {"dag_ids": [dag_id], "states": asked.get("state")})

    def _task(self, _, dag_id, task_id):
        for row in self.rows.tasks(self.dag(dag_id))["tasks"]:
            if row["task_id"] == task_id:
                return row
        raise Refusal(404, "Task not found")

    def _instances_of_dag(self, asked, dag_id):
        return self._instances(asked | {"dag_ids": [dag_id]})

    def _instances(self, asked):
        in_tasks, in_states = among(asked, "task_ids"), among(asked, "state")
        ended, updated = within(asked, "end_date"), within(asked, "updated_at")
        found = [
            each
            for run in self._visible_runs(asked)
            for each in run.instances
            if in_tasks(each.task.task_id)
            and in_states(each.state)
            and ended(each.end)
            and updated(each.updated)
        ]
        page = self.page("task_instances", found, asked, self.row, capped=self.major == 3)
        return page | self._no_cursors()

    def _no_cursors(self):
        names = ("next_cursor", "previous_cursor", "total_entries_limit")
        return dict.fromkeys(names if self.major == 3 else ())

    def row(self, instance):
        return self.rows.instance(instance)

    def _one_instance(self, _, dag_id, run_id, task_id, index):
        return self.row(self.instance({"map_index": index or -1}, dag_id, run_id, task_id))

    def _log(self, asked, dag_id, run_id, task_id, number):
        instance = self.instance(asked, dag_id, run_id, task_id)
        if self.major == 3 and int(number) > self.rows.try_number(instance):
            raise Refusal(404, "TaskInstance not found")
        return httpx.Response(200, text=log_text(instance.logs.get(int(number)), self.major))

    def _xcom_keys(self, asked, *ids):
        entries = list(self.rows.xcoms(self.instance(asked, *ids)))
        return self.page("xcom_entries", entries, asked, lambda key: {"key": key})

    def _xcom(self, asked, dag_id, run_id, task_id, key):
        xcoms = self.rows.xcoms(self.instance(asked, dag_id, run_id, task_id))
        if key not in xcoms:
            raise Refusal(404, "XCom entry not found")
        return xcoms[key]


def arguments(request):
    if request.method != "GET":
        return json.loads(request.content)
    query = request.url.params
    return dict(query) | ({"state": query.get_list("state")} if "state" in query else {})


def among(asked, name):
    wanted = set(asked.get(name) or ())
    return lambda value: not wanted or value in wanted


def within(asked, name):
    low, high = (asked.get(f"{name}_{end}") for end in ("gte", "lte"))
    low, high = (each and datetime.fromisoformat(each) for each in (low, high))
    return lambda moment: (
        not (low or high) or (moment and (low or moment) <= moment <= (high or moment))
    )
