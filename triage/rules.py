"""Turns the default tags and the site's rules into a policy for each task."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import date
from fnmatch import fnmatchcase
from typing import Any

from triage.model import Message, Policy
from triage.settings import MATCHERS, Rule, Settings

DEFAULT_RULES = (
    Rule(tag=("triage/no_triage",), mute=True, needs_force=True),
    Rule(tag=("triage/record_only",), needs_force=True),
    Rule(tag=("triage/confidential",), confidential=True),
    Rule(dag=("private_*",), confidential=True),
    Rule(tag=("triage/latest_only",), latest_only=True),
    *(Rule(tag=(f"impact/tier_{tier}",), tier=tier) for tier in (3, 2, 1)),
)
_ADDRESS = re.compile(r"\w[\w.+'%-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,9}")
_OWNER_SEPARATOR = re.compile(r"[,;|\n]")
_BY_ASSETS = ["asset_triggered", "dataset_triggered"]  # Either name matches on either Airflow.
_EFFECTS = [effect.name for effect in fields(Policy)]


def split_owners(owner: str) -> list[str]:
    """Split at commas, as Airflow does. Bug keys are made of this, so it must not change."""
    return [name for part in owner.split(",") if (name := part.strip())]


def addresses_in(text: str) -> list[str]:
    """Return its e-mail addresses, whatever separates or surrounds them."""
    return list(dict.fromkeys(_ADDRESS.findall(text)))


def owner_names(owner: str) -> list[str]:
    """Return each owner once: an address where there is one, as in `Ada <ada@example.com>`."""
    parts = filter(None, map(str.strip, _OWNER_SEPARATOR.split(owner)))
    return list(dict.fromkeys(name for part in parts for name in addresses_in(part) or [part]))


class Rules:
    """The rules in force on one day."""

    def __init__(self, settings: Settings, today: date) -> None:
        self._stuck_after = settings.stuck_after
        self._rules = [
            rule for rule in (*DEFAULT_RULES, *settings.rules) if today <= (rule.until or today)
        ]
        self._for_dag: dict[tuple[str, tuple[str, ...], str, str | None], list[Rule]] = {}
        self.shortest_wait = min(
            settings.stuck_after,
            *(self._stuck_after if r.stuck_after is None else r.stuck_after for r in self._rules),
        )

    def policy(
        self,
        dag_id: str,
        tags: Sequence[str],
        owner: str,
        task_id: str = "",
        operator: str = "",
        run_type: str = "",
        parent_id: str | None = None,
    ) -> Policy:
        """A rule that matches on something that is left empty here does not apply.

        `parent_id` is a SubDAG's DAG, whose rules hold for it too.
        """
        effects: dict[str, Any] = {"stuck_after": self._stuck_after}
        for rule in self.matching(dag_id, tags, owner, task_id, operator, run_type, parent_id):
            for name in _EFFECTS:
                if (value := getattr(rule, name)) is not None:
                    effects[name] = value
        return Policy(**effects)

    def matching(
        self,
        dag_id: str,
        tags: Sequence[str],
        owner: str,
        task_id: str,
        operator: str,
        run_type: str,
        parent_id: str | None,
    ) -> list[Rule]:
        key = dag_id, tuple(tags), owner, parent_id
        if key not in self._for_dag:  # An outage asks for each of thousands of tasks.
            owners = {*split_owners(owner.lower()), *owner_names(owner.lower())}
            self._for_dag[key] = [
                rule
                for rule in self._rules
                if matches(rule.dag, filter(None, (dag_id, parent_id)))
                and matches(rule.tag, tags)
                and matches([glob.lower() for glob in rule.owner], owners)
            ]
        run_types = _BY_ASSETS if run_type in _BY_ASSETS else [run_type] if run_type else []
        return [
            rule
            for rule in self._for_dag[key]
            if matches(rule.task, [task_id] if task_id else [])
            and matches(rule.operator, [operator] if operator else [])
            and matches(rule.run_type, run_types)
        ]


def describe(rule: Rule) -> Message:
    """Name a rule by its matchers, such as `tag triage/no_triage`."""
    matchers = {name: globs for name in MATCHERS if (globs := getattr(rule, name))}
    return Message("set_aside.rule", matchers=matchers, until=rule.until)


def matches(globs: Sequence[str], names: Iterable[str]) -> bool:
    return not globs or any(fnmatchcase(name, glob) for name in names for glob in globs)
