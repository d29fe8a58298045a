"""What the twin story cannot show of the in-memory Airflow: time passing, and extensions."""

from datetime import UTC, datetime, timedelta

import httpx

from tests.fake_airflow import URL, Extension, FakeAirflow, World

HOUR = timedelta(hours=1)
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def test_runs_start_as_their_intervals_end():
    world = World(now=NOON)
    world.dag("often", schedule="0 */2 * * *").task("work")

    world.advance(7 * HOUR)

    runs = list(world.runs.values())
    assert [(run.logical_date.hour, run.start.hour) for run in runs] == [
        (12, 14),
        (14, 16),
        (16, 18),
    ]


def test_a_retry_waits_for_its_delay():
    world = World(now=NOON)
    world.dag("job", schedule=None).task("work", retries=1, retry_delay=2 * HOUR)
    world.breaks("job.work")
    (work,) = world.trigger("job").instances

    assert (world.advance(HOUR) and work.state, work.try_number) == ("up_for_retry", 1)
    assert (world.advance(2 * HOUR) and work.state, work.try_number) == ("failed", 2)


def test_a_freed_slot_goes_to_the_task_and_the_run_that_waited():
    world = World()
    world.pools["default_pool"] = 1
    world.dag("job", max_active_runs=1).task("hog").task("other")
    world.breaks("job.hog", state="running")
    world.play(2).play(1)
    assert [each.state for each in world.instances] == ["running", "scheduled", None, None]

    world.mend()
    world.scheduler.set_state(world.instances[0], "success")
    world.settle()

    assert [run.state for run in world.runs.values()] == ["success", "success"]


def test_an_extension_adds_routes_fields_and_behaviour():
    class Gate(Extension):
        def routes(self, airflow):
            return {"GET /assets": lambda _: {"assets": ["orders"]}}

        def fields(self, kind, subject, major):
            return {"gated": subject.dag_id} if kind == "details" else {}

        def may_start(self, subject):
            return getattr(subject, "name", None) != "job.second"

    world = World()
    world.dag("job").task("first").task("second")
    airflow = FakeAirflow(world)
    Gate(world)

    def get(path):
        login = {"Authorization": f"Bearer {airflow.token}"}
        return airflow.handle(httpx.Request("GET", f"{URL}/api/v2{path}", headers=login)).json()

    assert [each.state for each in world.play().instances] == ["success", None]
    assert (get("/assets"), get("/dags/job/details")["gated"]) == ({"assets": ["orders"]}, "job")
