"""One cause is one incident, and causes that only look alike are not."""

from dataclasses import replace
from datetime import timedelta

import httpx
import pytest

from sandbox.fleet import generate
from tests.diagnosis.harness import by_title, diagnose, evaluate, recorded_runs_of, said
from tests.fake_airflow import Extension, FakeAirflow, World, fleet_world
from triage.diagnosis.incident_members import incident_members
from triage.errors import UsageError

NO_VARIABLE = "KeyError: 'Variable warehouse_schema does not exist'"
NO_MODULE = "ModuleNotFoundError: No module named 'etl_utils'"
NO_IMAGE = 'AirflowException: Failed to pull image "registry.example.com/etl:latest": not found'
NAMELESS = "IndexError: list index out of range"
REFUSED = (
    'OperationalError: connection to server at "{}.example.com", port 5432 failed: '
    "Connection refused"
)

# The in-memory Airflow 2 gives every traceback one frame, as shared code would. Its 3 gives none.
without_frames = pytest.mark.parametrize("major", [3])


class LogStore(Extension):
    """A log store that can be down."""

    is_down = True

    def routes(self, airflow):
        return {"GET .*/logs/.*": lambda _: httpx.Response(503)} if self.is_down else {}


def marts(world, count, *, healthy_days=(), prefix="mart", **fields):
    names = [f"{prefix}_{number}" for number in range(count)]
    for number, name in enumerate(names):
        world.dag(name, owner=f"owner{number % 3}@example.com", **fields).task("load")
    for days_ago in healthy_days:
        world.play(days_ago)
    return [f"{name}.load" for name in names]


def fail(world, tasks, error, days_ago=1):
    world.mend()
    for task in tasks:
        world.breaks(task, error.format(task))
    world.play(days_ago)


def members(diagnosis):
    return sorted(sorted(member.title for member in i.members) for i in diagnosis.incidents)


def to_clear(airflow, incident):
    subjects = evaluate(airflow, lambda seen, settings: incident_members(seen, settings, incident))
    return sorted(subject.title for subject in subjects)


@pytest.mark.parametrize("error", [NO_VARIABLE, NO_MODULE, REFUSED.format("warehouse")])
def test_a_named_thing_joins_from_three_dags(world, airflow, error):
    tasks = marts(world, 3)
    fail(world, tasks, error)

    diagnosis = diagnose(airflow)

    (incident,) = diagnosis.incidents
    assert members(diagnosis) == [tasks]
    assert {finding.incident for finding in diagnosis.findings} == {incident.id}
    assert incident.command == f"triage clear --incident {incident.id}"
    assert incident.cause.shared_thing.name not in said(incident.evidence)


def test_two_dags_only_point_to_each_other(world, airflow):
    tasks = marts(world, 2)
    world.dags["mart_0"].task("also")
    fail(world, [*tasks, "mart_0.also"], NO_VARIABLE)

    diagnosis = diagnose(airflow)

    assert not diagnosis.incidents
    assert [other.title for other in by_title(diagnosis)["mart_0.load"].same_cause_as] == [tasks[1]]


def test_five_hosts_that_refuse_together_are_five_problems(world, airflow):
    fail(world, marts(world, 5, healthy_days=[2]), REFUSED)

    diagnosis = diagnose(airflow)

    assert (len(diagnosis.findings), diagnosis.incidents) == (5, ())
    assert not any(finding.same_cause_as for finding in diagnosis.findings)


def test_a_nameless_error_joins_from_three_dags_only_by_a_shared_frame(world, airflow):
    tasks = marts(world, 3, healthy_days=[2])
    fail(world, tasks, NAMELESS)

    assert members(diagnose(airflow)) == ([tasks] if airflow.major == 2 else [])


@pytest.mark.parametrize(
    "error",
    [
        "AirflowException: Bash command failed. The command returned a non-zero exit code 1.",
        "AirflowTaskTimeout: Timeout, PID: 4242",
    ],
)
def test_an_operator_that_only_passes_failures_on_is_no_shared_cause(world, airflow, error):
    fail(world, marts(world, 4, healthy_days=[2]), error)

    assert not diagnose(airflow).incidents


@without_frames
@pytest.mark.parametrize(
    ("count", "healthy_days", "is_incident"), [(5, [2], True), (4, [2], False), (9, [], False)]
)
def test_a_nameless_error_needs_five_healthy_dags(world, airflow, count, healthy_days, is_incident):
    tasks = marts(world, count, healthy_days=healthy_days)
    fail(world, tasks, NAMELESS)

    assert members(diagnose(airflow)) == ([tasks] if is_incident else [])


@without_frames
def test_dags_that_began_to_fail_on_different_days_are_not_joined(world, airflow):
    tasks = marts(world, 6, healthy_days=[4])
    for days_ago, count in [(3, 2), (2, 4), (1, 6)]:
        fail(world, tasks[:count], NAMELESS, days_ago)

    assert not diagnose(airflow).incidents


