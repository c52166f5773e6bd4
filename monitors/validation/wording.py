"""Words what is wrong with a value, in a config, a contract or a request."""

import difflib
from collections.abc import Iterable

from pydantic_core import ErrorDetails

MOST_CHOICES = 40
SHAPES = {
    "path_type": "a path",
    "tuple_type": "a list",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}


def reason_of(detail: ErrorDetails) -> str:
    if detail["type"] in SHAPES:
        return f"must be {SHAPES[detail['type']]}"
    reason = detail["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    given = detail["input"]
    if detail.get("ctx", {}).get("le") == 1 and isinstance(given, int | float) and given <= 100:
        return f"is a share of 1, not a percentage; write {given / 100:.10g}"
    return reason


def misspelling_of(word: str, valid: Iterable[str], cutoff: float = 0.8) -> str | None:
    spellings = {each.lower(): each for each in valid}
    close = difflib.get_close_matches(word[:100].lower(), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def nearest(word: object, valid: Iterable[str], cutoff: float = 0.6) -> str:
    names = list(valid)
    close = misspelling_of(str(word), names, cutoff)
    return f"did you mean {close!r}?" if close else f"use one of: {', '.join(names[:MOST_CHOICES])}"
