"""A fake Airflow as a deployment presents it, with whatever stands in front of it."""

import httpx
import respx

from tests.fake_airflow import FakeAirflow, World
from triage.airflow.connect import connect
from triage.settings import Settings

ROOT = "http://airflow.example.com"


class FrontDoor:
    """`guard` may answer a request in Airflow's place. `seen` has every request, as it was sent."""

    def __init__(self, major, guard=lambda request: None, sub_path=""):
        self.airflow = FakeAirflow(World(), major)
        self.airflow.world.dag("ingest")
        self.guard = guard
        self.seen = []
        self._sub_path = sub_path

    def connect(self, **settings):
        site = Settings(airflow={"url": ROOT + self._sub_path, **settings})
        respx.route(name="front door").mock(side_effect=self._handle)
        return connect(site)

    def _handle(self, request):
        self.seen.append(request)
        if response := self.guard(request):
            return response
        if not request.url.path.startswith(self._sub_path):
            return httpx.Response(404)
        inner = request.url.copy_with(path=request.url.path.removeprefix(self._sub_path))
        return self.airflow.handle(
            httpx.Request(request.method, inner, headers=request.headers, content=request.content)
        )


def redirect(to):
    return httpx.Response(302, headers={"Location": to})
