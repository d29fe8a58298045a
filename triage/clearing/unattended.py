"""Chooses what `--fixed` and `--transient` start from.

Nothing is remembered between calls. Airflow shows whether an instance has been cleared, and when
it last ran, and that says how far an earlier call got.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from triage.airflow.facts import TaskInstance
from triage.clearing.starts import AllRoots, Start, broken_starts
from triage.diagnosis.history import was_cleared
from triage.diagnosis.steps import Cleared, Node, Root
from triage.grouping import grouped
from triage.model import Message, Subject, run_type_of
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import CauseOf
from triage.snapshot.snapshot import Unreadable, all_of, for_each


@dataclass(frozen=True, kw_only=True)
class Fix:
    """A bug that a person has marked FIXED."""

    bug: int
    at: datetime
    since: Mapping[Subject, datetime]  # The logical date at which each of its failures began.


@dataclass(frozen=True, kw_only=True)
class Wanted:
    fixes: Sequence[Fix] | None  # None without --fixed.
    transient: bool
    time_to_deploy: timedelta
    max_runs: int | None
    selected: Callable[[str | None, str], bool]  # By DAG and owner.


@dataclass(kw_only=True)
class Choice:
    starts: list[Start] = field(default_factory=list)
    notes: dict[Subject, Message] = field(default_factory=dict)  # Why, for its bug.
    failed_again: dict[Subject, int] = field(default_factory=dict)  # With the bug.
    proven: set[Subject] = field(default_factory=set)  # Their fixes work.
    news: list[Message] = field(default_factory=list)


def choose(diagnosed: AllRoots, wanted: Wanted) -> Choice:
    """Raise NotFetchedYet until the snapshot holds all that the choice rests on."""
    chooser = _Chooser(diagnosed, wanted)
    steps = [(fix, subject) for fix in wanted.fixes or () for subject in fix.since]
    starts = all_of(steps, lambda step: chooser.for_fix(*step))
    taken = {subject for _, subject in steps}
    # A root that is green again needs no fix, whatever has become of its bug.
    others = [
        (node, root)
        for node, root in diagnosed.roots.items()
        if root.subject not in taken
        or (isinstance(node, Cleared) and root.subject not in chooser.choice.failed_again)
    ]
    starts += all_of(others, lambda other: chooser.for_root(*other))
    choice = chooser.choice
    choice.starts = list({start.instance.key: start for start in reversed(starts)}.values())[::-1]
    choice.news = list(dict.fromkeys(choice.news))
    return choice


class _Chooser:
    def __init__(self, diagnosed: AllRoots, wanted: Wanted) -> None:
        self.diagnosed = diagnosed
        self.deployment = diagnosed.graph.deployment
        self.wanted = wanted
        self.choice = Choice()

    def for_fix(self, fix: Fix, subject: Subject) -> list[Start]:
        deployment, choice = self.deployment, self.choice
        _, dag_id, task_id = subject
        if not self.wanted.selected(dag_id, deployment.owner(dag_id, task_id)):
            return []
        if not _may_touch(deployment, dag_id, task_id):
            choice.news.append(Message("clear.not_for_the_bot", bug=fix.bug))
            return []
        if deployment.now < (deployed := fix.at + self.wanted.time_to_deploy):
            choice.news.append(Message("clear.too_soon", bug=fix.bug, at=deployed))
            return []
        found = broken_starts(self.diagnosed, subject)
        broken = [
            ti for ti, why in found if why == "broken" and self._is_due(ti, fix.since[subject])
        ]
        ended = [ti for ti in broken if not ti.is_unfinished]
        began = [(ti, ti.start_date or ti.changed) for ti in ended]
        if any(
            at > deployed or (ti.changed > fix.at and was_cleared(deployment, ti))
            for ti, at in began
        ):
            choice.failed_again[subject] = fix.bug
            choice.news.append(Message("clear.fix_failed", bug=fix.bug))
            return []
        under_way = self._under_way(subject, fix.since[subject])
        tried = {ti.key for ti in under_way}
        untried = sorted(
            (ti for ti in broken if ti.key not in tried), key=lambda ti: ti.logical_date
        )
        runs = list(grouped(untried, lambda ti: ti.run).values())
        passed = self._passed_since(fix, subject, {ti.logical_date for ti in (*broken, *under_way)})
        if passed is None:
            choice.notes[subject] = Message("clear.note_trial")
            trial = [] if under_way or not runs else runs[0]
            return [
                *(Start(ti, "on_trial") for ti in under_way),
                *(Start(ti, "trial") for ti in trial),
            ]
        choice.notes[subject] = Message("clear.note_fix_works")
        if most := self.wanted.max_runs:
            del runs[max(0, most - len({ti.run for ti in under_way})) :]
        if not untried:
            choice.proven.add(subject)
        return [
            *(Start(ti, "left_behind") for ti in (*passed, *under_way)),
            *(Start(ti, "broken") for in_run in runs for ti in in_run),
        ]

    def _is_due(self, instance: TaskInstance, since: datetime) -> bool:
        deployment, key = self.deployment, instance.key
        root = self.diagnosed.roots.get(key)
        if instance.logical_date < since or (root and not _is_plain(root)):
            return False
        policy = deployment.policy(*key.task, run_type_of(key.run_id))
        is_superseded = policy.latest_only and deployment.later_success(
            key.task, instance.logical_date
        )
        return not (policy.mute or policy.needs_force or is_superseded)

    def _under_way(self, subject: Subject, since: datetime) -> list[TaskInstance]:
        """Return the subject's instances that have been cleared, and have not ended yet."""
        deployment, task_ids = self.deployment, [subject.task_id] if subject.task_id else None
        runs = [
            run for run in deployment.open_runs.get(subject.name, ()) if run.logical_date >= since
        ]
        found = for_each(runs, lambda run: deployment.in_run(run.key, task_ids))
        return [
            ti for some in found for ti in some if ti.is_unfinished and _is_rerun(deployment, ti)
        ]

    def _passed_since(
        self, fix: Fix, subject: Subject, unproven: set[datetime]
    ) -> list[TaskInstance] | None:
        """Return the instances whose re-run shows that the fix works, or None if nothing does."""
        deployment = self.deployment
        passed = [
            outcome
            for outcome in deployment.successes(subject.name, subject.task_id)
            if outcome.end_date and outcome.end_date > fix.at
            if outcome.logical_date >= fix.since[subject] and outcome.logical_date not in unproven
        ]
        if not subject.task_id:
            return [] if passed else None
        return [
            ti for ti in passed if isinstance(ti, TaskInstance) and was_cleared(deployment, ti)
        ] or None

    def for_root(self, node: Node, root: Root) -> Iterator[Start]:
        """Yield a root that no FIXED bug speaks for, if it needs no fix."""
        deployment, instance = self.deployment, root.instance
        if not instance or root.unreadable or root.deliberate:
            return
        is_left_behind = isinstance(node, Cleared)
        is_kept_out = root.reason == "deadlock" and instance.state is None and instance.ran_before
        may_pass = self.wanted.transient and instance.state == "failed" and _is_plain(root)
        if not (is_left_behind or is_kept_out or may_pass):
            return
        task = instance.key.task
        if not self.wanted.selected(task.dag_id, deployment.owner(*task)):
            return
        if not _may_touch(deployment, *task, run_type_of(instance.key.run_id)):
            return
        if may_pass:
            is_new = instance.changed >= deployment.window_start and not was_cleared(
                deployment, instance
            )
            if is_new and self._was_transient(instance):
                self.choice.notes[root.subject] = Message("clear.note_transient")
                yield Start(instance, "trial")
        elif self.wanted.fixes is not None or self._was_transient(instance):
            if not instance.is_unfinished:
                self.choice.notes.setdefault(root.subject, Message("clear.note_left_behind"))
            yield Start(instance, "on_trial" if instance.is_unfinished else "left_behind")

    def _was_transient(self, instance: TaskInstance) -> bool:
        """Judge the try that failed, or the last one before the clear."""
        deployment = self.deployment
        task = deployment.task(*instance.key.task)
        if not (task and task.retries):
            return False
        failed_try = instance.try_number if instance.is_red else instance.max_tries - task.retries
        question = CauseOf(instance.key, failed_try, deployment.settings.patterns)
        cause = deployment.ask(question) if failed_try > 0 else None
        return bool(cause and cause.is_transient)


def _is_plain(root: Root) -> bool:
    return root.clear_helps and not root.unreadable and not root.deliberate


def _is_rerun(deployment: Deployment, instance: TaskInstance) -> bool:
    """Until its next try begins, a cleared instance has no state but has had a try."""
    return instance.ran_before if instance.state is None else was_cleared(deployment, instance)


def _may_touch(deployment: Deployment, dag_id: str, task_id: str, run_type: str = "") -> bool:
    try:
        policies = deployment.policy(dag_id, task_id), deployment.policy(dag_id, task_id, run_type)
    except Unreadable:
        return False
    return not any(policy.needs_force or policy.mute for policy in policies)
