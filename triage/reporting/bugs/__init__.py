"""The words of bugs and comments."""

from triage.reporting.bugs.wording import BugWording

__all__ = ["BugWording"]
