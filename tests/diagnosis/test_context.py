"""What a finding says beyond its root: causes, history, changes, owners and advice."""

from datetime import timedelta

import pytest

from tests.diagnosis.harness import by_title, diagnose, said
from tests.fake_airflow import Extension, story
from triage.diagnosis.causes import MOST_MAP_INDEXES, MOST_RUNS
from triage.diagnosis.owners import owners_in
from triage.rules import owner_names, split_owners

FORBIDDEN, BAD_NUMBER = "PermissionError: 403 Forbidden", "ValueError: could not convert '1,5'"
REPOSITORY = "https://github.com/example/dags"


def logs_read(airflow):
    return [path for _, path in airflow.requests if "/logs/" in path]


def test_each_map_index_has_its_own_cause_and_name(world, airflow):
    world.dag("sales").task("extract", mapped=2, map_names=("emea", "apac"))
    world.breaks("sales.extract", FORBIDDEN)
    second = world.play().find("sales.extract")[1]
    second.logs[1][-1] = (second.end, Exception(BAD_NUMBER))

    (finding,) = diagnose(airflow).findings

    told = [(o.map_label, o.cause.exception) for o in finding.occurrences]
    assert told == [("emea", "PermissionError"), ("apac", "ValueError")]
    assert [cause.exception for cause in finding.causes] == ["PermissionError", "ValueError"]


def test_causes_in_different_runs_are_told_from_a_bounded_number_of_logs(world, airflow):
    world.dag("sales").task("extract", mapped=20)
    for days_ago in range(6, 0, -1):
        world.breaks("sales.extract", FORBIDDEN if days_ago == 6 else BAD_NUMBER)
        world.play(days_ago)

    (finding,) = diagnose(airflow).findings

    assert [cause.exception for cause in finding.causes] == ["ValueError", "PermissionError"]
    assert len(logs_read(airflow)) < MOST_RUNS + MOST_MAP_INDEXES


def test_the_roots_log_is_read_before_any_sensors(world, airflow):
    story(world).breaks("ingest.load")
    world.play()

    diagnose(airflow, concurrency=1)

    assert "/ingest/" in logs_read(airflow)[0]


def test_a_task_that_ran_in_spite_of_the_root_is_listed_with_its_own_error(world, airflow):
    world.dag("vendor").task("fetch").task("mail", ["fetch"], rule="all_done")
    world.breaks("vendor.fetch", FORBIDDEN)
    world.breaks("vendor.mail", BAD_NUMBER)
    world.play()

    (finding,) = diagnose(airflow).findings

    assert [(b.task_id, b.cause.exception) for b in finding.blocks] == [("mail", "ValueError")]


class Tries(Extension):
    """Airflow's list of an instance's tries, for those that only ever failed."""

    def routes(self, airflow):
        def tries(asked, *ids):
            logs = airflow.instance(asked, *ids).logs.items()
            rows = [
                {"try_number": number, "state": "failed", "end_date": log[-1][0].isoformat()}
                for number, log in logs
            ]
            return {"task_instances": rows}

        return {"GET /dags/([^/]+)/dagRuns/([^/]+)/taskInstances/([^/]+)/tries": tries}


def test_a_bad_day_that_fails_again_after_a_clear_is_not_passing_and_keeps_its_age(world, airflow):
    Tries(world)
    world.dag("daily").task("load")
    world.breaks("daily.load")
    world.play(days_ago=3).mend()
    world.play(days_ago=2)
    (before,) = diagnose(airflow).findings
    world.breaks("daily.load")
    world.clear(world.find("daily.load")[:1])
    world.settle()

    (after,) = diagnose(airflow).findings

    assert (before.passing_again, after.passing_again) == (True, False)
    assert [f.occurrences[0].was_cleared for f in (before, after)] == [False, True]
    assert abs(after.since - before.since) < timedelta(seconds=1)
    assert after.occurrences[0].began > world.now - timedelta(hours=1)
    assert after.occurrences[0].previous_success == after.last_success == before.last_success


def test_a_retry_is_no_clear(world, airflow):
    world.dag("daily").task("load", retries=1, retry_delay=timedelta(seconds=1))
    world.breaks("daily.load")
    world.play().settle()

    (occurrence,) = diagnose(airflow).findings[0].occurrences

    assert (occurrence.try_number, occurrence.was_cleared) == (2, False)


