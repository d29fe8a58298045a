"""Works out a look-up once, where a thousand map indexes or runs would each repeat it."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from triage.snapshot.deployment import Deployment

A = TypeVar("A")
Arguments = TypeVarTuple("Arguments")


def remembered(
    look_up: Callable[[Deployment, *Arguments], A],
) -> Callable[[Deployment, *Arguments], A]:
    """Keep each answer as long as its Deployment lives. Callers must not change an answer."""
    by_deployment: WeakKeyDictionary[Deployment, dict[Hashable, A]] = WeakKeyDictionary()

    @wraps(look_up)
    def once(deployment: Deployment, /, *arguments: *Arguments) -> A:
        answers = by_deployment.setdefault(deployment, {})
        if arguments not in answers:
            answers[arguments] = look_up(deployment, *arguments)
        return answers[arguments]

    return once
