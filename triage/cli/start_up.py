"""Keeps start-up short. Most of a small job's time is Python loading its modules."""

import atexit
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from threading import Thread


def collect_garbage_rarely() -> None:
    """Importing makes many objects and little garbage, and at exit none is worth collecting."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


@contextmanager
def warming_up(more: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Load the log rules, and whatever `more` loads, while the block waits for Airflow."""

    def load() -> None:
        with suppress(Exception):  # It fails again where it is needed, and is reported there.
            import_module("triage.logs")
            import_module("jinja2")
            more()

    background = Thread(target=load)
    background.start()
    try:
        yield
    finally:
        background.join()
