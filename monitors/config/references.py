"""Faults between the parts of a config.

They are looked for in the values as written, so that a fault in one part does not hide them.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from lineage.settings import PRODUCTION
from monitors.checks.base import Check, check_names
from monitors.checks.registry import AnyCheck
from monitors.config.problems import Problem, fault_at
from monitors.config.sections import USUAL_CADENCE
from monitors.slos.definitions import SloConfig
from monitors.validation.fields import Cadence, OneOrMore
from monitors.validation.yaml_files import Location

Entry = dict[str, Any]
Value = TypeVar("Value")

_CHECK: TypeAdapter[Check] = TypeAdapter(AnyCheck)
_NAMES: TypeAdapter[tuple[str, ...]] = TypeAdapter(OneOrMore, config={"coerce_numbers_to_str": True})
_CADENCE, _SLO = TypeAdapter(Cadence), TypeAdapter(SloConfig)

NEEDS_A_WAREHOUSE = (
    "a dataset with checks needs a warehouse; name one from the warehouses section "
    "(only a volume check without measure, where or by can do without)"
)


def broken_references(config: Entry) -> Iterator[Problem]:
    known = list(_mapping(config, "warehouses"))
    yield from _unknown_warehouse(
        _mapping(config, "contracts").get("warehouse"), known, ("contracts", "warehouse")
    )
    for place, dataset in _entries(config, "datasets"):
        checks = {at: _valid(_CHECK, each) for at, each in _entries(dataset, "checks", place)}
        yield from _unknown_warehouse(dataset.get("warehouse"), known, (*place, "warehouse"))
        yield from _checks_that_cannot_run(dataset, place, checks, known)
        yield from _unsound_slos(dataset, place, list(checks.values()))
    yield from _unknown_environments(config)
    yield from _repeats(config)


def _unknown_warehouse(name: object, known: list[str], place: Location) -> Iterator[Problem]:
    if name and isinstance(name, str | int | float) and str(name) not in known:
        choices = ", ".join(known) or "none; add a warehouses section"
        yield fault_at(place, f"no warehouse is named {str(name)!r} (known: {choices})")


def _checks_that_cannot_run(
    dataset: Entry, place: Location, checks: dict[Location, Check | None], warehouses: list[str]
) -> Iterator[Problem]:
    for at, check in checks.items():
        if check is None:
            continue
        yield from _unknown_warehouse(check.other_warehouse, warehouses, at)
        if "warehouse" not in dataset:
            if not check.can_use_events:
                yield fault_at(place, NEEDS_A_WAREHOUSE)
        elif check.needs_time and not (check.time_column or "time_column" in dataset):
            yield fault_at(place, f"a {check.type} check needs the dataset's time_column; add one")


def _unsound_slos(dataset: Entry, place: Location, checks: list[Check | None]) -> Iterator[Problem]:
    every = _valid(_CADENCE, dataset.get("every", USUAL_CADENCE))
    names = check_names([each for each in checks if each])
    for at, entry in _entries(dataset, "slos", place):
        # A check that is itself at fault may be the one meant.
        if (name := entry.get("check")) and all(checks) and str(name) not in names:
            yield fault_at(at, f"no check is named {str(name)!r} (known: {', '.join(names)})")
        if every and (slo := _valid(_SLO, entry)) and slo.window < every:
            yield fault_at(at, "the window is shorter than the dataset's `every`")


def _unknown_environments(config: Entry) -> Iterator[Problem]:
    known = {PRODUCTION, *(str(each.get("name")) for _, each in _entries(config, "environments"))}
    for name in _valid(_NAMES, _mapping(config, "alerts").get("environments")) or ():
        if name not in known:
            yield fault_at(
                ("alerts", "environments"), f"no environment is named {name!r}; add it under environments"
            )


def _repeats(config: Entry) -> Iterator[Problem]:
    seen: set[str] = set()

    def is_repeat(*identity: object) -> bool:
        was_seen = repr(identity) in seen
        seen.add(repr(identity))
        return was_seen and None not in identity

    for place, job in _entries(config, "jobs"):
        if is_repeat("job", job.get("namespace"), job.get("name")):
            yield fault_at(place, f"{job['name']} is listed twice; give one entry a list of schedules")
    for place, dataset in _entries(config, "datasets"):
        table = dataset.get("table")
        if is_repeat("dataset", dataset.get("warehouse", ""), table):
            yield fault_at(place, f"{table} is listed twice; merge the entries")
        for at, slo in _entries(dataset, "slos", place):
            if is_repeat("slo", table, slo.get("indicator")):
                yield fault_at(at, f"{table} has two {slo['indicator']} SLOs; keep one")


def _valid(kind: TypeAdapter[Value], value: object) -> Value | None:
    with suppress(ValidationError):
        return kind.validate_python(value)
    return None


def _mapping(entry: Entry, key: str) -> Entry:
    return entry[key] if isinstance(entry.get(key), dict) else {}


def _entries(entry: Entry, key: str, within: Location = ()) -> list[tuple[Location, Entry]]:
    items = entry[key] if isinstance(entry.get(key), list) else []
    return [((*within, key, index), each) for index, each in enumerate(items) if isinstance(each, dict)]
