"""How `triage` and its rivals are called."""

import json
import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sandbox.airflow import Airflow
from sandbox.bench.measuring import Command, Measurement, measure
from sandbox.bench.rivals import LOOKBACK_DAYS
from sandbox.environments import install, own_command

RIVALS = ("script", "af")
_RIVALS_SCRIPT = Path(__file__).with_name("rivals.py")


class Rival(NamedTuple):
    name: str
    program: str  # One of `RIVALS`.
    source: str  # Where it finds what a sensor awaits: `log` or `xcom`.


@dataclass(frozen=True, kw_only=True)
class Contenders:
    rivals: Collection[str]
    repeats: int
    patience: float  # The seconds after which a rival that is far from done is stopped.
    airflow: Airflow | None = None

    def triage(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> Measurement:
        own = self.airflow.env | {"TRIAGE_LOOKBACK": f"{LOOKBACK_DAYS}d"} if self.airflow else {}
        return self._measure([own_command("triage"), *arguments], {**own, **(env or {})})

    def af(self, *arguments: str) -> Measurement:
        return self._measure([_af(), *arguments], self._rival_env())

    def entrants(self) -> list[Rival]:
        """Return the rivals to race. Where there are XComs, the script runs with and without."""
        has_xcoms = self.airflow is not None and self.airflow.major == 3
        entrants = [
            Rival("script", "script", "log"),
            *([Rival("script with XComs", "script", "xcom")] if has_xcoms else []),
            Rival("af", "af", "xcom" if has_xcoms else "log"),
        ]
        return [rival for rival in entrants if rival.program in self.rivals]

    def gather(self, rival: Rival) -> Measurement:
        """Have a rival collect the facts that `triage report` is made from."""
        assert self.airflow
        arguments = [str(self.airflow.major), rival.source, str(self.patience)]
        af = [_af()] if rival.program == "af" else []
        command: Command = [sys.executable, "-I", _RIVALS_SCRIPT, *arguments, *af]
        result = self._measure(command, self._rival_env())
        facts = json.loads(result.output)
        if not facts["seconds_left"]:
            return result
        return replace(
            result,
            seconds=result.seconds + facts["seconds_left"],
            requests=None,
            is_projected=True,
        )

    def _measure(self, command: Command, env: Mapping[str, str]) -> Measurement:
        access_log = self.airflow.log("web") if self.airflow else None
        return measure(command, env, access_log=access_log, repeats=self.repeats)

    def _rival_env(self) -> dict[str, str]:
        return {
            "AF_TELEMETRY_DISABLED": "1",
            "AF_CONFIG": os.devnull,
            # To af, an empty URL means no server, and none at all means localhost:8080.
            "AIRFLOW_API_URL": self.airflow.url if self.airflow else "",
            "AIRFLOW_USERNAME": Airflow.username,
            "AIRFLOW_PASSWORD": Airflow.password,
        }


def _af() -> Path:
    return install("af", ["astro-airflow-mcp"]) / "af"
