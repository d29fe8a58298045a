"""What people do to bugs."""

from tests.filing.desk import SECURE
from tests.filing.simulation.fleet import SECRET_DAG


def meddle(desk, fleet, rng):
    red = [task.title for task in fleet.tasks.values() if task.red]
    if red and rng.random() < 0.1:
        title = rng.choice(red)
        groups = {"groups": [SECURE]} if SECRET_DAG in title else {}
        desk.person_files(f"Airflow task {title} failed for exec_date 2027-01-01", **groups)
    for bug in list(desk.bugs.values()):
        if bug.is_open and rng.random() < 0.08:
            _edit(desk, bug, rng)
        elif bug.resolution in ("FIXED", "WORKSFORME") and rng.random() < 0.005:
            desk.person_reopens(bug.id)


def _edit(desk, bug, rng):
    others = [
        each.id
        for each in desk.bugs.values()
        if each.is_open and each is not bug and each.groups == bug.groups
    ]
    match rng.choice(["comment", "fix", "fix", "decline", "duplicate", "field", "field"]):
        case "comment":
            desk.person_comments(bug.id)
        case "fix":
            desk.person_resolves(bug.id, rng.choice(["FIXED", "WORKSFORME"]))
        case "decline":
            desk.person_resolves(bug.id, rng.choice(["WONTFIX", "INVALID"]))
        case "duplicate" if others:
            desk.person_resolves(bug.id, "DUPLICATE", dupe_of=rng.choice(others))
        case "field":
            edits = [
                {"whiteboard": "[mine]"},
                {"alias": ""},
                {"priority": "High"},
                {"assigned_to": "di@example.com"},
                {"cc": {"add": ["di@example.com"], "remove": ["ada@example.com"]}},
            ]
            if bug.creator != "human@example.com":
                edits += [{"summary": "Look into this"}, {"product": "Secure By Default"}]
            desk.person_edits(bug.id, **rng.choice(edits))
