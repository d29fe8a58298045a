"""The picture of the path from a root to what it blocks: a tree of cards, one for each DAG."""

from collections.abc import Sequence

from triage.model import Blocked, Finding
from triage.reporting.picture.cards import fold
from triage.reporting.picture.layout import NARROW, WIDE, Picture, across, down


def pictures(finding: Finding, blocks: Sequence[Blocked]) -> dict[str, Picture]:
    """Draw the paths to these of its blocks, for each kind of screen."""
    tree = fold(finding, blocks)
    return {"wide": across(tree) or down(tree, WIDE // 2), "narrow": down(tree, NARROW)}
