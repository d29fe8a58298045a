"""The way for another module to add routes, row fields and scheduler behaviour to a world."""


class Extension:
    """Subclass it, override what you need, and make one: it adds itself to the world."""

    def __init__(self, world):
        self.world = world
        world.extensions.append(self)

    def routes(self, airflow):
        """Return routes like `FakeAirflow.routes`, over which they win."""
        return {}

    def fields(self, kind, subject, major):
        """Return fields for the row of a `dag`, `details`, `task`, `run` or `instance`."""
        return {}

    def may_start(self, subject):
        """Return False to hold a queued DagRun, or a TaskInstance whose parents are done."""
        return True

    def state_changed(self, subject):
        """The scheduler has changed the state of a DagRun or a TaskInstance."""

    def step(self):
        """Do a share of each scheduler loop. Return True if anything changed."""
        return False
