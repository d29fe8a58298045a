"""Finds failures that the task's code never saw: it was killed, evicted or lost, or has no log."""

from collections.abc import Sequence
from dataclasses import replace

import re2

from triage.logs.kinds import kind_of
from triage.logs.lines import Evidence, Line, joined
from triage.logs.program_output import ERROR, error_in_output
from triage.model import CauseKind
from triage.text import Regex

Rules = Sequence[tuple[CauseKind, str]]

_EXITED = r"Task exited with return code "
_SIGNALLED = r"Process (?:terminated by signal|exited abnormally).*"
# The first match wins. The order matters, since a task that is marked failed also gets a SIGTERM.
# Fingerprints are made from these names, so renaming one needs a new fingerprint version.
_ENDINGS: dict[str, tuple[CauseKind, str]] = {
    "heartbeat lost": (
        "infrastructure",
        r"Detected zombie|Detected a task instance without a heartbeat"
        r"|Too many failed heartbeats|Heartbeat time limit exceeded",
    ),
    "run timed out": ("timeout", r"DagRun timed out"),
    "state changed": (
        "infrastructure",
        r"State of this instance has been externally set|Server indicated the task",
    ),
    "crashed": (
        "code",
        rf"{_EXITED}(?:-11|-6|139|Negsignal.SIG(?:SEGV|ABRT))|{_SIGNALLED}(?:SIGSEGV|SIGABRT|=-11)",
    ),
    "killed": ("resource", rf"{_EXITED}(?:-9|137|Negsignal.SIGKILL)|{_SIGNALLED}(?:SIGKILL|=-9)"),
    "terminated": (
        "infrastructure",
        rf"Received SIGTERM|{_EXITED}(?:-15|143|Negsignal)|{_SIGNALLED}(?:SIGTERM|=-15)",
    ),
    "signalled": ("resource", r"Process terminated by signal"),
    "lost by the executor": ("infrastructure", r"(?:The e|E)xecutor.* report.* finished"),
    "never started": ("infrastructure", r"Task.* stuck in queued"),
    "run twice": ("infrastructure", r"Recorded pid \d+ does not match|The recorded hostname"),
    "upstream failed": ("upstream", r"Task did not run because upstream"),
}
# An ending's label is its name, except for these.
_FAULTS = {
    "heartbeat lost": "worker lost",
    "state changed": "stopped from outside",
    "terminated": "stopped from outside",
    "killed": "killed: out of memory",
    "signalled": "killed by a signal",
}
_ANY_ENDING = Regex("|".join(regex for _, regex in _ENDINGS.values()))
_POD_VERDICTS: Rules = (
    ("resource", r"OOMKilled|was low on resource|ephemeral local storage usage|Usage of EmptyDir"),
    ("resource", r"OutOfMemoryError: Container killed"),
    ("timeout", r"reason\W+DeadlineExceeded|longer than the specified deadline"),
    ("infrastructure", r"imminent node shutdown|Preempted (?:by|in order)|reason\W+Evicted"),
    ("infrastructure", r"(?i:reason)\W+(?:Preempt|TerminationByKubelet|NodeLost|Shutdown)"),
    ("resource", r"""exit_?[cC]ode["']: 137"""),
)
_POD_NEVER_STARTED: Rules = (
    ("resource", r"nodes are available.*Insufficient|exceeded quota"),
    ("permission", r"Failed to pull image.*(?i:unauthorized|denied|forbidden)"),
    ("infrastructure", r"Failed to pull image|nodes are available|MountVolume.* failed"),
    ("infrastructure", r"ImagePullBackOff|ErrImagePull|FailedMount|FailedAttachVolume"),
    ("code", r'CreateContainerConfigError|(?:secret|configmap) ".*" not found'),
)
_POD_FAULTS = (
    ("killed: out of memory", r"""OOMKilled|Container killed|exit_?[cC]ode["']: 137"""),
    ("evicted for its use of disk", r"ephemeral local storage usage|Usage of EmptyDir"),
    ("evicted", r"was low on resource|node shutdown|Preempt|Evicted|ByKubelet|NodeLost|Shutdown"),
)
_ABOUT_A_POD = Regex(r"\bPod|\bpod\b|not in success state")
_SLOW_START = Regex(r"PodLaunch|took (?:too long|longer)|(?:not|failed to) (?:yet )?start")
_FAILED_CONTAINER = Regex(r"'exit_code': [1-9]")
_MESSAGE_FIELD = Regex(r"""\s*'message': ["']""")
_NO_LOG = Regex(
    r"(?:\[[\d:,.TZ+ -]+\] )?(?:\*\*\* )?(?:No (?:task )?logs? (?:found|available)"
    r"|Could not read served logs"
    r"|Log file (?:does not exist|not found)|Error fetching the logs|Failed to fetch log file"
    r"|Unable to read remote log|Reading from k8s pod logs failed|Cannot find pod"
    r"|Log .* not found in (?:Elasticsearch|Open[Ss]earch)|No log stream found)"
)


