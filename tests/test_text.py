"""Text from a server cannot steer a terminal, and long text keeps both its ends."""

import pytest

from triage.text import printable, shorten


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[31mred\x1b[0m", "red"),
        ("\x1b]8;;https://example.com\x07link\x1b]8;;\x1b\\", "link"),
        ("a\rb\x00c\x9bd\u202ee\udc80f", "abcdef"),
        ("one\n\ttwo é 日本", "one\n\ttwo é 日本"),
        ("\x1b\x1b[0m[2J", "[2J"),
    ],
)
def test_only_what_can_be_seen_is_printable(text, shown):
    assert printable(text) == shown


def test_a_shortened_text_keeps_both_ends():
    assert shorten("start_of_a_long_name_end", 11) == "star..._end"
    assert shorten("just_enough", 11) == "just_enough"
