"""Lengths of time as contracts write them: a number and a unit, words, or ISO 8601."""

import re
from datetime import timedelta

from monitors.contracts.compile.draft import MistakeError, number_of, one_of

_SPELLINGS = {
    timedelta(microseconds=1): "us microsecond microseconds",
    timedelta(milliseconds=1): "ms msec msecs milli millis millisecond milliseconds",
    timedelta(seconds=1): "s sec secs second seconds",
    timedelta(minutes=1): "m mn min mins minute minutes",
    timedelta(hours=1): "h hr hrs hour hours hourly",
    timedelta(days=1): "d dy day days daily nightly",
    timedelta(days=7): "w wk wks week weeks weekly",
    timedelta(days=14): "fortnight fortnights fortnightly",
    timedelta(days=30): "mo mos mon mons mth mths month months monthly",
    timedelta(days=90): "q qtr qtrs quarter quarters quarterly",
    timedelta(days=365): "y yr yrs year years yearly annual annually",
}
UNITS = {name: length for length, names in _SPELLINGS.items() for name in names.split()}
LONGEST = 200 * UNITS["y"]

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_PART = re.compile(rf"{_NUMBER} *([a-z]+)")
_PARTS = re.compile(rf"(?:{_PART.pattern}[.,]? *(?:and )?)+")
_ISO = re.compile(
    rf"p(?=.*\d)(?:{_NUMBER}y)?(?:{_NUMBER}m)?(?:{_NUMBER}w)?(?:{_NUMBER}d)?"
    rf"(?:t(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s)?)?"
)
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d)")


def duration_of(value: object, unit: object, *, m_is_months: bool = False) -> timedelta:
    """A value that has its own unit needs no other."""
    parts = _parts(_plain(value)) or [(_count(value), _plain(unit or "d"))]
    if m_is_months and [name for _, name in parts] == ["m"]:
        parts = [(parts[0][0], "mo")]
    seconds = sum(count * UNITS[one_of(name, UNITS, "unit")].total_seconds() for count, name in parts)
    if not UNITS["us"].total_seconds() <= seconds <= LONGEST.total_seconds():
        raise MistakeError("value must be above 0, and at most 200 years", "value")
    return timedelta(seconds=seconds)


def _plain(written: object) -> str:
    return str(written)[:100].strip().lower().replace("(s)", "").removesuffix(".")


def _parts(text: str) -> list[tuple[float, str]]:
    if text in UNITS:
        return [(1, text)]
    if found := _ISO.fullmatch(text.replace(",", ".")):
        units = ("y", "mo", "w", "d", "h", "min", "s")
    elif found := _CLOCK.fullmatch(text):
        return [(float(count), name) for count, name in zip(found.groups(), ("h", "min", "s"), strict=True)]
    else:
        return [(float(count), name) for count, name in _PART.findall(text) if _PARTS.fullmatch(text)]
    return [(float(count), name) for count, name in zip(found.groups(), units, strict=True) if count]


def _count(value: object) -> float:
    try:
        return number_of(value, "value")
    except MistakeError:
        problem = f"its value {str(value)[:60]!r} is no length of time; give a number and a unit"
        raise MistakeError(problem, "value") from None
