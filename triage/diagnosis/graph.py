"""Grows the graph from symptoms to causes, and decides which nodes are the roots."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey, TaskKey
from triage.diagnosis.dag_runs import file_step, platform_step, run_step, schedule_step
from triage.diagnosis.failed_tasks import failed_step, upstream_failed_step
from triage.diagnosis.left_behind import cleared_step
from triage.diagnosis.sensors import sensor_step, waits_as_usual
from triage.diagnosis.steps import Cleared, Node, Root, Step, root_at, verdict
from triage.diagnosis.unfinished_tasks import unfinished_step
from triage.grouping import reachable
from triage.model import Message, Subject
from triage.snapshot.dependencies.sensors import wait_of
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import Unreadable, for_each, walk


class Graph:
    """Nodes, each with the step to what holds it up."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.steps: dict[Node, Step] = {}
        self._holds: dict[Node, list[Node]] = defaultdict(list)

    def grow(self, nodes: Iterable[Node]) -> None:
        """Add these nodes and everything upstream of them."""

        def add(node: Node) -> tuple[Node, ...]:
            if node in self.steps:
                return ()
            step = self.steps[node] = self._step(node)
            for holder in step.held_by:
                self._holds[holder].append(node)
            return step.held_by

        walk(nodes, add)

    def instance(self, node: Node) -> TaskInstance | None:
        instances = self.deployment.snapshot.instances
        return instances[node] if isinstance(node, TaskInstanceKey) else None

    def listed_as(self, node: Node) -> TaskKey | None:
        """Return its name in a report. Markers, and runs that only hold tasks, have none."""
        snapshot = self.deployment.snapshot
        match node:
            case TaskInstanceKey() | Cleared():
                key = node.key if isinstance(node, Cleared) else node
                return None if snapshot.instances[key].is_marker else key.task
            case RunKey():
                shows = self.steps[node].root or snapshot.runs[node].state == "queued"
                return TaskKey(node.dag_id) if shows else None
            case Subject():
                return TaskKey(node.name) if node.scope == "schedule" else None

    def upstream(self, nodes: Iterable[Node]) -> list[Node]:
        """Return the nodes and all that holds them up, nearest first."""
        return list(reachable(nodes, lambda node: self.steps[node].held_by))

    def downstream(self, nodes: Iterable[Node], *, confirmed_only: bool = False) -> list[Node]:
        """Return the nodes and all that they hold up, nearest first."""

        def held(node: Node) -> list[Node]:
            waiters = self._holds.get(node, [])
            if confirmed_only:
                return [waiter for waiter in waiters if not self.steps[waiter].unconfirmed]
            return waiters

        return list(reachable(nodes, held))

    def find_roots(self) -> tuple[dict[Node, Root], dict[Node, Message]]:
        """Return the roots, and the long waits that are no problem with the reason for each."""
        roots = {node: s.root for node, s in self.steps.items() if s.root and s.is_certain}
        explained = set(self.downstream(roots))
        unexplained = sorted(
            (node for node, s in self.steps.items() if s.needs_root and node not in explained),
            key=lambda node: (self.steps[node].root is None, repr(node)),
        )
        usual = zip(unexplained, for_each(unexplained, self._waits_as_usual), strict=True)
        harmless = {node: Message("set_aside.usual_wait") for node, is_usual in usual if is_usual}
        for node in unexplained:
            if node not in explained and node not in harmless:
                found = self._blame(node)
                roots |= found
                explained.update(self.downstream(found))
                if not found:
                    harmless[node] = Message("set_aside.not_due")
        return roots, {node: why for node, why in harmless.items() if node not in explained}

    def _blame(self, node: Node) -> dict[Node, Root]:
        """Find roots for a node that leads to no certain one: itself, a cycle, or what is slow."""
        if own := self.steps[node].root:
            return {node: own}
        for other in self.upstream([node]):
            sensor = self.instance(other)
            if sensor and sensor.is_sensor and self.steps[other].needs_root:
                above = self.upstream(self.steps[other].held_by)
                if other in above:
                    cycle = set(above) & set(self.downstream([other]))
                    return {other: self._deadlock(sensor, cycle)}
        nearest = reachable([node], lambda n: () if self.steps[n].root else self.steps[n].held_by)
        found = {other: root for other in nearest if (root := self.steps[other].root)}
        instance = self.instance(node)
        return found or ({node: root_at(instance)} if instance and instance.is_red else {})

    def _deadlock(self, sensor: TaskInstance, cycle: set[Node]) -> Root:
        members = (ti for ti in map(self.instance, cycle) if ti and ti.is_sensor)
        others = sorted({ti.key.task for ti in members if ti != sensor})
        run = self.deployment.run(sensor.run)
        why, awaits = verdict("deadlock", others=others), (task.dag_id for task in others)
        return root_at(sensor, why, since=run.began if run else None, awaits=awaits)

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
                case Subject(scope="schedule"):
                    return schedule_step(deployment, deployment.dag(node.name))
                case Subject(scope="file"):
                    return file_step(deployment, node)
                case Subject():
                    return platform_step(deployment, node)
        except Unreadable as error:
            return self._without_evidence(node, error)

    def _without_evidence(self, node: Node, error: Unreadable) -> Step:
        """Such a node is shown as a root of its own, and is never filed."""
        if instance := self.instance(node):
            root = root_at(instance)
        elif isinstance(node, RunKey):
            run = self.deployment.snapshot.runs[node]
            root = Root(subject=Subject("schedule", node.dag_id), kind="overdue", since=run.began)
            if run.state == "failed":
                root = replace(root, subject=Subject("runs", node.dag_id), kind="run_failed")
        else:
            root = Root(subject=Subject._make(node), kind="overdue", since=self.deployment.now)
        return Step(root=replace(root, unreadable=str(error)), is_certain=True)


def _task_step(deployment: Deployment, instance: TaskInstance) -> Step:
    if instance.state == "upstream_failed":
        return upstream_failed_step(deployment, instance)
    if instance.state == "failed":
        return failed_step(deployment, instance)
    if instance.is_unfinished:
        return unfinished_step(deployment, instance)
    if instance.state == "skipped" and instance.is_external_sensor and instance.try_number:
        # The end of its run cut it off, so what it was waiting for may be the real cause.
        return sensor_step(deployment, instance, wait_of(deployment, instance))
    return Step()
