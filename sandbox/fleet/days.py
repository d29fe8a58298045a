"""Play one day: which instances end up red, and which root each is red because of."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random

from sandbox.fleet.model import Fleet, Key

DAYS = ("quiet", "ordinary", "outage", "week")
ORDINARY_ROOTS = 10
ORDINARY_REACH = 30  # A failure that turns more instances red is no ordinary one.


@dataclass(frozen=True, kw_only=True)
class Day:
    states: Mapping[Key, str]  # Of every task: success, failed or upstream_failed.
    roots: Mapping[Key, frozenset[Key]]  # The tasks that each blocks. Markers do not count.
    days_running: int = 1  # For how many days every run has ended like this.

    @property
    def red(self) -> list[Key]:
        return [key for key, state in self.states.items() if state != "success"]


def play(fleet: Fleet, failures: Collection[Key]) -> Day:
    """The day on which `failures` fail if they get to run. A sensor fails with its target."""
    states = {}
    causes: dict[Key, set[Key]] = defaultdict(set)
    for key in fleet.order:
        awaited = fleet.awaited(key)
        if inherited := {root for parent in fleet.upstream(key) for root in causes[parent]}:
            states[key], causes[key] = "upstream_failed", inherited
        elif awaited and causes[awaited]:
            states[key], causes[key] = "failed", causes[awaited]
        elif key in failures:
            states[key], causes[key] = "failed", {key}
        else:
            states[key] = "success"
    blocked = [key for key in fleet.order if causes[key] and fleet.tasks[key].kind != "marker"]
    roots = {
        root: frozenset(key for key in blocked if key != root and root in causes[key])
        for root in sorted(failures)
        if root in causes[root]
    }
    return Day(states=states, roots=roots)


def day_named(fleet: Fleet, name: str, seed: int = 0) -> Day:
    """One of `DAYS`. On an outage, the task with the widest reach fails; `week` is its 7th day."""
    if name == "quiet":
        return play(fleet, ())
    if name == "week":
        return replace(day_named(fleet, "outage"), days_running=7)
    reach = _Reach(fleet)
    candidates = [key for key in fleet.tasks if _is_filed_plainly(fleet, key)]
    if name == "outage":
        # Whatever has the widest reach has no work upstream of it.
        firsts = [key for key in candidates if not fleet.needs(key)]
        return play(fleet, [max(firsts, key=lambda key: len(reach.of(key)))])
    Random(seed).shuffle(candidates)
    return play(fleet, list(_unrelated(candidates, reach))[:ORDINARY_ROOTS])


class _Reach:
    def __init__(self, fleet: Fleet) -> None:
        self._dependents: dict[Key, list[Key]] = defaultdict(list)
        for key in fleet.tasks:
            for need in fleet.needs(key):
                self._dependents[need].append(key)

    def of(self, root: Key) -> set[Key]:
        """The root and everything that turns red with it."""
        reached, frontier = {root}, {root}
        while frontier := {after for key in frontier for after in self._dependents[key]} - reached:
            reached |= frontier
        return reached


def _is_filed_plainly(fleet: Fleet, key: Key) -> bool:
    """Whether a failure here is ordinary work in a DAG that no default rule treats specially."""
    return (
        fleet.tasks[key].kind == "work"
        and not key.dag_id.startswith("private_")
        and not any(tag.startswith("triage/") for tag in fleet.dags[key.dag_id].tags)
    )


def _unrelated(candidates: list[Key], reach: _Reach) -> Iterator[Key]:
    """Small failures, no two of which touch the same DAG."""
    touched: set[str] = set()
    for key in candidates:
        if key.dag_id in touched:
            continue
        reached = reach.of(key)
        dag_ids = {each.dag_id for each in reached}
        if len(reached) <= ORDINARY_REACH and not dag_ids & touched:
            touched |= dag_ids
            yield key
