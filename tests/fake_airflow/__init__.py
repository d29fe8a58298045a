"""An Airflow in memory, with a small scheduler, behind the API of either version.

    world = World()
    ingest = world.dag("ingest", owner="ada@example.com", hour=1, tags=["impact/tier_1"])
    ingest.task("load", retries=2, pool="warehouse", templated={"image": "etl:1"})
    ingest.task("publish", after=["load"])
    world.dag("rollup", hour=2).sensor("wait", "ingest.load")  # The delta is right by default.
    world.pools["warehouse"] = 1
    world.breaks("ingest.load")
    world.play(days_ago=1)  # A day's runs of every DAG, as far as they get.

    world.mend()
    ingest.deploy(bundle_version="4f2a")
    world.clear(world.find("ingest.load"))
    world.trigger("ingest", note="A test", conf={"rows": 1})
    world.settle()

    airflow = FakeAirflow(world, major=3)  # `airflow.handle` answers an httpx.Request.

`dags.py` lists what can be set on a DAG, task, run or instance. `story()` is a ready-made world,
and `random_world(seed)` a random one. The fixtures in `tests/conftest.py` put a FakeAirflow and
the Bugzilla stand-in behind the command line.

**Time.** `play` fills in past days. `world.advance(duration)` moves `world.now` on instead: runs
start as their schedules say, retries come due and sensors time out. The commands read the real
time, so start from `World(now=some_days_ago)` and advance to it, or pass `now=world.now`.

**Adding to it.** A module of its own subclasses `Extension`, for routes, row fields and scheduler
behaviour:

    class Approvals(Extension):
        def routes(self, airflow):
            return {"GET /hitlDetails": lambda asked: airflow.page("details", [], asked, dict)}

        def state_changed(self, subject): ...

    Approvals(world)

**How true it is.** `twin.py` plays one story through it and through real Airflow 2 and 3, and
compares every field of their answers: with recordings in `make test`, and live in `make e2e`.
"""

from tests.fake_airflow.api import PASSWORD, URL, USERNAME, FakeAirflow, Refusal
from tests.fake_airflow.extension import Extension
from tests.fake_airflow.world import World
from tests.fake_airflow.worlds import fleet_world, random_world, story

__all__ = [
    "PASSWORD",
    "URL",
    "USERNAME",
    "Extension",
    "FakeAirflow",
    "Refusal",
    "World",
    "fleet_world",
    "random_world",
    "story",
]
