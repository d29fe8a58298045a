"""The examples, reference and manifests that ship beside the code agree with it."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from tools.settings_reference import generated_files
from triage.settings import Settings
from triage.settings.sources import load_settings

CHECKOUT = Path(__file__).parents[2]


def test_the_reference_and_the_schema_are_current():
    for path, text in generated_files().items():
        assert (CHECKOUT / path).read_text() == text, "run `make docs`"


def test_the_checkouts_own_file_changes_nothing():
    """Whoever runs the command in the checkout reads it."""
    assert load_settings(CHECKOUT / "triage.yaml").model_dump() == Settings().model_dump()


def test_the_checkouts_own_file_is_valid_with_its_lines_turned_on(tmp_path):
    _, _, example = (CHECKOUT / "triage.yaml").read_text().partition("\n\n")
    (tmp_path / "on.yaml").write_text(re.sub("(?m)^# ", "", example))

    assert len(load_settings(tmp_path / "on.yaml").rules) == 4


@pytest.mark.parametrize("path", ["docs/examples/mozilla.yaml", "k8s/overlays/example/triage.yaml"])
def test_an_example_is_valid(path):
    assert load_settings(CHECKOUT / path).bugzilla.component == "General"


@pytest.mark.parametrize("page", ["how-to/mute", "how-to/roll-out", "reference/rules"])
def test_the_rules_on_a_page_are_valid(page, tmp_path):
    blocks = re.findall(r"(?s)```yaml\n(rules:.*?)```", (CHECKOUT / f"docs/{page}.md").read_text())

    assert blocks
    for block in blocks:
        (tmp_path / "block.yaml").write_text(block)
        assert load_settings(tmp_path / "block.yaml").rules


def test_kubernetes_lets_the_job_reach_its_own_deadlines():
    """It has one for each of its three stages, and reports what it has when one passes."""
    job = yaml.safe_load((CHECKOUT / "k8s/base/cronjob.yaml").read_text())["spec"]["jobTemplate"]
    settings = load_settings(CHECKOUT / "k8s/overlays/example/triage.yaml")

    assert timedelta(seconds=job["spec"]["activeDeadlineSeconds"]) > 3 * settings.deadline
