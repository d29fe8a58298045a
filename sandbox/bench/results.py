"""What was measured and which targets were met, as Markdown."""

import sys
from collections import defaultdict
from collections.abc import Sequence

from sandbox.bench.measuring import Measurement

CONTENDERS = ("triage", "script", "script with XComs", "af")


class Results:
    def __init__(self) -> None:
        self._figures: dict[str, dict[str, Measurement]] = defaultdict(dict)
        self._targets: list[list[str]] = []

    def add(self, work: str, contender: str, measurement: Measurement) -> Measurement:
        self._figures[work][contender] = measurement
        print(f"{work}, {contender}: {_cell(measurement)}", file=sys.stderr)
        return measurement

    def judge(self, work: str, target: str, measured: str, *, met: bool) -> None:
        self._targets.append([work, target, measured, "yes" if met else "**no**"])

    def at_most(self, work: str, unit: str, value: float, *, limit: float) -> None:
        self.judge(work, f"at most {limit:g} {unit}", f"{round(value, 2):g}", met=value <= limit)

    def as_fast_as(self, work: str, rival: str, *, factor: float) -> None:
        figures = self._figures[work]
        if {"triage", rival} <= figures.keys():
            ratio = figures[rival].seconds / figures["triage"].seconds
            measured = f"{ratio:.1f}x{', projected' if figures[rival].is_projected else ''}"
            self.judge(work, f"{factor:g}x as fast as {rival}", measured, met=ratio >= factor)

    def markdown(self) -> str:
        figures = [
            [work, *(_cell(row[name]) if name in row else "" for name in CONTENDERS)]
            for work, row in self._figures.items()
            if row
        ]
        return "\n\n".join(
            [
                _table(["Work", *CONTENDERS], figures),
                _table(["Work", "Target", "Measured", "Met"], self._targets),
            ]
        )


def _cell(measurement: Measurement) -> str:
    if measurement.is_projected:
        return f"{measurement.seconds:.0f} s, projected"
    requests = "" if measurement.requests is None else f"{measurement.requests} requests, "
    return f"{measurement.seconds:.2f} s, {requests}{measurement.peak_mib:.0f} MiB"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
