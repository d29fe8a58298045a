"""What to tell Bugzilla: matching, the record, the plan, and carrying it out."""

from triage.filing.apply import apply_plan
from triage.filing.cleared import comment_cleared, recorded_in
from triage.filing.confidentiality import scrub
from triage.filing.known import KnownBugs
from triage.filing.outcome import Action, BugSummary, Decision, Status, Write
from triage.filing.owners import account_for
from triage.filing.planner import Plan, plan_filing
from triage.filing.reading import prepare, read_known_bugs
from triage.filing.situation import Selected, everything

__all__ = [
    "Action",
    "BugSummary",
    "Decision",
    "KnownBugs",
    "Plan",
    "Selected",
    "Status",
    "Write",
    "account_for",
    "apply_plan",
    "comment_cleared",
    "everything",
    "plan_filing",
    "prepare",
    "read_known_bugs",
    "recorded_in",
    "scrub",
]
