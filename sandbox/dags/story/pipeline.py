"""One failure, `ingest.load`, that reaches four more DAGs, and one sensor that it does not."""

from pathlib import Path

from operators import DAG, Asset
from samples import DAY, FAIL_WITH_TARGET, daily, is_last_day, marker, sensor, work

# Beside the DAG, so that in a git bundle the fix belongs to a commit.
SWITCH = Path(__file__).with_name("fixed")
SIGN_UPS = Asset("s3://lake/sign-ups")

INGEST_DOC = """
Loads the day's sign-ups from the vendor's feed.

## Triage notes

The vendor renames columns without warning. Every day must be loaded, and re-running is safe.
"""


def load(logical_date):
    row = {"country_code": "NZ"} if is_last_day(logical_date) else {"country": "NZ"}
    if SWITCH.exists():
        row.setdefault("country", row.get("country_code"))
    print(f"Loaded a sign-up from {row['country']}")


with daily(
    "ingest", owner="ada@example.com", hour=1, runs=2, tags=["impact/tier_2"], doc_md=INGEST_DOC
):
    (
        work("extract")
        >> work("load", load)
        >> [
            work("publish", outlets=[SIGN_UPS]),
            marker("rollup", "wait_for_load", hours=1),
        ]
    )

with daily("rollup", owner="bo@example.com", hour=2, tags=["impact/tier_2"]):
    (
        sensor("wait_for_load", "ingest", "load", hours=1, **FAIL_WITH_TARGET)
        >> work("aggregate")
        >> marker("dashboard", "wait_for_aggregate", hours=1)
    )

with daily("dashboard", owner="cy@example.com", hour=3, tags=["impact/tier_1"]):
    waiting = sensor("wait_for_aggregate", "rollup", "aggregate", hours=1, **FAIL_WITH_TARGET)
    waiting >> work("refresh")

# No marker points here, and with no failed_states the sensor never turns red.
with daily("export", owner="di@example.com", hour=4, tags=["impact/tier_3"]):
    sensor("wait_for_publish", "ingest", "publish", hours=3, poke_interval=30) >> work("upload")

# Nothing here turns red or waits: with no update of its asset, it just has no new run.
with DAG(
    "newsletter",
    schedule=[SIGN_UPS],
    start_date=DAY,
    tags=["impact/tier_3"],
    default_args={"owner": "bo@example.com"},
):
    work("send")

# ingest runs four hours earlier, not three.
with daily("forecast", owner="cy@example.com", hour=5, tags=["impact/tier_3"]):
    sensor("wait_for_load", "ingest", "load", hours=3) >> work("predict")
