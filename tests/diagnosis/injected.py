"""Random fleets with known problems in them, and the bugs that those problems call for.

Each wording takes the thing at fault and the `Site` of the task that meets it. One problem reads
differently from DAG to DAG, as real ones do: in its client library, job, address and call stack.
"""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from tests.fake_airflow import World
from tests.fake_airflow.tracebacks import LIBRARIES, Frame, Raised, Tracebacks
from triage.grouping import grouped

DAYS = (3, 2, 1)


class Site(NamedTuple):
    dag_id: str
    task_id: str
    random: Random

    @property
    def id(self):
        return f"{self.random.getrandbits(64):016x}"

    def raises(self, kind, text, *inner):
        runner = Frame(f"{LIBRARIES}/airflow/operators/python.py", 238, "execute")
        line = 10 + sum(map(ord, self.task_id)) % 50
        own = Frame(f"/opt/airflow/dags/{self.dag_id}.py", line, self.task_id)
        return Raised(kind, text, [runner, own, *inner])

    def calls(self, kind, text):
        """The error comes from inside the library that defines it."""
        module = kind.rpartition(".")[0].replace(".", "/") or "airflow/models/variable"
        return self.raises(kind, text, Frame(f"{LIBRARIES}/{module}.py", 122, "call"))

    def operator_raises(self, kind, text, module):
        """No code of the DAG's is on the stack."""
        return Raised(kind, text, [Frame(f"{LIBRARIES}/airflow/{module}.py", 276, "execute")])


def _postgres(site, host, why):
    address = f"10.0.{site.random.randrange(4)}.{site.random.randrange(2, 250)}"
    text = f'connection to server at "{host}.example.com" ({address}), port 5432 failed: {why}'
    if site.random.random() < 0.7:
        return site.calls("psycopg2.OperationalError", text)
    more = "(Background on this error at: https://sqlalche.me/e/14/e3q8)"
    text = f"(psycopg2.OperationalError) {text}\n\n{more}"
    return site.calls("sqlalchemy.exc.OperationalError", text)


def _bigquery(site, kind, text):
    job = f"airflow_{site.dag_id}_{site.task_id}_{site.id}"
    tail = site.random.choice([f"\n\nLocation: US\nJob ID: {job}\n", ""])
    return site.calls(f"google.api_core.exceptions.{kind}", text + tail)


def password(thing, site):
    return _postgres(
        site, "warehouse", f'FATAL:  password authentication failed for user "{thing}"'
    )


def host(thing, site):
    return _postgres(site, thing, "Connection refused")


def variable(thing, site):
    return site.calls("KeyError", f"'Variable {thing} does not exist'")


def grant(thing, site):
    table = f"acme:core.{thing}"
    text = f"403 Access Denied: Table {table}: User does not have permission to query table {table}"
    return _bigquery(site, "Forbidden", f"{text}, or perhaps it does not exist.")


def table(thing, site):
    if len(thing) % 2:
        text = f"404 Not found: Table acme:core.{thing} was not found in location US"
        return _bigquery(site, "NotFound", text)
    query = f"LINE {site.random.randint(1, 9)}: SELECT {site.dag_id}_id FROM {thing}"
    text = f'relation "{thing}" does not exist\n{query}\n        ^\n'
    return site.calls("psycopg2.errors.UndefinedTable", text)


def quota(thing, site):
    text = (
        f"429 Quota exceeded for quota metric '{thing} requests' and limit '{thing} requests per "
        "minute' of service 'sheets.googleapis.com' for consumer 'project_number:4815162342'."
    )
    return _bigquery(site, "TooManyRequests", text)


def module(thing, site):
    through = [Frame("/opt/airflow/dags/utils/io.py", 3, "<module>")] * site.random.randrange(2)
    return site.raises("ModuleNotFoundError", f"No module named '{thing}'", *through)


def image(thing, site):
    pod = f"{site.dag_id}-{site.task_id}-{site.id[:8]}".replace("_", "-")
    name = f"registry.example.com/{thing}:latest"
    text = site.random.choice(
        [
            f'Pod {pod} failed to start: ImagePullBackOff: Back-off pulling image "{name}"',
            f'Pod {pod} failed to start: ErrImagePull: Failed to pull image "{name}": not found',
        ]
    )
    return site.operator_raises("airflow.exceptions.AirflowException", text, "providers/pod")


def shared_code(thing, site):
    helper = Frame(f"/opt/airflow/dags/utils/{thing}.py", 41, "newest")
    return site.raises("IndexError", "list index out of range", helper)


def own_code(_, site):
    return site.raises("IndexError", "list index out of range")


def exit_code(_, site):
    text = "Bash command failed. The command returned a non-zero exit code 1."
    return site.operator_raises("airflow.exceptions.AirflowException", text, "operators/bash")


NAMING = (password, host, variable, grant, table, quota, module, image, shared_code)
NAMELESS = (own_code, exit_code)
BARE_WORDS = {shared_code: "out of range", own_code: "out of range", exit_code: "exit code 1"}
THINGS = ("orders", "billing", "crm", "events", "ledger", "shard1", "shard2", "shard3")


@dataclass(eq=False)
class Fault:
    """One task's share in a problem."""

    problem: tuple  # Its wording, and what is at fault.
    dag_id: str
    task_id: str
    owner: str
    days: range  # How many days ago it failed, first to last.
    has_log: bool = True

    @property
    def name(self):
        return f"{self.dag_id}.{self.task_id}"


