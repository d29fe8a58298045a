"""The linear search for deadlocks agrees with simply playing the waits out."""

from random import Random

import pytest

from triage.diagnosis.cycles import deadlocks_in, never_proceeding
from triage.diagnosis.steps import Junction
from triage.model import Subject


def random_waits(seed):
    random = Random(seed)
    plain = [Subject("schedule", f"dag{number}") for number in range(random.randint(1, 12))]
    slots = []
    for number in range(random.randint(0, 3)):
        holders = random.sample(plain, random.randint(0, min(3, len(plain))))
        weights = {holder: random.randint(1, 2) for holder in holders}
        slots.append(Junction(number, weights, enough=random.randint(1, 4)))
    nodes = plain + slots
    waits = {node: random.sample(nodes, min(len(nodes), random.randint(0, 2))) for node in plain}
    return waits | {node: list(node.holders) for node in slots}, random.sample(plain, seed % 2)


def played_out(waits, stuck, broken=()):
    """Return what is left of `stuck` when no more of it can go on."""

    def can_go_on(node):
        holders = [holder for holder in waits[node] if holder in stuck]
        if isinstance(node, Junction):
            return sum(node.holders[holder] for holder in holders) < node.enough
        return not holders and node not in broken

    stuck = set(stuck)
    while free := set(filter(can_go_on, stuck)):
        stuck -= free
    return stuck


@pytest.mark.parametrize("hundreds", range(5))
def test_each_deadlock_holds_by_itself_and_breaking_them_all_frees_everything(hundreds):
    for seed in range(100 * hundreds, 100 * hundreds + 100):
        waits, broken = random_waits(seed)

        deadlocks = list(deadlocks_in(waits))

        assert never_proceeding(waits, broken) == played_out(waits, waits, broken)
        assert all(cycle and played_out(waits, cycle) == cycle for cycle in deadlocks)
        assert not played_out(waits, set(waits).difference(*deadlocks))
