"""The preview and the result of `triage clear`, as text and as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.airflow.links import Links
from triage.clearing.decisions import ClearDecision
from triage.clearing.plan import ClearPlan
from triage.clearing.reach import Link
from triage.clearing.result import ClearResult
from triage.filing.confidentiality import Confidentiality
from triage.grouping import grouped
from triage.model import Message
from triage.reporting.text import FILTERS
from triage.settings import Settings
from triage.templating import Templates, wording_in
from triage.text import plural, some_of


@dataclass(frozen=True, kw_only=True)
class Branch:
    """A DAG in the tree, under the first DAG that it waits for."""

    dag_id: str
    depth: int
    instances: list[TaskInstance]
    runs: list[list[TaskInstance]]  # Oldest first.


def without_secrets(result: ClearResult, confidentiality: Confidentiality) -> ClearResult:
    """Leave out confidential DAGs, triage notes and log text, for a cluster's log."""

    def is_public(key: TaskInstanceKey) -> bool:
        return not (
            confidentiality.names_a_dag(key.dag_id) or confidentiality.hides_task(*key.task)
        )

    def public(instances: Iterable[TaskInstance]) -> list[TaskInstance]:
        return [ti for ti in instances if is_public(ti.key)]

    def sayable(messages: Iterable[Message]) -> tuple[Message, ...]:
        return tuple(each for each in messages if not confidentiality.hides_message(each, None))

    plan, wait, is_secret = result.plan, result.wait, confidentiality.names_a_dag
    hidden = len(plan.to_clear) - len(public(plan.to_clear))
    counted = (Message("clear.confidential", count=hidden),) if hidden else ()
    plan = replace(
        plan,
        decisions={key: decision for key, decision in plan.decisions.items() if is_public(key)},
        requeues=tuple(each for each in plan.requeues if not is_secret(each.holder.dag_id)),
        consumers={dag_id: [] for dag_id in plan.consumers if not is_secret(dag_id)},
        code={dag_id: code for dag_id, code in plan.code.items() if not is_secret(dag_id)},
        warnings=(*counted, *sayable(plan.warnings)),
        notes={},
        undated_sensors=tuple(public(plan.undated_sensors)),
    )
    wait = wait and replace(
        wait,
        progress=wait.progress._replace(unfinished=public(wait.progress.unfinished)),
        causes=tuple((ti, None) for ti, _ in wait.causes if is_public(ti.key)),
        reasons=sayable(wait.reasons),
    )
    return replace(result, plan=plan, wait=wait)


def render_preview(plan: ClearPlan, title: str, settings: Settings, *, is_by_name: bool) -> str:
    left_alone = grouped(plan.left_alone, lambda decision: (decision.why, _title(decision.blocker)))
    return _templates(settings).render(
        "clear_preview.txt.j2",
        plan=plan,
        title=title,
        is_by_name=is_by_name,
        tree=list(_tree(plan)),
        notes=grouped(plan.notes, plan.notes.__getitem__),
        left_alone={
            why: [decision.instance for decision in some] for why, some in left_alone.items()
        },
    )


def render_result(
    result: ClearResult, links: Links, settings: Settings, *, is_all_green: bool
) -> str:
    return _templates(settings).render(
        "clear_result.txt.j2", result=result, links=links, is_all_green=is_all_green
    )