def test_the_failure_rate_counts_runs_and_the_tier_names_its_source(world, airflow):
    story(world)
    for days_ago, is_broken in [(9, True), (4, False), (3, False), (2, False), (1, True)]:
        world.breaks("ingest.load") if is_broken else world.mend()
        world.play(days_ago)

    finding = by_title(diagnose(airflow))["ingest.load"]

    assert (finding.failure_rate, finding.tier_from) == ((2, 5), "dashboard")


def fail_after(world, change, **templated):
    dag = world.dag("daily").task("load", templated=templated)
    dag.deploy(bundle_version="aaa111", bundle_url=f"{REPOSITORY}/tree/aaa111/dags")
    world.play(days_ago=2)
    change(dag)
    world.breaks("daily.load")
    world.play()


def test_only_fields_that_differ_by_more_than_dates_have_changed(world, airflow):
    def dated(form):
        return lambda instance: instance.run.logical_date.strftime(form)

    fail_after(
        world,
        lambda dag: dag.tasks["load"].templated.update(image="etl:2"),
        image="etl:1",
        sql=dated("SELECT * FROM events$%Y%m%d WHERE day = '%Y-%m-%d'"),
        path=dated("gs://raw/%Y/%m/%d/%Y%m%dT%H%M%S/year=%Y/day=%d/%s"),
        run=lambda instance: instance.run.run_id,
    )

    changed = diagnose(airflow).findings[0].changed

    assert changed.fields == ("image",)
    assert changed.last_good == changed.first_bad


def test_no_field_name_carries_free_text(world, airflow):
    names = ["salary of employee 4711", "undeclared"]
    fail_after(world, lambda dag: dag.tasks["load"].templated.update(dict.fromkeys(names, 1)))
    del world.dags["daily"].tasks["load"].templated["undeclared"]

    assert diagnose(airflow).findings[0].changed.fields == ()


@pytest.mark.parametrize("major", [3])
def test_the_commits_are_those_of_the_runs_and_are_linked(world, airflow):
    """Airflow moves a version's commit on when a commit leaves the DAG's shape alone."""
    fail_after(world, lambda dag: None)
    for run, commit in zip(world.runs.values(), ["good01", "bad002"], strict=True):
        run.extra["bundle_version"] = commit

    changed = diagnose(airflow).findings[0].changed

    assert changed.first_bad.url == f"{REPOSITORY}/tree/bad002/dags"
    assert changed.compare_url == f"{REPOSITORY}/compare/good01...bad002"


def test_the_tasks_doc_gives_its_other_owners_and_its_source(world, airflow):
    link = f"{REPOSITORY}/blob/main/query.sql"
    doc = f"Counts users.\n\n**Owners:** ada@example.com, bo@example.com\n\n[View source]({link})"
    world.dag("daily").task("load", doc=doc)
    world.breaks("daily.load")
    world.play()

    (finding,) = diagnose(airflow).findings

    assert (finding.also_tell, finding.source_url) == (("bo@example.com",), link)


@pytest.mark.parametrize(
    ("doc", "owners"),
    [
        ("**Owners:** a@x.org, mozilla/data-eng", ["a@x.org", "mozilla/data-eng"]),
        ("**Owners**: [Ada](mailto:a@x.org); `@mozilla/ops`", ["a@x.org", "mozilla/ops"]),
        ("**Owners:**\n- a@x.org\n- b@x.org\n\nAsk c@x.org.", ["a@x.org", "b@x.org"]),
        ("Owner: whoever is on call", []),
        ("The owners: a@x.org left.", []),
    ],
)
def test_owners_are_read_from_the_usual_forms_of_a_doc(doc, owners):
    assert owners_in(doc) == owners


@pytest.mark.parametrize(
    "owner",
    ["Ada <a@x.org>, Bo <b@x.org>", "a@x.org;b@x.org", "a@x.org b@x.org", "a@x.org and b@x.org."],
)
def test_owners_are_found_whatever_separates_them_and_bug_keys_still_go_by_commas(owner):
    assert owner_names(owner) == ["a@x.org", "b@x.org"]
    assert ", ".join(split_owners(owner)) == owner


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize(
    ("fields", "owner"),
    [
        ({"default_args": {"email": ["ada@example.com"]}}, "ada@example.com"),
        ({"owner_links": {"airflow": "mailto:bo@example.com?cc=x@example.com"}}, "bo@example.com"),
        ({"owner_links": {"airflow": "https://chat.example.com/@ops.team"}}, "airflow"),
    ],
)
def test_the_default_owner_stands_for_the_address_that_its_dag_gives(world, airflow, fields, owner):
    world.dag("daily", owner="airflow", **fields).task("load")
    world.breaks("daily.load")
    world.play()

    assert diagnose(airflow).findings[0].owner == owner


