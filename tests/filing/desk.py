"""The bot, a Bugzilla stand-in and a clock, wired together as the command line does it."""

from contextlib import contextmanager
from functools import cache

import respx

from sandbox.bugzilla import StandIn
from tests.builders import NOW, a_diagnosis, a_message, a_subject
from triage.bugzilla import connect, connect_to_read
from triage.filing import apply_plan, read_and_plan, read_known_bugs
from triage.grouping import grouped
from triage.model import Incident, Recovery
from triage.reporting.bugs import BugWording
from triage.settings import Settings
from triage.templating import wording_in

PRODUCT = "Data Platform and Tools"
SECURE = "data-secure"
BOT = "bot@example.com"
say = wording_in(None)


def settings_with(bugzilla=None, **others):
    usual = {
        "url": "http://bugzilla.example.com",
        "login": BOT,
        "api_key": "key-bot",
        "product": PRODUCT,
        "component": "General",
        "confidential_group": SECURE,
    }
    return Settings.model_validate({"bugzilla": usual | (bugzilla or {}), **others})


def incidents_of(findings):
    by_id = grouped((each for each in findings if each.incident), lambda each: each.incident)
    evidence = a_message("They fail the same way.")
    return tuple(
        Incident(id=name, members=tuple(some), cause=some[0].cause, evidence=evidence, command=None)
        for name, some in by_id.items()
    )


@cache
def _wording_in(folder):
    return BugWording(Settings(templates=folder))


class Desk:
    only_reads = False

    def __init__(self, flavour="bmo", **settings):
        self.now = NOW
        self.site = StandIn(flavour, clock=lambda: self.now)
        self.is_bmo = flavour == "bmo"
        self.handle = self.site.handle  # Tests put faults in front of it.
        self.settings = settings_with(**settings)

    @property
    def bugs(self):
        return self.site.bugs

    def configure(self, **settings):
        self.settings = settings_with(**settings)

    def wait(self, span):
        self.now += span

    @property
    def wording(self):
        return _wording_in(self.settings.templates)

    @contextmanager
    def connect(self):
        opened = (connect_to_read if self.only_reads else connect)(self.settings)
        with respx.mock(assert_all_called=False) as router, opened as bugzilla:
            router.route().mock(side_effect=lambda request: self.handle(request))
            yield bugzilla

    def known(self):
        with self.connect() as bugzilla:
            return read_known_bugs(bugzilla, self.settings, self.now)

    def plan(self, *findings, recovered=(), selected=lambda dag_id, owner: True, **fields):
        """`recovered` names the tasks that have succeeded, or maps subjects to recoveries."""
        if not isinstance(recovered, dict):
            recovered = {a_subject(title): Recovery(seen="succeeded") for title in recovered}
        with self.connect() as bugzilla:
            known = read_known_bugs(bugzilla, self.settings, self.now)
            seen = {
                r.subject: recovered[r.subject]
                for r in known.recorded_runs
                if r.subject in recovered
            }
            fields.setdefault("incidents", incidents_of(findings))
            diagnosis = a_diagnosis(*findings, now=self.now, recoveries=seen, **fields)
            return read_and_plan(bugzilla, diagnosis, known, self.settings, self.wording, selected)

    def apply(self, plan, should_stop=lambda: False):
        with self.connect() as bugzilla:
            return apply_plan(plan, bugzilla, self.wording, should_stop=should_stop)

    def run(self, *findings, **fields):
        return self.apply(self.plan(*findings, **fields))

    def actions(self, *findings, **fields):
        """Run, and say what was done. A second run must then have nothing to write."""
        done = self.run(*findings, **fields)
        assert not done.problems
        assert not self.plan(*findings, **fields).writes
        return [decision.action for decision in done.decisions]

    def person_files(self, summary, description="It is red.", **fields):
        required = {"product": PRODUCT, "component": "General", "version": "unspecified"}
        required |= {"op_sys": "All", "platform": "All"}
        if self.is_bmo:
            required["type"] = "defect"
        body = required | {"summary": summary, "description": description} | fields
        return self._as_person("POST", "/rest/bug", body)["id"]

    def person_edits(self, bug_id, **fields):
        self._as_person("PUT", f"/rest/bug/{bug_id}", fields)

    def person_comments(self, bug_id, text="Looking."):
        self.person_edits(bug_id, comment={"body": text})

    def person_resolves(self, bug_id, resolution="FIXED", **fields):
        self.person_edits(bug_id, status="RESOLVED", resolution=resolution, **fields)

    def person_reopens(self, bug_id):
        self.person_edits(bug_id, status="REOPENED" if self.is_bmo else "CONFIRMED")

    def said(self, bug_id):
        """The bot's comments."""
        return [each.text for each in self.bugs[bug_id].comments if each.creator == BOT]

    def _as_person(self, method, path, body):
        answer = self.site.as_user("human", method, path, body).json()
        assert not answer.get("error"), answer
        return answer
