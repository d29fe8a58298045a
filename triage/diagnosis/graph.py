"""Grows the graph from symptoms to causes, and decides which nodes are the roots."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from triage.airflow.facts import RunKey, TaskInstance, TaskInstanceKey
from triage.diagnosis.dag_steps import file_step, platform_step, run_step, schedule_step
from triage.diagnosis.left_behind import cleared_step
from triage.diagnosis.sensor_steps import waits_as_usual
from triage.diagnosis.steps import Cleared, Node, Root, Step, root_at
from triage.diagnosis.task_steps import task_step
from triage.grouping import reachable
from triage.model import Subject
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import NotFetchedYet, Unreadable, for_each

USUAL_WAIT = "its recent runs waited as long"
NOT_DUE = "what it awaits is not due yet, or has only just finished"


@dataclass(frozen=True, kw_only=True)
class Outcome:
    roots: dict[Node, Root]
    excused: dict[Node, str]  # Long waits that are no problem, and why.


class Graph:
    """Nodes, each with links to what holds it up."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.steps: dict[Node, Step] = {}
        self._holds: dict[Node, list[Node]] = defaultdict(list)

    def grow(self, seeds: Iterable[Node]) -> None:
        """Add the seeds and everything upstream. All that is lacking is asked for at once."""
        lacking = set()

        def add(node: Node) -> tuple[Node, ...]:
            if node in self.steps:
                return ()
            try:
                step = self.steps[node] = self._step(node)
            except NotFetchedYet as error:
                lacking.update(error.questions)
                return ()
            for link in step.links:
                self._holds[link].append(node)
            return step.links

        for _ in reachable(seeds, add):
            pass
        if lacking:
            raise NotFetchedYet(lacking)

    def instance(self, node: Node) -> TaskInstance | None:
        return (
            self.deployment.snapshot.instances[node] if isinstance(node, TaskInstanceKey) else None
        )

    def upstream(self, nodes: Iterable[Node]) -> list[Node]:
        return list(reachable(nodes, lambda node: self.steps[node].links))

    def downstream(self, nodes: Iterable[Node], *, confirmed_only: bool = False) -> list[Node]:
        """The nodes and all that they hold up, nearest first."""

        def held_by(node: Node) -> list[Node]:
            held = self._holds.get(node, [])
            return [n for n in held if not self.steps[n].unconfirmed] if confirmed_only else held

        return list(reachable(nodes, held_by))

    def resolve(self) -> Outcome:
        roots = {node: s.root for node, s in self.steps.items() if s.root and s.certain}
        explained = set(self.downstream(roots))
        loose = sorted(
            (node for node, s in self.steps.items() if s.must_explain and node not in explained),
            key=lambda node: (self.steps[node].root is None, repr(node)),
        )
        usual = for_each(loose, self._waits_as_usual)
        excused = {
            node: USUAL_WAIT for node, is_usual in zip(loose, usual, strict=True) if is_usual
        }
        for node in loose:
            if node not in explained and node not in excused:
                found = self._blame(node)
                roots |= found
                explained.update(self.downstream(found))
                if not found:
                    excused[node] = NOT_DUE
        return Outcome(
            roots=roots, excused={n: r for n, r in excused.items() if n not in explained}
        )

    def _blame(self, node: Node) -> dict[Node, Root]:
        """Roots for a node that leads to no certain one: itself, a cycle, or what is slow."""
        if own := self.steps[node].root:
            return {node: own}
        for each in self.upstream([node]):
            sensor = self.instance(each)
            if sensor and sensor.is_sensor and self.steps[each].must_explain:
                above = self.upstream(self.steps[each].links)
                if each in above:
                    return {each: self._deadlock(sensor, set(above) & set(self.downstream([each])))}
        nearest = reachable([node], lambda n: () if self.steps[n].root else self.steps[n].links)
        found = {each: root for each in nearest if (root := self.steps[each].root)}
        instance = self.instance(node)
        return found or ({node: root_at(instance)} if instance and instance.is_red else {})

    def _deadlock(self, sensor: TaskInstance, cycle: set[Node]) -> Root:
        members = [each for each in map(self.instance, cycle) if each and each.is_sensor]
        others = sorted({(each.key.dag_id, each.key.task_id) for each in members if each != sensor})
        names = ", ".join(f"{dag_id}.{task_id}" for dag_id, task_id in others)
        verdict = f"It and {names} wait for each other, so none can finish."
        if not others:
            verdict = "It waits for a task that cannot start until it has finished itself."
        run = self.deployment.snapshot.runs.get(sensor.run)
        root = root_at(sensor, "deadlock", verdict, since=run.began if run else None)
        return replace(root, awaits=tuple(dag_id for dag_id, _ in others))

    def _waits_as_usual(self, node: Node) -> bool:
        instance = self.instance(node)
        if not (instance and instance.is_sensor and instance.is_unfinished):
            return False
        try:
            return waits_as_usual(self.deployment, instance)
        except Unreadable as error:
            self.steps[node] = replace(self._unseen(node, error), links=self.steps[node].links)
            return False

    def _step(self, node: Node) -> Step:
        deployment = self.deployment
        try:
            match node:
                case TaskInstanceKey():
                    return task_step(deployment, deployment.snapshot.instances[node])
                case RunKey():
                    return run_step(deployment, deployment.snapshot.runs[node])
                case Cleared(key):
                    return cleared_step(deployment.snapshot.instances[key])
                case Subject(scope="schedule"):
                    return schedule_step(deployment, deployment.dag(node.name))
                case Subject(scope="file"):
                    return file_step(deployment, node)
                case Subject():
                    return platform_step(deployment, node)
        except Unreadable as error:
            return self._unseen(node, error)

    def _unseen(self, node: Node, error: Unreadable) -> Step:
        """Without its evidence a node is shown as a root of its own, and never filed."""
        if instance := self.instance(node):
            root = root_at(instance)
        elif isinstance(node, RunKey):
            run = self.deployment.snapshot.runs[node]
            root = Root(subject=Subject("schedule", node.dag_id), kind="overdue", since=run.began)
            if run.state == "failed":
                root = replace(root, subject=Subject("runs", node.dag_id), kind="run_failed")
        else:
            root = Root(subject=Subject._make(node), kind="overdue", since=self.deployment.now)
        return Step(root=replace(root, reason="not_seen", unseen=str(error)), certain=True)
