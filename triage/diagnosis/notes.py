"""Finds the advice for the person on triage in a DAG's documentation."""

import re
from inspect import cleandoc
from textwrap import dedent

from triage.text import shorten

_HEADING = re.compile(r"(?im)^[#*_ \t]{0,20}(?:airflow )?triage notes?\b[*_: \t]{0,9}")
_NEXT_HEADING = re.compile(r"(?m)^[ \t]{0,12}#{1,6} ")
_LONGEST = 1500


def triage_notes(doc: str) -> str:
    """Return the text under a heading such as `*Triage notes*`, up to the next heading."""
    doc = cleandoc(doc)
    if not (heading := _HEADING.search(doc)):
        return ""
    notes = dedent(_NEXT_HEADING.split(doc[heading.end() :], maxsplit=1)[0]).strip()
    if notes.upper() in ("TBD", "TODO"):
        return ""
    return shorten(notes, _LONGEST)
