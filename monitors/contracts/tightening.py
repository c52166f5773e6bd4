"""Whether a rule or a service level now refuses data that it used to accept."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lineage.timestamps import format_duration
from monitors.contracts.contract import Node
from monitors.contracts.rules.airflow_dq import TOLERANCES
from monitors.contracts.rules.draft import MistakeError, UnsupportedError, number_of
from monitors.contracts.rules.service_levels import PROPERTIES, length_of

# The keys of one group stand in for one another. Limits from above come first, then those from below.
CEILINGS = (
    ("mustBeLessThan", "mustBeLessOrEqualTo", "mustBe"),
    ("maximum", "exclusiveMaximum"),
    *((each,) for each in ("maxLength", "tolerancePercent", "sigma", *TOLERANCES)),
)
FLOORS = (
    ("mustBeGreaterThan", "mustBeGreaterOrEqualTo", "mustBeAtLeast"),
    ("minimum", "exclusiveMinimum"),
    ("minLength",),
)
EXCLUSIVE = ("mustBeLessThan", "mustBeGreaterThan", "exclusiveMaximum", "exclusiveMinimum")
VALUE_LISTS = ("validValues", "allowedValues")


def tightened_rule(old: Node, new: Node) -> list[str]:
    """Each limit that is stricter, in words."""
    before, after = _flat(old), _flat(new)
    if before.get("unit") != after.get("unit"):
        return []
    found = [words for keys in CEILINGS for words in _moved(before, after, keys, outward=1)]
    found += [words for keys in FLOORS for words in _moved(before, after, keys, outward=-1)]
    for key in VALUE_LISTS:
        was, now = before.get(key), after.get(key)
        if (
            isinstance(was, list)
            and isinstance(now, list)
            and (gone := [each for each in was if each not in now])
        ):
            found.append(f"{key} no longer has {', '.join(map(str, gone[:5]))}")
    return found


def tightened_service_level(old: Node, new: Node) -> list[str]:
    with suppress(MistakeError, UnsupportedError):
        if kind := PROPERTIES.get(str(new.get("property")).lower()):
            was, now = length_of(old, kind), length_of(new, kind)
            if now > was if kind == "retention" else now < was:
                return [f"from {format_duration(was)} to {format_duration(now)}"]
    return []


def _moved(before: Node, after: Node, keys: tuple[str, ...], outward: int) -> Iterator[str]:
    def reach(settings: Node, key: str) -> tuple[float, bool]:
        return outward * number_of(settings[key], key), key not in EXCLUSIVE

    was, now = (next((key for key in keys if key in each), None) for each in (before, after))
    with suppress(MistakeError):
        if was and now and reach(after, now) < reach(before, was):
            yield f"from {was} {before[was]} to {'' if now == was else f'{now} '}{after[now]}"


def _flat(node: Node) -> dict[str, Any]:
    """Limits lie at several depths, as under `arguments` or `implementation`."""
    flat = dict(node)
    for inner in node.values():
        flat |= _flat(inner) if isinstance(inner, dict) else {}
    if isinstance(ends := flat.get("mustBeBetween"), list):
        flat |= zip(("mustBeGreaterThan", "mustBeLessThan"), ends, strict=False)
    return flat