def test_a_renamed_task_is_said_to_be_gone_and_has_no_command(world, airflow):
    dag = world.dag("newsletter").task("send")
    world.breaks("newsletter.send")
    world.play()
    assert "clear the task" in said(diagnose(airflow).findings[0].advice)
    dag.task("send_weekly").tasks.pop("send")

    (finding,) = diagnose(airflow).findings

    assert "task no longer exists" in said(finding.verdict)
    assert (finding.command, finding.withheld) == (None, None)


def try_by_hand(world, *, scheduled_runs_pass=True, **fields):
    world.dag("preview").task("build").task("show", ["build"]).task("other")
    if not scheduled_runs_pass:
        world.breaks("preview.other")
    world.play().mend()
    world.breaks("preview.build")
    world.trigger("preview", world.now, note="Trying an empty limit", **fields)
    world.settle()


def test_a_test_run_is_set_aside_where_airflow_says_that_a_person_started_it(world, airflow):
    try_by_hand(world)

    diagnosis = diagnose(airflow)

    if airflow.major == 2:
        assert diagnosis.findings[0].occurrences[0].note == "Trying an empty limit"
    else:
        assert not diagnosis.findings
        assert [aside.task_id for aside in diagnosis.set_aside] == ["build", "show"]
        assert "a test run by ada" in said(diagnosis.set_aside[0].rule)


@pytest.mark.parametrize("major", [3])
@pytest.mark.parametrize("how", [{"triggered_by": "rest_api"}, {"scheduled_runs_pass": False}])
def test_any_other_manual_run_is_filed_with_who_started_it(world, airflow, how):
    try_by_hand(world, **how)

    (occurrence,) = by_title(diagnose(airflow))["preview.build"].occurrences

    assert (occurrence.started_by, occurrence.note) == ("ada", "Trying an empty limit")


@pytest.mark.parametrize("major", [3])
def test_a_run_by_hand_that_another_dag_awaits_is_no_test(world, airflow):
    try_by_hand(world)
    world.dag("report").sensor("wait", "preview.build")
    world.trigger("report", world.now, triggered_by="operator")
    world.settle()

    assert list(by_title(diagnose(airflow))) == ["preview.build"]


def test_who_started_many_manual_runs_takes_no_request_for_each(world, airflow):
    """Their last task passes, so the runs are in no list of failed ones."""
    world.dag("api", schedule=None).task("build").task("tidy", ["build"], rule="all_done")
    world.breaks("api.build")
    for minutes in range(50):
        world.trigger(
            "api", world.now - timedelta(minutes=minutes), triggered_by="rest_api", note="x"
        )
    world.settle()

    (finding,) = diagnose(airflow).findings

    assert [occurrence.note for occurrence in finding.occurrences] == ["x"] * 50
    assert len(airflow.requests) < 30


def test_a_rule_for_a_run_type_leaves_the_tasks_other_runs_alone(world, airflow):
    try_by_hand(world, triggered_by="rest_api")
    world.play(days_ago=0)

    diagnosis = diagnose(airflow, rules=[{"run_type": "manual", "mute": True}])

    assert [o.run_type for o in diagnosis.findings[0].occurrences] == ["scheduled"]
    assert said(diagnosis.set_aside[0].rule) == "muted (run_type manual)"


def test_a_rule_can_allow_a_run_type_a_longer_wait(world, airflow):
    world.dag("daily").task("load")
    world.breaks("daily.load", state="running")
    world.play()
    rule = {"run_type": "scheduled", "stuck_after": "2d"}

    assert diagnose(airflow, rules=[rule | {"run_type": "backfill"}]).findings
    assert not diagnose(airflow, rules=[rule]).findings


def test_a_rule_can_match_an_operator(world, airflow):
    world.dag("daily").task("shell", operator="BashOperator").task("python")
    world.breaks("daily.shell")
    world.breaks("daily.python")
    world.play()

    diagnosis = diagnose(airflow, rules=[{"operator": "Bash*", "mute": True}])

    assert list(by_title(diagnosis)) == ["daily.python"]
