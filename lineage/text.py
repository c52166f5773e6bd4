"""Makes text safe to store, and fit to show."""

import re
from collections.abc import Sequence

_UNSTORABLE = re.compile("[\x00\ud800-\udfff\ufffd]")


def storable(text: str) -> str:
    """Escapes NUL and lone surrogates, which PostgreSQL refuses, without making two texts equal."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub(lambda match: f"\ufffd{ord(match[0]):04x}", text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """Such as `a, b and 3 more`. In a list of lines, the count has a line of its own."""
    shown = separator.join(items[:most])
    if len(items) <= most:
        return shown
    before_count = separator if "\n" in separator else " "
    return f"{shown}{before_count}and {len(items) - most:,} more"
