"""Grows the graph from symptoms to causes, and decides which nodes are the roots."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey, TaskKey
from triage.diagnosis.approvals import rejected_step
from triage.diagnosis.assets import AssetWaits
from triage.diagnosis.cycles import never_proceeding
from triage.diagnosis.dag_runs import file_step, platform_step, run_step, schedule_step
from triage.diagnosis.deadlocks import deadlock_roots
from triage.diagnosis.failed_tasks import failed_step, upstream_failed_step
from triage.diagnosis.left_behind import cleared_step
from triage.diagnosis.map_indexes import shared_step
from triage.diagnosis.sensors import waits_as_usual
from triage.diagnosis.skipped_tasks import skipped_step
from triage.diagnosis.steps import Cleared, Junction, Node, NotTriggered, Root, Step, root_at
from triage.diagnosis.unfinished_tasks import unfinished_step
from triage.grouping import reachable
from triage.model import Message, Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.once import once
from triage.snapshot.questions import InstancesOf
from triage.snapshot.snapshot import Unreadable, for_each, walk


class Graph:
    """Nodes, each with the step to what holds it up."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.assets = AssetWaits(deployment)
        self.steps: dict[Node, Step] = {}
        self._holds: dict[Node, list[Node]] = defaultdict(list)
        self._starts: list[Node] = []
        # Slots that will come free. Their stuck holders block nothing through them.
        self._moving: set[Node] = set()

    def grow(self, nodes: Iterable[Node]) -> None:
        """Add these nodes and everything upstream of them."""

        def add(node: Node) -> tuple[Node, ...]:
            if node in self.steps:
                return ()
            step = self.steps[node] = self._step(node)
            for holder in step.held_by:
                self._holds[holder].append(node)
            return step.held_by

        nodes = list(nodes)
        self._starts += nodes
        walk(nodes, add)

    def instance(self, node: Node) -> TaskInstance | None:
        instances = self.deployment.snapshot.instances
        return instances[node] if isinstance(node, TaskInstanceKey) else None

    def listed_as(self, node: Node) -> TaskKey | None:
        """Return its name in a report. Markers and other plumbing have none."""
        snapshot = self.deployment.snapshot
        match node:
            case TaskInstanceKey() | Cleared():
                key = node.key if isinstance(node, Cleared) else node
                instance = snapshot.instances[key]
                is_gate = instance.operator == "LoopGateOperator" and not self.steps[node].root
                return None if instance.is_marker or is_gate else key.task
            case RunKey():
                shows = self.steps[node].root or snapshot.runs[node].state == "queued"
                return TaskKey(node.dag_id) if shows else None
            case Subject():
                return TaskKey(node.name) if node.scope == "schedule" else None
            case NotTriggered():
                return TaskKey(node.dag_id)
            case Junction():
                return None

    def upstream(self, nodes: Iterable[Node]) -> list[Node]:
        """Return the nodes and all that holds them up, nearest first."""
        return list(reachable(nodes, lambda n: () if n in self._moving else self.steps[n].held_by))

    def downstream(self, nodes: Iterable[Node], *, confirmed_only: bool = False) -> list[Node]:
        """Return the nodes and all that they hold up, nearest first."""

        def held(node: Node) -> list[Node]:
            waiters = self.waiters_of(node)
            if confirmed_only:
                return [waiter for waiter in waiters if not self.steps[waiter].unconfirmed]
            return waiters

        return list(reachable(nodes, held))

    def waiters_of(self, node: Node) -> list[Node]:
        """Return what this node holds up directly."""
        return [waiter for waiter in self._holds.get(node, ()) if waiter not in self._moving]

    def find_roots(self) -> tuple[dict[Node, Root], dict[Node, Message]]:
        """Return the roots, and the long waits that are no problem with the reason for each."""
        roots = {node: s.root for node, s in self.steps.items() if s.root and s.is_certain}
        roots |= deadlock_roots(self.deployment, self.steps)
        blamed_through: set[Node] = set()
        explained = self._explained_by(roots, blamed_through)
        unexplained = [n for n, s in self.steps.items() if s.needs_root and n not in explained]
        usual = zip(unexplained, for_each(unexplained, self._waits_as_usual), strict=True)
        harmless = {node: Message("set_aside.usual_wait") for node, is_usual in usual if is_usual}
        rootless: set[Node] = set()
        for turn in range(3):
            nodes = sorted((node for node in unexplained if self._turn(node) == turn), key=repr)
            for node in nodes:
                if node not in explained and node not in harmless:
                    found = self._blame(node, blamed_through, rootless)
                    roots |= found
                    self._spread(found, explained)
                    if not found:
                        harmless[node] = Message("set_aside.not_due")
            explained = self._explained_by(roots, blamed_through) if nodes else explained
        # A root that was met only among the holders of moving slots has no bearing on the starts.
        relevant = set(self.upstream(self._starts))
        return (
            {node: root for node, root in roots.items() if node in relevant},
            {node: why for node, why in harmless.items() if node not in explained},
        )

    def _explained_by(self, roots: Collection[Node], blamed_through: Collection[Node]) -> set[Node]:
        """Settle which slots these roots block for good, and return all that they hold up."""
        slots: set[Node] = {n for n in self.steps if isinstance(n, Junction) and n.enough > 1}
        if slots:
            waits = {node: step.held_by for node, step in self.steps.items()}
            self._moving = slots.difference(never_proceeding(waits, roots), blamed_through)
        return set(self.downstream(roots))

    def _spread(self, roots: Iterable[Node], explained: set[Node]) -> None:
        """Add what the roots hold up, without going again through what is explained already."""
        explained.update(reachable(roots, lambda node: set(self.waiters_of(node)) - explained))

    def _turn(self, node: Node) -> int:
        """A wait for a slot blames itself only after its holders have had their turn."""
        step = self.steps[node]
        if step.root is None:
            return 2
        return int(any(isinstance(holder, Junction) and holder.slots for holder in step.held_by))

    def _blame(self, node: Node, crossed: set[Node], rootless: set[Node]) -> dict[Node, Root]:
        """Find roots for a node that leads to no certain one: itself, or what is slow.

        The nodes on the way go into `crossed`, or into `rootless` if there is nothing to blame.
        """

        def holders(other: Node) -> tuple[Node, ...]:
            step = self.steps[other]
            return () if step.root or other in rootless else step.held_by

        nearest = list(reachable([node], holders))
        found = {other: root for other in nearest if (root := self.steps[other].root)}
        if found:
            crossed.update(nearest)
            self._moving.difference_update(nearest)
            return found
        if (instance := self.instance(node)) and instance.is_red:
            return {node: root_at(instance)}
        rootless.update(nearest)
        return {}

    def _waits_as_usual(self, node: Node) -> bool:
        instance = self.instance(node)
        if not (instance and instance.is_sensor and instance.is_unfinished):
            return False
        try:
            return waits_as_usual(self.deployment, instance)
        except Unreadable as error:
            held_by = self.steps[node].held_by
            self.steps[node] = replace(self._without_evidence(node, error), held_by=held_by)
            return False

    def _step(self, node: Node) -> Step:
        deployment, snapshot = self.deployment, self.deployment.snapshot
        try:
            match node:
                case TaskInstanceKey():
                    return _task_step(deployment, snapshot.instances[node])
                case RunKey():
                    return run_step(deployment, snapshot.runs[node])
                case Cleared(key):
                    return cleared_step(snapshot.instances[key])
                case Junction():
                    return Step(held_by=tuple(node.holders))
                case NotTriggered():
                    return Step(held_by=(node.held_by,))
                case Subject(scope="schedule"):
                    dag = deployment.dag(node.name)
                    return self.assets.step(dag) or schedule_step(deployment, dag)
                case Subject(scope="file"):
                    return file_step(deployment, node)
                case Subject():
                    return platform_step(deployment, node)
        except Unreadable as error:
            return self._without_evidence(node, error)

    def _without_evidence(self, node: Node, error: Unreadable) -> Step:
        """Such a node is shown as a root of its own, and is never filed."""
        if instance := self.instance(node):
            # Whatever the DAG's edges are, something in its own run failed first.
            if instance.state == "upstream_failed" and (
                failed := _failed_in(self.deployment, instance.run)
            ):
                return Step(held_by=(failed,), unconfirmed=True, needs_root=True)
            root = root_at(instance)
        elif isinstance(node, RunKey):
            run = self.deployment.snapshot.runs[node]
            root = Root(subject=Subject("schedule", node.dag_id), kind="overdue", since=run.began)
            if run.state == "failed":
                root = replace(root, subject=Subject("runs", node.dag_id), kind="run_failed")
        elif isinstance(node, Subject):
            root = Root(subject=node, kind="overdue", since=self.deployment.now)
        else:
            return Step()
        return Step(root=replace(root, unreadable=str(error)), is_certain=True)


@once
def _failed_in(deployment: Deployment, run: RunKey) -> Junction | None:
    failed = (ti for ti in deployment.ask_or(InstancesOf(run), ()) if ti.state == "failed")
    holders: dict[Node, int] = {ti.key: 1 for ti in failed}
    return Junction(run, holders) if holders else None


def _task_step(deployment: Deployment, instance: TaskInstance) -> Step:
    if instance.state == "upstream_failed":
        return shared_step(deployment, instance, upstream_failed_step)
    if instance.state == "failed":
        return rejected_step(deployment, instance) or failed_step(deployment, instance)
    if instance.is_unfinished:
        return unfinished_step(deployment, instance)
    if instance.state == "skipped":
        return skipped_step(deployment, instance)
    return Step()
