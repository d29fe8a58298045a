import re

import httpx
import pytest

from sandbox.bugzilla import StandIn
from tests.fake_airflow import PASSWORD, story

PRODUCT = "Data Platform and Tools"
SENSORS = ("Airflow", "Waiting sensors' logs")
on_one_version = pytest.mark.parametrize("major", [2])


@pytest.fixture
def doctor(triage, world, airflow, standin, network):
    """Run it with some paths of Airflow forbidden. `checks` has the results by server and name."""
    story(world).breaks("ingest.load")
    world.play()
    dry_runs = []

    def clear(asked, _):
        dry_runs.append(asked["dry_run"])
        return {"task_instances": []}

    airflow.routes["POST /dags/([^/]+)/clearTaskInstances"] = clear

    def run(yaml="", forbidden="(?!)", options=()):
        written = len(standin.writes)
        network["airflow"].side_effect = lambda request: (
            httpx.Response(403, json={"detail": "Forbidden"})
            if re.search(forbidden, request.url.path)
            else airflow.handle(request)
        )
        result = triage("doctor", *options, "--format", "json", yaml=yaml)
        result.checks = {(c["server"], c["name"]): c for c in result.json["checks"]}
        result.not_ok = {
            key: c["status"]
            for key, c in result.checks.items()
            if c["status"] != "ok" and (key, c["status"]) != (SENSORS, "skipped")
        }
        assert all(each["fix"] for each in result.checks.values() if each["status"] == "failed")
        assert all(dry_runs) and len(standin.writes) == written
        return result

    return run


def test_a_sound_set_up_passes_every_check_and_nothing_is_written(doctor):
    result = doctor()

    assert (result.status, result.json["ok"], result.not_ok) == (0, True, {})
    assert PASSWORD not in result.out and "key-bot" not in result.out


@on_one_version
def test_each_missing_permission_is_named_and_the_rest_is_still_checked(doctor):
    result = doctor(forbidden="/logs/|importErrors")

    assert result.status == 1
    assert list(result.not_ok) == [("Airflow", "Logs"), ("Airflow", "Import errors")]
    assert '"can read on Task Logs"' in result.checks["Airflow", "Logs"]["fix"]
    assert result.checks["Bugzilla", "Component"]["status"] == "ok"


@on_one_version
def test_what_the_daily_job_can_do_without_is_only_a_warning(doctor):
    result = doctor(forbidden="xcom|pools|clear")

    assert result.status == 0
    assert {result.checks[key]["needed_for"]: status for key, status in result.not_ok.items()} == {
        "following TriggerDagRunOperators": "warning",
        "naming a full pool": "warning",
        "triage clear": "warning",
    }


def test_logs_that_airflow_cannot_find_fail_although_it_answers_200(doctor, world):
    for instance in world.instances:
        instance.logs.clear()

    result = doctor(forbidden="clear")

    assert result.not_ok["Airflow", "Logs"] == "failed"
    assert "remote logging" in result.checks["Airflow", "Logs"]["fix"]


@on_one_version
def test_with_no_failure_the_log_of_a_success_is_read(doctor, world):
    world.runs.clear()
    assert doctor().not_ok["Airflow", "Logs"] == "skipped"

    world.mend()
    world.play()
    assert doctor().not_ok == {}


@on_one_version
def test_after_a_wrong_login_that_server_is_left_alone(doctor, monkeypatch, standin):
    """Accounts get locked, and BMO blocks the whole address."""
    monkeypatch.setenv("TRIAGE_AIRFLOW__PASSWORD", "wrong")
    monkeypatch.setenv("TRIAGE_BUGZILLA__API_KEY", "wrong")

    result = doctor()

    assert [name for server, name in result.checks if server == "Airflow"] == ["Server", "Login"]
    assert [server for server, _ in result.not_ok] == ["Airflow", "Bugzilla"]
    assert len(standin.requests) <= 3


@on_one_version
@pytest.mark.parametrize(
    ("yaml", "name", "status", "said"),
    [
        (
            "rules: [{dag: a, product: Secure By Defult}]",
            "Component of rules[0]",
            1,
            "mean .Secure",
        ),
        ("rules: [{dag: a, component: Retired}]", "Component of rules[0]", 1, "It has: General"),
        ("rules: [{dag: a, groups: other-secure}]", "Group", 1, "have the account added"),
        ("bugzilla: {severities: {1: dire}}", "Component", 1, "no severity .dire"),
        ("bugzilla: {fields: {version: '9'}}", "Component", 1, "It has: unspecified"),
        ("bugzilla: {fields: {priority: P9}}", "Component", 1, "no priority .P9"),
        ("bugzilla: {fields: {priorty: P1}}", "Component", 1, "no field .priorty.*mean .priority"),
        ("bugzilla: {fields: {assigned_to: ghost@example.com}}", "Component", 1, "no active acc"),
        ("bugzilla: {fields: {cc: bo@example.com}}", "Component", 0, "sets cc itself"),
        (
            "rules:\n- {dag: a, product: TestProduct, component: TestComponent, "
            "groups: data-secure}",
            "Group",
            1,
            "TestProduct. does not offer the group .data-secure",
        ),
        ("rules: [{dag: a, escalate_to: ghost@example.com}]", "Owners", 0, "ghost@example.com"),
        ("owners: {team: ghost@example.com}", "Owners", 0, "ghost@example.com"),
    ],
)
def test_settings_are_held_against_what_bugzilla_has(doctor, yaml, name, status, said):
    result = doctor(yaml)

    check = result.checks["Bugzilla", name]
    assert (result.status, list(result.not_ok)) == (status, [("Bugzilla", name)])
    assert re.search(said, f"{check['detail']} {check['fix']}")


