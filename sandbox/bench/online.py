"""The rounds of the benchmark that need a loaded Airflow."""

from dataclasses import replace

from sandbox import bugzilla
from sandbox.bench import checks
from sandbox.bench.contenders import Contenders
from sandbox.bench.loading import LoadedAirflow
from sandbox.bench.measuring import Measurement
from sandbox.bench.proxy import gauged
from sandbox.bench.results import Results
from sandbox.filing import bugzilla_env
from sandbox.fleet import Day, Key, day_named, failing_for_a_week

CONCURRENCY = 4
_REPORT = ("report", "--format", "json")
_TITLES = {
    "quiet": "quiet day",
    "ordinary": "ordinary day",
    "outage": "outage, first day",
    "week": "outage, seventh day",
}
# How many times as fast as each rival `triage report` should be.
_FACTORS = {
    "ordinary": {"script": 2, "af": 5},
    "outage": {"script": 3, "af": 10},
    "week": {"script": 10},
}


class Rounds:
    """The rounds on one Airflow. `reports` keeps the measurement of each day's `triage report`."""

    def __init__(self, server: LoadedAirflow, contenders: Contenders, results: Results) -> None:
        self.reports: dict[str, Measurement] = {}
        self._server = server
        self._fleet = server.fleet
        self._timed = replace(contenders, airflow=server.airflow)
        self._once = replace(self._timed, repeats=1)
        self._results = results

    def day(self, name: str, seed: int, *, other_commands: bool) -> None:
        """Measure `triage report` and its rivals on one day, and perhaps the other commands."""
        day, work = self._begin(name, seed), self._label(_TITLES[name])
        report = self._report(day)
        self.reports[name] = self._results.add(work, "triage", report)
        for rival in self._timed.entrants():
            gathered = self._timed.gather(rival)
            checks.check_rival(gathered.output, self._fleet, day)
            self._results.add(work, rival.name, gathered)
            if factor := _FACTORS.get(name, {}).get(rival.program):
                self._results.as_fast_as(work, rival.name, factor=factor)
        self._judge_cost(name, day)
        if not other_commands:
            return
        if name == "quiet":
            self._clear_with_nothing_fixed()
        elif name == "week":
            self._file_one_bug()
        else:
            self._preview_clear(name, day)
        if name == "ordinary":
            self._explain(name, day)

    def frequent_failures(self) -> None:
        """Count what is read of each sensor, in DAGs that have failed many times a day."""
        day = failing_for_a_week(self._fleet)
        self._server.play(day)
        sensors = [key for key in self._fleet.tasks if self._fleet.awaited(key)]
        checks.check_report(self._once.triage(*_REPORT).output, day)
        standin = bugzilla.StandIn("bmo")
        with bugzilla.serve(standin) as url:
            measured = {"`run`": self._once.triage("run", env=bugzilla_env(url))}
        checks.check_bugs(len(standin.bugs), day)
        for root in day.roots:
            measured[f"`clear --dry-run` of {root.dag_id}"] = self._preview(day, root)
        for command, measurement in measured.items():
            work = self._label(f"frequent DAGs, {command}")
            self._results.add(work, "triage", measurement)
            most = max(measurement.logs_and_xcoms[sensor] for sensor in sensors)
            self._results.at_most(work, "logs and XComs for a sensor", most, limit=3)

    def request_counts(self, seeds: range) -> None:
        """Hold many ordinary days to their budgets, and record the one that comes closest."""
        counts = []
        for seed in seeds:
            day = self._begin("ordinary", seed)
            with self._server.without_delay():
                report = self._once.triage(*_REPORT)
            checks.check_report(report.output, day)
            counts.append((report.requests or 0, checks.request_budget(self._fleet, day)))
        requests, budget = max(counts, key=lambda count: count[0] - count[1])
        work = self._label(f"worst of {len(seeds)} ordinary days")
        self._results.at_most(work, "requests", requests, limit=budget)

    def growth(self, name: str, seed: int, *, factor: float, baseline: Measurement) -> None:
        """Compare a day on this fleet with the same day on one that is `factor` times smaller."""
        day = self._begin(name, seed)
        work = self._label(f"{_TITLES[name]}, {factor:g}x the fleet")
        with gauged(self._server.airflow.port) as gauge:
            env = {"TRIAGE_AIRFLOW__URL": gauge.url, "TRIAGE_CONCURRENCY": str(CONCURRENCY)}
            checks.check_report(self._once.triage(*_REPORT, env=env).output, day)
        report = self._results.add(work, "triage", self._timed.triage(*_REPORT))
        at_most = self._results.at_most
        at_most(work, "times the time", report.seconds / baseline.seconds, limit=factor)
        at_most(work, "times the memory", report.peak_mib / baseline.peak_mib, limit=factor)
        at_most(work, "requests in flight", gauge.most_in_flight, limit=CONCURRENCY)

    def _begin(self, name: str, seed: int) -> Day:
        day = day_named(self._fleet, name, seed)
        self._server.play(day)
        return day

    def _label(self, work: str) -> str:
        return f"Airflow {self._server.airflow.major}, {work}"

    def _report(self, day: Day) -> Measurement:
        """Time it once it has given the right answer, which also warms the server."""
        with self._server.without_delay():
            checks.check_report(self._once.triage(*_REPORT).output, day)
        report = self._timed.triage(*_REPORT)
        checks.check_report(report.output, day)
        return report

    def _judge_cost(self, name: str, day: Day) -> None:
        work, report, at_most = (
            self._label(_TITLES[name]),
            self.reports[name],
            self._results.at_most,
        )
        requests = report.requests or 0
        if name != "week":
            at_most(work, "requests", requests, limit=checks.request_budget(self._fleet, day))
        elif first_day := self.reports.get("outage"):
            ratio = requests / (first_day.requests or 1)
            at_most(work, "times the first day's requests", ratio, limit=2.5)
        if name in ("outage", "week"):
            at_most(work, "MiB", report.peak_mib, limit=200 if name == "week" else 150)

    def _clear_with_nothing_fixed(self) -> None:
        work = self._label("quiet day, `clear --fixed`")
        with bugzilla.serve(bugzilla.StandIn("bmo")) as url:
            cleared = self._timed.triage("clear", "--fixed", "--yes", env=bugzilla_env(url))
        self._results.add(work, "triage", cleared)
        self._results.at_most(work, "requests", cleared.requests or 0, limit=15)

    def _file_one_bug(self) -> None:
        work = self._label(f"{_TITLES['week']}, `run`")
        standin = bugzilla.StandIn("bmo")
        with bugzilla.serve(standin) as url, self._server.without_delay():
            run = self._once.triage("run", env=bugzilla_env(url))
        self._results.judge(work, "1 bug", str(len(standin.bugs)), met=len(standin.bugs) == 1)
        self._results.at_most(work, "MiB", run.peak_mib, limit=200)

    def _explain(self, name: str, day: Day) -> None:
        work = self._label(f"{_TITLES[name]}, `explain`")
        root = next(iter(day.roots))
        self._results.add(work, "triage", self._timed.triage("explain", *root))
        if "af" in self._timed.rivals:
            run_id = self._server.last_run_id(root.dag_id)
            self._results.add(work, "af", self._timed.af("runs", "diagnose", root.dag_id, run_id))
            self._results.as_fast_as(work, "af", factor=2)

    def _preview_clear(self, name: str, day: Day) -> None:
        work = self._label(f"{_TITLES[name]}, `clear --dry-run`")
        preview = self._results.add(work, "triage", self._preview(day, next(iter(day.roots))))
        ratio = preview.seconds / self.reports[name].seconds
        self._results.at_most(work, "times the time of `report`", ratio, limit=1.3)

    def _preview(self, day: Day, root: Key) -> Measurement:
        preview = self._timed.triage("clear", *root, "--dry-run", "--format", "json")
        checks.check_clear(preview.output, self._fleet, day, root)
        return preview
