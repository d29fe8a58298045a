"""Work that thousands of task instances share, done once for each look at Airflow."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from triage.snapshot.snapshot import NotFetchedYet, Question, Snapshot

if TYPE_CHECKING:
    from triage.snapshot.deployment import Deployment

P = ParamSpec("P")
T = TypeVar("T")


class Memory:
    """Keeps results by name. Work that has asked a question is not begun again in that round."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._results: dict[Hashable, Any] = {}
        self._waits_for: dict[Hashable, Question[Any]] = {}

    def get(self, name: Hashable, work: Callable[[], T]) -> T:
        if name not in self._results:
            if name in self._waits_for and not self._snapshot.has_fetched(self._waits_for[name]):
                raise NotFetchedYet([self._waits_for[name]])
            try:
                self._results[name] = work()
            except NotFetchedYet as error:
                self._waits_for[name] = next(iter(error.questions))
                raise
        result: T = self._results[name]
        return result


@lru_cache(maxsize=1)
def memory_of(snapshot: Snapshot, *assumptions: Hashable) -> Memory:
    """Return the same Memory in every round, as long as the assumptions are the same."""
    return Memory(snapshot)


def once(
    work: Callable[Concatenate["Deployment", P], T],
) -> Callable[Concatenate["Deployment", P], T]:
    """Keep a function's results from round to round. Callers must not change a result."""

    @wraps(work)
    def remembered(deployment: "Deployment", /, *args: P.args, **kwargs: P.kwargs) -> T:
        name = (work, *args, *kwargs.items())
        return deployment.memory.get(name, lambda: work(deployment, *args, **kwargs))

    return remembered