@on_one_version
def test_an_account_in_no_group_cannot_file_confidential_dags_or_assign(doctor, world, monkeypatch):
    world.dag("private_payroll").task("pay")
    monkeypatch.setenv("TRIAGE_BUGZILLA__LOGIN", "weakbot@example.com")
    monkeypatch.setenv("TRIAGE_BUGZILLA__API_KEY", "key-weakbot")
    monkeypatch.delenv("TRIAGE_BUGZILLA__CONFIDENTIAL_GROUP")

    assert doctor().not_ok == {
        ("Bugzilla", "Confidential group"): "failed",
        ("Bugzilla", "Assigning"): "warning",
    }


def test_with_no_settings_it_points_to_init_within_80_columns(triage):
    result = triage("doctor")

    assert result.status == 2
    assert "FAILED   Server: airflow.url must be set" in result.out
    assert "`triage init`" in result.out
    assert max(map(len, result.out.splitlines())) <= 80


@on_one_version
@pytest.mark.parametrize(
    ("product", "yaml", "status"),
    [
        (PRODUCT, "", "failed"),
        (PRODUCT, "bugzilla: {fields: {cf_team: '---'}}", "failed"),
        (PRODUCT, "bugzilla: {fields: {cf_team: Sales}}", "failed"),
        (PRODUCT, "bugzilla: {fields: {cf_team: Data}}", "ok"),
        ("TestProduct", "", "ok"),
    ],
)
def test_a_mandatory_field_needs_a_legal_value_where_it_is_shown(
    doctor, standin, network, product, yaml, status
):
    team = {
        "name": "cf_team",
        "is_custom": True,
        "is_mandatory": True,
        "visibility_field": "product",
        "visibility_values": [product],
        "values": [{"name": "---"}, {"name": "Data"}],
    }

    def handle(request):
        names = request.url.params.get("names")
        if request.url.path != "/rest/field/bug" or names not in (None, "cf_team"):
            return standin.handle(request)
        others = [] if names else standin.handle(request).json()["fields"]
        return httpx.Response(200, json={"fields": [team, *others]})

    network["bugzilla"].side_effect = handle

    check = doctor(yaml).checks["Bugzilla", "Component"]

    assert check["status"] == status
    assert ("cf_team" in check["detail"]) == (status == "failed")


@on_one_version
def test_on_stock_bugzilla_only_a_bug_shows_that_a_product_allows_a_group(doctor, network):
    stock = StandIn("stock52")
    network["bugzilla"].side_effect = stock.handle
    assert "could not check" in doctor().checks["Bugzilla", "Group"]["detail"]

    file_by_hand(stock, groups=["data-secure"])
    assert doctor().not_ok == {}


@on_one_version
def test_owners_whom_no_bug_would_reach_are_named(doctor, world, triage):
    world.dag("a", owner="analytics").task("work")
    world.dag("b", owner="left@example.com").task("work")
    world.dag("c", owner="mapped").task("work")
    world.dag("d", owner="muted").task("work")
    world.dag("e", owner="ruled").task("work")
    world.dag("f", owner="Bo <bo@example.com>, nobody-else").task("work")

    result = doctor(
        "owners: {mapped: bo@example.com}\n"
        "rules: [{dag: d, mute: true}, {dag: e, assign: cy@example.com}]"
    )

    detail = result.checks["Bugzilla", "DAGs' owners"]["detail"]
    assert re.search("about 2 DAGs .* for analytics, left@example.com$", detail)
    assert "Ready" not in triage("doctor").out


