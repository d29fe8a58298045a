"""One round of `triage clear`: from what was asked for to a plan, and from its result to bugs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from getpass import getuser

from triage import filing
from triage.airflow.clearing import abilities_of
from triage.airflow.client import Airflow
from triage.airflow.facts import RunKey
from triage.bugzilla import Bugzilla
from triage.clearing.plan import ClearPlan, make_plan
from triage.clearing.request import LATEST, ClearRequest
from triage.clearing.result import ClearResult
from triage.clearing.series import older_runs
from triage.clearing.starts import AllRoots, find_all_roots, starts_of
from triage.diagnosis.confidential import confidential_dags, confidential_tasks, is_confidential_dag
from triage.diagnosis.incident_members import incident_members
from triage.errors import LimitError, ServerError, TriageError, UsageError
from triage.filing.cleared import Cleared
from triage.filing.confidentiality import Confidentiality
from triage.model import Message, RecordedRuns, Subject
from triage.reporting.bugs import BugWording
from triage.settings import Settings
from triage.snapshot.deployment import Deployment
from triage.snapshot.fetcher import Fetcher
from triage.snapshot.names import find_run, find_task, other_host
from triage.snapshot.snapshot import for_each


@dataclass(kw_only=True)
class ClearJob:
    """Each subclass is one way to say what to clear."""

    airflow: Airflow
    tracker: Bugzilla | None
    settings: Settings
    request: ClearRequest
    title: str = ""
    confidentiality: Confidentiality = field(default_factory=Confidentiality)

    def plan(self) -> ClearResult:
        """Take a fresh look, and return the plan as a result in which nothing is done yet."""
        raise NotImplementedError

    def tell_bugs(self, result: ClearResult) -> ClearResult:
        return result

    def _fetcher(self) -> Fetcher:
        self.airflow.http.restart_deadline()
        return Fetcher(self.airflow, self.settings)

    def _diagnose(self, fetcher: Fetcher, recorded: Sequence[RecordedRuns]) -> AllRoots:
        self.airflow.http.restart_deadline()
        return fetcher.evaluate(
            lambda seen: find_all_roots(Deployment(seen, self.settings, recorded))
        )

    def _plan_for(
        self,
        fetcher: Fetcher,
        diagnosed: AllRoots,
        request: ClearRequest,
        warnings: Sequence[Message] = (),
    ) -> ClearPlan:
        starts, passed_over = fetcher.evaluate(lambda _: starts_of(diagnosed, request))
        abilities, said = abilities_of(self.airflow), [*warnings, *passed_over]
        return fetcher.evaluate(lambda _: make_plan(diagnosed, starts, request, abilities, said))

    def _plan_whole_series(
        self,
        fetcher: Fetcher,
        subjects: Sequence[Subject],
        recorded: Sequence[RecordedRuns] = (),
        warnings: Sequence[Message] = (),
    ) -> ClearPlan:
        deployment = Deployment(fetcher.snapshot, self.settings)
        found = fetcher.evaluate(
            lambda _: for_each(subjects, lambda s: older_runs(deployment, s, recorded))
        )
        diagnosed = self._diagnose(fetcher, [*recorded, *(r for runs, _ in found for r in runs)])
        request = replace(self.request, subjects=tuple(subjects))
        return self._plan_for(
            fetcher, diagnosed, request, [*warnings, *(w for _, ws in found for w in ws)]
        )

    def _learn_secrets(self, fetcher: Fetcher, diagnosed: AllRoots, plan: ClearPlan) -> None:
        graph, deployment = diagnosed.graph, diagnosed.graph.deployment
        keys = [*plan.decisions, *(ti.key for ti in plan.undated_sensors)]
        dag_ids = {key.dag_id for key in keys}
        hidden = fetcher.evaluate(
            lambda _: (
                confidential_dags(graph, deployment.recorded_runs)
                | {dag_id for dag_id in dag_ids if is_confidential_dag(deployment, dag_id)}
            )
        )
        tasks = fetcher.evaluate(lambda _: confidential_tasks(graph, keys))
        public = {key.task_id for key in keys if key.dag_id not in hidden and key.task not in tasks}
        details = {key.task_id for key in keys} - public
        self.confidentiality = Confidentiality(
            hidden, details, dag_ids - hidden, tasks=tasks, settings=self.settings
        )

    def _comment(self, result: ClearResult, bug: int, cleared: Cleared) -> ClearResult:
        assert self.tracker
        settings, wording = self.settings, BugWording(self.settings)
        try:
            told = filing.comment_cleared(
                self.tracker, bug, cleared, self.confidentiality, settings, wording
            )
        except TriageError as error:
            return result.with_error(Message("clear.no_comment", bug=bug, error=str(error)))
        return replace(result, commented_on=(*result.commented_on, bug)) if told else result


@dataclass(kw_only=True)
class TaskJob(ClearJob):
    """`triage clear DAG TASK`, or a pasted link."""

    dag: str
    task: str | None
    asks_first: bool

    def plan(self) -> ClearResult:
        fetcher, request, warnings = self._fetcher(), self.request, []
        if host := other_host(self.dag, self.airflow.links):
            if not self.asks_first:
                raise UsageError(
                    f"that link is to {host}, which is not this Airflow; "
                    "leave out --yes, or name the DAG and the task"
                )
            warnings.append(Message("clear.other_host", host=host))
        subject = Subject(
            "task", *fetcher.evaluate(lambda seen: find_task(seen, self.dag, self.task))
        )
        self.title, request = subject.title, replace(request, subjects=(subject,))
        if request.chosen:
            return ClearResult(
                plan=self._plan_for(fetcher, self._diagnose(fetcher, ()), request, warnings)
            )
        if linked := self._linked_run(fetcher, subject):
            diagnosed, request = self._diagnose(fetcher, linked), replace(request, recorded=linked)
            return ClearResult(plan=self._plan_for(fetcher, diagnosed, request, warnings))
        recorded: Sequence[RecordedRuns] = ()
        errors = []
        try:
            if self.tracker:
                known = filing.read_known_bugs(self.tracker, self.settings, datetime.now(UTC))
                recorded = known.recorded_runs
        except (ServerError, LimitError) as error:  # The latest series can do without it.
            errors.append(Message("clear.records_unreadable", error=str(error)))
        self.airflow.http.restart_deadline()
        plan = self._plan_whole_series(fetcher, [subject], recorded, warnings)
        return ClearResult(plan=plan, errors=tuple(errors))

    def _linked_run(self, fetcher: Fetcher, subject: Subject) -> tuple[RecordedRuns, ...]:
        """Unlike `--run`, a link takes only what is broken in its run."""
        if not (run_id := fetcher.evaluate(lambda seen: find_run(seen, self.dag))):
            return ()
        key = RunKey(subject.name, run_id)
        if not (run := fetcher.evaluate(lambda seen: Deployment(seen, self.settings).run(key))):
            raise UsageError(f"DAG {subject.name} has no run {run_id}")
        return (RecordedRuns(subject=subject, first=run.logical_date, last=run.logical_date),)


@dataclass(kw_only=True)
class IncidentJob(ClearJob):
    """`triage clear --incident ID`."""

    incident: str

    def plan(self) -> ClearResult:
        fetcher, self.title = self._fetcher(), f"Incident {self.incident}"
        members = fetcher.evaluate(
            lambda seen: incident_members(seen, self.settings, self.incident)
        )
        return ClearResult(plan=self._plan_whole_series(fetcher, members))


@dataclass(kw_only=True)
class BugJob(ClearJob):
    """`triage clear --bug N`."""

    bugs: Sequence[int]
    _recorded: Mapping[int, Sequence[RecordedRuns]] = field(default_factory=dict)

    def plan(self) -> ClearResult:
        assert self.tracker
        self._recorded = {n: filing.recorded_in(self.tracker, n, self.settings) for n in self.bugs}
        self.title = f"Bug {', '.join(map(str, self._recorded))}"
        fetcher = self._fetcher()
        recorded = [runs for of_bug in self._recorded.values() for runs in of_bug]
        window = fetcher.snapshot.now - self.settings.lookback
        # A bug hears of further failures only once a week, so its record is no end.
        diagnosed = self._diagnose(
            fetcher, [replace(r, last=max(r.last, window)) for r in recorded]
        )
        request = replace(
            self.request,
            subjects=tuple(dict.fromkeys(runs.subject for runs in recorded)),
            recorded=tuple(replace(runs, last=LATEST) for runs in recorded),
        )
        plan = self._plan_for(fetcher, diagnosed, request)
        self._learn_secrets(fetcher, diagnosed, plan)
        return ClearResult(plan=plan)

    def tell_bugs(self, result: ClearResult) -> ClearResult:
        if result.cleared and not (self.tracker and self.tracker.api.has_key):
            return replace(result, news=(*result.news, Message("clear.no_key")))
        by, ending = self.settings.airflow.username or _user(), how_it_ended(result)
        for bug, recorded in self._recorded.items():
            if instances := cleared_for(result, [runs.subject for runs in recorded]):
                result = self._comment(
                    result, bug, Cleared(instances=instances, by=by, notes=[ending])
                )
        return result


def cleared_for(result: ClearResult, subjects: Iterable[Subject]) -> list[tuple[str, str, str]]:
    """Return the (DAG, task, run) that were cleared because of these roots."""
    names = {(subject.name, subject.task_id) for subject in subjects}
    own = (key for key in result.plan.starts if key.task in names or (key.dag_id, "") in names)
    below = result.plan.below(own)
    return [(*ti.key.task, ti.key.run_id) for ti in result.cleared if ti.key in below]


def how_it_ended(result: ClearResult) -> Message:
    if wait := result.wait:
        counts = {"failed": len(wait.progress.failed), "left": len(result.left_red)}
        return Message(f"clear.ended_{wait.how}", **counts)
    was_stopped = any(error.name == "stopped" for error in result.errors)
    return Message("clear.ended_stopped" if was_stopped else "clear.ended_unseen")


def _user() -> str | None:
    try:
        return getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None
