"""The preview and the result of `triage clear`, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.airflow.links import Links
from triage.clearing.fates import Fate
from triage.clearing.outcome import Outcome
from triage.clearing.plan import Plan
from triage.grouping import grouped
from triage.reporting.text import FILTERS
from triage.settings import Settings
from triage.templating import Templates
from triage.text import plural, some_of


@dataclass(frozen=True, kw_only=True)
class Branch:
    """A DAG in the tree, under the first DAG that it waits for."""

    dag_id: str
    depth: int
    instances: list[TaskInstance]
    runs: list[list[TaskInstance]]  # Oldest first.


def render_preview(plan: Plan, title: str, settings: Settings) -> str:
    left_alone = grouped(plan.left_alone, lambda fate: (fate.why, _title(fate.blocker)))
    return _templates(settings).render(
        "clear_preview.txt.j2",
        plan=plan,
        title=title,
        tree=list(_tree(plan)),
        notes=grouped(plan.notes, plan.notes.__getitem__),
        left_alone={why: [fate.instance for fate in some] for why, some in left_alone.items()},
    )


def render_result(outcome: Outcome, links: Links, settings: Settings) -> str:
    return _templates(settings).render("clear_result.txt.j2", outcome=outcome, links=links)


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    plan, ending = outcome.plan, outcome.ending
    cleared = {each.key for each in outcome.cleared}
    return {
        "cleared": bool(cleared),
        "complete": not outcome.problems,
        "instances": [_json(each) | {"cleared": each.key in cleared} for each in plan.to_clear],
        "left_alone": [_left_json(fate) for fate in plan.left_alone],
        "unresolved": [_json(each) for each in plan.undated],
        "warnings": plan.warnings,
        "notes": plan.notes,
        "wait": ending
        and {
            "result": ending.how,
            "failed": [
                _json(each) | {"cause": cause and asdict(cause)} for each, cause in ending.causes
            ],
            "unfinished": [_json(each) for each in ending.progress.unfinished],
        },
        "commented_on": outcome.commented_on,
        "problems": outcome.problems,
    }


def _json(instance: TaskInstance) -> dict[str, Any]:
    return instance.key._asdict() | {"state": instance.state}


def _left_json(fate: Fate) -> dict[str, Any]:
    blocker = fate.blocker._asdict() if fate.blocker else None
    return _json(fate.instance) | {"why": fate.why, "blocked_by": blocker}


def _tree(plan: Plan) -> Iterator[Branch]:
    by_dag = grouped(plan.to_clear, lambda each: each.key.dag_id)
    # For each instance, the nearest DAG upstream that is in the tree already.
    above: dict[TaskInstanceKey, str | None] = {}
    parents: dict[str, str | None] = {}
    for key, inputs in plan.inputs.items():
        above[key] = next(filter(None, map(above.get, inputs)), None)
        if plan.fates[key].why == "clear":
            parents.setdefault(key.dag_id, above[key])
            above[key] = key.dag_id
    children = grouped(sorted(parents), parents.__getitem__)
    stack = [(dag_id, 0) for dag_id in reversed(children[None])]
    while stack:
        dag_id, depth = stack.pop()
        by_run = grouped(by_dag[dag_id], lambda each: each.run)
        runs = sorted(by_run.values(), key=lambda some: some[0].logical_date)
        yield Branch(dag_id=dag_id, depth=depth, instances=by_dag[dag_id], runs=runs)
        stack += [(child, depth + 1) for child in reversed(children[dag_id])]


def _title(key: TaskInstanceKey | None) -> str:
    return f"{key.dag_id}.{key.task_id}" if key else ""


def task_names(instances: Sequence[TaskInstance], most: int) -> str:
    def name(task_id: str, some: list[TaskInstance]) -> str:
        indexes = sorted({each.key.map_index for each in some} - {-1})
        return f"{task_id}[{some_of(map(str, indexes), 5)}]" if indexes else task_id

    by_task = grouped(instances, lambda each: each.key.task_id)
    return some_of((name(*item) for item in by_task.items()), most)


def by_state(instances: Sequence[TaskInstance]) -> str:
    counts = Counter(each.state or "not started" for each in instances)
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())


def extent(instances: Sequence[TaskInstance]) -> str:
    dags = plural(len({each.key.dag_id for each in instances}), "DAG")
    return f"{plural(len(instances), 'task instance')} in {dags}"


def by_run(instances: Sequence[TaskInstance], most: int = 8) -> list[str]:
    runs = list(grouped(instances, lambda each: each.run).items())
    lines = [f"{run.dag_id}, {run.run_id}: {task_names(some, 4)}" for run, some in runs[:most]]
    rest = [each for _, some in runs[most:] for each in some]
    return lines + ([f"and {extent(rest)} more"] if rest else [])


def _templates(settings: Settings) -> Templates:
    own = {each.__name__: each for each in (task_names, by_state, extent, by_run)}
    return Templates(settings.templates, FILTERS | own)
