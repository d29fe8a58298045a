"""Durations as people write them: 90m, 6h, 7d."""

import re
from datetime import timedelta

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?) *([wdhms]) *"
_LONGEST = 3650 * 86400


def parse_duration(text: str) -> timedelta:
    """Read `90m` or `1h30m`. A bare number is refused, since its unit would be a guess."""
    lowered = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", lowered):
        raise ValueError(f"{text!r} is not a duration; write it like 90m, 6h or 7d")
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, lowered))
    if seconds > _LONGEST:
        raise ValueError(f"{text!r} is longer than the limit of 3650d")
    return timedelta(seconds=seconds)


def format_duration(span: timedelta) -> str:
    """Return the two largest units, as in `2d 3h`."""
    left = max(0, int(span.total_seconds()))
    parts: list[tuple[int, str]] = []
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count) or "0s"
