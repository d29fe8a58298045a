"""The in-memory Airflow answers as real ones did. `python -m sandbox.record` renews their side."""

import json
from collections import defaultdict
from datetime import date
from pathlib import Path

from tests.fake_airflow.twin import differences


def test_it_answers_as_a_real_airflow_did(major):
    recording = Path(__file__).parents[1] / "recordings" / f"twin{major}.jsonl"
    scenes = defaultdict(dict)
    for line in map(json.loads, recording.read_text().splitlines()):
        scenes[line["scene"]][line["path"]] = line["body"]

    assert differences(scenes, major, date.fromisoformat(line["day"])) == []
