"""Hashes a cause so that its repeats have the same hash. Bugs store these hashes."""

from hashlib import sha256

import re2

VERSION = 3  # Raise it whenever the same log would get another fingerprint.

_MONTH_OR_DAY = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
    r"|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
)
_CLASS_MODULE = r"^(?:[\w<>]+\.)+"  # Airflow 3 leaves it out.
_DETAILS = r"\b(?:detail:|results:|http response body:.*\"details\"|, 'simple_task).*"
_TEMPORARY_FILE = r"/tmp/[^\s/]+|\btmp\w{8}\b"
_UUID = r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
_IDS = (
    r"\b(?:request|query|job|run|trace|session|correlation)[ _-]?id\W{1,4}[\w.:+/=-]+"
    r"|\b(?:scheduled|manual|backfill|(?:asset|dataset)_triggered)__\S*"
    r"|\bjob_[\w-]{27,}"  # Parts of BigQuery's random ids may hold no digit.
    r"|\b[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}\b(?: [ap]m\b)?"  # IPv6, or a time.
)
_DATES_AND_NUMBERS = (
    rf"\b(?:{_MONTH_OR_DAY})\b|[a-z0-9]*\d[a-z0-9]*(?: ?(?:[kmgt]i?b|bytes)\b)?|\*\*\*"
)
_DOMAIN = r"[\w.-]+\.(?:com|net|org|io|dev|cloud|local|internal|example|svc|corp|lan)\b"

_VARYING = (
    rf"{_CLASS_MODULE}|{_DETAILS}|\?\S+=\S+|{_TEMPORARY_FILE}|\bairflowtmp\w+|{_UUID}"
    # These name the task that met the fault, and where it ran.
    r"|\b(?:pods?|node|worker|container|executor|job|hostname|(?:dag|task)_id)\W{1,4}[\w.:/-]+"
    rf"|<TaskInstance: [^>]*>|\[SQL: .*|{_IDS}|{_DATES_AND_NUMBERS}"
)
# These hold digits, and yet they name the fault.
_NAMES_WITH_DIGITS = (
    r"(?-i:\b[A-Z]{2,6}-\d{4,5}\b|\bAADSTS\d+)|\b(?:errno|sqlstate|msg|(?:error ?|exit "
    r"|return )?code"
    r"|status)(?: is)?\W{1,4}\d\w{0,5}\b|: \(\d{1,5}[,)]|\berror \d{3,5}\b|\b\d{6} \(\w{5}\)"
    r"|[a-z]_v\d{1,2}\b|^(?:KeyError|.*(?:column|named)):? ['\"][a-z_]+\d{1,2}['\"]"
)
_FAILED_CHECK = r"\b(?:Column|Check): \w+"
_QUOTED = (
    r"(\b(?:columns?|table|relation|constraint|index|key|field|type|schema|database|dataset|bucket"
    r"|file|directory|check|test|model|object|name|message|reason|error)['\"]?:? ?)?"
    r"""(?:"[^"]*"|\B'[^']*')"""
)
# A driver may put its whole message in quotes, after a code.
_QUOTED_MESSAGE = r"""^([^"']*: \((?:\d+|'\w+'), )b?["'](.*)["']\)$"""
_UNQUOTED_VALUE = r"\b(?:bad \w+ value|input_value|invalid (?:date|timestamp))[:=] ?[^;,]*"
_VARYING_IN_VERSION_2 = (
    rf"{_CLASS_MODULE}|{_DETAILS}|://[^\s/]+|\?\S+=\S+|{_TEMPORARY_FILE}|{_UUID}"
    r"|\b(?:pods?|host ?(?:name)?|node|server (?:at|on)|resolve|worker)\W{1,4}[\w.-]+"
    rf"|{_IDS}|{_DOMAIN}|[\w.-]+:\d{{2,5}}\b|\b[a-z][a-z-]*-\d[\w.-]*|{_DATES_AND_NUMBERS}"
)
_MOST_WORDS = 40


def fingerprint(message: str, *facts: object, quotes_data: bool = False) -> str:
    """Hash the facts, and the words and codes of `message` that stay the same from run to run."""
    if quotes_data:
        message = re2.sub(_QUOTED_MESSAGE, lambda match: "".join(match.groups()), message)
        message = re2.sub(f"(?i){_QUOTED}", lambda match: match[0] if match[1] else " ", message)
        message = re2.sub(f"(?i){_UNQUOTED_VALUE}", " ", message)
    return _hash(VERSION, [*map(str, facts), *_telling_parts(message)])


def fingerprint_version_2(message: str) -> str:
    """Return the hash that older records hold. It has no hosts and no numbers."""
    return _hash(2, _words(message, _VARYING_IN_VERSION_2))


def version_2_drops_part_of(message: str) -> bool:
    """Say whether that hash is also another fault's, as that of a 429 is a 401's."""
    return not set(_telling_parts(message)) <= set(_words(message, _VARYING_IN_VERSION_2))


def _telling_parts(message: str) -> list[str]:
    codes = re2.findall(f"(?i){_NAMES_WITH_DIGITS}", re2.sub(f"(?i){_DETAILS}", "", message))
    digits = dict.fromkeys(re2.findall(r"\d\w*", code)[-1] for code in codes)
    checks = sorted(set(re2.findall(_FAILED_CHECK, message)))
    return [*checks, *digits, *_words(message, _VARYING)]


def _words(message: str, varying: str) -> list[str]:
    words = re2.findall(r"\pL+", re2.sub(f"(?i){varying}", " ", message))
    # Lists of values and plurals grow with the data.
    return list(dict.fromkeys(word.lower().removesuffix("s") for word in words))[:_MOST_WORDS]


def _hash(version: int, words: list[str]) -> str:
    return f"{version}:{sha256(' '.join(words).encode()).hexdigest()[:10]}"
