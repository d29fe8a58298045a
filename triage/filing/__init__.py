"""What to tell Bugzilla: the record, matching, a bug's lifecycle, the plan, and applying it."""

from triage.filing.apply import apply_plan
from triage.filing.cleared import comment_cleared, recorded_in
from triage.filing.decisions import Decision, Status, Write
from triage.filing.known import BugSummary
from triage.filing.owners import account_for
from triage.filing.plan import Plan, plan_filing, read_and_plan
from triage.filing.reading import read_known_bugs

__all__ = [
    "BugSummary",
    "Decision",
    "Plan",
    "Status",
    "Write",
    "account_for",
    "apply_plan",
    "comment_cleared",
    "plan_filing",
    "read_and_plan",
    "read_known_bugs",
    "recorded_in",
]