def result_json(result: ClearResult, settings: Settings) -> dict[str, Any]:
    say = wording_in(settings.templates)
    plan, wait = result.plan, result.wait
    cleared = {ti.key for ti in result.cleared}
    return {
        "cleared": bool(cleared),
        "complete": not result.problems,
        "instances": [_json(ti) | {"cleared": ti.key in cleared} for ti in plan.to_clear],
        "left_alone": [_left_json(decision) for decision in plan.left_alone],
        "unresolved": [_json(ti) for ti in plan.undated_sensors],
        "requeued": [run._asdict() for run in result.requeued],
        "consumers": plan.consumers,
        "versions": {dag_id: asdict(code) for dag_id, code in plan.code.items()},
        "warnings": list(map(say, plan.warnings)),
        "notes": plan.notes,
        "wait": wait
        and {
            "result": wait.how,
            "failed": [_json(ti) | {"cause": cause and asdict(cause)} for ti, cause in wait.causes],
            "unfinished": [_json(ti) for ti in wait.progress.unfinished],
            "waits_for": list(map(say, wait.reasons)),
        },
        "commented_on": next(iter(result.commented_on), None),
        "bugs_commented_on": result.commented_on,
        "news": list(map(say, result.news)),
        "resume": plan.resume,
        "problems": list(map(say, result.problems)),
    }


def _key_json(key: TaskInstanceKey) -> dict[str, Any]:
    loop_pass = {"loop_pass": key.loop_pass.number} if key.loop_pass else {}
    return key.run._asdict() | {"task_id": key.task_id, "map_index": key.map_index} | loop_pass


def _json(instance: TaskInstance) -> dict[str, Any]:
    return _key_json(instance.key) | {"state": instance.state}


def _left_json(decision: ClearDecision) -> dict[str, Any]:
    blocker = _key_json(decision.blocker) if decision.blocker else None
    return _json(decision.instance) | {"why": decision.why, "blocked_by": blocker}


def _tree(plan: ClearPlan) -> Iterator[Branch]:
    by_dag = grouped(plan.to_clear, lambda ti: ti.key.dag_id)
    to_clear = {ti.key for ti in plan.to_clear}
    # For each instance, the nearest DAG upstream that is in the tree already.
    above: dict[Link, str | None] = {}
    parents: dict[str, str | None] = {}
    for key, upstream in plan.upstream.items():
        above[key] = next(filter(None, map(above.get, upstream)), None)
        if isinstance(key, TaskInstanceKey) and key in to_clear:
            parents.setdefault(key.dag_id, above[key])
            above[key] = key.dag_id
    children = grouped(sorted(parents), parents.__getitem__)
    stack = [(dag_id, 0) for dag_id in reversed(children[None])]
    while stack:
        dag_id, depth = stack.pop()
        by_run = grouped(by_dag[dag_id], lambda ti: ti.run)
        runs = sorted(by_run.values(), key=lambda some: some[0].logical_date)
        yield Branch(dag_id=dag_id, depth=depth, instances=by_dag[dag_id], runs=runs)
        stack += [(child, depth + 1) for child in reversed(children[dag_id])]


def _title(key: TaskInstanceKey | None) -> str:
    return f"{key.dag_id}.{key.task_id}" if key else ""


def task_names(instances: Sequence[TaskInstance], most: int) -> str:
    def name(task_id: str, some: list[TaskInstance]) -> str:
        indexes = sorted({ti.key.map_index for ti in some} - {-1})
        return f"{task_id}[{some_of(map(str, indexes), 5)}]" if indexes else task_id

    by_task = grouped(instances, lambda ti: ti.key.task_id)
    return some_of((name(*item) for item in by_task.items()), most)


def by_state(instances: Sequence[TaskInstance]) -> str:
    counts = Counter(ti.state or "not started" for ti in instances)
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())


def extent(instances: Sequence[TaskInstance]) -> str:
    dags = plural(len({ti.key.dag_id for ti in instances}), "DAG")
    return f"{plural(len(instances), 'task instance')} in {dags}"


def by_run(instances: Sequence[TaskInstance], most: int = 8) -> list[str]:
    runs = list(grouped(instances, lambda ti: ti.run).items())
    lines = [f"{run.dag_id}, {run.run_id}: {task_names(some, 4)}" for run, some in runs[:most]]
    rest = [ti for _, some in runs[most:] for ti in some]
    return lines + ([f"and {extent(rest)} more"] if rest else [])


def _templates(settings: Settings) -> Templates:
    own = {function.__name__: function for function in (task_names, by_state, extent, by_run)}
    return Templates(settings.templates, FILTERS | own)
