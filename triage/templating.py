"""Finds and renders templates, and puts messages into words. A site's own folder comes first."""

import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import (
    Environment,
    FileSystemLoader,
    StrictUndefined,
    Template,
    TemplateError,
    select_autoescape,
)

from triage.durations import format_duration
from triage.errors import UsageError
from triage.model import Message
from triage.text import format_time, plural, some_of

_PACKAGE = Path(__file__).parent
# The wheel carries them inside the package; a checkout has them beside it.
_BUILT_IN = (_PACKAGE / "templates", _PACKAGE.parent / "templates")


class Templates:
    """Renders by name. Only templates named `*.html.j2` are escaped automatically."""

    def __init__(
        self, site_folder: Path | None = None, filters: Mapping[str, Callable[..., Any]] = {}
    ) -> None:
        self._site_folder = site_folder
        self._folders = [*filter(None, [site_folder]), *_BUILT_IN]
        self._sentences: dict[str, Template] = {}
        self._wordings_in = cache(_read_toml)
        self._environment = Environment(
            loader=FileSystemLoader(self._folders, "utf-8-sig"),
            autoescape=select_autoescape(["html.j2"], default_for_string=False),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters.update(
            time=format_time, duration=format_duration, plural=plural, some_of=some_of, say=self.say
        )
        self._environment.filters.update(filters)

    def render(self, name: str, /, **variables: Any) -> str:
        with self._blaming(f"template {name}"):
            return self._environment.get_template(name).render(variables)

    def compile(self, name: str) -> None:
        """Make a template ready ahead of its first use."""
        self._environment.get_template(name)

    def say(self, message: Message | None) -> str:
        """Return the message in words, as one line of plain text."""
        if message is None:
            return ""
        with self._blaming(f"message {message.code}"):
            if message.code not in self._sentences:
                source = self._wording(message.code)
                self._sentences[message.code] = self._environment.from_string(source)
            return " ".join(self._sentences[message.code].render(message.fields).split())

    def check_messages(self) -> None:
        """Compile the site's messages, some of which are needed only once writing has begun."""
        for path in sorted(self._site_folder.glob("messages/*.toml")) if self._site_folder else ():
            for name, source in self._wordings_in(path).items():
                with self._blaming(f"message {path.stem}.{name}"):
                    self._environment.from_string(str(source))

    @contextmanager
    def _blaming(self, culprit: str) -> Iterator[None]:
        try:
            yield
        except TemplateError as error:
            line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
            raise UsageError(f"{culprit}{line}: {error.message}") from None
        except (TypeError, ValueError, ArithmeticError, AttributeError, RecursionError) as error:
            if not self._site_folder:
                raise
            # Such as a filter that was given the wrong kind of value, or a file that is not UTF-8.
            raise UsageError(f"{culprit}: {type(error).__name__}: {error}") from None

    def _wording(self, code: str) -> str:
        """Look up `topic.name` in `messages/topic.toml`. A site's file may hold only some names."""
        topic, _, name = code.partition(".")
        paths = (folder / "messages" / f"{topic}.toml" for folder in self._folders)
        for path in filter(Path.is_file, paths):
            if name in (wordings := self._wordings_in(path)):
                return str(wordings[name])
        raise LookupError(code)


def built_in_sources(subfolder: str) -> Iterator[str]:
    for folder in _BUILT_IN:
        yield from (path.read_text(encoding="utf-8") for path in folder.glob(f"{subfolder}/*.j2"))


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


@cache
def wording_in(site_folder: Path | None) -> Callable[[Message | None], str]:
    """Return the function that puts messages into words, for code that renders no template."""
    return Templates(site_folder).say
