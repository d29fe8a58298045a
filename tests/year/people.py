"""What owners and bystanders do, in Bugzilla, in Airflow and with `triage clear`."""

from tests.fake_airflow.dags import DAY
from tests.year.fleet import CONFIDENTIAL_DAGS, TREASURER, VENDORS
from tests.year.oracle import FIXED, require
from tests.year.site import SECURE

_RESOLUTIONS = ["FIXED"] * 5 + ["WORKSFORME", "WONTFIX", "INVALID", "DUPLICATE", "DUPLICATE"]


class People:
    def __init__(self, site, fleet, oracle):
        self.site = site
        self.world = site.world
        self.bugs = site.bugzilla.bugs
        self.fleet = fleet
        self.oracle = oracle
        self.rng = fleet.rng
        self.happens = fleet.happens
        self._tidiness = self.rng.choice([0.06, 0.15, 0.25, 0.25])
        for account in (TREASURER, *VENDORS):
            site.bugzilla.add_user(account)

    def work(self):
        rng = self.rng
        if self.happens("a person files a bug", 0.04):
            self._file(rng.choice([*self.fleet.causes] * 4 + self.fleet.work))
        for bug in [bug for bug in self.bugs.values() if bug.is_open and rng.random() < 0.2]:
            self._attend_to(bug)
        if self.happens("a person reopens a bug", 0.01):
            self._reopen()
        for name in [*self.fleet.causes, *self.world.import_errors]:
            if rng.random() < 0.2:
                self.fleet.mend(name)
        failed = [each for each in self.world.instances if each.state == "failed"]
        if failed and self.happens("clear DAG TASK", 0.1):
            instance = rng.choice(failed)
            self._clear(instance.run.dag.dag_id, instance.task.task_id)
        if failed and self.happens("one instance is cleared in Airflow", 0.08):
            self._clear_in_airflow([rng.choice(failed)])
        if self.happens("somebody tidies Airflow", self._tidiness):
            self.tidy(older_than=rng.choice([0, 4, 10]) * DAY)

    def tidy(self, older_than):
        """Clear all that is not green, and mark as a success each sensor that can never pass."""
        world = self.world
        left = [
            instance
            for instance in world.instances
            if instance.state != "success" and not instance.run.dag.removed
            if world.now - instance.run.queued >= older_than
        ]
        world.clear(left)
        for instance in left:
            if instance.task.target and not world.awaited(instance):
                world.scheduler.set_state(instance, "success")
        world.settle()

    def _attend_to(self, bug):
        rng = self.rng
        match rng.choice(["comment", "sort", "clear", "resolve", "resolve", "resolve"]):
            case "comment":
                self._edit(bug, comment={"body": "Looking."})
            case "sort":
                edits = [{"whiteboard": "[mine]"}, {"priority": "High"}, {"alias": ""}]
                self._edit(bug, **rng.choice(edits))
            case "clear":
                self._mend_and_clear(bug)
            case "resolve":
                self._resolve(bug, rng.choice(_RESOLUTIONS))

    def _resolve(self, bug, resolution):
        fields = {}
        if resolution == "DUPLICATE":
            others = [b for b in self.bugs.values() if b is not bug and not b.dupe_of][-6:]
            # People keep confidential talk out of public bugs.
            others = [other for other in others if other.groups or not bug.groups]
            if not others:
                return
            fields = {"dupe_of": self.rng.choice(others).id}
        self.happens(resolution)
        self._edit(bug, status="RESOLVED", resolution=resolution, **fields)
        if resolution in FIXED:
            self._mend_and_clear(bug)

    def _mend_and_clear(self, bug):
        """The fix may not work, and its owner may forget to clear."""
        if self.rng.random() < 0.8:
            for name in sorted(self.oracle.reported[bug.id]):
                self.fleet.mend(name)
        if self.oracle.reported[bug.id] and self.happens("clear --bug", 0.5):
            self.site.wait(DAY / 144)
            self._clear("--bug", bug.id)

    def _clear(self, *arguments):
        printed = self.site.triage("clear", *arguments, "--yes")
        require("Traceback" not in printed.text, "crashed", printed.text)

    def _clear_in_airflow(self, instances):
        self.world.clear(instances)
        self.world.settle()

    def _reopen(self):
        closed = [bug for bug in self.bugs.values() if not bug.is_open][-5:]
        if closed:
            status = "REOPENED" if self.site.bugzilla.is_bmo else "CONFIRMED"
            self._edit(self.rng.choice(closed), status=status)

    def _file(self, name):
        body = {
            "product": "Data Platform and Tools",
            "component": "General",
            "version": "unspecified",
            "op_sys": "All",
            "platform": "All",
            "summary": f"Airflow task {name} failed",
            "description": "It is red.",
            "groups": [SECURE] * name.startswith(CONFIDENTIAL_DAGS),
        } | ({"type": "defect"} if self.site.bugzilla.is_bmo else {})
        self.oracle.person_filed(self.bugs[self._send("POST", "/rest/bug", body)["id"]], name)

    def _edit(self, bug, **fields):
        self._send("PUT", f"/rest/bug/{bug.id}", fields)

    def _send(self, method, path, body):
        answer = self.site.bugzilla.as_user("human", method, path, body).json()
        assert not answer.get("error"), answer
        return answer
