"""A large fleet of DAGs and what happens to it on a given day, as data. No Airflow is needed."""

from sandbox.fleet.days import DAYS, Day, day_named, play
from sandbox.fleet.frequent import failing_for_a_week, frequent_fleet
from sandbox.fleet.generator import generate
from sandbox.fleet.model import Dag, Fleet, Key, Task
from sandbox.fleet.topology import from_topology

__all__ = [
    "DAYS",
    "Dag",
    "Day",
    "Fleet",
    "Key",
    "Task",
    "day_named",
    "failing_for_a_week",
    "frequent_fleet",
    "from_topology",
    "generate",
    "play",
]
