"""`python -m sandbox.bench`: choose the rounds, run them, and print the tables."""

import argparse
import json
import math
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sandbox.bench import loading, offline
from sandbox.bench.contenders import RIVALS, Contenders
from sandbox.bench.online import Rounds
from sandbox.bench.results import Results
from sandbox.environments import SandboxError, export_lines
from sandbox.fleet import DAYS, Fleet, day_named, frequent_fleet, from_topology, generate
from sandbox.processes import exit_on_termination, run_main

EXTRAS = ("commands", "frequent", "help", "logs", "growth")
SLOW_EXTRAS = ("growth",)
PATIENCE_SECONDS = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m sandbox.bench")
    add = parser.add_argument
    for flag, choices in [
        ("--airflow", ("2", "3")),
        ("--days", DAYS),
        ("--rivals", RIVALS),
        ("--extras", EXTRAS),
    ]:
        default = [name for name in choices if name not in SLOW_EXTRAS]
        text = f"some of {','.join(choices)}, or none (default: {','.join(default)})"
        add(flag, type=_some_of(choices), default=default, metavar="LIST", help=text)
    add("--topology", type=Path, metavar="PATH", help="read the fleet from a file")
    add("--seed", type=int, default=0, help="of the fleet and of the ordinary day's failures")
    add("--scale", type=float, default=1, help="of the generated fleet; 1 is 160 DAGs")
    add("--repeats", type=int, default=3, help="runs to take the median of (default: 3)")
    add("--log-delay", type=float, default=0.3, metavar="SECONDS", help="for a log (default: 0.3)")
    add("--let-rivals-finish", "--let-af-finish", action="store_true", help="project no time")
    add("--seeds", type=int, default=0, metavar="N", help="count requests on N ordinary days")
    add("--growth", type=float, default=10, metavar="TIMES", help="the larger fleet (default: 10)")
    add("--growth-day", choices=DAYS, default="ordinary", help="its day (default: ordinary)")
    add("--keep", action="store_true", help="measure nothing; serve the last day until Ctrl-C")
    return parser.parse_args()


def _some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = [] if text == "none" else text.split(",")
        if unknown := set(chosen) - set(choices):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(choices)}")
        return chosen

    return parse


def chosen_fleet(options: argparse.Namespace) -> Fleet:
    try:
        if options.topology:
            return from_topology(json.loads(options.topology.read_text()))
        return generate(options.seed, options.scale)
    except (OSError, ValueError, KeyError) as error:
        raise SandboxError(f"Cannot make the fleet: {type(error).__name__}: {error}") from error


def keep(options: argparse.Namespace, fleet: Fleet) -> None:
    name = options.days[-1] if options.days else "quiet"
    day = day_named(fleet, name, options.seed)
    with ExitStack() as stack:
        for major in map(int, options.airflow):
            server = stack.enter_context(loading.loaded(major, fleet, log_delay=options.log_delay))
            server.play(day)
            airflow = server.airflow
            print(f"# Airflow {major}, {name} day. Access log: {airflow.log('web')}")
            print(export_lines(airflow.env), flush=True)
        print("# Roots:", *(".".join(root) for root in day.roots), flush=True)
        signal.pause()


class Benchmark:
    def __init__(self, options: argparse.Namespace, fleet: Fleet) -> None:
        self.options = options
        self.fleet = fleet
        self.contenders = Contenders(
            rivals=options.rivals,
            repeats=options.repeats,
            patience=math.inf if options.let_rivals_finish else PATIENCE_SECONDS,
        )
        self.results = Results()
        self.faults = 0

    def run(self) -> None:
        if "help" in self.options.extras:
            with self._round("`--help`"):
                offline.start_up(self.contenders, self.results)
        for major in map(int, self.options.airflow):
            if "logs" in self.options.extras:
                with self._round(f"Airflow {major}, big logs"):
                    offline.big_logs(major, self.contenders, self.results)
            if self.options.days or self.options.seeds:
                self._days(major)
            if "frequent" in self.options.extras:
                with (
                    self._round(f"Airflow {major}, frequent DAGs"),
                    self._rounds_on(major, frequent_fleet()) as rounds,
                ):
                    rounds.frequent_failures()

    def _days(self, major: int) -> None:
        options = self.options
        with self._rounds_on(major, self.fleet) as rounds:
            for name in options.days:
                with self._round(f"Airflow {major}, {name}"):
                    rounds.day(name, options.seed, other_commands="commands" in options.extras)
            if options.seeds:
                with self._round(f"Airflow {major}, request counts"):
                    rounds.request_counts(range(options.seed, options.seed + options.seeds))
        baseline = rounds.reports.get(options.growth_day)
        # Only a generated fleet can be made larger.
        if "growth" in options.extras and baseline and not options.topology:
            larger = generate(options.seed, options.scale * options.growth)
            with self._round(f"Airflow {major}, growth"), self._rounds_on(major, larger) as rounds:
                rounds.growth(
                    options.growth_day, options.seed, factor=options.growth, baseline=baseline
                )

    @contextmanager
    def _rounds_on(self, major: int, fleet: Fleet) -> Iterator[Rounds]:
        with loading.loaded(major, fleet, log_delay=self.options.log_delay) as server:
            yield Rounds(server, self.contenders, self.results)

    @contextmanager
    def _round(self, work: str) -> Iterator[None]:
        """One wrong answer should not cost the figures of all the other rounds."""
        try:
            yield
        except SandboxError as error:
            print(f"{work}: {error}", file=sys.stderr)
            self.results.judge(work, "the right answer", "see standard error", met=False)
            self.faults += 1


def main() -> None:
    options = parse_arguments()
    fleet = chosen_fleet(options)
    if options.keep:
        keep(options, fleet)
        return
    benchmark = Benchmark(options, fleet)
    try:
        with exit_on_termination():
            benchmark.run()
    finally:
        print(f"{len(fleet.dags)} DAGs, {len(fleet.tasks)} tasks, {loading.HISTORY_DAYS} days.\n")
        print(benchmark.results.markdown())
    if benchmark.faults:
        raise SandboxError(f"{benchmark.faults} of the rounds did not give the right answer.")


if __name__ == "__main__":
    run_main(main)
