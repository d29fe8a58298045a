"""Keeps text from a server from becoming markup, a link or a mention, in bugs and in Markdown."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from triage.filing.record import MARKER
from triage.text import printable

# A cron schedule, a call with its arguments, or a word without the punctuation that follows it.
_TERM = re.compile(r"(?:[\d*/,-]+ ){4}[\w*/,-]*[\w*]|[^\s()]+\([^()]*\)|[^\s()]*[^\s().,;:!?]")
_MARKUP = re.compile(r"[_*<>\[\]@~|#\\&]")
_AROUND_A_WORD = re.compile(r"(\(*)(.*?)([.,:;)]*)")
_INLINE_MARKDOWN = re.compile(
    r"(?m)^(?P<block> {4}.*)|`(?P<code>[^`\n]+)`|\*\*(?P<bold>[^*`\n]+)\*\*"
    r"|\[(?P<name>[^][`\n]+)\]\((?P<url>https?://[^\s()]+)\)"
)
_PLAIN = re.compile(r"[A-Za-z0-9'-]*|[0-9][0-9,.:]*")


def clean(text: str) -> str:
    # BMO deletes U+FFFD, which could join what stands on either side of it.
    text = printable("\n".join(text.splitlines())).replace("\ufffd", "")
    # Only a comment's last line is read as a record, but people should not be fooled either.
    return text.replace(f"({MARKER}", f"( {MARKER}")


def one_line(text: str) -> str:
    return " ".join(clean(text).split())


def code(text: str) -> str:
    """Make a code span, in which nothing is markup, a link or a mention."""
    return "`" + (one_line(text).replace("`", "'") or " ") + "`"


def block(text: str) -> str:
    """Make a code block. A log can close any fence, but cannot undo an indent."""
    return "\n".join(f"    {line}".rstrip() for line in clean(text).strip("\n").split("\n"))


def prose(text: str) -> str:
    """Put a sentence's ids in code spans, so that `a__b__c` does not turn bold in a bug."""
    line = one_line(text).replace("`", "")
    return _TERM.sub(lambda term: code(term[0]) if _MARKUP.search(term[0]) else term[0], line)


def words(text: str) -> str:
    """Put all but plain words in code spans, since Markdown renderers link even a host name."""

    def guarded(word: str) -> str:
        parts = _AROUND_A_WORD.fullmatch(word)
        assert parts
        before, core, after = parts.groups()
        return word if _PLAIN.fullmatch(core) else f"{before}{code(core)}{after}"

    sentence = " ".join(map(guarded, one_line(text).split()))
    # At the start of a line these would begin a list or a rule.
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=-))", r"\1\\", sentence)


def bare_link(url: str) -> str:
    """Quote a URL so that BMO and stock Bugzilla both link all of it."""
    return quote(one_line(url), safe="%/:?&=#+,;@$!", errors="replace")


def web_link(url: str) -> str:
    """Return the URL with nothing that could end a link early, or "" if it is no web address."""
    quoted = bare_link(url)
    if not quoted.lower().startswith(("http://", "https://")):
        return ""
    # The brackets around an IPv6 host are not data, and must stay as they are.
    scheme, _, host, *path = quoted.split("/", 3)
    return "/".join([scheme, "", host.replace("%5B", "[", 1).replace("%5D", "]", 1), *path])


def named_link(url: str, name: str) -> str:
    # Mail shows the Markdown as it is, so only what would be read as an entity is escaped.
    target = re.sub(r"&(?=#?\w+;)", "&amp;", web_link(url))
    return f"[{name}]({target})" if target else code(url)


def bug_link(url: str, name: str = "") -> str:
    """Make a link, which is short on BMO if it is given a name."""
    return named_link(url, name) if name else bare_link(url)


def without_markdown(text: str) -> str:
    """Turn a bug's Markdown into plain text, which is all that stock Bugzilla shows."""

    def plain(found: re.Match[str]) -> str:
        if not found["url"]:
            return found["block"] or found["code"] or found["bold"]
        url = found["url"].replace("&amp;", "&")
        is_alone = found.string[: found.start()].rpartition("\n")[2] in ("", "- ")
        return f"{found['name']}: {url}" if is_alone else f"{found['name']} <{url}>"

    return _INLINE_MARKDOWN.sub(plain, text)


_Filters = dict[str, Callable[..., Any]]
BUG_FILTERS: _Filters = {"code": code, "block": block, "prose": prose, "link": bug_link}
MARKDOWN_FILTERS: _Filters = {"code": code, "block": block, "words": words, "link": named_link}
