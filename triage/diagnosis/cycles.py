"""Finds the nodes that can never proceed, and the cycles of waits among them, in linear time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from triage.diagnosis.steps import Junction, Node
from triage.grouping import reachable

Waits = Mapping[Node, Sequence[Node]]  # Each node with its holders.


def never_proceeding(waits: Waits, broken: Collection[Node] = ()) -> set[Node]:
    """Return what is left when all that can finish has. A holder that is not a key can finish."""
    waiters = _reversed(waits)
    # A node proceeds once this falls below one.
    weight_left = {
        node: sum(_weight(node, holder) for holder in holders if holder in waits) - _spare(node)
        for node, holders in waits.items()
    }
    stuck = set(waits)
    free = [node for node, weight in weight_left.items() if weight < 1]
    while free:
        node = free.pop()
        if node in stuck and node not in broken:
            stuck.remove(node)
            for waiter in waiters[node]:
                weight_left[waiter] -= _weight(waiter, node)
                if weight_left[waiter] < 1:
                    free.append(waiter)
    return stuck


def deadlocks_in(waits: Waits) -> Iterator[set[Node]]:
    """Yield each set of nodes that would stay stuck even if everything else finished."""
    for component in _strongly_connected(_among(waits, never_proceeding(waits))):
        stuck = never_proceeding(_among(waits, component))
        if len(stuck) == len(component):
            yield stuck
        elif stuck:
            yield from deadlocks_in(_among(waits, stuck))


def _weight(node: Node, holder: Node) -> int:
    return node.holders[holder] if isinstance(node, Junction) else 1


def _spare(node: Node) -> int:
    return node.enough - 1 if isinstance(node, Junction) else 0


def _among(waits: Waits, nodes: Collection[Node]) -> Waits:
    return {node: [holder for holder in waits[node] if holder in nodes] for node in nodes}


def _reversed(waits: Waits) -> Mapping[Node, list[Node]]:
    waiters = defaultdict(list)
    for node, holders in waits.items():
        for holder in holders:
            waiters[holder].append(node)
    return waiters


def _strongly_connected(waits: Waits) -> Iterator[set[Node]]:
    """This is Kosaraju's algorithm, with no recursion, since a chain of runs can be long."""
    finished: list[Node] = []
    left: set[Node] = set()
    path: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(waits))]
    while path:
        node, holders = path[-1]
        unseen = next((holder for holder in holders if holder not in left), None)
        if unseen is not None:
            left.add(unseen)
            path.append((unseen, iter(waits[unseen])))
        elif path.pop() and node is not None:
            finished.append(node)
    waiters = _reversed(waits)
    for start in reversed(finished):
        if start in left:
            component = set(reachable([start], lambda node: left.intersection(waiters[node])))
            left.difference_update(component)
            yield component
