"""`triage clear --fixed` and `--transient`: the clear that a CronJob can run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from triage import filing
from triage.airflow.clearing import abilities_of
from triage.clearing.plan import ClearPlan, make_plan
from triage.clearing.result import ClearResult
from triage.clearing.starts import AllRoots
from triage.clearing.unattended import Choice, Fix, Wanted, choose
from triage.cli import console
from triage.cli.clear_job import ClearJob, cleared_for, how_it_ended
from triage.diagnosis.diagnose import diagnose
from triage.errors import UsageError
from triage.filing.cleared import Cleared, is_finished, was_tried
from triage.filing.confidentiality import Confidentiality
from triage.filing.known import KnownBug, KnownBugs, runs_recorded_by
from triage.filing.namesakes import is_newcomer
from triage.filing.watching import WITH_RUNS
from triage.grouping import grouped
from triage.model import Message, Subject
from triage.reporting.bugs import BugWording
from triage.reporting.selection import Selection
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.questions import AllDags


@dataclass(kw_only=True)
class UnattendedJob(ClearJob):
    fixed: bool
    transient: bool
    time_to_deploy: timedelta
    selection: Selection
    is_public: bool  # Its output goes to a cluster's log.
    _known: KnownBugs | None = None
    _choice: Choice = field(default_factory=Choice)

    def plan(self) -> ClearResult:
        settings, kinds = self.settings, {"fixed": self.fixed, "transient": self.transient}
        self.title = f"What is {' or '.join(name for name, is_on in kinds.items() if is_on)}"
        self._censor(Confidentiality(settings=settings))
        if self.tracker:
            self.tracker.http.restart_deadline()
            self._known = filing.read_known_bugs(self.tracker, settings, datetime.now(UTC))
            if is_newcomer(self._known):
                raise UsageError("another Airflow has filed bugs under this name; set airflow.name")
        fixes = self._fixes()
        live = {s for bug in self._bugs.values() if bug.bug.is_open for s in bug.outstanding}
        live.update(subject for fix in fixes for subject in fix.since)
        recorded = [
            r for r in (self._known.recorded_runs if self._known else ()) if r.subject in live
        ]
        fetcher = self._fetcher()
        dags = fetcher.evaluate(lambda seen: seen.ask(AllDags()))
        # Until it is known which DAGs are confidential, any may be.
        self._censor(Confidentiality([*dags, *(s.name for s in live)], settings=settings))
        self.selection.check(dags, recorded)
        diagnosed = self._diagnose(fetcher, recorded)
        wanted = Wanted(
            fixes=fixes if self.fixed else None,
            transient=self.transient,
            time_to_deploy=self.time_to_deploy,
            max_runs=self.request.max_runs,
            selected=self.selection.includes,
        )
        self._choice = fetcher.evaluate(lambda _: choose(diagnosed, wanted))
        plan, refusals = self._plan_what_can_move(fetcher, diagnosed)
        self._learn_secrets(fetcher, diagnosed, plan)
        self._censor(self.confidentiality)
        return ClearResult(plan=plan, news=tuple(self._choice.news), errors=tuple(refusals))

    def _plan_what_can_move(
        self, fetcher: Fetcher, diagnosed: AllRoots
    ) -> tuple[ClearPlan, list[Message]]:
        """A DAG that a clear would wedge is left out, so that it holds up no other."""
        starts, request, abilities = self._choice.starts, self.request, abilities_of(self.airflow)
        plan = fetcher.evaluate(lambda _: make_plan(diagnosed, starts, request, abilities))
        if not (refusals := list(plan.refusals)):
            return plan, []
        wedged = tuple(f"{refusal.fields['dag_id']}" for refusal in refusals)
        request = replace(request, exclude=request.exclude + wedged)
        plan = fetcher.evaluate(lambda _: make_plan(diagnosed, starts, request, abilities))
        return replace(plan, refusals=()), refusals

    @property
    def _bugs(self) -> Mapping[int, KnownBug]:
        return self._known.bugs if self._known else {}

    def _fixes(self) -> list[Fix]:
        fixes = []
        for bug in self._known.fixed if self._known and self.fixed else ():
            assert self._known and bug.fixed_at
            subjects = (s for s in self._known.watched[bug.id] if s.scope in WITH_RUNS)
            entries = (
                e
                for s in subjects
                if s in bug.outstanding
                for e in bug.outstanding[s].since_recovery
            )
            since = {runs.subject: runs.first for runs in runs_recorded_by(entries)}
            if since and not is_finished(bug):
                fixes.append(Fix(bug=bug.id, at=bug.fixed_at, since=since))
        return fixes

    def _censor(self, confidentiality: Confidentiality) -> None:
        if self.is_public:
            console.censor_log(confidentiality.scrub)

    def tell_bugs(self, result: ClearResult) -> ClearResult:
        if not (result.went_ahead and self._known):
            return result
        choice, ending = self._choice, how_it_ended(result)
        for bug_id, subjects in grouped(choice.notes, self._bug_of).items():
            if bug_id and (instances := cleared_for(result, subjects)):
                notes = [*dict.fromkeys(choice.notes[subject] for subject in subjects)]
                notes += [] if ending.name == "ended_unseen" else [ending]
                cleared = Cleared(
                    instances=instances, notes=notes, fixed_at=self._bugs[bug_id].fixed_at
                )
                result = self._comment(result, bug_id, cleared)
        for fix in self._fixes():
            if was_tried(self._bugs[fix.bug]) and self._is_green(fix, result):
                done = Cleared(
                    notes=[Message("clear.note_done")], fixed_at=fix.at, is_finished=True
                )
                result = self._comment(result, fix.bug, done)
        return self._reopen(result) if choice.failed_again else result

    def _bug_of(self, subject: Subject) -> int | None:
        """Return the bot's bug that is open or FIXED, and still waits for this to recover."""
        about = self._known.about(subject) if self._known else []
        waiting = (b for b in about if subject in b.outstanding and (b.bug.is_open or b.fixed_at))
        latest = max(waiting, key=lambda bug: bug.histories[subject].told, default=None)
        return latest.id if latest else None

    def _is_green(self, fix: Fix, result: ClearResult) -> bool:
        plan, tasks = result.plan, {(subject.name, subject.task_id) for subject in fix.since}
        below = plan.below(key for key in plan.starts if key.task in tasks)
        is_left = any(d.why != "up_to_date" for key, d in plan.decisions.items() if key in below)
        return self._choice.proven >= fix.since.keys() and not is_left and not result.problems

    def _reopen(self, result: ClearResult) -> ClearResult:
        """Do for the fixes that failed what the next `triage run` would do."""
        assert self.tracker and self._known
        known, failed, wording = self._known, self._choice.failed_again, BugWording(self.settings)
        diagnosis = self._fetcher().evaluate(
            lambda seen: diagnose(seen, self.settings, known.recorded_runs, known.wontfix)
        )
        self._censor(Confidentiality.of(diagnosis, self.settings))
        dag_ids = {subject.name for subject in failed}
        plan = filing.read_and_plan(
            self.tracker,
            diagnosis,
            known,
            self.settings,
            wording,
            lambda dag_id, _: dag_id in dag_ids,
        )
        about = tuple(w for w in plan.writes if any(e.subject in failed for e in w.record.entries))
        done = filing.apply_plan(replace(plan, writes=about), self.tracker, wording)
        news = (
            Message("clear.reopened", bug=write.known.id)
            if write.known
            else Message("clear.filed_anew")
            for write in done.writes
        )
        return replace(result, news=(*result.news, *news), errors=(*result.errors, *done.problems))
