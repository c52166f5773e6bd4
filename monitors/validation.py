"""What the config, contracts and requests share: kinds of value, and messages for those that are wrong."""

import difflib
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import ErrorDetails
from ruamel.yaml.error import MarkedYAMLError

from lineage.timestamps import LONGEST_DURATION, parse_duration, parse_timestamp
from lineage.timetables import zone_named

MOST_CHOICES = 40
_SHAPES = {
    "path_type": "a path",
    "tuple_type": "a list",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}

# The keys and list positions that lead to a value.
Location = tuple[str | int, ...]

# ruamel has no error of its own for these.
MISFIT_TAG = "a value does not fit its tag, such as !!int, or the %YAML version is unknown; take that out"
HINTS = {
    "duplicate": "keep one",
    "\\t": "indent with spaces, not tabs",
    "another document": "remove this `---`, or put what follows in a file of its own",
}
USUAL_HINT = "check the indentation, and quote a value that starts with * or holds { or a colon"
# A secret that starts with * or ! is read as an alias or a tag, and the parser's message quotes it.
_QUOTED = re.compile(r"""(?:(?<=alias)|(?<=handle)|(?<=tag)|:) ['"].*""")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    duration = timedelta() if value in (0, "0") else parse_duration(str(value))
    if duration > LONGEST_DURATION:
        raise ValueError("must be ten years or less")
    return duration


def _not_zero(value: timedelta) -> timedelta:
    if not value:
        raise ValueError("must be longer than 0s")
    return value


def _zone(name: str) -> str:
    zone_named(name)
    return name


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Duration = Annotated[timedelta, BeforeValidator(_duration)]
Cadence = Annotated[Duration, AfterValidator(_not_zero)]
ZoneName = Annotated[str, AfterValidator(_zone)]
Text = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
OneOrMore = Annotated[Names, Field(min_length=1)]
Timestamp = Annotated[
    datetime, BeforeValidator(lambda value: parse_timestamp(value) if isinstance(value, str) else value)
]


def reason_of(detail: ErrorDetails) -> str:
    if detail["type"] in _SHAPES:
        return f"must be {_SHAPES[detail['type']]}"
    reason = detail["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    given = detail["input"]
    if detail.get("ctx", {}).get("le") == 1 and isinstance(given, int | float) and given <= 100:
        return f"is a share of 1, not a percentage; write {given / 100:.10g}"
    return reason


def misspelling_of(word: str, valid: Iterable[str], cutoff: float = 0.8) -> str | None:
    spellings = {name.lower(): name for name in valid}
    close = difflib.get_close_matches(word[:100].lower(), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def nearest(word: object, valid: Iterable[str], cutoff: float = 0.6) -> str:
    names = list(valid)
    close = misspelling_of(str(word), names, cutoff)
    return f"did you mean {close!r}?" if close else f"use one of: {', '.join(names[:MOST_CHOICES])}"


def syntax_fault(error: MarkedYAMLError, max_depth: int) -> tuple[int, str]:
    """Its line, and what to do. No value is quoted, since it may be a secret."""
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    if "depth" in type(error).__name__.lower():
        return line, f"not valid YAML: nested more than {max_depth} levels deep"
    problem = str(error.problem or error.context).partition(" with value ")[0].strip()[:200]
    hint = next((hint for sign, hint in HINTS.items() if sign in problem), USUAL_HINT)
    return line, f"not valid YAML: {problem if 'duplicate' in problem else unquoted(problem)}; {hint}"


def no_break_space(text: str) -> tuple[int, str] | None:
    """Text from a web page may have one where YAML needs a space, and nobody can see the difference."""
    found = re.search(r"^[ -]*(\w+:)?\xa0", text, re.MULTILINE)
    message = "this line has a no-break space, which YAML takes for a letter; type an ordinary space"
    return (text.count("\n", 0, found.start()) + 1, message) if found else None


def unquoted(message: str) -> str:
    return _QUOTED.sub("", message)


def whole_characters(text: str) -> str:
    """JSON writes an emoji as two escapes, which YAML leaves apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def line_of(document: Any, location: Location) -> int:
    line, node = 0, document
    for step in location:
        try:
            line = node.lc.data[step][0]
            node = node[step]
        except (AttributeError, KeyError, IndexError, TypeError):
            break
    return line + 1