@on_one_version
def test_a_waiting_sensors_log_is_read_apart_from_a_finished_tasks(doctor, world):
    assert doctor().checks[SENSORS]["status"] == "ok"

    for instance in world.find("export.wait_for_publish"):
        instance.logs.clear()

    assert doctor().not_ok == {SENSORS: "warning"}


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize(
    ("counted", "forbidden", "status", "complete", "warned"),
    [
        (1, "(?!)", "ok", True, False),
        (3, "(?!)", "failed", False, False),
        (3, "dagBundles", "warning", True, True),
    ],
    ids=["none hidden", "two hidden", "may not count"],
)
def test_import_errors_that_airflow_hides_are_never_passed_over_in_silence(
    doctor, triage, world, airflow, counted, forbidden, status, complete, warned
):
    world.import_errors["old.py"] = "SyntaxError: invalid syntax"
    bundles = [{"name": "dags-folder", "import_error_count": counted}]
    airflow.routes["GET /dagBundles"] = lambda q: airflow.page("dag_bundles", bundles, q, dict)

    check = doctor(forbidden=forbidden).checks["Airflow", "Import errors"]
    report = triage("report", "--format", "json").json

    assert (check["status"], report["complete"]) == (status, complete)
    assert ("All Import Errors" in (check["fix"] or "")) == (status != "ok")
    assert ("hiding import errors" in str(report["warnings"])) == warned
    assert ("hides 2 import errors" in str(report["problems"])) != complete


@on_one_version
def test_the_account_of_the_clearing_job_must_be_able_to_clear(doctor):
    assert doctor(options=["--clear"]).status == 0

    result = doctor(options=["--clear"], forbidden="clear")

    assert (result.status, result.not_ok) == (1, {("Airflow", "Clearing"): "failed"})


@on_one_version
def test_somebody_on_every_bug_may_be_a_default_cc_who_gets_confidential_ones(
    doctor, world, standin
):
    world.dag("private_payroll").task("pay")
    assert doctor().not_ok == {("Bugzilla", "Default CC"): "skipped"}

    file_by_hand(standin, cc=["owner@example.com", "ada@example.com", "nobody@example.com"])
    file_by_hand(standin, cc=["owner@example.com", "ada@example.com"])

    check = doctor().checks["Bugzilla", "Default CC"]
    assert (check["status"], check["detail"].split(" may be")[0]) == (
        "warning",
        "owner@example.com",
    )


@on_one_version
def test_no_confidential_dag_is_named(doctor, world):
    world.runs.clear()
    world.dag("private_payroll", owner="hr").task("pay")
    world.mend()
    world.breaks("private_payroll.pay")
    world.play()

    assert "payroll" not in doctor().out + doctor(forbidden="logs|xcom|tasks|clear").out


@on_one_version
@pytest.mark.parametrize(
    ("first", "second", "status"),
    [("", "", "failed"), ("prod", "prod", "warning"), ("", "staging", "ok")],
)
def test_a_name_under_which_another_airflow_has_bugs_is_a_clash(
    doctor, triage, monkeypatch, network, airflow, first, second, status
):
    network.route(host="other.example.com").mock(side_effect=airflow.handle)
    with monkeypatch.context() as other:
        other.setenv("TRIAGE_AIRFLOW__URL", "https://other.example.com")
        other.setenv("TRIAGE_AIRFLOW__NAME", first)
        assert triage("run").status == 0
    monkeypatch.setenv("TRIAGE_AIRFLOW__NAME", second)

    assert doctor().checks["Bugzilla", "Airflow's name"]["status"] == status


@on_one_version
def test_it_says_how_to_get_log_text_into_bugs_until_they_have_it(doctor):
    def said(yaml):
        return doctor(yaml).checks["Bugzilla", "Log text"]["detail"]

    assert "bugzilla.groups" in said("") and "publish_logs: true" in said("")
    assert "every bug" in said("publish_logs: true")


@on_one_version
def test_owners_are_reached_where_logins_leave_out_an_email_suffix(
    doctor, triage, standin, network, world
):
    for name in ("ada", "bo", "cy", "di"):
        del standin.users[f"{name}@example.com"]
        standin.add_user(name)

    def handle(request):
        reply = standin.handle(request)
        if request.url.path != "/rest/user":
            return reply
        users = [
            u | {"email": u["name"] + "@example.com"} for u in reply.json()["users"] if "name" in u
        ]
        return httpx.Response(200, json={"users": users or reply.json()["users"]})

    network["bugzilla"].side_effect = handle

    assert doctor().not_ok == {}
    assert triage("run").status == triage("run").status == 0
    assert [bug.assigned_to for bug in standin.bugs.values()] == ["ada"]
    assert len(standin.writes) == 1


def file_by_hand(standin, **fields):
    bug = {"product": PRODUCT, "component": "General", "version": "unspecified", "type": "defect"}
    bug |= {
        "summary": "Slow query",
        "description": "It is slow.",
        "op_sys": "All",
        "platform": "All",
    }
    if not standin.is_bmo:
        del bug["type"]
    assert standin.as_user("human", "POST", "/rest/bug", bug | fields).status_code == 200


@on_one_version
def test_a_read_only_account_is_ready_though_it_may_not_clear(doctor, triage):
    doctor(forbidden="clear")

    assert "Ready, with 1 warning" in triage("doctor").out
