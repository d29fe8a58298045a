"""Short ways to say what state a world is in, and what a command printed."""

import pytest

CHAIN = {
    "ingest.load",
    "ingest.publish",
    "ingest.rollup__wait_for_load",
    "rollup.wait_for_load",
    "rollup.aggregate",
    "rollup.dashboard__wait",
    "dashboard.wait_for_aggregate",
    "dashboard.refresh",
}

only_on_2 = pytest.mark.parametrize("major", [2])
# Also for what is the same on both versions.
only_on_3 = pytest.mark.parametrize("major", [3])


def names(instances):
    return {each.name for each in instances}


def not_green(world):
    return names(each for each in world.instances if each.state not in ("success", "skipped"))


def listed(result, part="instances"):
    return {f"{each['dag_id']}.{each['task_id']}" for each in result.json[part]}


def left_alone(result):
    return {f"{e['dag_id']}.{e['task_id']}": e["why"] for e in result.json["left_alone"]}


def words(text):
    return " ".join(text.split())


def day_of(instance):
    return instance.run.logical_date.date()
