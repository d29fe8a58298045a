"""Hashes a cause so that its repeats have the same hash. Bugs store these hashes."""

from hashlib import sha256

import re2

VERSION = 2  # Raise it whenever the same log would get another fingerprint.

_MONTH_OR_DAY = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
    r"|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
)
_CHANGING = re2.compile(
    "(?i)"
    + "|".join(
        (
            r"^(?:[\w<>]+\.)+",  # Airflow 3 leaves out a class's module.
            r"\b(?:detail:|results:|http response body:.*\"details\"|, 'simple_task).*",
            r"://[^\s/]+|\?\S+=\S+",  # A URL's host and query.
            r"/tmp/[^\s/]+|\btmp\w{8}\b",
            r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
            r"\b(?:pods?|host ?(?:name)?|node|server (?:at|on)|resolve|worker)\W{1,4}[\w.-]+",
            r"\b(?:request|query|job|run|trace|session|correlation)[ _-]?id\W{1,4}[\w.:+/=-]+",
            r"\b(?:scheduled|manual|backfill|(?:asset|dataset)_triggered)__\S*",
            r"\bjob_[\w-]{27,}",  # Parts of BigQuery's random ids may hold no digit.
            r"\b[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}\b(?: [ap]m\b)?",  # IPv6, or a time.
            r"[\w.-]+\.(?:com|net|org|io|dev|cloud|local|internal|example|svc|corp|lan)\b",
            r"[\w.-]+:\d{2,5}\b",  # A host and port.
            r"\b[a-z][a-z-]*-\d[\w.-]*",  # A numbered host.
            rf"\b(?:{_MONTH_OR_DAY})\b",
            r"[a-z0-9]*\d[a-z0-9]*(?: ?(?:[kmgt]i?b|bytes)\b)?|\*\*\*",
        )
    )
)
_WORD = re2.compile(r"\pL+")


def fingerprint(message: str) -> str:
    """Hash the words of `message` that are not dates, ids, hosts or numbers."""
    words = _WORD.findall(_CHANGING.sub(" ", message))
    # Lists of values and plurals grow with the data.
    distinct = dict.fromkeys(word.lower().removesuffix("s") for word in words)
    return f"{VERSION}:{sha256(' '.join(list(distinct)[:40]).encode()).hexdigest()[:10]}"
