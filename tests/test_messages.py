"""A message that is said only on a rare day must not be the one that has no wording."""

import re
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def test_every_message_in_the_source_has_its_wording():
    worded = {
        f"{path.stem}.{name}"
        for path in (CHECKOUT / "templates/messages").glob("*.toml")
        for name in tomllib.loads(path.read_text())
    }
    source = "\n".join(path.read_text() for path in (CHECKOUT / "triage").rglob("*.py"))
    used = set(re.findall(r'\bMessage\(\s*"(\w+\.\w+)"', source))
    used |= {f"verdict.{name}" for name in re.findall(r'\bverdict\(\s*"(\w+)"', source)}

    assert used and used <= worded
