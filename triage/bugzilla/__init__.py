"""Talks to Bugzilla. The only code that knows stock Bugzilla from Mozilla's (BMO)."""

from triage.bugzilla import queries
from triage.bugzilla.api import Code, Refusal
from triage.bugzilla.bugs import (
    LONGEST_COMMENT,
    LONGEST_SUMMARY,
    Bug,
    Change,
    Comment,
    NewBug,
    Notify,
    Update,
)
from triage.bugzilla.client import Bugzilla, connect, connect_to_read

__all__ = [
    "LONGEST_COMMENT",
    "LONGEST_SUMMARY",
    "Bug",
    "Bugzilla",
    "Change",
    "Code",
    "Comment",
    "NewBug",
    "Notify",
    "Refusal",
    "Update",
    "connect",
    "connect_to_read",
    "queries",
]
