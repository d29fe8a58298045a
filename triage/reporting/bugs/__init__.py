"""The words of bugs and comments."""

from triage.filing.writing import Writer as BugWording

__all__ = ["BugWording"]
