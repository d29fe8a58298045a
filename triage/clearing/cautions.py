"""Where clearing will not help, or may do harm, and which links could not be resolved."""

from collections.abc import Iterable, Iterator, Mapping

from triage.airflow.clearing import Abilities
from triage.airflow.facts import TaskInstance, TaskInstanceKey
from triage.clearing.fates import Fate
from triage.clearing.reach import Reach
from triage.diagnosis.unfinished_steps import unmet_past
from triage.snapshot.deployment import Deployment
from triage.snapshot.questions import Unreadable, for_each
from triage.text import some_of

_NAMES = 5


def cautions(
    deployment: Deployment,
    fates: Mapping[TaskInstanceKey, Fate],
    reach: Reach,
    abilities: Abilities,
) -> list[str]:
    cleared = [fate.instance for fate in fates.values() if fate.why == "clear"]
    said = [*_obstacles(deployment, fates), *_unresolved(fates, reach)]
    if starters := [
        each for each in cleared if each.try_number and "TriggerDagRun" in each.operator
    ]:
        said.append(
            f"{_titles(starters)} started another DAG. Once cleared, that starts a further run, "
            "or fails because the run exists, unless it sets reset_dag_run."
        )
    backfilled = [each for each in cleared if each.key.run_id.startswith("backfill__")]
    if backfilled and not abilities.schedules_backfills:
        said.append(
            f"Airflow 2's scheduler does not start backfill runs, such as that of "
            f"{_titles(backfilled[:1])}. Run `airflow dags backfill` on them after the clear."
        )
    if cleared and abilities.reruns_old_code:
        said.append(
            "Airflow 3.0 cannot move a run to the newest code: with a versioned DAG bundle, the "
            "code that failed runs again."
        )
    return said


def _obstacles(deployment: Deployment, fates: Mapping[TaskInstanceKey, Fate]) -> Iterator[str]:
    to_run = [fate.instance for fate in fates.values() if fate.will_run]
    dag_ids = dict.fromkeys(f.instance.key.dag_id for f in fates.values() if f.why != "up_to_date")
    dags = [deployment.dag(dag_id) for dag_id in dag_ids]
    if paused := [dag.dag_id for dag in dags if dag.paused]:
        yield f"Nothing runs in a paused DAG until it is unpaused: {some_of(paused, _NAMES)}."
    try:
        if to_run and deployment.stopped("scheduler"):
            yield "The scheduler has stopped, so nothing runs until it is back."
        if broken := [dag.dag_id for dag in dags if deployment.broken_file(dag)]:
            yield f"Nothing runs in a DAG with an import error: {some_of(broken, _NAMES)}."
        pasts = for_each(to_run, lambda each: unmet_past(deployment, each))
    except Unreadable as error:
        deployment.gaps[str(error)] = None
        return
    for instance, past in zip(to_run, pasts, strict=True):
        # One that is unfinished may yet pass.
        if unmet := [
            p for p in past if p.is_red and not (p.key in fates and fates[p.key].will_run)
        ]:
            yield (
                f"{_titles([instance])} has depends_on_past, and will not start while "
                f"{_titles(unmet)} is red in {unmet[0].key.run_id}."
            )


def _unresolved(fates: Mapping[TaskInstanceKey, Fate], reach: Reach) -> Iterator[str]:
    if waiting := [each for each in reach.undated if each.is_unfinished]:
        yield (
            f"Airflow does not say which date is awaited by {_titles(waiting)}. What still waits "
            "is left alone, and passes by itself once its target does."
        )
    if finished := [each for each in reach.undated if not each.is_unfinished]:
        yield (
            f"Not followed, since Airflow does not say which date is awaited: {_titles(finished)}. "
            "If it is one of these runs, clear the sensor with --run."
        )
    if reach.unreadable:
        yield (
            "Not followed, since neither logs nor rendered fields are left to say what is awaited: "
            f"{_titles(reach.unreadable)}."
        )
    if blind := [each for each in reach.blind_markers if fates[each.key].why == "clear"]:
        yield (
            "Not followed, since Airflow 3 does not say where a marker leads and no sensor was "
            f"found for it: {_titles(blind, 2)}."
        )


def _titles(instances: Iterable[TaskInstance], most: int = _NAMES) -> str:
    return some_of(dict.fromkeys(f"{i.key.dag_id}.{i.key.task_id}" for i in instances), most)
