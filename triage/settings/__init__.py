"""Every setting, with its meaning and default. `sources.py` loads them.

The meanings are not docstrings, because pydantic would read this source for them at every start.
"""

import fnmatch
import re
from datetime import date, timedelta
from os.path import expanduser
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import re2
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    DirectoryPath,
    Field,
    FilePath,
    SecretStr,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from triage.durations import parse_duration
from triage.model import CauseKind


def _duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(str(value))


def _names(value: object) -> object:
    """One name, or several with commas, stands for a list."""
    if isinstance(value, str):
        return [name for part in value.strip("[]").split(",") if (name := part.strip(" \"'"))]
    return value


def _web_address(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna"), parts.port
    except ValueError:  # Its message may quote a part of a password.
        raise ValueError("has a host or a port that is not valid") from None
    if parts.scheme not in ("http", "https") or not host or " " in url or not url.isprintable():
        raise ValueError("must be a URL that starts with http:// or https://")
    if parts.username or parts.password:
        raise ValueError("must not hold a user name or password; those have their own settings")
    if port == 0:
        raise ValueError("cannot have port 0")
    return url


def _secret_web_address(url: SecretStr) -> SecretStr:
    return SecretStr(_web_address(url.get_secret_value()))


def _from_home(path: object) -> object:
    # Unlike Path's method, this leaves alone the name of an unknown user.
    return expanduser(path) if isinstance(path, str) else path  # noqa: PTH111


def _header_safe(secret: SecretStr) -> SecretStr:
    # The HTTP library's own refusal would quote the value.
    if not re.fullmatch(r"[ -~]*", secret.get_secret_value()):
        raise ValueError("must be one line of plain ASCII")
    return secret


def compile_pattern(regex: str | bytes) -> Any:
    """Compile a site's pattern with RE2, which takes linear time whatever the pattern is."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return re2.compile(regex, options)


_URL_SCHEMA = {"title": "URL", "type": "string", "pattern": "^https?://"}

Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    WithJsonSchema(
        {"title": "duration", "type": "string", "pattern": r"^(\d+(\.\d+)? *[wdhms] *)+$"}
    ),
]
Names = Annotated[
    tuple[str, ...],
    NoDecode,
    BeforeValidator(_names),
    WithJsonSchema({"title": "names", "type": ["string", "array"], "items": {"type": "string"}}),
]
Url = Annotated[str, AfterValidator(_web_address), WithJsonSchema(_URL_SCHEMA)]
SecretUrl = Annotated[SecretStr, AfterValidator(_secret_web_address), WithJsonSchema(_URL_SCHEMA)]
HeaderSecret = Annotated[SecretStr, AfterValidator(_header_safe)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
File = Annotated[FilePath, BeforeValidator(_from_home)]
Folder = Annotated[DirectoryPath, BeforeValidator(_from_home)]
Tier = Annotated[int, Field(ge=1, le=3)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class AirflowSettings(Section):
    """How to reach Airflow."""

    url: Url | None = Field(
        None, description="Airflow's address. Any of its pages, pasted from a browser, will do."
    )
    public_url: Url | None = Field(
        None,
        description="The address for links, when people reach Airflow at another one than `url`.",
    )
    name: str = Field(
        "airflow",
        pattern=r"^[A-Za-z0-9_.-]{1,40}$",
        description="Tells this Airflow's bugs from another's in one Bugzilla. Until it is set, "
        "the address does that too, so set it in a second Airflow and after a move. "
        "Changing it orphans open bugs.",
    )
    username: str | None = Field(None, description="The account to log in with.")
    password: SecretStr | None = Field(None, description="That account's password.")
    token: HeaderSecret | None = Field(None, description="A bearer token, in place of a password.")
    token_file: File | None = Field(
        None,
        description="A file that holds a bearer token. It is read again when the token expires.",
    )
    token_command: str | None = Field(
        None,
        description="A command that prints a bearer token. It runs with no shell, "
        "and again on expiry.",
    )
    headers: dict[HeaderName, HeaderSecret] = Field(
        {}, description="Extra headers for every request, such as an identity proxy needs."
    )
    ca_file: File | None = Field(
        None, description="The certificate of a private CA to trust, in PEM form."
    )

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        ways = [
            way
            for way in ("password", "token", "token_file", "token_command")
            if getattr(self, way)
        ]
        if len(ways) > 1:
            raise ValueError(f"set only one of {' and '.join(ways)}")
        return self


class BugzillaSettings(Section):
    """How to reach Bugzilla, and how bugs are filed there."""

    url: Url | None = Field(None, description="Bugzilla's address.")
    login: str | None = Field(None, description="The bot's own account, whose records are trusted.")
    api_key: HeaderSecret | None = Field(
        None, description="That account's API key. Commands that only read take your own, or none."
    )
    product: str | None = Field(
        None, description="Where bugs are filed, and where people's bugs are looked for."
    )
    component: str | None = Field(None, description="The component for new bugs.")
    whiteboard: str = Field(
        "[airflow-triage]", pattern=r"^\S+$", description="The tag on the bot's bugs."
    )
    groups: Names = Field(
        (), description="Groups that every new bug is restricted to. Bugs in them may quote logs."
    )
    confidential_group: str | None = Field(
        None,
        description="The group for bugs about confidential DAGs. Without it those are not filed.",
    )
    notify: Literal["assign", "cc", "needinfo"] = Field(
        "assign", description="How the owner hears of a new bug."
    )
    severities: dict[Tier, str] = Field(
        {},
        description="The severity for each tier. By default S2 to S4, or major to minor, "
        "as the server has.",
    )
    fields: dict[str, str] = Field(
        {}, description="Other fields for new bugs, such as `version` or `priority`."
    )
    ca_file: File | None = Field(
        None, description="The certificate of a private CA to trust, in PEM form."
    )


MATCHERS = ("dag", "task", "tag", "owner", "operator", "run_type")
_RUN_TYPES = ("scheduled", "manual", "backfill", "asset_triggered", "dataset_triggered")


class Rule(Section):
    """Changes how some tasks are treated. All its matchers must hold; later rules win."""

    dag: Names = Field((), description="Matches DAG ids by glob.")
    task: Names = Field((), description="Matches task ids by glob.")
    tag: Names = Field((), description="Matches DAG tags by glob.")
    owner: Names = Field((), description="Matches owners by glob, in any letter case.")
    operator: Names = Field((), description="Matches the class names of operators by glob.")
    run_type: Names = Field(
        (), description="Matches `scheduled`, `manual`, `backfill` or `asset_triggered` runs."
    )
    until: date | None = Field(None, description="The last day (UTC) on which the rule applies.")
    mute: bool | None = Field(
        None, description="File nothing, unless it blocks a DAG that is not muted."
    )
    needs_force: bool | None = Field(None, description="`triage clear` needs `--force`.")
    confidential: bool | None = Field(
        None, description="Name the DAG only in bugs restricted to `bugzilla.confidential_group`."
    )
    latest_only: bool | None = Field(None, description="A later success of the task is recovery.")
    tier: Tier | None = Field(None, description="1 is the most urgent. Sets order and severity.")
    stuck_after: Duration | None = Field(None, description="Overrides the general `stuck_after`.")
    product: str | None = Field(None, description="The product for new bugs.")
    component: str | None = Field(None, description="The component for new bugs.")
    groups: Names | None = Field(
        None, description="Groups that new bugs are restricted to. Bugs in them may quote logs."
    )
    assign: str | None = Field(None, description="The Bugzilla account that new bugs go to.")
    escalate_after: Duration | None = Field(
        None,
        description="How long a bug may go unanswered, weekends aside. "
        "By default 1d for tier 1, 3d for tier 2, and for ever otherwise.",
    )
    escalate_to: Names | None = Field(
        None, description="The Bugzilla accounts that an unanswered bug gains on CC."
    )

    @model_validator(mode="after")
    def _is_meaningful(self) -> Self:
        if not any(getattr(self, name) for name in MATCHERS):
            names = f"{', '.join(MATCHERS[:-1])} or {MATCHERS[-1]}"
            raise ValueError(f'needs one of {names} (dag: "*" matches everything)')
        for name in ("task", "operator", "run_type"):
            if getattr(self, name) and self.confidential is not None:
                raise ValueError(f"confidential applies to whole DAGs, so it cannot go with {name}")
        if self.run_type and self.needs_force is not None:
            raise ValueError(
                "needs_force applies to all of a task's runs, so it cannot go with run_type"
            )
        for glob in self.run_type:
            if not fnmatch.filter(_RUN_TYPES, glob):
                raise ValueError(f"run_type {glob!r} is none of {', '.join(_RUN_TYPES)}")
        return self


class Pattern(Section):
    """A site's own way to recognise a cause in a log."""

    match: str = Field(description="A regular expression, searched for in each log line.")
    kind: CauseKind = Field(description="The kind of cause that it shows.")
    runbook: Url | None = Field(None, description="A link for the bug.")
    label: str | None = Field(
        None, max_length=80, description="A few words on the cause, which public bugs show."
    )

    @field_validator("match")
    @classmethod
    def _compiles(cls, match: str) -> str:
        try:
            compiled = compile_pattern(match)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")
            raise ValueError(f"{reason} (RE2 syntax: no lookarounds or backreferences)") from None
        if compiled.search(""):
            raise ValueError("it matches an empty line, so it would claim every failure")
        return match


class Settings(BaseSettings):
    """The settings of `triage`."""

    model_config = SettingsConfigDict(
        frozen=True,
        defer_build=True,  # Loading builds a subclass, which is all that most commands use.
        env_prefix="TRIAGE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
    )

    airflow: AirflowSettings = Field(AirflowSettings(), description="How to reach Airflow.")
    bugzilla: BugzillaSettings = Field(
        BugzillaSettings(), description="How to reach Bugzilla, and how bugs are filed there."
    )
    lookback: Duration = Field(
        timedelta(days=7),
        description="How far back to look for failures, by when they last changed.",
    )
    stuck_after: Duration = Field(
        timedelta(hours=6), description="How long a task may wait before it counts as stuck."
    )
    remind_after: Duration = Field(
        timedelta(days=7),
        description="How often more failures of the same kind are summed up in an open bug.",
    )
    max_new_bugs: int = Field(
        20,
        ge=1,
        description="The most bugs that one run files. The rest are listed in one overflow bug.",
    )
    publish_logs: bool = Field(
        False, description="Quote redacted logs and DAG notes in public bugs too."
    )
    owners: dict[str, str] = Field(
        {},
        description="Bugzilla accounts for Airflow owners that are not one, "
        "such as teams or `airflow`.",
    )
    rules: tuple[Rule, ...] = Field(
        (), description="Rules, applied after the default ones for tags."
    )
    patterns: tuple[Pattern, ...] = Field(
        (), description="The site's own log patterns, which win over the built-in ones."
    )
    templates: Folder | None = Field(
        None, description="A folder whose templates replace the built-in ones of the same name."
    )
    help_url: Url | None = Field(None, description="Where a bug tells its reader to ask for help.")
    webhook_url: SecretUrl | None = Field(
        None, description="A Slack-compatible webhook that gets a digest of each `triage run`."
    )
    heartbeat_url: SecretUrl | None = Field(
        None, description="A URL that is called after each `triage run` that did its whole job."
    )
    log_format: Literal["text", "json"] = Field(
        "text", description="The format of diagnostics on standard error."
    )
    concurrency: int = Field(4, ge=1, le=32, description="The most requests in flight at once.")
    deadline: Duration = Field(
        timedelta(minutes=20),
        description="The time allowed for each of three stages: reading Bugzilla, "
        "reading Airflow, writing.",
    )