@without_frames
def test_an_old_failure_and_a_later_one_stay_out_of_an_incident_in_the_same_words(world, airflow):
    old, late, *tasks = marts(world, 7, healthy_days=[5])
    fail(world, [old], NAMELESS, 4)
    fail(world, [old, *tasks], NAMELESS, 3)
    fail(world, [old, *tasks], NAMELESS, 2)
    fail(world, [old, late, *tasks], NAMELESS, 1)

    diagnosis = diagnose(airflow)

    assert members(diagnosis) == [tasks]
    assert to_clear(airflow, diagnosis.incidents[0].id) == tasks


def test_dags_that_run_all_round_the_clock_join_with_their_first_run_after_the_onset():
    world = World(now=World().now.replace(hour=0, minute=10) - timedelta(days=5))
    for hour in range(24):
        world.dag(f"mart_{hour:02}", hour=hour).task("load")
    world.advance(timedelta(days=2))
    for name in world.dags:
        world.breaks(f"{name}.load", NAMELESS)
    world.advance(timedelta(days=1))

    (incident,) = diagnose(FakeAirflow(world, 3), now=world.now).incidents

    assert len(incident.members) == 24


@pytest.mark.parametrize("logs", ["down", "gone"])
def test_failures_without_logs_are_no_flood(world, airflow, logs):
    tasks = marts(world, 30, healthy_days=[2])
    fail(world, tasks, NO_VARIABLE)
    LogStore(world).is_down = logs == "down"
    for instance in world.instances:
        instance.logs.clear()

    diagnosis = diagnose(airflow)

    assert members(diagnosis) == [sorted(tasks)]
    assert (diagnosis.incidents[0].cause, diagnosis.complete) == (None, logs == "gone")


def test_when_the_logs_come_back_the_id_stays_and_other_causes_leave(world, airflow):
    other, *tasks = marts(world, 6, healthy_days=[2])
    world.breaks(other, NAMELESS)
    for task in tasks:
        world.breaks(task, NO_VARIABLE)
    world.play()
    store = LogStore(world)
    blind = diagnose(airflow)
    store.is_down = False

    diagnosis = diagnose(airflow, recorded_runs_of(blind))

    assert members(diagnosis) == [tasks]
    assert diagnosis.incidents[0].id == blind.incidents[0].id
    assert to_clear(airflow, blind.incidents[0].id) == tasks


def test_members_stay_on_a_morning_when_their_logs_cannot_be_read(world, airflow):
    tasks = marts(world, 6, healthy_days=[2])
    fail(world, tasks, NO_VARIABLE)
    before = diagnose(airflow)
    LogStore(world)

    after = diagnose(airflow, recorded_runs_of(before))

    assert (members(after), after.incidents[0].id) == ([tasks], before.incidents[0].id)


def test_a_latecomer_joins_although_the_others_are_running_again(world, airflow):
    late, *tasks = marts(world, 4)
    fail(world, tasks, NO_VARIABLE, 2)
    before = diagnose(airflow)
    fail(world, [late], NO_VARIABLE)
    for instance in world.instances:
        if instance.name in tasks:
            instance.state, instance.start, instance.end = "running", world.now, None
            instance.run.state = "running"

    (incident,) = diagnose(airflow, recorded_runs_of(before)).incidents

    assert (incident.id, [m.title for m in incident.members]) == (before.incidents[0].id, [late])


@pytest.mark.parametrize("are_others_cleared", [True, False])
def test_a_member_that_goes_on_failing_alone_leaves(world, airflow, are_others_cleared):
    stubborn, *others = tasks = marts(world, 4)
    fail(world, tasks, NO_VARIABLE, 2)
    recorded = recorded_runs_of(diagnose(airflow))
    fail(world, [stubborn], NO_VARIABLE)
    if are_others_cleared:
        world.clear([each for each in world.instances if each.state == "failed"])
        world.settle()

    diagnosis = diagnose(airflow, recorded)

    assert by_title(diagnosis)[stubborn].incident is None
    assert members(diagnosis) == ([] if are_others_cleared else [others])


@pytest.mark.parametrize(("count", "going_on", "staying"), [(3, 1, 2), (4, 2, 4), (5, 2, 3)])
def test_an_incident_that_is_first_seen_late_loses_only_a_minority(
    world, airflow, count, going_on, staying
):
    tasks = marts(world, count)
    fail(world, tasks, NO_VARIABLE, 2)
    fail(world, tasks[-going_on:], NO_VARIABLE)

    assert members(diagnose(airflow)) == [tasks[:staying]]


@without_frames
def test_a_task_that_passed_while_the_others_failed_does_not_join_a_day_later(world, airflow):
    late, *tasks = marts(world, 6, healthy_days=[3])
    fail(world, tasks, NAMELESS, 2)
    fail(world, [late, *tasks], NAMELESS)

    assert members(diagnose(airflow)) == [tasks]