def ended_from_outside(lines: Sequence[Line], start: int, stop: int) -> Evidence | None:
    """Return the line in which Airflow says that the task was killed or lost."""
    said = [index for index in range(start, stop) if _ANY_ENDING.match(lines[index].text)]
    # A program in a container may say "Received SIGTERM" too, but only Airflow's is an error.
    said = [
        index
        for index in said
        if lines[index].level != "info" or "Task exited" in lines[index].text
    ]
    for name, (kind, regex) in _ENDINGS.items():
        for index in said:
            if re2.match(regex, lines[index].text):
                return Evidence(
                    indexes=[index], kind=kind, known_as=name, fault=_FAULTS.get(name, name)
                )
    return None


def pod_verdict(lines: Sequence[Line], start: int, stop: int, raised: Evidence) -> Evidence | None:
    """Return what Kubernetes said of a failed pod, which outweighs what ran in it."""
    message = joined(lines, raised.indexes)
    if not _ABOUT_A_POD.search(message):
        return None
    never_started = _SLOW_START.search(message)
    rules = [*_POD_VERDICTS, *(_POD_NEVER_STARTED if never_started else ())]
    verdict = _first_rule_met(rules, lines, range(start, stop))
    if verdict:
        said = lines[verdict.indexes[0]].text
        fault = next((name for name, regex in _POD_FAULTS if re2.search(regex, said)), None)
        verdict = replace(verdict, fault=fault, known_as=fault)
    if verdict is None or verdict.indexes[0] == raised.indexes[0]:
        return verdict
    if verdict.indexes[0] > raised.indexes[0]:
        return replace(verdict, indexes=[raised.indexes[0], *verdict.indexes])
    return replace(verdict, context=("then", raised.indexes[:1]))


def termination_message(lines: Sequence[Line], start: int, stop: int) -> Evidence | None:
    """Return a failed container's termination message, from its pod's description."""
    exits = (index for index in range(start, stop) if _FAILED_CONTAINER.search(lines[index].text))
    fields = (index for exit_line in exits for index in range(exit_line, min(stop, exit_line + 3)))
    first = next((index for index in fields if _MESSAGE_FIELD.match(lines[index].text)), None)
    if first is None:
        return None
    end = next(
        (index for index in range(first, stop) if "'reason': " in lines[index].text), first + 1
    )
    whole = Evidence(indexes=[first], kind=kind_of(lines[first].text))
    return error_in_output(lines, first, end, at_least=ERROR) or whole


def missing_log(lines: Sequence[Line]) -> Evidence | None:
    """Return Airflow's notice that it has no log, unless a log follows the notice."""
    # A store may give its notice a time and a level, as if it were a line of the log.
    if any(line.level and not (line.continues or _NO_LOG.match(line.text)) for line in lines):
        return None
    notices = [index for index, line in enumerate(lines) if _NO_LOG.match(line.text)]
    also = ("also", notices[-1:]) if len(notices) > 1 else None
    return Evidence(indexes=notices[:1], context=also, says_why=False) if notices else None


def _first_rule_met(rules: Rules, lines: Sequence[Line], among: Sequence[int]) -> Evidence | None:
    for kind, regex in rules:
        search = re2.compile(regex).search
        for index in among:
            if search(lines[index].text):
                return Evidence(indexes=[index], kind=kind)
    return None
