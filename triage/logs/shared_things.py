"""Finds the thing that a cause is about, if other DAGs may use it too."""

import re2

from triage.model import CauseKind, SharedThing

_NAME = r"""[\\'"`\[]*([\w$][\w.:$@/-]*)"""
_HOST = r"""[\\'"]*([\w-]+(?:\.[\w-]+)*)"""
_DOTTED_HOST = r"([a-z][\w-]*(?:\.[\w-]+)+|\d+(?:\.\d+){3})"
# A word after "table" is a name only if it is quoted, dotted, or said not to exist.
_SURE_NAME = (
    r"""(?:\\?['"`\[]([\w$][\w.:$`-]*)|([\w$-]+[.:][\w$][\w.:$-]*)"""
    r"|([\w$-]+) (?:does|was not|is not|not found|cannot|to )|([\w$-]+)$)"
)
_TABLE = rf"\b(?:view not found|table|relation|view|object name|object):? {_SURE_NAME}"
_BUCKET = rf"(?:gs|s3a?)://([\w.-]+)|/b/([\w.-]+)/o|\bbucket(?: ?name)?(?:[:=] ?| ['\"]){_NAME}"
_HOSTS = (
    rf"""(?:\bhost=|(?:server (?:at|on)|host ?name|host|resolve) \\?['"]){_HOST}""",
    rf"(?:resolve host(?:name)?:?|UnknownHostException:|ENOTFOUND|EAI_AGAIN|lookup) {_HOST}",
    rf"(?:connect(?:ion|ing)? to(?: host)?|host) {_HOST},? port|port \d+ on {_HOST}",
    r"\b(?:https?|\w*sql\w*|s?ftp|redis|mongodb|amqp|grpc|tcp|spark|hdfs|thrift)://(?:[^\s/@]*@)?([\w.-]+)",
    rf"(?:^|[\s(\[=/'\"])(?:{_DOTTED_HOST}:\d{{2,5}}|([a-z][\w-]+):\d{{4,5}})\b",
    rf"(?:\bhost:?|\bserver|connect(?:ion|ing)? to|\breach|\(')\s?{_DOTTED_HOST}",
)
_ACCOUNT = rf"""(?:user|role|account) \\?['"]{_NAME}|([\w.-]+@[\w.-]+\.gserviceaccount\.com)"""

_Rules = tuple[tuple[str, str], ...]
_QUOTAS: _Rules = (
    ("quota", r"""quota (?:metric )?\\?['"]([^'"\\]+)|quota for ([\w -]+)"""),
    ("quota", r"exceeded quota: ([\w-]+)"),
)
_BY_FAULT: dict[str, _Rules] = {
    "Connection not found": (("connection", rf"conn_id {_NAME}|connection with id {_NAME}"),),
    "Variable not found": (
        ("variable", rf"""['"]key['"]: {_NAME}|Variable (?:with key )?{_NAME}\W* (?:does|not)"""),
    ),
    "setting not found": (("setting", r"(?-i:\b([A-Z]+(?:_[A-Z0-9]+)+)\b)"),),
    "module not found": (
        (
            "module",
            rf"(?:module named|find module|package called|ClassNotFoundException:"
            rf"|NoClassDefFoundError:) \W?{_NAME}",
        ),
    ),
    "import failed": (("module", r"import name ('\w+' from '[\w.]+')"),),
    "command not found": (("command", r"([\w.-]+): (?:command )?not found"),),
    "table not found": (("table", _TABLE),),
    "dataset or schema not found": (("dataset", rf"\b(?:dataset|schema|database):? {_SURE_NAME}"),),
    "database not found": (("database", rf"database {_NAME}"),),
    "bucket not found": (("bucket", _BUCKET),),
    "image cannot be pulled": (("image", rf"""image \\?['"]{_NAME}|manifest for {_NAME}"""),),
    "access denied": (
        ("table", rf"(?:denied: table|denied for (?:table|relation|view)|on table) {_NAME}"),
        ("dataset", rf"(?:denied: dataset|denied for schema) {_NAME}"),
        ("bucket", _BUCKET),
        ("image", rf"""pull image \\?['"]{_NAME}|pull access denied for {_NAME}"""),
        ("account", rf"User: (arn:\S+?)(?:/[^/\s]+)? is not|{_ACCOUNT}"),
    ),
    "quota exceeded": _QUOTAS,
    "rate limit": _QUOTAS,
}
_BY_KIND: dict[CauseKind, _Rules] = {
    "permission": (("account", _ACCOUNT), *(("host", regex) for regex in _HOSTS)),
    "infrastructure": tuple(("host", regex) for regex in _HOSTS),
    "timeout": (("host", _HOSTS[0]),),
    "resource": (("host", _HOSTS[0]), ("host", _HOSTS[3])),
}
# These faults are the task's own, whichever address their message gives.
_NOT_ABOUT_A_HOST = (
    "worker lost", "evicted", "stopped from outside", "out of memory", "out of disk space",
    "too large", "task timed out", "sensor timed out", "DAG file too slow to import",
)  # fmt: skip
_NOT_A_NAME = (
    r"(?i)localhost|127\.[\d.]+|0\.0\.0\.0|none|not|does|or|was|is|line|view|name|\d+|\*+"
    r"|.*\.(?:py|java|scala|go|js|sh|rs|rb|cc?|cpp)|sqlalche\.me|(?:docs?|developers?|support)\..*"
    r"|cloud\.google\.com|.*\.(?:readthedocs\.io|apache\.org)"
)
# One address stands for all of a cloud's accounts, so two refusals from it have nothing in common.
_CLOUD_APIS = (".googleapis.com", ".amazonaws.com")
_PARTITION = r"[_$]\d+(?:[_-]\d+)*\b"


def shared_thing(kind: CauseKind, fault: str | None, *texts: str) -> SharedThing | None:
    """Return what the first of the texts that names something names. They must be redacted."""
    if fault in _NOT_ABOUT_A_HOST:
        return None
    for thing, regex in (*_BY_FAULT.get(fault or "", ()), *_BY_KIND.get(kind, ())):
        for match in re2.finditer(f"(?im){regex}", "\n".join(texts)):
            name = match.group(match.lastindex).replace("`", "").rstrip(".:/ ")
            is_a_gateway = kind == "permission" and thing == "host" and name.endswith(_CLOUD_APIS)
            if not is_a_gateway and not re2.fullmatch(_NOT_A_NAME, name):
                # Each day's partition or shard is the same table.
                return SharedThing(
                    thing, re2.sub(_PARTITION, "", name) if thing == "table" else name
                )
    return None