@pytest.mark.parametrize(("last", "joined"), [(1, 6), (2, 5), (None, 5)])
def test_an_exit_code_is_like_neither_another_nor_a_missing_log(world, airflow, last, joined):
    tasks = marts(world, 6, healthy_days=[2])
    error = "AirflowException: Bash command failed. The command returned a non-zero exit code {}."
    for task, code in zip(tasks, [1, 1, 1, 1, 1, last], strict=True):
        world.breaks(task, error.format(code))
    world.play()
    if last is None:
        world.find(tasks[-1])[-1].logs.clear()

    diagnosis = diagnose(airflow)

    assert members(diagnosis) == [tasks[:joined]]
    assert diagnosis.incidents[0].evidence.name == "together"
    assert to_clear(airflow, diagnosis.incidents[0].id) == tasks[:joined]


@without_frames
def test_a_rate_limit_joins_by_the_quota_that_it_names(world, airflow):
    other, *tasks = marts(world, 4)
    error = "TooManyRequests: 429 Quota exceeded for quota metric '{}' and limit 'Reads per minute'"
    world.breaks(other, error.format("Write requests"))
    for task in tasks:
        world.breaks(task, error.format("Read requests"))
    world.play()

    assert members(diagnose(airflow)) == [tasks]


def test_a_member_that_only_waits_for_its_clear_stays(world, airflow):
    forgotten, *others = tasks = marts(world, 4)
    fail(world, tasks, NO_VARIABLE)
    recorded = recorded_runs_of(diagnose(airflow))
    world.mend()
    world.clear([each for each in world.instances if each.name in others])
    world.settle()

    assert members(diagnose(airflow, recorded)) == [[forgotten]]


def test_a_member_that_fails_for_another_cause_leaves(world, airflow):
    changed, *others = tasks = marts(world, 3)
    fail(world, tasks, NO_VARIABLE, 2)
    recorded = recorded_runs_of(diagnose(airflow))
    world.breaks(changed, NO_MODULE)
    world.play()

    assert members(diagnose(airflow, recorded)) == [others]


def test_confidential_members_have_an_incident_of_their_own(world, airflow):
    public, private = marts(world, 2), marts(world, 2, prefix="private")
    fail(world, public + private, NO_VARIABLE)

    diagnosis = diagnose(airflow)

    assert members(diagnosis) == [public, private]
    assert [
        to_clear(airflow, by_title(diagnosis)[part[0]].incident) for part in (public, private)
    ] == [
        public,
        private,
    ]


def test_an_edited_record_cannot_put_a_confidential_task_in_a_public_incident(world, airflow):
    public, private = marts(world, 3), marts(world, 1, prefix="private")
    fail(world, public + private, NO_VARIABLE)
    first = diagnose(airflow)
    recorded = [replace(runs, incident=first.incidents[0].id) for runs in recorded_runs_of(first)]

    assert members(diagnose(airflow, recorded)) == [public]


def test_files_that_import_one_broken_module_are_an_incident_with_nothing_to_clear(world, airflow):
    trace = (
        'Traceback (most recent call last):\n  File "/dags/{}", line 1, in <module>\n' + NO_MODULE
    )
    world.import_errors = {name: trace.format(name) for name in ("a.py", "b.py", "c.py")}

    (incident,) = diagnose(airflow).incidents

    assert (len(incident.members), incident.command) == (3, None)


@pytest.mark.parametrize("fault", ["full pool", "dead workers", "parallelism"])
def test_tasks_that_cannot_start_for_one_reason_are_an_incident(world, airflow, fault):
    tasks = marts(world, 3)
    world.pools["default_pool"] = 0 if fault == "full pool" else 128
    for task in tasks if fault != "full pool" else ():
        world.breaks(task, state="queued" if fault == "dead workers" else "scheduled")
    world.play()

    diagnosis = diagnose(airflow)

    assert (members(diagnosis), diagnosis.incidents[0].command) == ([tasks], None)


def test_the_id_finds_its_members_long_after_the_fix_and_after_an_interrupted_clear(world, airflow):
    begun, done, *rest = tasks = marts(world, 3)
    world.dags["mart_0"].task("publish", ["load"])
    world.dag("unrelated").task("load")
    world.breaks("unrelated.load", NAMELESS)
    for task in tasks:
        world.breaks(task, NO_VARIABLE)
    world.play(days_ago=9)
    incident = diagnose(airflow, lookback="10d").incidents[0].id
    fail(world, [], "")
    assert to_clear(airflow, incident) == tasks

    world.clear([world.find(begun)[0], world.find(done)[0]])
    world.settle()

    assert to_clear(airflow, incident) == [begun, *rest]


class TestAFleet:
    @pytest.fixture
    def world(self):
        return fleet_world(generate(seed=0, scale=0.15))

    @without_frames
    def test_a_bad_image_is_one_bug(self, world, airflow, standin, triage):
        for dag in world.dags.values():
            dag.tags = [tag for tag in dag.tags if tag.startswith("impact/")]
            for task in dag.tasks.values():
                if not task.target:
                    world.breaks(f"{dag.dag_id}.{task.task_id}", NO_IMAGE)
        world.play()

        result = triage("run", "--format", "json")

        (bug,) = standin.bugs.values()
        assert "image cannot be pulled" in bug.summary
        assert len({finding["incident"] for finding in result.findings.values()}) == 1


def test_something_that_is_no_id_is_refused(airflow):
    with pytest.raises(UsageError, match="is not an incident's id"):
        to_clear(airflow, "1234")
