"""Every verdict and kind of finding, on the responses of real Airflow 2 and Airflow 3."""

from datetime import timedelta
from functools import cache

import pytest

from sandbox.stories import FAKE_SECRET, STORY, TROUBLE
from tests.diagnosis.harness import blocked, by_title, diagnose, recorded_runs_of, said
from tests.diagnosis.recorded import RecordedAirflow

ROOTS = [*STORY.roots, *TROUBLE.roots]


@cache
def diagnosis_of(major, scene="settled", later=timedelta(hours=7), with_bugs=False):
    airflow = RecordedAirflow(major, scene)
    recorded_runs = recorded_runs_of(diagnosis_of(major)) if with_bugs else ()
    return diagnose(airflow, recorded_runs, now=airflow.now + later)


def test_the_stories_give_exactly_their_roots(major):
    diagnosis = diagnosis_of(major)

    found = {
        (f.dag_id, f.task_id): (f.owner, f.kind, f.reason, blocked(f)) for f in diagnosis.findings
    }

    assert found == {(r.dag_id, r.task_id): (r.owner, r.kind, r.reason, r.blocks) for r in ROOTS}
    assert [each.dag_id for each in diagnosis.set_aside] == list(STORY.muted)
    assert diagnosis.complete


def test_each_cause_is_found_and_redacted(major):
    causes = {(f.dag_id, f.task_id): f.cause for f in diagnosis_of(major).findings}

    for root in ROOTS:
        assert not root.cause or root.cause in causes[root.dag_id, root.task_id].line
    assert FAKE_SECRET not in repr(causes)


def test_before_stuck_after_only_failures_are_findings(major):
    kinds = {each.kind for each in diagnosis_of(major, later=timedelta()).findings}

    assert kinds == {"failed", "run_failed", "import_error"}


def test_a_finding_has_its_context(major):
    found = by_title(diagnosis_of(major))
    load, (occurrence,) = found["ingest.load"], found["ingest.load"].occurrences

    assert load.last_success and not load.passing_again  # Its two runs ran side by side.
    assert (occurrence.try_number, occurrence.run_type, load.policy.tier) == (1, "scheduled", 1)
    assert load.notes.startswith("The vendor renames")
    assert [each.map_index for each in found["regions.copy.region"].occurrences] == [1]
    assert "execution_delta=timedelta(hours=4) would match" in said(
        found["forecast.wait_for_load"].verdict
    )
    assert "pool warehouse" in said(found["warehouse.crunch"].verdict)


def test_a_dag_whose_run_never_comes_is_overdue(major):
    found = by_title(diagnosis_of(major, later=timedelta(days=40)))

    assert (found["next_month"].kind, found["next_month"].reason) == ("overdue", "not_created")


@pytest.mark.parametrize("with_bugs", [True, False])
def test_clearing_the_root_by_hand_leaves_one_finding(major, with_bugs):
    before = by_title(diagnosis_of(major))

    after = by_title(diagnosis_of(major, "root cleared by hand", with_bugs=with_bugs))

    assert after.keys() == before.keys()
    assert after["ingest.load"].kind == "needs_clearing"
    assert {each.dag_id for each in after["ingest.load"].blocks} == {"rollup", "dashboard"}


def test_a_stopped_scheduler_takes_what_only_waits_for_it(major):
    found = by_title(diagnosis_of(major, "scheduler stopped", later=timedelta(days=6)))

    assert (found["scheduler"].kind, found["scheduler"].reason) == ("platform", "scheduler_stopped")
    assert {"warehouse.vacuum", "flaky.fetch", "serial"} <= blocked(found["scheduler"])
    assert found["forecast.wait_for_load"].reason == "no_such_run"
