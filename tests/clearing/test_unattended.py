"""`--fixed` and `--transient`, as the second CronJob runs them."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from tests.clearing.looks import CHAIN, names, not_green, only_on_3
from tests.fake_airflow import random_world, story

CRON = "--fixed --transient --yes --deploy-time 10m"
RESET = "ConnectionResetError: [Errno 104] Connection reset by peer"


def mark_fixed(site, *, ago=timedelta(minutes=50)):
    site.clock = lambda: datetime.now(UTC) - ago
    for bug in site.bugs.values():
        fields = {"status": "RESOLVED", "resolution": "FIXED"}
        site.as_user("human", "PUT", f"/rest/bug/{bug.id}", fields).raise_for_status()
    site.clock = lambda: datetime.now(UTC)


@pytest.fixture
def file_bugs(triage, standin):
    def run():
        standin.clock = lambda: datetime.now(UTC) - timedelta(hours=5)
        assert triage("run").status == 0
        standin.clock = lambda: datetime.now(UTC)
        return next(iter(standin.bugs.values()), None)

    return run


def test_the_root_goes_first_and_then_all_turns_green(broken, clear, clearing, standin, file_bugs):
    bug = file_bugs()
    mark_fixed(standin)

    assert (clear(CRON).status, names(clearing.cleared)) == (0, {"ingest.load"})
    assert [clear(CRON).status for _ in range(3)] == [0, 0, 0]

    assert (not_green(broken), len(clearing.cleared)) == (set(), len(CHAIN))
    trial, rest, done = (comment.text for comment in bug.comments[1:])
    assert ("tried alone" in trial, "The fix works" in rest, "has succeeded" in done) == (True,) * 3


def test_an_alert_that_is_skipped_after_the_fix_is_cleared_once(
    world, clear, clearing, standin, file_bugs
):
    world.dag("ingest").task("load").task("alert", ["load"], rule="one_failed")
    world.breaks("ingest.load")
    world.play().mend()
    file_bugs()
    mark_fixed(standin)

    for _ in range(4):
        clear(CRON)

    assert [each.name for each in clearing.cleared] == ["ingest.load", "ingest.alert"]


@only_on_3
def test_with_wait_one_call_does_it_all(broken, clear, standin, file_bugs):
    bug = file_bugs()
    mark_fixed(standin)

    assert (clear(f"{CRON} --wait").status, not_green(broken)) == (0, set())
    assert "for this fix has succeeded" in bug.comments[-1].text


@only_on_3
@pytest.mark.parametrize("error", ["KeyError: 'country'", "ValueError: still wrong"])
def test_a_fix_that_fails_costs_one_try_and_reopens_the_bug(
    broken, clear, clearing, standin, file_bugs, error
):
    """Marking it FIXED again buys one more."""
    bug = file_bugs()
    mark_fixed(standin)
    broken.breaks("ingest.load", error)

    assert [clear(CRON).status for _ in range(3)] == [0, 0, 0]

    assert [each.name for each in clearing.cleared] == ["ingest.load"]
    assert (list(standin.bugs), bug.resolution) == ([bug.id], "")
    assert error.partition(":")[0] in bug.comments[-1].text

    load = broken.find("ingest.load")[-1]
    load.queued = load.start = load.end = load.end - timedelta(minutes=1)
    broken.mend()
    mark_fixed(standin, ago=timedelta())
    clear("--fixed --yes --wait --deploy-time 0s")
    assert not_green(broken) == set()


@only_on_3
@pytest.mark.parametrize(
    "case", ["open", "just_fixed", "needs_force", "other_dag", "other_owner", "dry_run"]
)
def test_what_it_leaves_alone(broken, clear, clearing, standin, file_bugs, case):
    file_bugs()
    if case != "open":
        mark_fixed(standin, ago=timedelta(minutes=5 if case == "just_fixed" else 50))
    if case == "needs_force":
        broken.dags["ingest"].tags = ["triage/record_only"]
    flag = {"other_dag": "--dag rollup", "other_owner": "--owner bo@*", "dry_run": "--dry-run"}
    before = len(standin.writes)

    assert clear(f"{CRON} {flag.get(case, '')}").status == 0
    assert (clearing.writes, len(standin.writes)) == ([], before)


@only_on_3
def test_what_a_green_root_left_behind_needs_no_bug(broken, clear, standin):
    broken.clear(broken.find("ingest.load")[-1:])
    broken.settle()

    assert (clear("--fixed --yes").status, not_green(broken)) == (0, set())


@pytest.mark.parametrize(
    ("error", "retries", "passes", "tries"),
    [
        (RESET, 1, True, 1),
        (RESET, 1, False, 1),
        (RESET, 0, True, 0),
        ("OSError: No route to host", 1, True, 0),
    ],
)
@only_on_3
def test_a_passing_fault_is_rerun_once_if_the_task_has_retries(
    world, clear, clearing, error, retries, passes, tries
):
    load = story(world).dags["ingest"].tasks["load"]
    load.retries, load.retry_delay = retries, timedelta(microseconds=1)
    world.breaks("ingest.load", error)
    world.play()
    if passes:
        world.mend()

    assert [clear("--transient --yes").status for _ in range(3)] == [0, 0, 0]

    assert sum(each.name == "ingest.load" for each in clearing.cleared) == tries
    assert (not_green(world) == set()) == (passes and bool(tries))


def test_with_nothing_to_do_it_costs_no_more_than_a_quiet_day(world, clear, airflow, standin):
    story(world).play()

    assert clear("--fixed --yes").status == 0
    assert len(airflow.requests) <= 15


@only_on_3
@pytest.mark.parametrize("flags", ["", "--wait"])
def test_the_log_has_no_confidential_name_and_no_log_text(world, clear, standin, file_bugs, flags):
    story(world).dag("private_pay").sensor("wait", "ingest.load").task("net_salaries", ["wait"])
    world.dag("summary").sensor("wait_for_wages", "private_pay.net_salaries")
    world.dag("private_tax").task("withhold_more")
    world.breaks("ingest.load")
    world.breaks("private_tax.withhold_more", "ValueError: secret_figure")
    world.play()
    public = file_bugs() and next(b for b in standin.bugs.values() if "ingest" in b.summary)
    mark_fixed(standin)
    del world.outcomes["ingest.load"]
    world.breaks("rollup.aggregate", "ValueError: secret_figure")

    results = [clear(f"{CRON} {flags}") for _ in range(3)]

    said = "".join([*(r.out + r.err for r in results), *(c.text for c in public.comments)])
    assert "wait_for_load" in said
    for secret in ("private_", "salaries", "wages", "withhold", "secret_figure"):
        assert secret not in said


SEEDS = [pytest.param(n, 2 + n % 2, marks=[pytest.mark.slow] * (n >= 2)) for n in range(200)]


@pytest.mark.parametrize(("seed", "major"), SEEDS)
class TestRandomFleets:
    @pytest.fixture
    def world(self, seed):
        world = random_world(seed, wrong_deltas=False)
        random = Random(seed)
        for dag in world.dags.values():
            if random.random() < 0.3:
                dag.max_active_runs = 2
                random.choice(
                    [t for t in dag.tasks.values() if not t.target]
                ).depends_on_past = True
        return world

    def test_kills_and_a_colleague_do_no_harm(
        self, world, clear, clearing, airflow, network, standin, file_bugs, seed
    ):
        """Nothing is cleared twice or while it runs, and nothing is left red or wedged."""
        random = Random(seed)
        world.play(4)
        name = random.choice(sorted(names(e for e in world.instances if not e.task.target)))
        world.breaks(name)
        world.play(3).play(2).play(1).mend()
        first_tries = {each: each.try_number for each in world.instances}
        file_bugs()
        mark_fixed(standin)
        harmed = set()

        def before_each_request(request):
            is_write = request.method == "PATCH" or (
                request.url.path.endswith("/clearTaskInstances")
                and not json.loads(request.content)["dry_run"]
            )
            if is_write and random.random() < trouble:
                raise KeyboardInterrupt
            busy = {e for e in world.find(name) if e.state in ("running", "success")}
            count = len(clearing.cleared)
            response = airflow.handle(request)
            harmed.update(busy.intersection(clearing.cleared[count:]))
            if is_write and random.random() < trouble:
                red = [each for each in world.find(name) if each.state == "failed"]
                world.clear(random.sample(red, min(1, len(red))))
                world.breaks(name, state="running")
                world.settle()
                world.mend()
            return response

        network["airflow"].mock(side_effect=before_each_request)
        for trouble in (0.3, 0.3, 0.3, 0, 0, 0, 0):  # noqa: B007
            clear(CRON)
            for each in world.find(name):
                if each.state == "running":
                    world.scheduler.set_state(each, "success")
            world.settle()

        assert (not_green(world), harmed) == (set(), set())
        assert not world.count_runs("queued", "running")
        assert max(Counter(clearing.cleared).values(), default=1) == 1
        assert all(each.try_number <= first_tries[each] + 1 for each in world.find(name))
