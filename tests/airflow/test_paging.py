"""Lists that change while they are read."""

from random import Random

import pytest

from triage.airflow.paging import collect
from triage.errors import ServerError


@pytest.mark.parametrize("total", [0, 1, 99, 100, 101, 199, 200, 1000])
def test_a_quiet_list_is_read_whole_in_few_pages(total):
    offsets = []

    def page_at(offset):
        offsets.append(offset)
        return range(total)[offset : offset + 100], total

    assert collect("rows", page_at, int) == list(range(total))
    assert len(offsets) <= total // 99 + 1


@pytest.mark.parametrize("seed", range(50))
def test_no_row_that_stays_is_lost_when_others_come_and_go(seed):
    random = Random(seed)
    rows = set(random.sample(range(10_000), 700))
    stayed = set(rows)

    def page_at(offset):
        page = sorted(rows)[offset : offset + 100], len(rows)
        gone = set(random.sample(sorted(rows), random.randint(0, 30)))
        stayed.difference_update(gone)
        rows.difference_update(gone)
        rows.update(random.sample(range(10_000), random.randint(0, 30)))
        return page

    found = collect("rows", page_at, int)

    assert stayed <= set(found)
    assert len(found) == len(set(found))


def test_an_unordered_list_is_read_again_until_it_is_whole():
    """Airflow 2 moves a row to the end when it is updated."""
    rows = list(range(250))

    def page_at(offset):
        page = rows[offset : offset + 100]
        if 0 in page and rows[-1] == 249:
            rows.insert(5, rows.pop())
        return page, len(rows)

    assert sorted(collect("rows", page_at, int, ordered=False)) == list(range(250))


def test_a_list_that_never_adds_up_is_an_error():
    with pytest.raises(ServerError, match="kept changing"):
        collect("rows", lambda offset: ([1, 2], 5), int, ordered=False)
