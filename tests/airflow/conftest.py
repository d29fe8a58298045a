import pytest
import respx


@pytest.fixture(autouse=True)
def _front_door():
    """Turn on the router to which a `FrontDoor` adds its route. Only loopback gets past it."""
    with respx.mock:
        respx.route(host="127.0.0.1").pass_through()
        yield