def troubled_fleet(seed):
    """Return a world that was healthy and then had some problems, and the faults in it."""
    random, world = Random(seed), World()
    names = ["ads", "basket", "churn", "dunning", "email", "fraud", "geo", "hiring", "intake"]
    for dag_id in names[: random.randint(5, 9)]:
        dag = world.dag(dag_id, owner=f"owner{random.randrange(4)}@example.com")
        dag.task("load").task("export", owner=random.choice([None, "someone@example.com"]))
    faults = _faults(random, world)
    echoes = _add_victims(random, world, faults)
    store = Tracebacks(world)
    world.play(days_ago=4)
    for day in DAYS:
        world.mend()
        for fault in (each for each in faults if day in each.days):
            wording, thing = fault.problem
            world.breaks(fault.name, wording(thing, Site(fault.dag_id, fault.task_id, random)))
            if fault in echoes:
                world.breaks(echoes[fault], "FileNotFoundError: No such file: '/data/out.csv'")
        world.play(day)
    logs = random.choice(["kept"] * 6 + ["down", "gone", "some gone"])
    store.is_down = logs == "down"
    for fault in faults:
        fault.has_log = logs == "kept" or (logs == "some gone" and random.random() < 0.7)
        for instance in world.find(fault.name) if not (fault.has_log or store.is_down) else ():
            instance.logs.clear()
    for instance in world.instances if logs == "gone" else ():
        instance.logs.clear()
    return world, faults


def _faults(random, world):
    free = {dag_id: random.sample(list(dag.tasks), 2) for dag_id, dag in world.dags.items()}
    faults = []

    def inject(problem, dag_id, first):
        task = world.dags[dag_id].tasks[free[dag_id].pop()]
        days = range(first, random.choice([1, 1, first]) - 1, -1)
        faults.append(Fault(problem, dag_id, task.task_id, task.owner, days))

    bare_days = {wording: random.sample(DAYS, len(DAYS)) for wording in NAMELESS}
    things = {wording: random.sample(THINGS, len(THINGS)) for wording in NAMING}
    wordings = random.choices([*NAMING, *NAMELESS * 2], k=2)
    for wording in random.choices(wordings, k=random.randint(1, 3)):
        dag_ids = [dag_id for dag_id in free if free[dag_id]]
        dag_ids = random.sample(dag_ids, min(len(dag_ids), random.randint(2, 6)))
        are_separate = random.random() < 0.4
        if wording in NAMELESS:
            day = bare_days[wording].pop()
            for dag_id in dag_ids[:4] if are_separate else dag_ids:
                inject((wording, dag_id if are_separate else day), dag_id, day)
        elif are_separate:
            day = random.choice(DAYS)
            for dag_id in dag_ids[: max(0, len(things[wording]) - 2)]:
                inject((wording, things[wording].pop()), dag_id, day)
        else:
            thing, days = things[wording].pop(), random.choices(DAYS, k=2)
            for dag_id in dag_ids:
                inject((wording, thing), dag_id, random.choice(days))
    return faults


def _add_victims(random, world, faults):
    """Add what suffers from the faults and deserves no bug. Return each fault's echo."""
    echoes = {}
    for number, fault in enumerate(random.sample(faults, min(len(faults), random.randint(0, 5)))):
        kind = random.choice(["echo", "echo", "child", "sensor", "skip"])
        dag, name = world.dags[fault.dag_id], f"after_{fault.task_id}"
        if kind in ("echo", "child"):
            dag.task(name, [fault.task_id], "other@example.com", rule="all_success")
        if kind == "echo":
            dag.tasks[name].rule, echoes[fault] = "all_done", f"{dag.dag_id}.{name}"
        if kind in ("sensor", "skip"):
            waiter = world.dag(f"waiter{number}", owner="other@example.com", hour=2)
            waiter.sensor("wait", fault.name, soft_fail=kind == "skip").task("use", ["wait"])
        if kind == "skip":
            world.dag(f"reader{number}", hour=3).sensor("wait", f"waiter{number}.use")
    return echoes


def bugs_called_for(world, faults):
    """Return the tasks of each bug.

    A problem that names a shared thing, or lies in shared code, is one bug from 3 DAGs. One that
    names nothing, or has no log, is one bug from 5 DAGs that began to fail together in the same
    words, whatever the truth is. A member that goes on failing after the others have passed
    leaves. All other failures share a bug by owner and DAG.
    """

    def named(fault):
        return fault.problem if fault.has_log and fault.problem[0] in NAMING else None

    def bare_words_and_onset(fault):
        words = BARE_WORDS.get(fault.problem[0]) if fault.has_log else "no log"
        return words and (words, fault.days[0])

    bugs, apart = [], []
    for evidence, fewest in ((named, 3), (bare_words_and_onset, 5)):
        for seen, alike in grouped(faults, evidence).items():
            if seen and _dag_count(alike) >= fewest:
                leaving = _going_on_alone(world, alike, fewest)
                staying = [fault for fault in alike if fault not in leaving]
                bugs += [staying] if _dag_count(staying) > 1 else []
                apart += leaving if _dag_count(staying) > 1 else alike
                faults = [fault for fault in faults if fault not in alike]
    bugs += grouped(faults + apart, lambda fault: (fault.owner, fault.dag_id)).values()
    return {frozenset(fault.name for fault in bug) for bug in bugs}


def _dag_count(faults):
    return len({fault.dag_id for fault in faults})


def _going_on_alone(world, members, fewest):
    """Return the few that still failed when most members had passed again."""
    passed = [
        world.find(each.name)[1 - each.days[-1]].end for each in members if 1 not in each.days
    ]
    going_on = [
        each
        for each in members
        if passed and 1 in each.days
        if len(each.days) > 1 or world.find(each.name)[-1].end > min(passed)
    ]
    are_few = len(going_on) < len(passed) and _dag_count(going_on) < fewest
    return going_on if are_few else []
